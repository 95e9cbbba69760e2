"""Arithmetic on parameters, as in a prior after its data statistics are replaced by numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

OPERATORS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "negate": np.negative,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "max": np.maximum,
    "min": np.minimum,
    "step": lambda value: np.greater_equal(value, 0).astype(float),
    "ilogit": lambda value: 0.5 + 0.5 * np.tanh(0.5 * value),
}


@dataclass(frozen=True)
class Reference:
    """The value of a scalar parameter."""

    name: str


@dataclass(frozen=True)
class Operation:
    """One of `OPERATORS`. At least one operand depends on a parameter."""

    operator: str
    operands: tuple[Expression, ...]


Expression = float | Reference | Operation


def evaluate_expression(expression: Expression, values: Mapping[str, Any]) -> Any:
    """Compute an expression from numbers, or from arrays of draws."""
    if isinstance(expression, Reference):
        return values[expression.name]
    if isinstance(expression, Operation):
        operands = (evaluate_expression(operand, values) for operand in expression.operands)
        return OPERATORS[expression.operator](*operands)
    return expression


def collect_references(expression: Expression) -> set[str]:
    """Return the names of the parameters that `expression` uses."""
    if isinstance(expression, Reference):
        return {expression.name}
    if isinstance(expression, Operation):
        return set().union(*map(collect_references, expression.operands))
    return set()
