"""Regular new data: a grid along x, with the other predictors fixed."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.data.frames import is_factor_column
from pymcp.data.levels import format_level
from pymcp.errors import McpError
from pymcp.families.additions import ADDITIONS
from pymcp.results.state import FitState
from pymcp.validation import check_count, check_name

MAX_GRID_ROWS = 10**7


def interpolate_newdata(
    fit: FitState,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    x: Any = 200,
) -> pd.DataFrame:
    """Build a grid along x for each observed combination of the factors and the columns in `by`.

    Other numeric predictors are at their mean, and trials at their median. If the grid has a
    grouping column, a predictor that is constant within each group takes that group's value.

    Args:
        by: Further columns whose observed values the grid covers, such as a grouping column.
        at: One or more values by column. Levels select among the observed combinations. Numbers,
            new levels, and levels that never occur together are crossed with the rest.
        x: The number of points, or the values of x.

    Returns:
        A data frame for the `newdata` of `fitted` and `predict`.

    Example:
        fit.interpolate_newdata(by="id", at={"age": [40, 60]}, x=50)
    """
    compiled, data = fit.compiled, fit.compiled.data
    par_x, fixed = compiled.par_x, read_fixed_values(compiled, at)
    by_cols = read_column_names(data, by)
    if par_x is not None and par_x not in (*fixed, *by_cols, *compiled.factor_levels):
        fixed[par_x] = _build_x_values(compiled, x)
    observed_cols = [
        c for c in dict.fromkeys([*by_cols, *compiled.factor_levels]) if c not in fixed
    ]
    grid = _find_combinations(data, observed_cols)
    for column in sorted(fixed, key=lambda column: column == par_x):
        grid = _cross_column(grid, column, fixed[column])
        if column != par_x and _is_discrete(compiled, column):
            observed_cols.append(column)
            grid = _keep_observed_combinations(grid, data, observed_cols)
    for column in _list_required_columns(compiled):
        if column not in grid.columns:
            grid[column] = _find_group_values(compiled, grid, column)
    grid.attrs = {}
    return grid[sorted(grid.columns, key=lambda column: column != par_x)].reset_index(drop=True)


def read_column_names(frame: pd.DataFrame, columns: str | Sequence[str] | None) -> list[str]:
    """Validate an argument that names no, one or several columns of `frame`."""
    names: list[Any] = [] if columns is None else list(columns) if np.ndim(columns) else [columns]
    for name in names:
        check_name("column", name, frame.columns)
    return list(dict.fromkeys(names))


def read_fixed_values(
    compiled: CompiledModel, at: Mapping[str, Any] | None
) -> dict[str, pd.Series]:
    """Validate the argument `at`, and parse any dates in it."""
    if not isinstance(at, Mapping | None):
        raise McpError(f'at must be a dict of values by column, such as {{"z": 0}}, not {at!r}.')
    fixed = {}
    for column, values in (at or {}).items():
        check_name("column", column, compiled.data.columns)
        fixed[column] = pd.Series([values] if np.ndim(values) == 0 else values)
        if fixed[column].empty:
            raise McpError(f"at has no values for {column!r}.")
        axis = compiled.encoder.coding.axes.get(column)
        if axis and axis.kind != "number" and is_factor_column(fixed[column]):
            fixed[column] = pd.Series(axis.from_number(axis.to_number(fixed[column])))
    return fixed


def get_typical_value(compiled: CompiledModel, column: str) -> Any:
    """Return a factor's reference level, the median of the trials, or else the mean."""
    if column in compiled.factor_levels:
        return compiled.factor_levels[column][0]
    for name, addition_col in compiled.encoder.addition_cols.items():
        if column == addition_col and (name == "trials" or column not in compiled.predictor_cols):
            values = compiled.model.rows.get_addition(name)
            return int(np.median(values)) if name == "trials" else values.mean()
    axis = compiled.encoder.coding.axes[column]
    return axis.from_number(np.mean(axis.to_number(compiled.data[column])))


