"""Overlay the distribution of the observed response on those of replicated data sets."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from pymcp.families.support import Support
from pymcp.plots.axes import share_limits
from pymcp.plots.kde import compute_bandwidth, estimate_density
from pymcp.plots.style import COLORS, FOREGROUND_COLOR
from pymcp.typing import FloatArray, IntArray

REPLICATE_COLOR = COLORS[5]

_MAX_TABULATED_RANGE = 60  # a wider range of counts is smoothed
_MAX_ECDF_STEPS = 500


def draw_overlays(
    panels: Mapping[Axes, IntArray],
    is_cumulative: bool,
    observed: FloatArray,
    replicates: FloatArray,
    support: Support,
    tick_count: int,
) -> str:
    """Draw a curve for `observed` and for each row of `replicates`, and return the y label."""
    all_rows = np.concatenate(list(panels.values()))
    # The view holds all observations and the bulk of most replicates, however heavy their tails.
    minima, maxima = np.quantile(replicates[:, all_rows], [0.001, 0.999], axis=1, method="nearest")
    lower = min(np.quantile(minima, 0.25, method="lower"), observed[all_rows].min())
    upper = max(np.quantile(maxima, 0.75, method="lower"), observed[all_rows].max())
    upper = upper if np.isfinite(upper) else observed[all_rows].max()
    is_tabulated = support.is_discrete and upper - lower <= _MAX_TABULATED_RANGE
    is_tabulated = is_tabulated and not is_cumulative
    if not (is_cumulative or is_tabulated):
        padding = 3 * compute_bandwidth(observed[all_rows])
        lower = max(lower - padding, support.lower - 0.5 * support.is_discrete)
        upper = min(upper + padding, support.upper)
    for ax, rows in panels.items():
        ax.xaxis.set_major_locator(
            MaxNLocator(tick_count, steps=[1, 2, 5, 10], integer=support.is_discrete)
        )
        if not len(rows):
            continue
        compute_curve: Callable[[FloatArray], tuple[FloatArray, FloatArray]] = _compute_ecdf
        if is_tabulated:
            compute_curve = partial(_tabulate_counts, counts=np.arange(lower, upper + 1))
        elif not is_cumulative:
            # With one bandwidth, the differences between the curves are those of the data sets.
            bandwidth = max(compute_bandwidth(observed[rows]), 1.0 * support.is_discrete)
            compute_curve = partial(estimate_density, limits=(lower, upper), bandwidth=bandwidth)
        lines = [np.column_stack(compute_curve(values)) for values in replicates[:, rows]]
        collection = LineCollection(lines, color=REPLICATE_COLOR, lw=0.7, alpha=0.5)
        collection.set_gid("replicated")
        ax.add_collection(collection, autolim=False)
        points = np.concatenate(lines)
        ax.update_datalim(np.column_stack([np.clip(points[:, 0], lower, upper), points[:, 1]]))
        x, y = compute_curve(observed[rows])
        marker = "o" if is_tabulated else ""
        ax.plot(x, y, color=FOREGROUND_COLOR, linewidth=1.8, marker=marker, ms=4, gid="data")
    share_limits(list(panels), x_margin=0.03)
    for ax in panels:
        ax.set_ylim(bottom=0)
    if is_cumulative:
        return "Cumulative proportion"
    return "Proportion" if is_tabulated else "Density"


def _tabulate_counts(values: FloatArray, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    edges = np.append(counts, counts[-1] + 1) - 0.5
    return counts, np.histogram(values, edges)[0] / len(values)


def _compute_ecdf(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    ranks = np.unique(np.linspace(0, len(values) - 1, _MAX_ECDF_STEPS).round().astype(int))
    proportions = np.r_[0, (ranks + 1) / len(values)]
    return np.repeat(np.sort(values)[ranks], 2), np.repeat(proportions, 2)[1:-1]
