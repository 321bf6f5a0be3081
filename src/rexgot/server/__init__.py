"""Answering questions over HTTP."""
