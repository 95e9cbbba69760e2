import numpy as np
import pandas as pd
import pytest
from fixed_draws import build_fit_with_draws
from hypothesis import given, settings
from hypothesis import strategies as st

import pymcp
from pymcp.results.prediction import chunks

DATA = pd.DataFrame(
    {"x": [4, 1, 3, 2, 3, 5], "n": [1, 2, 3, 4, 5, 6], "site": list("baabba"), "y": range(6)}
)
MODEL = "y ~ 1 + offset(log(n)), ~ 1 + offset(log(n))"
VALUES = {"cp_1": [2.5, 4.5], "Intercept_1": 0, "Intercept_2": np.log([2, 3])}


@pytest.fixture(scope="module")
def fit():
    return build_fit_with_draws(MODEL, DATA, VALUES, family="poisson", par_x="x")


@pytest.mark.parametrize("cell_count", [1, 100])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[1, 0, 3, 0, 5, 6], [0, 0, 0, 0, 0, 12]]),
        ({"type": "ratio"}, [[2, 1, 2, 1, 2, 2], [1, 1, 1, 1, 1, 3]]),
        ({"aggregate": "cumulative"}, [[9, 0, 8, 0, 8, 15], [0, 0, 0, 0, 0, 12]]),
        ({"aggregate": "cumulative", "by": "site"}, [[6, 0, 3, 0, 5, 9], [0, 0, 0, 0, 0, 12]]),
        ({"aggregate": "cumulative", "type": "ratio"}, [[2, 1, 2, 1, 2, 2], [1, 1, 1, 1, 1, 3]]),
        ({"aggregate": "total"}, [[15], [12]]),
        ({"aggregate": "total", "by": "site"}, [[9, 6], [12, 0]]),
        ({"aggregate": "total", "by": "site", "type": "ratio"}, [[2, 2], [3, 1]]),
    ],
)
def test_effects_match_known_values(fit, options, expected, cell_count, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CELL_COUNT", cell_count)
    np.testing.assert_allclose(fit.estimate_effect("cp_1", summary=False, **options), expected)
    table = fit.estimate_effect("cp_1", **options)
    np.testing.assert_allclose(table[".mean"], np.mean(expected, axis=0))


def test_tables_have_the_rows_or_the_levels(fit):
    statistics = [".mean", ".sd", ".lower", ".upper"]
    cumulative = fit.estimate_effect("cp_1", aggregate="cumulative")
    pd.testing.assert_frame_equal(cumulative.drop(columns=statistics), DATA)
    assert list(fit.estimate_effect("cp_1", aggregate="total")) == statistics
    assert fit.estimate_effect("cp_1", aggregate="total", by="site")["site"].tolist() == ["a", "b"]


@settings(max_examples=10)
@given(st.permutations(range(len(DATA))))
def test_cumulative_effect_does_not_depend_on_row_order(fit, order):
    expected = fit.estimate_effect("cp_1", aggregate="cumulative").iloc[order]
    actual = fit.estimate_effect("cp_1", DATA.iloc[order], aggregate="cumulative")
    pd.testing.assert_frame_equal(actual, expected)


def test_total_uses_the_locations_of_groups_for_each_response():
    values = {"cp_1": 3, "cp_1_site_sd": 1, "cp_1_site[a]": 1, "cp_1_site[b]": -1}
    for name, level in (("y", 2), ("n", 5)):
        values |= {f"{name}_Intercept_1": 1, f"{name}_Intercept_2": level, f"{name}_sigma_1": 1}
    fit = build_fit_with_draws("cbind(y, n) ~ 1, ~ cp((1|site)) + 1", DATA, values, par_x="x")
    table = fit.estimate_effect("cp_1", aggregate="total", by="site")
    expected = [["a", "y", 1], ["b", "y", 3], ["a", "n", 4], ["b", "n", 12]]
    assert table[["site", "response", ".mean"]].to_numpy().tolist() == expected
    ratios = fit.estimate_effect("cp_1", aggregate="total", type="ratio")
    assert ratios[".mean"].tolist() == [2, 5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"change_point": "cp_2"}, "no change point 'cp_2'"),
        ({"change_point": None}, "no change point"),
        ({"type": "odds"}, "type must be one of"),
        ({"aggregate": "sum"}, "aggregate must be one of"),
        ({"by": "sites"}, "Did you mean 'site'"),
    ],
)
def test_invalid_arguments_raise(fit, options, message):
    with pytest.raises(pymcp.McpError, match=message):
        fit.estimate_effect(**{"change_point": "cp_1"} | options)
