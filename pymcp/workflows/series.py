"""Split a frame into the series that the columns `by` define, and tabulate each in parallel."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy

from pymcp.compiler.checks import parse_text_predictors
from pymcp.compiler.x_selection import split_transform
from pymcp.data.frames import convert_to_frame, get_column
from pymcp.data.levels import check_levels, factorize_column, format_level
from pymcp.data.variables import EncodingState, VariableEvaluator
from pymcp.errors import McpError, warn
from pymcp.formula.model_formula import read_model_formula
from pymcp.syntax.parser import get_model_texts
from pymcp.typing import Seed
from pymcp.validation import check_name
from pymcp.workflows.parallel import format_error, run_tasks

# Maps the rows of one series to its table and its warnings.
type SeriesTask = Callable[[pd.DataFrame, np.random.Generator], tuple[pd.DataFrame, Sequence[str]]]


def split_series(
    data: Any,
    by: str | Sequence[str],
    formulas: str | Sequence[str],
    par_x: str | None,
    reserved_columns: Collection[str],
) -> tuple[list[str], DataFrameGroupBy]:
    """Return the columns of `by`, and the rows grouped by them. A missing key is a series too.

    Args:
        formulas: The model, which with `par_x` determines the text columns to parse.
        reserved_columns: The columns of the caller's result, which `by` must not name.
    """
    frame = convert_to_frame(data)
    columns: list[Any] = list(by) if isinstance(by, list | tuple) else [by]
    if not columns:
        raise McpError("by must name at least one column that identifies the series.")
    for name in columns:
        check_name("column", name, frame.columns)
        if name in reserved_columns:
            raise McpError(f"by names '{name}', which is also a column of the result. Rename it.")
        column = get_column(frame, name)
        codes, levels = factorize_column(column, sort=True)
        check_levels(column, codes, list(map(format_level, levels)))
    columns = list(dict.fromkeys(columns))
    _parse_shared_text(frame, formulas, par_x)
    return columns, frame.groupby([frame[name] for name in columns], observed=True, dropna=False)


def _parse_shared_text(frame: pd.DataFrame, formulas: str | Sequence[str], par_x: Any) -> None:
    """Parse text in place, since one series alone may not show the order of day and month."""
    formula = read_model_formula(get_model_texts(formulas))
    evaluator = VariableEvaluator(frame, EncodingState(pi_is_column="pi" in frame.columns))
    with suppress(McpError):  # an invalid value fails only the series that holds it
        if isinstance(par_x, str):
            column, _ = split_transform(par_x, list(frame.columns))
            evaluator.parse_text(column, allow_digit_dates=True)
        parse_text_predictors(formula, evaluator)


def tabulate_series(
    task: SeriesTask,
    failure_table: pd.DataFrame,
    columns: list[str],
    series: DataFrameGroupBy,
    *,
    seed: Seed,
    cores: int | None,
    quiet: bool,
) -> pd.DataFrame:
    """Stack the tables of `task`, each with its key in `columns` and its `warning` and `error`.

    A series that fails has `failure_table`. If several all fail with one error, that is raised.
    """
    results = run_tasks(
        partial(_run_series_task, task, failure_table, columns),
        (rows for _, rows in series),
        total=series.ngroups,
        unit="series",
        seed=seed,
        cores=cores,
        quiet=quiet,
    )
    tables, has_warnings, errors = zip(*results, strict=True)
    if len(tables) > 1 and len(set(errors)) == 1 and errors[0]:
        raise McpError(f"Every series failed with the same error. {errors[0]}")
    if (error_count := sum(map(bool, errors))) or any(has_warnings):
        warn(
            f"Of {len(tables)} series, {error_count} failed and {sum(has_warnings)} had warnings. "
            "See the columns 'error' and 'warning'."
        )
    return pd.concat(tables)


def _run_series_task(
    task: SeriesTask,
    failure_table: pd.DataFrame,
    columns: list[str],
    rows: pd.DataFrame,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, bool, str | None]:
    warning = error = None
    try:
        table, warnings = task(rows, rng)
        warning = "\n".join(warnings) or None
    except Exception as exception:  # no failure in one series may discard the others
        table, error = failure_table, format_error(exception)
    keys = rows[columns].iloc[np.zeros(len(table), int)].set_axis(table.index)
    table = pd.concat([keys, table], axis=1).assign(warning=warning, error=error)
    return table, warning is not None, error
