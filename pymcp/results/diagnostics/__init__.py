"""Convergence statistics and warnings."""
