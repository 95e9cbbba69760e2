"""Plots of a `Selection`: the averaged curve, where it changes, and how often."""

from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.plots.axes import AxisTransform
from pymcp.plots.observations import compute_observed_values, draw_points, format_response_label
from pymcp.plots.style import COLORS, FOREGROUND_COLOR, add_legend, create_panels, escape_text
from pymcp.results.state import FitState
from pymcp.typing import FloatArray

_CURVE_COLOR, _CHANGE_COLOR = COLORS[:2]
_CURVE_HEIGHT, _STRIP_HEIGHT = 2.8, 1.1  # in inches
_MAX_COUNT_FROM_ZERO = 20  # beyond it, the axis of counts spans only those with any probability
_MAX_VECTOR_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class SelectionPlot:
    """What `plot_selection` draws. Locations are numbers on the model's axis.

    Attributes:
        curves: The mean, SD, lower and upper end for each response's rows in turn.
        changes: The columns `median`, `lower` and `upper` of the found changes.
    """

    compiled: CompiledModel
    curves: FloatArray
    changes: dict[str, FloatArray]
    bin_edges: FloatArray
    bin_probabilities: FloatArray
    count_probabilities: FloatArray
    count_priors: FloatArray


def plot_counts(posterior: FloatArray, prior: FloatArray, ax: Axes) -> Figure:
    figure, (panel,) = create_panels([(0, 0)], (5.0, 3.2), ax)
    _draw_counts(figure, panel, posterior, prior)
    return figure


def plot_selection(contents: SelectionPlot) -> Figure:
    compiled = contents.compiled
    views, x = compiled.split_responses(), compiled.model.rows.x
    heights = [*[_CURVE_HEIGHT] * len(views), _STRIP_HEIGHT, _STRIP_HEIGHT]
    # The counts are the figure's first axes, as in the plot on a user's axes.
    cells = [(row, 0) for row in (len(views) + 1, *range(len(views) + 1))]
    size = 6.4, (sum(heights) + 1.2) / len(heights)
    figure, (count_panel, *curve_panels, strip) = create_panels(cells, size)
    strip.get_gridspec().set_height_ratios(heights)  # type: ignore[union-attr]
    _draw_counts(figure, count_panel, contents.count_probabilities, contents.count_priors)

    transform, entries = AxisTransform.from_axis(compiled.axis, x), dict[str, Artist]()
    changes = [transform.to_coordinates(contents.changes[n]) for n in ("median", "lower", "upper")]
    for panel, view, curves in zip(
        curve_panels, views, np.split(contents.curves, len(views)), strict=True
    ):
        entries |= _draw_response(panel, FitState(view), transform.to_coordinates(x), curves)
        entries |= _draw_changes(panel, *changes)
        panel.sharex(strip)
        panel.tick_params(labelbottom=False)
    edges = transform.to_coordinates(contents.bin_edges)
    strip.stairs(
        contents.bin_probabilities, edges, fill=True, fc=_CHANGE_COLOR, ec=_CHANGE_COLOR, lw=0.8
    )
    strip.set(xlabel=escape_text(compiled.par_x), ylabel="P(change)", ylim=(0, 1))
    transform.configure_axis(strip.xaxis, 8)
    strip.margins(x=0.02)
    figure.align_ylabels()
    add_legend(figure, entries)
    return figure


def _draw_response(ax: Axes, fit: FitState, x: FloatArray, curves: FloatArray) -> dict[str, Artist]:
    censoring = fit.model.rows.additions.get("cens")
    entries = draw_points(ax, x, compute_observed_values(fit, True), len(x), censoring=censoring)
    order, is_dense = np.argsort(x, kind="stable"), len(x) > _MAX_VECTOR_ROWS
    mean, _, lower, upper = curves[order].T
    (line,) = ax.plot(x[order], mean, color=_CURVE_COLOR, linewidth=1.6, zorder=3)
    ax.set_ylim(ax.get_ylim())  # under a random walk, the band can be far wider than the data
    band = ax.fill_between(
        x[order], lower, upper, color=_CURVE_COLOR, alpha=0.25, linewidth=0, rasterized=is_dense
    )
    ax.set_ylabel(escape_text(format_response_label(fit, True)))
    return entries | {"Mean": line, "95% interval": band}


def _draw_changes(
    ax: Axes, medians: FloatArray, lowers: FloatArray, uppers: FloatArray
) -> dict[str, Artist]:
    for lower, upper in zip(lowers, uppers, strict=True):
        ax.axvspan(lower, upper, color=_CHANGE_COLOR, alpha=0.15, linewidth=0, zorder=0)
    lines = [ax.axvline(median, color=_CHANGE_COLOR, linewidth=1, zorder=1) for median in medians]
    return {"Change": lines[0]} if lines else {}


def _draw_counts(figure: Figure, ax: Axes, posterior: FloatArray, prior: FloatArray) -> None:
    counts = np.arange(len(posterior))
    if len(counts) > _MAX_COUNT_FROM_ZERO:
        counts = counts[max(np.flatnonzero(posterior)[0] - 1, 0) :]
    bars = ax.bar(counts, posterior[counts], width=0.7, color=_CURVE_COLOR)
    marks = ax.hlines(prior[counts], counts - 0.45, counts + 0.45, FOREGROUND_COLOR, "dashed")
    ax.set(xlabel="Number of change points", ylabel="Probability", ylim=(0, 1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(figure, {"Posterior": bars[0], "Prior": marks}, ax)
