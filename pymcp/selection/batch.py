"""`select(by=)`: one table of the changes in many series."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pymcp.selection.detection import LOCATION_COLUMNS
from pymcp.selection.result import Selection
from pymcp.typing import Seed
from pymcp.workflows.series import split_series, tabulate_series

_STATUS_COLUMNS = ["warning", "error"]
_EFFECT_COLUMNS = [
    f"{effect}{suffix}"
    for effect in ("jump", "slope_change", "sigma_ratio")
    for suffix in ("", "_lower", "_upper")
]
_RESULT_COLUMNS = ("change", *LOCATION_COLUMNS, "prob", *_EFFECT_COLUMNS, *_STATUS_COLUMNS)

type SelectFunction = Callable[[pd.DataFrame, np.random.Generator], Selection]


def select_by_series(
    select_series: SelectFunction,
    data: Any,
    by: str | Sequence[str],
    formulas: Sequence[str],
    par_x: str | None,
    seed: Seed,
    cores: int | None,
    quiet: bool,
) -> pd.DataFrame:
    """Return a row per change, and one with the reason in `error` for each series that failed."""
    columns, series = split_series(data, by, formulas, par_x, _RESULT_COLUMNS)
    task, failure_table = partial(_tabulate_changes, select_series), pd.DataFrame(index=[0])
    table = tabulate_series(
        task, failure_table, columns, series, seed=seed, cores=cores, quiet=quiet
    ).rename_axis("change")
    return table[[*(name for name in table if name not in _STATUS_COLUMNS), *_STATUS_COLUMNS]]


def _tabulate_changes(
    select_series: SelectFunction, rows: pd.DataFrame, rng: np.random.Generator
) -> tuple[pd.DataFrame, Sequence[str]]:
    selection = select_series(rows, rng)
    return selection.find_change_points(), selection.warnings
