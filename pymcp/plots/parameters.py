"""Densities, traces, intervals and pairs of parameters."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pymcp.errors import McpError
from pymcp.model.parameters import Parameter
from pymcp.model.spec import Model
from pymcp.plots.axes import AxisTransform
from pymcp.plots.intervals import Intervals, draw_intervals
from pymcp.plots.kde import compute_bulk_range, estimate_density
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
from pymcp.typing import FloatArray
from pymcp.validation import check_choice, check_count, check_name, check_width

_MAX_PAIRED_PARAMETERS = 14
_MAX_PAIR_POINTS = 2000  # per panel
_COUNT_COLORMAP = LinearSegmentedColormap.from_list("counts", ["#D6E9F5", COLORS[0], "#001F33"])
_TRUTH_STYLE: dict[str, Any] = {"color": FOREGROUND_COLOR, "linestyle": "dashed", "linewidth": 1}


@dataclass(frozen=True, eq=False)
class _Scalar:
    """The draws of one scalar, as chains by iterations on the model's scale."""

    name: str
    parameter: Parameter
    chains: FloatArray
    truth: float | None
    transform: AxisTransform

    @property
    def coordinates(self) -> FloatArray:
        return self.transform.to_coordinates(self.chains)


def plot_parameters(
    fit: FitState,
    pars: str | Sequence[str] | None,
    regex_pars: str | Sequence[str] | None,
    type: str,
    ncol: int | None,
    npars: int | None,
    width: float,
    prior: bool,
    ax: Axes | None,
) -> Figure:
    check_choice("type", type, ("combo", "trace", "dens_overlay", "intervals", "pairs", "hex"))
    check_width(width)
    ncol = None if ncol is None else check_count("ncol", ncol)
    npars = None if npars is None else check_count("npars", npars)
    names = _select_names(fit.model, pars, regex_pars)
    scalars = _collect_scalars(fit, names[:npars], prior)
    entries: dict[str, Artist] = {}
    title = None
    if type in ("pairs", "hex"):
        figure = _plot_pairs(scalars, type == "hex", ax)
    elif type == "intervals":
        figure, entries = _plot_intervals(fit.model, scalars, width, ax)
    else:
        figure = _plot_chains(scalars, type, ncol, ax)
        labels = [f"Chain {index + 1}" for index in range(len(scalars[0].chains))]
        entries, title = build_color_legend(labels, build_palette(len(labels)))
        if type != "trace" and any(scalar.truth is not None for scalar in scalars):
            entries["Simulated"] = Line2D([], [], **_TRUTH_STYLE)
    if len(scalars) < len(names):
        note = f"The first {len(scalars)} of {len(names)} parameters; npars=None shows all"
        set_title = figure.suptitle if ax is None else ax.set_title
        set_title(note, fontsize="small")
    add_legend(figure, entries, ax, title)
    return figure


def _convert_to_list(value: Any) -> list[Any]:
    return [] if value is None else [value] if np.ndim(value) == 0 else list(value)


def _select_names(
    model: Model, pars: str | Sequence[str] | None, regex_pars: str | Sequence[str] | None
) -> list[str]:
    choices: dict[str, list[str]] = {"population": [], "group": []}
    choices |= {name: [name] for name in model.scalar_names}
    for parameter in model.parameters:
        choices[parameter.name] = parameter.scalar_names
        scope = "group" if parameter.role == "group_deviation" else "population"
        choices[scope] += parameter.scalar_names
    names: list[str] = []
    for name in _convert_to_list("population" if pars is None and regex_pars is None else pars):
        check_name("parameter", name, choices)
        names += choices[name]
    for pattern in _convert_to_list(regex_pars):
        try:
            names += filter(re.compile(pattern).search, model.scalar_names)
        except (re.PatternError, TypeError) as error:
            raise McpError(
                f"regex_pars={pattern!r} is not a regular expression: {error}."
            ) from None
    if not names:
        raise McpError(
            f"No parameter matches pars={pars!r} and regex_pars={regex_pars!r}. "
            "`fit.pars()` lists those of the model."
        )
    return list(dict.fromkeys(names))


def _collect_scalars(fit: FitState, names: list[str], prior: bool) -> list[_Scalar]:
    values, model = fit.get_draws(prior).values, fit.model
    indices = {name: index for index, name in enumerate(model.scalar_names)}
    owners = {name: p for p in model.parameters for name in p.scalar_names}
    location_transform = AxisTransform.from_axis(fit.compiled.axis)
    return [
        _Scalar(
            name,
            owners[name],
            values[:, :, indices[name]],
            fit.truth.get(name),
            location_transform if owners[name].role == "change_point" else AxisTransform(),
        )
        for name in names
    ]


