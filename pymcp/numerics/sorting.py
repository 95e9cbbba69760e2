"""An argsort for draws from a smooth distribution.

NumPy sorts small integers many times faster than it argsorts floats. So each draw becomes a key
with a coarse rank in its high bits and its index in the low bits.
"""

import numpy as np

from pymcp.numerics.numba_compat import entry_point, unsigned_range
from pymcp.typing import FloatArray

_SAMPLE_SIZE, _MAX_MOVES_PER_DRAW = 64, 12
_MAX_SHORT_INDEX_BITS = 16  # with more, a 32-bit key has fewer coarse ranks than there are draws


@entry_point
def _encode_keys(
    draws: FloatArray, sample: FloatArray, index_bits: int, max_rank: int, keys: np.ndarray
) -> None:
    """Rank by a sigmoid that is fitted to the quartiles of the sorted `sample`."""
    center = sample[len(sample) // 2]
    scale = 0.6 * (sample[3 * len(sample) // 4] - sample[len(sample) // 4])
    for i in unsigned_range(0, len(draws)):
        distance = draws[i] - center
        rank = 0.5 * max_rank * (1.0 + distance / (scale + abs(distance)))
        coarse_rank = np.int32(rank if rank > 0 else 0.0)  # vectorizes, unlike a cast to int64
        keys[i] = (np.int64(coarse_rank) << index_bits) | np.int64(i)


@entry_point
def _sort_by_insertion(
    draws: FloatArray, index_bits: int, keys: np.ndarray, ascending: FloatArray
) -> bool:
    """Reduce nearly sorted `keys` to indices. Return False for NaN, or after too many moves."""
    size, one = len(draws), np.uint64(1)
    remaining_moves, maximum = _MAX_MOVES_PER_DRAW * size, -np.inf
    for i in unsigned_range(0, size):
        index = np.uint64(keys[i] & ((1 << index_bits) - 1))
        value, j = draws[index], np.uint64(i)
        if value >= maximum:
            maximum = value
        else:
            while j and ascending[j - one] > value:
                ascending[j], keys[j] = ascending[j - one], keys[j - one]
                j -= one
                remaining_moves -= 1
            if remaining_moves < 0 or j == i:
                return False
        ascending[j], keys[j] = value, index
    return True


def sort_draws(draws: FloatArray, ascending: FloatArray) -> np.ndarray:
    """Return the unsigned indices that sort `draws`, and fill `ascending` with the result."""
    index_bits = (len(draws) - 1).bit_length()
    keys = np.empty(len(draws), np.uint32 if index_bits <= _MAX_SHORT_INDEX_BITS else np.uint64)
    max_rank = 2 ** min(8 * keys.itemsize - index_bits, 31) - 1
    sample = np.sort(draws[:: len(draws) // _SAMPLE_SIZE + 1])
    _encode_keys(draws, sample, index_bits, max_rank, keys)
    keys.sort()
    if not _sort_by_insertion(draws, index_bits, keys, ascending):
        order = np.argsort(draws)
        keys[:], ascending[:] = order, draws[order]
    return keys
