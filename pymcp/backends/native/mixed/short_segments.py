"""Aim the proposals for change points at rows that the chains fit badly, during warm-up."""

from collections.abc import Iterator

import numpy as np

from pymcp.backends.native.adaptation.window_scan import (
    MIN_SCANNED_ROW_COUNT,
    Scores,
    select_windows,
)
from pymcp.backends.native.mixed.kernels import types
from pymcp.backends.native.mixed.moves.sweep import Move
from pymcp.backends.native.mixed.plan import Plan
from pymcp.model.draws import split_by_parameter
from pymcp.model.linear_predictor import compute_linear_predictors
from pymcp.model.spec import Model
from pymcp.typing import FloatArray

_MIN_DISTINCT_X_COUNT = MIN_SCANNED_ROW_COUNT // 2
_RELOCATIONS_PER_PAIR = 10


def _compute_scores(model: Model, values: FloatArray) -> Iterator[Scores]:
    """Yield the scores of each response's innovations, in `mu` and in a modeled sigma."""
    for view in model.split_responses():
        rows = view.rows
        if view.arma:
            rows = rows.take_rows(np.lexsort((rows.x, rows.series)))
        predictors = compute_linear_predictors(view, rows, split_by_parameter(view, values[None]))
        residuals = view.family.transform(rows.response) - predictors["mu"][:, 0]
        weights = rows.get_addition("weights") * ~np.isnan(residuals)
        innovations = residuals = np.nan_to_num(residuals)
        for dpar in view.dpars.values():
            if dpar.lag:
                lagged = np.roll(residuals, dpar.lag) * (
                    np.roll(rows.series, dpar.lag) == rows.series
                )
                innovations = innovations - predictors[dpar.name][:, 0] * lagged
        sigmas, is_modeled = predictors["sigma"][:, 0], view.dpars["sigma"].is_modeled
        curvatures = (
            weights
            * rows.get_addition("precision")
            / (np.exp(sigmas) if is_modeled else sigmas) ** 2
        )
        yield Scores(rows.x, curvatures * innovations, curvatures, np.ones(1))
        if is_modeled:
            yield Scores(rows.x, curvatures * innovations**2 - weights, 2 * weights, np.ones(1))


def list_scan_tunings(plan: Plan, tuning: types.Tuning, values: FloatArray) -> list[types.Tuning]:
    """Return a tuning for each end of each run of rows that the parameter `values` fit badly."""
    model, step = plan.layout.model, plan.steps.get(Move.NONCENTERED)
    if not (
        step and step.change_point_count and len(np.unique(model.rows.x)) >= _MIN_DISTINCT_X_COUNT
    ):
        return []
    rates = tuning.proposal_rates.copy()
    rates[plan.get_step_index(Move.NONCENTERED), types.RELOCATE] = (
        _RELOCATIONS_PER_PAIR * step.change_point_count**2
    )
    row_count, knot_count = tuning.knots.shape
    return [
        tuning._replace(
            proposal_rates=rates,
            knots=np.tile(np.linspace(lower, upper, knot_count), (row_count, 1)),
        )
        for window in select_windows(_compute_scores(model, values))
        for lower, upper in (
            (window[f"{end}_lower"], window[f"{end}_upper"]) for end in ("start", "end")
        )
    ]
