"""Conversion between a column's values and the model's numbers."""

import datetime
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from pymcp.data.resolution import Resolution
from pymcp.errors import McpError

type AxisKind = Literal["number", "datetime", "date", "period", "duration"]

DAY = np.timedelta64(1, "D")
MICROSECONDS_PER_DAY = 86_400e6

# By name: the function and its inverse.
AXIS_TRANSFORMS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "log": (np.log, np.exp),
    "log10": (np.log10, lambda values: np.power(10.0, values)),
    "sqrt": (np.sqrt, lambda values: np.maximum(values, 0.0) ** 2),
}

_DAYS_PER_UNIT = {"day": 1, "week": 7, "month": 30.4375, "quarter": 91.3125, "year": 365.25}
_UNIT_ABBREVIATIONS = {"w": "week", "wk": "week", "mo": "month", "y": "year", "yr": "year"}
_DATE_RANGE = [datetime.date(100, 1, 1), datetime.date(9900, 1, 1)]  # leaves room for rounding
_PERIOD_SAMPLE_SIZE = 48  # months and quarters repeat their lengths after four years

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ].+)?)?")
_QUARTER = re.compile(r"\d{4}-?Q[1-4]")
_DURATION = re.compile(r"[\d.]+ *[A-Za-z]+( [\d:.]+)?")
_AMOUNT_AND_UNIT = re.compile(r" *((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) *([a-z]+?)s? *")
_HAS_UNIT = re.compile(r"[A-Za-z:]")


