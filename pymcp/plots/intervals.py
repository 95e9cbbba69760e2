"""Caterpillar plots: a point and an interval for each parameter or group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pymcp.data.levels import format_level, read_levels
from pymcp.errors import McpError
from pymcp.model.change_points import ChangePoint
from pymcp.model.draws import split_by_parameter
from pymcp.model.locations import compute_location
from pymcp.model.parameters import Parameter
from pymcp.plots.axes import AxisTransform
from pymcp.plots.style import (
    COLORS,
    FOREGROUND_COLOR,
    add_legend,
    build_color_legend,
    build_palette,
    compute_grid_cells,
    create_panels,
    escape_text,
)
from pymcp.results.state import FitState
from pymcp.results.summary.intervals import summarize_draws
from pymcp.results.summary.tables import coef
from pymcp.typing import FloatArray
from pymcp.validation import check_count, check_name, check_width

_MAX_LABELED_ROWS = 60
_ROW_HEIGHT = 0.14  # inches


@dataclass(frozen=True)
class Intervals:
    """Rows from top to bottom, with values in plot coordinates."""

    labels: list[str]
    center: FloatArray
    lower: FloatArray
    upper: FloatArray


def draw_intervals(
    ax: Axes, intervals: Intervals, colors: str | list[str] = COLORS[0], marker_area: float = 20
) -> None:
    count = len(intervals.labels)
    rows, is_labeled = np.arange(count), count <= _MAX_LABELED_ROWS
    size = 1.0 if is_labeled else max((_MAX_LABELED_ROWS / count) ** 0.5 / 1.5, 0.2)
    ax.hlines(rows, intervals.lower, intervals.upper, colors=colors, lw=1.2 * size, gid="interval")
    ax.scatter(
        intervals.center, rows, marker_area * size**2, c=colors, lw=0, zorder=3, gid="center"
    )
    labels = [escape_text(label) for label in intervals.labels] if is_labeled else []
    ax.set_yticks(rows[: len(labels)], labels, fontsize="medium" if count <= 15 else "small")
    margin = max(0.6, 0.01 * count)
    ax.set_ylim(count - 1 + margin, -margin)


def plot_group_effects(
    fit: FitState,
    pars: str | Sequence[str] | None,
    color_by: str | None,
    width: float,
    prior: bool,
    ncol: int | None,
    ax: Axes | None,
) -> Figure:
    deviations, model = _select_deviations(fit, pars), fit.model
    table, pooled = coef(fit, check_width(width), prior=prior), fit.get_draws(prior).pooled
    level_count = max(len(parameter.scalar_names) for parameter in deviations)
    height = 4.5 if level_count > _MAX_LABELED_ROWS else max(0.8 + _ROW_HEIGHT * level_count, 2.4)
    cells = compute_grid_cells(len(deviations), 3 if ncol is None else check_count("ncol", ncol))
    figure, axes = create_panels(cells, (5.0 if len(cells) == 1 else 3.2, height), ax)
    entries: dict[str, Artist] = {}
    title = None
    for panel, parameter in zip(axes, deviations, strict=True):
        name, column = str(parameter.population_parameter), str(parameter.group_col)
        rows = table[(table.index == name) & (table["group_col"] == column)]
        values, transform = rows[["mean", "lower", "upper"]].to_numpy(float), AxisTransform()
        point = model.change_points[parameter.change_point - 1] if parameter.change_point else None
        if point is not None:
            transform = AxisTransform.from_axis(fit.compiled.axis, model.rows.x)
        if point is not None and point.covariate_terms:
            values = summarize_draws(_compute_group_locations(fit, point, prior), width)
            values = values[:, [0, 2, 3]]
        else:
            mean = pooled[:, model.slices[name]].mean() if name in model.parameter else 0.0
            style: dict[str, Any] = {"color": FOREGROUND_COLOR, "linestyle": "dashed", "lw": 0.8}
            entries["Population"] = panel.axvline(transform.to_coordinates(mean), **style)
        colors = np.full(len(rows), COLORS[0])
        if color_by is not None:
            codes, labels = _get_group_attribute(fit, column, color_by)
            palette = build_palette(len(labels))
            color_entries, title = build_color_legend(labels, palette)
            colors, entries = np.array(palette)[codes], color_entries | entries
        order = np.argsort(-values[:, 0], kind="stable")
        labels = [format_level(level) for level in rows["level"].iloc[order].tolist()]
        intervals = Intervals(labels, *transform.to_coordinates(values[order].T))
        draw_intervals(panel, intervals, colors[order].tolist())
        transform.configure_axis(panel.xaxis, 8 if len(cells) == 1 else 4)
        x_label = f"{name} ({fit.compiled.par_x})" if point else name
        y_label = column if len(rows) <= _MAX_LABELED_ROWS else f"{len(rows):,} levels of {column}"
        panel.set(xlabel=escape_text(x_label + " (prior)" * prior), ylabel=escape_text(y_label))
    color = COLORS[0] if color_by is None else FOREGROUND_COLOR
    entries[f"Mean, {100 * width:g}% interval"] = Line2D([], [], color=color, marker="o", ms=4)
    add_legend(figure, entries, ax, title)
    return figure


def _select_deviations(fit: FitState, pars: str | Sequence[str] | None) -> list[Parameter]:
    deviations = [p for p in fit.model.parameters if p.role == "group_deviation"]
    if not deviations:
        raise McpError("plot_group_effects requires a group term, such as (1|id), in the model.")
    if pars is None:
        return deviations
    choices: dict[str, list[Parameter]] = {}
    for parameter in deviations:
        for name in (str(parameter.population_parameter), parameter.name):
            choices.setdefault(name, []).append(parameter)
    names: list[Any] = list(pars) if isinstance(pars, list | tuple) else [pars]
    if not names:
        raise McpError("pars is empty. Name a parameter, or omit pars.")
    for element in names:
        check_name("parameter that varies by group", element, choices)
    return list({p.name: p for element in names for p in choices[element]}.values())


def _compute_group_locations(fit: FitState, point: ChangePoint, prior: bool) -> FloatArray:
    """Return groups by draws, at each group's mean of the covariates in `cp()`."""
    rows = fit.model.rows
    codes = rows.groups[str(point.group_col)]
    _, first_rows, row_counts = np.unique(codes, return_index=True, return_counts=True)
    means = tuple(np.bincount(codes, column) / row_counts for column in rows.columns)
    values = split_by_parameter(fit.model, fit.get_draws(prior).pooled)
    return compute_location(point, replace(rows.take_rows(first_rows), columns=means), values)


def _get_group_attribute(
    fit: FitState, group_col: str, column: str
) -> tuple[np.ndarray, list[str]]:
    """Return each group's level code in `column`, and the legend label of each code."""
    check_name("column", column, fit.compiled.data.columns)
    codes, levels = read_levels(fit.compiled.data[column])
    by_group = pd.Series(codes).groupby(fit.model.rows.groups[group_col])
    if by_group.nunique().max() > 1:
        raise McpError(f"color_by={column!r} must have one value per level of {group_col!r}.")
    return by_group.first().to_numpy(), [f"{column} = {format_level(v)}" for v in levels]
