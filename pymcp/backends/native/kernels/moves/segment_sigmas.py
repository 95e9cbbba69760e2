"""Propose each segment's log sigma together with the change points of a collapsed move.

A reference fit, which does not depend on the sigmas, gives each scale block a residual sum of
squares. The proposal mixes the inverse gamma distribution that this implies with a surrogate of
the prior, which a segment with few or no rows follows.
"""

import math

from pymcp.backends.native.kernels.density.gram_likelihood import (
    compute_block_totals,
    factorize_gram_systems,
)
from pymcp.backends.native.kernels.density.posterior import get_inverse_temperature
from pymcp.backends.native.kernels.density.slots import draw_slot_steps
from pymcp.backends.native.kernels.random import draw_gamma, draw_normal, draw_uniform
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.numba_compat import inline, kernel

_REDRAW_PROBABILITY = 0.75
_SURROGATE_DF = 3.0
_SURROGATE_CONSTANT = 2 / (math.pi * math.sqrt(_SURROGATE_DF))


@kernel
def update_reference_totals(sampler: Sampler, state: State) -> None:
    """Set `state.reference_totals`. This overwrites `state.systems`."""
    sigmas = sampler.scratch.block_sigmas
    for index in range(len(sigmas)):
        sigmas[index] = sampler.data.scale_blocks[index].reference_sigma
    factorize_gram_systems(sampler, state, sigmas)
    draw_slot_steps(sampler, state, 0.0)
    compute_block_totals(sampler, state, state.reference_totals)


@inline
def _get_mixture(sampler: Sampler, state: State, index: int) -> tuple[float, float, float]:
    """Return the weight, shape and rate of the gamma component of `sigma ** -2`."""
    inverse_temperature = get_inverse_temperature(sampler)
    slot_count = sampler.data.scale_blocks[index].slot_count
    df = inverse_temperature * state.block_weights[index] - slot_count
    rate = -inverse_temperature * state.reference_totals[index]
    weight = 1 - 0.5 / (1 + df) if df > 0.5 and rate > 0 else 0.0
    return weight, 0.5 * df, rate


@kernel
def _compute_log_proposal_density(sampler: Sampler, state: State, index: int) -> float:
    block = sampler.data.scale_blocks[index]
    log_sigma = state.values[block.value_index]
    weight, shape, rate = _get_mixture(sampler, state, index)
    z = (log_sigma - block.prior_mean) / block.prior_scale
    base = 1 + z * z / _SURROGATE_DF
    density = (1 - weight) * _SURROGATE_CONSTANT / (block.prior_scale * base * base)
    if weight > 0:
        log_gamma = math.log(rate) - 2 * log_sigma
        exponent = shape * log_gamma - math.exp(log_gamma) - math.lgamma(shape)
        density += weight * 2 * math.exp(exponent)
    return math.log(density)


@kernel
def propose_segment_sigmas(sampler: Sampler) -> float:
    """Redraw or keep the trial's free log sigmas, and return the log Hastings ratio."""
    trial, log_ratio = sampler.trial, 0.0
    update_reference_totals(sampler, trial)
    if draw_uniform(sampler) > _REDRAW_PROBABILITY:
        return log_ratio
    for index in range(len(sampler.data.scale_blocks)):
        block = sampler.data.scale_blocks[index]
        if not block.is_drawn:
            continue
        weight, shape, rate = _get_mixture(sampler, trial, index)
        if draw_uniform(sampler) < weight:
            log_sigma = 0.5 * math.log(rate / draw_gamma(sampler, shape))
        else:
            precision = draw_gamma(sampler, 0.5 * _SURROGATE_DF) / (0.5 * _SURROGATE_DF)
            log_sigma = block.prior_mean + block.prior_scale * draw_normal(sampler) / math.sqrt(
                precision
            )
        trial.values[block.value_index] = log_sigma
        log_ratio += _compute_log_proposal_density(sampler, sampler.current, index)
        log_ratio -= _compute_log_proposal_density(sampler, trial, index)
    return log_ratio
