"""Update the levels of a large factor in one pass over the rows, each with its own decision.

A joint proposal of hundreds of non-Gaussian coefficients is seldom accepted. Sparse slots that
share no row and no prior are independent given the other values.
"""

import math
from typing import Any

import numpy as np

from pymcp.backends.native.kernels.density.posterior import (
    evaluate_state,
    get_likelihood_scale,
    update_likelihood,
)
from pymcp.backends.native.kernels.density.slots import compute_offset_from_prior_mean
from pymcp.backends.native.kernels.model_tables import ALL_RESPONSES, STALE_PREDICTORS
from pymcp.backends.native.kernels.moves.conditional_approximation import fill_sparse_column
from pymcp.backends.native.kernels.priors.scalars import compute_scalar_log_prior
from pymcp.backends.native.kernels.random import (
    accept_proposal,
    draw_gamma,
    draw_index,
    draw_normal,
)
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.linalg import copy_vector, fill_range
from pymcp.numerics.numba_compat import inline, kernel

_DF = 4.0  # a level with few events has a heavy tail, which a normal proposal would seldom leave


@inline
def _compute_log_proposal_density(distance: float, precision: float) -> float:
    return 0.5 * (math.log(precision) - (_DF + 1) * math.log(_DF + precision * distance * distance))


@inline
def _claim_rows(sampler: Sampler, slot: Any) -> bool:
    """Mark a slot's rows in `scratch.scattered_column`, unless one is marked already."""
    marks, rows = sampler.scratch.scattered_column, sampler.data.sparse_rows
    for j in range(slot.sparse_start, slot.sparse_stop):
        if marks[rows[j]]:
            return False
    for j in range(slot.sparse_start, slot.sparse_stop):
        marks[rows[j]] = 1.0
    return True


@kernel
def _expand_slot(sampler: Sampler, state: State, index: int) -> tuple[float, float, float]:
    """Return a slot's log density, and the mean and precision of a scoring step from `state`."""
    slot = sampler.coefficients.slots[index]
    rows = sampler.data.sparse_rows[slot.sparse_start :]
    column = sampler.scratch.sparse_design[slot.design_index :]
    gradients, curvatures = state.gradients[slot.predictor], state.curvatures[slot.predictor]
    log_likelihood, gradient, curvature = 0.0, 0.0, 0.0
    for j in range(slot.sparse_stop - slot.sparse_start):
        log_likelihood += state.log_likelihoods[rows[j]]
        gradient += column[j] * gradients[rows[j]]
        curvature += column[j] * column[j] * curvatures[rows[j]]
    scale = get_likelihood_scale(sampler, state, slot.response)
    prior_precision = 1 / (slot.scale * slot.scale)
    offset = compute_offset_from_prior_mean(sampler, state.values, index)
    precision = scale * curvature + prior_precision
    log_prior = compute_scalar_log_prior(
        sampler, state.values, slot.prior_index, slot.prior_index + 1
    )
    return (
        scale * log_likelihood + log_prior,
        (scale * gradient - prior_precision * offset) / precision,
        precision,
    )


@kernel
def run_factor_level_move(sampler: Sampler) -> None:
    current, trial, slots = sampler.current, sampler.trial, sampler.coefficients.slots
    log_ratios, first_index = sampler.scratch.slot_log_ratios, draw_index(sampler, len(slots))
    copy_vector(trial.values, current.values)
    for turn in range(len(slots)):
        index = (first_index + turn) % len(slots)
        slot, log_ratios[index] = slots[index], -np.inf
        if slot.prior_index != ABSENT and _claim_rows(sampler, slot):
            fill_sparse_column(sampler, current, slot)
            log_density, mean, precision = _expand_slot(sampler, current, index)
            scale = math.sqrt(0.5 * _DF / (draw_gamma(sampler, 0.5 * _DF) * precision))
            distance = scale * draw_normal(sampler)
            trial.values[sampler.priors.scalars[slot.prior_index].value_index] += mean + distance
            log_ratios[index] = -log_density - _compute_log_proposal_density(distance, precision)
    fill_range(sampler.scratch.scattered_column, 0.0, 0, len(sampler.data.x))
    update_likelihood(sampler, trial, STALE_PREDICTORS, ALL_RESPONSES)
    for index in range(len(slots)):
        if log_ratios[index] > -np.inf:
            value_index = sampler.priors.scalars[slots[index].prior_index].value_index
            log_density, mean, precision = _expand_slot(sampler, trial, index)
            distance = current.values[value_index] - trial.values[value_index] - mean
            log_density += _compute_log_proposal_density(distance, precision)
            if accept_proposal(sampler, log_ratios[index] + log_density):
                current.values[value_index] = trial.values[value_index]
    evaluate_state(sampler, current)
