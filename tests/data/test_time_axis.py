"""Dates, periods and durations as x."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymcp.compiler.pipeline import compile_model
from pymcp.data.time_axis import Axis
from pymcp.errors import McpError

WEEKS = pd.date_range("1851-03-03", periods=104, freq="7D")
DATE_COLUMNS = {
    "datetime": WEEKS,
    "seconds": WEEKS.as_unit("s"),
    "nanoseconds": WEEKS.as_unit("ns"),
    "time zone": WEEKS.tz_localize("UTC"),
    "date objects": WEEKS.date,
    "datetime objects": pd.Series(WEEKS.to_pydatetime(), dtype=object),
    "periods": WEEKS.to_period("W"),
    "arrow times": pd.Series(WEEKS).astype("timestamp[us][pyarrow]"),
    "arrow dates": pd.Series(WEEKS.date).astype("date32[pyarrow]"),
}


def compile_line(x, **options):
    return compile_model("y ~ 1, ~ 0 + x", {"x": x, "y": np.arange(len(x)) % 5}, **options)


@pytest.mark.parametrize("kind", DATE_COLUMNS)
def test_dates_round_trip_through_days(kind):
    compiled = compile_line(DATE_COLUMNS[kind], prior={"cp_1": "dunif('1851-03-13', max(x))"})
    axis, days = compiled.axis, 7.0 * np.arange(104)
    np.testing.assert_array_equal(compiled.model.rows.x, days)
    assert compiled.prior_strings["cp_1"] == "dunif(10, 721)"
    assert list(axis.to_own_type(days)) == list(DATE_COLUMNS[kind])
    assert axis.to_own_type(14.0) == list(DATE_COLUMNS[kind])[2]
    np.testing.assert_array_equal(
        compiled.encode_data({"x": axis.from_number([-1.5, 9])}).x, [-1.5, 9]
    )
    np.testing.assert_array_equal(compiled.encode_data(compiled.data[100:]).x, days[100:])


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms"), pl.Datetime("us", "Asia/Tokyo")])
def test_polars_dates(dtype):
    data = pl.DataFrame({"x": WEEKS.date.tolist(), "y": range(104)}).cast({"x": dtype})
    compiled = compile_model("y ~ 1, ~ 0 + x", data)
    np.testing.assert_array_equal(compiled.model.rows.x, 7.0 * np.arange(104))
    assert str(compiled.axis.to_own_type(7.0)).startswith("1851-03-10")


def test_time_zones_count_elapsed_time():
    axis = compile_line(pd.date_range("2024-03-30", periods=4, tz="Europe/Copenhagen")).axis
    assert axis.to_number("2024-04-01") == pytest.approx(2 - 1 / 24)
    assert axis.to_number("2024-03-30T23:00Z") == 1
    with pytest.raises(McpError, match="time zone"):
        compile_line(WEEKS).axis.to_number("1851-04-01T00:00Z")


def test_centuries_do_not_overflow():
    years = pd.date_range("1700", periods=500, freq="YS", unit="ns")
    compiled = compile_line(years)
    assert compiled.model.x_range[1] == (datetime.date(2199, 1, 1) - datetime.date(1700, 1, 1)).days
    assert list(compiled.axis.from_number(compiled.model.rows.x)) == list(years)
    assert compile_line(years[:9]).axis.to_number(years[-1]) == compiled.model.x_range[1]


@pytest.mark.parametrize("dtype", ["timedelta64[s]", object, "duration[s][pyarrow]"])
def test_durations_count_in_days_from_zero(dtype):
    hours = pd.Series(pd.to_timedelta([12, 24, 48, 60], unit="h")).astype(dtype)
    compiled = compile_line(hours, prior={"cp_1": pd.Timedelta(hours=36)})
    np.testing.assert_array_equal(compiled.model.rows.x, [0.5, 1, 2, 2.5])
    assert compiled.prior_strings["cp_1"] == "1.5"
    assert compiled.axis.from_number(0.5) == pd.Timedelta(hours=12)


@pytest.mark.parametrize(
    "length",
    [14, "14 days", "2 weeks", "336h", datetime.timedelta(14), np.timedelta64(2, "W")],
)
def test_minimum_lengths(length):
    assert compile_line(WEEKS, min_segment=length).model.min_segment == 14


@pytest.mark.parametrize(
    "value",
    [
        "1851-03-13",
        "'1851-03-10' + '3 days'",
        datetime.date(1851, 3, 13),
        pd.Timestamp("1851-03-13"),
        np.datetime64("1851-03-13"),
        pd.Period("1851-03-13"),
    ],
)
def test_fixed_dates(value):
    assert compile_line(WEEKS, prior={"cp_1": value}).model.parameter["cp_1"].prior == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": {"cp_1": "dnorm(1851-06-01, 5)"}}, "needs quotes"),
        ({"prior": {"cp_1": "dnorm('03/04/1851', 5)"}}, "not an ISO date"),
        ({"prior": {"cp_1": "'1851-02-30'"}}, "not a date"),
        ({"prior": {"cp_1": 1852}}, "outside the data"),
        ({"min_segment": "14"}, "not a duration"),
        ({"min_segment": "2 moons"}, "not a duration"),
        ({"min_segment": np.timedelta64(1, "M")}, "not a duration"),
    ],
)
def test_ambiguous_times_are_rejected(options, message):
    with pytest.raises(McpError, match=message):
        compile_line(WEEKS, **options)


def test_column_of_wrong_type_is_rejected():
    with pytest.raises(McpError, match="missing value: row 2"):
        compile_line(WEEKS.insert(2, pd.NaT))
    with pytest.raises(McpError, match="held datetimes"):
        compile_line(WEEKS).encode_data({"x": [3.0]})
    with pytest.raises(McpError, match="holds numbers"):
        compile_line(np.arange(9)).encode_data({"x": WEEKS})
    with pytest.raises(McpError, match="only predictors"):
        compile_model("x ~ 1", {"x": WEEKS})


@pytest.mark.parametrize(
    ("text", "days"),
    [("2 years", 730.5), ("1 Month", 30.4375), ("1 quarter", 91.3125), ("90 min", 0.0625)],
)
def test_calendar_durations_have_mean_length(text, days):
    assert Axis.from_column(pd.Series(WEEKS)).parse_duration(text) == days


@pytest.mark.parametrize(
    ("frequency", "count", "days"),
    [("W", 3, 21), ("M", 2, 60.875), ("Q", 4, 365.25), ("M", 96, 2922)],
)
def test_number_counts_periods(frequency, count, days):
    periods = pd.period_range("2001", periods=300, freq=frequency)
    assert Axis.from_column(pd.Series(periods)).parse_duration(count) == days


@settings(max_examples=150)
@given(
    st.sampled_from(
        [
            *(pd.period_range("2015", periods=40, freq=freq) for freq in ("Q-MAR", "M", "h")),
            pd.date_range("2021-03-10", periods=40, tz="Europe/Berlin"),
            pd.date_range("2021-10-30", periods=40, freq="h", tz="Europe/Berlin"),
            pd.date_range("2021-01-01 09:30", periods=40),
            pd.date_range("2021-01-01", periods=40).date,
            *(pd.date_range("1960", periods=40, freq=f) for f in ("MS", "QE", "YS", "W", "15min")),
            pd.date_range("2021-01", periods=40, freq="MS", tz="Asia/Tehran")
            + pd.DateOffset(days=14),
        ]
    ),
    st.integers(1, 39),
    st.floats(0.001, 1),
)
def test_location_is_first_date_of_new_segment(dates, index, fraction):
    axis = Axis.from_column(pd.Series(dates))
    x = axis.to_number(dates)
    location = x[index] - (1 - fraction) * (x[index] - x[index - 1])
    assert axis.to_own_type(location) == dates[index]


def test_messages_show_dates_and_days():
    axis = Axis.from_column(pd.Series(WEEKS))
    assert (axis.format_location(9.5), axis.format_length(14)) == ("1851-03-13", "14 days")


def test_statistic_of_other_dates_is_on_scale_of_x():
    data = {"x": WEEKS, "y": np.arange(104) % 5, "treated": [WEEKS[4], WEEKS[6]] * 52}
    compiled = compile_model(
        "y ~ 1, ~ 1", data, par_x="x", prior={"cp_1": "dunif(min(treated), max(treated))"}
    )
    assert compiled.prior_strings["cp_1"] == "dunif(28, 42)"
