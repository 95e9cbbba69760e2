"""Build and analyze expressions in parameters."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from pymcp.expressions.nodes import OPERATORS, Expression, Operation, Reference

type AffineForm = tuple[float, dict[str, float]]  # a constant, and the weight of each parameter

_MAX_CHAIN_LENGTH = 16


def apply_operator(operator: str, *operands: Expression) -> Expression:
    """Return an operation, or its value if no operand depends on a parameter."""
    if all(isinstance(operand, float) for operand in operands):
        with np.errstate(all="ignore"):
            return float(OPERATORS[operator](*operands))
    return Operation(operator, operands)


def build_sum(first: Expression, rest: Sequence[tuple[str, Expression]]) -> Expression:
    """Add each of `rest` with its sign to `first`. Long sums are nested to limit their depth."""
    if len(rest) > _MAX_CHAIN_LENGTH:
        chunk_size = math.ceil(len(rest) / _MAX_CHAIN_LENGTH)
        chunks = (rest[start : start + chunk_size] for start in range(0, len(rest), chunk_size))
        rest = [
            (
                sign,
                build_sum(
                    head, [("+" if other == sign else "-", addend) for other, addend in tail]
                ),
            )
            for (sign, head), *tail in chunks
        ]
    for sign, addend in rest:
        first = apply_operator(sign, first, addend)
    return first


def compute_depth(expression: Expression) -> int:
    """Return the nesting depth of the operations, without recursion."""
    operands, depth = [expression], 0
    while operands := [part for e in operands if isinstance(e, Operation) for part in e.operands]:
        depth += 1
    return depth


def compute_affine_form(expression: Expression) -> AffineForm | None:
    """Return `expression` as an affine form, or None if it is not affine."""
    if isinstance(expression, Reference):
        return 0.0, {expression.name: 1.0}
    if not isinstance(expression, Operation):
        return expression, {}
    parts = [part for part in map(compute_affine_form, expression.operands) if part is not None]
    if len(parts) < len(expression.operands):
        return None
    match expression.operator, parts:
        case "+", [left, right]:
            return _combine_forms((1.0, left), (1.0, right))
        case "-", [left, right]:
            return _combine_forms((1.0, left), (-1.0, right))
        case "negate", [operand]:
            return _combine_forms((-1.0, operand))
        case "*", [left, right] if not left[1]:
            return _combine_forms((left[0], right))
        case "*", [left, right] if not right[1]:
            return _combine_forms((right[0], left))
        case "/", [left, right] if right[0] and not right[1]:
            return _combine_forms((1 / right[0], left))
    return None


def _combine_forms(*parts: tuple[float, AffineForm]) -> AffineForm:
    weights: dict[str, float] = {}
    for factor, (_, part) in parts:
        for name, weight in part.items():
            weights[name] = weights.get(name, 0.0) + factor * weight
    constant = sum(factor * part[0] for factor, part in parts)
    return constant, {name: weight for name, weight in weights.items() if weight}


def compute_interval(
    expression: Expression, get_range: Callable[[str], tuple[float, float]]
) -> tuple[float, float]:
    """Return an interval that contains every value of `expression`, given one per parameter."""
    if isinstance(expression, Reference):
        return get_range(expression.name)
    if not isinstance(expression, Operation):
        return expression, expression
    operator = expression.operator
    intervals = [compute_interval(operand, get_range) for operand in expression.operands]
    (lower, upper), (last_lower, last_upper) = intervals[0], intervals[-1]
    if operator in ("sin", "cos"):
        return -1.0, 1.0
    if operator == "tan" or (operator == "/" and last_lower < 0 < last_upper):
        return -math.inf, math.inf
    if operator in ("log", "sqrt"):
        lower = max(lower, 0.0)
    # The other operators have their extremes at the endpoints, or on either side of zero.
    points = [lower, upper, *([-0.0, 0.0] if lower < 0 < upper else [])]
    grid = np.meshgrid(points, [last_lower, last_upper])[: len(intervals)]
    with np.errstate(all="ignore"):
        values = OPERATORS[operator](*grid)
    values = values[~np.isnan(values)]
    return (float(values.min()), float(values.max())) if len(values) else (-math.inf, math.inf)
