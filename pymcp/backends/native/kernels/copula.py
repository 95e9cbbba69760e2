"""A t copula over piecewise linear marginals: the approximation from which both samplers propose.

Row j of `knots` holds coordinate j's quantiles at the normal scores `KNOT_SCORES`. The scores are
`factor` times *deviates*, which have a spherical t distribution.
"""

import math
from typing import Any

import numpy as np

from pymcp.backends.native.kernels.random import draw_gamma, draw_normal
from pymcp.backends.native.kernels.search import search_sorted
from pymcp.numerics.numba_compat import inline, kernel, unsigned_range
from pymcp.typing import FloatArray

KNOT_SCORES = np.linspace(-3.2, 3.2, 33)
# Of a proposal's deviates with the previous ones. It cancels Monte Carlo error in means and
# quantiles; a stronger one would add error to variances, whose autocorrelation is its square.
_CORRELATION = -0.5

_MIN_SCORE, _SCORE_SPACING = float(KNOT_SCORES[0]), float(KNOT_SCORES[1] - KNOT_SCORES[0])
_PIECE_COUNT = len(KNOT_SCORES) - 1
_DF = 16.0


@inline
def convert_to_score(knots: FloatArray, value: float) -> tuple[float, float]:
    """Return the score of `value` under one row of knots, and the derivative of the inverse."""
    piece = np.uint64(search_sorted(knots, 1, _PIECE_COUNT, value) - 1)
    slope = (knots[piece + np.uint64(1)] - knots[piece]) * (1 / _SCORE_SPACING)
    return _MIN_SCORE + _SCORE_SPACING * piece + (value - knots[piece]) / slope, slope


@inline
def convert_from_score(knots: FloatArray, score: float) -> tuple[float, float]:
    """Return the value at `score` under one row of knots, and its derivative."""
    position = (score - _MIN_SCORE) * (1 / _SCORE_SPACING)
    clipped = position if position > 0 else 0.0
    piece = np.uint64(clipped if clipped < _PIECE_COUNT - 1 else _PIECE_COUNT - 1)
    width = knots[piece + np.uint64(1)] - knots[piece]
    return knots[piece] + (position - piece) * width, width * (1 / _SCORE_SPACING)


@inline
def _multiply_in_range(log_part: float, product: float, factor: float) -> tuple[float, float]:
    """Multiply `exp(log_part) * product` by `factor`, with a logarithm only to avoid overflow."""
    product *= factor
    return (log_part, product) if 1e-100 < product < 1e100 else (log_part + math.log(product), 1.0)


@inline
def _compute_log_density(size: int, squared_norm: float, log_part: float, jacobian: float) -> float:
    return -0.5 * (_DF + size) * math.log(_DF + squared_norm) - log_part - math.log(jacobian)


@kernel
def convert_to_deviates(
    knots: FloatArray, factor: FloatArray, coordinates: FloatArray, deviates: FloatArray
) -> float:
    """Fill `deviates`, and return the log density of `coordinates`, up to a constant."""
    squared_norm, log_part, jacobian = 0.0, 0.0, 1.0
    for j in unsigned_range(0, len(knots)):
        score, slope = convert_to_score(knots[j], coordinates[j])
        log_part, jacobian = _multiply_in_range(log_part, jacobian, slope * factor[j, j])
        for i in unsigned_range(0, j):
            score -= factor[j, i] * deviates[i]
        deviates[j] = score / factor[j, j]
        squared_norm += deviates[j] * deviates[j]
    return _compute_log_density(len(knots), squared_norm, log_part, jacobian)


@kernel
def convert_from_deviates(
    knots: FloatArray, factor: FloatArray, deviates: FloatArray, coordinates: FloatArray
) -> float:
    """Invert `convert_to_deviates`, and return what it would."""
    squared_norm, log_part, jacobian = 0.0, 0.0, 1.0
    for j in unsigned_range(0, len(knots)):
        score = 0.0
        for i in unsigned_range(0, j + np.uint64(1)):
            score += factor[j, i] * deviates[i]
        coordinates[j], slope = convert_from_score(knots[j], score)
        log_part, jacobian = _multiply_in_range(log_part, jacobian, slope * factor[j, j])
        squared_norm += deviates[j] * deviates[j]
    return _compute_log_density(len(knots), squared_norm, log_part, jacobian)


@kernel
def draw_deviates(sampler: Any, deviates: FloatArray, size: int) -> None:
    scale = math.sqrt(0.5 * _DF / draw_gamma(sampler, 0.5 * _DF))
    for j in unsigned_range(0, size):
        deviates[j] = scale * draw_normal(sampler)


@kernel
def step_deviates(sampler: Any, deviates: FloatArray, size: int) -> None:
    """Take an antithetic step that is reversible with respect to the t distribution.

    It draws the t's latent scale given the deviates, and then takes a normal step at that scale.
    """
    squared_norm = _DF
    for j in unsigned_range(0, size):
        squared_norm += deviates[j] * deviates[j]
    variance = 0.5 * squared_norm / draw_gamma(sampler, 0.5 * (_DF + size))
    scale = math.sqrt(variance * (1 - _CORRELATION * _CORRELATION))
    for j in unsigned_range(0, size):
        deviates[j] = _CORRELATION * deviates[j] + scale * draw_normal(sampler)
