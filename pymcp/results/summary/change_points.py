"""The table of change points, in x's own type."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple
from typing import Any, Literal

import numpy as np
import pandas as pd

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.errors import McpError
from pymcp.model.change_points import ChangePoint
from pymcp.model.draws import ParameterValues, split_by_parameter
from pymcp.model.locations import compute_center, compute_coefficient
from pymcp.results.state import FitState
from pymcp.results.summary.intervals import compute_median_interval
from pymcp.results.summary.modes import find_modes
from pymcp.results.summary.reference_rows import build_reference_rows, encode_reference_rows
from pymcp.typing import FloatArray
from pymcp.validation import check_choice, check_width

_LOCATION_COLUMNS = ("median", "lower", "upper")

# The columns that tell a change point's rows apart, and the row's draws.
type _Location = tuple[dict[str, Any], FloatArray]


def change_points(
    state: FitState,
    width: float = 0.95,
    *,
    interval: Literal["central", "hdi"] = "central",
    by_group: bool = False,
    at: Mapping[str, Any] | None = None,
    prior: bool = False,
) -> pd.DataFrame:
    """Summarize where each change point lies, in x's own type and units.

    A change point with covariates has a row per observed combination of its factors, with numeric
    covariates at their mean.

    Args:
        width: The probability within each interval.
        interval: "hdi" gives a row per mode, with the mode's shortest interval and its `prob`.
        by_group: Give each group's own location, for the change points that vary by group.
        at: One or more values for covariates, by column.
        prior: Use prior draws.

    Returns:
        `median`, `lower` and `upper`, indexed by the change point's name.

    Example:
        >>> fit.change_points(interval="hdi")
        >>> fit.change_points(at={"age": [50, 70]})
    """
    width, compiled = check_width(width), state.compiled
    check_choice("interval", interval, ("central", "hdi"))
    check_choice("by_group", by_group, (False, True))
    values = split_by_parameter(state.model, state.get_draws(prior).pooled)
    distinct_x = np.unique(state.model.rows.x if interval == "hdi" else [])
    iterate_locations = _iterate_groups if by_group else _iterate_centers
    if at is not None:
        build_reference_rows(compiled, [], at)  # validates `at` even if no change point uses it
    names, keys, statistics = [], [], []
    for point in state.model.change_points:
        for key, draws in iterate_locations(compiled, point, values, at):
            rows: list[Any] = [(*compute_median_interval(draws, width), 1.0)]
            if interval == "hdi":
                rows = [astuple(mode) for mode in find_modes(draws, width, distinct_x)]
            names += [point.name] * len(rows)
            keys += [key] * len(rows)
            statistics += rows
    *locations, probabilities = np.reshape(statistics, (-1, 4)).T
    key_columns = ["group_col", "level"] if by_group else None
    table = pd.DataFrame(keys, pd.RangeIndex(len(keys)), key_columns)
    for name, column in zip(_LOCATION_COLUMNS, locations, strict=True):
        table[name] = compiled.axis.to_own_type(column)
    if interval == "hdi":
        table["prob"] = probabilities
    return table.set_axis(pd.Index(names, name="parameter"))


def _iterate_centers(
    compiled: CompiledModel,
    point: ChangePoint,
    values: ParameterValues,
    at: Mapping[str, Any] | None,
) -> Iterator[_Location]:
    if not point.covariate_terms:
        yield {}, values[point.name]
        return
    used = compiled.find_used_columns(point.covariate_terms)
    columns = [column for column in compiled.predictor_cols if column in used]
    factors = [column for column in columns if column in compiled.factor_levels]
    frame = build_reference_rows(compiled, factors, at).drop_duplicates(columns)
    centers = compute_center(point, encode_reference_rows(compiled, frame), values)
    for index, center in enumerate(centers):
        yield {column: frame[column].iloc[index] for column in columns}, center


def _iterate_groups(
    compiled: CompiledModel,
    point: ChangePoint,
    values: ParameterValues,
    at: Mapping[str, Any] | None,
) -> Iterator[_Location]:
    """Yield each group's location at the mean of its own rows' covariates, or at `at`."""
    if point.group_col is None:
        return
    rows, levels = compiled.model.rows, compiled.group_levels[point.group_col]
    if at and point.covariate_terms:
        frame = build_reference_rows(compiled, [point.group_col], at)
        if len(frame) != len(levels):
            raise McpError("With by_group=True, at takes one value for each covariate.")
        rows = encode_reference_rows(compiled, frame, groups=[point.group_col])
    codes = rows.groups[point.group_col]
    _, first_rows, row_counts = np.unique(codes, return_index=True, return_counts=True)
    locations = np.zeros((1, 1))
    for term in point.terms:
        means = (
            1.0
            if term.column is None
            else (np.bincount(codes, rows.columns[term.column]) / row_counts)[:, None]
        )
        locations = locations + means * compute_coefficient(
            term, rows.take_rows(first_rows), values
        )
    for level, location in zip(levels, locations, strict=True):
        yield {"group_col": point.group_col, "level": level}, location
