"""Gaussian elimination on traced values, for one system or for one per lane.

A matrix is a list of the rows of its lower triangle. With a precision matrix A, and a vector b as
the last row, it represents the normal distribution with mean A⁻¹b and covariance A⁻¹.
"""

from collections.abc import Sequence

import numpy as np

from pymcp.backends.native.mixed.tracing.graph import Value, is_zero

type Triangle = list[list[Value]]


def eliminate_leading(matrix: Triangle, count: int) -> Triangle:
    """Eliminate the first `count` variables.

    In the result, the first `count` columns hold the pivots and the entries below them, and the
    others hold the Schur complement.
    """
    rows = [list(row) for row in matrix]
    for k in range(count):
        indices = [i for i in range(k + 1, len(rows)) if not is_zero(rows[i][k])]
        inverse_pivot = 1.0 / rows[k][k]
        for position, i in enumerate(indices):
            multiplier = rows[i][k] * inverse_pivot
            for j in indices[: position + 1]:
                rows[i][j] = rows[i][j] - multiplier * rows[j][k]
    return rows


def compute_log_determinant(eliminated: Triangle, count: int) -> Value:
    """Return the log determinant of the leading block; NaN unless it is positive definite."""
    return sum((np.log(eliminated[k][k]) for k in range(count)), 0.0)


def compute_conditional_mean(eliminated: Triangle, k: int, later_values: Sequence[Value]) -> Value:
    """Return the mean of variable `k`, given the values of all later variables."""
    total = eliminated[-1][k]
    for i, value in enumerate(later_values, k + 1):
        total = total - eliminated[i][k] * value
    return total / eliminated[k][k]


def invert_matrix(matrix: Triangle) -> tuple[Triangle, Value]:
    """Return the inverse and the log determinant of a positive definite matrix."""
    size = len(matrix)
    border = [[float(i == j) for j in range(size + i + 1)] for i in range(size)]
    eliminated = eliminate_leading([*matrix, *border], size)
    inverse = [[-entry for entry in row[size:]] for row in eliminated[size:]]
    return inverse, compute_log_determinant(eliminated, size)
