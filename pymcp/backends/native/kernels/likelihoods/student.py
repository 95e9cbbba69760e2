"""The Student-t likelihood, with an identity link."""

import math

import numpy as np

from pymcp.backends.native.kernels.likelihoods.base import Likelihood, is_right_censored
from pymcp.backends.native.kernels.likelihoods.location_scale import (
    compute_row_scales,
    prepare_rows,
)
from pymcp.backends.native.kernels.model_tables import MU, SCALE
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.elementary import log1p
from pymcp.numerics.numba_compat import kernel, unsigned_range
from pymcp.numerics.special import LOG_ROOT_TWO_PI, incomplete_beta, log_rising_ratio


@kernel
def compute_rows(sampler: Sampler, state: State, response: int, start: int, stop: int) -> None:
    compute_row_scales(sampler, state, response, start, stop)
    y, means, scratch = sampler.observations.y, state.lagged_predictor, sampler.scratch
    precisions, log_scales, ratios = scratch.scales, scratch.log_scales, scratch.ratios
    nu = state.values[sampler.data.responses[response].tail_index]
    constant = log_rising_ratio(nu / 2, 0.5) - LOG_ROOT_TWO_PI if nu > 0 else np.nan
    gradients, curvatures, inverse_nu = state.gradients[MU], state.curvatures[MU], 1 / nu
    for i in unsigned_range(start, stop):
        residual = y[i] - means[i]
        scaled_residual = residual * precisions[i] * inverse_nu
        ratio = residual * scaled_residual
        gradients[i], ratios[i] = (nu + 1) * scaled_residual / (1 + ratio), ratio
    for i in unsigned_range(start, stop):
        curvatures[i] = (nu + 1) / (nu + 3) * precisions[i]
    gradients, curvatures = state.gradients[SCALE], state.curvatures[SCALE]
    fractions, log_likelihoods = scratch.scale_fractions, state.log_likelihoods
    for i in unsigned_range(start, stop if sampler.data.is_scale_modeled else start):
        fraction = fractions[i]
        gradients[i] = fraction * ((nu + 1) * ratios[i] / (1 + ratios[i]) - 1)
        curvatures[i] = 2 * nu / (nu + 3) * fraction * fraction
    for i in unsigned_range(start, stop):
        log_likelihoods[i] = constant - 0.5 * (nu + 1) * log1p(ratios[i]) - log_scales[i]


@kernel
def compute_log_tail(
    sampler: Sampler, state: State, response: int, row: int, predictor: float, log_scale: float
) -> float:
    data = sampler.data
    variance = math.exp(2 * max(log_scale, data.responses[response].log_sigma_floor))
    variance = variance * data.inverse_precisions[row] + data.error_variances[row]
    z = (sampler.observations.y[row] - predictor) / math.sqrt(variance)
    nu = state.values[sampler.data.responses[response].tail_index]
    smaller_tail = 0.5 * incomplete_beta(nu / 2, 0.5, nu / (nu + z * z))
    is_smaller = (z > 0) == is_right_censored(sampler, row)
    return math.log(smaller_tail) if is_smaller else math.log1p(-smaller_tail)


LIKELIHOOD = Likelihood(prepare_rows, compute_rows, compute_log_tail, has_row_constants=False)
