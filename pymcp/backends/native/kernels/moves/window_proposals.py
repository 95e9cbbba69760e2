"""Propose the ends of a short segment where the scan of residuals found an anomaly.

The proposal density is a mixture of a uniform and of the windows, in which each window has half
the weight of the one before it.
"""

import math

import numpy as np

from pymcp.backends.native.kernels.moves.mean_centers import (
    get_value_index,
    moves_fixed_value,
    shift_to_mean_centers,
    sort_change_points,
)
from pymcp.backends.native.kernels.random import draw_index, draw_uniform
from pymcp.backends.native.kernels.types import Sampler
from pymcp.numerics.numba_compat import inline, kernel
from pymcp.typing import FloatArray

_UNIFORM_WEIGHT = 0.2
_PAIR_PROBABILITY = 0.75


@inline
def _compute_uniform_density(value: float, lower: float, upper: float) -> float:
    return 1 / (upper - lower) if lower <= value <= upper else 0.0


@kernel
def _compute_density(sampler: Sampler, first: float, second: float, is_pair: bool) -> float:
    """Return the proposal density of the unordered pair, or of `first` alone."""
    priors, windows, mixture = sampler.priors, sampler.tuning.windows, 0.0
    uniform = _compute_uniform_density(first, priors.x_min, priors.x_max)
    if is_pair:
        uniform *= _compute_uniform_density(second, priors.x_min, priors.x_max)
    weight = 1.0
    for index in range(len(windows)):
        window = windows[index]
        as_start = _compute_uniform_density(first, window.start_lower, window.start_upper)
        as_end = _compute_uniform_density(first, window.end_lower, window.end_upper)
        if is_pair:
            as_start *= _compute_uniform_density(second, window.end_lower, window.end_upper)
            as_end *= _compute_uniform_density(second, window.start_lower, window.start_upper)
        weight *= 0.5 if index < len(windows) - 1 else 1.0
        mixture += weight * 0.5 * (as_start + as_end)
    return _UNIFORM_WEIGHT * uniform + (1 - _UNIFORM_WEIGHT) * mixture


@kernel
def _draw_ends(sampler: Sampler) -> tuple[float, float]:
    """Return the two ends of a segment in random order."""
    priors, windows = sampler.priors, sampler.tuning.windows
    first, second = draw_uniform(sampler), draw_uniform(sampler)
    if draw_uniform(sampler) < _UNIFORM_WEIGHT:
        x_width = priors.x_max - priors.x_min
        return priors.x_min + first * x_width, priors.x_min + second * x_width
    index = 0
    while index < len(windows) - 1 and draw_uniform(sampler) < 0.5:
        index += 1
    window = windows[index]
    start = window.start_lower + first * (window.start_upper - window.start_lower)
    end = window.end_lower + second * (window.end_upper - window.end_lower)
    return (start, end) if draw_uniform(sampler) < 0.5 else (end, start)


@kernel
def propose_window(sampler: Sampler, values: FloatArray) -> float:
    """Redraw one or two free change points and sort them all. Return the log Hastings ratio."""
    count = sampler.priors.free_change_point_count
    shift_to_mean_centers(sampler, values, 1.0)
    was_sorted = sort_change_points(sampler, values)
    is_pair, k = count > 1 and draw_uniform(sampler) < _PAIR_PROBABILITY, draw_index(sampler, count)
    first_index = get_value_index(sampler, k)
    second_index = get_value_index(sampler, (k + 1 + draw_index(sampler, count - 1)) % count)
    first, second = _draw_ends(sampler)
    ratio = _compute_density(sampler, values[first_index], values[second_index], is_pair)
    ratio /= _compute_density(sampler, first, second, is_pair)
    values[first_index] = first
    if is_pair:
        values[second_index] = second
    sort_change_points(sampler, values)
    shift_to_mean_centers(sampler, values, -1.0)
    is_valid = was_sorted and ratio < np.inf and not moves_fixed_value(sampler, values)
    return math.log(ratio) if is_valid else -np.inf
