"""The gamma likelihood, with a log link."""

import math

from pymcp.backends.native.kernels.likelihoods.base import Likelihood, is_right_censored
from pymcp.backends.native.kernels.likelihoods.gamma_functions import approximate_digamma
from pymcp.backends.native.kernels.model_tables import MU, SCALE
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.elementary import exp
from pymcp.numerics.log_gamma import compute_log_gamma_remainder
from pymcp.numerics.numba_compat import kernel, unsigned_range
from pymcp.numerics.special import incomplete_gamma


@kernel
def prepare_rows(sampler: Sampler, start: int, stop: int) -> None:
    observations = sampler.observations
    for row in range(start, stop):
        observations.linked[row] = math.log(observations.y[row])
        observations.constants[row] = -observations.linked[row]


@kernel
def compute_rows(sampler: Sampler, state: State, response: int, start: int, stop: int) -> None:
    log_y = sampler.observations.linked
    log_means = state.lagged_predictor
    ratios = sampler.scratch.ratios
    log_likelihoods, log_shapes = state.log_likelihoods, state.predictors[SCALE]
    gradients, shapes = state.gradients[MU], state.curvatures[MU]  # the curvature is the shape
    for i in unsigned_range(start, stop):
        ratios[i] = exp(log_y[i] - log_means[i])
    for i in unsigned_range(start, stop):
        log_likelihoods[i] = log_y[i] - log_means[i] + (1 - ratios[i])
    if not sampler.data.is_scale_modeled:
        shape = exp(log_shapes[start])
        remainder = compute_log_gamma_remainder(shape)
        for i in unsigned_range(start, stop):
            log_likelihoods[i] = shape * log_likelihoods[i] - remainder
            gradients[i], shapes[i] = shape * (ratios[i] - 1), shape
        return
    for i in unsigned_range(start, stop):
        shapes[i] = exp(log_shapes[i])
    for i in unsigned_range(start, stop):
        gradients[i] = shapes[i] * (ratios[i] - 1)
    gradients, curvatures = state.gradients[SCALE], state.curvatures[SCALE]
    for i in unsigned_range(start, stop):
        shape = shapes[i]
        gradients[i] = shape * (log_likelihoods[i] + log_shapes[i] - approximate_digamma(shape))
        curvatures[i] = 0.5 + 0.5 / (1 + 3 * shape)
    for i in unsigned_range(start, stop):
        shape = shapes[i]
        log_likelihoods[i] = shape * log_likelihoods[i] - compute_log_gamma_remainder(shape)


@kernel
def compute_log_tail(
    sampler: Sampler, state: State, response: int, row: int, predictor: float, log_scale: float
) -> float:
    scaled_y = sampler.observations.y[row] * math.exp(log_scale - predictor)
    below, above = incomplete_gamma(math.exp(log_scale), scaled_y)
    return math.log(above if is_right_censored(sampler, row) else below)


LIKELIHOOD = Likelihood(prepare_rows, compute_rows, compute_log_tail)
