"""The Poisson likelihood."""

import math

import numpy as np

from pymcp.backends.native.kernels.likelihoods.base import (
    Likelihood,
    apply_inverse_link,
    is_right_censored,
    multiply_log,
)
from pymcp.backends.native.kernels.model_tables import IDENTITY, LOG, MU
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.elementary import exp
from pymcp.numerics.linalg import fill_range
from pymcp.numerics.numba_compat import kernel, unsigned_range
from pymcp.numerics.special import incomplete_gamma

_MIN_VARIANCE = 1e-3  # bounds the curvature under an identity link


@kernel
def prepare_rows(sampler: Sampler, start: int, stop: int) -> None:
    observations = sampler.observations
    for row in range(start, stop):
        observations.linked[row] = math.log(max(observations.y[row], sampler.data.lag_threshold))
        observations.constants[row] = -math.lgamma(observations.y[row] + 1)


@kernel
def compute_rows(sampler: Sampler, state: State, response: int, start: int, stop: int) -> None:
    y = sampler.observations.y
    predictor = state.lagged_predictor
    log_likelihoods = state.log_likelihoods
    gradients, curvatures = state.gradients[MU], state.curvatures[MU]
    if sampler.data.link == LOG:
        for i in unsigned_range(start, stop):
            curvatures[i] = exp(predictor[i])
        for i in unsigned_range(start, stop):
            mean = curvatures[i]
            log_likelihoods[i], gradients[i] = y[i] * predictor[i] - mean, y[i] - mean
    elif sampler.data.link == IDENTITY:
        for i in unsigned_range(start, stop):
            mean = predictor[i]
            log_likelihoods[i] = multiply_log(y[i], mean) - mean
            curvatures[i] = 1 / max(mean, _MIN_VARIANCE)
            gradients[i] = (y[i] - mean) * curvatures[i]
    else:
        fill_range(log_likelihoods, np.nan, start, stop)


@kernel
def compute_log_tail(
    sampler: Sampler, state: State, response: int, row: int, predictor: float, log_scale: float
) -> float:
    mean = apply_inverse_link(sampler.data.link, predictor)
    if not mean >= 0:
        return -np.inf
    above, at_most = incomplete_gamma(sampler.observations.y[row] + 1, mean)
    return math.log(above if is_right_censored(sampler, row) else at_most)


LIKELIHOOD = Likelihood(prepare_rows, compute_rows, compute_log_tail)
