"""The sigma of each scale block, proposed from the likelihood and accepted by the prior."""

import math

from pymcp.backends.native.kernels.density.posterior import (
    compute_block_sigma,
    get_inverse_temperature,
    update_log_prior,
)
from pymcp.backends.native.kernels.moves.metropolis import count_proposal
from pymcp.backends.native.kernels.priors.scalars import compute_scalar_log_prior
from pymcp.backends.native.kernels.random import accept_proposal, draw_gamma
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import SIGMA_MOVE, Sampler
from pymcp.numerics.numba_compat import kernel


@kernel
def run_sigma_moves(sampler: Sampler) -> None:
    state, inverse_temperature = sampler.current, get_inverse_temperature(sampler)
    values = state.values
    for index in range(len(sampler.data.scale_blocks)):
        block, weight = sampler.data.scale_blocks[index], state.block_weights[index]
        if not (block.is_drawn and weight > 0):
            continue
        previous_value, previous_log_prior = values[block.value_index], state.log_prior[0]
        previous_sigma, prior_index = compute_block_sigma(block, values), block.prior_index
        gamma = draw_gamma(sampler, 0.5 * inverse_temperature * weight)
        sigma = math.sqrt(-inverse_temperature * state.block_totals[index] / gamma)
        if prior_index != ABSENT:
            state.log_prior[0] -= compute_scalar_log_prior(
                sampler, values, prior_index, prior_index + 1
            )
        values[block.value_index] = math.log(sigma) if block.is_log else sigma
        if prior_index != ABSENT:
            state.log_prior[0] += compute_scalar_log_prior(
                sampler, values, prior_index, prior_index + 1
            )
        else:
            update_log_prior(sampler, state)
        # The proposal density of log sigma is proportional to the likelihood above the floor.
        log_ratio = state.log_prior[0] - previous_log_prior
        log_ratio += 0.0 if block.is_log else math.log(sigma / previous_sigma)
        is_above_floor = sigma > block.sigma_floor and previous_sigma > block.sigma_floor
        is_accepted = is_above_floor and accept_proposal(sampler, log_ratio)
        count_proposal(sampler, SIGMA_MOVE, is_accepted)
        if not is_accepted:
            values[block.value_index], state.log_prior[0] = previous_value, previous_log_prior
