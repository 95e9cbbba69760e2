"""Numbers and dates stored as text."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymcp.compiler.pipeline import compile_model
from pymcp.data.text import parse_text
from pymcp.errors import McpError

DAYS = pd.date_range("2020-01-01", periods=40)
DATE_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y"),
    *("%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%d%b%Y", "%A, %d %B %Y", " %Y-%m-%d "),
]
TIME_FORMATS = ["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M"]
TIME_FORMATS += ["%Y%m%dT%H%M%S", "%a %b %d %H:%M:%S %Y"]


def compile_line(x, model="y ~ 1, ~ 0 + x", **options):
    return compile_model(model, {"x": x, "y": np.arange(len(x)) % 5}, **options)


@pytest.mark.parametrize("date_format", [*DATE_FORMATS, *TIME_FORMATS, "%Y%m%d"])
def test_text_dates_equal_dates(date_format):
    dates = DAYS + pd.Timedelta("13h 30min") if date_format in TIME_FORMATS else DAYS
    compiled = compile_line(dates.strftime(date_format))
    assert list(compiled.data["x"]) == list(dates)
    np.testing.assert_array_equal(compiled.model.rows.x, np.arange(40))
    new = {"x": dates[[1, 4]].strftime(date_format)}  # alone, 02/01 and 05/01 would be ambiguous
    np.testing.assert_array_equal(compiled.encode_data(new).x, [1, 4])
    assert list(compiled.encoder.convert_newdata(new)["x"]) == list(dates[[1, 4]])


@settings(max_examples=60)
@given(
    st.lists(st.dates(datetime.date(1970, 1, 1), datetime.date(2025, 1, 1)), min_size=1),
    st.sampled_from([*DATE_FORMATS, "%y-%m-%d"]),
)
def test_dates_are_parsed_correctly_or_reported_as_ambiguous(dates, date_format):
    texts = pd.Series([date.strftime(date_format) for date in dates])
    try:
        result = parse_text(texts).dt.date.tolist()
    except McpError as error:
        result = str(error)
    is_decidable = date_format != "%y-%m-%d" and (
        "%m" not in date_format or "%Y" in date_format[:3] or max(date.day for date in dates) > 12
    )
    assert result == dates or (not is_decidable and "ambiguous" in result)


@given(st.lists(st.floats(allow_infinity=False), min_size=1))
def test_numerals_are_parsed_exactly(values):
    np.testing.assert_array_equal(parse_text(pd.Series(list(map(repr, values)))), values)


@pytest.mark.parametrize("date_format", ["%d/%m/%y", "%d.%m.%y"])
@pytest.mark.parametrize("frequency", ["D", "W", "ME", "YE"])
def test_day_first_dates_with_short_years_are_parsed(date_format, frequency):
    dates = pd.date_range("2001-01-01", periods=20, freq=frequency)
    assert list(parse_text(pd.Series(dates.strftime(date_format)))) == list(dates)


def test_utc_offsets_give_elapsed_time():
    times = pd.date_range("2021-03-27", periods=72, freq="h", tz="Europe/Berlin")
    compiled = compile_line(times.astype(str))
    np.testing.assert_allclose(compiled.model.rows.x, np.arange(72) / 24)
    assert compiled.axis.origin == times[0]


def test_quarters_and_months_are_parsed():
    quarters = pd.period_range("2015Q1", periods=8, freq="Q")
    assert list(compile_line(quarters.astype(str)).data["x"]) == list(quarters)
    assert list(compile_line(quarters.strftime("Q%q %Y")).data["x"]) == list(quarters)
    months = pd.date_range("2015-01-01", periods=14, freq="MS")
    for date_format in ("%Y-%m", "%b %Y", "%m/%Y", "%m-%Y", "%b%Y", "%YM%m"):
        assert list(compile_line(months.strftime(date_format)).data["x"]) == list(months)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/02/2020", "01/03/2020", "01/04/2020"], "ambiguous: '01/02/2020' is 02 January 2020"),
        (["13/02/2020", "14/02/2020", "02/15/2020"], "invalid date: row 2"),
        (["2020-02-01", "2020-02-02", "2020-13-01"], "invalid date: row 2"),
        (["2020-02-01", "2020-02-02", "soon"], "row 2 has 'soon'"),
        (["2020-02-01", "2020-02-02", ""], "missing value: row 2"),
        (["2020-02-01T10:00Z", "2020-02-02T10:00", "2020-02-03T10:00"], "UTC offset"),
        (["13/02/67", "13/02/68", "13/02/69"], "century"),
        (["2009-10", "2010-11", "2011-12"], "span of two years"),
        (["2020-01-01", "2020-02-01", "2020Q3"], "invalid date: row 2"),
        (DAYS.strftime("%y/%m/%d"), "ambiguous"),
        (DAYS.strftime("%y.%m.%d"), "ambiguous"),
        ([*DAYS.strftime("%d-%m-%y"), "30-02-20"], "ambiguous"),
        (["Jan-20", "Feb-20", "Mar-20"], "to_datetime"),
    ],
)
def test_ambiguous_or_invalid_dates_are_rejected(texts, message):
    with pytest.raises(McpError, match=f"'x'.*{message}"):
        compile_line(texts, par_x="x")


def test_text_response_may_be_missing():
    compiled = compile_model("y ~ 1", {"y": [" 1.5", "\u22122", "NA", "", None, "1e2"]})
    np.testing.assert_array_equal(compiled.model.rows.response, [1.5, -2, *[np.nan] * 3, 100])
    assert compiled.encoder.convert_newdata({"y": ["2.5"]})["y"].tolist() == [2.5]


@pytest.mark.parametrize("model", ["y ~ z", "y ~ log(n) + offset(w)", "y ~ 1, ~ cp(1 + z) + 1"])
def test_text_covariates_equal_numeric_covariates(build, frame, model):
    actual = build(model, {name: frame[name].map(repr) for name in ("z", "n", "w")}).model
    expected = build(model).model
    assert actual.parameters == expected.parameters
    np.testing.assert_array_equal(actual.rows.columns, expected.rows.columns)


@pytest.mark.parametrize("model", ["y ~ t", "y ~ 1, ~ 0 + t", "y ~ x + t:state", "y ~ log(t)"])
@pytest.mark.parametrize(
    ("template", "remedy"),
    [("{},5", "decimal="), ("${},000", "symbols"), ("{} %", "symbols"), ("{} kg", "symbols")],
)
def test_formatted_numbers_never_become_a_factor(frame, model, template, remedy):
    data = frame.assign(t=[template.format(1 + index % 24) for index in range(240)])
    with pytest.raises(McpError, match=f"'t'.*row 0.*{remedy}"):
        compile_model(model, data)


@pytest.mark.parametrize(("template", "level_count"), [("week {}", 240), ("{:03}", 40)])
def test_text_that_may_be_identifiers_is_rejected(build, template, level_count):
    with pytest.raises(McpError, match=rf"{level_count} different values.*factor\(t\)"):
        build("y ~ t", {"t": [template.format(index % level_count) for index in range(240)]})


@pytest.mark.parametrize(
    ("term", "levels"),
    [
        ("t", ["1", "2", "10"]),
        ("t", ["18-25", "26-40", "41+"]),
        ("t", ["Marker10", "Marker11", "Decoy12"]),
        ("t", ["Mar1234", "Mar1235", "Mar1236"]),
        ("t", ["5 mg", "10 mg", "20 mg"]),
        ("factor(t)", ["0.5", "1,5", "2020-01-01"]),
    ],
)
def test_repeated_codes_are_a_factor(build, term, levels):
    assert set(build(f"y ~ {term}", {"t": levels * 80}).factor_levels["t"]) == set(levels)


@pytest.mark.parametrize(
    "levels", [["1.1.1", "2.2.2", "3.3.3"], ["10-10-10", "20-20-20", "5-10-5"]]
)
def test_codes_that_resemble_dates_suggest_factor(build, levels):
    with pytest.raises(McpError, match=r"write factor\(t\)"):
        build("y ~ t", {"t": levels * 80})
