"""Encode a DataFrame as JSON and numeric arrays, with its dtypes and without pickle."""

import datetime
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from pymcp.data.levels import format_level
from pymcp.results.io.time_zones import decode_time_zone, encode_time_zone

type Spec = dict[str, Any]


def _get_frequency(index: pd.Index) -> str | None:
    """Return the frequency of a regular index, unless its name omits details such as holidays."""
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) and index.freqstr:
        with suppress(ValueError):
            return index.freqstr if to_offset(index.freqstr) == index.freq else None
    return None


def _parse_timestamp(text: str, zone: str | float | None, unit: Any = "us") -> pd.Timestamp:
    timestamp = pd.Timestamp(text).as_unit(unit)
    return timestamp if zone is None else timestamp.tz_convert(decode_time_zone(zone))


# By tag: the type, a value's arguments, and their constructor. Subclasses come first.
_VALUE_CODECS: dict[str, tuple[type, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "NA": (type(pd.NA), lambda _: [], lambda: pd.NA),
    "NaT": (type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "Timestamp": (
        pd.Timestamp,
        lambda v: [v.isoformat(), encode_time_zone(v.tz), v.unit],
        _parse_timestamp,
    ),
    "datetime": (
        datetime.datetime,
        lambda v: [v.isoformat(), encode_time_zone(v.tzinfo)],
        lambda *arguments: _parse_timestamp(*arguments).to_pydatetime(),
    ),
    "date": (datetime.date, lambda v: [v.isoformat()], datetime.date.fromisoformat),
    "time": (datetime.time, lambda v: [v.isoformat()], datetime.time.fromisoformat),
    "Timedelta": (
        pd.Timedelta,
        lambda v: [int(v.asm8.view("i8")), v.unit],
        lambda n, unit: pd.Timedelta(np.timedelta64(n, unit)),
    ),
    "timedelta": (
        datetime.timedelta,
        lambda v: [v.days, v.seconds, v.microseconds],
        datetime.timedelta,
    ),
    "Period": (
        pd.Period,
        lambda v: [v.ordinal, v.freqstr],
        lambda n, freq: pd.Period(ordinal=n, freq=freq),
    ),
    "Interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "Decimal": (Decimal, lambda v: [str(v)], Decimal),
    "bytes": (bytes, lambda v: [v.hex()], bytes.fromhex),
    "complex": (complex, lambda v: [v.real, v.imag], complex),
    "list": (list, list, lambda *items: list(items)),
    "tuple": (tuple, list, lambda *items: items),
    "dict": (dict, lambda v: list(v.items()), lambda *items: dict(items)),
    "array": (np.ndarray, lambda v: [v.tolist()], np.array),
}


class FrameEncoder:
    """Encodes frames as JSON, and collects the arrays that the JSON refers to by index."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.unsupported_types: set[str] = set()  # their values are encoded as text

    def encode_frame(self, frame: pd.DataFrame) -> Spec:
        return {
            "columns": self._encode_index(frame.columns),
            "index": self._encode_index(frame.index),
            "values": [self._encode_column(column) for _, column in frame.items()],
            "attrs": self.encode_value(frame.attrs),
        }

    def _encode_index(self, index: pd.Index) -> Spec:
        names = self.encode_value(list(index.names))
        if isinstance(index, pd.RangeIndex):
            return {"names": names, "range": [index.start, index.stop, index.step]}
        levels = [self._encode_column(index.get_level_values(i)) for i in range(index.nlevels)]
        return {"names": names, "levels": levels, "freq": _get_frequency(index)}

    def _encode_column(self, values: Any) -> Spec:
        dtype, array = values.dtype, values.array
        if isinstance(dtype, np.dtype) and dtype.kind != "O":
            numbers = np.ascontiguousarray(values)
            is_native = dtype.kind in "iu" or dtype in (np.float32, np.float64)
            self.arrays.append(numbers if is_native else numbers.view(np.uint8))
            return {"kind": "numpy", "dtype": dtype.str, "array": len(self.arrays) - 1}
        if isinstance(dtype, pd.CategoricalDtype):
            codes, categories = (
                self._encode_column(pd.Series(array.codes)),
                self._encode_index(dtype.categories),
            )
            return {
                "kind": "category",
                "codes": codes,
                "categories": categories,
                "ordered": dtype.ordered,
            }
        if isinstance(dtype, pd.DatetimeTZDtype):
            utc = self._encode_column(pd.Series(array.tz_convert(None)))
            return {"kind": "zoned", "utc": utc, "zone": encode_time_zone(dtype.tz)}
        spec = {
            "kind": "items",
            "dtype": str(dtype),
            "items": list(map(self.encode_value, values.tolist())),
        }
        if isinstance(dtype, pd.ArrowDtype):
            import pyarrow

            schema = pyarrow.schema([("values", dtype.pyarrow_dtype)]).serialize()
            return spec | {"kind": "arrow", "dtype": schema.to_pybytes().hex()}
        if isinstance(dtype, pd.StringDtype) and dtype != pd.api.types.pandas_dtype(str(dtype)):
            return spec | {"kind": "string", "storage": dtype.storage}  # type: ignore[attr-defined]
        return spec

    def encode_value(self, value: Any) -> Any:
        if isinstance(value, np.datetime64 | np.timedelta64):
            value = pd.Index([value])[0]
        elif isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str | int | float | None):
            return value
        for tag, (value_type, get_arguments, _) in _VALUE_CODECS.items():
            if isinstance(value, value_type):
                return [tag, *map(self.encode_value, get_arguments(value))]
        self.unsupported_types.add(type(value).__name__)
        return format_level(value)


def decode_frame(spec: Spec, arrays: list[np.ndarray]) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(_decode_column(part, arrays) for part in spec["values"])))
    frame.columns = _decode_index(spec["columns"], arrays)
    frame.index = _decode_index(spec["index"], arrays)
    frame.attrs = decode_value(spec["attrs"])
    return frame


def _decode_index(spec: Spec, arrays: list[np.ndarray]) -> pd.Index:
    names = decode_value(spec["names"])
    if "range" in spec:
        return pd.RangeIndex(range(*spec["range"]), name=names[0])
    levels = [_decode_column(level, arrays) for level in spec["levels"]]
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    index = pd.Index(levels[0], dtype=levels[0].dtype, name=names[0])
    return type(index)(index, freq=spec["freq"]) if spec["freq"] else index  # type: ignore[call-overload]


def _decode_column(spec: Spec, arrays: list[np.ndarray]) -> pd.Series:
    kind, dtype = spec["kind"], spec.get("dtype")
    if kind == "numpy":
        return pd.Series(arrays[spec["array"]].view(spec["dtype"]))
    if kind == "category":
        dtype = pd.CategoricalDtype(_decode_index(spec["categories"], arrays), spec["ordered"])
        return pd.Series(
            pd.Categorical.from_codes(_decode_column(spec["codes"], arrays), dtype=dtype)
        )
    if kind == "zoned":
        utc = _decode_column(spec["utc"], arrays).dt.tz_localize("UTC")
        return utc.dt.tz_convert(decode_time_zone(spec["zone"]))
    if kind == "arrow":
        import pyarrow.ipc

        schema = pyarrow.ipc.read_schema(pyarrow.py_buffer(bytes.fromhex(spec["dtype"])))
        dtype = pd.ArrowDtype(schema.types[0])
    if kind == "string":
        options = {"na_value": np.nan} if dtype == "str" else {}
        dtype = pd.StringDtype(spec["storage"], **options)  # type: ignore[call-overload]
    return pd.Series(list(map(decode_value, spec["items"])), dtype=dtype)


def decode_value(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return _VALUE_CODECS[value[0]][2](*map(decode_value, value[1:]))
