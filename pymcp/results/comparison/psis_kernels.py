"""The passes of Pareto-smoothed importance sampling that visit every draw or every grid point."""

import math

import numpy as np

from pymcp.numerics.elementary import exp, log
from pymcp.numerics.numba_compat import entry_point, inline, kernel, reduction
from pymcp.results.prediction.order_statistics import compute_moments, select_smallest
from pymcp.typing import FloatArray

_SERIES_RADIUS = 0.5  # within it, these series are exact to 1e-15
_COSH_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -2))
_SINH_SERIES = tuple(1 / math.factorial(k) for k in range(13, 0, -2))


@inline
def _compute_exp_pair(x: float, is_small: bool) -> tuple[float, float]:
    """Return `exp(x)` and `exp(-x)`. `is_small` promises that x is within `_SERIES_RADIUS`."""
    if not is_small:
        return exp(x), 1 / exp(x)
    cosh, sinh = 0.0, 0.0
    for coefficient in _COSH_SERIES:
        cosh = cosh * (x * x) + coefficient
    for coefficient in _SINH_SERIES:
        sinh = sinh * (x * x) + coefficient
    return cosh + sinh * x, cosh - sinh * x


@reduction
def _sum_exponentials(values: FloatArray, mean: float, cutoff: float) -> tuple[float, float, int]:
    """Return the log mean likelihood, and the sum and count of the ratios above `cutoff`."""
    distant_count = 0
    for j in range(len(values)):
        distant_count += abs(values[j] - mean) > _SERIES_RADIUS
    is_narrow = distant_count == 0  # the usual case with many rows
    center, likelihood_sum, ratio_sum, count = mean if is_narrow else cutoff, 0.0, 0.0, 0
    for j in range(len(values)):
        likelihood, ratio = _compute_exp_pair(values[j] - center, is_narrow)
        likelihood_sum += likelihood
        ratio_sum += ratio if values[j] > cutoff else 0.0
        count += values[j] > cutoff
    log_mean = center + math.log(likelihood_sum / len(values))
    return log_mean, ratio_sum * math.exp(cutoff - center), count


@entry_point
def reduce_draws(
    log_likelihoods: FloatArray,
    flags: np.ndarray,
    candidates: FloatArray,
    tails: FloatArray,
    variances: FloatArray,
    log_densities: FloatArray,
    body_sums: FloatArray,
) -> None:
    """Fill the fields of a `DrawReduction` for each finite row of draws.

    `flags` and `candidates` come from `allocate_buffers`. `tails` stays unsorted, and a log density
    may overflow to infinity.
    """
    draw_count, selected_count, z_score = log_likelihoods.shape[1], tails.shape[1], -2.0
    for row in range(len(log_likelihoods)):
        values = log_likelihoods[row]
        mean, sd = moments = compute_moments(values)
        if not math.isfinite(mean + sd):
            continue
        cutoff = mean
        if selected_count:
            select_smallest(values, selected_count, moments, z_score, flags, candidates)
            for j in range(selected_count):
                tails[row, j] = candidates[j]
            cutoff = candidates[selected_count - 1]
            z_score = (cutoff - mean) / sd if sd > 0 else z_score
        log_densities[row], ratio_sum, above_count = _sum_exponentials(values, mean, cutoff)
        tie_count = draw_count - (selected_count - 1) - above_count
        variances[row], body_sums[row] = sd * sd, ratio_sum + tie_count


@kernel
def _sum_log_factors(
    thetas: FloatArray, excesses: FloatArray, products: FloatArray, output: FloatArray
) -> None:
    """Sum log(1 - theta * excess) over `excesses`, taking one logarithm per batch of factors."""
    is_moderate = abs(thetas[0]) * excesses[-1] < 1e9  # the first theta is the most negative
    batch_length = 32 if is_moderate else 1
    for start in range(0, len(excesses), batch_length):
        for k in range(len(thetas)):
            products[k] = 1.0
        for j in range(start, min(start + batch_length, len(excesses))):
            excess = excesses[j]
            for k in range(len(thetas)):
                products[k] *= 1 - thetas[k] * excess
        for k in range(len(thetas)):
            output[k] += log(products[k])


@entry_point
def add_log_factors(
    thetas: FloatArray, excesses: FloatArray, products: FloatArray, output: FloatArray
) -> None:
    """Add the sum of `log(1 - theta * excess)` over each row's ascending `excesses` to `output`.

    `thetas` and `output` are rows by ascending grid points, and `products` is one such row.
    """
    for row in range(len(thetas)):
        _sum_log_factors(thetas[row], excesses[row], products, output[row])
