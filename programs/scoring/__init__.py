"""Scored reasoning: verdicts that are read from a model's probabilities."""
