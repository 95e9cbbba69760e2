"""exp and log, accurate to a few ULP, in a branch-free form that lets loops over rows vectorize.

The scalar calls to libm would dominate the cost of a likelihood. Arguments may also be packs.
"""

import math

import numpy as np

from pymcp.numerics.numba_compat import inline, reinterpret_bits
from pymcp.numerics.simd import select_if_less

_LOG_TWO_HIGH, _LOG_TWO_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ROUNDING_OFFSET = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_ROUNDING_OFFSET_BITS = int(np.float64(_ROUNDING_OFFSET).view(np.int64))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = np.array([1 / math.factorial(k) for k in range(13, -1, -1)])
_ATANH_SERIES = np.array([2 / k for k in range(19, 0, -2)])


@inline
def evaluate_polynomial(coefficients: np.ndarray, x: float) -> float:
    """Evaluate an even number of at least four coefficients, the highest power first.

    Horner's rule in `x * x` halves the chain of dependent operations.
    """
    square = x * x
    result = coefficients[0] * x + coefficients[1]
    for index in range(2, len(coefficients), 2):
        result = result * square + (coefficients[index] * x + coefficients[index + 1])
    return result


@inline
def exp(x: float) -> float:
    """Return e**x, with x clamped to at least -708."""
    clamped = select_if_less(x, -708.0, -708.0, x)
    rounded = clamped * (1 / math.log(2)) + _ROUNDING_OFFSET
    exponent = rounded - _ROUNDING_OFFSET
    remainder = clamped - exponent * _LOG_TWO_HIGH - exponent * _LOG_TWO_LOW
    power_of_two = reinterpret_bits((reinterpret_bits(rounded) + 1023) << 52)
    result = evaluate_polynomial(_EXP_SERIES, remainder) * power_of_two
    return select_if_less(709.0, x, np.inf, result)


@inline
def log(x: float) -> float:
    """Return the natural logarithm of x, which must be at least 1e-307."""
    bits = reinterpret_bits(x)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = reinterpret_bits(bits - (exponent << 52))
    float_exponent = reinterpret_bits(exponent + _ROUNDING_OFFSET_BITS) - _ROUNDING_OFFSET
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    result = evaluate_polynomial(_ATANH_SERIES, ratio * ratio) * ratio
    result = result + float_exponent * _LOG_TWO_LOW + float_exponent * _LOG_TWO_HIGH
    return select_if_less(x, np.inf, result, x)


@inline
def log1p(x: float) -> float:
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded
