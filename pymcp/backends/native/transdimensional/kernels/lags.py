"""The AR coefficients, their order, and the residuals of missing responses."""

import math

import numpy as np

from pymcp.backends.native.kernels.random import accept_proposal, draw_normal, draw_uniform
from pymcp.backends.native.transdimensional.kernels.counts import expand_likelihood
from pymcp.backends.native.transdimensional.kernels.rows import apply_filter, sum_products
from pymcp.backends.native.transdimensional.kernels.scalar_priors import (
    compute_log_prior,
    draw_step,
)
from pymcp.backends.native.transdimensional.kernels.types import GAUSSIAN, MAX_LAG, Sampler
from pymcp.numerics.numba_compat import kernel, unsigned_range

ORDER_PRIORS = (0.5, 0.375, 0.125)
# The integral of the kernel of dnorm(0, 0.5) T(-1, 1), over sqrt(2 pi).
_LAG_PRIOR_SCALE = 0.5 * math.erf(math.sqrt(2))
_GAUSSIAN_STEP_COUNT = 4  # a step costs no pass over the rows


@kernel
def write_filters(sampler: Sampler, response: int) -> None:
    """Write the weights that turn residuals into innovations.

    A stated `ar()` has zeros before the first row. A sampled order has a stationary start.
    """
    filters, lags = sampler.workspace.filters[response], sampler.chain.noise[response].lags
    first, second = lags[0], lags[1]
    is_partial = sampler.priors.max_sampled_order > 0
    first_scale, second_scale = 1.0, 1.0
    if is_partial and sampler.series.likelihood == GAUSSIAN:
        second_scale = math.sqrt(1 - second * second)
        first_scale = second_scale * math.sqrt(1 - first * first)
    filters[0, 0], filters[1, 0], filters[1, 1] = first_scale, second_scale, -second_scale * first
    filters[2, 0], filters[2, 2] = 1.0, -second
    filters[2, 1] = -first * (1 - second) if is_partial else -first


@kernel
def compute_count_log_likelihood(sampler: Sampler, response: int) -> float:
    """Return `expand_likelihood` of all rows, from the workspace's residuals and filters."""
    workspace, row_count = sampler.workspace, len(sampler.workspace.curve)
    fitted, baselines = workspace.predictions, workspace.baselines[response]
    apply_filter(workspace.filters[response], workspace.residuals, fitted, 0, row_count)
    responses = sampler.series.link_responses[response]
    for i in unsigned_range(0, row_count):
        baselines[i], fitted[i] = responses[i], -fitted[i]
    return expand_likelihood(sampler, response, fitted, 0, row_count)


@kernel
def _compute_log_likelihood(sampler: Sampler, response: int) -> float:
    write_filters(sampler, response)
    if sampler.series.likelihood != GAUSSIAN:
        return compute_count_log_likelihood(sampler, response)
    workspace, filters, total = sampler.workspace, sampler.workspace.filters[response], 0.0
    for a in range(MAX_LAG + 1):
        for b in range(a + 1):
            product = filters[MAX_LAG, a] * filters[MAX_LAG, b] * workspace.lag_moments[a, b]
            total -= 0.5 * product if a == b else product
    apply_filter(filters, workspace.residuals, workspace.predictions, 0, MAX_LAG)
    for i in range(MAX_LAG):
        total += sampler.series.frequencies[response, i] * math.log(filters[i, 0])
        total -= 0.5 * workspace.weights[response, i] * workspace.predictions[i] ** 2
    return total


