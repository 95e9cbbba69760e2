"""Seasonal terms, comparisons and functions of columns."""

import numpy as np
import pandas as pd
import pytest

from pymcp.errors import McpError

DAYS = pd.date_range("2019-11-01", periods=240, tz="Asia/Tokyo")


@pytest.mark.parametrize(
    ("term", "compute_expected"),
    [
        ("log10(w)", lambda data: np.log10(data.w)),
        ("log1p(n)", lambda data: np.log(1 + data.n)),
        ("I(z > 0)", lambda data: data.z > 0),
        ("I(ok == TRUE)", lambda data: data.ok),
        ("I(n != 7)", lambda data: data.n != 7),
        ("I(2 * z <= w)", lambda data: 2 * data.z <= data.w),
        ("I(state == 'B')", lambda data: data.state == "B"),
        ("I(day >= '2020-01-01')", lambda data: data.index >= 61),
        ("I('2020-01-01' > day)", lambda data: data.index < 61),
        ("I(day >= start)", lambda data: data.index >= 100),
    ],
)
def test_term_values(build, frame, term, compute_expected):
    (column,) = build(f"y ~ {term}", {"day": DAYS, "start": DAYS[100]}).model.rows.columns
    np.testing.assert_allclose(column, compute_expected(frame))


def test_fourier_columns_continue_in_new_data(build):
    compiled = build("y ~ fourier(day, '1 year', 2)", {"day": DAYS})
    angles = 2 * np.pi * np.arange(240, 900) / 365.25
    expected = [np.sin(angles), np.cos(angles), np.sin(2 * angles), np.cos(2 * angles)]
    rows = compiled.encode_data({"x": 1, "day": pd.date_range(DAYS[0], periods=900)[240:]})
    np.testing.assert_allclose(rows.columns, expected, atol=1e-12)


def test_numeric_fourier_period_counts_periods(build):
    months = {"t": pd.period_range("2000-01", periods=240, freq="M")}
    actual = build("y ~ fourier(t, 12, 1)", months).model.rows.columns
    expected = build("y ~ fourier(t, '1 year', 1)", months).model.rows.columns
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_fourier_omits_zero_column_at_nyquist_frequency(build):
    columns = build("y ~ fourier(t, 4, 2)", {"t": np.arange(240)}).model.rows.columns
    expected = [[0, 1, 0, -1], [1, 0, -1, 0], [1, -1, 1, -1]]
    np.testing.assert_allclose(np.array(columns)[:, :4], expected, atol=1e-12)


@pytest.mark.parametrize(("frequency", "order"), [("QS", 2), ("MS", 6)])
def test_fourier_omits_near_zero_column_on_months(build, frequency, order):
    dates = {"t": pd.date_range("1950-03", periods=240, freq=frequency)}
    names = list(build(f"y ~ fourier(t, '1 year', {order})", dates).model.parameter)
    assert [name[-6:] for name in names[-3:-1]] == [f"cos{order - 1}_1", f"cos{order}_1"]


def test_calendar_factors_use_local_dates(build):
    compiled = build("y ~ month(day) + weekday(day)", {"day": DAYS})
    columns = dict(
        zip(list(compiled.model.parameter)[1:], compiled.model.rows.columns, strict=False)
    )
    assert list(columns)[:2] == ["monthdayFeb_1", "monthdayMar_1"]
    np.testing.assert_array_equal(columns["monthdayDec_1"], DAYS.month == 12)
    np.testing.assert_array_equal(columns["weekdaydaySun_1"], DAYS.day_name() == "Sunday")
    with pytest.raises(McpError, match=r"not fitted to.*Jan, Feb"):
        compiled.encode_data({"x": [1], "day": ["2021-08-01"]})


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("fourier(z, '1 year', 1)", "no dates"),
        ("fourier(day, 0, 1)", "must be positive"),
        ("fourier(day, 7, 4)", "aliased"),
        ("month(n)", r"factor\(n\)"),
        ("I(state > 'A')", "== or !="),
        ("I(state == 'b')", "Did you mean 'B'"),
        ("I(day > 'March')", "not an ISO date"),
        ("I(day > 2020-03-01)", "date in quotes"),
        ("I(day > start + 3)", "compared with another"),
        ("I(day - start)", r"data\['day'\] - data\['start'\]"),
    ],
)
def test_invalid_term_is_rejected(build, term, message):
    with pytest.raises(McpError, match=message):
        build(f"y ~ {term}", {"day": DAYS, "start": DAYS[::-1]})
