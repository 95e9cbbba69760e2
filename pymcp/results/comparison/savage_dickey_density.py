"""The density of a sample at zero, with its Monte Carlo error."""

from typing import NamedTuple

import numpy as np
from scipy import special

from pymcp.typing import FloatArray

# A bandwidth is the distance from zero within which such a fraction of the draws lies.
BANDWIDTH_FRACTIONS = (0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.5)
MAX_INITIAL_FRACTION = 0.16  # at the narrowest usable bandwidth, whose bias cannot be checked
MAX_LOG_ERROR = 0.1
MIN_NEIGHBOR_COUNT = 50
MAX_HISTOGRAM_DISCREPANCY = 0.35  # on the log scale: 2.5 standard errors of that count
BATCH_COUNT = 40
MAX_Z_SCORE = 12.0


class LogEstimate(NamedTuple):
    """The log of a positive quantity, and the Monte Carlo standard error of that log."""

    value: float
    error: float


def estimate_log_mean(draws: FloatArray) -> LogEstimate:
    """Return the log mean of non-negative draws."""
    mean = draws.mean()
    if mean == 0:
        return LogEstimate(-np.inf, np.inf)
    return LogEstimate(float(np.log(mean)), _compute_sum_error(draws / draws.sum()))


def estimate_log_density(draws: FloatArray, lower: float, upper: float) -> LogEstimate | None:
    """Estimate the log density at zero, given that it is smooth from `lower` to `upper`.

    The bandwidth is the widest whose estimate lies within two standard errors of all narrower ones
    (Lepski's method). Returns None if too few draws are near zero.
    """
    distances = np.sort(np.abs(draws[(draws >= lower) & (draws <= upper)]))
    if len(distances) < 2 * MIN_NEIGHBOR_COUNT or not distances[0] < distances[-1]:
        return None
    counts = np.multiply(BANDWIDTH_FRACTIONS, len(draws)).astype(int)
    counts = np.unique(counts.clip(MIN_NEIGHBOR_COUNT, len(distances) - 1))
    min_value, max_value, accepted = -np.inf, np.inf, None
    for count in counts:
        if accepted is None and count > MAX_INITIAL_FRACTION * len(draws):
            break
        estimate = _fit_local_likelihood(draws, lower, upper, float(distances[count]))
        if accepted is None and not estimate.error <= MAX_LOG_ERROR:
            continue
        if not min_value <= estimate.value <= max_value:
            break
        min_value = max(min_value, estimate.value - 2 * estimate.error)
        max_value = min(max_value, estimate.value + 2 * estimate.error)
        accepted = estimate
    # A trough narrower than the bandwidth shows as too few draws right beside zero.
    radius = distances[MIN_NEIGHBOR_COUNT]
    bin_width = min(radius, max(upper, 0)) - max(-radius, min(lower, 0))
    log_histogram = np.log(MIN_NEIGHBOR_COUNT / len(draws) / bin_width)
    if accepted is None or abs(accepted.value - log_histogram) > MAX_HISTOGRAM_DISCREPANCY:
        return None
    return accepted


def _compute_sum_error(addends: FloatArray) -> float:
    """Return the standard error of a sum over autocorrelated draws, by batch means."""
    batches = np.arange(len(addends)) * BATCH_COUNT // len(addends)
    batch_sums = np.bincount(batches, addends - addends.mean(), BATCH_COUNT)
    return float(np.std(batch_sums, ddof=1) * np.sqrt(BATCH_COUNT))


def _fit_local_likelihood(
    draws: FloatArray, lower: float, upper: float, bandwidth: float
) -> LogEstimate:
    """Return a local likelihood estimate (Loader 1996) with a quadratic log density.

    It has no smoothing bias for a normal or truncated normal density, even at a bound. The density
    times a Gaussian kernel is then a truncated normal, so that is fitted to the weighted draws.
    """
    from scipy.optimize import minimize

    kernel = np.exp(-0.5 * (draws / bandwidth) ** 2) * ((draws >= lower) & (draws <= upper))
    mean = np.average(draws, weights=kernel)
    sd = np.sqrt(np.average((draws - mean) ** 2, weights=kernel))
    z_bounds = (np.array([min(lower, 0), max(upper, 0)]) - mean) / sd
    start, end = z_bounds.clip(-MAX_Z_SCORE, MAX_Z_SCORE)
    edges = np.linspace(start, end, 2001)
    midpoints = (edges[1:] + edges[:-1]) / 2
    powers = np.stack([midpoints, midpoints**2])

    def compute_log_normalizer(coefficients: FloatArray) -> float:
        return float(np.logaddexp.reduce(coefficients @ powers) + np.log(edges[1] - edges[0]))

    def compute_loss(coefficients: FloatArray) -> tuple[float, FloatArray]:
        moments = powers @ special.softmax(coefficients @ powers)
        return compute_log_normalizer(coefficients) - coefficients[1], moments - [0, 1]

    # A positive curvature would put more mass at an open end than among the draws.
    max_curvature = 0.0 if MAX_Z_SCORE in (-start, end) else None
    bounds = [(None, None), (None, max_curvature)]
    coefficients = minimize(compute_loss, [0.0, -0.5], jac=True, bounds=bounds).x
    basis = np.vander((np.append(0.0, draws) - mean) / sd, 3, increasing=True)
    basis_at_zero, weighted_basis = basis[0], basis[1:] * kernel[:, None]
    influences = weighted_basis @ np.linalg.lstsq(basis[1:].T @ weighted_basis, basis_at_zero)[0]
    log_density = np.log(kernel.mean() / sd) + coefficients @ basis_at_zero[1:]
    return LogEstimate(
        float(log_density - compute_log_normalizer(coefficients)), _compute_sum_error(influences)
    )
