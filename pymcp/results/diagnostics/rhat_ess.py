"""Rank-normalized R-hat and effective sample sizes (Vehtari et al. 2021).

The values equal those of ArviZ, whose routines take longer than sampling does.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
from scipy import special

from pymcp.numerics.numba_compat import (
    entry_point,
    inline,
    kernel,
    reduction,
    reinterpret_bits,
    unsigned_range,
)
from pymcp.numerics.simd import select_if_less
from pymcp.numerics.sorting import sort_draws
from pymcp.typing import FloatArray

_MIN_ITERATIONS = 4
_BLOCK_COLUMNS, _BLOCK_ROWS = 16, 256  # transposed at a time, within the cache
_MIN_VALUES_PER_THREAD = 30_000  # fewer do not repay starting one
_TAIL_PROBABILITIES = np.array([0.05, 0.95])


@reduction
def _sum_lagged_products(centered: FloatArray, length: int, lag: int) -> float:
    total = 0.0
    for start in range(0, len(centered), length):
        for i in unsigned_range(start, start + length - lag):
            total += centered[i] * centered[i + np.uint64(lag)]
    return total


@reduction
def _center_chains(draws: FloatArray, length: int) -> float:
    """Center each chain of `length` draws in place. Return the variance of the chains' means."""
    total = sum_of_squares = 0.0
    for start in range(0, len(draws), length):
        mean = 0.0
        for i in unsigned_range(start, start + length):
            mean += draws[i]
        mean /= length
        for i in unsigned_range(start, start + length):
            draws[i] -= mean
        total += mean
        sum_of_squares += mean * mean
    chain_count = len(draws) / length
    return (sum_of_squares - total * total / chain_count) / (chain_count - 1)


@kernel
def _compute_variance_ratio_and_ess(
    draws: FloatArray, length: int, max_lag: int
) -> tuple[float, float]:
    """Return R-hat squared, and the ESS from Geyer's initial monotone sequence."""
    size, between = len(draws), _center_chains(draws, length)
    variance = _sum_lagged_products(draws, length, 0) / size
    within, pooled = variance * length / (length - 1), variance + between
    if not (pooled > 1e-14 and max_lag):
        return pooled / within, float(size)
    even, odd = 1.0, 1 - (within - _sum_lagged_products(draws, length, 1) / size) / pooled
    total, upper_bound = 0.0, np.inf
    for lag in range(1, max_lag - 3, 2):
        if not even + odd > 0:
            break
        upper_bound = select_if_less(even + odd, upper_bound, even + odd, upper_bound)
        total += upper_bound
        even = 1 - (within - _sum_lagged_products(draws, length, lag + 1) / size) / pooled
        odd = 1 - (within - _sum_lagged_products(draws, length, lag + 2) / size) / pooled
    last = even if even > 0 or even + odd >= 0 else 0.0
    time, min_time = 2 * total - 1 + last, 1 / math.log10(size)
    return pooled / within, size / select_if_less(time, min_time, min_time, time)


@kernel
def _assign_normal_scores(
    keys: FloatArray, order: np.ndarray, scores: FloatArray, out: FloatArray
) -> None:
    """Give each draw the normal score of its average rank. `keys` are in ascending order."""
    size, one, start = np.uint64(len(keys)), np.uint64(1), np.uint64(0)
    while start < size:
        last = start
        while last + one < size and keys[last + one] == keys[start]:
            last += one
        out[order[start]] = scores[start + last]
        if last > start:
            for i in range(start + one, last + one):
                out[order[i]] = scores[start + last]
        start = last + one


@inline
def _create_mask_if_less(values: FloatArray, left: int, right: int) -> int:
    """Return -1 if `values[left] < values[right]`, else 0. A comparison compiles to a branch."""
    return reinterpret_bits(values[np.uint64(left)] - values[np.uint64(right)]) >> 63


@kernel
def _merge_halves(
    distances: FloatArray, order: np.ndarray, merged: FloatArray, merged_order: np.ndarray
) -> None:
    """Sort `distances`, whose first half descends and whose second half ascends, with `order`.

    Merging from both ends at once overlaps the latencies, and neither end exhausts a half.
    """
    size, half = len(order), len(order) // 2
    above, lowest = half, 0
    for i in range(half):
        below, highest = above - i - 1, size - 1 - i + lowest
        above_mask = _create_mask_if_less(distances, above, below)
        lowest_mask = _create_mask_if_less(distances, highest, lowest)
        near = np.uint64(below + (above_mask & (above - below)))
        far = np.uint64(highest - (lowest_mask & (highest - lowest)))
        first, last = np.uint64(i), np.uint64(size - 1 - i)
        merged[first], merged_order[first] = distances[near], order[near]
        merged[last], merged_order[last] = distances[far], order[far]
        above -= above_mask
        lowest -= lowest_mask


