"""The normal likelihood."""

import math

import numpy as np

from pymcp.backends.native.kernels.likelihoods.base import Likelihood, is_right_censored
from pymcp.backends.native.kernels.likelihoods.location_scale import (
    compute_row_scales,
    prepare_rows,
)
from pymcp.backends.native.kernels.likelihoods.normal_tail import (
    compute_hazard,
    compute_log_complement,
    compute_log_smaller_tail,
)
from pymcp.backends.native.kernels.model_tables import IDENTITY, LOG, MU, SCALE
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.elementary import exp
from pymcp.numerics.linalg import fill_range
from pymcp.numerics.numba_compat import inline, kernel, unsigned_range
from pymcp.numerics.special import LOG_ROOT_TWO_PI


@inline
def _compute_unit_variance_rows(sampler: Sampler, state: State, start: int, stop: int) -> None:
    y = sampler.observations.y
    predictor = state.lagged_predictor
    log_likelihoods = state.log_likelihoods
    gradients, curvatures, means = state.gradients[MU], state.curvatures[MU], sampler.scratch.means
    if sampler.data.link == IDENTITY:
        for i in unsigned_range(start, stop):
            residual = y[i] - predictor[i]
            log_likelihoods[i], gradients[i] = -0.5 * residual * residual, residual
        fill_range(curvatures, 1.0, start, stop)
    elif sampler.data.link == LOG:
        for i in unsigned_range(start, stop):
            means[i] = exp(predictor[i])
        for i in unsigned_range(start, stop):
            mean, residual = means[i], y[i] - means[i]
            log_likelihoods[i] = -0.5 * residual * residual
            gradients[i], curvatures[i] = residual * mean, mean * mean
    else:
        fill_range(log_likelihoods, np.nan, start, stop)


@kernel
def compute_rows(sampler: Sampler, state: State, response: int, start: int, stop: int) -> None:
    _compute_unit_variance_rows(sampler, state, start, stop)
    if sampler.data.is_sigma_factored:
        return
    compute_row_scales(sampler, state, response, start, stop)
    scratch, log_likelihoods = sampler.scratch, state.log_likelihoods
    precisions, log_scales, fractions = scratch.scales, scratch.log_scales, scratch.scale_fractions
    gradients, curvatures = state.gradients[MU], state.curvatures[MU]
    for i in unsigned_range(start, stop):
        gradients[i] *= precisions[i]
        curvatures[i] *= precisions[i]
        log_likelihoods[i] *= precisions[i]
    gradients, curvatures = state.gradients[SCALE], state.curvatures[SCALE]
    for i in unsigned_range(start, stop if sampler.data.is_scale_modeled else start):
        fraction = fractions[i]
        gradients[i] = fraction * (-2 * log_likelihoods[i] - 1)
        curvatures[i] = 2 * fraction * fraction
    for i in unsigned_range(start, stop):
        log_likelihoods[i] -= log_scales[i] + LOG_ROOT_TWO_PI


@inline
def _compute_tail_z_score(sampler: Sampler, state: State, row: int) -> float:
    """Return z such that a censored row's probability is P(Z > z), after `compute_rows`."""
    scratch = sampler.scratch
    mean = scratch.means[row] if sampler.data.link == LOG else state.lagged_predictor[row]
    z = (sampler.observations.y[row] - mean) * math.sqrt(scratch.scales[row])
    return z if is_right_censored(sampler, row) else -z


@kernel
def apply_censoring(sampler: Sampler, state: State, response: int) -> None:
    """As `censoring.apply_censoring`, but vectorized and with exact derivatives."""
    record, buffer = sampler.data.responses[response], sampler.scratch.ratios
    rows = sampler.data.censored_rows[record.censored_start : record.censored_stop]
    for j in range(len(rows)):
        buffer[j] = _compute_tail_z_score(sampler, state, rows[j])
    for j in range(len(rows)):
        log_tail = compute_log_smaller_tail(buffer[j])
        log_complement = compute_log_complement(log_tail)
        buffer[j] = log_complement if buffer[j] < 0 else log_tail
    for j in range(len(rows)):
        state.log_likelihoods[rows[j]] = buffer[j]
    for j in range(len(rows) if sampler.status[0].needs_derivatives else 0):
        row, fraction = rows[j], sampler.scratch.scale_fractions[rows[j]]
        z = _compute_tail_z_score(sampler, state, row)
        hazard = compute_hazard(z, buffer[j])
        hazard_slope = min(max(hazard * (hazard - z), 0.0), 1.0)
        gradient = hazard * math.sqrt(state.curvatures[MU, row])
        state.gradients[MU, row] = gradient if is_right_censored(sampler, row) else -gradient
        state.curvatures[MU, row] *= hazard_slope
        state.gradients[SCALE, row] = fraction * hazard * z
        state.curvatures[SCALE, row] = (
            fraction * fraction * max(z * (hazard + hazard_slope * z), 0.0)
        )


LIKELIHOOD = Likelihood(
    prepare_rows, compute_rows, apply_censoring=apply_censoring, has_row_constants=False
)
