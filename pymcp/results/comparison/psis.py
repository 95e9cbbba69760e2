"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024), by rows.

A test holds it to ArviZ's results. ArviZ's routine loops over rows in Python, and rejects a row
whose likelihood is constant.
"""

from typing import NamedTuple

import numpy as np

from pymcp.typing import FloatArray


class DrawReduction(NamedTuple):
    """Statistics of each row of log-likelihoods; NaN if any of them is not finite.

    Attributes:
        tails: The smallest values in ascending order. The last is the cutoff of the tail.
        log_densities: The log of the mean likelihood.
        body_sums: The sum of the importance ratios outside the tail, relative to the cutoff's.
    """

    tails: FloatArray
    variances: FloatArray
    log_densities: FloatArray
    body_sums: FloatArray


def compute_log_mean_exp(values: FloatArray) -> FloatArray:
    row_max = values.max(axis=1)
    return row_max + np.log(np.exp(values - row_max[:, None]).mean(axis=1))


def reduce_log_likelihoods(log_likelihoods: FloatArray, selected_count: int) -> DrawReduction:
    """Reduce an array of rows by draws, and select the `selected_count` smallest of each row."""
    from pymcp.results.comparison.psis_kernels import reduce_draws
    from pymcp.results.prediction.order_statistics import allocate_buffers

    row_count, draw_count = log_likelihoods.shape
    tails = np.full((row_count, selected_count), np.nan)
    result = DrawReduction(tails, *np.full((3, row_count), np.nan))
    buffers = allocate_buffers(draw_count)
    reduce_draws(np.require(log_likelihoods, float, ["C", "W"]), *buffers, *result)
    tails.sort(axis=1)
    if (is_pending := ~np.isfinite(result.log_densities)).any():
        result.log_densities[is_pending] = compute_log_mean_exp(log_likelihoods[is_pending])
    return result


def compute_pointwise_loo(log_likelihoods: FloatArray, efficiency: float) -> FloatArray:
    """Return the columns elpd, in-sample log predictive density and Pareto k, from rows by draws.

    `efficiency` is the effective sample size divided by the number of draws.
    """
    draw_count = log_likelihoods.shape[1]
    tail_length = _compute_tail_length(draw_count, efficiency)
    tails, _, log_densities, body_sums = reduce_log_likelihoods(log_likelihoods, tail_length + 1)
    smoothed, shapes = _smooth_tails(tails)
    # Outside the tail, a ratio times its likelihood is the same for every draw.
    log_products = np.log(smoothed) + (tails[:, :-1] - tails[:, :1])
    log_products[~np.isfinite(shapes)] = 0.0
    tail_term = compute_log_mean_exp(log_products) + np.log(tail_length)
    numerator = tails[:, 0] + np.logaddexp(np.log(draw_count - tail_length), tail_term)
    cutoff_ratios = np.exp(tails[:, 0] - tails[:, -1])
    elpd = numerator - np.log(body_sums * cutoff_ratios + smoothed.sum(axis=1))
    # No distribution fits a tail of ties, which is harmless if the ratios are nearly equal.
    shapes = np.where(np.isnan(shapes), np.where(cutoff_ratios > 0.5, 0.0, np.inf), shapes)
    return np.column_stack([elpd, log_densities, shapes])


def compute_psis_weights(log_likelihoods: FloatArray, efficiency: float) -> FloatArray:
    """Return the normalized leave-one-out weights, as rows by draws."""
    tail_length = _compute_tail_length(log_likelihoods.shape[1], efficiency)
    indices = np.argpartition(log_likelihoods, tail_length, axis=1)[:, : tail_length + 1]
    tails = np.take_along_axis(log_likelihoods, indices, axis=1)
    indices = np.take_along_axis(indices, tails.argsort(axis=1), axis=1)
    tails.sort(axis=1)
    weights = np.exp(tails[:, :1] - log_likelihoods)
    np.put_along_axis(weights, indices[:, :-1], _smooth_tails(tails)[0], axis=1)
    return weights / weights.sum(axis=1, keepdims=True)


def _compute_tail_length(draw_count: int, efficiency: float) -> int:
    is_long = draw_count * efficiency > 225
    return int(3 * np.sqrt(draw_count / efficiency) if is_long else draw_count / 5)


def _smooth_tails(tails: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the smoothed importance ratios of `DrawReduction.tails`, and the Pareto shapes.

    Ratios are relative to the largest. A row whose shape is not finite keeps its raw ratios.
    """
    ratios = np.exp(tails[:, :1] - tails)
    raw, cutoffs = ratios[:, :-1], ratios[:, -1:]
    shapes, scales = _fit_generalized_pareto(np.ascontiguousarray(raw[:, ::-1] - cutoffs))
    log_survivals = np.log(np.arange(0.5, raw.shape[1]) / raw.shape[1])
    excesses = np.expm1(-shapes[:, None] * log_survivals) * (scales / shapes)[:, None]
    return np.where(np.isfinite(shapes)[:, None], np.minimum(cutoffs + excesses, 1), raw), shapes


def _fit_generalized_pareto(excesses: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return Zhang and Stephens' (2009) shapes, shrunk toward 0.5, and scales of ascending rows."""
    from pymcp.results.comparison.psis_kernels import add_log_factors

    def compute_shapes(thetas: FloatArray) -> FloatArray:
        sums = np.zeros(thetas.shape)
        add_log_factors(thetas, excesses, np.empty(thetas.shape[1]), sums)
        return sums / tail_length

    tail_length = excesses.shape[1]
    point_count = 30 + int(np.sqrt(tail_length))
    quartiles = excesses[:, int(tail_length / 4 - 0.5), None]
    offsets = 1 - np.sqrt(point_count / np.arange(0.5, point_count))
    grid = offsets / (3 * quartiles) + 1 / excesses[:, -1:]
    grid_shapes = compute_shapes(grid)
    profile = tail_length * (np.log(-grid / grid_shapes) - grid_shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    thetas = (grid * weights).sum(axis=1) / weights.sum(axis=1)
    shapes = compute_shapes(thetas[:, None].copy())[:, 0]
    shapes[quartiles[:, 0] <= excesses[:, 0]] = np.nan
    return (tail_length * shapes + 5) / (tail_length + 10), -shapes / thetas
