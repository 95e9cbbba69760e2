"""The rows of `prior_summary`, and the implied priors of group deviations."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from pymcp.data.time_axis import Axis
from pymcp.distributions.registry import DISTRIBUTIONS
from pymcp.distributions.truncated import get_untruncated_support
from pymcp.expressions.analysis import build_sum
from pymcp.expressions.nodes import Expression, Reference, collect_references
from pymcp.expressions.rendering import render_expression, render_prior
from pymcp.model.change_points import ChangePoint, LocationBound
from pymcp.model.parameters import Distribution, Parameter
from pymcp.model.spec import Model
from pymcp.priors.defaults import Prior, shift_distribution
from pymcp.priors.formatting import format_location, format_prior

_DIGITS = 5


@dataclass(frozen=True)
class PriorSummaryRow:
    """One row of `prior_summary`."""

    segment: int
    dpar: str | None
    prior: str
    bounds: str
    rule: str
    description: str
    source: Literal["default", "user"]
    kind: Literal["distribution", "constant", "alias", "expression"]


def build_deviation_priors(model: Model) -> dict[str, Prior]:
    """Return the prior of one group's deviation for each vector. It follows from `model` alone."""
    priors = {}
    for block in model.blocks:
        for name, sd in zip(block.deviations, block.sds, strict=True):
            prior = _build_normal_prior(sd)
            assert isinstance(prior.value, Distribution)
            if shift := block.shifts.get(name):
                description = (
                    f"{prior.description}, at the segment's start and the covariates' means"
                )
                prior = replace(
                    prior, value=shift_distribution(prior.value, shift), description=description
                )
            if block.correlation:
                description = f"{prior.description}, correlated by {block.correlation}"
                prior = replace(prior, description=description)
            priors[name] = prior
    for point in model.change_points:
        if point.deviation:
            priors[point.deviation] = _build_location_prior(model, point)
    return priors


def _build_normal_prior(sd: str) -> Prior:
    normal = Distribution("dnorm", (0.0, Reference(sd)))
    return Prior(normal, render_prior(normal), "Each group's deviation from the population")


def _build_location_prior(model: Model, point: ChangePoint) -> Prior:
    def refer_to_center(point: ChangePoint) -> Reference:
        return Reference(f"{point.name}_center" if point.covariate_terms else point.name)

    def build_bound(bound: LocationBound) -> Expression:
        if math.isinf(bound.offset):
            return bound.offset
        if bound.change_point is None:
            return build_sum(bound.offset, [("-", refer_to_center(point))])
        neighbor = model.change_points[bound.change_point - 1]
        addends: list[tuple[str, Expression]] = []
        if neighbor.deviation:
            addends.append(("+", Reference(neighbor.deviation)))
        if bound.offset:
            addends.append(("+" if bound.offset > 0 else "-", abs(bound.offset)))
        return build_sum(refer_to_center(neighbor), [*addends, ("-", refer_to_center(point))])

    prior = _build_normal_prior(str(point.sd))
    assert isinstance(prior.value, Distribution)
    lower, upper = map(build_bound, model.get_location_bounds(point.index))
    center = refer_to_center(point).name
    rules = [
        "" if bound in (-math.inf, math.inf) else f"{side} - {center}"
        for side, bound in (("previous", lower), ("next", upper))
    ]
    description = f"{prior.description}, with its change points in order"
    description += "" if point.truncate is False else " and inside the data"
    if any(other.covariate_terms for other in model.change_points):
        description += "; a center is a row's change point with its covariates"
    rule = f"{prior.rule} T({', '.join(rules)})" if any(rules) else prior.rule
    return Prior(replace(prior.value, lower=lower, upper=upper), rule, description)


def describe_prior(
    parameter: Parameter, prior: Prior, model: Model, x_axis: Axis, min_segment_label: str
) -> PriorSummaryRow:
    value, is_location = prior.value, parameter.role == "change_point"
    axis = x_axis if is_location else Axis()
    lower, upper = _get_bounds(value, model)
    digits = _find_distinguishing_digits(lower, upper)
    bounds = f"[{format_location(lower, axis, digits)}, {format_location(upper, axis, digits)}]"
    if (lower, upper) == (-math.inf, math.inf):
        bounds = "none"
    if is_location and isinstance(value, Distribution):
        bounds += ", ordered" + (f", segments >= {min_segment_label}" if min_segment_label else "")
    return PriorSummaryRow(
        parameter.segment,
        parameter.dpar,
        format_prior(value, axis, digits),
        bounds,
        prior.rule,
        prior.description,
        "default" if prior.is_default else "user",
        _classify_prior(value),
    )


def _classify_prior(
    value: Distribution | Expression,
) -> Literal["distribution", "constant", "alias", "expression"]:
    if isinstance(value, Distribution):
        return "distribution"
    if isinstance(value, Reference):
        return "alias"
    return "expression" if collect_references(value) else "constant"


def _get_bounds(value: Distribution | Expression, model: Model) -> tuple[Expression, Expression]:
    if not isinstance(value, Distribution):
        return -math.inf, math.inf
    if value.name not in DISTRIBUTIONS:
        return (-1.0, 1.0) if value.name == "lkj" else model.x_range
    lower, upper = get_untruncated_support(value)
    return _select_tighter_bound(lower, value.lower, 1), _select_tighter_bound(
        upper, value.upper, -1
    )


def _select_tighter_bound(natural: Expression, stated: Expression, direction: int) -> Expression:
    if isinstance(natural, float) and isinstance(stated, float):
        return direction * max(direction * natural, direction * stated)
    return natural if stated == -direction * math.inf else stated


def _find_distinguishing_digits(lower: Expression, upper: Expression) -> int:
    """Return the number of significant digits at which unequal bounds look different."""
    for digits in range(_DIGITS, 17):
        if lower == upper or render_expression(lower, digits) != render_expression(upper, digits):
            return digits
    return 17
