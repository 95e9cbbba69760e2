"""The separate modes of a change point's draws."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pymcp.typing import FloatArray

_BIN_COUNT = 512
_MIN_PROBABILITY = 0.025
_MAX_VALLEY_RATIO = 0.25  # of the density between two modes, to the lower of their peaks
# The bandwidth: a fraction of the SD, but wide enough to smooth a jump's steps between observed x.
_BANDWIDTH_PER_SD, _BANDWIDTH_PER_GAP = 0.15, 0.75


@dataclass(frozen=True)
class Mode:
    """The draws between two valleys: their median, shortest interval and fraction of all draws."""

    median: float
    lower: float
    upper: float
    probability: float


def find_modes(draws: FloatArray, width: float, x: FloatArray) -> list[Mode]:
    """Split `draws` at deep valleys of their density. `x` holds the distinct observed values."""
    ordered = np.sort(draws)
    cuts = np.searchsorted(ordered, _find_valleys(ordered, x))
    return [
        Mode(float(np.median(part)), *_find_shortest_interval(part, width), len(part) / len(draws))
        for part in np.split(ordered, cuts)
    ]


def _find_valleys(ordered: FloatArray, x: FloatArray) -> FloatArray:
    if not ordered[0] < ordered[-1]:
        return np.empty(0)
    counts, edges = np.histogram(ordered, _BIN_COUNT)
    gap_indices = np.searchsorted(x, ordered).clip(1, len(x) - 1)
    gap = np.median(x[gap_indices] - x[gap_indices - 1])
    bandwidth = max(_BANDWIDTH_PER_SD * ordered.std(), _BANDWIDTH_PER_GAP * gap)
    kernel = np.exp(
        -0.5 * (np.arange(1 - _BIN_COUNT, _BIN_COUNT) * (edges[1] - edges[0]) / bandwidth) ** 2
    )
    density = np.convolve(kernel, counts, "valid")
    is_minimum = (density[1:-1] <= density[:-2]) & (density[1:-1] < density[2:])
    bounds = [0, *(np.flatnonzero(is_minimum) + 1).tolist(), _BIN_COUNT]
    while len(bounds) > 2:
        peaks = np.array([density[start:stop].max() for start, stop in pairwise(bounds)])
        masses = np.add.reduceat(counts, bounds[:-1]) / len(ordered)
        valleys = density[bounds[1:-1]]
        ratios = valleys / np.maximum(np.minimum(peaks[:-1], peaks[1:]), np.finfo(float).tiny)
        if ratios.max() > _MAX_VALLEY_RATIO:
            del bounds[1 + int(ratios.argmax())]
        elif masses.min() < _MIN_PROBABILITY:  # joins the neighbor behind the shallower valley
            index = int(masses.argmin())
            left, right = np.r_[-np.inf, valleys, -np.inf][index : index + 2]
            del bounds[index + int(right > left)]
        else:
            break
    return edges[bounds[1:-1]]


def _find_shortest_interval(ordered: FloatArray, width: float) -> tuple[float, float]:
    span = min(int(width * len(ordered)), len(ordered) - 1)
    start = int(np.argmin(ordered[span:] - ordered[: len(ordered) - span]))
    return float(ordered[start]), float(ordered[start + span])
