"""The second stage of compilation: give each parameter of a design its prior."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pymcp.compiler.design import Design
from pymcp.errors import McpError, prefix_errors
from pymcp.expressions.rendering import render_prior
from pymcp.model.parameters import Distribution, GroupBlock, Parameter
from pymcp.model.spec import Model
from pymcp.priors.constraints import ChangePointConstraints
from pymcp.priors.defaults import Prior, ResponsePriors, build_change_point_prior
from pymcp.priors.min_segment import MinSegment
from pymcp.priors.resolver import Resolver
from pymcp.priors.summary import build_deviation_priors
from pymcp.priors.user import UNBOUNDED, read_prior
from pymcp.priors.validation import validate_priors
from pymcp.typing import FloatArray


def collect_mu_offsets(model: Model) -> list[FloatArray]:
    """Return the offset of `mu` in each segment, at all rows. Equal offsets share an array."""
    offsets = [np.zeros(len(model.rows))] * model.segment_count
    for offset in model.offsets:
        if model.dpars[offset.dpar].kind == "mean":
            for segment in range(offset.first_segment, offset.last_segment + 1):
                offsets[segment - 1] = model.rows.columns[offset.column]
    return offsets


def build_default_priors(design: Design, has_usable_response: bool) -> dict[str, Prior]:
    """Return the default prior of every parameter but the group deviations."""
    model, priors = design.model, {}
    views = {view.response.name: view for view in model.split_responses()}
    offsets = collect_mu_offsets(model)
    factories: dict[tuple[str, int], ResponsePriors] = {}
    for parameter in model.parameters:
        if parameter.role == "group_deviation":
            continue
        scaling = design.table.scalings.get(parameter.name)
        if parameter.response is None:
            prior = build_change_point_prior(parameter, scaling, model.x_range, model.segment_count)
        else:
            offset = offsets[parameter.segment - 1]
            key = parameter.response, id(offset)
            if key not in factories:
                rows = views[parameter.response].rows
                factories[key] = ResponsePriors(
                    model.family, model.dpars, rows, offset if has_usable_response else None
                )
            prior = factories[key].build_prior(parameter, scaling)
        priors[parameter.name] = prior
    return priors


def read_user_priors(
    design: Design, texts: Mapping[str, str], resolver: Resolver, saved_format: int | None
) -> dict[str, Prior]:
    """Parse `texts`, except those of group deviations."""
    model, priors = design.model, {}
    for name, text in texts.items():
        parameter = model.parameter[name]
        if parameter.role == "group_deviation":
            continue
        bounds = model.x_range if _is_bounded_by_data(parameter, design) else UNBOUNDED
        scope = replace(resolver, response_col=parameter.response or resolver.response_col)
        with prefix_errors(f"The prior for {name}"):
            priors[name] = read_prior(parameter, text, scope, bounds, saved_format)
    return priors


def _is_bounded_by_data(parameter: Parameter, design: Design) -> bool:
    """Return whether it is a change point that is not an extrapolation to a covariate of zero."""
    if parameter.role != "change_point":
        return False
    terms = design.model.change_points[(parameter.change_point or 0) - 1].covariate_terms
    return not any(design.table.scalings[term.parameter].effect.is_numeric for term in terms)


def assign_priors(
    design: Design,
    default_priors: Mapping[str, Prior],
    user_priors: Mapping[str, Prior],
    min_segment: MinSegment,
) -> tuple[Model, dict[str, Prior]]:
    """Return the complete model, and the priors as they are stated."""
    model, priors = design.model, {**default_priors, **user_priors}
    constraints = ChangePointConstraints(
        model.change_points, priors, default_priors, model.x_range, min_segment
    )
    values = {name: prior.value for name, prior in priors.items()} | constraints.own_priors
    model = replace(
        model,
        parameters=tuple(
            replace(p, prior=values[p.name]) if p.labels is None else p for p in model.parameters
        ),
        responses=tuple(
            replace(response, blocks=tuple(_set_lkj_shape(b, priors) for b in response.blocks))
            for response in model.responses
        ),
        constraints=constraints.min_distances,
        dirichlet=constraints.dirichlet or 1.0,
        min_segment=min_segment.length,
        row_constraint=min_segment.row_constraint,
    )
    if user_priors or min_segment.argument:
        axis = design.encoder.x_axis
        ranges = validate_priors(model.parameter, priors, axis, _find_optional_sigmas(model))
        constraints.check_feasibility(ranges, axis)
    if constraints.dirichlet is not None:
        # It belongs to all change points, whichever of them it was stated for.
        shared = next(user_priors[name] for name in constraints.own_priors if name in user_priors)
        priors |= dict.fromkeys(constraints.own_priors, shared)
    return model, priors


def _set_lkj_shape(block: GroupBlock, priors: Mapping[str, Prior]) -> GroupBlock:
    match block.correlation and priors[block.correlation].value:
        case Distribution(arguments=(float() as shape,)):
            return replace(block, lkj_shape=shape)
    return block


def _find_optional_sigmas(model: Model) -> set[str]:
    """Return the constant sigmas that can be 0, because `se()` gives each row a positive scale."""
    if not model.rows.get_addition("se").all():
        return set()
    dpars = {spec.name for spec in model.family.dpars if spec.has_response_units}
    return {p.name for p in model.parameters if p.is_constant_dpar and p.dpar in dpars}


def check_deviation_priors(model: Model, texts: Mapping[str, str]) -> None:
    """Raise unless each text for a vector of deviations is the prior that `Fit.prior` shows."""
    names = [name for name in texts if model.parameter[name].role == "group_deviation"]
    if not names:
        return
    variants = [build_deviation_priors(m) for m in (model, model.without_truncation())]
    for name in names:
        expected = [render_prior(priors[name].value) for priors in variants]
        expected.append(variants[0][name].rule.split(" T(")[0])
        if "".join(texts[name].split()) not in (text.replace(" ", "") for text in expected):
            raise McpError(
                f"The prior for {name} is always {expected[0]}. Leave it out, and set the prior "
                f"for {name}_sd instead."
            )
