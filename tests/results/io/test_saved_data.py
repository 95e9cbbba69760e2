"""Which data a file holds, and that they load unchanged."""

import datetime
import enum
import time
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil import tz
from hypothesis import given, settings
from hypothesis import strategies as st

import pymcp

DAYS = pd.date_range("2021-10-29", periods=4)
COLUMNS = {
    "float32": np.array([0.1, np.nan, np.inf, 2], "f4"),
    "float16": np.ones(4, "f2"),
    "uint64": np.array([0, 1, 2, 2**64 - 1], "u8"),
    "bool": [True, False] * 2,
    "complex": [1j] * 4,
    "text": ["å/ß", "", None, "a\0b"],
    "string": pd.array(["a", None] * 2, "string[python]"),
    "Int64": pd.array([2**62 + 1, None] * 2, "Int64"),
    "Float32": pd.array([0.1, None] * 2, "Float32"),
    "boolean": pd.array([True, None] * 2, "boolean"),
    "category": pd.Categorical(["b", None] * 2, ["z", "b"], ordered=True),
    "bins": pd.cut([1, 2, 3, 4], 2),
    "seconds": DAYS.as_unit("s").where([True, False] * 2),
    "zoned": DAYS.tz_localize("Europe/Copenhagen"),
    "utc": DAYS.tz_localize("UTC"),
    "offset": DAYS.tz_localize("+05:30"),
    "duration": DAYS - DAYS[0],
    "period": DAYS.to_period("W"),
    "month": DAYS.to_period("M"),
    "date": DAYS.date,
    "mixed": [Decimal("1.10"), (1, [b"x"]), {"a": pd.NA}, datetime.datetime(1500, 1, 1)],
    "sparse": pd.arrays.SparseArray([0, 0, 1, 0]),
    "arrow int": pd.array([1, None] * 2, "int32[pyarrow]"),
    "arrow text": pd.array(["a", None] * 2, pd.ArrowDtype(pa.string())),
    "arrow time": pd.array(DAYS.tz_localize("UTC"), pd.ArrowDtype(pa.timestamp("ns", "UTC"))),
    "arrow date": pd.array(DAYS.date, "date32[pyarrow]"),
    "arrow list": pd.array([[1], [], None, [2, 3]], pd.ArrowDtype(pa.list_(pa.int8()))),
}


Arm = enum.Enum("Arm", {"TREATED": "trt", "CONTROL": "ctl"}, type=str)
Dose = enum.Enum("Dose", {"LOW": 10, "HIGH": 2})


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("saved") / "fit.nc"


def create_data(**columns):
    return pd.DataFrame({"x": [0, 1, 2, 3], "y": [0.5, 2, 1, 4], **columns})


def reload_data(data, path, model="y ~ x", prior=None, **options):
    pymcp.mcp(model, data, prior, sample=False).save(path, **options)
    return pymcp.load(path).data


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(8, 0, -2, name="n"),
        DAYS,
        pd.Index(["a", "a", 1, None]),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["p", None]),
    ],
)
def test_every_dtype_round_trips(index, path):
    data = create_data(**COLUMNS).set_axis(index)
    data.attrs = {"source": ("lab", 3)}
    loaded = reload_data(data, path, columns="all")
    pd.testing.assert_frame_equal(loaded, data, check_exact=True, check_index_type=True)
    assert loaded.attrs == data.attrs


def test_unsupported_objects_are_saved_as_text(path):
    with pytest.warns(pymcp.McpWarning, match="range, saved as text"):
        loaded = reload_data(create_data(r=[range(2)] * 4), path, columns=["r"])
    assert loaded["r"][0] == "range(0, 2)"


def test_default_saves_nothing_that_model_does_not_use(path):
    data = create_data(
        email="secret column",
        g=pd.Categorical(list("abab"), ["a", "b", "secret category"]),
        baseline=1.0,
    ).set_axis([f"secret index {row}" for row in range(4)])
    data.attrs["author"] = "secret attribute"
    loaded = reload_data(data, path, "y ~ x + (1|g)", {"x_1": "dnorm(0, 1) T(, max(baseline))"})
    assert list(loaded) == ["x", "y", "g", "baseline"]
    assert b"secret" not in path.read_bytes()


