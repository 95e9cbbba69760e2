"""The effect of a change point along x."""

from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pymcp.plots.axes import AxisTransform, format_axis_label
from pymcp.plots.layout import Columns, format_key, group_rows
from pymcp.plots.panel_grid import PanelGrid, select_responses
from pymcp.plots.style import (
    COLORS,
    FOREGROUND_COLOR,
    add_legend,
    build_color_legend,
    build_palette,
)
from pymcp.results.prediction.effects import estimate_effect
from pymcp.results.prediction.grid import read_column_names
from pymcp.results.state import FitState
from pymcp.typing import FloatArray
from pymcp.validation import check_choice

_BAND_OPACITY = 0.25
_MAX_CELLS, _MIN_DRAWS = 2 * 10**7, 400  # rows times draws, and draws


def plot_effect(
    fit: FitState,
    change_point: str,
    color_by: Columns,
    type: Any,
    aggregate: Any,
    response: str | None,
    width: float,
    prior: bool,
    ax: Axes | None,
) -> Figure:
    check_choice("aggregate", aggregate, ("rows", "cumulative"))
    compiled, views = fit.compiled, select_responses(fit, response)
    columns = read_column_names(compiled.data, color_by)
    by = columns if columns and aggregate == "cumulative" else None
    options = {"type": type, "aggregate": aggregate, "by": by, "width": width, "prior": prior}
    # As in `plot`, a curve that pools the groups is the population's. A total sums their own.
    options["group_effects"] = aggregate == "cumulative" or bool(fit.model.levels.keys() & columns)
    draw_count = max(_MAX_CELLS // len(compiled.data), _MIN_DRAWS)
    options["ndraws"] = min(draw_count, len(fit.get_draws(prior).pooled))
    tables = [cast(pd.DataFrame, estimate_effect(view, change_point, **options)) for view in views]
    statistics = [table[[".mean", ".lower", ".upper"]].to_numpy() for table in tables]
    grid = PanelGrid([""], len(views), None, ax)
    transform = AxisTransform.from_axis(compiled.axis, fit.model.rows.x)
    x = transform.to_coordinates(fit.model.rows.x)
    if color_by is None and not all(_is_function_of_x(values, x) for values in statistics):
        factors = [column for column in compiled.factor_levels if column != compiled.par_x]
        columns = factors if len(group_rows(compiled.data, factors)) <= len(COLORS) else []
    groups = group_rows(compiled.data, columns)
    palette = build_palette(len(groups))
    for values, panel in zip(statistics, grid.axes, strict=True):
        for rows, color in zip(groups.values(), palette, strict=True):
            _draw_effect(panel, values[rows], x[rows], color)
        panel.axhline(1 if type == "ratio" else 0, color=FOREGROUND_COLOR, linewidth=0.6, zorder=1)
        panel.set_xmargin(0.02)
        transform.configure_axis(panel.xaxis, grid.x_tick_count)
        AxisTransform().configure_axis(panel.yaxis, grid.y_tick_count)
    measure = f"Cumulative {type}" if aggregate == "cumulative" else type.capitalize()
    y_labels = [f"{measure} in {view.compiled.response_col}{' (prior)' * prior}" for view in views]
    grid.label_axes([format_axis_label(compiled.par_x, compiled.axis)] * len(views), y_labels)
    entries, title = build_color_legend([format_key(columns, k) for k in groups if k], palette)
    color = FOREGROUND_COLOR if columns else COLORS[0]
    entries[f"Effect of {change_point}"] = Line2D([], [], color=color)
    entries[f"{100 * width:g}% credible interval"] = Patch(fc=color, alpha=_BAND_OPACITY, lw=0)
    add_legend(grid.figure, entries, ax, title)
    return grid.figure


def _is_function_of_x(values: FloatArray, x: FloatArray) -> bool:
    _, first_rows, ranks = np.unique(x, return_index=True, return_inverse=True)
    # Covariates that cancel in a difference leave rounding errors.
    return np.allclose(values[first_rows][ranks], values, atol=1e-9 * np.abs(values).max())


def _draw_effect(ax: Axes, values: FloatArray, x: FloatArray, color: str) -> None:
    """Draw a curve if the effect has one value at each x, and otherwise a point for each row."""
    if _is_function_of_x(values, x):
        x, first_rows = np.unique(x, return_index=True)
        mean, lower, upper = values[first_rows].T
        ax.fill_between(x, lower, upper, color=color, alpha=_BAND_OPACITY, lw=0, gid="fitted")
        ax.plot(x, mean, color=color, linewidth=1.6, gid="mean")
    else:
        mean, lower, upper = values.T
        ax.vlines(x, lower, upper, colors=color, alpha=_BAND_OPACITY, gid="fitted")
        ax.plot(x, mean, ".", color=color, markersize=4, gid="mean")
