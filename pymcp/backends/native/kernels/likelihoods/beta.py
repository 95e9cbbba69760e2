"""The beta likelihood, with a logit link: Beta(a, b) with a = mu * shape, b = shape - a."""

import math

from pymcp.backends.native.kernels.likelihoods.base import Likelihood, is_right_censored
from pymcp.backends.native.kernels.likelihoods.gamma_functions import (
    approximate_digamma,
    approximate_scaled_trigamma,
)
from pymcp.backends.native.kernels.model_tables import MU, SCALE
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.elementary import exp, log1p
from pymcp.numerics.linalg import fill_range
from pymcp.numerics.log_gamma import compute_log_gamma_remainder
from pymcp.numerics.numba_compat import inline, kernel, unsigned_range
from pymcp.numerics.special import incomplete_beta

_MIN_SHAPE = 1e-300


@kernel
def prepare_rows(sampler: Sampler, start: int, stop: int) -> None:
    observations = sampler.observations
    for row in range(start, stop):
        log_y, log_complement = math.log(observations.y[row]), math.log1p(-observations.y[row])
        observations.linked[row] = log_y - log_complement
        observations.log_complements[row] = log_complement
        observations.constants[row] = -log_y - log_complement


@inline
def _split_shape(shape: float, predictor: float, odds: float) -> tuple[float, float]:
    """Return a and b. `odds` is exp(-abs(predictor))."""
    larger = shape / (1 + odds)
    smaller = max(larger * odds, _MIN_SHAPE)
    return smaller if predictor < 0 else larger, larger if predictor < 0 else smaller


@inline
def _compute_derivatives(sampler: Sampler, state: State, start: int, stop: int) -> None:
    scratch = sampler.scratch
    predictor = state.lagged_predictor
    logit_y = sampler.observations.linked
    shapes, odds, residuals = scratch.scales, scratch.ratios, scratch.means
    gradients, curvatures = state.gradients[MU], state.curvatures[MU]
    for i in unsigned_range(start, stop):
        a, b = _split_shape(shapes[i], predictor[i], odds[i])
        residuals[i] = logit_y[i] - approximate_digamma(a) + approximate_digamma(b)
    for i in unsigned_range(start, stop):
        a, b = _split_shape(shapes[i], predictor[i], odds[i])
        mean, complement = a / shapes[i], b / shapes[i]
        gradients[i] = a * complement * residuals[i]
        curvature = complement * complement * approximate_scaled_trigamma(a)
        curvatures[i] = curvature + mean * mean * approximate_scaled_trigamma(b)
    gradients, curvatures = state.gradients[SCALE], state.curvatures[SCALE]
    log_complements = sampler.observations.log_complements
    for i in unsigned_range(start, stop if sampler.data.is_scale_modeled else start):
        shape = shapes[i]
        a, b = _split_shape(shape, predictor[i], odds[i])
        residual = log_complements[i] - approximate_digamma(b) + approximate_digamma(shape)
        gradients[i] = a * residuals[i] + shape * residual
        curvature = approximate_scaled_trigamma(a) + approximate_scaled_trigamma(b)
        curvatures[i] = max(curvature - approximate_scaled_trigamma(shape), 0.5)


@kernel
def compute_rows(sampler: Sampler, state: State, response: int, start: int, stop: int) -> None:
    scratch = sampler.scratch
    predictor = state.lagged_predictor
    log_shapes = state.predictors[SCALE]
    shapes, odds, log_likelihoods = scratch.scales, scratch.ratios, state.log_likelihoods
    logit_y, log_complements = sampler.observations.linked, sampler.observations.log_complements
    if sampler.data.is_scale_modeled:
        for i in unsigned_range(start, stop):
            shapes[i] = exp(log_shapes[i])
        for i in unsigned_range(start, stop):
            log_likelihoods[i] = compute_log_gamma_remainder(shapes[i])
    else:
        fill_range(shapes, exp(log_shapes[start]), start, stop)
        fill_range(log_likelihoods, compute_log_gamma_remainder(shapes[start]), start, stop)
    for i in unsigned_range(start, stop):
        odds[i] = exp(-abs(predictor[i]))
    for i in unsigned_range(start, stop):
        a, b = _split_shape(shapes[i], predictor[i], odds[i])
        log_likelihoods[i] -= compute_log_gamma_remainder(a) + compute_log_gamma_remainder(b)
    # What the remainders leave out is a * log(y / mu) + b * log((1 - y) / (1 - mu)).
    for i in unsigned_range(start, stop):
        a, _ = _split_shape(shapes[i], predictor[i], odds[i])
        log_ratio = log_complements[i] + max(predictor[i], 0.0) + log1p(odds[i])
        log_likelihoods[i] += a * (logit_y[i] - predictor[i]) + shapes[i] * log_ratio
    if sampler.status[0].needs_derivatives:
        _compute_derivatives(sampler, state, start, stop)


@kernel
def compute_log_tail(
    sampler: Sampler, state: State, response: int, row: int, predictor: float, log_scale: float
) -> float:
    a, b = _split_shape(math.exp(log_scale), predictor, math.exp(-abs(predictor)))
    y = sampler.observations.y[row]
    if is_right_censored(sampler, row):
        return math.log(incomplete_beta(b, a, 1 - y))
    return math.log(incomplete_beta(a, b, y))


LIKELIHOOD = Likelihood(prepare_rows, compute_rows, compute_log_tail, has_costly_derivatives=True)
