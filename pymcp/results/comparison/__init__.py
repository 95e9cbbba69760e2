"""Hypotheses, Bayes factors and model comparison."""
