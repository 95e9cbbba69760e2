"""The priors of scalars as JAGS relations.

JAGS updates most nodes one at a time. Where two parameters would be strongly correlated, the
stochastic node is therefore a less correlated quantity, and the parameter is derived from it.
"""

from dataclasses import dataclass, replace

import numpy as np

from pymcp.backends.codegen.context import CodeContext
from pymcp.backends.codegen.locations import LocationRenderer
from pymcp.backends.jags.syntax import RESOLUTION, Fragment, join_fragments
from pymcp.distributions.registry import DISTRIBUTIONS
from pymcp.expressions.analysis import apply_operator
from pymcp.expressions.nodes import Expression, Reference, collect_references, evaluate_expression
from pymcp.expressions.rendering import render_number
from pymcp.model.locations import build_mean_center
from pymcp.model.parameters import Distribution, Parameter
from pymcp.model.spec import Model, Response
from pymcp.model.terms import Term

# Where a prior takes a scale as its second argument, JAGS takes this power of its inverse.
SCALE_POWERS = {"dnorm": 2, "dt": 2, "dlnorm": 2, "ddexp": 1, "dlogis": 1}
NODE = Reference("")  # in `Reparameterization.inverse`; no parameter has this name


@dataclass(frozen=True)
class Reparameterization:
    """A stochastic node in place of a parameter.

    Attributes:
        suffix: Of the node's identifier.
        forward: The node in terms of the parameters.
        inverse: The parameter in terms of `NODE` and the other parameters.
    """

    suffix: str
    prior: Distribution
    forward: Expression
    inverse: Expression


def generate_scalar_priors(context: CodeContext) -> Fragment:
    scalars = (parameter for parameter in context.model.parameters if parameter.labels is None)
    return join_fragments(_generate_scalar(context, parameter) for parameter in scalars)


def generate_constraints(context: CodeContext, locations: LocationRenderer) -> Fragment:
    model, fragments = context.model, []
    if model.constraints:
        condition = " && ".join(
            [
                *map(locations.render_constraint, model.constraints),
                *locations.render_row_constraints(),
            ]
        )
        comment = "# Observed to be 1, which keeps the change points in order."
        fragments.append(Fragment(["", comment, f"in_order ~ dbern({condition})"], {"in_order": 1}))
    if model.dirichlet != 1:
        x_span = render_number(model.x_range[1] - model.x_range[0])
        lengths = (_build_segment_length(model, k) for k in range(1, model.segment_count + 1))
        total = " + ".join(f"log(abs({context.render(length)}) / {x_span})" for length in lengths)
        comment = "# Observed to be 0, which adds minus the Poisson mean to the log prior."
        relation = f"dirichlet ~ dpois({render_number(1 - model.dirichlet)} * ({total}))"
        fragments.append(Fragment(["", comment, relation], {"dirichlet": 0}))
    return join_fragments(fragments)


def _generate_scalar(context: CodeContext, parameter: Parameter) -> Fragment:
    prior, get_identifier = parameter.prior, context.identifiers.get_parameter
    assert prior is not None
    identifier = get_identifier(parameter.name)
    if not isinstance(prior, Distribution):
        return Fragment([f"{identifier} <- {context.render(prior)}"])
    change = _find_reparameterization(context, parameter, prior)
    if change is None:
        relation = f"{identifier} ~ {_render_distribution(context, prior)}"
        return Fragment([relation], nodes={identifier: lambda values: values[parameter.name]})
    node = get_identifier(parameter.name, change.suffix)
    inverse = context.render(change.inverse, lambda name: get_identifier(name) if name else node)
    return Fragment(
        [f"{node} ~ {_render_distribution(context, change.prior)}", f"{identifier} <- {inverse}"],
        nodes={node: lambda values: evaluate_expression(change.forward, values)},
    )


def _render_distribution(context: CodeContext, prior: Distribution) -> str:
    lower, upper = context.render_bounds(prior)
    if prior.name == "dunif":
        return f"dunif({lower}, {upper})"
    if prior.name == "dexp" and _is_truncated(prior):  # JAGS 4.3 can ignore the bound of a dexp
        prior = replace(prior, name="dgamma", arguments=(1.0, *prior.arguments))
    arguments = [context.render(argument) for argument in prior.arguments]
    if prior.name in SCALE_POWERS:
        scale, power = prior.arguments[1], SCALE_POWERS[prior.name]
        arguments[1] = f"{context.render_operand(scale)}^-{power}"
        if isinstance(scale, float) and scale < RESOLUTION:
            arguments[1] = render_number(scale**-power)
    text = f"{prior.name}({', '.join(arguments)})"
    return f"{text} T({lower or ''}, {upper or ''})" if _is_truncated(prior) else text


def _is_truncated(prior: Distribution) -> bool:
    return (prior.lower, prior.upper) != (-np.inf, np.inf)


