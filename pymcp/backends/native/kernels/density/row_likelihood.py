"""The likelihood, row by row: the family's kernel, then the response additions."""

import math

from pymcp.backends.native.kernels.density.lags import has_lags
from pymcp.backends.native.kernels.density.posterior import get_response_range, update_predictors
from pymcp.backends.native.kernels.model_tables import SCALE, STALE_PREDICTORS
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.linalg import fill_range, sum_range
from pymcp.numerics.numba_compat import call_kernel, kernel, unsigned_range
from pymcp.typing import FloatArray


@kernel
def _multiply_range(target: FloatArray, factors: FloatArray, start: int, stop: int) -> None:
    for i in unsigned_range(start, stop):
        target[i] *= factors[i]


@kernel
def update_rows(sampler: Sampler, state: State, response: int, start: int, stop: int) -> None:
    """Recompute the log-likelihoods and derivatives of a range of one response's rows."""
    data, log_likelihoods = sampler.data, state.log_likelihoods
    scale_index = data.responses[response].scale_index
    if scale_index != ABSENT and not data.is_sigma_factored:
        fill_range(state.predictors[SCALE], math.log(state.values[scale_index]), start, stop)
    call_kernel(sampler.kernels.compute_rows, (sampler, state, response, start, stop))
    if data.has_row_constants:
        constants = sampler.observations.constants
        for i in unsigned_range(start, stop):
            log_likelihoods[i] += constants[i]
    if len(data.censored_rows):  # without lags, the range is always the whole response
        call_kernel(sampler.kernels.apply_censoring, (sampler, state, response))
    if data.is_weighted:
        _multiply_range(log_likelihoods, data.weights, start, stop)
        for predictor in range(1 + data.is_scale_modeled):
            _multiply_range(state.gradients[predictor], data.weights, start, stop)
            _multiply_range(state.curvatures[predictor], data.weights, start, stop)


@kernel
def update_likelihood(
    sampler: Sampler, state: State, staleness: int, selected_response: int
) -> None:
    for response in get_response_range(sampler, selected_response):
        rows = sampler.data.responses[response]
        start, stop = rows.row_start, rows.row_stop
        if staleness == STALE_PREDICTORS:
            update_predictors(sampler, state, response)
            if has_lags(sampler):
                call_kernel(sampler.kernels.add_lags, (sampler, state, start, stop))
        update_rows(sampler, state, response, start, stop)
        state.block_totals[response] = sum_range(state.log_likelihoods, start, stop)
