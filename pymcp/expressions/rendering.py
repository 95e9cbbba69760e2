"""Expressions and priors as text."""

import math
import re
from collections.abc import Callable
from functools import partial

from pymcp.expressions.nodes import Expression, Operation, Reference
from pymcp.model.parameters import Distribution

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "negate": 3, "^": 4}
_CALL_PRECEDENCE = 5
_PLAIN_NAME = re.compile(r"[^\W0-9][\w.]*")


def render_number(value: float, digits: int | None = None) -> str:
    """Without `digits`, return the shortest text that parses to the same number."""
    if math.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    rounded = value if digits is None else float(f"{value:.{digits}g}")
    return repr(float(rounded) + 0.0).removesuffix(".0")


def render_expression(expression: Expression, digits: int | None = None) -> str:
    """Return `expression` in the syntax of priors."""
    if isinstance(expression, Reference):
        name = expression.name
        return name if _PLAIN_NAME.fullmatch(name) else f"`{name}`"
    if not isinstance(expression, Operation):
        return render_number(expression, digits)
    operator, operands = expression.operator, expression.operands
    if operator not in _PRECEDENCE:
        return f"{operator}({', '.join(render_expression(o, digits) for o in operands)})"

    def render_operand(index: int, min_precedence: int) -> str:
        operand = operands[index]
        text = render_expression(operand, digits)
        if isinstance(operand, Operation):
            precedence = _PRECEDENCE.get(operand.operator, _CALL_PRECEDENCE)
        else:
            precedence = _PRECEDENCE["negate"] if text[0] == "-" else _CALL_PRECEDENCE
        return f"({text})" if precedence < min_precedence else text

    precedence = _PRECEDENCE[operator]
    if operator == "negate":
        return f"-{render_operand(0, precedence + 1)}"
    if operator == "^":
        return f"{render_operand(0, precedence + 1)}^{render_operand(1, precedence)}"
    return f"{render_operand(0, precedence)} {operator} {render_operand(1, precedence + 1)}"


def render_prior(
    prior: Distribution | Expression,
    digits: int | None = None,
    render_location: Callable[[Expression], str] | None = None,
) -> str:
    """Return `prior` as text. `render_location` applies to its location arguments and bounds."""
    render = partial(render_expression, digits=digits)
    if not isinstance(prior, Distribution):
        return render(prior)
    render_location, split = render_location or render, prior.location_argument_count
    arguments = [
        *map(render_location, prior.arguments[:split]),
        *map(render, prior.arguments[split:]),
    ]
    text = f"{prior.name}({', '.join(arguments)})"
    lower, upper = (
        "" if bound == default and not prior.has_explicit_bounds else render_location(bound)
        for bound, default in ((prior.lower, -math.inf), (prior.upper, math.inf))
    )
    return f"{text} T({lower}, {upper})" if lower or upper else text
