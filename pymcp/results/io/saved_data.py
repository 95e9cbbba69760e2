"""Select the part of the fitted data that a file stores."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.data.levels import format_level
from pymcp.errors import McpError
from pymcp.formula.model_formula import read_model_formula
from pymcp.formula.term_algebra import find_column_nodes
from pymcp.results.io.frame_codec import FrameEncoder, decode_value
from pymcp.results.prediction import true_values
from pymcp.syntax.ast import Node
from pymcp.syntax.parser import parse_prior
from pymcp.validation import check_name


def select_saved_data(compiled: CompiledModel, columns: str | Sequence[str]) -> pd.DataFrame:
    """Return the data to save. Unless `columns` is "all", nothing else can identify a row."""
    data = _replace_unsupported_levels(compiled)
    if isinstance(columns, str) and columns == "all":
        return data
    if isinstance(columns, str) and columns == "used":
        columns = []
    if not isinstance(columns, list | tuple | pd.Index):
        raise McpError(f'columns must be "used", "all" or a list of names; got {columns!r}.')
    index_names = [name for name in data.index.names if isinstance(name, str)]
    for name in columns:
        check_name("column", name, [*data.columns, *index_names])
    names = _find_used_columns(compiled) | set(columns)
    has_row_numbers = data.index.name is None and data.index.dtype.kind in "iu"
    data = data.loc[:, data.columns.isin(names)].rename_axis(columns=None)
    if not (has_row_numbers or names.issuperset(data.index.names)):
        data = data.reset_index(drop=True)
    for index, dtype in enumerate(data.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):  # categories outlive the rows that had them
            data.isetitem(index, data.iloc[:, index].cat.remove_unused_categories().array)
    data.attrs = {key: value for key, value in data.attrs.items() if key == true_values.ATTRIBUTE}
    return data


def _find_used_columns(compiled: CompiledModel) -> set[Any]:
    """Return the names in the formulas, and in the priors for statistics such as `mean(z)`."""
    formula = read_model_formula(compiled.formulas)
    nodes: list[Node | None] = [node for s in formula.segments for node in s.column_nodes]
    for prior in map(parse_prior, compiled.arguments["prior"].values()):
        nodes += [prior.value, *((prior.bounds.lower, prior.bounds.upper) if prior.bounds else ())]
    names = {name.name for node in nodes if node for name in find_column_nodes(node)}
    others = (*formula.responses, *formula.additions.values(), formula.series, compiled.par_x)
    return names | {name for name in others if name is not None}


def _replace_unsupported_levels(compiled: CompiledModel) -> pd.DataFrame:
    """Store as a categorical of labels each factor whose values would not load as they are."""
    data, coding = compiled.data.copy(deep=False), compiled.encoder.coding
    for column, levels in coding.levels.items():
        if not isinstance(column, str) or column in coding.axes or data[column].dtype.kind != "O":
            continue
        encoder, labels = FrameEncoder(), list(map(format_level, levels))
        loaded_labels = [format_level(decode_value(encoder.encode_value(v))) for v in levels]
        if encoder.unsupported_types or loaded_labels != labels:
            data[column] = pd.Categorical(list(map(format_level, data[column])), labels)
    return data