def _list_required_columns(compiled: CompiledModel) -> list[str]:
    additions = compiled.encoder.addition_cols.items()
    required = [column for name, column in additions if ADDITIONS[name].affects_predictions]
    return [*compiled.predictor_cols, *required]


def _is_discrete(compiled: CompiledModel, column: str) -> bool:
    """Return whether the values of `column` identify subsets of the data, as levels do."""
    if column in compiled.factor_levels or column in compiled.group_levels:
        return True
    offset_cols = compiled.find_used_columns(compiled.model.offsets)
    if column in offset_cols or column in compiled.encoder.addition_cols.values():
        return False
    return is_factor_column(compiled.data[column]) or compiled.data[column].nunique() <= 2


def _find_combinations(data: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    if not columns:
        return pd.DataFrame(index=[0])
    return data[columns].reset_index(drop=True).drop_duplicates().sort_values(columns)


def _cross_column(grid: pd.DataFrame, column: str, values: pd.Series) -> pd.DataFrame:
    if len(grid) * len(values) > MAX_GRID_ROWS:
        raise McpError(
            f"The grid would have over {MAX_GRID_ROWS:,} rows. Use fewer points or levels."
        )
    crossed = grid.iloc[np.repeat(np.arange(len(grid)), len(values))].reset_index(drop=True)
    crossed[column] = values.iloc[np.tile(np.arange(len(values)), len(grid))].array
    return crossed


def _format_labels(frame: pd.DataFrame) -> pd.DataFrame:
    """Return levels as the encoder compares them, so that 3, 3.0 and "3" match."""
    return frame.astype(object).map(format_level)


def _keep_observed_combinations(
    grid: pd.DataFrame, data: pd.DataFrame, columns: list[str]
) -> pd.DataFrame:
    """Drop the rows whose combination of `columns` is not in `data`, unless none would remain.

    A level that `data` lacks matches any level.
    """
    labels, observed = (
        _format_labels(grid[columns]),
        _format_labels(data[columns].drop_duplicates()),
    )
    is_known = np.column_stack([labels[column].isin(observed[column]) for column in columns])
    is_kept = np.ones(len(grid), bool)
    for pattern in np.unique(is_known[is_known.any(axis=1)], axis=0):
        has_pattern = (is_known == pattern).all(axis=1)
        known_cols = list(compress(columns, pattern))
        keys = pd.MultiIndex.from_frame(labels.loc[has_pattern, known_cols])
        is_kept[has_pattern] = keys.isin(pd.MultiIndex.from_frame(observed[known_cols]))
    return grid[is_kept] if is_kept.any() else grid


def _find_group_values(compiled: CompiledModel, grid: pd.DataFrame, column: str) -> Any:
    """Return each row's own value of a group-level `column`, or else its typical value."""
    typical_value = get_typical_value(compiled, column)
    for group_col in [name for name in compiled.group_levels if name in grid]:
        pairs = compiled.data[list({group_col, column})].drop_duplicates()
        if pairs[group_col].is_unique:
            codes, levels = pd.factorize(grid[group_col], use_na_sentinel=False)
            fitted_labels = pd.Index(map(format_level, pairs[group_col]))
            indices = fitted_labels.get_indexer(pd.Index(map(format_level, levels)))[codes]
            if (indices >= 0).all():
                return pairs[column].iloc[indices].array
            return np.where(indices >= 0, pairs[column].iloc[indices], typical_value)
    return typical_value


def _build_x_values(compiled: CompiledModel, x: Any) -> pd.Series:
    if np.size(x) == 0:
        raise McpError("x has no values. Pass at least one, or a number of points.")
    if np.ndim(x) == 0:
        numbers = np.linspace(*compiled.model.x_range, check_count("x", x, 2, MAX_GRID_ROWS))
    else:
        numbers = compiled.axis.to_number(x)
        if compiled.axis.transform:  # exp(log(10)) is not exactly 10
            return pd.Series(np.asarray(x, float))
    return pd.Series(compiled.axis.from_number(numbers))
