"""Optimizers: a program goes in, and a better one comes out."""
