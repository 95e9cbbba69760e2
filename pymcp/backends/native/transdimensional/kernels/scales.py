"""The noise scale: constant, per segment, or in regimes that change apart from the segments.

Every update reads `workspace.squares`, the weighted squared innovations. A regime is a run of
blocks of rows, whose precision has an exponential prior with mean 1 / sigma^2.
"""

import math

from pymcp.backends.native.kernels.random import (
    accept_proposal,
    draw_gamma,
    draw_index,
    draw_uniform,
)
from pymcp.backends.native.transdimensional.kernels.scalar_priors import (
    compute_log_prior,
    draw_step,
)
from pymcp.backends.native.transdimensional.kernels.types import Sampler
from pymcp.numerics.linalg import fill_range, sum_range
from pymcp.numerics.numba_compat import inline, kernel

_STEP_COUNT = 3


@kernel
def write_scale_precisions(sampler: Sampler, response: int) -> None:
    """Write each row's 1 / sigma^2 to the workspace."""
    chain, precisions = sampler.chain, sampler.workspace.scale_precisions
    if sampler.layout.has_segment_sigma:
        boundaries, floor = chain.segmentation.boundaries, sampler.priors.sigma_floors[response]
        for j in range(chain.segment_count[0]):
            sigma = max(math.exp(chain.segmentation.log_sigmas[response, j]), floor)
            fill_range(precisions, 1 / sigma**2, boundaries[j].row, boundaries[j + 1].row)
        return
    for block in range(chain.block_sigmas.shape[1]):
        start, stop = _get_block_row(sampler, block), _get_block_row(sampler, block + 1)
        fill_range(precisions, 1 / chain.block_sigmas[response, block] ** 2, start, stop)


@inline
def _get_block_row(sampler: Sampler, block: int) -> int:
    """Return the first row of a block. The last block takes the remainder."""
    if block == sampler.chain.block_sigmas.shape[1]:
        return len(sampler.workspace.curve)
    return block * sampler.priors.scale_block_size


@kernel
def _draw_log_sigma(
    sampler: Sampler, response: int, log_sigma: float, start: int, stop: int
) -> float:
    """Update the log sigma of a range of rows by Metropolis steps."""
    prior, totals = sampler.priors.sigmas[response], sampler.series.cumulative_frequencies
    row_count = totals[response, stop] - totals[response, start]
    square_sum = sum_range(sampler.workspace.squares, start, stop)
    log_floor = math.log(sampler.priors.sigma_floors[response])
    min_scale, density, value = 1 / math.sqrt(row_count + 1), -math.inf, log_sigma
    for _ in range(_STEP_COUNT + 1):  # the first iteration evaluates the current value
        if sampler.layout.has_segment_sigma:
            effective, proposed = max(value, log_floor), compute_log_prior(prior, value)
        else:
            effective, proposed = value, compute_log_prior(prior, math.exp(value)) + value
        proposed -= row_count * effective + 0.5 * square_sum * math.exp(-2 * effective)
        if accept_proposal(sampler, proposed - density):
            log_sigma, density = value, proposed
        value = log_sigma + draw_step(sampler, min_scale, min(8 * min_scale, 3.0))
    return log_sigma


@inline
def _get_posterior_gamma(
    sampler: Sampler, response: int, start: int, stop: int
) -> tuple[float, float]:
    """Return the shape and rate of the precision of the regime from block `start` to `stop`."""
    totals, sums = sampler.series.cumulative_frequencies[response], sampler.workspace.block_sums
    row_count = totals[_get_block_row(sampler, stop)] - totals[_get_block_row(sampler, start)]
    rate = sampler.chain.noise[response].sigma ** 2 + 0.5 * (sums[stop] - sums[start])
    return 1 + 0.5 * row_count, rate


@kernel
def _integrate_regime(sampler: Sampler, response: int, start: int, stop: int) -> float:
    shape, rate = _get_posterior_gamma(sampler, response, start, stop)
    log_prior_rate = 2 * math.log(sampler.chain.noise[response].sigma)
    return log_prior_rate + math.lgamma(shape) - shape * math.log(rate)


@inline
def _find_regime_start(sampler: Sampler, response: int, block: int, direction: int) -> int:
    """Return the nearest start beyond `block`. Both ends of the series count as starts."""
    block += direction
    while not sampler.chain.is_regime_start[response, block]:
        block += direction
    return block


