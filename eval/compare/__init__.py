"""Comparisons: a grid of programs, models, shots, data sets and seeds."""
