"""Means, SDs and central intervals of draws."""

import numpy as np

from pymcp.typing import FloatArray

STATISTICS = ["mean", "sd", "lower", "upper"]


def summarize_draws(draws: FloatArray, width: float) -> FloatArray:
    """Return the `STATISTICS` of each row of draws, as columns."""
    # One vectorized sort is several times faster than np.quantile's selection.
    ordered = np.array(draws, dtype=float, order="C")
    ordered.sort(axis=1)
    draw_count = ordered.shape[1]
    with np.errstate(invalid="ignore", over="ignore"):
        lower, upper = (_compute_quantile(ordered, p) for p in ((1 - width) / 2, (1 + width) / 2))
        # Measured from the median, a constant has an SD of exactly 0 and no digits cancel.
        center = np.nan_to_num(ordered[:, draw_count // 2], posinf=0, neginf=0)
        ordered -= center[:, None]
        shift = ordered.mean(axis=1)
        squares = np.einsum("ij,ij->i", ordered, ordered) - draw_count * shift**2
        sd = np.sqrt(squares / (draw_count - 1))
    return np.column_stack([center + shift, sd, lower, upper])


def compute_median_interval(draws: FloatArray, width: float) -> FloatArray:
    """Return the median and interval along the last axis, over the draws that are not NaN."""
    probabilities = [0.5, (1 - width) / 2, (1 + width) / 2]
    is_undefined = np.isnan(draws).all(axis=-1)
    quantiles = np.nanquantile(np.where(is_undefined[..., None], 0, draws), probabilities, axis=-1)
    return np.where(is_undefined, np.nan, quantiles.reshape(3, *is_undefined.shape))


def _compute_quantile(ordered: FloatArray, probability: float) -> FloatArray:
    position = probability * (ordered.shape[1] - 1)
    below, above = ordered[:, int(position)], ordered[:, int(np.ceil(position))]
    return np.where(below == above, below, below + (position - int(position)) * (above - below))
