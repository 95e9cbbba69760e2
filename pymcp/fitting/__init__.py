"""From formulas and data to a fit: arguments, sampling, and the defaults that adapt to the data."""

from pymcp.fitting.api import fit_model, mcp

__all__ = ["fit_model", "mcp"]
