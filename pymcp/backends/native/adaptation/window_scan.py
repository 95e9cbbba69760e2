"""Scan the residuals over windows of 1, 2, 4, ... rows for a segment that the chains missed.

A window's statistic is the score test for a shift of a predictor within it.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pymcp.backends.native.encoding.plan import SamplingPlan
from pymcp.backends.native.kernels.model_tables import FIRST_LAG, MU, SCALE
from pymcp.backends.native.kernels.records import RecordArray, create_record
from pymcp.backends.native.kernels.types import WINDOW, State
from pymcp.model.draws import split_by_parameter
from pymcp.model.linear_predictor import compute_linear_predictors
from pymcp.typing import FloatArray

MIN_SCANNED_ROW_COUNT = 200  # with fewer, random proposals find any short segment
MAX_WINDOW_COUNT = 6
_WINDOWS_PER_LENGTH = 3


class Scores(NamedTuple):
    """By row: the log-likelihood's derivatives in one predictor."""

    x: FloatArray
    gradients: FloatArray
    curvatures: FloatArray
    lag_filter: FloatArray  # the autoregressive filter that a shift passes through


class _Window(NamedTuple):
    statistic: float
    start_lower: float
    start_upper: float
    end_lower: float
    end_upper: float


def _compute_gaussian_scores(plan: SamplingPlan, values: FloatArray) -> Iterator[Scores]:
    """Compute the scores in NumPy, because a state that uses prefix sums has no rows."""
    layout, parameters = plan.layout, split_by_parameter(plan.model, values[None])
    for view, rows in zip(plan.model.split_responses(), layout.response_slices, strict=True):
        predictors = compute_linear_predictors(view, layout.rows.take_rows(rows), parameters)
        sigma, is_modeled = predictors["sigma"][:, 0], plan.tables.data.is_scale_modeled
        curvatures = plan.tables.data.weights[rows] / (np.exp(sigma) if is_modeled else sigma) ** 2
        x, residuals = layout.rows.x[rows], layout.y[rows] - predictors["mu"][:, 0]
        yield Scores(x, curvatures * residuals, curvatures, np.ones(1))
        if is_modeled:
            weights = layout.weights[rows]
            yield Scores(x, curvatures * residuals**2 - weights, 2 * weights, np.ones(1))


def _read_row_scores(plan: SamplingPlan, state: State) -> Iterator[Scores]:
    data = plan.tables.data
    for block, rows in zip(data.scale_blocks, plan.layout.response_slices, strict=True):
        variance = state.values[block["value_index"]] ** 2 if data.is_sigma_factored else 1.0
        ar_coefficients = state.predictors[FIRST_LAG : FIRST_LAG + data.ar_order, rows].mean(axis=1)
        lag_filter = np.r_[1.0, -ar_coefficients]
        padded = np.r_[state.gradients[MU, rows], np.zeros(data.ar_order)]
        gradients = np.correlate(padded, lag_filter, "valid")
        yield Scores(
            data.x[rows], gradients / variance, state.curvatures[MU, rows] / variance, lag_filter
        )
        if data.is_scale_modeled:
            yield Scores(
                data.x[rows],
                state.gradients[SCALE, rows],
                state.curvatures[SCALE, rows],
                np.ones(1),
            )


def _scan_scores(scores: Scores) -> Iterator[_Window]:
    order = np.argsort(scores.x, kind="stable")
    x = scores.x[order]
    boundaries = np.flatnonzero(np.r_[True, x[1:] != x[:-1], True])
    x, count = x[boundaries[:-1]], len(boundaries) - 1
    gradients, curvatures = (
        np.r_[0.0, np.cumsum(values[order])][boundaries]
        for values in (scores.gradients, scores.curvatures)
    )
    # Noise seldom passes the first bound. Below the second, the prior outweighs the gain.
    threshold = max(2 * math.log(count) + 6, 4 * math.log(count) - 10)
    for length in (2**exponent for exponent in range(int(math.log2(count / 2)))):
        stride = max(1, length // 4)
        inflation = np.sum(np.convolve(np.ones(length), scores.lag_filter) ** 2) / length
        sums = gradients[length::stride] - gradients[:-length:stride]
        variances = inflation * (curvatures[length::stride] - curvatures[:-length:stride])
        statistics = sums**2 / np.maximum(variances, 1e-300)
        (anomalous,) = np.nonzero(statistics > threshold)
        for index in anomalous[np.argsort(-statistics[anomalous])[:_WINDOWS_PER_LENGTH]].tolist():
            start, end = (
                min(max(row, 1), count - 1) for row in (index * stride, index * stride + length)
            )
            yield _Window(statistics[index], x[start - 1], x[start], x[end - 1], x[end])


def select_windows(scores: Iterable[Scores]) -> RecordArray:
    """Return the disjoint windows with the largest score statistics, as `Tuning.windows`."""
    windows: list[_Window] = []
    with np.errstate(all="ignore"):
        candidates = [window for own in scores for window in _scan_scores(own)]
    for window in sorted(candidates, reverse=True):
        if all(
            window.end_lower < other.start_upper or other.end_lower < window.start_upper
            for other in windows
        ):
            windows.append(window)
    records = [
        create_record(WINDOW, **{name: getattr(window, name) for name in _Window._fields[1:]})
        for window in windows[:MAX_WINDOW_COUNT]
    ]
    return np.array(records, WINDOW)


def find_anomalous_windows(plan: SamplingPlan, state: State) -> RecordArray:
    """Return the windows that an evaluated state fits worst."""
    if plan.uses_prefix_sums:
        return select_windows(_compute_gaussian_scores(plan, state.values))
    return select_windows(_read_row_scores(plan, state))
