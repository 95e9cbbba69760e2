"""Plots of a simulation study: power curves, and performance by parameter."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pymcp.errors import McpError
from pymcp.plots.style import (
    COLORS,
    FOREGROUND_COLOR,
    MAX_PANELS,
    add_legend,
    build_palette,
    compute_grid_cells,
    create_panels,
    escape_text,
)
from pymcp.validation import check_name

_MEASURE_LABELS = ("Bias", "RMSE and posterior SD", "Coverage", "Power")
_MARKERS = "osD^vPX*"  # so that curves stay distinct in grayscale
_TARGET_POWER = 0.8
_MAX_GRID_TICKS = 8
_MAX_POWER_COLUMNS = 3
_CHARACTER_WIDTH = 0.075  # approximate, in inches
_MAX_TITLE_WIDTH = 40  # in characters
_REFERENCE_STYLE: dict[str, Any] = {"color": FOREGROUND_COLOR, "lw": 0.8, "ls": "dashed"}


def select_parameters(table: pd.DataFrame, pars: str | Sequence[str] | None) -> pd.DataFrame:
    """Return the rows of `pars`; by default, those with a true value if there are any."""
    if pars is None:
        has_truth = table["truth"].notna()
        return table[has_truth] if has_truth.any() else table
    names = [pars] if isinstance(pars, str) else list(pars)
    if not names:
        raise McpError("pars is empty. Name a parameter, or omit pars.")
    for name in names:
        check_name("parameter", name, table.index.unique())
    return table.loc[names]


def plot_power(table: pd.DataFrame, grid_keys: list[str]) -> Figure:
    """Draw a panel per index value of `table`, with power along the first key of the grid.

    Each model and combination of the other keys has a curve. Without a grid, models are along x.
    """
    table = table[table["power"].notna()]
    if table.empty:
        raise McpError("These parameters have no power: zero is no null value for them.")
    x_key, *curve_keys = [*grid_keys, "model"]
    curve_keys = _select_varying_keys(table, curve_keys)
    is_numeric = bool(grid_keys) and table[x_key].dtype.kind in "iuf"
    x_codes, x_labels = pd.factorize(table[x_key].map(_format_value))
    x = table[x_key].to_numpy(float) if is_numeric else x_codes.astype(float)
    curve_codes, curve_labels = pd.factorize(_format_row_labels(table, curve_keys, has_names=False))
    colors, titles = build_palette(len(curve_labels)), list(table.index.unique())
    _check_panel_count(len(titles))
    cells = compute_grid_cells(len(titles), min(len(titles), _MAX_POWER_COLUMNS))
    figure, axes = create_panels(cells, (4.4, 3.0) if len(titles) == 1 else (3.0, 2.6))
    entries: dict[str, Artist] = {}
    for ax, title in zip(axes, titles, strict=True):
        ax.axhline(_TARGET_POWER, **_REFERENCE_STYLE)
        for code, (label, color) in enumerate(zip(curve_labels, colors, strict=True)):
            indices = np.flatnonzero((table.index == title) & (curve_codes == code))
            indices = indices[np.argsort(x[indices], kind="stable")]
            rows = table.iloc[indices]
            style: dict[str, Any] = {"color": color, "marker": _MARKERS[code % len(_MARKERS)]}
            if is_numeric and len(x_labels) > 1:
                bounds = rows["power_lower"], rows["power_upper"]
                ax.fill_between(x[indices], *bounds, color=color, alpha=0.15, linewidth=0)
                (line,) = ax.plot(x[indices], rows["power"], ms=4, clip_on=False, **style)
            else:
                offset = 0.5 * ((code + 0.5) / len(colors) - 0.5)
                errors = _compute_error_bars(rows, "power")
                bars = ax.errorbar(x[indices] + offset, rows["power"], errors, ls="", ms=4, **style)
                line = bars.lines[0]
                ax.set_xlim(x.min() - 0.5, x.max() + 0.5)
            entries[label] = line
        ax.set(xlabel=escape_text(_format_key(x_key)), ylabel="Power", ylim=(0, 1.02))
        ax.set_title(escape_text(textwrap.fill(title, _MAX_TITLE_WIDTH)), fontsize="medium")
        if not is_numeric:
            ax.set_xticks(range(len(x_labels)), list(map(escape_text, x_labels)))
        elif len(x_labels) <= _MAX_GRID_TICKS and _is_evenly_spread(np.unique(x)):
            ax.set_xticks(np.unique(x), list(map(_format_value, np.unique(x))))
        else:
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=bool((x == np.rint(x)).all())))
    if curve_keys:
        add_legend(figure, entries, title=", ".join(map(_format_key, curve_keys)))
    return figure


def _is_evenly_spread(ticks: np.ndarray) -> bool:
    """Return whether the labels of the sorted `ticks` have room."""
    return len(ticks) == 1 or np.diff(ticks).min() >= np.ptp(ticks) / (2 * _MAX_GRID_TICKS)


def plot_performance(table: pd.DataFrame, grid_keys: list[str], width: float) -> Figure:
    """Draw a row of panels per parameter, with a point per model and grid point."""
    keys = _select_varying_keys(table, ["model", *grid_keys]) or ["model"]
    labels = _format_row_labels(table, keys, has_names=True)
    # Models may name one quantity differently. With one parameter each, they share a row.
    is_shared = labels.is_unique and table.index.nunique() > 1
    if is_shared:
        labels += ": " + table.index.to_numpy()
    table = table.assign(label=labels.to_numpy())
    blocks = [table] if is_shared else [rows for _, rows in table.groupby(level=0, sort=False)]
    column_count = len(_MEASURE_LABELS)
    _check_panel_count(column_count * len(blocks))
    cells = compute_grid_cells(column_count * len(blocks), column_count)
    figure, axes = create_panels(cells, (2.2, 0.8 + 0.25 * max(map(len, blocks))))
    figure.set_figwidth(figure.get_figwidth() + _CHARACTER_WIDTH * max(map(len, labels)))
    for index, block in enumerate(blocks):
        row = axes[column_count * index : column_count * (index + 1)]
        bias, precision, coverage, power = row
        bias.axvline(0, **_REFERENCE_STYLE)
        coverage.axvline(width, **_REFERENCE_STYLE)
        _draw_measure(bias, block, "bias")
        entries = {
            "RMSE": _draw_measure(precision, block, "rmse", -0.12, COLORS[1], "s"),
            "Posterior SD": _draw_measure(precision, block, "sd", 0.12, COLORS[2], "D"),
        }
        _draw_measure(coverage, block, "coverage")
        _draw_measure(power, block, "power")
        coverage.set_xlim(max(coverage.get_xlim()[0], 0), 1)
        power.set_xlim(0, 1)
        for ax, label in zip(row, _MEASURE_LABELS, strict=True):
            ax.set(ylim=(len(block) - 0.5, -0.5), yticks=[], xlabel=label)
            ax.locator_params(axis="x", nbins=3)
        power.set_visible(bool(block["power"].notna().any()))
        bias.set_yticks(range(len(block)), list(map(escape_text, block["label"])))
        if not is_shared:
            bias.set_title(escape_text(block.index[0]), loc="left", fontsize="medium")
    add_legend(figure, entries)
    return figure


def _check_panel_count(panel_count: int) -> None:
    if panel_count > MAX_PANELS:
        raise McpError(
            f"The plot has {panel_count:,} panels, and the limit is {MAX_PANELS}. Select "
            "parameters with pars."
        )


def _draw_measure(
    ax: Axes,
    block: pd.DataFrame,
    measure: str,
    offset: float = 0.0,
    color: str = COLORS[0],
    marker: str = "o",
) -> Artist:
    y, errors = np.arange(len(block)) + offset, _compute_error_bars(block, measure)
    bars = ax.errorbar(block[measure], y, xerr=errors, fmt=marker, color=color, ms=4)
    bars.lines[0].set_clip_on(False)
    return bars.lines[0]


def _compute_error_bars(rows: pd.DataFrame, measure: str) -> np.ndarray:
    """Return the distances to the ends of a 95% interval: Wilson's for a fraction."""
    if f"{measure}_lower" in rows:
        bounds = rows[[f"{measure}_lower", f"{measure}_upper"]].to_numpy(float).T
        return np.abs(bounds - rows[measure].to_numpy(float))
    return 1.96 * rows[f"{measure}_mcse"].to_numpy(float)


def _select_varying_keys(table: pd.DataFrame, keys: list[str]) -> list[str]:
    return [key for key in keys if table[key].map(str).nunique() > 1]


def _format_row_labels(table: pd.DataFrame, keys: list[str], has_names: bool) -> pd.Series:
    """Return a label per row: "step, Subject count = 20", or without names "step, 20"."""
    prefixes = [f"{_format_key(key)} = " if has_names and key != "model" else "" for key in keys]
    return pd.Series(
        [
            ", ".join(p + _format_value(value) for p, value in zip(prefixes, row, strict=True))
            for row in table[keys].astype(object).to_numpy()
        ]
    )


def _format_key(key: str) -> str:
    return key[:1].upper() + key[1:].replace("_", " ") if len(key) > 1 else key


def _format_value(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
