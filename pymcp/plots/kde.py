"""Kernel density estimates that preserve narrow modes and hard edges."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from pymcp.typing import FloatArray

_TAIL_FRACTION = 0.001  # omitted on each side, so that outliers do not put all else in one bin
_NORMAL_QUARTER_LENGTH = 0.637  # of the shortest interval with a quarter of a standard normal
_MAX_BINS = 2000


def compute_bandwidth(values: FloatArray) -> float:
    """Silverman's rule, capped by the densest quarter: the SD alone would merge separate modes."""
    ordered, count = np.sort(values), max(len(values) // 4, 1)
    quarter_length = np.min(ordered[count:] - ordered[:-count], initial=np.inf)
    scale = min(2 * quarter_length / _NORMAL_QUARTER_LENGTH or np.inf, np.std(ordered - ordered[0]))
    return float(0.9 * scale * len(values) ** -0.2)


def compute_bulk_range(values: FloatArray) -> tuple[float, float]:
    """Return the range of all but the most extreme finite values."""
    probabilities = [_TAIL_FRACTION, 1 - _TAIL_FRACTION]
    lower, upper = np.quantile(values[np.isfinite(values)], probabilities, method="nearest")
    return lower, upper


def estimate_density(
    values: FloatArray, limits: tuple[float, float] | None = None, bandwidth: float | None = None
) -> tuple[FloatArray, FloatArray]:
    """Return the points and heights of a Gaussian kernel estimate, reflected at `limits`.

    `limits` defaults to `compute_bulk_range`. Equal limits give a spike of height 1.
    """
    finite = values[np.isfinite(values)]
    lower, upper = limits or compute_bulk_range(finite)
    if lower == upper:
        return np.full(3, lower), np.array([0.0, 1.0, 0.0])
    span = upper - lower
    relative_bandwidth = max((bandwidth or compute_bandwidth(finite)) / span, 1 / _MAX_BINS)
    bin_count = int(np.clip(4 / relative_bandwidth, 100, _MAX_BINS))
    counts, edges = np.histogram((finite - lower) / span, bin_count, (0.0, 1.0))
    sigma = min(relative_bandwidth, 1) * bin_count
    smoothed = gaussian_filter1d(counts.astype(float), sigma, mode="reflect")
    return lower + span * (edges[:-1] + edges[1:]) / 2, smoothed * bin_count / (span * len(values))
