"""Exact moments and order statistics of rows of draws, without sorting them.

Counting passes bracket the requested ranks, starting from where they lay in the previous row
relative to its mean and SD. Only the few draws within the bracket go through quickselect.
"""

import math

import numpy as np

from pymcp.numerics.numba_compat import entry_point, kernel, reduction
from pymcp.typing import FloatArray

_BRACKET_RADIUS = 0.06  # in SDs: about twice the Monte Carlo error of a tail quantile
_WORD_LENGTH = 8


@reduction
def compute_moments(values: FloatArray) -> tuple[float, float]:
    """Return the mean and SD. Centering on one value makes a constant's SD exactly 0."""
    center, total, sum_of_squares = values[0], 0.0, 0.0
    for j in range(len(values)):
        deviation = values[j] - center
        total += deviation
        sum_of_squares += deviation * deviation
    shift = total / len(values)
    return center + shift, math.sqrt((sum_of_squares - total * shift) / (len(values) - 1))


@kernel
def _count_below(values: FloatArray, threshold: float) -> int:
    count = 0
    for j in range(len(values)):
        count += values[j] < threshold
    return count


@kernel
def _find_bracket(
    values: FloatArray, first_rank: int, last_rank: int, guess: float, radius: float
) -> tuple[float, float, int]:
    """Return a half-open interval that holds both ranks, and the count of values below it."""
    lower, upper, step = guess - radius, guess + radius, radius
    lower_count, upper_count = _count_below(values, lower), _count_below(values, upper)
    while lower_count > first_rank:
        if lower_count > last_rank:
            upper = lower
        step *= 2
        lower -= step
        lower_count = _count_below(values, lower)
    while upper_count <= last_rank:
        if upper_count <= first_rank:
            lower, lower_count = upper, upper_count
        step *= 2
        upper += step
        upper_count = _count_below(values, upper)
    while upper - lower > 3 * radius:
        middle = 0.5 * (lower + upper)
        middle_count = _count_below(values, middle)
        if middle_count <= first_rank:
            lower, lower_count = middle, middle_count
        elif middle_count > last_rank:
            upper = middle
        else:
            break
    return lower, upper, lower_count


@kernel
def _gather_candidates(
    values: FloatArray, lower: float, upper: float, flags: np.ndarray, candidates: FloatArray
) -> int:
    """Copy the values in [lower, upper) to `candidates`, skipping eight flags at a time."""
    for j in range(len(values)):
        flags[j] = (values[j] >= lower) & (values[j] < upper)
    count, words = 0, flags.view(np.uint64)
    for word_index in range(len(words)):
        if words[word_index]:
            start = np.uint64(word_index * _WORD_LENGTH)
            for j in range(start, min(start + np.uint64(_WORD_LENGTH), np.uint64(len(values)))):
                candidates[np.uint64(count)] = values[j]
                count += int(flags[j])
    return count


@kernel
def _partition_values(values: FloatArray, rank: int) -> None:
    """Reorder `values` as `np.partition` does, by Hoare's quickselect."""
    left, right = 0, len(values) - 1
    while left < right:
        pivot, i, j = values[(left + right) // 2], left, right
        while i <= j:
            while values[i] < pivot:
                i += 1
            while pivot < values[j]:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        if j < rank:
            left = i
        if rank < i:
            right = j


@kernel
def _compute_radius(mean: float, sd: float, guess: float) -> float:
    """Return a bracket's radius, which must exceed the rounding error of its ends."""
    return _BRACKET_RADIUS * sd + 1e-14 * (abs(mean) + abs(guess)) + 1e-300


@kernel
def select_smallest(
    values: FloatArray,
    count: int,
    moments: tuple[float, float],
    z_score: float,
    flags: np.ndarray,
    candidates: FloatArray,
) -> None:
    """Put the `count` smallest values first in `candidates`, with the largest of them last."""
    mean, sd = moments
    guess = mean + z_score * sd
    upper = _find_bracket(values, count - 1, count - 1, guess, _compute_radius(mean, sd, guess))[1]
    candidate_count = _gather_candidates(values, -np.inf, upper, flags, candidates)
    _partition_values(candidates[:candidate_count], count - 1)


@kernel
def _compute_quantile(
    values: FloatArray,
    probability: float,
    moments: tuple[float, float],
    z_score: float,
    flags: np.ndarray,
    candidates: FloatArray,
) -> float:
    """Return the quantile by linear interpolation, as `np.quantile` does."""
    mean, sd = moments
    guess, position = mean + z_score * sd, probability * (len(values) - 1)
    rank = min(int(position), len(values) - 2)
    radius = _compute_radius(mean, sd, guess)
    lower, upper, lower_count = _find_bracket(values, rank, rank + 1, guess, radius)
    candidate_count = _gather_candidates(values, lower, upper, flags, candidates)
    next_index = rank + 1 - lower_count
    _partition_values(candidates[:candidate_count], next_index)
    below = candidates[0]
    for j in range(next_index):
        below = max(below, candidates[j])
    return below + (position - rank) * (candidates[next_index] - below)


@entry_point
def summarize_finite_rows(
    draws: FloatArray, width: float, flags: np.ndarray, candidates: FloatArray, output: FloatArray
) -> None:
    """Write each row's mean, SD and central interval, unless its moments are not finite."""
    lower_z, upper_z = -2.0, 2.0
    for row in range(len(draws)):
        values = draws[row]
        mean, sd = moments = compute_moments(values)
        if not math.isfinite(mean + sd):
            continue
        lower = _compute_quantile(values, (1 - width) / 2, moments, lower_z, flags, candidates)
        upper = _compute_quantile(values, (1 + width) / 2, moments, upper_z, flags, candidates)
        output[row, 0], output[row, 1], output[row, 2], output[row, 3] = mean, sd, lower, upper
        if sd > 0:
            lower_z, upper_z = (lower - mean) / sd, (upper - mean) / sd


def allocate_buffers(draw_count: int) -> tuple[np.ndarray, FloatArray]:
    """Return the `flags` and `candidates` for rows of `draw_count` values."""
    padded_count = (draw_count // _WORD_LENGTH + 1) * _WORD_LENGTH
    return np.zeros(padded_count, np.uint8), np.empty(padded_count)
