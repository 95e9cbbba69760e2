"""The autoregressive and moving-average lags of a time series, and their derivatives."""

import numpy as np

from pymcp.backends.native.kernels.model_tables import FIRST_LAG, MU
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.linalg import fill_range
from pymcp.numerics.numba_compat import inline, kernel, unsigned_range
from pymcp.typing import FloatArray


@inline
def has_lags(sampler: Sampler) -> bool:
    return sampler.data.ar_order + sampler.data.ma_order > 0


@kernel
def _apply_ma_recursion(
    sampler: Sampler, state: State, vector: FloatArray, start: int, stop: int
) -> None:
    """Subtract from each element of `vector` its lags times the moving-average coefficients."""
    order, series_indices = sampler.data.ma_order, sampler.data.series_indices
    if not order:
        return
    predictors, first = state.predictors, FIRST_LAG + sampler.data.ar_order
    # Keeping the previous element in a register shortens the loop-carried dependency.
    first_lag, previous = predictors[first], vector[start - 1] if start else 0.0
    for i in unsigned_range(start, stop):
        value = vector[i]
        for lag in unsigned_range(2, min(order, series_indices[i]) + 1):
            value -= predictors[first + np.int64(lag) - 1, i] * vector[i - lag]
        previous = value - first_lag[i] * previous if series_indices[i] else value
        vector[i] = previous


@kernel
def add_lags(sampler: Sampler, state: State, start: int, stop: int) -> None:
    """Compute `lagged_predictor` over a range of rows, given the rows before it."""
    data, predictors, lagged = sampler.data, state.predictors, state.lagged_predictor
    unlagged = predictors[MU]
    linked = sampler.observations.linked
    series_indices = data.series_indices
    for i in unsigned_range(start, stop):
        lagged[i] = unlagged[i]
    for lag in range(1, data.ar_order + 1):
        coefficients, shift = predictors[FIRST_LAG + lag - 1], np.uint64(lag)
        for i in unsigned_range(max(start, lag), stop):
            addend = coefficients[i] * (linked[i - shift] - unlagged[i - shift])
            lagged[i] += addend if series_indices[i] >= lag else 0.0
    for lag in range(1, data.ma_order + 1):
        coefficients, shift = predictors[FIRST_LAG + data.ar_order + lag - 1], np.uint64(lag)
        for i in unsigned_range(max(start, lag), stop):
            addend = coefficients[i] * linked[i - shift]
            lagged[i] += addend if series_indices[i] >= lag else 0.0
    _apply_ma_recursion(sampler, state, lagged, start, stop)


@kernel
def _apply_direct_jacobian(
    sampler: Sampler, state: State, predictor: int, change: FloatArray, start: int, stop: int
) -> None:
    """As `apply_lag_jacobian`, but without the moving-average recursion."""
    predictors, linked = state.predictors, sampler.observations.linked
    ar_order, series_indices = sampler.data.ar_order, sampler.data.series_indices
    if predictor == MU:
        unfiltered = sampler.scratch.unfiltered_column
        for i in unsigned_range(start, stop):
            unfiltered[i] = change[i]
        for lag in range(1, ar_order + 1):
            coefficients, shift = predictors[FIRST_LAG + lag - 1], np.uint64(lag)
            for i in unsigned_range(start + lag, stop):
                addend = coefficients[i] * unfiltered[i - shift]
                change[i] -= addend if series_indices[i] >= lag else 0.0
        return
    is_ar = predictor - FIRST_LAG < ar_order
    lag = predictor - FIRST_LAG + 1 - (0 if is_ar else ar_order)
    expected, shift = predictors[MU] if is_ar else state.lagged_predictor, np.uint64(lag)
    fill_range(change, 0.0, start, min(start + lag, stop))
    for i in unsigned_range(start + lag, stop):
        residual = linked[i - shift] - expected[i - shift]
        change[i] *= residual if series_indices[i] >= lag else 0.0


@kernel
def apply_lag_jacobian(
    sampler: Sampler, state: State, response: int, predictor: int, change: FloatArray
) -> None:
    """Convert a small change of one predictor into the change of `lagged_predictor`, in place."""
    rows = sampler.data.responses[response]
    _apply_direct_jacobian(sampler, state, predictor, change, rows.row_start, rows.row_stop)
    _apply_ma_recursion(sampler, state, change, rows.row_start, rows.row_stop)


@kernel
def compute_lagged_difference(
    sampler: Sampler, state: State, other: State, response: int, out: FloatArray
) -> None:
    """Linearize `state.lagged_predictor - other.lagged_predictor` about `state`.

    On entry `out` holds the difference of the two predictors of mu.
    """
    rows, change = sampler.data.responses[response], sampler.scratch.lag_difference
    start, stop = rows.row_start, rows.row_stop
    _apply_direct_jacobian(sampler, state, MU, out, start, stop)
    for predictor in range(FIRST_LAG, len(state.predictors)):
        minuend, subtrahend = state.predictors[predictor], other.predictors[predictor]
        for i in unsigned_range(start, stop):
            change[i] = minuend[i] - subtrahend[i]
        _apply_direct_jacobian(sampler, state, predictor, change, start, stop)
        for i in unsigned_range(start, stop):
            out[i] += change[i]
    _apply_ma_recursion(sampler, state, out, start, stop)