def _plot_chains(scalars: list[_Scalar], type: str, ncol: int | None, ax: Axes | None) -> Figure:
    layers = {
        "combo": (_draw_densities, _draw_traces),
        "dens_overlay": (_draw_densities,),
        "trace": (_draw_traces,),
    }[type]
    scalars_per_row = ncol or max(round((len(scalars) / len(layers) / 2.5) ** 0.5), 1)
    cells = compute_grid_cells(len(scalars) * len(layers), scalars_per_row * len(layers))
    figure, axes = create_panels(cells, (3.2, 1.5), ax)
    for index, (panel, draw_layer) in enumerate(zip(axes, cycle(layers))):
        draw_layer(panel, scalars[index // len(layers)])
    return figure


def _draw_densities(ax: Axes, scalar: _Scalar) -> None:
    limits, transform = compute_bulk_range(scalar.chains), scalar.transform
    for chain, color in zip(scalar.chains, build_palette(len(scalar.chains)), strict=True):
        x, density = estimate_density(chain, limits)
        ax.plot(transform.to_coordinates(x), density, color=color, linewidth=1)
    if scalar.truth is not None:
        ax.axvline(transform.to_coordinates(scalar.truth), **_TRUTH_STYLE)
    transform.configure_axis(ax.xaxis, tick_count=4)
    ax.set(xlabel=escape_text(scalar.name), ylabel="Density", yticks=[])
    ax.set_ylim(bottom=0)


def _draw_traces(ax: Axes, scalar: _Scalar) -> None:
    iterations = np.arange(1, scalar.chains.shape[1] + 1)
    for chain, color in zip(scalar.coordinates, build_palette(len(scalar.chains)), strict=True):
        ax.plot(iterations, chain, color=color, linewidth=0.4, alpha=0.6)
    ax.set(xlabel="Iteration", ylabel=escape_text(scalar.name), xmargin=0)
    AxisTransform(is_integer=True).configure_axis(ax.xaxis, tick_count=4)
    scalar.transform.configure_axis(ax.yaxis, tick_count=4)


def _plot_intervals(
    model: Model, scalars: list[_Scalar], width: float, ax: Axes | None
) -> tuple[Figure, dict[str, Artist]]:
    """Parameters with the same units share a panel. On the user's axes, all do."""
    powers = {term.parameter: term.power for term in model.terms}
    groups: dict[object, list[_Scalar]] = {}
    for scalar in scalars:
        parameter = scalar.parameter
        key = parameter.role, parameter.dpar, parameter.response, powers.get(parameter.name)
        groups.setdefault(scalar.transform if ax else key, []).append(scalar)
    heights = [min(0.22 * len(members), 8) + 0.1 for members in groups.values()]
    cells = compute_grid_cells(len(groups), 1)
    figure, axes = create_panels(cells, (5.5, float(np.mean(heights)) + 0.45), ax)
    if ax is None:
        cast(Any, axes[0].get_gridspec()).set_height_ratios(heights)
    entries: dict[str, Artist] = {
        "Median, 50% interval": Line2D([], [], color=COLORS[0], lw=3, marker="o", ms=6),
        f"{100 * width:g}% interval": Line2D([], [], color=COLORS[0], linewidth=1.2),
    }
    probabilities = 0.5, (1 - width) / 2, (1 + width) / 2, 0.25, 0.75
    for panel, members in zip(axes, groups.values(), strict=True):
        transform, rows = members[0].transform, np.arange(len(members))
        quantiles = np.array([np.quantile(scalar.coordinates, probabilities) for scalar in members])
        intervals = Intervals([scalar.name for scalar in members], *quantiles.T[:3])
        draw_intervals(panel, intervals, marker_area=50)
        panel.hlines(
            rows,
            quantiles[:, 3],
            quantiles[:, 4],
            colors=COLORS[0],
            linewidth=3,
            gid="inner interval",
        )
        truth = np.array([scalar.truth for scalar in members], dtype=float)
        if not np.isnan(truth).all():
            x = transform.to_coordinates(truth)
            (entries["Simulated"],) = panel.plot(x, rows, "x", color=FOREGROUND_COLOR, zorder=4)
        transform.configure_axis(panel.xaxis, tick_count=8)
    return figure, entries


def _plot_pairs(scalars: list[_Scalar], is_binned: bool, ax: Axes | None) -> Figure:
    count = len(scalars)
    if not 2 <= count <= _MAX_PAIRED_PARAMETERS:
        raise McpError(
            f'type="pairs" and "hex" require 2 to {_MAX_PAIRED_PARAMETERS} parameters, not '
            f"{count}. Select them with pars."
        )
    # Row r and column c show parameters r + 1 and c, which gives each pair once.
    cells = [(row, column) for row in range(count - 1) for column in range(row + 1)]
    side_length = max(1.3, 4 / (count - 1))
    figure, axes = create_panels(cells, (side_length, side_length), ax)
    step = math.ceil(scalars[0].chains.size / _MAX_PAIR_POINTS)
    for panel, (row, column) in zip(axes, cells, strict=True):
        pair = scalars[column], scalars[row + 1]
        x, y = (scalar.coordinates.ravel() for scalar in pair)
        is_outer = row == count - 2, column == 0
        for axis, scalar, is_visible in zip(
            (panel.xaxis, panel.yaxis), pair, is_outer, strict=True
        ):
            axis.set_visible(is_visible)
            axis.set_label_text(escape_text(scalar.name))
            scalar.transform.configure_axis(axis, tick_count=6 if count == 2 else 3)
        if is_binned:
            _draw_hexagons(panel, x, y, int(8 * side_length + 4), with_color_bar=count == 2)
        else:
            style: dict[str, Any] = {"ms": 3, "mew": 0, "alpha": 0.25, "rasterized": True}
            panel.plot(x[::step], y[::step], ".", color=COLORS[0], **style)
    return figure


def _draw_hexagons(
    ax: Axes, x: FloatArray, y: FloatArray, bin_count: int, with_color_bar: bool
) -> None:
    scales: dict[str, Any] = {
        f"{name}scale": "log" for name in "xy" if getattr(ax, f"get_{name}scale")() == "log"
    }
    hexagons = ax.hexbin(x, y, gridsize=bin_count, mincnt=1, cmap=_COUNT_COLORMAP, lw=0.2, **scales)
    if with_color_bar:
        ax.figure.colorbar(hexagons, ax=ax, label="Draws")
