"""The tail of the standard normal distribution, without branches, so that loops vectorize."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from pymcp.numerics.elementary import evaluate_polynomial, exp, log, log1p
from pymcp.numerics.numba_compat import inline
from pymcp.numerics.special import LOG_ROOT_TWO_PI

_DEGREE, _CHUNK_LENGTH = 23, 8  # LLVM unrolls, and so vectorizes, only short polynomials
_Z_SCALE = 2 * math.sqrt(2)  # t = _Z_SCALE / (_Z_SCALE + z) maps z from [0, inf) to (0, 1]


def _fit_coefficients() -> np.ndarray:
    """Interpolate `log(tail / t) + z**2 / 2`, which is smooth, as a polynomial in `2 * t - 1`."""

    def compute_remainder(argument: Any) -> Any:
        t = (argument + 1) / 2
        return np.log(special.erfcx((_Z_SCALE / t - _Z_SCALE) / math.sqrt(2)) / (2 * t))

    series: Any = chebyshev.chebinterpolate(compute_remainder, _DEGREE)
    return chebyshev.cheb2poly(series)[::-1].reshape(-1, _CHUNK_LENGTH)


_HIGH_COEFFICIENTS, _MIDDLE_COEFFICIENTS, _LOW_COEFFICIENTS = map(np.copy, _fit_coefficients())


@inline
def compute_log_smaller_tail(z: float) -> float:
    """Return log P(Z > abs(z))."""
    t = _Z_SCALE / (_Z_SCALE + min(abs(z), 1e150))
    argument = 2 * t - 1
    high = evaluate_polynomial(_HIGH_COEFFICIENTS, argument)
    middle = evaluate_polynomial(_MIDDLE_COEFFICIENTS, argument)
    low = evaluate_polynomial(_LOW_COEFFICIENTS, argument)
    fourth_power = (argument * argument) * (argument * argument)
    power = fourth_power * fourth_power
    remainder = (high * power + middle) * power + low
    return log(t) + remainder - 0.5 * z * z


@inline
def compute_log_complement(log_probability: float) -> float:
    """Return log(1 - p), for p of at most a half."""
    return log1p(-exp(max(log_probability, -200.0)))


@inline
def compute_hazard(z: float, log_tail: float) -> float:
    """Return the density at z over `exp(log_tail)`."""
    return exp(-0.5 * z * z - LOG_ROOT_TWO_PI - log_tail)
