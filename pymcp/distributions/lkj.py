"""The LKJ distribution, by its partial correlations (Lewandowski, Kurowicka and Joe 2009, 2.4)."""

import numpy as np

from pymcp.typing import FloatArray


def compute_partial_shape(eta: float, dimension: int, column: int) -> float:
    """Return both shapes of the beta distribution of a partial correlation in `column`, from 0."""
    return eta + (dimension - 2 - column) / 2


def draw_correlations(
    eta: float, dimension: int, draw_count: int, rng: np.random.Generator
) -> FloatArray:
    """Return the upper triangle, row by row, as correlations by draws."""
    factor = np.zeros((draw_count, dimension, dimension))
    residual_variances = np.ones((draw_count, dimension))
    for column in range(dimension):
        factor[:, column, column] = np.sqrt(residual_variances[:, column])
        shape = compute_partial_shape(eta, dimension, column)
        for row in range(column + 1, dimension):
            partial = 2 * rng.beta(shape, shape, draw_count) - 1
            factor[:, row, column] = partial * np.sqrt(residual_variances[:, row])
            residual_variances[:, row] *= 1 - partial**2
    rows, columns = np.triu_indices(dimension, 1)
    return (factor @ factor.mT)[:, rows, columns].T
