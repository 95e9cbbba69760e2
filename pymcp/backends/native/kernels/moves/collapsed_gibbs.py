"""Move change points with a Gaussian model's coefficients integrated out, then draw those."""

import math

import numpy as np

from pymcp.backends.native.kernels.density.gram_likelihood import (
    compute_block_totals,
    factorize_gram_systems,
    update_products,
)
from pymcp.backends.native.kernels.density.posterior import (
    compute_block_sigma,
    update_log_prior,
)
from pymcp.backends.native.kernels.density.slots import (
    apply_slot_steps,
    compute_offset_from_prior_mean,
    draw_slot_steps,
    set_prior_precisions,
    set_slot_steps_to_offsets,
)
from pymcp.backends.native.kernels.moves.metropolis import (
    adapt_location_walk,
    count_proposal,
    propose_trial_locations,
)
from pymcp.backends.native.kernels.priors.distributions import NORMAL, STUDENT, compute_log_kernel
from pymcp.backends.native.kernels.priors.expressions import update_derived_values
from pymcp.backends.native.kernels.priors.locations import compute_change_point_log_prior
from pymcp.backends.native.kernels.priors.scalars import compute_scalar_log_prior
from pymcp.backends.native.kernels.random import (
    accept_proposal,
    draw_index,
    draw_uniform,
)
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import COEFFICIENT_MOVE, Sampler, State
from pymcp.numerics.linalg import copy_vector
from pymcp.numerics.numba_compat import call_kernel, inline, kernel, swap_records
from pymcp.typing import FloatArray


@kernel
def _compute_log_marginal(sampler: Sampler, state: State) -> float:
    """Return the log density of the locations and modeled sigmas, without the locations' prior."""
    blocks, sigmas, total = sampler.data.scale_blocks, sampler.scratch.block_sigmas, 0.0
    for index in range(len(blocks)):
        sigmas[index] = compute_block_sigma(blocks[index], state.values)
        if sampler.data.is_scale_modeled:
            weight = sampler.status[0].inverse_temperature * state.block_weights[index]
            total -= weight * math.log(sigmas[index])
    total += _compute_modeled_sigma_log_prior(sampler, state.values)
    return total + factorize_gram_systems(sampler, state, sigmas)


@kernel
def _compute_modeled_sigma_log_prior(sampler: Sampler, values: FloatArray) -> float:
    total = 0.0
    for index in range(len(sampler.data.scale_blocks) if sampler.data.is_scale_modeled else 0):
        start = sampler.data.scale_blocks[index].prior_index
        if start != ABSENT:
            total += compute_scalar_log_prior(sampler, values, start, start + 1)
    return total


@kernel
def _compute_log_correction(sampler: Sampler, values: FloatArray, log_prior: float) -> float:
    """Return the log ratio of the real priors to those that the collapsed density assumes."""
    total = log_prior - compute_change_point_log_prior(sampler, values)
    for index in range(len(sampler.coefficients.slots)):
        slot = sampler.coefficients.slots[index]
        offset = compute_offset_from_prior_mean(sampler, values, index)
        distribution = STUDENT if slot.df < np.inf else NORMAL
        total -= compute_log_kernel(distribution, offset, 0.0, slot.scale, slot.df)
    return total - _compute_modeled_sigma_log_prior(sampler, values)


@inline
def _move_locations(sampler: Sampler, log_marginal: float) -> None:
    current, trial, count = sampler.current, sampler.trial, len(sampler.location_parameters)
    log_density = log_marginal + compute_change_point_log_prior(sampler, current.values)
    # A random start and direction make the whole sequence reversible, as the correction needs.
    k, stride = draw_index(sampler, count), 1 if draw_uniform(sampler) < 0.5 else count - 1
    for _ in range(sampler.tuning.schedule.location_count):
        k = (k + stride) % count
        log_ratio, is_walk = propose_trial_locations(sampler, k)
        update_derived_values(sampler, trial.values)
        proposed = compute_change_point_log_prior(sampler, trial.values)
        if proposed + log_ratio > -np.inf:
            update_products(sampler, trial)
            if sampler.data.is_scale_modeled:
                log_ratio += call_kernel(sampler.kernels.propose_segment_sigmas, (sampler,))
            proposed += _compute_log_marginal(sampler, trial)
        is_accepted = accept_proposal(sampler, proposed - log_density + log_ratio)
        if is_accepted:
            swap_records(current, trial)
            log_density = proposed
        if is_walk:
            adapt_location_walk(sampler, k, is_accepted)


@kernel
def run_collapsed_move(sampler: Sampler) -> None:
    current = sampler.current
    saved_values = sampler.scratch.saved_values
    steps = sampler.scratch.slot_steps
    set_prior_precisions(sampler, current.values, True)
    if sampler.data.is_scale_modeled:
        call_kernel(sampler.kernels.update_reference_totals, (sampler, current))
    log_marginal = _compute_log_marginal(sampler, current)
    if math.isnan(log_marginal):
        return
    copy_vector(saved_values, current.values)
    saved_log_prior = current.log_prior[0]
    if len(sampler.location_parameters):
        _move_locations(sampler, log_marginal)
    draw_slot_steps(sampler, current, 1.0)
    compute_block_totals(sampler, current, current.block_totals)
    for index in range(len(sampler.coefficients.slots)):
        steps[index] -= compute_offset_from_prior_mean(sampler, saved_values, index)
    apply_slot_steps(sampler, current.values, 1.0)
    is_accepted = update_log_prior(sampler, current) > -np.inf
    if is_accepted and not sampler.coefficients.is_exact:
        log_ratio = _compute_log_correction(sampler, current.values, current.log_prior[0])
        log_ratio -= _compute_log_correction(sampler, saved_values, saved_log_prior)
        is_accepted = accept_proposal(sampler, log_ratio)
    count_proposal(sampler, COEFFICIENT_MOVE, is_accepted)
    if not is_accepted:
        copy_vector(current.values, saved_values)
        current.log_prior[0] = saved_log_prior
        update_products(sampler, current)
        set_slot_steps_to_offsets(sampler, saved_values)
        compute_block_totals(sampler, current, current.block_totals)