@kernel
def _compute_split_gain(
    sampler: Sampler, response: int, start: int, split: int, stop: int
) -> float:
    left = _integrate_regime(sampler, response, start, split)
    right = _integrate_regime(sampler, response, split, stop)
    return left + right - _integrate_regime(sampler, response, start, stop)


@kernel
def _update_regime_starts(sampler: Sampler, response: int) -> None:
    """Flip and shift the starts. Their count has the prior of the change points' count."""
    is_start = sampler.chain.is_regime_start[response]
    block_count, change_count = len(is_start) - 1, 0
    start, block = 0, _find_regime_start(sampler, response, 0, 1)
    while block < block_count:
        stop = _find_regime_start(sampler, response, block, 1)
        moved = block + 1 if draw_uniform(sampler) < 0.5 else block - 1
        if start < moved < stop:
            log_ratio = _compute_split_gain(sampler, response, start, moved, stop)
            log_ratio -= _compute_split_gain(sampler, response, start, block, stop)
            if accept_proposal(sampler, log_ratio):
                is_start[block], is_start[moved], block = False, True, moved
        start, block, change_count = block, stop, change_count + 1
    for _ in range(2 + block_count // 16):
        block = 1 + draw_index(sampler, block_count - 1)
        start = _find_regime_start(sampler, response, block, -1)
        stop = _find_regime_start(sampler, response, block, 1)
        other_count = change_count - 1 if is_start[block] else change_count
        prior_odds = other_count / (other_count + 2) if other_count else 0.5
        prior_odds *= (other_count + 1) / (block_count - 1 - other_count)
        log_odds = math.log(prior_odds) + _compute_split_gain(sampler, response, start, block, stop)
        if accept_proposal(sampler, -log_odds if is_start[block] else log_odds):
            is_start[block] = not is_start[block]
            change_count = other_count + 1 if is_start[block] else other_count


@kernel
def _compute_regime_log_density(sampler: Sampler, response: int) -> float:
    """Return the log density of log sigma, with the regimes' precisions integrated out."""
    sigma, start = sampler.chain.noise[response].sigma, 0
    density = compute_log_prior(sampler.priors.sigmas[response], sigma) + math.log(sigma)
    while start < sampler.chain.block_sigmas.shape[1]:
        stop = _find_regime_start(sampler, response, start, 1)
        density, start = density + _integrate_regime(sampler, response, start, stop), stop
    return density


@kernel
def _update_regimes(sampler: Sampler, response: int) -> None:
    noise, sigmas = sampler.chain.noise[response], sampler.chain.block_sigmas[response]
    sums = sampler.workspace.block_sums
    for block in range(len(sigmas)):
        start, stop = _get_block_row(sampler, block), _get_block_row(sampler, block + 1)
        sums[block + 1] = sums[block] + sum_range(sampler.workspace.squares, start, stop)
    previous, density = noise.sigma, _compute_regime_log_density(sampler, response)
    noise.sigma *= math.exp(draw_step(sampler, 0.3, 1.5))
    if not accept_proposal(sampler, _compute_regime_log_density(sampler, response) - density):
        noise.sigma = previous
    _update_regime_starts(sampler, response)
    start = 0
    while start < len(sigmas):
        stop = _find_regime_start(sampler, response, start, 1)
        shape, rate = _get_posterior_gamma(sampler, response, start, stop)
        fill_range(sigmas, math.sqrt(rate / draw_gamma(sampler, shape)), start, stop)
        start = stop


@kernel
def update_scales(sampler: Sampler, response: int) -> None:
    chain, noise = sampler.chain, sampler.chain.noise[response]
    if sampler.layout.has_segment_sigma:
        boundaries, log_sigmas = chain.segmentation.boundaries, chain.segmentation.log_sigmas
        for j in range(chain.segment_count[0]):
            start, stop = boundaries[j].row, boundaries[j + 1].row
            log_sigmas[response, j] = _draw_log_sigma(
                sampler, response, log_sigmas[response, j], start, stop
            )
    elif sampler.priors.scale_block_size:
        _update_regimes(sampler, response)
    elif not sampler.priors.sigmas[response].is_fixed:
        row_count = len(sampler.workspace.curve)
        log_sigma = _draw_log_sigma(sampler, response, math.log(noise.sigma), 0, row_count)
        noise.sigma = math.exp(log_sigma)
        chain.block_sigmas[response, 0] = noise.sigma
