"""Proposals for all values at once, from a copula fitted during warm-up.

One pass over the rows decides each, so where the approximation is good no move is cheaper. A
state's *weight* is its posterior density over the copula's.
"""

import numpy as np

from pymcp.backends.native.kernels.copula import (
    convert_from_deviates,
    convert_to_deviates,
    step_deviates,
)
from pymcp.backends.native.kernels.density.posterior import (
    compute_log_posterior,
    evaluate_state,
    update_log_prior,
    update_predictors,
)
from pymcp.backends.native.kernels.model_tables import ALL_RESPONSES
from pymcp.backends.native.kernels.moves.metropolis import count_proposal
from pymcp.backends.native.kernels.random import accept_proposal, draw_log_uniform
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import FIRST_COPULA_PROPOSAL, Sampler, State
from pymcp.numerics.linalg import copy_vector, fill_range, sum_range
from pymcp.numerics.numba_compat import call_kernel, inline, kernel, swap_records
from pymcp.typing import FloatArray

_MAX_PROPOSAL_COUNT = 4  # per move


@inline
def _compute_coordinate_shift(sampler: Sampler, values: FloatArray, j: int) -> float:
    copula, shift = sampler.tuning.copula, 0.0
    for index in range(copula.shift_starts[j], copula.shift_starts[j + 1]):
        shift += copula.shifts[index].weight * values[copula.shifts[index].index]
    return shift


@kernel
def _load_current_deviates(sampler: Sampler) -> float:
    """Set `scratch.copula_deviates` from the current state, and return the copula's log density."""
    copula, values, scratch = sampler.tuning.copula, sampler.current.values, sampler.scratch
    for j in range(len(copula.knots)):
        shift = _compute_coordinate_shift(sampler, values, j)
        scratch.copula_coordinates[j] = values[copula.value_indices[j]] + shift
    return convert_to_deviates(
        copula.knots, copula.cholesky_factor, scratch.copula_coordinates, scratch.copula_deviates
    )


@kernel
def _propose_values(sampler: Sampler) -> float:
    """Step the deviates and set the trial's values from them. Return the copula's log density."""
    copula, values, scratch = sampler.tuning.copula, sampler.trial.values, sampler.scratch
    step_deviates(sampler, scratch.copula_deviates, len(copula.knots))
    log_density = convert_from_deviates(
        copula.knots, copula.cholesky_factor, scratch.copula_deviates, scratch.copula_coordinates
    )
    copy_vector(values, sampler.current.values)
    for j in range(len(copula.knots)):
        shift = _compute_coordinate_shift(sampler, values, j)
        values[copula.value_indices[j]] = scratch.copula_coordinates[j] - shift
    return log_density


@kernel
def _fit_deviations(sampler: Sampler, expansion: State, anchor: State, is_reverse: bool) -> float:
    """Run `fit_levels` on the copula's batch, and return the sum of its log ratios.

    Unless `is_reverse`, also draw the anchor's deviations from the fit.
    """
    batch_index, log_ratios = sampler.tuning.copula.fitted_batch, sampler.scratch.level_log_ratios
    level_count = sampler.groups.batches[batch_index].level_count
    fill_range(log_ratios, 0.0, 0, level_count)
    call_kernel(
        sampler.kernels.fit_levels, (sampler, expansion, anchor, batch_index, 0, is_reverse)
    )
    if not is_reverse:
        call_kernel(sampler.kernels.draw_levels, (sampler, batch_index, 0, anchor.values))
    return sum_range(log_ratios, 0, level_count)


@inline
def _propose_deviations(sampler: Sampler) -> float:
    """Draw the trial's deviations and evaluate it. Return the log Hastings ratio, or -inf."""
    current, trial = sampler.current, sampler.trial
    if update_log_prior(sampler, trial) == -np.inf:
        return -np.inf
    update_predictors(sampler, trial, ALL_RESPONSES)
    log_ratio = _fit_deviations(sampler, current, trial, False)
    if evaluate_state(sampler, trial) == -np.inf:
        return -np.inf
    return log_ratio + _fit_deviations(sampler, trial, current, True)


@inline
def _run_metropolis(sampler: Sampler) -> bool:
    """Deviations that are fitted from the current state allow one proposal only."""
    log_ratio = _load_current_deviates(sampler) - compute_log_posterior(sampler, sampler.current)
    log_ratio -= _propose_values(sampler)
    log_ratio += _propose_deviations(sampler)
    is_accepted = accept_proposal(
        sampler, log_ratio + compute_log_posterior(sampler, sampler.trial)
    )
    count_proposal(sampler, FIRST_COPULA_PROPOSAL, is_accepted)
    return is_accepted


@inline
def _run_sequential_proposals(sampler: Sampler, is_collapsed: bool) -> bool:
    """Step on from each rejected proposal until a weight exceeds one random threshold."""
    current, trial = sampler.current, sampler.trial
    threshold = compute_log_posterior(sampler, current) - _load_current_deviates(sampler)
    threshold += draw_log_uniform(sampler)
    if is_collapsed:
        threshold -= _fit_deviations(sampler, current, current, True)
    for turn in range(_MAX_PROPOSAL_COUNT):
        log_weight = -_propose_values(sampler)
        log_weight += evaluate_state(sampler, trial)
        if is_collapsed and log_weight > -np.inf:
            log_weight -= _fit_deviations(sampler, trial, trial, True)
        if not turn:
            count_proposal(sampler, FIRST_COPULA_PROPOSAL, log_weight > threshold)
        if log_weight > threshold:
            return True
    return False


@kernel
def run_copula_move(sampler: Sampler) -> None:
    current, batch_index = sampler.current, sampler.tuning.copula.fitted_batch
    # A conjugate fit integrates the deviations out, so they are drawn only once, at the end.
    is_collapsed = batch_index != ABSENT and sampler.groups.batches[batch_index].is_conjugate
    if batch_index == ABSENT or is_collapsed:
        is_accepted = _run_sequential_proposals(sampler, is_collapsed)
    else:
        is_accepted = _run_metropolis(sampler)
    if is_accepted:
        swap_records(current, sampler.trial)
    if is_collapsed:
        if not is_accepted:
            _fit_deviations(sampler, current, current, True)
        call_kernel(sampler.kernels.draw_levels, (sampler, batch_index, 0, current.values))
        evaluate_state(sampler, current)
