"""The rank check of a model matrix. Arrays are columns by rows."""

import numpy as np

from pymcp.typing import FloatArray, IntArray

_RANK_TOLERANCE = 1e-7  # R's, for the fraction of a column's norm that earlier ones do not explain
_GRAM_TOLERANCE = 1e-3  # the same fraction, where it is safe to compute from the Gram matrix


def find_dependent_column(columns: FloatArray) -> tuple[int, IntArray] | None:
    """Return the first column that is a linear combination of earlier ones, and their indices."""
    columns = _rescale_columns(columns)
    if _is_well_conditioned(columns):
        return None
    triangle = np.linalg.qr(columns.T, mode="r")
    norms = np.linalg.norm(triangle, axis=0)
    for j in range(len(columns)):
        if j == len(triangle) or abs(triangle[j, j]) <= _RANK_TOLERANCE * norms[j]:
            weights = np.abs(np.linalg.solve(triangle[:j, :j], triangle[:j, j])) * norms[:j]
            return j, np.flatnonzero(weights > 1e-4 * norms[j])
    return None


def are_independent_of_levels(columns: FloatArray, codes: IntArray, levels: list[int]) -> bool:
    """Return whether `columns` and the indicators of `levels` are clearly independent.

    Projecting on disjoint indicators takes a mean per level, so no indicator is built.
    """
    counts = np.bincount(codes, minlength=max(levels) + 1)
    if not counts[levels].all():
        return False
    weights = np.zeros(len(counts))
    weights[levels] = 1 / counts[levels]
    columns = _rescale_columns(columns)
    residuals = columns.copy()
    for residual in residuals:
        residual -= (np.bincount(codes, residual, len(counts)) * weights)[codes]
    return _are_pivots_large(residuals @ residuals.T, np.linalg.norm(columns, axis=1))


def _rescale_columns(columns: FloatArray) -> FloatArray:
    scales = np.maximum(columns.max(axis=1), -columns.min(axis=1)).clip(np.finfo(float).tiny)
    return columns / scales[:, None]


def _are_pivots_large(gram: FloatArray, norms: FloatArray) -> bool:
    try:
        pivots = np.diagonal(np.linalg.cholesky(gram))
    except np.linalg.LinAlgError:
        return False
    return bool((pivots > _GRAM_TOLERANCE * norms).all())


def _is_well_conditioned(columns: FloatArray) -> bool:
    """Test the Gram matrix, which takes one pass per factor where QR takes one per level."""
    gram = np.zeros((len(columns), len(columns)))  # Cholesky reads the lower triangle only
    for index, column in enumerate(columns):
        nonzero = np.flatnonzero(column)
        rows = nonzero if 8 * len(nonzero) < len(column) else slice(None)
        gram[index, : index + 1] = columns[: index + 1, rows] @ column[rows]
    return _are_pivots_large(gram, np.sqrt(np.diagonal(gram)))
