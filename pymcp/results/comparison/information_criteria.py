"""Estimates of out-of-sample predictive accuracy: PSIS-LOO, WAIC and LOO-PIT."""

from __future__ import annotations  # `inspect.signature` cannot resolve ELPDDataLOO

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from pymcp.errors import McpError, format_list, warn
from pymcp.families.additions import LEFT_CENSORED, RIGHT_CENSORED, build_arguments
from pymcp.results.comparison.psis import (
    compute_pointwise_loo,
    compute_psis_weights,
    reduce_log_likelihoods,
)
from pymcp.results.prediction.chunks import Chunk, get_family_dpars
from pymcp.results.prediction.evaluation import Prediction
from pymcp.results.state import FitState
from pymcp.typing import FloatArray, IntArray

if TYPE_CHECKING:
    from arviz_stats import ELPDDataLOO

MIN_DRAWS = 25  # leaves five in the Pareto tail
_MAX_WAIC_PENALTY = 0.4
_DEPENDENT_ROWS_WARNING = (
    "With ar() or ma(), rows are not independent: a row that is left out still informs the later "
    "ones. This measures one-step prediction given the rest of the series, so check forecasts on "
    "data held out from the end."
)


@dataclass(frozen=True)
class Waic:
    """The widely applicable information criterion, with the fields of ArviZ's LOO result."""

    elpd: float
    se: float
    p: float
    n_samples: int
    n_data_points: int
    warning: bool
    elpd_i: FloatArray = field(repr=False, compare=False)

    @property
    def waic(self) -> float:
        """The criterion on the deviance scale."""
        return -2 * self.elpd


def loo(fit: FitState, ndraws: int | None = None) -> ELPDDataLOO:
    """Estimate leave-one-out cross-validation by Pareto-smoothed importance sampling.

    With several responses, one response of one row is left out at a time.

    Args:
        ndraws: The number of evenly spaced draws to use; None for all.

    Returns:
        ArviZ's result, with `elpd`, `se` and `p`, and `elpd_i` and `pareto_k` by observation.

    Example:
        fit.loo().elpd
    """
    result = compute_loo(fit, ndraws)
    warn_about_loo(fit, result, "")
    return result


def waic(fit: FitState, ndraws: int | None = None) -> Waic:
    """Compute WAIC as an expected log predictive density. `loo` is more robust.

    Args:
        ndraws: The number of evenly spaced draws to use; None for all.

    Returns:
        A result with `elpd`, `se`, `p`, `waic`, and `elpd_i` by observation.

    Example:
        fit.waic().elpd
    """

    def reduce_rows(log_likelihoods: FloatArray) -> FloatArray:
        reduction = reduce_log_likelihoods(log_likelihoods, selected_count=0)
        return np.column_stack([reduction.log_densities, reduction.variances])

    prediction = _build_prediction(fit, ndraws)
    log_densities, penalties = _reduce_observations(prediction, reduce_rows, 2).T
    elpd, unreliable_count = log_densities - penalties, int((penalties > _MAX_WAIC_PENALTY).sum())
    if fit.model.arma:
        warn(_DEPENDENT_ROWS_WARNING)
    if unreliable_count:
        warn(
            f"WAIC is unreliable for {unreliable_count} rows, whose penalty is above "
            f"{_MAX_WAIC_PENALTY}. Use loo()."
        )
    return Waic(
        elpd=float(elpd.sum()),
        se=compute_standard_error(elpd),
        p=float(penalties.sum()),
        n_samples=prediction.inputs.draw_count,
        n_data_points=len(elpd),
        warning=unreliable_count > 0,
        elpd_i=elpd,
    )