def _find_reparameterization(
    context: CodeContext, parameter: Parameter, prior: Distribution
) -> Reparameterization | None:
    model, value = context.model, Reference(parameter.name)
    if prior.name == "dinvgamma":
        return _invert_gamma(value, prior)
    intercepts = [point.name for point in model.change_points if point.covariate_terms]
    if parameter.role != "coefficient" and parameter.name not in intercepts:
        return None
    location, is_symmetric = prior.arguments[0], DISTRIBUTIONS[prior.name].is_symmetric
    if is_symmetric and collect_references(location):
        return _center_on_location(value, prior)
    if _is_truncated(prior):
        return None
    if prior.name == "dunif" and collect_references(location):
        width = apply_operator("-", prior.arguments[1], location)
        forward = apply_operator("/", apply_operator("-", value, location), width)
        inverse = apply_operator("+", location, apply_operator("*", width, NODE))
        return Reparameterization("share", Distribution("dunif", (0.0, 1.0)), forward, inverse)
    for response in model.responses:
        if is_symmetric and (slope := _find_joined_slope(model, response, parameter)):
            return _parameterize_by_end_value(context, response, slope, prior)
    return None


def _invert_gamma(value: Reference, prior: Distribution) -> Reparameterization:
    lower = apply_operator("/", 1.0, prior.upper) if prior.upper != np.inf else -np.inf
    upper = apply_operator("/", 1.0, apply_operator("max", prior.lower, 0.0))
    gamma = Distribution("dgamma", prior.arguments, lower, upper)
    forward, inverse = apply_operator("/", 1.0, value), apply_operator("/", 1.0, NODE)
    return Reparameterization("inverse", gamma, forward, inverse)


def _center_on_location(value: Reference, prior: Distribution) -> Reparameterization:
    location, *other_arguments = prior.arguments
    lower, upper = (
        bound if bound in (-np.inf, np.inf) else apply_operator("-", bound, location)
        for bound in (prior.lower, prior.upper)
    )
    centered = Distribution(prior.name, (0.0, *other_arguments), lower, upper)
    forward, inverse = apply_operator("-", value, location), apply_operator("+", location, NODE)
    return Reparameterization("centred", centered, forward, inverse)


def _parameterize_by_end_value(
    context: CodeContext, response: Response, slope: Term, prior: Distribution
) -> Reparameterization:
    """Sample the value at which a joined segment ends, which depends little on where it starts."""
    baseline = _build_end_baseline(context, response, slope)
    distance = _build_end_distance(context.model, slope)

    def build_end_value(coefficient: Expression) -> Expression:
        return apply_operator("+", baseline, apply_operator("*", coefficient, distance))

    location, scale, *other_arguments = prior.arguments
    scale = apply_operator("*", scale, apply_operator("abs", distance))
    location = build_end_value(location) if location else baseline
    return Reparameterization(
        "end",
        replace(prior, arguments=(location, scale, *other_arguments)),
        build_end_value(Reference(slope.parameter)),
        apply_operator("/", apply_operator("-", NODE, baseline), distance),
    )


def _find_joined_slope(model: Model, response: Response, parameter: Parameter) -> Term | None:
    """Return the term of a slope that alone shapes a joined segment, and that no prior uses."""
    terms = [term for term in response.terms if term.parameter == parameter.name]
    if len(terms) != 1 or any(parameter.name in other.parents for other in model.parameters):
        return None
    (slope,), segment = terms, terms[0].first_segment
    if not slope.power or slope.column is not None or segment == 1:
        return None
    siblings = [t for t in response.terms if (t.dpar, t.first_segment) == (slope.dpar, segment)]
    if any(term is not slope and term.column is None and not term.group_col for term in siblings):
        return None
    if any(block.dpar == slope.dpar for block in response.blocks):
        return None  # it would keep `glm` from drawing coefficients and deviations together
    ends = model.change_points[segment - 2 : segment]
    has_free_start = isinstance(model.parameter[ends[0].name].prior, Distribution)
    return slope if has_free_start and not any(end.deviation for end in ends) else None


def _build_segment_length(model: Model, segment: int, x_start: float | None = None) -> Expression:
    """Return the length of `segment` at the mean covariates. Segment 1 begins at `x_start`."""
    x_min, x_max = map(float, model.x_range)
    centers = [build_mean_center(model, point) for point in model.change_points]
    ends = [x_min if x_start is None else x_start, *centers, x_max]
    start, end = ends[segment - 1 : segment + 1]
    return apply_operator("-", end, start) if start else end


def _build_end_distance(model: Model, term: Term) -> Expression:
    """Return what the coefficient of an x-term multiplies at the end of its segment."""
    length = _build_segment_length(model, term.first_segment, x_start=0.0)
    return length if term.power == 1 else apply_operator("^", length, float(term.power))


def _build_end_baseline(context: CodeContext, response: Response, slope: Term) -> Expression:
    """Return what the other population terms add at the end of a slope's segment, in a mean row."""
    total: Expression = 0.0
    for term in response.terms:
        is_other = term is not slope and term.dpar == slope.dpar and not term.group_col
        if is_other and term.first_segment <= slope.first_segment <= term.last_segment:
            addend: Expression = Reference(term.parameter)
            if term.column is not None:
                addend = apply_operator(
                    "*", addend, float(context.rows.columns[term.column].mean())
                )
            if term.power:
                addend = apply_operator("*", addend, _build_end_distance(context.model, term))
            total = apply_operator("+", total, addend) if total else addend
    return total
