"""The values that covariates take in tables of change points and segments."""

from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.model.data import ModelData
from pymcp.results.prediction.grid import get_typical_value, read_fixed_values
from pymcp.validation import check_name


def get_covariate_columns(compiled: CompiledModel) -> list[str]:
    return [column for column in compiled.predictor_cols if column != compiled.par_x]


def build_reference_rows(
    compiled: CompiledModel, by: Sequence[str], at: Mapping[str, Any] | None
) -> pd.DataFrame:
    """Return a row per observed combination of `by`, crossed with the values in `at`.

    Other factors are at their reference level, and numeric covariates at their mean. A group has
    its own value of each covariate that is constant within it.
    """
    covariates = get_covariate_columns(compiled)
    fixed = read_fixed_values(compiled, at)
    for column in fixed:
        check_name("covariate", column, [*covariates, *by])
    typical = {column: get_typical_value(compiled, column) for column in covariates}
    keys = [column for column in by if column not in fixed]
    records = [typical]
    if keys:
        data = compiled.data[list(dict.fromkeys([*keys, *covariates]))].reset_index(drop=True)
        if any(column in compiled.model.levels for column in keys):
            distinct_counts = data.groupby(keys, observed=True).nunique().max()
            keys += list(distinct_counts.index[distinct_counts == 1])
        observed = data[keys].drop_duplicates().sort_values(keys).to_dict("records")
        records = [typical | {str(key): value for key, value in row.items()} for row in observed]
    crossed = [dict(zip(fixed, values, strict=True)) for values in product(*fixed.values())]
    rows = [record | values for record in records for values in crossed]
    return pd.DataFrame(rows, pd.RangeIndex(len(rows)))


def encode_reference_rows(
    compiled: CompiledModel, frame: pd.DataFrame, x: Any = None, groups: Collection[str] = ()
) -> ModelData:
    """Encode `frame` at `x`, by default min(x). Of the grouping columns it needs only `groups`."""
    x = np.full(len(frame), compiled.model.x_range[0]) if x is None else x
    frame = frame.assign(**{str(compiled.par_x): compiled.axis.from_number(x)})
    optional = {*compiled.group_levels, *compiled.encoder.addition_cols.values()} - {*groups}
    return compiled.encode_data(frame, optional=optional, response=False)
