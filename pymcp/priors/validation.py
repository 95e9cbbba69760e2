"""Check that the user's priors and the defaults together define a joint distribution."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from pymcp.data.time_axis import Axis
from pymcp.distributions.registry import DISTRIBUTIONS
from pymcp.distributions.truncated import TruncatedDistribution, get_untruncated_support
from pymcp.errors import McpError, prefix_errors
from pymcp.expressions.analysis import apply_operator, compute_affine_form, compute_interval
from pymcp.expressions.nodes import Expression
from pymcp.expressions.rendering import render_expression, render_prior
from pymcp.model.parameters import Distribution, Parameter
from pymcp.priors.defaults import Prior
from pymcp.priors.formatting import format_location, format_prior
from pymcp.priors.user import Interval

_DIGITS = 5


def validate_priors(
    parameters: Mapping[str, Parameter],
    priors: Mapping[str, Prior],
    x_axis: Axis,
    zero_allowed_names: Collection[str],
) -> dict[str, Interval]:
    """Raise for cycles, empty supports and nonpositive scales, and return each scalar's range.

    `zero_allowed_names` are positive parameters that may nevertheless be fixed at 0.
    """
    ranges: dict[str, Interval] = {}
    for name in _sort_topologically(parameters, priors):
        parameter = parameters[name]
        assert parameter.prior is not None
        axis = x_axis if parameter.role == "change_point" else Axis()
        with prefix_errors(f"The prior for {name}"):
            lower, upper = ranges[name] = _compute_range(parameter.prior, ranges, axis)
            is_exempt = parameter.prior == 0 and name in zero_allowed_names
            if parameter.is_positive and (lower < 0 or upper <= 0) and not is_exempt:
                text = render_prior(parameter.prior, _DIGITS)
                remedy = " It may be 0 only with se() above 0 in every row."
                raise McpError(
                    f"{name} must be positive, but {text} need not be."
                    + remedy * (parameter.dpar == "sigma" and parameter.is_constant_dpar)
                )
    return ranges


def _sort_topologically(
    parameters: Mapping[str, Parameter], priors: Mapping[str, Prior]
) -> list[str]:
    graph = {name: sorted(p.parents) for name, p in parameters.items() if p.labels is None}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1]
    default_names = [name for name in cycle if priors[name].is_default]
    remedy = "Give one of them a prior that does not use the others."
    if default_names:
        remedy = f"The default for {default_names[0]} is part of it, so give that a prior too."
    raise McpError(f"The priors form a cycle: {' -> '.join(cycle)}. {remedy}")


def _compute_range(
    prior: Distribution | Expression, ranges: dict[str, Interval], axis: Axis
) -> Interval:
    """Validate `prior`, and return an interval that contains its support."""

    def compute_bounds(expression: Expression) -> Interval:
        return compute_interval(expression, ranges.__getitem__)

    if not isinstance(prior, Distribution):
        return compute_bounds(prior)
    for name, argument in DISTRIBUTIONS[prior.name].select_positive_arguments(prior.arguments):
        minimum, maximum = compute_bounds(argument)
        if minimum < 0 or maximum <= 0:
            problem = "is not." if maximum <= 0 else "can be negative. Bound it, as with T(0, )."
            raise McpError(
                f"The {name} of {prior.name}() must be positive, but "
                f"{render_expression(argument, _DIGITS)} {problem}"
            )
    support_lower, support_upper = get_untruncated_support(prior)
    lowers = {bound: compute_bounds(bound)[0] for bound in (support_lower, prior.lower)}
    uppers = {bound: compute_bounds(bound)[1] for bound in (support_upper, prior.upper)}
    for lower, minimum in lowers.items():
        for upper, maximum in uppers.items():
            width = compute_affine_form(apply_operator("-", upper, lower))
            is_empty = width is not None and not width[1] and not width[0] > 0
            if is_empty or minimum >= maximum:
                raise McpError(
                    f"{format_prior(prior, axis, _DIGITS)} allows no values: it would have to lie "
                    f"above {format_location(lower, axis, _DIGITS)} and below "
                    f"{format_location(upper, axis, _DIGITS)}."
                )
    is_truncated = any(
        abs(b) < float("inf") for b in (prior.lower, prior.upper) if isinstance(b, float)
    )
    is_constant = all(isinstance(value, float) for value in prior.expressions)
    if is_truncated and is_constant and not TruncatedDistribution(prior, {}).total_mass > 0:
        raise McpError(
            f"{format_prior(prior, axis, _DIGITS)} has a probability within its bounds that "
            "underflows to 0. Check its location and its units."
        )
    return max(lowers.values()), min(uppers.values())
