"""Choose the x column of a plot of curves, and assign each curve to a panel and a color."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.data.levels import format_level, read_levels
from pymcp.data.time_axis import Axis
from pymcp.errors import McpError
from pymcp.families.additions import ADDITIONS
from pymcp.plots.seasonality import is_cyclic, is_episodic
from pymcp.results.prediction.grid import interpolate_newdata, read_column_names, read_fixed_values
from pymcp.results.state import FitState
from pymcp.typing import FloatArray, IntArray
from pymcp.validation import check_choice

type Columns = str | Sequence[str] | None
type Covariates = Mapping[str, Any] | Literal["observed", "mean"] | None
type Key = tuple[str, ...]  # a level's label for each of some columns

MAX_STRATA = 2000

_LONG_DECIMAL = re.compile(r"-?\d+\.\d{7,}")


@dataclass(frozen=True, eq=False)
class Stratum:
    """A combination of levels and fixed values.

    Attributes:
        index: Its row of `Layout.grid`.
        rows: The fitted rows that have its levels.
        color: None for a curve that several colors have in common.
        extent: The left and right end of its curve, on the model's scale.
    """

    index: int
    rows: IntArray
    panel: Key
    color: Key | None
    extent: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Layout:
    """The strata of a plot.

    Attributes:
        axis: None if `x_column` has `categories`.
        x: Each fitted row's value of `x_column` on the model's scale; zeros without `axis`.
        matched_columns: The columns that determine a stratum's rows.
        fixed_values: The value of each predictor that has the same one in all curves.
        is_observed: Whether curves use the rows' own covariates, apart from `overridden_columns`.
        grid: A row of new data per stratum.
        distinct_strata: One per curve. Strata can differ in a column that the model ignores.
    """

    x_column: str | None
    axis: Axis | None
    x: FloatArray
    categories: list[str]
    facet_by: list[str]
    color_by: list[str]
    matched_columns: list[str]
    fixed_values: dict[str, Any]
    is_observed: bool
    overridden_columns: list[str]
    grid: pd.DataFrame
    strata: list[Stratum]
    distinct_strata: list[Stratum]


def build_layout(
    fit: FitState,
    dpars: Collection[str],
    facet_by: Columns,
    color_by: Columns,
    at: Covariates,
    uses_additions: bool = False,
) -> Layout:
    """Stratify by the user's columns, and by each factor or two-valued predictor of `dpars`."""
    compiled, data = fit.compiled, fit.compiled.data
    facets, colors = read_column_names(data, facet_by), read_column_names(data, color_by)
    if isinstance(at, str):
        check_choice("at, if it is not a dict,", at, ("observed", "mean"))
    fixed = read_fixed_values(compiled, None if isinstance(at, str) else at)
    if compiled.par_x in (*facets, *colors):
        raise McpError(f"{compiled.par_x!r} is on the x axis; facet_by and color_by cannot use it.")
    predictors, offsets = _find_predictors(compiled, dpars)
    discrete = [column for column in predictors if _is_discrete(compiled, column)]
    numeric = [column for column in (*predictors, *offsets) if column not in discrete]
    requested = [*facets, *colors, *fixed]
    candidates = _drop_duplicates([*numeric, *discrete], exclude=[*requested, *offsets])
    candidates += _drop_duplicates(list(compiled.model.levels), exclude=[*facets, *colors])
    x_column = compiled.par_x or next(iter(candidates), None)
    axis, x = None, np.zeros(len(data))
    if x_column and x_column == compiled.par_x and x_column not in compiled.factor_levels:
        axis, x = compiled.axis, compiled.model.rows.x
    elif x_column in numeric:
        axis = compiled.encoder.coding.axes[x_column]
        x = axis.to_number(data[x_column])

    is_observed = at == "observed"
    if is_observed and axis is None:
        raise McpError('at="observed" requires a numeric or date column on the x axis.')
    if axis and at != "mean" and x_column not in fixed:
        free = _drop_duplicates(predictors, exclude=[x_column, *requested])
        seasonal = _find_seasonal_columns(compiled, dpars, free, x).difference(requested)
        exposures = [c for c in offsets if c not in requested and data[c].nunique() > 1]
        is_observed |= bool(seasonal or exposures)
        if is_observed:
            discrete = [c for c in discrete if c not in seasonal and not is_episodic(data[c], x)]

    categorical = [x_column] if x_column and axis is None else []
    continuous = [x_column] if axis else []
    split_columns = _drop_duplicates(
        [*facets, *colors, *discrete, *fixed, *categorical], continuous
    )
    additions = [
        column
        for name, column in compiled.encoder.addition_cols.items()
        if ADDITIONS[name].affects_predictions
    ]
    overridden = [c for c in split_columns if c in fixed and c in (*numeric, *additions)]
    matched = _drop_duplicates(split_columns, exclude=overridden)
    grid = _build_grid(fit, split_columns, {c: fixed[c] for c in fixed if c not in continuous})
    if color_by is None:
        varying = [column for column in split_columns if grid[column].nunique() > 1]
        colors = _drop_duplicates(varying, exclude=[*facets, *categorical])

    categories: list[str] = []
    if axis is None:
        categories, extents = _compute_category_extents(grid, categorical, colors)
    else:
        limits = axis.to_number(fixed[x_column]) if x_column in fixed else x
        if not limits.min() < limits.max():
            raise McpError(f"at must give {x_column!r} a range to plot over, as [lower, upper].")
        extents = [(float(limits.min()), float(limits.max()))] * len(grid)
    rows = group_rows(data, matched)
    keys = zip(*(_format_keys(grid, columns) for columns in (matched, facets, colors)), strict=True)
    strata = distinct_strata = [
        Stratum(index, rows.get(levels, np.empty(0, int)), panel, color, extents[index])
        for index, (levels, panel, color) in enumerate(keys)
    ]
    labeled = list(fixed)
    if is_observed:
        distinct_strata = [stratum for stratum in strata if len(stratum.rows)]
        if not distinct_strata:
            raise McpError(f"No fitted row has the levels in at={at!r}.")
    else:
        used = (*predictors, *offsets, *compiled.model.levels, *additions)
        inputs = _format_keys(grid, [column for column in split_columns if column in used])
        distinct_strata = _merge_strata(strata, inputs)
        labeled = [*numeric, *fixed, *(additions if uses_additions else [])]
    labeled = _drop_duplicates(labeled, exclude=[x_column, *facets, *colors])
    return Layout(
        x_column=x_column,
        axis=axis,
        x=x,
        categories=categories,
        facet_by=facets,
        color_by=colors,
        matched_columns=matched,
        fixed_values={c: grid[c].iloc[0] for c in labeled if grid[c].nunique() == 1},
        is_observed=is_observed,
        overridden_columns=overridden,
        grid=grid,
        strata=strata,
        distinct_strata=distinct_strata,
    )


