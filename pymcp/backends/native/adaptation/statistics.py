"""Summaries of warm-up draws, as functions of plain arrays."""

import numpy as np

from pymcp.backends.native.kernels.records import BoolArray
from pymcp.typing import FloatArray

_STUCK_LOG_LIKELIHOOD_GAP, _STUCK_SD_COUNT = 20, 6
_MIN_WIDTH_RATIO, _DENSE_PIECE_COUNT = 4.0, 2


def separate_ties(knots: FloatArray) -> FloatArray:
    """Make each sorted row strictly increasing; a chain that rejects leaves tied draws."""
    gaps = 1e-7 * np.ptp(knots, axis=1) + 4 * np.spacing(np.abs(knots).max(axis=1))
    return np.ascontiguousarray(knots + np.arange(knots.shape[1]) * gaps[:, None])


def extend_dense_pieces(knots: FloatArray) -> FloatArray:
    """Move each inner knot at which the density falls abruptly toward the sparse side.

    The density of a jump's location is a step function. A piece that straddles a step would
    underweight its dense part, where a chain would then stay for long.
    """
    widths, inner = np.diff(knots), np.arange(1, knots.shape[1] - 1)
    left, right, result = widths[:, :-1], widths[:, 1:], knots.copy()
    left_span = knots[:, inner] - knots.take(inner - _DENSE_PIECE_COUNT, axis=1, mode="clip")
    right_span = knots.take(inner + _DENSE_PIECE_COUNT, axis=1, mode="clip") - knots[:, inner]
    result[:, 1:-1] += np.minimum(left_span, right / 3) * (right > _MIN_WIDTH_RATIO * left)
    result[:, 1:-1] -= np.minimum(right_span, left / 3) * (left > _MIN_WIDTH_RATIO * right)
    return result


def estimate_autocorrelation_time(values: FloatArray) -> float:
    """Return the largest time, by batch means, of draws by chain, iteration and parameter."""
    chain_count, iteration_count, parameter_count = values.shape
    batch_length = max(2, iteration_count // 16)
    mean_squares, batch_means = np.zeros(parameter_count), []
    for chain in values:
        shifted = chain[iteration_count % batch_length :] - values[0, 0]
        mean_squares += np.einsum("ij,ij->j", shifted, shifted) / (chain_count * len(shifted))
        batches = shifted.reshape(-1, batch_length, parameter_count)
        batch_means.append(np.ones(batch_length) @ batches / batch_length)
    means = np.concatenate(batch_means)
    variances = mean_squares - means.mean(axis=0) ** 2
    time = np.max(batch_length * means.var(axis=0) / np.where(variances > 0, variances, np.inf))
    # Batches that are short beside the time bias it down, and taking the maximum biases it up.
    return float(0.8 * time / max(1 - time / batch_length, 0.2))


def find_stuck_chains(log_likelihoods: FloatArray) -> tuple[int, BoolArray]:
    """Return the best chain, and which chains end in a mode that is many orders less likely."""
    last_third = log_likelihoods[:, 2 * log_likelihoods.shape[1] // 3 :]
    best = int(np.argmax(last_third.mean(axis=1)))
    margin = _STUCK_LOG_LIKELIHOOD_GAP + _STUCK_SD_COUNT * last_third[best].std()
    return best, last_third.max(axis=1) < last_third[best].mean() - margin
