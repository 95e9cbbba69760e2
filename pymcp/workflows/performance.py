"""Summarize a simulation study's replicates: bias, precision, coverage and power."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

POINT_COLUMN = "_point"  # the index of a replicate's grid point
_Z = ndtri(0.975)


def compute_wilson_interval(fraction: float, trial_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a binomial proportion."""
    if not trial_count:
        return np.nan, np.nan
    ratio = _Z**2 / trial_count
    center = (fraction + ratio / 2) / (1 + ratio)
    half_width = np.sqrt(ratio * fraction * (1 - fraction) + ratio**2 / 4) / (1 + ratio)
    # Clipping removes rounding errors at the fractions 0 and 1.
    return np.clip(center - half_width, 0, fraction), np.clip(center + half_width, fraction, 1)


def summarize_replicates(
    replicates: pd.DataFrame,
    key: str,
    summarize: Callable[[pd.DataFrame], dict[str, Any]],
    failure_rates: dict[Any, float],
) -> pd.DataFrame:
    """Return a row per model, grid point and value of the column `key`, indexed by the last."""
    groups = replicates.groupby(["model", POINT_COLUMN, key], sort=False)
    with np.errstate(all="ignore"):
        records = [
            {key: name, "model": model, POINT_COLUMN: point}
            | summarize(rows)
            | {
                "not_converged": 1 - rows["converged"].mean(),
                "failed": failure_rates[model, point],
            }
            for (model, point, name), rows in groups
        ]
    return pd.DataFrame(records).sort_values(POINT_COLUMN, kind="stable").set_index(key)


def summarize_estimates(rows: pd.DataFrame) -> dict[str, Any]:
    truth, lower, upper = rows["truth"], rows["lower"], rows["upper"]
    error = rows["mean"] - truth
    rmse = (error**2).mean() ** 0.5
    return {
        "truth": truth.mean(),
        **_summarize_mean("bias", error),
        "rmse": rmse,
        "rmse_mcse": (error**2).sem() / (2 * rmse) if rmse else 0.0,  # by the delta method
        **_summarize_mean("sd", rows["sd"]),
        **_summarize_fraction("coverage", truth.between(lower, upper)[truth.notna()]),
        **_summarize_fraction("power", ((lower > 0) | (upper < 0))[rows["has_power"].eq(True)]),
    }


def summarize_probabilities(rows: pd.DataFrame, threshold: float) -> dict[str, Any]:
    probabilities = rows["prob"].dropna()
    return _summarize_fraction("power", probabilities > threshold) | {"prob": probabilities.mean()}


def _summarize_mean(name: str, values: pd.Series) -> dict[str, Any]:
    return {name: values.mean(), f"{name}_mcse": values.sem()}


def _summarize_fraction(name: str, is_success: pd.Series) -> dict[str, Any]:
    summary = _summarize_mean(name, is_success.astype(float))
    lower, upper = compute_wilson_interval(summary[name], len(is_success))
    return summary | {f"{name}_lower": lower, f"{name}_upper": upper}
