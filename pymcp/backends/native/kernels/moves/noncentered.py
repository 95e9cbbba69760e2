"""Non-centered moves of a group SD or correlation.

Slices move these with the deviations fixed, which mixes well where each group has much data. These
moves fix the standardized deviations, which mixes well where each has little (Yu and Meng 2011).
"""

import math

import numpy as np

from pymcp.backends.native.kernels.density.group_prior import (
    factorize_covariance,
    whiten_deviations,
)
from pymcp.backends.native.kernels.density.posterior import (
    compute_log_posterior,
    update_likelihood,
    update_log_prior,
)
from pymcp.backends.native.kernels.model_tables import ALL_RESPONSES, STALE_PREDICTORS
from pymcp.backends.native.kernels.moves.metropolis import adapt_walk_scale
from pymcp.backends.native.kernels.random import accept_proposal, draw_normal
from pymcp.backends.native.kernels.types import Sampler
from pymcp.numerics.linalg import add_scaled, copy_vector, fill_range
from pymcp.numerics.numba_compat import call_kernel, inline, kernel, swap_records


@inline
def _transport_deviations(sampler: Sampler, batch_index: int) -> float:
    """Give the trial the current standardized deviations, and return the log Jacobian."""
    batch, whitened = sampler.groups.batches[batch_index], sampler.scratch.whitened_deviations
    level_count, factor = batch.level_count, sampler.scratch.covariance_factor
    log_determinant = factorize_covariance(sampler, sampler.current.values, batch_index)
    whiten_deviations(sampler, sampler.current.values, batch_index, whitened)
    new_log_determinant = factorize_covariance(sampler, sampler.trial.values, batch_index)
    for a in range(batch.effect_count):
        deviations = sampler.trial.values[
            sampler.groups.effects[batch.effect_start + a].value_index :
        ]
        fill_range(deviations, 0.0, 0, level_count)
        for b in range(a + 1):
            add_scaled(deviations, whitened[b * level_count : (b + 1) * level_count], factor[a, b])
    return level_count * (new_log_determinant - log_determinant)


@kernel
def run_noncentered_move(sampler: Sampler, index: int) -> None:
    """Propose a random walk of hyperparameter `index`."""
    hyperparameter = sampler.groups.hyperparameters[index]
    current = sampler.current
    trial = sampler.trial
    step, log_ratio = sampler.step_sizes.noncentered_scales[index] * draw_normal(sampler), 0.0
    copy_vector(trial.values, current.values)
    if hyperparameter.is_sd:
        trial.values[hyperparameter.value_index] *= math.exp(step)
        log_ratio = step
    else:
        trial.values[hyperparameter.value_index] += step
    response = sampler.groups.batches[hyperparameter.batch].response
    if len(sampler.priors.derived_values):  # any of them may follow the hyperparameter
        update_log_prior(sampler, trial)
        response = ALL_RESPONSES
    if hyperparameter.batch < sampler.groups.predictor_batch_count:
        log_ratio += _transport_deviations(sampler, hyperparameter.batch)
    else:
        log_ratio += call_kernel(sampler.kernels.transport_locations, (sampler, trial.values))
    is_accepted = False
    if log_ratio + update_log_prior(sampler, trial) > -np.inf:
        copy_vector(trial.block_totals, current.block_totals)
        update_likelihood(sampler, trial, STALE_PREDICTORS, response)
        log_ratio += compute_log_posterior(sampler, trial) - compute_log_posterior(sampler, current)
        is_accepted = accept_proposal(sampler, log_ratio)
    if is_accepted and (response == ALL_RESPONSES or len(sampler.data.responses) == 1):
        swap_records(current, trial)
    elif is_accepted:  # the trial's rows are valid for one response only
        copy_vector(current.values, trial.values)
        current.log_prior[0] = trial.log_prior[0]
        update_likelihood(sampler, current, STALE_PREDICTORS, response)
    adapt_walk_scale(sampler, sampler.step_sizes.noncentered_scales, index, is_accepted)
