"""The binomial likelihood, of which the Bernoulli is the case of one trial."""

import math

import numpy as np

from pymcp.backends.native.kernels.likelihoods.base import (
    Likelihood,
    apply_inverse_link,
    is_right_censored,
    multiply_log,
)
from pymcp.backends.native.kernels.likelihoods.normal_tail import (
    compute_hazard,
    compute_log_smaller_tail,
)
from pymcp.backends.native.kernels.model_tables import IDENTITY, LOGIT, MU, PROBIT
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.elementary import exp, log1p
from pymcp.numerics.linalg import fill_range
from pymcp.numerics.numba_compat import inline, kernel, unsigned_range
from pymcp.numerics.special import incomplete_beta

_MIN_LOG_TAIL = -200.0  # keeps products clear of subnormal numbers
_MIN_VARIANCE = 1e-3  # bounds the curvature under an identity link


@kernel
def prepare_rows(sampler: Sampler, start: int, stop: int) -> None:
    observations, threshold = sampler.observations, sampler.data.lag_threshold
    for row in range(start, stop):
        y, trials = observations.y[row], sampler.data.trials[row]
        clipped = min(max(y, threshold), trials - threshold)
        observations.linked[row] = math.log(clipped / (trials - clipped))
        log_denominator = math.lgamma(y + 1) + math.lgamma(trials - y + 1)
        observations.constants[row] = math.lgamma(trials + 1) - log_denominator


@inline
def _compute_logit_rows(sampler: Sampler, state: State, start: int, stop: int) -> None:
    y, trials, predictor = sampler.observations.y, sampler.data.trials, state.lagged_predictor
    gradients, curvatures, odds = state.gradients[MU], state.curvatures[MU], sampler.scratch.ratios
    log_likelihoods = state.log_likelihoods
    for i in unsigned_range(start, stop):
        odds[i] = exp(-abs(predictor[i]))
    for i in unsigned_range(start, stop if sampler.status[0].needs_derivatives else start):
        tail = odds[i] / (1 + odds[i])
        gradients[i] = y[i] - trials[i] * (tail if predictor[i] < 0 else 1 - tail)
        curvatures[i] = trials[i] * tail * (1 - tail)
    for i in unsigned_range(start, stop):
        softplus = max(predictor[i], 0.0) + log1p(odds[i])
        log_likelihoods[i] = y[i] * predictor[i] - trials[i] * softplus


@inline
def _compute_probit_rows(sampler: Sampler, state: State, start: int, stop: int) -> None:
    y, trials, predictor = sampler.observations.y, sampler.data.trials, state.lagged_predictor
    gradients, curvatures, scratch = state.gradients[MU], state.curvatures[MU], sampler.scratch
    log_likelihoods, log_tails, tails = state.log_likelihoods, scratch.log_scales, scratch.ratios
    for i in unsigned_range(start, stop):
        log_tails[i] = compute_log_smaller_tail(predictor[i])
    for i in unsigned_range(start, stop):
        tails[i] = exp(max(log_tails[i], _MIN_LOG_TAIL))
    for i in unsigned_range(start, stop):
        tail_count = y[i] if predictor[i] < 0 else trials[i] - y[i]
        log_likelihoods[i] = tail_count * log_tails[i] + (trials[i] - tail_count) * log1p(-tails[i])
    for i in unsigned_range(start, stop if sampler.status[0].needs_derivatives else start):
        tail = tails[i]
        hazard = compute_hazard(predictor[i], log_tails[i])
        ratio = hazard / (1 - tail)
        gradients[i] = (y[i] - trials[i] * (tail if predictor[i] < 0 else 1 - tail)) * ratio
        curvatures[i] = trials[i] * hazard * tail * ratio


@inline
def _compute_identity_rows(sampler: Sampler, state: State, start: int, stop: int) -> None:
    y, trials, probabilities = sampler.observations.y, sampler.data.trials, state.lagged_predictor
    gradients, curvatures = state.gradients[MU], state.curvatures[MU]
    for i in unsigned_range(start, stop):
        p = probabilities[i]
        state.log_likelihoods[i] = multiply_log(y[i], p) + multiply_log(trials[i] - y[i], 1 - p)
        precision = 1 / max(p * (1 - p), _MIN_VARIANCE / max(trials[i], 1.0))
        gradients[i], curvatures[i] = (y[i] - trials[i] * p) * precision, trials[i] * precision


@kernel
def compute_rows(sampler: Sampler, state: State, response: int, start: int, stop: int) -> None:
    if sampler.data.link == LOGIT:
        _compute_logit_rows(sampler, state, start, stop)
    elif sampler.data.link == PROBIT:
        _compute_probit_rows(sampler, state, start, stop)
    elif sampler.data.link == IDENTITY:
        _compute_identity_rows(sampler, state, start, stop)
    else:
        fill_range(state.log_likelihoods, np.nan, start, stop)


@kernel
def compute_log_tail(
    sampler: Sampler, state: State, response: int, row: int, predictor: float, log_scale: float
) -> float:
    y, trials, link = sampler.observations.y[row], sampler.data.trials[row], sampler.data.link
    probability = apply_inverse_link(link, predictor)
    if not 0 <= probability <= 1:
        return -np.inf
    if is_right_censored(sampler, row):
        return math.log(incomplete_beta(y + 1, trials - y, probability)) if y < trials else -np.inf
    complement = 1 - probability if link == IDENTITY else apply_inverse_link(link, -predictor)
    return math.log(incomplete_beta(trials - y, y + 1, complement)) if y < trials else 0.0


LIKELIHOOD = Likelihood(prepare_rows, compute_rows, compute_log_tail, has_costly_derivatives=True)
