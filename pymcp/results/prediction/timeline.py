"""The order in which `ar()` and `ma()` visit rows: by x within each series.

A requested row sees the responses before it: the fitted ones, and any in newdata. Past the last
of them the history is simulated, one step at a time, whether or not the steps were requested.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import pandas as pd

from pymcp.errors import McpError
from pymcp.model.data import ModelData
from pymcp.results.prediction.calendars import REGULAR_GAP_TOLERANCE, Calendar
from pymcp.results.prediction.inputs import PredictionInputs
from pymcp.typing import FloatArray, IntArray

MAX_SKIPPED_STEPS = 10**6


class Source(IntEnum):
    """Where a row comes from. At one x, requested rows precede the history."""

    REQUESTED = 0
    FITTED = 1
    NEW_RESPONSE = 2  # a row of newdata with a response that the fit does not have
    SKIPPED = 3  # a step of a forecast that newdata omits


ENTRY = np.dtype(
    [("series", "i8"), ("x", "f8"), ("source", "i8"), ("row", "i8"), ("extends_history", "?")]
)


@dataclass(frozen=True)
class Timeline:
    """`ENTRY` records in the order of the recursion, and the inputs that their `row` indexes."""

    entries: np.ndarray
    sources: dict[Source, PredictionInputs]


def build_timeline(inputs: PredictionInputs, is_replicate: bool) -> Timeline:
    """Order the rows of one response together with the history that they depend on."""
    model, rows = inputs.model, inputs.rows
    has_x = inputs.compiled.par_x is not None
    # Without an x, rows keep their order, and new rows follow the fitted ones.
    fitted_x = model.rows.x if has_x else np.arange(len(model.rows))
    x = rows.x if has_x else np.arange(len(rows)) + len(model.rows) * (rows is not model.rows)
    requested = _build_entries(rows.series, x, Source.REQUESTED)
    sources = {Source.REQUESTED: inputs}
    if is_replicate or inputs.is_as_fitted:
        entries = _sort_entries(requested)
        _check_distinct_x(entries)
        return Timeline(entries, sources)

    # The history has the errors that occurred, so excluded effects do not return through it.
    sources[Source.FITTED] = replace(
        inputs, rows=model.rows, values=inputs.fitted_values, without=None
    )
    sources[Source.NEW_RESPONSE] = replace(inputs, without=None)
    fitted = _build_entries(model.rows.series, fitted_x, Source.FITTED)
    matches = _match_rows(requested, fitted)
    is_refitted = (matches >= 0) & (model.rows.response[matches] == rows.response)
    is_new_response = ~np.isnan(rows.response) & ~is_refitted
    new_responses = _build_entries(rows.series, x, Source.NEW_RESPONSE)[is_new_response]
    series_ends = np.full(max(rows.series.max(), model.rows.series.max()) + 1, -np.inf)
    np.maximum.at(series_ends, fitted["series"], fitted["x"])
    requested["extends_history"] = (x > series_ends[rows.series]) & ~is_new_response
    is_kept = np.isin(fitted["series"], rows.series)
    is_kept[matches[is_new_response & (matches >= 0)]] = False
    entries = _sort_entries(requested, fitted[is_kept], new_responses)
    _check_distinct_x(entries)
    if has_x:
        skipped = _assign_forecast_steps(entries, series_ends, inputs)
        if len(skipped):
            sources[Source.SKIPPED] = replace(inputs, rows=_encode_skipped_rows(inputs, skipped))
            skipped["row"] = np.arange(len(skipped))
            entries = _sort_entries(entries, skipped)
    return Timeline(_drop_unused_history(entries, inputs), sources)


def _build_entries(series: IntArray, x: np.ndarray, source: Source) -> np.ndarray:
    entries = np.empty(len(x), ENTRY)
    entries["series"], entries["x"], entries["source"] = series, x, source
    entries["row"], entries["extends_history"] = np.arange(len(x)), True
    return entries


def _sort_entries(*parts: np.ndarray) -> np.ndarray:
    entries = np.concatenate(parts)
    return entries[np.lexsort((entries["extends_history"], entries["x"], entries["series"]))]


def _match_rows(entries: np.ndarray, fitted: np.ndarray) -> IntArray:
    """Return the fitted row at each entry's series and x, or -1."""
    # Complex numbers make a flat, hashable key of the pair.
    keys, fitted_keys = (part["series"] + 1j * part["x"] for part in (entries, fitted))
    return pd.Index(fitted_keys).get_indexer(pd.Index(keys))


