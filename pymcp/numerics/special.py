"""Special functions. SciPy's cannot be called from code that Numba caches."""

import math

import numpy as np

from pymcp.numerics.numba_compat import kernel

ROOT_HALF = math.sqrt(0.5)
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_UNDERFLOW_GUARD = 1e-300


@kernel
def normal_log_tail(z: float) -> float:
    """Return log P(Z > z)."""
    if z < 35:
        return math.log(0.5 * math.erfc(z * ROOT_HALF))
    inverse_square = 1 / (z * z)
    return (
        -0.5 * z * z
        - math.log(z)
        - LOG_ROOT_TWO_PI
        + inverse_square * (-1 + inverse_square * (2.5 - inverse_square * 37 / 3))
    )


@kernel
def normal_log_mass(lower: float, upper: float) -> float:
    """Return log P(lower < Z < upper), accurate far into either tail."""
    if lower + upper < 0:
        lower, upper = -upper, -lower
    if lower < -8.5:
        return 0.0
    if lower < 30:
        upper_tail = math.erfc(upper * ROOT_HALF) if upper < max(lower, 0.0) + 8.5 else 0.0
        return math.log(0.5 * (math.erfc(lower * ROOT_HALF) - upper_tail))
    log_lower_tail = normal_log_tail(lower)
    return log_lower_tail + math.log1p(-math.exp(normal_log_tail(upper) - log_lower_tail))


@kernel
def incomplete_beta(a: float, b: float, x: float) -> float:
    """Return the regularized incomplete beta function, by Lentz's method (DLMF 8.17.22)."""
    if x <= 0 or x >= 1:
        return 0.0 if x <= 0 else 1.0
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    prefactor = math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta)
    is_reflected = x > (a + 1) / (a + b + 2)
    if is_reflected:
        a, b, x = b, a, 1 - x
    fraction, c, d = 1.0, 1.0, 0.0
    for step in range(1, 10_000):
        m = step // 2
        numerator = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        coefficient = numerator * x / ((a + step - 1) * (a + step))
        d = 1 / (1 + coefficient * d + _UNDERFLOW_GUARD)
        c = 1 + coefficient / c + _UNDERFLOW_GUARD
        fraction *= c * d
        if abs(c * d - 1) < 1e-15:
            break
    probability = prefactor / (a * fraction)
    return 1 - probability if is_reflected else probability


@kernel
def incomplete_gamma(a: float, x: float) -> tuple[float, float]:
    """Return the regularized lower and upper incomplete gamma functions (DLMF 8.7.1 and 8.9.2)."""
    if x <= 0 or x == np.inf:
        return (0.0, 1.0) if x <= 0 else (1.0, 0.0)
    prefactor = math.exp(a * math.log(x) - x - math.lgamma(a))
    if x < a + 1:
        total = term = 1 / a
        for step in range(1, 100_000):
            term *= x / (a + step)
            total += term
            if term < 1e-17 * total:
                break
        return prefactor * total, 1 - prefactor * total
    fraction = c = x + 1 - a
    d = 0.0
    for step in range(1, 100_000):
        numerator, denominator = step * (a - step), x + 2 * step + 1 - a
        d = 1 / (denominator + numerator * d + _UNDERFLOW_GUARD)
        c = denominator + numerator / c + _UNDERFLOW_GUARD
        fraction *= c * d
        if abs(c * d - 1) < 1e-15:
            break
    return 1 - prefactor / fraction, prefactor / fraction


@kernel
def log_rising_ratio(shape: float, count: float) -> float:
    """Return log(Gamma(shape + count) / Gamma(shape) / shape**count), stable for large `shape`."""
    if shape < 1e3:
        return math.lgamma(shape + count) - math.lgamma(shape) - count * math.log(shape)
    stirling = (1 / (shape + count) - 1 / shape) / 12
    return (shape + count - 0.5) * math.log1p(count / shape) - count + stirling
