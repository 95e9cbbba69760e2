"""The negative binomial likelihood, with a log link."""

import math

from pymcp.backends.native.kernels.likelihoods.base import Likelihood, is_right_censored
from pymcp.backends.native.kernels.likelihoods.gamma_functions import approximate_digamma
from pymcp.backends.native.kernels.likelihoods.poisson import prepare_rows
from pymcp.backends.native.kernels.model_tables import MU, SCALE
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.elementary import exp, log1p
from pymcp.numerics.numba_compat import kernel, unsigned_range
from pymcp.numerics.special import incomplete_beta, log_rising_ratio


@kernel
def compute_rows(sampler: Sampler, state: State, response: int, start: int, stop: int) -> None:
    y = sampler.observations.y
    log_means = state.lagged_predictor
    log_shapes = state.predictors[SCALE]
    shapes = sampler.scratch.scales
    ratios = sampler.scratch.ratios
    log_terms = sampler.scratch.means
    gradients, curvatures = state.gradients[MU], state.curvatures[MU]
    for i in unsigned_range(start, stop):
        shapes[i], ratios[i] = exp(log_shapes[i]), exp(log_means[i] - log_shapes[i])
    for i in unsigned_range(start, stop):
        log_terms[i] = log1p(ratios[i])
    for i in unsigned_range(start, stop):
        mean, inverse = ratios[i] * shapes[i], 1 / (1 + ratios[i])
        gradients[i], curvatures[i] = (y[i] - mean) * inverse, mean * inverse
    # Counts and shapes repeat, and the gamma functions cost more than all the rest.
    cache, is_modeled = sampler.scratch.gamma_cache, sampler.data.is_scale_modeled
    shape_gradients, shape_curvatures = state.gradients[SCALE], state.curvatures[SCALE]
    log_likelihoods = state.log_likelihoods
    for i in unsigned_range(start, stop):
        shape, count, entry = shapes[i], y[i], cache[int(y[i]) & (len(cache) - 1)]
        if entry.shape_value != shape or entry.count != count:
            entry.shape_value, entry.count = shape, count
            entry.log_rising_ratio = log_rising_ratio(shape, count)
            if is_modeled:
                difference = approximate_digamma(shape + count) - approximate_digamma(shape)
                entry.digamma_difference = difference
        if is_modeled:
            fraction = ratios[i] / (1 + ratios[i])
            shape_curvatures[i] = 0.5 * fraction * fraction
            shape_gradients[i] = shape * (entry.digamma_difference - log_terms[i]) - gradients[i]
        kernel_value = count * log_means[i] - (count + shape) * log_terms[i]
        log_likelihoods[i] = kernel_value + entry.log_rising_ratio


@kernel
def compute_log_tail(
    sampler: Sampler, state: State, response: int, row: int, predictor: float, log_scale: float
) -> float:
    y, shape = sampler.observations.y[row], math.exp(log_scale)
    if is_right_censored(sampler, row):
        return math.log(incomplete_beta(y + 1, shape, 1 / (1 + math.exp(log_scale - predictor))))
    return math.log(incomplete_beta(shape, y + 1, 1 / (1 + math.exp(predictor - log_scale))))


LIKELIHOOD = Likelihood(prepare_rows, compute_rows, compute_log_tail)
