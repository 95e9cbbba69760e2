"""Proposals for the location parameters: change points, their coefficients and their widths."""

import math

import numpy as np

from pymcp.backends.native.kernels.moves.mean_centers import (
    get_value_index,
    moves_fixed_value,
    shift_to_mean_centers,
    sort_change_points,
)
from pymcp.backends.native.kernels.random import draw_index, draw_normal, draw_uniform
from pymcp.backends.native.kernels.search import search_sorted
from pymcp.backends.native.kernels.types import Sampler
from pymcp.numerics.numba_compat import call_kernel, inline, kernel
from pymcp.typing import FloatArray

# The weight of the uniform distribution over x beside a histogram of earlier draws.
_REDRAW_UNIFORM_WEIGHT, _RELOCATION_UNIFORM_WEIGHT = 0.08, 0.35
_WINDOW_PROBABILITY_IN_ANNEALING, _WINDOW_PROBABILITY = 0.3, 0.05
_TRANSPORT_PROBABILITY = 0.7


@kernel
def _compute_histogram_density(
    sampler: Sampler, histogram: int, uniform_weight: float, value: float
) -> float:
    """Return the density of a row of `tuning.quantiles`, mixed with a uniform over x."""
    edges, priors = sampler.tuning.quantiles[histogram], sampler.priors
    is_within_x = priors.x_min <= value <= priors.x_max
    density = uniform_weight / (priors.x_max - priors.x_min) if is_within_x else 0.0
    upper = search_sorted(edges, 0, len(edges), value)
    if 0 < upper < len(edges):
        density += (1 - uniform_weight) / ((len(edges) - 1) * (edges[upper] - edges[upper - 1]))
    return density


@kernel
def _redraw_from_histogram(
    sampler: Sampler, values: FloatArray, k: int, histogram: int, uniform_weight: float
) -> float:
    """Draw location parameter k from `_compute_histogram_density`. Return the Hastings ratio."""
    index = get_value_index(sampler, k)
    edges = sampler.tuning.quantiles[histogram]
    priors = sampler.priors
    reverse_density = _compute_histogram_density(sampler, histogram, uniform_weight, values[index])
    uniform = draw_uniform(sampler)
    if uniform < uniform_weight:
        values[index] = priors.x_min + uniform / uniform_weight * (priors.x_max - priors.x_min)
    else:
        position = draw_uniform(sampler) * (len(edges) - 1)
        lower = int(position)
        values[index] = edges[lower] + (position - lower) * (edges[lower + 1] - edges[lower])
    return reverse_density / _compute_histogram_density(
        sampler, histogram, uniform_weight, values[index]
    )


@kernel
def _compute_relocation_weight(sampler: Sampler, value: float) -> float:
    """Return 0.2 plus the density of unmatched change points over that of all, at `value`."""
    if sampler.priors.free_change_point_count <= 2 or sampler.tuning.is_annealing:
        return 1.0
    pooled = len(sampler.location_parameters)
    density = _compute_histogram_density(sampler, pooled, 0.1, value)
    unmatched_density = _compute_histogram_density(sampler, pooled + 1, 0.1, value)
    return 0.2 + unmatched_density / density if density > 0 else 1.0


@kernel
def _relocate_change_points(sampler: Sampler, values: FloatArray) -> float:
    """Redraw up to three change points anywhere and sort them all. Return the Hastings ratio."""
    count, weights = sampler.priors.free_change_point_count, sampler.scratch.relocation_weights
    histogram, total_weight = len(sampler.location_parameters) + 1, 0.0
    ratio = 1.0 if sort_change_points(sampler, values) else 0.0
    for k in range(count):
        weights[k] = _compute_relocation_weight(sampler, values[get_value_index(sampler, k)])
        total_weight += weights[k]
    uniform = draw_uniform(sampler)
    for _ in range(min(count, 1 + int(2.2 * uniform * uniform))):
        k, remainder = 0, total_weight * draw_uniform(sampler) - weights[0]
        while remainder > 0 and k < count - 1:
            k += 1
            remainder -= weights[k]
        ratio *= _redraw_from_histogram(sampler, values, k, histogram, _RELOCATION_UNIFORM_WEIGHT)
        ratio *= total_weight / weights[k]
        total_weight -= weights[k]
        weights[k] = _compute_relocation_weight(sampler, values[get_value_index(sampler, k)])
        total_weight += weights[k]
        ratio *= weights[k] / total_weight
    sort_change_points(sampler, values)
    return ratio