def compute_loo(fit: FitState, ndraws: int | None = None) -> ELPDDataLOO:
    """Return the result of `loo` without issuing its warnings."""
    import xarray as xr
    from arviz_stats import ELPDDataLOO

    prediction = _build_prediction(fit, ndraws)
    draw_count = prediction.inputs.draw_count
    efficiency = _estimate_efficiency(fit, draw_count)
    elpd, log_densities, shapes = _reduce_observations(
        prediction, lambda values: compute_pointwise_loo(values, efficiency), 3
    ).T
    good_k, indices = min(1 - 1 / np.log10(draw_count), 0.7), get_observed_indices(fit)
    coords: dict[str, Any] = {"row": indices}
    if len(fit.model.responses) > 1:
        names = np.array([response.name for response in fit.model.responses])
        coords["response"] = ("row", names[indices // len(fit.model.rows)])
    return ELPDDataLOO(
        elpd=float(elpd.sum()),
        se=compute_standard_error(elpd),
        p=float((log_densities - elpd).sum()),
        n_samples=draw_count,
        n_data_points=len(elpd),
        scale="log",
        warning=bool((shapes > good_k).any()),
        good_k=good_k,
        elpd_i=xr.DataArray(elpd, coords, ["row"], name="elpd_i"),
        pareto_k=xr.DataArray(shapes, coords, ["row"], name="pareto_k"),
    )


def compute_loo_pit(
    fit: FitState, rng: np.random.Generator, ndraws: int | None = None
) -> FloatArray:
    """Return each response's leave-one-out probability integral transform; NaN where missing.

    Discrete and censored responses are randomized, so a calibrated model gives uniform values.
    """
    prediction, family = _build_prediction(fit, ndraws), fit.model.family
    efficiency = _estimate_efficiency(fit, prediction.inputs.draw_count)

    def compute_cdf_interval(chunk: Chunk, _: np.random.Generator) -> FloatArray:
        log_likelihoods = chunk.materialize(chunk.compute_log_likelihood())
        weights = compute_psis_weights(log_likelihoods, efficiency)
        dpars = chunk.compute_dpars(get_family_dpars(fit.model))
        arguments = build_arguments({d: np.asarray(v) for d, v in dpars.items()}, chunk.additions)

        def compute_cdf(y: FloatArray) -> FloatArray:
            return (weights * np.exp(family.compute_log_cdf(y[:, None], arguments))).sum(axis=1)

        y, censoring = chunk.rows.response, chunk.rows.get_addition("cens")
        lower = cdf = compute_cdf(y)
        if family.support.is_discrete:
            lower = np.where(y > 0, compute_cdf(y - 1), 0.0)
        is_left, is_right = censoring == LEFT_CENSORED, censoring == RIGHT_CENSORED
        lower = np.select([is_left, is_right], [0.0, cdf], lower)
        return np.column_stack([lower, np.where(is_right, 1.0, cdf)])

    lower, upper = prediction.reduce(compute_cdf_interval, 2).T
    pit = (lower + rng.random(len(lower)) * (upper - lower)).clip(0, 1)
    return np.where(prediction.is_observed, pit, np.nan)


def get_observed_indices(fit: FitState) -> IntArray:
    """Return the indices of the observed values in `rows.responses.ravel()`."""
    return np.flatnonzero(~np.isnan(fit.model.rows.responses))


def compute_standard_error(pointwise: FloatArray) -> float:
    """Return the standard error of the sum of `pointwise`."""
    return float(np.sqrt(len(pointwise) * pointwise.var(ddof=1)))


def warn_about_loo(fit: FitState, result: ELPDDataLOO, prefix: str) -> None:
    if fit.model.arma:
        warn(prefix + _DEPENDENT_ROWS_WARNING)
    if result.warning:
        indices = get_observed_indices(fit)[result.pareto_k > result.good_k]
        labels = fit.compiled.data.index[np.unique(indices % len(fit.model.rows))]
        warn(
            f"{prefix}Pareto k is above {result.good_k:.2f} at rows {format_list(labels, 5)}, so "
            "LOO is unreliable for them. Such rows are often outliers or adjacent to a jump. To "
            "check one, refit with its response missing and evaluate it with log_lik()."
        )


def _build_prediction(fit: FitState, ndraws: int | None) -> Prediction:
    dpars = get_family_dpars(fit.model)
    prediction = Prediction(fit, None, dpars, requires_response=True, ndraws=ndraws)
    if (draw_count := prediction.inputs.draw_count) < MIN_DRAWS:
        remedy = "`iter` or `chains`" if ndraws is None else "`ndraws`"
        raise McpError(
            f"loo() and waic() require at least {MIN_DRAWS} posterior draws; got {draw_count}. "
            f"Increase {remedy}."
        )
    return prediction


def _estimate_efficiency(fit: FitState, draw_count: int) -> float:
    """Return the mean bulk ESS per draw. Thinning to `draw_count` raises it to at most 1."""
    ess = fit.get_convergence()[:, 1]
    if not np.isfinite(ess).any():
        return 1.0
    mean_ess = float(ess[np.isfinite(ess)].mean())
    return max(mean_ess / len(fit.get_draws().pooled), min(mean_ess / draw_count, 1.0))


def _reduce_observations(
    prediction: Prediction, reduce_rows: Callable[[FloatArray], FloatArray], column_count: int
) -> FloatArray:
    def reduce_chunk(chunk: Chunk, _: np.random.Generator) -> FloatArray:
        return reduce_rows(chunk.expand_draws(chunk.compute_log_likelihood()))

    return prediction.reduce(reduce_chunk, column_count)[prediction.is_observed]
