"""Text to syntax trees with source spans. The grammars are in `grammar/`."""

from pymcp.syntax.parser import parse_expression, parse_hypothesis, parse_model, parse_prior

__all__ = ["parse_expression", "parse_hypothesis", "parse_model", "parse_prior"]