@dataclass(frozen=True)
class Axis:
    """The map from a column's values to numbers. Dates and durations count in days.

    Attributes:
        origin: The first fitted date, in the column's time zone.
        frequency: The frequency of periods, which count from their start.
        resolution: The coarsest grid from `origin` that holds all fitted dates.
        transform: A key of `AXIS_TRANSFORMS`, which applies to a column of numbers.
    """

    kind: AxisKind = "number"
    origin: pd.Timestamp | None = None
    frequency: str | None = None
    resolution: Resolution = field(default_factory=Resolution)
    transform: str | None = None

    @classmethod
    def from_column(cls, column: pd.Series) -> Axis:
        kind = get_time_kind(column)
        if kind in ("number", "duration"):
            return cls(kind)
        frequency = pd.PeriodIndex(column).freqstr if kind == "period" else None
        timestamps = _convert_to_timestamps(column)
        return cls(kind, timestamps.min(), frequency, Resolution.from_timestamps(timestamps))

    @property
    def is_date(self) -> bool:
        return self.origin is not None

    @property
    def is_duration(self) -> bool:
        return self.kind == "duration"

    def to_number(self, values: Any) -> Any:
        """Convert values in the column's units to a float or an array.

        On an axis of dates, numbers are days since `origin`, and text is an ISO date.
        """
        if np.ndim(values) == 0:
            return float(self.to_number([values])[0])
        column = pd.Series(values)
        if pd.api.types.infer_dtype(column) == "string":
            return np.array([self._parse_location(text) for text in column])
        kind = get_time_kind(column)
        if kind == "number":
            try:
                numbers = column.to_numpy(dtype=float, na_value=np.nan)
            except (TypeError, ValueError) as error:
                raise McpError(f"The values are neither numbers nor dates: {error}") from None
            return self._apply_transform(numbers)
        if kind == "duration" and self.is_duration:
            return pd.TimedeltaIndex(column).to_numpy() / DAY
        if kind == "duration" or self.origin is None:
            raise McpError(f"Got {kind}s, but the fitted column holds {self.kind}s.")
        return (self._localize_times(_convert_to_timestamps(column)) - self.origin).to_numpy() / DAY

    def from_number(self, numbers: Any) -> Any:
        """Invert `to_number` without rounding: return timestamps, durations or floats."""
        if self.kind == "number":
            return AXIS_TRANSFORMS[self.transform][1](numbers) if self.transform else numbers
        elapsed = self.to_duration(numbers)
        return elapsed if self.origin is None else self.origin + elapsed

    def to_own_type(self, numbers: Any) -> Any:
        """Convert locations to the column's type.

        Dates and periods are rounded up to `resolution`, so that a change point becomes the first
        date or period of the new segment.
        """
        if self.origin is None:
            return self.from_number(numbers)
        if np.ndim(numbers) == 0:
            return self.to_own_type([numbers])[0]
        if self.kind == "date":
            numbers = np.clip(numbers, *self.to_number(_DATE_RANGE))
        timestamps = self._round_up(numbers, self.resolution)
        if self.kind == "period":
            return timestamps.to_period(self.frequency)
        return timestamps.date if self.kind == "date" else timestamps

    def to_duration(self, lengths: Any) -> Any:
        """Convert one length or an array to durations, unless the column holds numbers."""
        if self.kind == "number":
            return lengths
        # Nanoseconds would overflow after 292 years.
        microseconds = np.rint(np.asarray(lengths, float) * MICROSECONDS_PER_DAY)
        elapsed: Any = microseconds.astype("timedelta64[us]")
        return pd.Timedelta(elapsed[()]) if elapsed.ndim == 0 else pd.TimedeltaIndex(elapsed)

    def parse_duration(self, length: Any) -> float:
        """Return a length along the axis from a number, a timedelta or text such as "2 years".

        Months and years have their mean length. On an axis of periods, a number counts periods.
        """
        is_timedelta = isinstance(length, datetime.timedelta | np.timedelta64)
        if isinstance(length, Real) and not (is_timedelta or isinstance(length, bool)):
            return float(length) * (self._compute_period_length() if self.frequency else 1.0)
        if self.kind == "number":
            raise McpError(f"{length!r} is not a number, and x holds no dates or durations.")
        if isinstance(length, str) and (match := _AMOUNT_AND_UNIT.fullmatch(length.lower())):
            unit = _UNIT_ABBREVIATIONS.get(match[2], match[2])
            if unit in _DAYS_PER_UNIT:
                return float(match[1]) * _DAYS_PER_UNIT[unit]
        message = f"{length!r} is not a duration such as '2 years', '30 days' or '12h'."
        if not (is_timedelta or (isinstance(length, str) and _HAS_UNIT.search(length))):
            raise McpError(message)
        try:
            return pd.Timedelta(length).to_numpy() / DAY
        except ValueError, OverflowError:
            raise McpError(message) from None

    def parse_quantity(self, text: str) -> float:
        """Parse quoted text in a prior or a hypothesis: an ISO date, or a duration."""
        is_length = self.is_date and _DURATION.fullmatch(text)
        return self.parse_duration(text) if is_length else self._parse_location(text)

    def format_location(self, number: float) -> str:
        """Format a value of x for a message, in the column's units."""
        if self.kind == "number":
            return f"{self.from_number(number):.6g}"
        if not abs(number) < 700_000:  # beyond any calendar
            return f"{number:.6g} days"
        value = self.to_own_type(number)
        if self.is_date and not self.frequency and self.resolution.is_calendar:
            value = self._round_up([number], Resolution())[0]  # a prior's bound may be any day
        return str(value).removesuffix(" 00:00:00")

    def format_length(self, length: float) -> str:
        """Format a distance along x for a message."""
        unit = "" if self.kind == "number" else " day" if length == 1 else " days"
        return f"{length:.6g}{unit}" + (f" on the {self.transform} scale" if self.transform else "")

    def format_name(self, column: str) -> str:
        """Return the name of x, such as "log(dose)"."""
        return f"{self.transform}({column})" if self.transform else column

    def _round_up(self, numbers: Any, resolution: Resolution) -> pd.DatetimeIndex:
        timestamps, origin = self.from_number(numbers), self.from_number(0.0)
        if resolution.is_calendar:
            local, local_origin = timestamps.tz_localize(None), origin.tz_localize(None)
            rounded = resolution.round_up(local.to_numpy(), local_origin.to_datetime64())
            return self._localize_times(pd.DatetimeIndex(rounded))
        return origin + (timestamps - origin).ceil(pd.Timedelta(resolution.step))

    def _compute_period_length(self) -> float:
        periods = pd.period_range(self.origin, periods=_PERIOD_SAMPLE_SIZE + 1, freq=self.frequency)
        return float(np.diff(self.to_number(periods)).mean())

    def _apply_transform(self, numbers: np.ndarray) -> np.ndarray:
        if self.transform is None:
            return numbers
        with np.errstate(all="ignore"):
            transformed = AXIS_TRANSFORMS[self.transform][0](numbers)
        is_undefined = np.isfinite(numbers) & ~np.isfinite(transformed)
        if is_undefined.any():
            raise McpError(
                f"{self.transform}({numbers[is_undefined][0]:g}) is not a finite number."
            )
        return transformed

    def _parse_location(self, text: str) -> float:
        if self.kind == "number":
            raise McpError(f"{text!r} is text, but x holds numbers and no dates.")
        if self.is_duration:
            return self.parse_duration(text)
        if _QUARTER.fullmatch(text):
            is_quarterly = str(self.frequency).startswith("Q")
            return self.to_number(pd.Period(text, self.frequency if is_quarterly else "Q"))
        if not _ISO_DATE.fullmatch(text):
            raise McpError(f"{text!r} is not an ISO date, such as '2020-03-31'.")
        try:
            timestamp = pd.Timestamp(text)
        except ValueError as error:
            raise McpError(f"{text!r} is not a date: {error}") from None
        return self.to_number(timestamp)

    def _localize_times(self, timestamps: pd.DatetimeIndex) -> pd.DatetimeIndex:
        zone = None if self.origin is None else self.origin.tz
        if timestamps.tz is None and zone is not None:
            is_dst = np.zeros(len(timestamps), bool)
            return timestamps.tz_localize(zone, ambiguous=is_dst, nonexistent="shift_forward")
        if timestamps.tz is not None and zone is None:
            raise McpError("The times have a time zone, but the fitted ones have none.")
        return timestamps


def get_time_kind(column: pd.Series) -> AxisKind:
    """Return the kind of axis for `column`. Any type that is not a time gives "number"."""
    dtype = column.dtype
    if dtype.kind in "biuf":
        return "number"
    if isinstance(dtype, pd.ArrowDtype) and dtype.type is datetime.date:
        return "date"
    if dtype.kind in "Mm":
        return "datetime" if dtype.kind == "M" else "duration"
    inferred = pd.api.types.infer_dtype(column).removesuffix("64")
    kinds = {"datetime": "datetime", "date": "date", "period": "period", "timedelta": "duration"}
    return cast(AxisKind, kinds.get(inferred, "number"))


def _convert_to_timestamps(column: pd.Series) -> pd.DatetimeIndex:
    try:
        if get_time_kind(column) == "period":
            timestamps = pd.PeriodIndex(column).to_timestamp()
        else:
            timestamps = pd.DatetimeIndex(column)
    except (TypeError, ValueError) as error:
        raise McpError(
            f"The dates have no common time zone or frequency ({error}). "
            "Convert them with pandas.to_datetime(..., utc=True)."
        ) from None
    return timestamps.as_unit("us")  # differences in nanoseconds overflow after 292 years