@pytest.mark.parametrize(
    ("name", "columns", "expected"),
    [(None, "used", [7, 5]), ("patient", "used", [0, 1]), ("patient", ["patient"], [7, 5])],
)
def test_index_is_kept_if_it_numbers_rows_or_is_listed(path, name, columns, expected):
    data = create_data().set_axis(pd.Index([7, 5, 9, 2], name=name))
    assert list(reload_data(data, path, columns=columns).index[:2]) == expected


@pytest.mark.parametrize(("columns", "message"), [("x", "list of names"), (["X"], "mean 'x'")])
def test_invalid_columns_are_rejected(path, columns, message):
    with pytest.raises(pymcp.McpError, match=message):
        reload_data(create_data(), path, columns=columns)


def test_local_time_zone_loads_on_any_machine(path, monkeypatch):
    def set_local_zone(name):
        patch.setenv("TZ", name)
        time.tzset()

    try:
        with monkeypatch.context() as patch:
            set_local_zone("Europe/Copenhagen")
            data = create_data(x=DAYS.tz_localize(tz.tzlocal()))
            expected = data["x"].astype(str).tolist()
            pd.testing.assert_frame_equal(reload_data(data, path), data)
            set_local_zone("America/Lima")
            assert pymcp.load(path).data["x"].astype(str).tolist() == expected
    finally:
        time.tzset()
    assert expected[0] == "2021-10-29 00:00:00+02:00"


def test_time_zone_without_name_is_rejected(path):
    data = create_data(
        t=pd.Series([DAYS[0].to_pydatetime().replace(tzinfo=tz.tzstr("EST5EDT"))] * 4, dtype=object)
    )
    with pytest.raises(pymcp.McpError, match="tz_convert"):
        reload_data(data, path, columns="all")


def test_order_of_text_dates_is_saved(path):
    reload_data(create_data(x=[f"{day}/01/2020" for day in range(11, 15)]), path)
    assert pymcp.load(path)._state.compiled.encode_data({"x": ["01/02/2020"]}).x == [21]


LEVELS = st.one_of(
    st.lists(
        st.text("ab1é李$/`\0", min_size=1).map("L{}".format), min_size=2, max_size=2, unique=True
    ),
    st.sampled_from(
        [
            list(Arm),
            pd.Categorical(list(Dose), list(Dose)),
            [uuid.UUID(int=2), uuid.UUID(int=1)],
            [np.float32(0.1), np.float32(0.2)],
            [Decimal("1.10"), Decimal(2)],
            [True, False],
            [(1, "a"), (0, "b")],
            [b"b", b"a"],
            list(DAYS[:2].date),
            pd.cut([1, 4], 2),
            pd.Categorical(["A", "a"], ["z", "a", "A"]),
        ]
    ),
)
X_COLUMNS = st.sampled_from(
    [
        pd.array([1, 2, 3, 5], "uint8[pyarrow]"),
        ["0.5", "1", "2", "4"],
        DAYS.strftime("%d.%m.%Y"),
        *(
            DAYS.tz_localize(zone)
            for zone in (tz.gettz("Asia/Tehran"), tz.tzutc(), tz.gettz(), tz.tzlocal())
        ),
        *(COLUMNS[name] for name in ("zoned", "offset", "duration", "date", "arrow time")),
        pd.period_range("2020Q1", periods=4, freq="Q-MAR"),
    ]
)


@settings(max_examples=30)
@given(LEVELS, X_COLUMNS, st.sampled_from(["(1|g)", "factor(g)"]), st.sampled_from(["used", "all"]))
def test_loaded_fit_has_equal_predictions(path, levels, x, term, columns):
    groups = pd.Series(levels, dtype=object if isinstance(levels, list) else None)
    data = create_data(x=x, g=groups.iloc[[0, 1, 1, 0]].reset_index(drop=True))
    is_text = isinstance(levels[0], str) and levels[0].startswith("L")
    model = f"y ~ 1 + {'(1|g)' if is_text else term}, ~ 0 + x"
    fit = pymcp.mcp(model, data, par_x="x", sample="prior", chains=1, iter=5, seed=1)
    fit.save(path, columns=columns)
    loaded = pymcp.load(path)
    assert loaded.draws(prior=True).equals(fit.draws(prior=True))
    for newdata in (None, data[::-1]):
        np.testing.assert_array_equal(
            loaded.fitted(newdata, summary=False, prior=True),
            fit.fitted(newdata, summary=False, prior=True),
        )
