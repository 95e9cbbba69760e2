"""Fit one model to each of many series."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from pymcp.fit import Fit
from pymcp.results.summary.tables import SUMMARY_COLUMNS
from pymcp.typing import FamilyName, LinkName, SamplerName, Seed
from pymcp.validation import check_width
from pymcp.workflows.parallel import (
    check_arguments,
    fit_on_one_core,
    select_fit_arguments,
)
from pymcp.workflows.series import split_series, tabulate_series

_DATE_COLUMNS = {"mean_date": "mean", "lower_date": "lower", "upper_date": "upper"}
_STATUS_COLUMNS = ["converged", "warning", "error"]
_RESULT_COLUMNS = {"parameter", "sim", "match", *SUMMARY_COLUMNS, *_DATE_COLUMNS, *_STATUS_COLUMNS}


def fit_many(
    model: str | Sequence[str],
    data: Any,
    by: str | Sequence[str],
    *,
    width: float = 0.95,
    prior: Mapping[str, Any] | None = None,
    family: FamilyName = "gaussian",
    par_x: str | None = None,
    link: LinkName | None = None,
    sample: Literal["post", "both"] = "post",
    chains: int = 4,
    iter: int = 2500,
    warmup: int = 1000,
    sampler: SamplerName = "native",
    inits: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    min_segment: Any = None,
    diagnostics: Mapping[str, float | None] | bool | None = None,
    seed: Seed = None,
    cores: int | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Fit `model` separately to each series.

    Args:
        model: The formulas, as in `mcp`.
        data: The rows of all series.
        by: The column or columns whose values identify a series.
        width: The probability of the interval from `lower` to `upper`.
        prior: As in `mcp`, as are the following.
        family: The response distribution.
        par_x: The change-point variable.
        link: The link of the mean.
        sample: "post" or "both".
        chains: The number of chains in each fit.
        iter: The number of draws kept from each chain.
        warmup: The number of draws that each chain discards.
        sampler: The backend.
        inits: Initial values by parameter.
        min_segment: The minimum length of a segment.
        diagnostics: The thresholds of `converged` and of the warnings.
        seed: An integer or a NumPy Generator. Results do not depend on `cores`.
        cores: The number of series to fit in parallel. The default is joblib's configured
            `n_jobs`, or else all cores.
        quiet: Show no progress bar.

    Returns:
        A table indexed by parameter, with the `by` columns, the columns of `Fit.summary`,
        `converged`, `warning` and `error`. A series that failed has one row, with the reason in
        `error`. If x holds dates, `mean_date`, `lower_date` and `upper_date` give change points.

    Example:
        >>> table = pymcp.fit_many("y ~ 1, ~ 1", data, by="sensor", par_x="time", seed=1)
        >>> table.loc["cp_1"]
    """
    arguments = select_fit_arguments(locals())
    check_arguments(arguments)
    check_width(width)
    columns, series = split_series(data, by, model, par_x, _RESULT_COLUMNS)
    task = partial(_fit_series, arguments, width)
    failure_table = pd.DataFrame(np.nan, [""], SUMMARY_COLUMNS).assign(converged=False)
    table = tabulate_series(
        task, failure_table, columns, series, seed=seed, cores=cores, quiet=quiet
    ).rename_axis("parameter")
    leading = [*columns, *SUMMARY_COLUMNS]
    optional = [name for name in table if name not in (*leading, *_STATUS_COLUMNS)]
    return table[[*leading, *optional, *_STATUS_COLUMNS]]


def _fit_series(
    arguments: Mapping[str, Any], width: float, rows: pd.DataFrame, rng: np.random.Generator
) -> tuple[pd.DataFrame, Sequence[str]]:
    fit = fit_on_one_core(arguments, rows, rng)
    table = _add_date_columns(fit, fit.summary(width=width))
    return table.assign(converged=fit.converged), fit.warnings


def _add_date_columns(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """Each series counts days from its own first date, so only dates compare across series."""
    axis = fit._state.compiled.axis
    if axis.is_date:
        days = table.loc[[point.name for point in fit._state.model.change_points]]
        for name, statistic in _DATE_COLUMNS.items():
            table[name] = pd.Series(axis.to_own_type(days[statistic].to_numpy()), days.index)
    return table
