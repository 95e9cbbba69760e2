"""The segment basis, built once from a step and its integral.

NumPy evaluates these expressions, and the PyMC and JAGS generators render them. Change point k has
a step S_k that rises from 0 to 1 along x, and a ramp H_k, the integral of S_k from -inf.
"""

from collections.abc import Callable
from dataclasses import dataclass

from pymcp.expressions.nodes import Expression, Operation, Reference
from pymcp.model.terms import Offset, Term


@dataclass(frozen=True)
class Transition:
    """S and H, as functions of `x - location` and of the width."""

    build_step: Callable[[Expression, Expression], Expression]
    build_ramp: Callable[[Expression, Expression], Expression]


def _build_operation(operator: str, *operands: Expression) -> Expression:
    return Operation(operator, operands)


def _build_abrupt_ramp(distance: Expression, _: Expression) -> Expression:
    return _build_operation("max", distance, 0.0)


def _build_logistic_step(distance: Expression, width: Expression) -> Expression:
    return _build_operation(
        "ilogit", _build_operation("/", _build_operation("*", 4.0, distance), width)
    )


def _build_logistic_ramp(distance: Expression, width: Expression) -> Expression:
    # The softplus function, in a form that cannot overflow.
    decay = _build_operation(
        "exp",
        _build_operation(
            "/", _build_operation("*", -4.0, _build_operation("abs", distance)), width
        ),
    )
    rounding = _build_operation(
        "*",
        _build_operation("/", width, 4.0),
        _build_operation("log", _build_operation("+", 1.0, decay)),
    )
    return _build_operation("+", _build_abrupt_ramp(distance, width), rounding)


def _build_linear_step(distance: Expression, width: Expression) -> Expression:
    return _build_operation(
        "min",
        _build_operation(
            "max", _build_operation("+", _build_operation("/", distance, width), 0.5), 0.0
        ),
        1.0,
    )


def _build_linear_ramp(distance: Expression, width: Expression) -> Expression:
    overlap = _build_operation(
        "max",
        _build_operation("-", _build_operation("/", width, 2.0), _build_operation("abs", distance)),
        0.0,
    )
    rounding = _build_operation(
        "/", _build_operation("^", overlap, 2.0), _build_operation("*", 2.0, width)
    )
    return _build_operation("+", _build_abrupt_ramp(distance, width), rounding)


ABRUPT = "abrupt"
TRANSITIONS = {
    ABRUPT: Transition(lambda distance, _: _build_operation("step", distance), _build_abrupt_ramp),
    "logistic": Transition(_build_logistic_step, _build_logistic_ramp),
    "linear": Transition(_build_linear_step, _build_linear_ramp),
}

X = Reference("x")


def refer_to_step(change_point: int) -> Reference:
    return Reference(f"step_{change_point}")


def refer_to_ramp(change_point: int) -> Reference:
    return Reference(f"ramp_{change_point}")


def build_distance(segment: int, segment_count: int) -> Expression:
    """Return how far x has advanced along `segment`, in `X` and the ramps."""
    start = X if segment == 1 else refer_to_ramp(segment - 1)
    return (
        start if segment == segment_count else _build_operation("-", start, refer_to_ramp(segment))
    )


def build_weight(term: Term | Offset, segment_count: int) -> Expression:
    """Return the weight of `term`, from 0 to 1, in the steps. An x-term's distance starts it."""
    is_from_start = term.power or term.first_segment == 1
    start = 1.0 if is_from_start else refer_to_step(term.first_segment - 1)
    if term.last_segment == segment_count:
        return start
    return _build_operation("-", start, refer_to_step(term.last_segment))


def build_basis(term: Term | Offset, segment_count: int) -> Expression:
    """Return what the coefficient and column of `term` multiply, in `X`, steps and ramps."""
    weight = build_weight(term, segment_count)
    if not term.power:
        return weight
    basis = build_distance(term.first_segment, segment_count)
    if term.power > 1:
        basis = _build_operation("^", basis, float(term.power))
    return basis if weight == 1.0 else _build_operation("*", basis, weight)
