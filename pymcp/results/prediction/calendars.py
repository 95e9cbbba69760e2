"""The units in which a forecast counts its steps."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from pymcp.data.time_axis import Axis
from pymcp.model.data import ModelData
from pymcp.typing import FloatArray

REGULAR_GAP_TOLERANCE = 0.02  # above the jitter of month ends, and below 31 / 30
# Any dates fit some schedule, so one that is inferred must repeat and be mostly observed.
_MIN_CYCLE_COUNT, _MIN_OBSERVED_FRACTION = 2, 0.75

type _Conversion = Callable[[FloatArray], FloatArray]


class Calendar:
    """Maps x to the units in which the fitted rows are most evenly spaced, and back.

    Dates may count along a schedule of days, and a transformed x in its column's units. `gaps`
    has the distances between fitted rows.
    """

    def __init__(self, rows: ModelData, axis: Axis, max_x: float) -> None:
        order = np.lexsort((rows.x, rows.series))
        is_within_series = np.diff(rows.series[order]) == 0
        candidates: list[tuple[_Conversion, _Conversion]] = [(np.asarray, np.asarray)]
        if axis.transform is not None:
            candidates.insert(0, (axis.from_number, axis.to_number))
        if axis.origin is not None:
            start = axis.origin.tz_localize(None).normalize() - pd.Timedelta(days=62)
            end = axis.from_number(max(max_x, rows.x.max()) + 93).tz_localize(None)
            days = pd.date_range(start, end, freq="D")
            times = pd.DatetimeIndex(axis.from_number(np.unique(rows.x))).tz_localize(None)
            times = times.round("ms")  # a rounding error must not move midnight to another date
            time_of_day = pd.Series(times - times.normalize()).median()
            for schedule in _iterate_schedules(days, times.normalize().unique()):
                candidates.append(_build_tick_conversions(axis.to_number(schedule + time_of_day)))

        def compute_gaps(convert_to_time: _Conversion) -> FloatArray:
            return np.diff(convert_to_time(rows.x[order]))[is_within_series]

        self.convert_to_time, self.convert_to_x = max(
            candidates, key=lambda pair: _count_regular_gaps(compute_gaps(pair[0]))
        )
        series = rows.series[order][1:][is_within_series]
        self.gaps = pd.Series(compute_gaps(self.convert_to_time), series)


def _build_tick_conversions(ticks: FloatArray) -> tuple[_Conversion, _Conversion]:
    """Return the function from x to a fractional index into `ticks`, and its inverse."""
    indices = np.arange(len(ticks))
    return lambda x: np.interp(x, ticks, indices), lambda times: np.interp(times, indices, ticks)


def _count_regular_gaps(gaps: FloatArray) -> int:
    median = np.median(gaps) if len(gaps) else 0.0
    return int(np.sum(np.abs(gaps - median) < REGULAR_GAP_TOLERANCE * median))


def _iterate_schedules(
    days: pd.DatetimeIndex, observed: pd.DatetimeIndex
) -> Iterator[pd.DatetimeIndex]:
    """Yield subsets of `days`: months, business days, and the cycles of the `observed` dates."""
    yield days[days.day == 1]
    business_days = days[days.day_of_week < 5]
    yield business_days
    is_new_month = np.diff(business_days.month) != 0
    yield business_days[1:][is_new_month]
    yield business_days[:-1][is_new_month]

    weekdays = np.unique(observed.day_of_week)
    # A day that a short month lacks falls on its last day.
    month_days = np.unique(np.where(observed.is_month_end, observed.day.max(), observed.day))
    is_month_day = days.day.isin(month_days) | (days.is_month_end & (days.day < month_days[-1]))
    for cycle, is_scheduled in (
        (weekdays, days.day_of_week.isin(weekdays)),
        (month_days, is_month_day),
    ):
        schedule = days[is_scheduled]
        scheduled_count = len(schedule[(schedule >= observed.min()) & (schedule <= observed.max())])
        if len(observed) >= max(
            _MIN_CYCLE_COUNT * len(cycle), _MIN_OBSERVED_FRACTION * scheduled_count
        ):
            yield schedule
