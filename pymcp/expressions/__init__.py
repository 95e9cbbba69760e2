"""Arithmetic on parameters: nodes, analysis and rendering."""
