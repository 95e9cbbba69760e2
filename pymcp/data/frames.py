"""Input conversion, and columns as numbers, with errors that name the first invalid row."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pymcp.data.time_axis import Axis, get_time_kind
from pymcp.errors import McpError, format_unknown_name, prefix_errors
from pymcp.typing import FloatArray

_NUMERIC_TYPES = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


def convert_to_frame(data: Any) -> pd.DataFrame:
    """Return a pandas copy of a pandas or Polars frame, an Arrow table or a dict of columns."""
    if isinstance(data, pd.DataFrame):
        frame = data.copy()
    elif isinstance(data, Mapping):
        try:
            frame = pd.DataFrame({key: _convert_column(data[key]) for key in data}, copy=True)
        except (TypeError, ValueError) as error:
            raise McpError(f"The dict must hold columns of one length: {error}.") from None
    elif hasattr(data, "get_columns"):
        frame = pd.DataFrame({column.name: _convert_column(column) for column in data})
    elif hasattr(data, "column_names") and hasattr(data, "columns"):
        frame = pd.DataFrame(dict(enumerate(map(_convert_column, data.columns))))
        frame.columns = pd.Index(data.column_names)
    else:
        raise McpError(
            "data must be a pandas or Polars DataFrame, an Arrow table or a dict of columns, "
            f"not {type(data).__name__}."
        )
    if len(frame) == 0:
        raise McpError("The data frame is empty: it has no rows.")
    if not all(isinstance(name, str) for name in frame.columns):
        frame.columns = pd.Index([str(name) for name in frame.columns])
    for index, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype) and dtype.type is pd.CategoricalDtype.type:
            dictionary: Any = frame.iloc[:, index].array
            frame.isetitem(index, _convert_column(dictionary.__arrow_array__()))
    return frame


def _convert_column(column: Any) -> Any:
    match type(column).__module__.partition(".")[0]:
        case "polars":
            return _convert_polars_column(column)
        case "pyarrow":
            try:
                return column.to_pandas().array
            except ValueError, NotImplementedError:  # no NumPy equivalent, as for unions
                return _build_object_array(column.to_pylist())
        case "numpy" if column.ndim > 1:
            return _build_object_array(column)
    return column


def _convert_polars_column(column: Any) -> Any:
    # Polars' own to_pandas() needs pyarrow, which its users need not have.
    dtype = column.dtype
    match dtype.base_type().__name__:
        case "Enum":
            return pd.Categorical(column.to_list(), categories=dtype.categories.to_list())
        case "Categorical":
            return pd.Categorical(column.to_list())
        case "Datetime" if dtype.time_zone:
            return pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(dtype.time_zone)
        case "Date":
            return column.to_numpy().astype(object)
        case "Array" | "List" | "Struct" | "Int128" | "UInt128":
            return _build_object_array(column.to_list())
    values = column.to_numpy()
    return values if values.ndim == 1 else _build_object_array(column.to_list())


def _build_object_array(values: Any) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def get_column(frame: pd.DataFrame, name: str) -> pd.Series:
    if name not in frame.columns:
        message = format_unknown_name("column", name, frame.columns)
        if name in frame.index.names:
            message += f" '{name}' is the index: use data.reset_index()."
        elif len(frame.columns) == 1 and re.search(r"[;\t|]", frame.columns[0]):
            message += " The file may have another separator: see sep= in read_csv."
        elif any(column.startswith("Unnamed: ") for column in frame.columns[1:]):
            message += " The file may have lines above its header: see skiprows= in read_csv."
        raise McpError(message)
    column = frame[name]
    if isinstance(column, pd.DataFrame):
        raise McpError(f"The data has several columns named '{name}'. Rename or drop one.")
    return column


def raise_for_invalid_rows(is_invalid: Any, values: pd.Series, problem: str, remedy: str) -> None:
    """Raise an error that shows the first row of `values` for which `is_invalid` is true."""
    if not is_invalid.any():
        return
    index, other_count = int(np.argmax(is_invalid)), int(is_invalid.sum()) - 1
    label, value = values.index[index], values.iloc[index]
    row = f"row {label}" + ("" if str(label) == str(index) else f" (position {index})")
    value_text = repr(value[:60]) if isinstance(value, str) else value
    verb = "is" if other_count == 1 else "are"
    others = f", and there {verb} {other_count:,} more" if other_count else ""
    raise McpError(f"{problem}: {row} has {value_text}{others}. {remedy}")


def raise_for_missing_rows(is_missing: Any, column: pd.Series) -> None:
    raise_for_invalid_rows(
        is_missing,
        column,
        f"Column '{column.name}' has a missing value",
        "Only the response may be missing. "
        f"Fill it in, or use data.dropna(subset=[{column.name!r}]).",
    )


def is_factor_column(column: pd.Series) -> bool:
    """Return whether `column` is a factor by its type: text, booleans or a categorical."""
    if column.dtype.kind in "iuf" or get_time_kind(column) != "number":
        return False
    return pd.api.types.infer_dtype(column) not in _NUMERIC_TYPES


def is_text_column(column: pd.Series) -> bool:
    """Return whether `column` is a factor that is neither boolean nor a declared categorical."""
    return is_factor_column(column) and pd.api.types.infer_dtype(column) not in (
        "boolean",
        "categorical",
    )


def read_numbers(column: pd.Series, axis: Axis, *, allow_missing: bool = False) -> FloatArray:
    """Return `column` as finite numbers on `axis`. Text must have been parsed."""
    name, kind = column.name, get_time_kind(column)
    if is_factor_column(column) and pd.api.types.infer_dtype(column) != "boolean":
        raise_for_invalid_rows(
            column.notna().to_numpy(),
            column,
            f"Column '{name}' holds {'text' if is_text_column(column) else 'categories'}, "
            "not numbers or dates",
            "Convert it with pandas.to_numeric or pandas.to_datetime.",
        )
        column = pd.Series(np.nan, column.index, name=name)
    if axis.kind != "number" == kind and column.notna().any():
        raise McpError(f"Column '{name}' held {axis.kind}s when fitted, and must do so here too.")
    if kind == "number" and axis.transform is None:
        values = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
    else:
        with prefix_errors(f"Column '{name}'"):
            values = axis.to_number(column)
    if not np.isfinite(values).all():
        remedy = "Drop such rows or correct them."
        raise_for_invalid_rows(np.isinf(values), column, f"Column '{name}' is infinite", remedy)
        if not allow_missing:
            raise_for_missing_rows(np.isnan(values), column)
    return values