def _check_distinct_x(entries: np.ndarray) -> None:
    history = entries[entries["extends_history"]]
    if ((np.diff(history["series"]) == 0) & (np.diff(history["x"]) == 0)).any():
        raise McpError(
            "With ar() or ma(), each new row is one step of its series, but newdata repeats an x "
            "within a series. Pass one path at a time, or arma=False."
        )


def _drop_unused_history(entries: np.ndarray, inputs: PredictionInputs) -> np.ndarray:
    """Drop fitted rows on which no other row depends."""
    arma = inputs.model.arma
    assert arma is not None
    # Given its responses, an autoregression depends on `ar_order` rows alone.
    memory = np.inf if arma.ma_order or np.isnan(inputs.imputed[:, 0]).any() else arma.ar_order
    is_fitted = entries["source"] == Source.FITTED
    fitted_counts = np.cumsum(is_fitted)
    next_counts = np.minimum.accumulate(np.where(is_fitted, np.inf, fitted_counts)[::-1])[::-1]
    return entries[next_counts - fitted_counts < memory]


def _assign_forecast_steps(
    entries: np.ndarray, series_ends: FloatArray, inputs: PredictionInputs
) -> np.ndarray:
    """Give each row past the end of its series the step nearest to its x.

    Of the rows that share a step, only the last extends the history; `entries` is updated.

    Returns:
        An entry for each step without a row. Its `row` is the next requested one.
    """
    is_future = entries["extends_history"] & (entries["x"] > series_ends[entries["series"]])
    future_indices = np.flatnonzero(is_future)
    if not len(future_indices):
        return entries[:0]
    future = entries[future_indices]
    calendar = Calendar(inputs.model.rows, inputs.compiled.axis, future["x"].max())
    if calendar.gaps.empty:
        return entries[:0]
    steps = calendar.gaps.groupby(level=0).median().to_dict()
    pooled_step = calendar.gaps.median()
    max_gap = calendar.gaps.max() * (1 + REGULAR_GAP_TOLERANCE)
    times = calendar.convert_to_time(future["x"]).tolist()
    end_times = np.where(np.isfinite(series_ends), calendar.convert_to_time(series_ends), np.nan)

    skipped, skipped_count = [entries[:0]], 0
    current_series, origin, last_horizon = -1, 0.0, 0
    for index, (series, _, source, row, _) in enumerate(future.tolist()):
        time, step = times[index], steps.get(series, pooled_step)
        if series != current_series:
            current_series, origin, last_horizon = series, end_times[series], 0
            if np.isnan(origin):  # a new series starts at its first row
                origin = time
                continue
        horizon = max(round((time - origin) / step), 1)
        if source == Source.NEW_RESPONSE:
            # As in the fit, an observed row lags the previous one across any fitted gap.
            horizon = max(1 if time - origin <= max_gap else horizon, last_horizon + 1)
        if horizon == last_horizon:
            entries["extends_history"][future_indices[index - 1]] = False
        elif horizon > last_horizon + 1:
            skipped_count += horizon - last_horizon - 1
            _check_skipped_count(skipped_count)
            x = calendar.convert_to_x(origin + step * np.arange(last_horizon + 1, horizon))
            skipped.append(_build_entries(np.full(len(x), series), x, Source.SKIPPED))
            skipped[-1]["row"] = row
        origin, last_horizon = (time, 0) if source == Source.NEW_RESPONSE else (origin, horizon)
    return np.concatenate(skipped)


def _check_skipped_count(skipped_count: int) -> None:
    if skipped_count > MAX_SKIPPED_STEPS:
        raise McpError(
            f"newdata lies over {MAX_SKIPPED_STEPS:,} steps past the end of the fitted series. "
            "Check its x, or pass arma=False to omit the lags."
        )


def _encode_skipped_rows(inputs: PredictionInputs, skipped: np.ndarray) -> ModelData:
    """Return each skipped step as the next requested row, with its own x and no response."""
    compiled, rows = inputs.compiled, inputs.rows.take_rows(skipped["row"])
    frame = inputs.frame.iloc[skipped["row"]].reset_index(drop=True)
    frame[str(compiled.par_x)] = compiled.axis.from_number(skipped["x"])
    optional = {*compiled.predictor_cols, *compiled.group_levels}
    columns = compiled.encode_data(frame, optional=optional, response=False).columns
    responses = np.full_like(rows.responses, np.nan)
    return replace(rows, x=skipped["x"].copy(), columns=columns, responses=responses)
