"""Input conversion and the validation of columns."""

import decimal
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from pymcp.compiler.pipeline import compile_model
from pymcp.errors import McpError

MODEL = "y ~ n + state + flag, ~ cp((1|id)) + 0 + x"


@pytest.fixture
def data(frame):
    """Values that every dtype holds exactly."""
    indices = np.arange(240)
    y = (frame.y * 8).round().mask(indices == 3)
    return frame.assign(x=indices, y=y, flag=frame.ok == 1, id=indices % 12 * 5)


def add_unused_polars_columns(data):
    return pl.from_pandas(data).with_columns(
        pl.Series("object", [object()] * 240, pl.Object),
        struct=pl.struct("x", "y"),
        list=pl.concat_list("x", "n"),
        array=pl.concat_list("x", "n").list.to_array(2),
        wide=pl.col("x").cast(pl.Int128),
        decimal=pl.col("x").cast(pl.Decimal(10, 2)),
        binary=pl.col("state").cast(pl.Binary),
        time=pl.time(12),
        null=pl.lit(None),
    )


CONVERSIONS = {
    "dict": lambda data: {name: list(column) for name, column in data.items()},
    "polars": pl.from_pandas,
    "polars enum": lambda data: pl.from_pandas(data).cast({"state": pl.Enum(list("AZBC"))}),
    "polars categorical": lambda data: pl.from_pandas(data).cast({"state": pl.Categorical}),
    "unused polars columns": add_unused_polars_columns,
    "dict of polars columns": lambda data: add_unused_polars_columns(data).to_dict(),
    "arrow table": lambda data: add_unused_polars_columns(data).drop("object", "wide").to_arrow(),
    "nullable": lambda data: data.convert_dtypes(),
    "arrow dtypes": lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda data: data.astype(object),
    "small dtypes": lambda data: data.astype(
        {"x": "uint8", "y": "float32", "n": "int8", "id": "float32"}
    ),
    "decimals": lambda data: data.assign(x=[decimal.Decimal(x) for x in range(240)]),
    "text numerals": lambda data: data.astype({"x": str, "y": str}),
    "unused categories": lambda data: data.assign(
        state=pd.Categorical(data.state, list("ZABC")), id=pd.Categorical(data.id, range(60))
    ),
    "repeated index": lambda data: data.set_axis(["a", "b"] * 120),
    "unused columns": lambda data: pd.concat([data, pd.DataFrame({7: [[1]]}), data.z], axis=1),
    "unused matrix": lambda data: {**data, "matrix": np.ones((240, 3))},
}


@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_input_type_does_not_change_model(data, conversion):
    expected = compile_model(MODEL, data, par_x="x").model
    actual = compile_model(MODEL, CONVERSIONS[conversion](data), par_x="x").model
    assert actual.parameters == expected.parameters
    assert actual.levels["id"][:3] == ("0", "5", "10")
    for field in ("x", "response", "columns"):
        np.testing.assert_array_equal(getattr(actual.rows, field), getattr(expected.rows, field))
    np.testing.assert_array_equal(actual.rows.groups["id"], expected.rows.groups["id"])


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: dict(zip(table.column_names, table.columns, strict=True)),
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
        lambda table: pl.from_arrow(table).cast({"dose": pl.Enum(["low", "high"])}).to_dict(),
    ],
)
def test_time_zone_and_category_order_are_kept(convert):
    times = pd.date_range("2021-01-01", periods=6, freq="h", tz="Europe/Berlin")
    doses = pd.Categorical(["high", "low"] * 3, ["unused", "low", "high"])
    table = pa.Table.from_pandas(pd.DataFrame({"t": times, "dose": doses, "y": range(6)}))
    compiled = compile_model("y ~ t + dose", convert(table))
    assert compiled.factor_levels == {"dose": ("low", "high")}
    assert str(compiled.axis.origin) == "2021-01-01 00:00:00+01:00"


def test_input_is_copied(data):
    data["x"], data.attrs["note"] = data["x"].astype(str), [1]
    original = data.copy()
    compiled = compile_model(MODEL, data, par_x="x")
    pd.testing.assert_frame_equal(data, original)
    data.loc[0, "y"] = 99.0
    assert compiled.data.y[0] == compiled.model.rows.response[0] == original.y[0]
    assert compiled.data.attrs == {"note": [1]}