def group_rows(data: pd.DataFrame, columns: Sequence[str]) -> dict[Key, IntArray]:
    """Return the row indices of each combination of levels, in the levels' order."""
    if not columns:
        return {(): np.arange(len(data))}
    codes, levels = zip(*(read_levels(data[column]) for column in columns), strict=True)
    order = np.lexsort(codes[::-1])
    starts = np.flatnonzero(np.diff(np.array(codes)[:, order]).any(axis=0)) + 1
    return {
        tuple(format_level(levels[i][codes[i][rows[0]]]) for i in range(len(columns))): rows
        for rows in np.split(order, starts)
    }


def format_key(columns: list[str], key: Key) -> str:
    labels = [f"{float(label):.6g}" if _LONG_DECIMAL.fullmatch(label) else label for label in key]
    return ", ".join(f"{column} = {label}" for column, label in zip(columns, labels, strict=True))


def _find_predictors(
    compiled: CompiledModel, dpars: Collection[str]
) -> tuple[list[str], list[str]]:
    """Return the columns in the terms of `dpars` and change points, and those in offsets alone."""
    model = compiled.model
    terms = [term for term in model.terms if term.dpar in dpars]
    terms += [term for point in model.change_points for term in point.covariate_terms]
    in_terms = compiled.find_used_columns(terms)
    in_offsets = compiled.find_used_columns(
        offset for offset in model.offsets if offset.dpar in dpars
    )
    in_offsets -= {compiled.par_x, *in_terms}
    columns = compiled.predictor_cols
    return [c for c in columns if c in in_terms], [c for c in columns if c in in_offsets]


