"""Fit the approximation to the posterior from which copula moves propose."""

import numpy as np
from scipy import special

from pymcp.backends.native.adaptation.statistics import extend_dense_pieces, separate_ties
from pymcp.backends.native.encoding.plan import SamplingPlan
from pymcp.backends.native.kernels.copula import KNOT_SCORES
from pymcp.backends.native.kernels.model_tables import ENTRY, Groups
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import Copula
from pymcp.typing import FloatArray, IntArray

_MAX_DIMENSION = 24
_MAX_DISPERSION = 4.0  # of the counts between smoothed knots; 1 if the draws are independent
_INFLATION = 1.08  # a proposal that is too wide costs less than one that is too narrow
_RIDGE = 1e-3  # keeps the scores' covariance positive definite
_KNOT_PROBABILITIES = special.ndtr(KNOT_SCORES)

NO_COPULA = Copula(
    value_indices=np.zeros(0, np.int64),
    shifts=np.zeros(0, ENTRY),
    shift_starts=np.zeros(1, np.int64),
    knots=np.zeros((0, 0)),
    cholesky_factor=np.zeros((0, 0)),
    fitted_batch=ABSENT,
)


def _build_smoother() -> FloatArray:
    """Return the matrix that fits a cubic in the scores to quantiles, by weighted least squares."""
    basis, weights = np.vander(KNOT_SCORES, 4), np.exp(-(KNOT_SCORES**2) / 4)
    return (basis @ np.linalg.pinv(basis * weights[:, None]) * weights).T


_SMOOTHER = _build_smoother()


def _fit_knots(draws: FloatArray) -> FloatArray:
    """Smooth the quantiles where the draws allow it: their noise would lower the acceptance."""
    ordered, draw_count = np.sort(draws), draws.shape[1]
    knots = separate_ties(ordered[:, (_KNOT_PROBABILITIES * draw_count).astype(int)])
    medians = knots[:, [len(KNOT_SCORES) // 2]]
    smooth_knots = (knots - medians) @ _SMOOTHER + medians
    ranks = np.array([*map(np.searchsorted, ordered, smooth_knots, strict=True)])
    counts, expected = np.diff(ranks), np.diff(_KNOT_PROBABILITIES) * draw_count
    is_smooth = ((counts - expected) ** 2 / (expected + 1)).mean(axis=1) < _MAX_DISPERSION
    is_smooth &= (np.diff(smooth_knots) > 0).all(axis=1)
    is_smooth &= (smooth_knots[:, 0] < knots[:, 2]) & (smooth_knots[:, -1] > knots[:, -3])
    knots[is_smooth] = smooth_knots[is_smooth]
    # The outer pieces are extrapolated, and must cover tails that warm-up seldom visited.
    min_width = 3 * np.ptp(knots, axis=1) / len(KNOT_SCORES)
    knots[:, 0] = np.minimum(knots[:, 1], ordered[:, 0]) - min_width
    knots[:, -1] = np.maximum(knots[:, -2], ordered[:, -1]) + min_width
    return extend_dense_pieces(knots)


def fit_knots_and_factor(draws: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return `Copula.knots` and `Copula.cholesky_factor` for coordinates by draws."""
    knots = _fit_knots(draws)
    scores = np.array([np.interp(*pair, KNOT_SCORES) for pair in zip(draws, knots, strict=True)])
    covariance = scores @ scores.T * (_INFLATION**2 / draws.shape[1])
    return knots, np.linalg.cholesky(covariance + _RIDGE * np.eye(len(draws)))


def _select_fitted_batch(groups: Groups) -> int:
    """Return the largest predictor batch whose levels are all independent, or ABSENT."""
    batches = groups.batches[: groups.predictor_batch_count]
    sizes = batches["level_count"] * batches["effect_count"] * (batches["color_count"] == 1)
    return int(np.argmax(sizes)) if sizes.any() else ABSENT


def _build_transform(plan: SamplingPlan, value_indices: IntArray) -> FloatArray:
    """Return the map to mean centers, groups' locations and the coordinates of the slots."""
    priors, dimension = plan.tables.priors, len(value_indices)
    rows = {index: row for row, index in enumerate(value_indices.tolist())}
    weights = np.zeros((dimension, len(plan.model.scalar_names)))
    for slot, coordinates in zip(plan.analysis.slots, plan.analysis.coordinates, strict=True):
        weights[rows[plan.model.slices[slot.parameter.name].start]] = coordinates
    for point in priors.change_points:
        own = slice(point["covariate_start"], point["covariate_stop"])
        covariates = priors.covariates[own]
        if point["value_index"] in rows:
            weights[rows[point["value_index"]], covariates["value_index"]] = covariates["mean"]
        if point["deviation_index"] != ABSENT:
            for index, cell in enumerate(priors.level_cell_starts[:-1], point["deviation_index"]):
                weights[rows[index], point["value_index"]] = 1.0
                weights[rows[index], covariates["value_index"]] = priors.cell_covariates[cell, own]
    return np.ascontiguousarray(np.tril(weights[:, value_indices], -1))


def fit_copula(plan: SamplingPlan, pooled: FloatArray) -> Copula:
    """Return `NO_COPULA` if there are too many values for one proposal to suit them all."""
    priors, groups = plan.tables.priors, plan.tables.groups
    fitted_batch, scalars = _select_fitted_batch(groups), priors.scalars["value_index"].tolist()
    # A coordinate can only be shifted by earlier values, so the change points follow the scalars.
    indices = scalars[priors.free_change_point_count :] + scalars[: priors.free_change_point_count]
    indices += groups.correlation_indices[groups.correlation_indices != ABSENT].tolist()
    for batch_index, batch in enumerate(groups.batches):
        effects = groups.effects[batch["effect_start"] :][: batch["effect_count"]]
        for start in effects["value_index"] if batch_index != fitted_batch else ():
            indices += range(start, start + batch["level_count"])
    if not 0 < len(indices) <= _MAX_DIMENSION:
        return NO_COPULA
    value_indices = np.array(indices, np.int64)
    transform, draws = _build_transform(plan, value_indices), pooled.T[value_indices]
    rows, columns = np.nonzero(transform)
    shifts = np.zeros(len(rows), ENTRY)
    shifts["index"], shifts["weight"] = value_indices[columns], transform[rows, columns]
    starts = np.searchsorted(rows, np.arange(len(indices) + 1))
    knots, factor = fit_knots_and_factor(draws + transform @ draws)
    return Copula(value_indices, shifts, starts, knots, factor, fitted_batch)