@inline
def _add_archive_difference(sampler: Sampler, values: FloatArray, k: int) -> None:
    """Add the difference of two earlier draws to one, two or all change points, along ridges."""
    archive, count = sampler.tuning.archive, len(sampler.location_parameters)
    first, second = draw_index(sampler, len(archive)), draw_index(sampler, len(archive))
    parameters, uniform = sampler.location_parameters, draw_uniform(sampler)
    lowest, highest = 1, len(sampler.priors.change_points)
    if count > sampler.priors.free_change_point_count and uniform < 0.5:
        lowest = highest = parameters[k].change_point
    elif uniform < 0.7:
        lowest = min(parameters[k].change_point, highest - 1)
        highest = lowest + 1
    scale = min(1.0, 0.2 + 1.2 * draw_uniform(sampler))
    shift_to_mean_centers(sampler, values, -1.0)  # the archive holds intercepts
    for j in range(count):
        if lowest <= parameters[j].change_point <= highest:
            values[parameters[j].value_index] += scale * (archive[first, j] - archive[second, j])
    shift_to_mean_centers(sampler, values, 1.0)


@kernel
def _add_step(sampler: Sampler, values: FloatArray, k: int, step: float) -> float:
    """Add `step` to parameter k, or to its log if it is positive. Return the Hastings ratio."""
    parameter = sampler.location_parameters[k]
    if parameter.is_positive:
        values[parameter.value_index] *= math.exp(step)
        return math.exp(step)
    values[parameter.value_index] += step
    return 1.0


@inline
def _propose_while_annealing(sampler: Sampler, values: FloatArray, k: int) -> float:
    """The posterior's width is unknown, so steps have every scale down to one row."""
    priors = sampler.priors
    count = sampler.priors.free_change_point_count
    uniform = draw_uniform(sampler)
    fraction = math.exp(-draw_uniform(sampler) * math.log(len(sampler.data.x) + 1.0))
    step = sampler.location_parameters[k].scale * fraction * draw_normal(sampler)
    if k < count and uniform < 0.35:
        return _relocate_change_points(sampler, values)
    if k < count and count > 1 and uniform < 0.55:
        # A short segment needs both ends at once. This proposal is irreversible: warm-up only.
        start = priors.x_min + (priors.x_max - priors.x_min) * draw_uniform(sampler)
        other = (k + 1 + draw_index(sampler, count - 1)) % count
        values[get_value_index(sampler, k)] = start
        values[get_value_index(sampler, other)] = start + step
        sort_change_points(sampler, values)
        return 1.0
    return _add_step(sampler, values, k, step)


@inline
def _propose_from_adapted(sampler: Sampler, values: FloatArray, k: int) -> float:
    count, uniform = sampler.priors.free_change_point_count, draw_uniform(sampler)
    has_other_parameters = len(sampler.location_parameters) > count
    if uniform < (0.5 if has_other_parameters else 0.2 if count > 1 else 0.0):
        _add_archive_difference(sampler, values, k)
        return 1.0
    # Where copula moves do most of the work, these proposals must find the modes that it lacks.
    relocation_probability = 0.2 * (count > 1) + 0.35 * (1 - sampler.tuning.schedule.local_rate)
    if k < count and uniform > 1 - relocation_probability:
        return _relocate_change_points(sampler, values)
    return _redraw_from_histogram(sampler, values, k, k, _REDRAW_UNIFORM_WEIGHT * (k < count))


@kernel
def propose_locations(sampler: Sampler, values: FloatArray, k: int, is_walk: bool) -> float:
    """Move location parameter k, or others with it, and return the log Hastings ratio.

    `values` starts as a copy of the current values. Groups keep their deviations, or else their
    quantiles. If `is_walk`, the move is a random walk whose scale the caller may adapt.
    """
    tuning = sampler.tuning
    probability = _WINDOW_PROBABILITY_IN_ANNEALING if tuning.is_annealing else _WINDOW_PROBABILITY
    if len(tuning.windows) and not is_walk and draw_uniform(sampler) < probability:
        return call_kernel(sampler.kernels.propose_window, (sampler, values))
    shift_to_mean_centers(sampler, values, 1.0)
    if is_walk:
        scale = sampler.step_sizes.walk_scales[get_value_index(sampler, k)]
        ratio = _add_step(sampler, values, k, scale * draw_normal(sampler))
    elif tuning.is_annealing:
        ratio = _propose_while_annealing(sampler, values, k)
    else:
        ratio = _propose_from_adapted(sampler, values, k)
    shift_to_mean_centers(sampler, values, -1.0)
    if not ratio < np.inf or (tuning.is_annealing and moves_fixed_value(sampler, values)):
        return -np.inf
    log_ratio = 0.0 if ratio == 1 else math.log(ratio)
    has_group_locations = len(sampler.groups.batches) > sampler.groups.predictor_batch_count
    may_transport = has_group_locations and not (is_walk or tuning.is_annealing)
    if may_transport and draw_uniform(sampler) < _TRANSPORT_PROBABILITY:
        log_ratio += call_kernel(sampler.kernels.transport_locations, (sampler, values))
    return log_ratio
