"""Evaluate comparisons in a formula, such as `I(z > 0)`, as 0 and 1."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pymcp.errors import McpError, format_unknown_name
from pymcp.syntax.ast import Comparison, Name, Node, Text
from pymcp.typing import FloatArray

if TYPE_CHECKING:
    from pymcp.data.variables import VariableEvaluator

_OPERATORS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "=": np.equal,
    "!=": np.not_equal,
}


def evaluate_comparison(evaluator: VariableEvaluator, comparison: Comparison) -> FloatArray:
    return 1.0 * _OPERATORS[comparison.operator](*_evaluate_operands(evaluator, comparison))


def _evaluate_operands(evaluator: VariableEvaluator, comparison: Comparison) -> list[Any]:
    """Return both sides on one scale: dates as days from one origin, and levels as codes."""
    left, right = comparison.children
    variable, other = (right, left) if isinstance(left, Text) else (left, right)
    if isinstance(other, Text) and evaluator.is_factor(variable):
        if comparison.operator not in ("=", "!="):
            raise comparison.create_error("Levels can only be compared with == or !=.")
        return _encode_level(evaluator, variable, other)
    left_axis, right_axis = evaluator.find_axis(left), evaluator.find_axis(right)
    if left_axis.is_date and right_axis.is_date:
        dates = right_axis.from_number(evaluator.evaluate(right))
        return [evaluator.evaluate(left), left_axis.to_number(dates)]
    has_dates = any(evaluator.get_axis(c).is_date for c in evaluator.find_columns(comparison))
    if has_dates and not (isinstance(variable, Name) and isinstance(other, Text)):
        raise comparison.create_error(
            "A column of dates can only be compared with another, or with a date in quotes, "
            "such as '2020-03-31'."
        )
    if not isinstance(other, Text):
        return [evaluator.evaluate(left), evaluator.evaluate(right)]
    try:
        constant = evaluator.find_axis(variable).parse_quantity(other.value)
    except McpError as error:
        raise other.create_error(str(error)) from None
    return [constant if side is other else evaluator.evaluate(side) for side in (left, right)]


def _encode_level(evaluator: VariableEvaluator, factor: Node, level: Text) -> list[Any]:
    """Return the codes of `factor` and the code of `level`."""
    if isinstance(factor, Name):  # an unseen level in new data is simply unequal
        codes, labels = evaluator.read_codes(factor.name)
    else:
        codes, labels, _ = evaluator.read_factor(factor)
    if level.value not in labels:
        raise level.create_error(format_unknown_name("level", level.value, labels))
    return [codes, labels.index(level.value)]
