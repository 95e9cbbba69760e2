"""Posterior summaries of expressions in the parameters."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pymcp.errors import prefix_errors
from pymcp.expressions import nodes
from pymcp.expressions.analysis import compute_affine_form
from pymcp.results.comparison.hypotheses import read_texts, split_by_scalar
from pymcp.results.state import FitState
from pymcp.results.summary.intervals import STATISTICS, summarize_draws
from pymcp.syntax import ast
from pymcp.syntax.parser import parse_expression
from pymcp.validation import check_width


def evaluate_expression(
    fit: FitState, expressions: str | Sequence[str], width: float = 0.95, *, prior: bool = False
) -> pd.DataFrame:
    """Evaluate expressions in the parameters for each draw, and summarize the results.

    Args:
        expressions: One side of a `hypothesis`, or a list of them.
        width: The probability of the interval from `lower` to `upper`.
        prior: Use the prior draws.

    Returns:
        `mean`, `sd`, `lower` and `upper`, indexed by expression. If x holds dates, a location such
        as `"cp_1 + cp_1_armB"` is reported as dates, and its `sd` in days.

    Example:
        >>> fit.evaluate_expression(["Intercept_1 + x_1 * cp_1", "x_2 / x_1"])
    """
    texts = read_texts("expressions", expressions, example="x_2 - x_1")
    width, pooled = check_width(width), fit.get_draws(prior).pooled
    draws, axis, rows = split_by_scalar(fit.model, pooled), fit.compiled.axis, []
    for text in texts:
        with prefix_errors("Expression"):
            node = parse_expression(text)
            expression = fit.compiled.resolve_expression(node)
            values = np.broadcast_to(nodes.evaluate_expression(expression, draws), len(pooled))
            if nan_count := np.isnan(values).sum():
                raise node.create_error(
                    f"It is undefined (NaN) in {nan_count:,} of {len(values):,} draws."
                )
        mean, sd, lower, upper = summarize_draws(values[None], width)[0]
        if _is_location(fit, node, expression):
            mean, lower, upper = axis.to_own_type(np.array([mean, lower, upper]))
        rows.append([mean, sd, lower, upper])
    return pd.DataFrame(rows, pd.Index(texts, name="expression"), STATISTICS)


def _is_location(fit: FitState, node: ast.Node, expression: nodes.Expression) -> bool:
    """Return whether `expression` is a point on x, and not a length such as `cp_1 - min(x)`."""
    axis = fit.compiled.axis
    if axis.origin is None:
        return False
    shifted_axis = replace(axis, origin=axis.origin + pd.Timedelta(days=1))

    def can_be_date(part: ast.Node) -> bool:
        if isinstance(part, ast.Text):  # a duration does not depend on the origin
            return shifted_axis.parse_quantity(part.value) != axis.parse_quantity(part.value)
        return isinstance(part, ast.Call)

    _, weights = compute_affine_form(expression) or (0.0, {})
    total_weight = sum(weights.get(point.name, 0.0) for point in fit.model.change_points)
    return math.isclose(total_weight, 1) and not any(map(can_be_date, node.iter_nodes()))
