"""Metrics, runs, statistics, comparisons and reports."""
