"""Residual autocorrelation and the uniformity of leave-one-out PIT values."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from scipy import special

from pymcp.plots.distribution_checks import REPLICATE_COLOR
from pymcp.plots.layout import group_rows
from pymcp.plots.style import FOREGROUND_COLOR
from pymcp.results.state import FitState
from pymcp.typing import FloatArray, IntArray

_MAX_LAG = 50
_ECDF_POINT_COUNT = 100
_ECDF_SIMULATION_COUNT = 1000


def label_series(fit: FitState) -> IntArray:
    """Return each row's series: that of `ar()`, or else the row's groups and tied factor levels."""
    model, compiled = fit.model, fit.compiled
    if model.arma is not None:
        return model.rows.series
    labels = np.zeros(len(model.rows), np.int64)
    for columns in (list(model.levels), list({**model.levels, **compiled.factor_levels})):
        for label, rows in enumerate(group_rows(compiled.data, columns).values()):
            labels[rows] = label
        has_ties = len(np.unique(np.c_[labels, model.rows.x], axis=0)) < len(labels)
        if not has_ties or compiled.par_x is None:
            break
    return labels


def compute_autocorrelations(
    residuals: FloatArray, series: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the autocorrelation at lags from 1, averaged over draws, and its standard error.

    `residuals` has draws by rows in order, with NaN where missing. The standard error is that of
    independent residuals, and holds also if their variance differs between rows.
    """
    max_lag = min(int(10 * np.log10(len(series))), int(np.bincount(series).max()) - 1, _MAX_LAG)
    values = np.nan_to_num(residuals)
    values = np.nan_to_num(values / np.sqrt(np.sum(values**2, axis=1, keepdims=True)))
    is_present = ~np.isnan(residuals[0])
    correlations, variances, pair_counts = np.zeros((3, max_lag))
    for lag in range(1, max_lag + 1):
        is_pair = (series[lag:] == series[:-lag]) & is_present[lag:] & is_present[:-lag]
        products = values[:, lag:] * values[:, :-lag] * is_pair
        correlations[lag - 1] = products.sum() / len(values)
        variances[lag - 1] = np.vdot(products, products) / len(values)
        pair_counts[lag - 1] = is_pair.sum()
    return correlations, np.sqrt(pair_counts * variances.sum() / max(pair_counts.sum(), 1))


def draw_autocorrelations(
    ax: Axes, residuals: FloatArray, series: IntArray, width: float
) -> dict[str, Artist]:
    correlations, errors = compute_autocorrelations(residuals, series)
    if not len(correlations):
        return {}
    lags, limits = np.arange(1, len(errors) + 1), special.ndtri((1 + width) / 2) * errors
    edges = np.append(lags, lags[-1] + 1) - 0.5
    band = ax.stairs(limits, edges, baseline=-limits, fill=True, color=REPLICATE_COLOR, alpha=0.35)
    band.set(gid="replicated", linewidth=0)
    band.sticky_edges.y.clear()
    ax.axhline(0, color=FOREGROUND_COLOR, linewidth=0.6)
    ax.vlines(lags, 0, correlations, colors=FOREGROUND_COLOR, linewidth=1.2)
    (points,) = ax.plot(lags, correlations, "o", color=FOREGROUND_COLOR, ms=4, gid="data")
    return {"Observed": points, f"Independent residuals, {100 * width:g}%": band}


def compute_ecdf_band(value_count: int, width: float, rng: np.random.Generator) -> FloatArray:
    """Return a grid, and limits that the ECDF of uniform values keeps at all its points at once."""
    point_count = min(_ECDF_POINT_COUNT, max(value_count, 10))
    grid = np.linspace(0, 1, point_count + 1)
    counts = rng.multinomial(value_count, np.diff(grid), _ECDF_SIMULATION_COUNT)
    errors = np.sqrt(grid * (1 - grid) / value_count)
    scores = (counts.cumsum(axis=1)[:, :-1] / value_count - grid[1:-1]) / errors[1:-1]
    limits = np.quantile(np.abs(scores).max(axis=1), width) * errors
    return np.array([grid, np.maximum(grid - limits, 0), np.minimum(grid + limits, 1)])


def draw_pit_ecdf(
    ax: Axes, values: FloatArray, width: float, rng: np.random.Generator
) -> dict[str, Artist]:
    grid, lower, upper = compute_ecdf_band(len(values), width, rng)
    band = ax.fill_between(grid, lower - grid, upper - grid, color=REPLICATE_COLOR, alpha=0.35)
    band.set(gid="replicated", linewidth=0)
    ecdf = np.r_[0, np.searchsorted(np.sort(values), grid[1:], side="right") / len(values)]
    ax.axhline(0, color=FOREGROUND_COLOR, linewidth=0.6)
    (line,) = ax.plot(grid, ecdf - grid, color=FOREGROUND_COLOR, linewidth=1.5, gid="data")
    return {"Observed": line, f"Uniform, {100 * width:g}% simultaneous": band}
