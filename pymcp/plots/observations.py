"""Draw the observed response."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from pymcp.families.additions import LEFT_CENSORED, RIGHT_CENSORED, UNCENSORED
from pymcp.families.links import LINKS
from pymcp.plots.style import FOREGROUND_COLOR
from pymcp.results.state import FitState
from pymcp.typing import FloatArray
from pymcp.validation import check_choice

MAX_VECTOR_POINTS = 10_000  # beyond it, points are rasterized and have one size

# A triangle points toward the unobserved value.
_CENSORING_STYLES = {LEFT_CENSORED: ("v", "Left-censored"), RIGHT_CENSORED: ("^", "Right-censored")}


def compute_observed_values(fit: FitState, rate: bool, scale: str = "response") -> FloatArray:
    check_choice("rate", rate, (False, True))
    model = fit.model
    rates = model.rows.response / model.rows.get_addition("trials")
    if scale == "linear":
        return LINKS[model.links["mu"]].forward(model.family.transform(rates))
    return rates if rate else model.rows.response


def format_response_label(fit: FitState, rate: bool, scale: str = "response") -> str:
    response, trials = fit.compiled.response_col, fit.compiled.trials_col
    label = f"{response} / {trials}" if trials and (rate or scale == "linear") else response
    if scale == "response":
        return label
    link = "log" if fit.model.family.name == "lognormal" else fit.model.links["mu"]
    return label if link == "identity" else f"{link}({label})"


def compute_sparseness(ax: Axes, point_count: int) -> float:
    """Return a value that falls from 1 toward 0 as `point_count` crowds the figure."""
    square_inches = np.prod(ax.figure.bbox.size) / ax.figure.dpi**2
    return min(1.0, float(10 * square_inches / max(point_count, 1)))


def draw_points(
    ax: Axes,
    x: FloatArray,
    y: FloatArray,
    total_count: int,
    colors: Sequence[str] | None = None,
    weights: FloatArray | None = None,
    censoring: FloatArray | None = None,
) -> dict[str, Artist]:
    """Draw points with areas proportional to `weights`, and return their legend entries.

    Points shrink and fade with the figure's `total_count`. An infinite y, as a link function
    gives for a count of 0, is drawn at the edge of the panel.
    """
    sparseness, is_dense = compute_sparseness(ax, total_count), total_count > MAX_VECTOR_POINTS
    areas = np.full(len(x), max(14 * sparseness**0.5, 0.6))
    if weights is not None and not is_dense:
        areas *= np.clip(weights, 0.15, 10)
    # Curves must be visible on top of a solid cloud of points.
    names, codes = np.unique(colors or ["darkgray" if is_dense else FOREGROUND_COLOR], False, True)
    rgba = to_rgba_array(names, max(0.7 * sparseness**0.25, 0.2))
    style: dict[str, Any] = {"rasterized": is_dense, "zorder": 0 if is_dense else 2}
    censoring = np.full(len(x), UNCENSORED) if censoring is None else censoring
    entries: dict[str, Artist] = {}
    for code in np.unique(censoring):
        rows = np.flatnonzero((censoring == code) & np.isfinite(y))
        color = rgba[codes[rows]] if len(names) > 1 else rgba
        area = areas[:1] if is_dense else areas[rows]
        if code == UNCENSORED:
            ax.scatter(x[rows], y[rows], area, color=color, linewidth=0, gid="data", **style)
            continue
        marker, label = _CENSORING_STYLES[code]
        outline: dict[str, Any] = {"marker": marker, "facecolor": "none", "edgecolor": color}
        ax.scatter(x[rows], y[rows], 1.6 * area, lw=0.8, gid=label.lower(), **outline, **style)
        entries[label] = _create_marker(marker)
    for sign, marker in ((-1, "2"), (1, "1")):
        if (is_infinite := y == sign * np.inf).any():
            edge = _create_marker(marker)
            edge.set(transform=ax.get_xaxis_transform(), gid="infinite", rasterized=is_dense)
            edge.set_data(x[is_infinite], np.full(is_infinite.sum(), 0.5 + 0.485 * sign))
            ax.add_artist(edge)
            entries[f"Observed at {'+' if sign > 0 else '-'}∞"] = _create_marker(marker)
    return entries


def _create_marker(marker: str) -> Line2D:
    return Line2D([], [], color=FOREGROUND_COLOR, marker=marker, ms=5, mfc="none", ls="none")
