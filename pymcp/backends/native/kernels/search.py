"""Binary search in kernels."""

import numpy as np

from pymcp.numerics.numba_compat import inline
from pymcp.typing import FloatArray


@inline
def search_sorted(ascending: FloatArray, start: int, stop: int, value: float) -> int:
    """Return the first index from `start` whose element is at least `value`, or `stop`."""
    length = stop - start
    while length > 1:  # the body has no branch to mispredict
        half = length >> 1
        start += half * (ascending[np.uint64(start + half - 1)] < value)
        length -= half
    return start + (length == 1 and ascending[np.uint64(start)] < value)