def _find_seasonal_columns(
    compiled: CompiledModel, dpars: Collection[str], candidates: list[str], x: FloatArray
) -> set[str]:
    """Return the columns in periodic functions, and the `candidates` that cycle along `x`."""
    terms = [term for term in compiled.model.terms if term.dpar in dpars]
    # A column with its own slopes or change points is a treatment, even if assigned in rotation.
    additive = compiled.find_used_columns(term for term in terms if not term.power)
    additive -= compiled.find_used_columns(term for term in terms if term.power)
    cyclic = {c for c in candidates if c in additive and is_cyclic(compiled.data[c], x)}
    return cyclic | compiled.find_used_columns(filter(compiled.is_seasonal, terms))


def _is_discrete(compiled: CompiledModel, column: str) -> bool:
    return column in compiled.factor_levels or compiled.data[column].nunique() <= 2


def _drop_duplicates(columns: Sequence[Any], exclude: Collection[str | None] = ()) -> list[str]:
    return [column for column in dict.fromkeys(columns) if column not in exclude]


def _build_grid(fit: FitState, columns: list[str], fixed: Mapping[str, Any]) -> pd.DataFrame:
    first_x = fit.compiled.axis.from_number(np.array(fit.model.x_range[:1]))
    grid = interpolate_newdata(fit, columns, fixed, x=first_x)
    grid = grid.drop_duplicates(columns) if columns else grid[:1]
    if len(grid) > MAX_STRATA:
        raise McpError(
            f"The plot would have curves for {len(grid):,} combinations of {', '.join(columns)}, "
            f"and the limit is {MAX_STRATA:,}. Select levels or values with at=."
        )
    return grid


def _format_keys(grid: pd.DataFrame, columns: list[str]) -> list[Key]:
    labels = [[format_level(level) for level in grid[column].tolist()] for column in columns]
    return list(zip(*labels, strict=True)) if columns else [()] * len(grid)


def _merge_strata(strata: list[Stratum], inputs: list[Key]) -> list[Stratum]:
    """Keep one of the strata that have the same panel, extent and model inputs."""
    merged: dict[object, Stratum] = {}
    for stratum, values in zip(strata, inputs, strict=True):
        key = stratum.panel, stratum.extent, values
        if merged.setdefault(key, stratum).color != stratum.color:
            merged[key] = replace(stratum, color=None)
    return list(merged.values())


def _compute_category_extents(
    grid: pd.DataFrame, x_columns: list[str], color_by: list[str]
) -> tuple[list[str], list[tuple[float, float]]]:
    """Put the categories at 0, 1, and so on, and divide each between the colors."""
    categories = {key: index for index, key in enumerate(group_rows(grid, x_columns))}
    colors = {key: index for index, key in enumerate(group_rows(grid, color_by))}
    width = 0.8 / len(colors)
    keys = zip(_format_keys(grid, x_columns), _format_keys(grid, color_by), strict=True)
    lefts = [categories[category] - 0.4 + width * colors[color] for category, color in keys]
    extents = [(left + 0.08 * width, left + 0.92 * width) for left in lefts]
    return ["".join(key) or "All rows" for key in categories], extents
