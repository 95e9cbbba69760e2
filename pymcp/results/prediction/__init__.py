"""Fitted values, predictions and simulation."""
