"""Syntax trees to parameters and terms."""
