"""Whether `ar()` is stationary and `ma()` invertible, all along the data."""

import numpy as np

from pymcp.errors import format_list
from pymcp.model.draws import ParameterValues
from pymcp.model.linear_predictor import compute_linear_predictors
from pymcp.model.spec import Model
from pymcp.results.state import FitState
from pymcp.typing import FloatArray, IntArray

# By kind of lag: the sign of its coefficients in the polynomial, the fault, and its usual cause.
_CRITERIA = {
    "ar": (1, "not stationary", "a trend or a change point is missing"),
    "ma": (-1, "not invertible", "the order is too high"),
}


def diagnose_stationarity(state: FitState, values: ParameterValues) -> list[str]:
    """Check a fit of one response."""
    model, messages = state.model, []
    if model.arma is None:
        return []
    rows = model.rows.take_rows(_select_representative_rows(model, values))
    for kind, (sign, fault, cause) in _CRITERIA.items():
        dpars = [dpar.name for dpar in model.dpars.values() if dpar.kind == kind]
        if not dpars:
            continue
        lags = compute_linear_predictors(model, rows, values, dpars).values()
        fraction = (~is_stationary([sign * lag for lag in lags])).any(axis=0).mean()
        if fraction > state.thresholds[kind]:
            names = dict.fromkeys(term.parameter for term in model.terms if term.dpar in dpars)
            messages.append(
                f"In {fraction:.0%} of the draws, the {kind}() part ({format_list(names)}) is "
                f"{fault} somewhere in the data, so forecasts may diverge. Often {cause}. Try "
                f"that, a simpler {kind}(), or tighter priors on it."
            )
    return messages


def is_stationary(lags: list[FloatArray]) -> np.ndarray:
    """Return whether all partial autocorrelations are in (-1, 1), by the step-down recursion."""
    result = np.asarray(True)
    with np.errstate(all="ignore"):
        while lags:
            *lags, last = lags
            result = result & (np.abs(last) < 1)
            lags = [(a + last * b) / (1 - last**2) for a, b in zip(lags, lags[::-1], strict=True)]
    return result


def _select_representative_rows(model: Model, values: ParameterValues) -> IntArray:
    """Return rows along x, beside each change point, and at each lag predictor's extremes."""
    rows = model.rows
    order = np.argsort(rows.x)
    medians = [np.median(values[point.name]) for point in model.change_points]
    after = np.searchsorted(rows.x[order], medians)
    ranks = np.concatenate([np.linspace(0, len(rows) - 1, 30).astype(int), after, after - 1])
    columns = {t.column for t in model.terms if model.dpars[t.dpar].lag and t.column is not None}
    extremes = [find(rows.columns[c]) for c in columns for find in (np.argmin, np.argmax)]
    return np.array([*order[ranks.clip(0, len(rows) - 1)], *extremes])
