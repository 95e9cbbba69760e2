"""Vectors and small normal equations, at sizes where the call overhead of BLAS would dominate.

A *system* of size p is the lower triangle of a precision matrix A, with a vector b as row p.
It represents the normal distribution with mean A⁻¹b and covariance A⁻¹.
"""

import math

import numpy as np
from numpy import ndarray

from pymcp.numerics.numba_compat import inline, kernel, reduction, unsigned_range


@inline
def fill_range(target: ndarray, value: float, start: int, stop: int) -> None:
    for i in unsigned_range(start, stop):
        target[i] = value


@inline
def copy_vector(target: ndarray, source: ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def add_scaled(target: ndarray, source: ndarray, weight: float) -> None:
    for i in range(len(source)):
        target[i] += weight * source[i]


@reduction
def sum_range(vector: ndarray, start: int, stop: int) -> float:
    result = 0.0
    for i in unsigned_range(start, stop):
        result += vector[i]
    return result


@reduction
def dot_range(first: ndarray, second: ndarray, start: int, stop: int) -> float:
    result = 0.0
    for i in unsigned_range(start, stop):
        result += first[i] * second[i]
    return result


@kernel
def factorize_system(system: ndarray, size: int, row_count: int) -> float:
    """Overwrite A with its Cholesky factor L, and b with L⁻¹b if `row_count` is `size + 1`.

    Return log det L, or NaN if A is not positive definite.
    """
    log_determinant, product = 0.0, 1.0
    for i in range(row_count):
        first_nonzero = 0
        # Leading zeros have no fill-in, so a banded matrix takes linear time.
        while first_nonzero < i and system[i, first_nonzero] == 0:
            first_nonzero += 1
        pivot = system[i, i]
        for j in unsigned_range(first_nonzero, i):
            entry = system[i, j]
            for k in unsigned_range(first_nonzero, j):
                entry -= system[i, k] * system[j, k]
            entry /= system[j, j]
            system[i, j] = entry
            pivot -= entry * entry
        if i == size:
            system[i, i] = pivot
        elif pivot > 0:
            system[i, i] = math.sqrt(pivot)
            product *= system[i, i]
            if not 1e-100 < product < 1e100:
                log_determinant += math.log(product)
                product = 1.0
        else:
            return np.nan
    return log_determinant + math.log(product)


@kernel
def draw_from_system(
    system: ndarray, size: int, noise_scale: float, rng: np.random.Generator, out: ndarray
) -> float:
    """Draw from a factorized system; its mean if `noise_scale` is 0. Return the exponent."""
    exponent = 0.0
    for i in range(size - 1, -1, -1):
        deviate = noise_scale * rng.standard_normal()
        exponent -= 0.5 * deviate * deviate
        entry = system[size, i] + deviate
        for j in unsigned_range(i + 1, size):
            entry -= system[j, i] * out[j]
        out[i] = entry / system[i, i]
    return exponent


@inline
def compute_exponent_at_zero(system: ndarray, size: int) -> float:
    """Return the exponent of a factorized system's density at the origin."""
    exponent = 0.0
    for i in range(size):
        exponent -= 0.5 * system[size, i] * system[size, i]
    return exponent
