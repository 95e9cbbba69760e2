"""`special.normal_log_mass` without branches, for packs. Its absolute error is about 1e-13."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from pymcp.numerics.elementary import evaluate_polynomial, exp, log
from pymcp.numerics.numba_compat import inline, kernel
from pymcp.numerics.simd import select_if_less

_HALF_POINT, _DEGREE = 5.0, 19


def _fit_scaled_tail() -> np.ndarray:
    """Fit `P(Z > z) * exp(z**2 / 2) / t` in `t - 1`, where t = 2 / (1 + z / _HALF_POINT)."""

    def compute_target(argument: np.ndarray) -> np.ndarray:
        z = _HALF_POINT * (2 / (argument + 1) - 1)
        return 0.5 * special.erfcx(z / math.sqrt(2)) / (argument + 1)

    return Chebyshev.interpolate(compute_target, _DEGREE).convert(kind=Polynomial).coef[::-1].copy()


_SCALED_TAIL_SERIES = _fit_scaled_tail()


@inline
def _compute_scaled_tail(z: float, log_scale: float) -> float:
    """Return `P(Z > z) * exp(log_scale)` for z of at least 0."""
    t = 2 * _HALF_POINT / (_HALF_POINT + z)
    return t * evaluate_polynomial(_SCALED_TAIL_SERIES, t - 1.0) * exp(log_scale - 0.5 * z * z)


@kernel
def compute_normal_log_mass(lower: float, upper: float) -> float:
    """Return log P(lower < Z < upper), or NaN if the interval is empty."""
    near = select_if_less(lower + upper, 0.0, 0.0 - upper, lower)
    far = select_if_less(lower + upper, 0.0, 0.0 - lower, upper)
    log_scale = select_if_less(near, 0.0, 0.0, 0.5 * near * near)
    near_tail = _compute_scaled_tail(select_if_less(near, 0.0, 0.0 - near, near), log_scale)
    mass = select_if_less(near, 0.0, 1.0 - near_tail, near_tail)
    mass = mass - _compute_scaled_tail(far, log_scale)
    return select_if_less(1e-307, mass, log(mass) - log_scale, np.nan)
