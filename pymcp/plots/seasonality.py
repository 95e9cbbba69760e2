"""Detect the predictors that follow x, so that a curve at a fixed value would miss the data."""

import numpy as np
import pandas as pd

from pymcp.typing import FloatArray, IntArray

_MIN_CYCLE_LENGTH = 4
_MIN_REGULAR_FRACTION = 0.9
_MAX_EPISODE_RATE = 1 / 3  # the level of a random factor changes in at least half of all steps


def is_cyclic(column: pd.Series, x: FloatArray) -> bool:
    """Return whether `column` repeats a sequence along x, as months or precomputed harmonics do."""
    codes = _encode_along_x(column, x)
    if codes is None or codes.max() >= len(codes) / 2:
        return False
    runs = codes[np.r_[True, np.diff(codes) != 0]]
    # Two consecutive values identify the phase, even of a sine, which takes each value twice.
    steps = pd.DataFrame({"previous": runs[:-2], "current": runs[1:-1], "next": runs[2:]})
    modal_counts = steps.value_counts().groupby(["previous", "current"]).max()
    is_repeated = _MIN_CYCLE_LENGTH <= len(modal_counts) <= len(runs) / 2
    return bool(is_repeated and modal_counts.sum() >= _MIN_REGULAR_FRACTION * len(steps))


def is_episodic(column: pd.Series, x: FloatArray) -> bool:
    """Return whether `column` marks periods of x, as an indicator of holidays does."""
    codes = _encode_along_x(column, x)
    return codes is not None and bool(np.mean(np.diff(codes) != 0) < _MAX_EPISODE_RATE)


def _encode_along_x(column: pd.Series, x: FloatArray) -> IntArray | None:
    """Return a code for the value at each distinct x in order, or None if some x has several."""
    codes = pd.factorize(column.round(6) if column.dtype.kind == "f" else column)[0]
    _, first_rows, inverse = np.unique(x, return_index=True, return_inverse=True)
    return codes[first_rows] if np.array_equal(codes[first_rows][inverse], codes) else None
