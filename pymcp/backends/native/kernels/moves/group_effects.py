"""Updates of each group's deviations from the coefficients and from the change points.

Given the population, the levels of one color are independent. So all propose at once, one pass over
the rows evaluates them, and each is accepted or rejected separately.
"""

import math
from typing import Any

import numpy as np

from pymcp.backends.native.kernels.density.group_prior import (
    factorize_covariance,
    whiten_deviations,
)
from pymcp.backends.native.kernels.density.posterior import (
    get_likelihood_scale,
    get_response_range,
    update_likelihood,
    update_log_prior,
    update_predictors,
)
from pymcp.backends.native.kernels.model_tables import ALL_RESPONSES, STALE_PREDICTORS
from pymcp.backends.native.kernels.moves.group_systems import (
    add_level_sums,
    is_active,
)
from pymcp.backends.native.kernels.moves.metropolis import adapt_walk_scale
from pymcp.backends.native.kernels.priors.locations import (
    compute_center,
    compute_location_log_prior,
)
from pymcp.backends.native.kernels.random import (
    accept_proposal,
    draw_index,
    draw_normal,
    draw_uniform,
)
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.linalg import copy_vector, fill_range
from pymcp.numerics.numba_compat import call_kernel, inline, kernel
from pymcp.typing import FloatArray

_RANDOM_WALK, _ADAPTED_PROPOSAL, _PRIOR_PROPOSAL = range(3)
_JOINT_PROBABILITY, _WALK_PROBABILITY = 0.5, 0.3


@inline
def _assign_row_owners(sampler: Sampler, batch: Any, color: int) -> None:
    levels, owners = sampler.groups.row_levels[batch.grouping], sampler.scratch.row_owners
    owner = levels[0]
    for row in range(len(levels)):
        owner = levels[row] if is_active(sampler, batch, levels[row], color) else owner
        owners[row] = owner


@kernel
def _sum_log_likelihoods(
    sampler: Sampler, state: State, batch_index: int, selected_response: int, out: FloatArray
) -> None:
    batch, ones = sampler.groups.batches[batch_index], sampler.data.columns[0]
    fill_range(out, 0.0, 0, batch.level_count)
    for response in get_response_range(sampler, selected_response):
        scale = get_likelihood_scale(sampler, state, response)
        add_level_sums(sampler, batch, response, state.log_likelihoods, ones, scale, out)


@inline
def _walk_deviations(sampler: Sampler, batch_index: int, color: int) -> None:
    """Propose a step on the prior's scale or less, which frees a level where scoring fails."""
    batch, factor = sampler.groups.batches[batch_index], sampler.scratch.covariance_factor
    factorize_covariance(sampler, sampler.current.values, batch_index)
    for level in range(batch.level_count):
        if not is_active(sampler, batch, level, color):
            continue
        uniform = draw_uniform(sampler)
        scale = 0.02 + 1.5 * uniform * uniform
        for b in range(batch.effect_count):
            deviate = scale * draw_normal(sampler)
            for a in range(b, batch.effect_count):
                start = sampler.groups.effects[batch.effect_start + a].value_index
                sampler.trial.values[start + level] += factor[a, b] * deviate


@kernel
def _add_deviation_log_priors(
    sampler: Sampler, values: FloatArray, batch_index: int, sign: float
) -> None:
    batch, whitened = sampler.groups.batches[batch_index], sampler.scratch.whitened_deviations
    factorize_covariance(sampler, values, batch_index)
    whiten_deviations(sampler, values, batch_index, whitened)
    for a in range(batch.effect_count):
        for level in range(batch.level_count):
            deviate = whitened[a * batch.level_count + level]
            sampler.scratch.level_log_ratios[level] -= sign * 0.5 * deviate * deviate


@inline
def _propose_group_locations(
    sampler: Sampler, batch: Any, k: int, proposal: int, color: int
) -> None:
    point = sampler.priors.change_points[k - 1]
    values = sampler.trial.values
    tuning = sampler.tuning
    log_ratios, sd = sampler.scratch.level_log_ratios, values[point.sd_index]
    for level in range(batch.level_count):
        if not is_active(sampler, batch, level, color):
            continue
        index = point.deviation_index + level
        previous = values[index]
        if proposal == _RANDOM_WALK:
            values[index] += sampler.step_sizes.walk_scales[index] * draw_normal(sampler)
        elif proposal == _PRIOR_PROPOSAL:
            deviate, reverse_deviate = draw_normal(sampler), previous / sd
            values[index] = sd * deviate
            log_ratios[level] += 0.5 * (deviate * deviate - reverse_deviate * reverse_deviate)
        elif proposal == _ADAPTED_PROPOSAL:
            # A t distribution with 2 degrees of freedom, for the location in the first cell.
            center = compute_center(sampler, values, k, sampler.priors.level_cell_starts[level])
            mean = tuning.group_location_means[index] - center
            scale = tuning.group_location_scales[index]
            uniform = draw_uniform(sampler)
            deviate = (2 * uniform - 1) / math.sqrt(2 * uniform * (1 - uniform))
            values[index], reverse_deviate = mean + scale * deviate, (previous - mean) / scale
            ratio = (2 + deviate * deviate) / (2 + reverse_deviate * reverse_deviate)
            log_ratios[level] += 1.5 * math.log(ratio)
    compute_location_log_prior(sampler, values, log_ratios, 1.0)
    compute_location_log_prior(sampler, sampler.current.values, log_ratios, -1.0)
    for index in range(point.deviation_index, point.deviation_index + batch.level_count):
        if not log_ratios[index - point.deviation_index] > -np.inf:
            values[index] = sampler.current.values[index]


