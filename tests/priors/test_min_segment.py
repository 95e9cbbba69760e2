"""`min_segment` as a number of rows or periods, or as a duration."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymcp.compiler.pipeline import compile_model
from pymcp.errors import McpError
from pymcp.priors.sampling import draw_prior

MODEL = "y ~ 1, ~ 1, ~ 1"


def compile_steps(x, min_segment, model=MODEL, **options):
    data = {"x": x, "y": np.arange(len(x), dtype=float)}
    return compile_model(model, data, par_x="x", min_segment=min_segment, **options)


def count_rows_by_segment(model, x):
    locations = draw_prior(model, 200, np.random.default_rng(0))[:, : model.segment_count - 1]
    return np.diff(np.searchsorted(np.sort(x), locations), prepend=0, append=len(x))


@given(st.lists(st.integers(0, 15), min_size=9, max_size=25), st.integers(1, 4))
def test_row_count_is_enforced_or_infeasible(values, row_count):
    x = np.array([*values, 16]) ** 2
    ranks = np.unique(np.searchsorted(np.sort(x), x))
    is_feasible = any(min(a, b - a, len(x) - b) >= row_count for a in ranks for b in ranks)
    if is_feasible:
        model = compile_steps(x, f"{row_count} rows").model
        assert count_rows_by_segment(model, x).min() >= row_count
    else:
        with pytest.raises(McpError, match=r"min_segment|is constant"):
            compile_steps(x, f"{row_count} rows")


def test_missing_responses_do_not_count_as_rows(build, frame):
    model = build(MODEL, {"y": frame.y.mask(frame.x < 50)}, min_segment="30 rows").model
    assert count_rows_by_segment(model, frame.x[frame.x >= 50]).min() == 30


def test_fixed_change_points_must_leave_enough_rows():
    x = np.r_[0:10, 50:60]
    with pytest.raises(McpError, match="min_segment = 5 rows"):
        compile_steps(x, "5 rows", prior={"cp_1": 8.5, "cp_2": 51.5})
    assert compile_steps(x, "4 rows", prior={"cp_1": 7.5, "cp_2": 51.5}).model.row_constraint


def test_row_count_applies_per_group_to_varying_change_points():
    data = {"x": np.tile(np.arange(0, 40, 2), 3), "id": np.repeat(list("abc"), 20), "y": range(60)}
    model = compile_model("y ~ 1, ~ cp((1|id))", data, par_x="x", min_segment="4 rows").model
    assert (model.min_segment, model.row_constraint) == (8, None)


@pytest.mark.parametrize("frequency", ["M", "Q", "Y", "W", "D"])
def test_number_counts_periods(frequency):
    compiled = compile_steps(pd.period_range("2001-01-01", periods=21, freq=frequency), 6)
    model = compiled.model
    assert count_rows_by_segment(model, model.rows.x).min() == 6
    recompiled = compile_model(data=compiled.data, **compiled.arguments).model
    assert recompiled.constraints == model.constraints


@pytest.mark.parametrize("create_range", [pd.date_range, pd.period_range])
def test_duration_survives_recompilation(create_range):
    compiled = compile_steps(create_range("2001-01-01", periods=500, freq="W"), "2 years")
    recompiled = compile_model(data=compiled.data, **compiled.arguments)
    assert compiled.model.min_segment == recompiled.model.min_segment == 730.5


def test_number_counts_days_in_format_1():
    x = pd.period_range("2001-01", periods=21, freq="M")
    assert compile_steps(x, 45.0, saved_format=1).model.min_segment == 45


@pytest.mark.parametrize(
    ("value", "message"), [("2.5 rows", "integer"), ("-1 rows", "integer"), ("7 rows", "need 21")]
)
def test_invalid_row_count(value, message):
    with pytest.raises(McpError, match=f"min_segment: .*{message}"):
        compile_steps(np.arange(20), value)