@kernel
def _update_order(sampler: Sampler, response: int, log_likelihood: float) -> float:
    """Add or remove the last lag. Return the log-likelihood afterward."""
    noise = sampler.chain.noise[response]
    is_added = draw_uniform(sampler) < 0.5
    index = noise.order if is_added else noise.order - 1
    if not 0 <= index < sampler.priors.max_sampled_order:
        return log_likelihood
    scale = 2 / math.sqrt(len(sampler.workspace.curve) + 16)
    previous = noise.lags[index]
    value = scale * draw_normal(sampler) if is_added else previous
    log_ratio = compute_log_prior(sampler.priors.lags[response, index], value)
    if log_ratio == -np.inf:
        return log_likelihood
    prior_odds = ORDER_PRIORS[index + 1] / ORDER_PRIORS[index]
    log_ratio += math.log(prior_odds * scale / _LAG_PRIOR_SCALE) + 0.5 * (value / scale) ** 2
    noise.lags[index] = value if is_added else 0.0
    proposed = _compute_log_likelihood(sampler, response)
    if accept_proposal(
        sampler, proposed - log_likelihood + (log_ratio if is_added else -log_ratio)
    ):
        noise.order = index + 1 if is_added else index
        return proposed
    noise.lags[index] = previous
    return log_likelihood


@kernel
def _update_lag(sampler: Sampler, response: int, index: int, log_likelihood: float) -> float:
    """Take a random-walk step in atanh(lag). Return the log-likelihood afterward."""
    lags, prior = sampler.chain.noise[response].lags, sampler.priors.lags[response, index]
    previous = lags[index]
    min_scale = 1 / math.sqrt(len(sampler.workspace.curve))
    value = math.tanh(math.atanh(previous) + draw_step(sampler, min_scale, 1.0))
    log_ratio = compute_log_prior(prior, value) - compute_log_prior(prior, previous)
    if prior.is_fixed or log_ratio == -np.inf:
        return log_likelihood
    log_ratio += math.log((1 - value * value) / (1 - previous * previous))
    lags[index] = value
    proposed = _compute_log_likelihood(sampler, response)
    if accept_proposal(sampler, proposed - log_likelihood + log_ratio):
        return proposed
    lags[index] = previous
    return log_likelihood


@kernel
def update_lags(sampler: Sampler, response: int) -> None:
    """Update the lags, given the workspace's residuals and, for Gaussian rows, its weights."""
    workspace, noise = sampler.workspace, sampler.chain.noise[response]
    if noise.order == 0 and sampler.priors.max_sampled_order == 0:
        return
    is_gaussian = sampler.series.likelihood == GAUSSIAN
    weights, residuals = workspace.weights[response, MAX_LAG:], workspace.residuals
    for a in range(MAX_LAG + 1 if is_gaussian else 0):
        for b in range(a + 1):
            workspace.lag_moments[a, b] = sum_products(
                weights, residuals[MAX_LAG - a :], residuals[MAX_LAG - b :], 0, len(weights)
            )
    log_likelihood = _compute_log_likelihood(sampler, response)
    for _ in range(_GAUSSIAN_STEP_COUNT if is_gaussian else 1):
        log_likelihood = _update_order(sampler, response, log_likelihood)
        for index in range(noise.order):
            log_likelihood = _update_lag(sampler, response, index, log_likelihood)
    write_filters(sampler, response)


@kernel
def impute_residuals(sampler: Sampler, response: int) -> None:
    """Draw the residuals of missing Gaussian responses.

    Imputed responses would tie each change point to the segment in which they were drawn.
    """
    filters, residuals = sampler.workspace.filters[response], sampler.workspace.residuals
    weights, is_missing = sampler.workspace.weights[response], sampler.series.is_missing[response]
    for row in range(len(residuals)):
        if not is_missing[row]:
            continue
        precision, shift, residuals[row] = 0.0, 0.0, 0.0
        for later in range(row, min(row + MAX_LAG + 1, len(residuals))):
            age, innovation = min(later, MAX_LAG), 0.0
            for lag in range(age + 1):
                innovation += filters[age, lag] * residuals[later - lag]
            precision += weights[later] * filters[age, later - row] ** 2
            shift -= weights[later] * filters[age, later - row] * innovation
        residuals[row] = shift / precision + draw_normal(sampler) / math.sqrt(precision)
        sampler.chain.targets[response, row] = residuals[row]
