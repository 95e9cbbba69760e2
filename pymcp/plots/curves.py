"""Assemble the figures of `Fit.plot` and `Fit.plot_dpar`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pymcp.errors import McpError
from pymcp.plots.axes import AxisTransform, format_axis_label, share_limits
from pymcp.plots.chart import Chart
from pymcp.plots.layout import Columns, Covariates, Key, Layout, build_layout, format_key
from pymcp.plots.observations import compute_observed_values, format_response_label
from pymcp.plots.panel_grid import PanelGrid, select_responses
from pymcp.plots.posterior_curves import EXPECTED_RESPONSE, PosteriorCurves
from pymcp.plots.style import (
    FOREGROUND_COLOR,
    add_legend,
    build_color_legend,
    build_palette,
    escape_text,
)
from pymcp.results.prediction.inputs import GroupEffects
from pymcp.results.state import FitState
from pymcp.runtime import create_generator
from pymcp.typing import Seed
from pymcp.validation import check_choice, check_count, check_name, check_width

_MAX_LINES = 1000
_MAX_CATEGORY_LABELS = 40


def plot_curves(
    fit: FitState,
    *,
    dpar: str | None,
    facet_by: Columns,
    color_by: Columns,
    interval: str | Sequence[str] | None,
    lines: int,
    cp_dens: bool,
    at: Covariates,
    scale: str,
    response: str | None,
    width: float,
    prior: bool,
    group_effects: GroupEffects,
    ncol: int | None,
    ax: Axes | None,
    without: str | None,
    geom_data: str | Sequence[str] | bool | None = None,
    rate: bool = True,
    seed: Seed = None,
) -> Figure:
    """Plot `dpar` or, if it is None, the expected response with the data."""
    views, model, rng = select_responses(fit, response), fit.model, create_generator(seed)
    if dpar is not None:
        check_name("dpar", dpar, [*model.dpars, EXPECTED_RESPONSE])
    if without is not None:
        check_name("change point", without, [point.name for point in model.change_points])
    check_choice("scale", scale, ("response", "linear"))
    check_choice("cp_dens", cp_dens, (True, False))
    check_choice("rate", rate, (False, True))
    bands = _parse_choices("interval", interval, ("fitted",) if dpar else ("fitted", "predict"))
    geometries = _parse_choices("geom_data", geom_data, ("point", "line"))
    if "predict" in bands and scale == "linear":
        raise McpError('interval="predict" requires scale="response".')
    line_count = check_count("lines", lines or 0, 0, _MAX_LINES)
    line_count, width = min(line_count, len(fit.get_draws(prior).pooled)), check_width(width)

    quantity = dpar or EXPECTED_RESPONSE
    dpars = model.family.mean_dpars if quantity == EXPECTED_RESPONSE else (quantity,)
    if "predict" in bands:
        dpars = tuple(model.dpars)
    layout = build_layout(views[0], dpars, facet_by, color_by, at, "predict" in bands or not rate)
    panel_keys = list(dict.fromkeys(stratum.panel for stratum in layout.strata))
    grid = PanelGrid([format_key(layout.facet_by, key) for key in panel_keys], len(views), ncol, ax)
    color_keys = list(dict.fromkeys(stratum.color or () for stratum in layout.strata))
    palette = build_palette(len(color_keys))
    colors: dict[Key | None, str] = {None: FOREGROUND_COLOR}
    colors.update(zip(color_keys, palette, strict=True))
    labels = [format_key(layout.color_by, key) for key in color_keys if key]
    entries, legend_title = build_color_legend(labels, palette)
    transform = AxisTransform.from_axis(layout.axis, layout.x) if layout.axis else AxisTransform()

    for view, axes in zip(views, grid.blocks, strict=True):
        curves = PosteriorCurves(view, layout, quantity, scale, rate, prior, group_effects)
        chart = Chart(curves, dict(zip(panel_keys, axes, strict=True)), colors, transform, width)
        if geometries:
            chart.draw_data(compute_observed_values(view, rate, scale), geometries)
        if "predict" in bands:
            chart.draw_predictive_bands(rng)
        with_mean = not line_count and bool(bands or without)
        if "fitted" in bands or with_mean:
            chart.draw_credible_bands("fitted" in bands, with_mean)
        if without is not None:
            chart.draw_counterfactual(without)
        if line_count:
            chart.draw_lines(line_count)
        if cp_dens:
            chart.draw_change_points()
        entries |= chart.legend_entries
        _configure_axes(axes, grid, layout, transform)
    y_labels = [_format_y_label(view, dpar, scale, rate) + " (prior)" * prior for view in views]
    grid.label_axes([_format_x_label(layout)] * len(views), y_labels)
    add_legend(grid.figure, entries, ax, legend_title)
    return grid.figure


def _parse_choices(name: str, value: object, choices: tuple[str, ...]) -> list[Any]:
    """Return one choice or several as a list. None and False select nothing."""
    values = list(value) if isinstance(value, list | tuple) else [value]
    for element in values:
        check_choice(name, None if element is False else element, (None, *choices))
    return [element for element in values if element]


def _configure_axes(
    axes: list[Axes], grid: PanelGrid, layout: Layout, transform: AxisTransform
) -> None:
    limits = transform.to_coordinates(np.array(layout.strata[0].extent))
    axes[0].update_datalim(np.column_stack([limits, limits]), updatey=False)
    for ax in axes:
        AxisTransform().configure_axis(ax.yaxis, grid.y_tick_count)
        if layout.axis is not None:
            transform.configure_axis(ax.xaxis, grid.x_tick_count)
            continue
        step = 1 + len(layout.categories) // _MAX_CATEGORY_LABELS
        labels = [escape_text(category) for category in layout.categories[::step]]
        rotation = 90 if sum(len(label) + 1 for label in labels) > 60 else 0
        ax.set_xticks(range(0, len(layout.categories), step), labels, rotation=rotation)
        ax.set_xlim(-0.5, len(layout.categories) - 0.5)
    share_limits(axes)


def _format_x_label(layout: Layout) -> str:
    label = format_axis_label(layout.x_column, layout.axis)
    notes = [f"{name} = {_format_value(value)}" for name, value in layout.fixed_values.items()]
    return label + (f"\n(at {', '.join(notes)})" if notes else "")


def _format_y_label(fit: FitState, dpar: str | None, scale: str, rate: bool) -> str:
    if dpar in (None, EXPECTED_RESPONSE):
        return format_response_label(fit, rate, scale)
    link = fit.model.links[str(dpar)]
    label = f"{link}({dpar})" if scale == "linear" and link != "identity" else str(dpar)
    return f"{label} of {fit.compiled.response_col}" if fit.model.response.prefix else label


def _format_value(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return value.strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")
    if isinstance(value, float):
        return f"{value:,.0f}" if 10**4 <= abs(value) < 10**9 else f"{value:.4g}"
    return str(value)
