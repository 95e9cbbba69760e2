"""Initial values: change points far apart, and all else at the center of its prior."""

from collections.abc import Mapping

import numpy as np

from pymcp.backends.native.encoding.central_values import compute_central_values
from pymcp.expressions.nodes import evaluate_expression
from pymcp.model.draws import split_by_parameter
from pymcp.model.group_centering import apply_shifts, collect_shifts
from pymcp.model.locations import build_mean_center
from pymcp.model.spec import Model
from pymcp.typing import FloatArray


def center_inits(model: Model, inits: Mapping[str, float]) -> Mapping[str, float]:
    """Convert `inits` for `center_group_effects(model)`. Absent deviations count as zero."""
    if not (inits and (shifts := collect_shifts(model))):
        return inits
    values = np.array([inits.get(name, 0.0) for name in model.scalar_names])
    centered = zip(model.scalar_names, apply_shifts(model, shifts, values).tolist(), strict=True)
    return {name: value for name, value in centered if value or name in inits}


def build_initial_values(
    model: Model, prior_draws: FloatArray, inits: Mapping[str, float]
) -> FloatArray:
    """Return a vector per prior draw that keeps only its change points' mean centers."""
    drawn, locations = split_by_parameter(model, prior_draws), {}
    has_covariates = any(point.covariate_terms for point in model.change_points)
    central_values = compute_central_values(model, inits) if has_covariates else {}
    for point in model.change_points:
        center = build_mean_center(model, point)
        shift = evaluate_expression(center, central_values | {point.name: 0.0})
        locations[point.name] = evaluate_expression(center, drawn) - shift
    values = np.zeros_like(prior_draws)
    for name, value in compute_central_values(model, locations | dict(inits)).items():
        values[:, model.slices[name].start] = value
    for name in inits.keys() - model.slices.keys():
        values[:, model.scalar_names.index(name)] = inits[name]
    return values
