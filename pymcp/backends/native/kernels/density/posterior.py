"""The log posterior of a state, from its parts."""

import math
from typing import Any

import numpy as np

from pymcp.backends.native.kernels.model_tables import ALL_RESPONSES, STALE_PREDICTORS
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.numba_compat import call_kernel, inline, kernel
from pymcp.typing import FloatArray


@inline
def get_response_range(sampler: Sampler, response: int) -> range:
    """Return the indices that `response` selects: itself, or all for `ALL_RESPONSES`."""
    is_all = response == ALL_RESPONSES
    return range(0 if is_all else response, len(sampler.data.responses) if is_all else response + 1)


@inline
def get_inverse_temperature(sampler: Sampler) -> float:
    return sampler.status[0].inverse_temperature


@inline
def compute_block_sigma(block: Any, values: FloatArray) -> float:
    value = values[block.value_index]
    return max(math.exp(value), block.sigma_floor) if block.is_log else value


@kernel
def get_likelihood_scale(sampler: Sampler, state: State, block_index: int) -> float:
    """Return the factor that scales a block's row log-likelihoods and their derivatives.

    It is the inverse temperature, divided by `sigma**2` if sigma is factored out.
    """
    if not sampler.data.is_sigma_factored:
        return get_inverse_temperature(sampler)
    sigma = compute_block_sigma(sampler.data.scale_blocks[block_index], state.values)
    return get_inverse_temperature(sampler) / (sigma * sigma)


@kernel
def compute_log_likelihood(sampler: Sampler, state: State) -> float:
    total = sampler.data.log_likelihood_constant
    for index in range(len(state.block_totals)):
        if not sampler.data.is_sigma_factored:
            total += state.block_totals[index]
        elif state.block_weights[index] > 0:
            sigma = compute_block_sigma(sampler.data.scale_blocks[index], state.values)
            total += state.block_totals[index] / (sigma * sigma)
            total -= state.block_weights[index] * math.log(sigma)
    return total


@kernel
def compute_log_posterior(sampler: Sampler, state: State) -> float:
    """Return the tempered log posterior of an evaluated state; -inf in place of NaN or +inf."""
    log_likelihood = compute_log_likelihood(sampler, state)
    total = state.log_prior[0] + get_inverse_temperature(sampler) * log_likelihood
    return total if total < np.inf else -np.inf


@inline
def update_log_prior(sampler: Sampler, state: State) -> float:
    """Recompute the derived values and the log prior, and return the log prior."""
    return call_kernel(sampler.kernels.update_log_prior, (sampler, state))


@inline
def update_predictors(sampler: Sampler, state: State, response: int) -> None:
    call_kernel(sampler.kernels.update_predictors, (sampler, state, response))


@inline
def update_likelihood(sampler: Sampler, state: State, staleness: int, response: int) -> None:
    call_kernel(sampler.kernels.update_likelihood, (sampler, state, staleness, response))


@kernel
def evaluate_state(sampler: Sampler, state: State) -> float:
    """Recompute a state from its values, and return its log posterior."""
    if update_log_prior(sampler, state) == -np.inf:
        return -np.inf
    update_likelihood(sampler, state, STALE_PREDICTORS, ALL_RESPONSES)
    return compute_log_posterior(sampler, state)
