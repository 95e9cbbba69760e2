"""From draws of any number of change points to a list of changes.

The most probable count is a poor list: many weak change points each add a little to it. A change
is instead a narrow window of x that holds a change point in most draws.
"""

import bisect
import math
from typing import Any

import numpy as np
import pandas as pd

from pymcp.data.time_axis import Axis
from pymcp.selection.posterior import ChangePointDraws
from pymcp.typing import FloatArray, IntArray

LOCATION_COLUMNS = ("median", "lower", "upper")
_MARGIN_RATIO, _MIN_MARGIN = 2, 3  # how far a change's draws may lie outside its window, in gaps


def find_windows(gaps: IntArray, draws: IntArray, required_count: int) -> list[tuple[int, int]]:
    """Return disjoint ranges of gaps that hold a change point in `required_count` of the draws.

    The narrowest ranges take precedence. The result is in order, and its ranges include both ends.
    """
    order = np.argsort(gaps, kind="stable")
    distinct, starts = np.unique(gaps[order], return_index=True)
    sorted_draws, bounds = draws[order].tolist(), [*starts.tolist(), len(gaps)]
    occupancy, covered_count, stop = [0] * (max(sorted_draws, default=0) + 1), 0, 0
    candidates = []
    for start in range(len(distinct)):
        while covered_count < required_count and stop < len(distinct):
            for draw in sorted_draws[bounds[stop] : bounds[stop + 1]]:
                covered_count += occupancy[draw] == 0
                occupancy[draw] += 1
            stop += 1
        if covered_count < required_count:
            break
        first, last = int(distinct[start]), int(distinct[stop - 1])
        candidates.append((last - first, -covered_count, first, last))
        for draw in sorted_draws[bounds[start] : bounds[start + 1]]:
            occupancy[draw] -= 1
            covered_count -= occupancy[draw] == 0
    windows: list[tuple[int, int]] = []
    for _, _, first, last in sorted(candidates):
        index = bisect.bisect(windows, (last, math.inf))
        if index == 0 or windows[index - 1][1] < first:
            windows.insert(index, (first, last))
    return windows


def _assign_change_points(
    gaps: IntArray, draws: IntArray, windows: list[tuple[int, int]]
) -> list[IntArray]:
    """Return, for each window, the index of the nearest change point of each draw that has one."""
    if not windows:
        return []
    firsts, lasts = np.array(windows).T
    owners = np.searchsorted((lasts[:-1] + firsts[1:]) / 2, gaps)
    distances = np.abs(gaps - (firsts + lasts)[owners] / 2)
    half_widths = (lasts - firsts + 1) / 2
    limits = half_widths + np.maximum(_MARGIN_RATIO * half_widths, _MIN_MARGIN)
    indices = np.flatnonzero(distances <= limits[owners])
    indices = indices[np.lexsort((distances[indices], draws[indices], owners[indices]))]
    is_nearest = np.diff(owners[indices] * (draws.max() + 1) + draws[indices], prepend=-1) != 0
    indices = indices[is_nearest]
    return np.split(indices, np.searchsorted(owners[indices], np.arange(1, len(windows))))


def summarize_changes(
    change_points: ChangePointDraws, edges: FloatArray, min_probability: float, width: float
) -> dict[str, FloatArray]:
    """Return the columns of `find_change_points`, with locations as numbers."""
    gaps, draws = np.searchsorted(edges, change_points.locations), change_points.draw_indices
    draw_count = len(change_points.counts)
    windows = find_windows(gaps, draws, max(math.ceil(min_probability * draw_count - 1e-9), 1))
    members = _assign_change_points(gaps, draws, windows)
    quantities = np.array([change_points.locations, *change_points.effects.values()])
    probabilities = [0.5, (1 - width) / 2, (1 + width) / 2]
    quantiles = np.empty((len(quantities), len(probabilities), len(members)))
    for index, indices in enumerate(members):
        quantiles[..., index] = np.quantile(quantities[:, indices], probabilities, axis=1).T
    columns = dict(zip(LOCATION_COLUMNS, quantiles[0], strict=True))
    columns["prob"] = np.array([len(indices) / draw_count for indices in members])
    for name, values in zip(change_points.effects, quantiles[1:], strict=True):
        columns |= dict(zip((name, f"{name}_lower", f"{name}_upper"), values, strict=True))
    return columns


def tabulate_changes(columns: dict[str, FloatArray], edges: FloatArray, axis: Axis) -> pd.DataFrame:
    table: dict[str, Any] = dict(columns)
    if not axis.is_date and any(v.any() for name, v in columns.items() if name.endswith("jump")):
        # The data cannot locate a jump within a gap, so its interval runs between observed x.
        table["lower"] = edges[np.maximum(np.searchsorted(edges, table["lower"], "right") - 1, 0)]
        table["upper"] = edges[np.minimum(np.searchsorted(edges, table["upper"]), len(edges) - 1)]
    table |= {name: axis.to_own_type(table[name]) for name in LOCATION_COLUMNS}
    return pd.DataFrame(table, pd.RangeIndex(1, len(columns["prob"]) + 1, name="change"))


def compute_bin_probabilities(change_points: ChangePointDraws, edges: FloatArray) -> FloatArray:
    """Return the fraction of draws with a change point in each interval between `edges`."""
    bins = np.searchsorted(edges, change_points.locations)
    is_new = np.diff(change_points.draw_indices * (len(edges) + 1) + bins, prepend=-1) != 0
    return np.bincount(bins[is_new], minlength=len(edges) + 1)[1:-1] / len(change_points.counts)
