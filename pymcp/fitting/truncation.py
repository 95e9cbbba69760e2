"""Decide whether min(x) and max(x) may bound the groups' change points.

The bounds state that every group changes within the data. The Bayes factor against them is a
bridge between the two posteriors, with each group's locations integrated out by importance
sampling. A draw's own locations are one of the samples, which makes the estimated likelihoods a
valid density ratio on an extended space (Andrieu and Roberts 2009).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.distributions.registry import DISTRIBUTIONS
from pymcp.errors import format_list
from pymcp.model.draws import Draws, ParameterValues, split_by_parameter
from pymcp.model.locations import compute_deviation_bounds, compute_location, find_location_cells
from pymcp.model.spec import Model
from pymcp.priors.sampling import draw_deviations
from pymcp.results.prediction.api import log_lik
from pymcp.results.state import FitState
from pymcp.typing import FloatArray

MIN_LOG_BAYES_FACTOR = 5.0
_EDGE_FRACTION = 0.05  # of the range of x
_MIN_GROUPS_AT_EDGE = 0.5  # in expectation
_IMPORTANCE_SAMPLE_COUNT = 16
_MIN_DRAWS, _MAX_DRAWS, _MAX_CELLS = 4, 64, 4_000_000


def is_optional(model: Model) -> bool:
    return any(point.deviation and point.truncate is None for point in model.change_points)


def find_preferred_model(
    truncated: FitState,
    run_pilot: Callable[[CompiledModel], FitState],
    seed: np.random.SeedSequence,
) -> FitState | None:
    """Return a pilot fit without the bounds if the data decisively prefer that, else None."""
    if not is_optional(truncated.model) or _count_groups_at_edge(truncated) < _MIN_GROUPS_AT_EDGE:
        return None
    rng, compiled = np.random.default_rng(seed), truncated.compiled.without_truncation()
    from_truncated = _estimate_log_ratios(truncated, truncated.model, compiled.model, rng)
    # This one-sided estimate is biased low, so it only decides whether a pilot run is needed.
    if special.logsumexp(from_truncated, b=1 / len(from_truncated)) < 0:
        return None
    untruncated = run_pilot(compiled)
    from_untruncated = _estimate_log_ratios(untruncated, truncated.model, compiled.model, rng)
    # The optimal bridge's estimating equation (Meng and Wong 1996) decreases in the log Bayes
    # factor, so its sign at the threshold tells which side the root is on.
    forward = special.expit(from_truncated - MIN_LOG_BAYES_FACTOR).mean()
    backward = special.expit(MIN_LOG_BAYES_FACTOR - from_untruncated).mean()
    return untruncated if forward > backward else None


def format_notice(model: Model) -> str:
    names = [point.name for point in model.change_points if point.truncate is False]
    return (
        "Some groups do not change within the data, so min(x) and max(x) were dropped as bounds "
        f"on the groups' locations of {format_list(names)}, and the model was sampled again. "
        "Write truncate = FALSE in cp() to state this, or truncate = TRUE to keep the bounds."
    )


def _count_groups_at_edge(state: FitState) -> float:
    """Return how many groups change within the outermost gap or `_EDGE_FRACTION` of their x."""
    model, pooled = state.model, state.get_draws().pooled
    values = split_by_parameter(model, pooled[:: 1 + len(pooled) // 100])
    column = str(model.cp_group_col)
    is_observed = ~np.isnan(model.rows.responses).all(axis=0)
    x, groups = model.rows.x[is_observed], model.rows.groups[column][is_observed]
    cells, level_count = find_location_cells(model, model.rows).rows, len(model.levels[column])
    margin = _EDGE_FRACTION * np.ptp(model.x_range) + model.segment_count * model.min_segment
    count = 0.0
    for sign in (-1, 1):
        outermost, inner = np.full((2, level_count), -np.inf)
        np.maximum.at(outermost, groups, sign * x)
        np.maximum.at(inner, groups, np.where(sign * x < outermost[groups], sign * x, -np.inf))
        edges = np.minimum(inner, outermost - margin)[cells.groups[column], None]
        for point in model.change_points:
            if point.deviation:
                at_edge = sign * compute_location(point, cells, values) > edges
                count += at_edge.mean() * level_count
    return count


def _estimate_log_ratios(
    state: FitState, truncated: Model, untruncated: Model, rng: np.random.Generator
) -> FloatArray:
    """Return, for some of `state`'s draws, the log likelihood ratio of untruncated to truncated."""
    model, draws, sample_count = state.model, state.get_draws(), _IMPORTANCE_SAMPLE_COUNT
    affordable = _MAX_CELLS // (sample_count * model.rows.responses.size)
    draw_count = min(max(affordable, _MIN_DRAWS), _MAX_DRAWS)
    indices = np.linspace(0, len(draws.pooled) - 1, draw_count).astype(int).repeat(sample_count)
    pooled, column = draws.pooled[indices], str(model.cp_group_col)
    level_counts = {column: len(model.levels[column])}
    proposed = draw_deviations(untruncated, split_by_parameter(model, pooled), level_counts, rng)
    is_proposed = np.arange(len(pooled)) % sample_count > 0
    for name in filter(None, (point.deviation for point in model.change_points)):
        pooled[is_proposed, model.slices[name]] = proposed[name].T[is_proposed]

    imputed = draws.imputed.reshape(len(draws.pooled), len(model.latent_rows))[indices]
    log_likelihoods = np.zeros((level_counts[column], len(pooled)))
    for view in replace(
        state, posterior_draws=Draws(pooled[None], imputed[None])
    ).split_responses():
        groups = model.rows.groups[column][~np.isnan(view.model.rows.response)]
        np.add.at(log_likelihoods, groups, log_lik(view).T)
    values = split_by_parameter(model, pooled)
    log_weights = _compute_log_bound_factor(truncated, values)
    log_weights -= _compute_log_bound_factor(untruncated, values)

    def integrate_locations(log_terms: FloatArray) -> FloatArray:
        by_draw = np.nan_to_num(log_terms, nan=-np.inf, neginf=-np.inf).reshape(
            -1, draw_count, sample_count
        )
        return special.logsumexp(by_draw, axis=2).sum(axis=0)

    return integrate_locations(log_likelihoods) - integrate_locations(log_likelihoods + log_weights)


def _compute_log_bound_factor(model: Model, values: ParameterValues) -> FloatArray:
    """Return what the bounds add to each group's log prior, as levels by draws."""
    cells = find_location_cells(model, model.rows).rows
    level_count, result = len(model.levels[str(model.cp_group_col)]), np.zeros(())
    for point in model.change_points:
        if point.deviation and point.sd:
            lower, upper = compute_deviation_bounds(model, point, cells, values, level_count)
            mass = DISTRIBUTIONS["dnorm"].compute_mass(lower, upper, (0.0, values[point.sd]))
            is_inside = (lower <= values[point.deviation]) & (values[point.deviation] <= upper)
            result = result + np.where(is_inside & (mass > 0), -np.log(mass), -np.inf)
    return result
