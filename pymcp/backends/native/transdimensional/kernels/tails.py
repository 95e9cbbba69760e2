"""The Student-t's nu and latent weights, and the negative binomial's shape."""

import math

import numpy as np

from pymcp.backends.native.kernels.priors.distributions import GAMMA
from pymcp.backends.native.kernels.random import accept_proposal, draw_gamma, draw_uniform
from pymcp.backends.native.transdimensional.kernels.lags import compute_count_log_likelihood
from pymcp.backends.native.transdimensional.kernels.scalar_priors import (
    compute_log_prior,
    draw_step,
)
from pymcp.backends.native.transdimensional.kernels.types import GAUSSIAN, Sampler
from pymcp.numerics.elementary import log1p
from pymcp.numerics.numba_compat import inline, kernel, reduction, unsigned_range
from pymcp.numerics.special import log_rising_ratio


@inline
def compute_scale_ratio(sampler: Sampler, nu: float) -> float:
    """Return the Student-t's scale over sigma.

    Where the tails are sampled, this is about the ratio that fits Gaussian data best, so that a
    switch between the two models needs no change in sigma.
    """
    is_rescaled = sampler.priors.samples_tail_model and sampler.series.likelihood == GAUSSIAN
    return nu / (nu + 0.9) if is_rescaled and nu < np.inf else 1.0


@reduction
def _compute_student_log_likelihood(sampler: Sampler, response: int, nu: float) -> float:
    squares, precisions = sampler.workspace.squares, sampler.workspace.scale_precisions
    frequencies, total = sampler.series.frequencies[response], 0.0
    if nu == np.inf:
        for i in unsigned_range(0, len(squares)):
            total += frequencies[i] * squares[i] * precisions[i]
        return -0.5 * total
    factor = 1 / (nu * compute_scale_ratio(sampler, nu) ** 2)
    for i in unsigned_range(0, len(squares)):
        total += frequencies[i] * log1p(factor * squares[i] * precisions[i])
    constant = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) + 0.5 * math.log(2 * factor)
    row_count = sampler.series.cumulative_frequencies[response, len(squares)]
    return row_count * constant - (nu + 1) / 2 * total


@kernel
def compute_tail_log_likelihood(sampler: Sampler, response: int) -> float:
    series, tail = sampler.series, sampler.chain.noise[response].tail
    if series.likelihood == GAUSSIAN:
        return _compute_student_log_likelihood(sampler, response, tail)
    total = compute_count_log_likelihood(sampler, response)
    for i in range(series.distinct_counts.shape[1] if tail < np.inf else 0):
        count = series.distinct_counts[response, i]
        total += series.distinct_frequencies[response, i] * log_rising_ratio(tail, count)
    return total


@kernel
def update_tail(sampler: Sampler, response: int) -> None:
    """Take a random-walk step, or switch the model with the prior as the proposal."""
    noise, prior = sampler.chain.noise[response], sampler.priors.tails[response]
    previous, value, log_ratio = noise.tail, np.inf, 0.0
    if sampler.priors.samples_tail_model and draw_uniform(sampler) < 0.5:
        if previous == np.inf:
            deviate = draw_gamma(sampler, prior.arguments[0]) / prior.arguments[1]
            value = deviate if prior.distribution == GAMMA else 1 / deviate
            log_ratio = 0.0 if prior.lower < value < prior.upper else -np.inf
    elif prior.is_fixed or previous == np.inf:
        return
    else:
        step = draw_step(sampler, 3 / math.sqrt(len(sampler.workspace.curve) + 9), 1.5)
        value = previous * math.exp(step)
        log_ratio = compute_log_prior(prior, value) - compute_log_prior(prior, previous) + step
    if log_ratio > -np.inf:
        log_ratio -= compute_tail_log_likelihood(sampler, response)
        noise.tail = value
        if not accept_proposal(sampler, log_ratio + compute_tail_log_likelihood(sampler, response)):
            noise.tail = previous


@kernel
def draw_tail_weights(sampler: Sampler, response: int) -> None:
    """Draw the weights under which the rows are Gaussian, and multiply the squares by them."""
    squares, scale_precisions = sampler.workspace.squares, sampler.workspace.scale_precisions
    frequencies, precisions = sampler.series.frequencies[response], sampler.series.precisions
    weights, nu = sampler.chain.tail_weights[response], sampler.chain.noise[response].tail
    if nu == np.inf:
        for i in unsigned_range(0, len(squares)):
            weights[i] = frequencies[i] * precisions[i]
            squares[i] *= frequencies[i]
        return
    rate = nu * compute_scale_ratio(sampler, nu) ** 2
    for i in unsigned_range(0, len(squares)):
        deviate = draw_gamma(sampler, frequencies[i] * (nu + 1) / 2)
        weight = 2 * deviate / (rate + squares[i] * scale_precisions[i])
        weights[i] = weight * precisions[i]
        squares[i] *= weight
