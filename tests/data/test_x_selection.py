"""The choice of the change-point variable."""

import numpy as np
import pandas as pd
import pytest

from pymcp.errors import McpError

DAYS = pd.date_range("2020-09-01", periods=240)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("y ~ z + ar(1)", "'z', is not monotone.*par_x"),
        ("y ~ z + ma(1, series = id), ~ 1", "not monotone.*each series of 'id'"),
        ("y ~ week + x, ~ 1 + week + x", r"'week' is text.*factor\(week\)"),
        ("y ~ 1, ~ 0 + log(x)", r"par_x='log\(x\)'"),
        ("y ~ x, ~ 0 + I(sqrt(x + 1)^3)", r"add sqrt\(x \+ 1\) to the data"),
        ("y ~ 1, ~ 0 + sqrt(x)", r"scale, use par_x='sqrt\(x\)'"),
        ("y ~ 1, ~ 0 + I(x^0.5)", r"as sqrt\(x\) and use par_x='sqrt\(x\)'"),
        ("y ~ 1, ~ 0 + I(x**(1/2))", "would jump"),
        ("y ~ 1, ~ 0 + I(x^1.5):ok", r"add x\^1.5 to the data"),
        ("y ~ 1, ~ 0 + I((x + 1)^-1)", "would jump"),
        ("y ~ I(1/(x + 1)), ~ 0", r"add 1/\(x \+ 1\) to the data"),
        ("y ~ log10(x), ~ 0", r"par_x='log10\(x\)'"),
        ("y ~ x, ~ z", "any of x, z"),
        ("y ~ ok, ~ 1", "candidates are x, z"),
    ],
)
def test_ambiguous_inference_is_rejected(build, model, message):
    columns = {"week": (np.arange(240) // 24).astype(str)}
    with pytest.raises(McpError, match=message):
        build(model, columns, par_x=None)
    assert build(model, columns, par_x="x").par_x == "x"


@pytest.mark.parametrize(
    ("model", "columns", "expected"),
    [
        ("y ~ t + ar(1), ~ 1", {"t": -np.arange(240)}, "t"),
        ("y ~ t + ar(1, series = g)", {"t": np.arange(240) % 60, "g": np.arange(240) // 60}, "t"),
        ("y ~ 1, ~ 0 + t", {"t": (np.arange(240) % 6).astype(str)}, "t"),
        ("y ~ x + factor(t), ~ 1", {"t": (np.arange(240) % 6).astype(str)}, "x"),
        ("y ~ x + t, ~ 1", {"t": ["0", "1"] * 120}, "x"),
        ("y ~ log(x), ~ 1 + log(x)", {}, "x"),
        ("y ~ I(x^0.5), ~ 1 + I(x^0.5)", {}, "x"),
        ("y ~ 1, ~ 0 + I(x^2)", {}, "x"),
        ("y ~ 1, ~ cp(1 + z) + 0 + x", {}, "x"),
        ("y ~ x + z", {}, None),
    ],
)
def test_unambiguous_x_is_inferred(build, model, columns, expected):
    assert build(model, columns, par_x=None).par_x == expected


@pytest.mark.parametrize(
    ("dates", "date_format"),
    [
        (DAYS, "%Y%m%d"),
        (DAYS, "%y%m%d"),
        (DAYS, "%d%m%Y"),
        (DAYS, "%m%d%Y"),
        (pd.date_range("2019-10", periods=240), "%Y%j"),
        (pd.date_range("2020", periods=240, freq="h"), "%Y%m%d%H"),
        (pd.date_range("2001", periods=240, freq="MS"), "%Y%m"),
        (pd.date_range("2001", periods=240, freq="7D"), "%G%V"),
    ],
)
@pytest.mark.parametrize("dtype", [int, float])
def test_dates_as_integers_are_rejected(build, dates, date_format, dtype):
    with pytest.raises(McpError, match=f"'x' holds dates.*format='{date_format}"):
        build("y ~ 1, ~ 1", {"x": dates.strftime(date_format).astype(dtype)})


@pytest.mark.parametrize(("start", "step"), [(20200101, 1), (200000, 10), (1700000000, 3600)])
def test_other_large_integers_are_accepted(build, start, step):
    assert build("y ~ 1, ~ 1", {"x": start + step * np.arange(240)}).model.x_range[0] == start


@pytest.mark.parametrize("function", ["log", "log10", "sqrt"])
def test_transformed_x_equals_precomputed_column(build, frame, function):
    compiled = build(f"y ~ 1, ~ 0 + {function}(w)", par_x=f"{function}(w)")
    x = getattr(np, function)(frame.w)
    expected = build("y ~ 1, ~ 0 + x", {"x": x}).model
    assert [p.prior for p in compiled.model.parameters] == [p.prior for p in expected.parameters]
    np.testing.assert_array_equal(compiled.model.rows.x, x)
    np.testing.assert_array_equal(compiled.encode_data({"w": frame.w}).x, x)
    np.testing.assert_allclose(compiled.axis.to_own_type(x), frame.w)
    assert compiled.axis.format_location(compiled.axis.to_number(2.5)) == "2.5"


def test_column_name_takes_precedence_over_transform(build):
    compiled = build("y ~ 1, ~ 1", {"log(w)": np.arange(240)}, par_x="log(w)")
    assert (compiled.par_x, compiled.axis.transform) == ("log(w)", None)


@pytest.mark.parametrize(
    ("par_x", "message"),
    [
        ("log(ok)", "not a finite number: row"),
        ("log(day)", "requires numbers"),
        ("exp(w)", r"no column 'exp\(w\)'"),
        ("log(y)", "cannot be the response"),
    ],
)
def test_invalid_transform_is_rejected(build, par_x, message):
    with pytest.raises(McpError, match=message):
        build("y ~ 1, ~ 1", {"day": DAYS}, par_x=par_x)