@entry_point
def _compute_statistics(
    draws: FloatArray,
    length: int,
    order: np.ndarray,
    ascending: FloatArray,
    lower_quantile: float,
    upper_quantile: float,
    scores: FloatArray,
    distance_order: np.ndarray,
    distances: FloatArray,
    transformed: FloatArray,
) -> tuple[float, float, float]:
    """Return R-hat, bulk ESS and tail ESS. The last three arguments are scratch buffers."""
    _assign_normal_scores(ascending, order, scores, transformed)
    bulk_ratio, bulk_ess = _compute_variance_ratio_and_ess(transformed, length, length)
    size = len(draws)
    median = (ascending[size // 2 - 1] + ascending[size // 2]) / 2
    for i in unsigned_range(0, size):
        transformed[i] = abs(ascending[i] - median)
    _merge_halves(transformed, order, distances, distance_order)
    _assign_normal_scores(distances, distance_order, scores, transformed)
    folded_ratio, tail_ess = _compute_variance_ratio_and_ess(transformed, length, 0)[0], np.inf
    for quantile in (lower_quantile, upper_quantile):
        for i in unsigned_range(0, size):
            transformed[i] = 1.0 if draws[i] <= quantile else 0.0
        ess = _compute_variance_ratio_and_ess(transformed, length, length)[1]
        tail_ess = select_if_less(ess, tail_ess, ess, tail_ess)
    max_ratio = select_if_less(bulk_ratio, folded_ratio, folded_ratio, bulk_ratio)
    return math.sqrt(max_ratio), bulk_ess, tail_ess


@lru_cache(maxsize=4)
def _compute_normal_scores(size: int) -> FloatArray:
    """Return the scores of the ranks 1, 1.5, 2, ..., `size`."""
    return special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


def _iterate_columns(values: FloatArray) -> Iterator[FloatArray]:
    """Yield each parameter's draws by chain and iteration, in a buffer that is reused."""
    rows = values.reshape(-1, values.shape[2])
    buffer = np.empty((min(_BLOCK_COLUMNS, rows.shape[1]), len(rows)))
    for first_column in range(0, rows.shape[1], _BLOCK_COLUMNS):
        block = rows[:, first_column : first_column + _BLOCK_COLUMNS].T
        columns = buffer[: len(block)]
        for start in range(0, len(rows), _BLOCK_ROWS):
            columns[:, start : start + _BLOCK_ROWS] = block[:, start : start + _BLOCK_ROWS]
        yield from columns.reshape(-1, *values.shape[:2])


def _compute_column_statistics(values: FloatArray) -> FloatArray:
    chain_count, iteration_count, column_count = values.shape
    length = iteration_count // 2
    size = 2 * chain_count * length
    ascending, *buffers = np.empty((3, size))
    tail_indices = (_TAIL_PROBABILITIES * (chain_count * iteration_count - 1)).astype(int)
    statistics, scores = np.full((column_count, 3), np.nan), _compute_normal_scores(size)
    for column, draws in enumerate(_iterate_columns(values)):
        # Split chains omit the middle draw of an odd count; the tail quantiles do not.
        split = (np.delete(draws, length, axis=1) if iteration_count % 2 else draws).ravel()
        order = sort_draws(split, ascending)
        if ascending[0] < ascending[-1]:
            pooled = np.sort(draws, axis=None) if iteration_count % 2 else ascending
            lower, upper = pooled[tail_indices].tolist()
            statistics[column] = _compute_statistics(
                split,
                length,
                order,
                ascending,
                lower,
                upper,
                scores,
                np.empty_like(order),
                *buffers,
            )
    return statistics


def compute_rhat_ess(values: FloatArray, cores: int = 1) -> FloatArray:
    """Return R-hat, bulk ESS and tail ESS for draws by chain, iteration and parameter.

    The statistics of a constant parameter are NaN.
    """
    column_count = values.shape[2]
    if values.shape[1] < _MIN_ITERATIONS or not column_count:
        return np.full((column_count, 3), np.nan)
    thread_count = min(cores, math.ceil(values.size / _MIN_VALUES_PER_THREAD), column_count)
    first, *others = np.array_split(values, thread_count, axis=2)
    with ThreadPoolExecutor(thread_count) as pool:
        other_results = pool.map(_compute_column_statistics, others)
        return np.concatenate([_compute_column_statistics(first), *other_results])
