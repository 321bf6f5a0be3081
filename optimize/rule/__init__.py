"""Fitting the decision rule to labelled questions."""
