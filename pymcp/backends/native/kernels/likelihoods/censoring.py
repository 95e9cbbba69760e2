"""Censored rows of any family: a tail probability replaces the density."""

import math

from pymcp.backends.native.kernels.model_tables import MU, SCALE
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.numba_compat import call_kernel, inline, kernel

_RELATIVE_STEP = 0.05  # of finite differences, in SDs of one uncensored row


@inline
def _set_derivatives(
    sampler: Sampler, state: State, response: int, row: int, predictor: int
) -> None:
    """Replace a row's derivatives in `predictor` by central differences of its log tail."""
    step = _RELATIVE_STEP / math.sqrt(state.curvatures[predictor, row] + 1e-300)
    if predictor == SCALE or sampler.data.is_discrete:
        step = min(step, 10 * _RELATIVE_STEP)
    mean_step, scale_step = (step, 0.0) if predictor == MU else (0.0, step)
    mean, log_scale = state.lagged_predictor[row], state.predictors[SCALE, row]
    address = sampler.kernels.compute_log_tail
    above = call_kernel(
        address, (sampler, state, response, row, mean + mean_step, log_scale + scale_step)
    )
    below = call_kernel(
        address, (sampler, state, response, row, mean - mean_step, log_scale - scale_step)
    )
    curvature = (2 * state.log_likelihoods[row] - above - below) / (step * step)
    is_finite = math.isfinite(curvature)
    state.gradients[predictor, row] = (above - below) / (2 * step) if is_finite else 0.0
    state.curvatures[predictor, row] = max(curvature, 0.0) if is_finite else 0.0


@kernel
def apply_censoring(sampler: Sampler, state: State, response: int) -> None:
    data = sampler.data
    predictor_count = 1 + data.is_scale_modeled if sampler.status[0].needs_derivatives else 0
    for index in range(
        data.responses[response].censored_start, data.responses[response].censored_stop
    ):
        row = data.censored_rows[index]
        mean, log_scale = state.lagged_predictor[row], state.predictors[SCALE, row]
        state.log_likelihoods[row] = call_kernel(
            sampler.kernels.compute_log_tail, (sampler, state, response, row, mean, log_scale)
        )
        for predictor in range(predictor_count):
            _set_derivatives(sampler, state, response, row, predictor)