@pytest.mark.parametrize(
    ("model", "family", "column", "value", "message"),
    [
        ("y ~ x", "gaussian", "x", np.nan, "missing value.*dropna"),
        ("y ~ z", "gaussian", "z", -np.inf, "infinite"),
        ("y ~ offset(w)", "gaussian", "w", np.nan, "missing value"),
        ("y ~ x", "gaussian", "y", np.inf, "infinite"),
        ("y ~ state", "gaussian", "state", None, "missing value"),
        ("y ~ (1|id)", "gaussian", "id", " ", "missing value"),
        ("y | weights(w) ~ 1", "gaussian", "w", 0, "positive"),
        ("y | precision(w) ~ 1", "gaussian", "w", 0, "positive"),
        ("y | se(w) ~ 1", "student", "w", -1, "at least 0"),
        ("y | cens(ok) ~ 1", "gaussian", "ok", 2, "left, none or right"),
        ("y | cens(ok) ~ 1", "gaussian", "ok", "interval", "left, none or right"),
        ("count ~ 1", "poisson", "count", -1, "non-negative integers"),
        ("count ~ 1", "negbinomial", "count", 1.5, "non-negative integers"),
        ("count | trials(n) ~ 1", "binomial", "count", 20, "exceeds its trials"),
        ("count | trials(n) ~ 1", "binomial", "n", 30.5, "integers"),
        ("ok ~ 1", "bernoulli", "ok", 2, "0 or 1"),
        ("w ~ 1", "gamma", "w", 0, "positive for the gamma.*cens"),
        ("cbind(n, w) ~ 1", "lognormal", "w", -1, "positive for the lognormal"),
        ("y ~ z", "gaussian", "z", "n/a", "missing value"),
        ("y ~ x", "gaussian", "x", "1,5", "decimal="),
        ("y ~ x", "gaussian", "y", "-", "na_values"),
        ("y ~ n", "gaussian", "n", "?", "holds text"),
    ],
)
def test_error_names_column_and_row(frame, model, family, column, value, message):
    values = frame[column].to_numpy(object if isinstance(value, str | None) else float, copy=True)
    values[7] = value
    data = frame.assign(**{column: values}).set_axis(frame.index + 100)
    with pytest.raises(McpError, match=message) as caught:
        compile_model(model, data, family=family, par_x="x")
    assert f"'{column}'" in str(caught.value)
    assert "row 107 (position 7)" in str(caught.value)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [], "y": []}, "empty"),
        ({"x": [1, 2], "y": [1, 2, 3]}, "one length"),
        ("data.csv", "must be a pandas or Polars"),
        (pl.LazyFrame({"x": [1]}), "not LazyFrame"),
        ({"x": [1, 2, 3], "Y": [1, 2, 4]}, "Did you mean 'Y'"),
        ({"x": [1, 2, 3], "y": 1}, "'y' is constant.*sample=False"),
        ({"x": [1, 2, 3], "y": np.nan}, "missing in every row"),
        ({"x": 5, "y": [1, 2, 3]}, "'x' is constant"),
        ({"x": [1, 2, 3], "y": [1e200, 0, 1]}, "Rescale"),
        ({"x": [1j, 2, 3], "y": [1, 2, 4]}, "'x' holds"),
        ({"x": [[1], [2], [3]], "y": [1, 2, 4]}, "'x' holds"),
        ({"x": pd.Categorical([1, 2, 3]), "y": [1, 2, 4]}, "'x' holds categories"),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "x", "y"]), "several columns"),
        (pd.DataFrame({"x": [1, 2], "y": [1, 2]}).set_index("x"), "reset_index"),
        (pd.read_csv(io.StringIO("x;y\n1;2")), "sep="),
        (pd.read_csv(io.StringIO("Title,\nx,y\n1,2")), "skiprows="),
    ],
)
def test_invalid_frame_is_rejected(data, message):
    with pytest.raises(McpError, match=message):
        compile_model("y ~ 1, ~ 0 + x", data, par_x="x")
