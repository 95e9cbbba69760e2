"""The log-gamma function without branches, so that loops vectorize."""

import numpy as np

from pymcp.numerics.elementary import log
from pymcp.numerics.numba_compat import inline
from pymcp.numerics.special import LOG_ROOT_TWO_PI

MIN_STIRLING_ARGUMENT = 8.0
_STIRLING_COEFFICIENTS = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


@inline
def _compute_stirling_remainder(x: float) -> float:
    inverse, series = 1 / x, 0.0
    for coefficient in _STIRLING_COEFFICIENTS:
        series = series * (inverse * inverse) + coefficient
    return LOG_ROOT_TWO_PI - 0.5 * log(x) + series * inverse


@inline
def compute_large_log_gamma(x: float) -> float:
    """Return `lgamma(x)` for x of at least `MIN_STIRLING_ARGUMENT`."""
    result = _compute_stirling_remainder(x) + x * (log(x) - 1)
    return x if x == np.inf else result


@inline
def _compute_log_rising_factorial(x: float) -> float:
    """Return `lgamma(x + 8) - lgamma(x)`: the log of x (x + 1) ... (x + 7), in pairs of factors."""
    pair = x * (x + 7)
    return log(pair * (pair + 6) * (pair + 10) * (pair + 12))


@inline
def compute_log_gamma(x: float) -> float:
    """Return `lgamma(x)` for a positive x that is not subnormal."""
    is_small = x < MIN_STIRLING_ARGUMENT
    result = compute_large_log_gamma(x + MIN_STIRLING_ARGUMENT if is_small else x)
    correction = _compute_log_rising_factorial(x)
    return result - correction if is_small else result


@inline
def compute_log_gamma_remainder(x: float) -> float:
    """Return `lgamma(x) - x * log(x) + x` for x of at least 1e-300, without cancellation."""
    is_small = x < MIN_STIRLING_ARGUMENT
    shifted = x + MIN_STIRLING_ARGUMENT if is_small else x
    remainder = _compute_stirling_remainder(shifted)
    correction = shifted * log(shifted) - x * log(x) - MIN_STIRLING_ARGUMENT
    correction -= _compute_log_rising_factorial(x)
    return remainder + correction if is_small else remainder
