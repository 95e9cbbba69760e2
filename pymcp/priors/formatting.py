"""Priors as text for users, with the locations of change points as dates where x has dates."""

from pymcp.data.time_axis import Axis
from pymcp.expressions.nodes import Expression
from pymcp.expressions.rendering import render_expression, render_prior
from pymcp.model.parameters import Distribution

_MAX_DAY_COUNT = 500_000  # beyond it, a date may have no calendar year


def format_location(value: Expression, axis: Axis, digits: int | None = 7) -> str:
    """Return a value of x in the syntax of priors."""
    if not (axis.is_date and isinstance(value, float) and abs(value) < _MAX_DAY_COUNT):
        return render_expression(value, digits)
    # The axis rounds to the resolution of the data, which must not move a stated value.
    is_exact = abs(axis.to_number(axis.to_own_type(value)) - value) < 1e-6
    return f"'{axis.format_location(value) if is_exact else axis.from_number(value)}'"


def format_prior(prior: Distribution | Expression, axis: Axis, digits: int | None = 7) -> str:
    """Return the prior of a parameter whose values lie on `axis`."""
    if not isinstance(prior, Distribution):
        return format_location(prior, axis, digits)
    return render_prior(prior, digits, lambda value: format_location(value, axis, digits))
