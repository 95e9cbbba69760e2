"""Slice sampling on the exact density (Neal 2003), for whatever has no specialized move."""

import math

import numpy as np

from pymcp.backends.native.kernels.density.posterior import (
    compute_log_posterior,
    update_likelihood,
    update_log_prior,
)
from pymcp.backends.native.kernels.model_tables import ARCHIVE_SLICE, LOG_SLICE, STALE_NOTHING
from pymcp.backends.native.kernels.priors.scalars import compute_scalar_log_prior
from pymcp.backends.native.kernels.random import draw_index, draw_uniform
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import Sampler
from pymcp.numerics.numba_compat import inline, kernel

_MAX_STEP_COUNT, _MAX_SHRINK_COUNT = 9, 200
_STEPPING_OUT_PROBABILITY = 0.1


@inline
def _load_direction(sampler: Sampler, index: int) -> int:
    """Fill `scratch.slice_entries`, save the values that they move, and return their count."""
    direction, entries = sampler.slices.directions[index], sampler.scratch.slice_entries
    count = direction.entry_stop - direction.entry_start
    for j in range(count):
        entry = sampler.slices.entries[direction.entry_start + j]
        entries[j].index, entries[j].weight = entry.index, entry.weight
    if direction.kind == ARCHIVE_SLICE:
        archive = sampler.tuning.archive
        first, second = draw_index(sampler, len(archive)), draw_index(sampler, len(archive))
        for j in range(count):
            entries[j].weight = archive[first, j] - archive[second, j]
    for j in range(count):
        sampler.scratch.saved_values[j] = sampler.current.values[entries[j].index]
    return count


@kernel
def _evaluate_at(sampler: Sampler, index: int, other_log_priors: float, distance: float) -> float:
    """Move the current state along a direction, and return the log density of `distance`."""
    direction, state = sampler.slices.directions[index], sampler.current
    entries, origin, log_jacobian = sampler.scratch.slice_entries, sampler.scratch.saved_values, 0.0
    if direction.kind == LOG_SLICE:
        state.values[entries[0].index], log_jacobian = origin[0] * math.exp(distance), distance
    else:
        for j in range(direction.entry_stop - direction.entry_start):
            state.values[entries[j].index] = origin[j] + distance * entries[j].weight
    if direction.prior_index == ABSENT:
        update_log_prior(sampler, state)
    else:
        start = direction.prior_index
        state.log_prior[0] = other_log_priors + compute_scalar_log_prior(
            sampler, state.values, start, start + 1
        )
    if state.log_prior[0] == -np.inf:
        return -np.inf
    if direction.staleness != STALE_NOTHING:
        update_likelihood(sampler, state, direction.staleness, direction.response)
    return compute_log_posterior(sampler, state) + log_jacobian


@kernel
def run_slice_move(sampler: Sampler, index: int) -> None:
    direction, state = sampler.slices.directions[index], sampler.current
    if direction.value_index != ABSENT and sampler.step_sizes.is_fixed[direction.value_index]:
        return
    _load_direction(sampler, index)
    others, start = state.log_prior[0], direction.prior_index
    if start != ABSENT:
        others -= compute_scalar_log_prior(sampler, state.values, start, start + 1)
    height = compute_log_posterior(sampler, state) + math.log(1 - draw_uniform(sampler))
    width = sampler.step_sizes.slice_widths[index]
    left = -width * draw_uniform(sampler)
    right = left + width
    # An adapted interval is usually wide enough, so stepping out only has to reach heavy tails.
    if sampler.tuning.is_annealing or draw_uniform(sampler) < _STEPPING_OUT_PROBABILITY:
        left_count = draw_index(sampler, _MAX_STEP_COUNT + 1)
        right_count = _MAX_STEP_COUNT - left_count
        while left_count and _evaluate_at(sampler, index, others, left) > height:
            left, left_count = left - width, left_count - 1
        while right_count and _evaluate_at(sampler, index, others, right) > height:
            right, right_count = right + width, right_count - 1
    for _ in range(_MAX_SHRINK_COUNT):
        distance = left + draw_uniform(sampler) * (right - left)
        if _evaluate_at(sampler, index, others, distance) >= height:
            break
        left, right = (distance, right) if distance < 0 else (left, distance)
    else:
        distance = 0.0
        _evaluate_at(sampler, index, others, distance)
    if sampler.tuning.adaptation_rate > 0 and distance != 0:
        ratio = 16 * abs(distance) / width
        sampler.step_sizes.slice_widths[index] *= ratio**sampler.tuning.adaptation_rate