@kernel
def _move_levels(
    sampler: Sampler, batch_index: int, k: int, proposal: int, color: int, response: int
) -> None:
    """Propose the deviations of a predictor's batch, and of change point k unless it is ABSENT.

    Of the current state, only the values and `scratch.level_log_likelihoods` are kept up to date.
    """
    current, trial, batch = sampler.current, sampler.trial, sampler.groups.batches[batch_index]
    log_ratios, kernels = sampler.scratch.level_log_ratios, sampler.kernels
    log_likelihoods = sampler.scratch.level_log_likelihoods
    proposed_log_likelihoods = sampler.scratch.proposed_level_log_likelihoods
    is_predictor_batch, anchor = batch_index < sampler.groups.predictor_batch_count, current
    is_fitted = is_predictor_batch and proposal != _RANDOM_WALK
    copy_vector(trial.values, current.values)
    fill_range(log_ratios, 0.0, 0, batch.level_count)
    if k != ABSENT:
        _propose_group_locations(sampler, batch, k, proposal, color)
    if is_fitted:
        if k != ABSENT:
            anchor = trial
            update_predictors(sampler, trial, batch.response)
        call_kernel(kernels.fit_levels, (sampler, current, anchor, batch_index, color, False))
        call_kernel(kernels.draw_levels, (sampler, batch_index, color, trial.values))
        if batch.is_conjugate and k == ABSENT:
            copy_vector(current.values, trial.values)
            return
    elif is_predictor_batch:
        _walk_deviations(sampler, batch_index, color)
    update_likelihood(sampler, trial, STALE_PREDICTORS, response)
    _sum_log_likelihoods(sampler, trial, batch_index, response, proposed_log_likelihoods)
    if is_fitted:
        call_kernel(kernels.fit_levels, (sampler, trial, current, batch_index, color, True))
    if is_predictor_batch:
        _add_deviation_log_priors(sampler, trial.values, batch_index, 1.0)
        _add_deviation_log_priors(sampler, current.values, batch_index, -1.0)
    for level in range(batch.level_count):
        if not is_active(sampler, batch, level, color):
            continue
        log_ratio = log_ratios[level] + proposed_log_likelihoods[level] - log_likelihoods[level]
        is_accepted = accept_proposal(sampler, log_ratio)
        if k != ABSENT:
            index = sampler.priors.change_points[k - 1].deviation_index + level
            if is_accepted:
                current.values[index] = trial.values[index]
            if proposal == _RANDOM_WALK:
                adapt_walk_scale(sampler, sampler.step_sizes.walk_scales, index, is_accepted)
        if is_accepted:
            log_likelihoods[level] = proposed_log_likelihoods[level]
            for a in range(batch.effect_count if is_predictor_batch else 0):
                index = sampler.groups.effects[batch.effect_start + a].value_index + level
                current.values[index] = trial.values[index]


@inline
def _choose_joint_change_point(sampler: Sampler, batch: Any) -> int:
    """Return a change point whose deviations move with a predictor's batch, or ABSENT."""
    batches, first = sampler.groups.batches, sampler.groups.predictor_batch_count
    if first == len(batches) or batches[first].grouping != batch.grouping:
        return ABSENT
    probability = _JOINT_PROBABILITY / len(sampler.data.responses)
    if sampler.tuning.is_annealing or draw_uniform(sampler) > probability:
        return ABSENT
    return batches[first + draw_index(sampler, len(batches) - first)].change_point


@kernel
def run_group_move(sampler: Sampler, batch_index: int) -> None:
    """Update one batch: the deviations of a predictor, or those of one change point."""
    batch, current = sampler.groups.batches[batch_index], sampler.current
    is_predictor_batch = batch_index < sampler.groups.predictor_batch_count
    for color in range(batch.color_count):
        if batch.color_count > 1:
            _assign_row_owners(sampler, batch, color)
        k = _choose_joint_change_point(sampler, batch) if is_predictor_batch else batch.change_point
        response = batch.response if k == ABSENT else ALL_RESPONSES
        if not (batch.is_conjugate and k == ABSENT):
            _sum_log_likelihoods(
                sampler, current, batch_index, response, sampler.scratch.level_log_likelihoods
            )
        _move_levels(sampler, batch_index, k, _ADAPTED_PROPOSAL, color, response)
        if not is_predictor_batch:
            _move_levels(sampler, batch_index, k, _RANDOM_WALK, color, response)
            _move_levels(sampler, batch_index, k, _PRIOR_PROPOSAL, color, response)
        elif not batch.is_conjugate and draw_uniform(sampler) < _WALK_PROBABILITY:
            _move_levels(sampler, batch_index, ABSENT, _RANDOM_WALK, color, response)
        update_likelihood(sampler, current, STALE_PREDICTORS, response)
    update_log_prior(sampler, current)
