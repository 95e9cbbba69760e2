import numpy as np
import pandas as pd
import pytest
from fixed_draws import make_noise_data

import pymcp

DATA = make_noise_data(
    12,
    id=list("abc") * 4,
    arm=list("uuv") * 4,
    age=[20, 30, 70] * 4,
    z=np.arange(12.0) ** 2 % 5,
    n=[4, 6] * 6,
    y=[1, 2] * 6,
)


@pytest.fixture(scope="module")
def fit():
    model = "y | trials(n) ~ 1 + arm + z, ~ cp(1 + age + (1|id)) + 1"
    return pymcp.mcp(model, DATA, family="binomial", par_x="x", sample=False)


def test_grid_crosses_x_with_observed_combinations(fit):
    grid = fit.interpolate_newdata("id", x=2)
    assert grid[["x", "id", "arm"]].to_numpy().tolist() == [
        [x, *pair] for pair in ("au", "bu", "cv") for x in (0, 100)
    ]
    assert (grid["z"] == DATA["z"].mean()).all()
    assert (grid["n"] == 5).all()
    crossed = fit.interpolate_newdata(at={"z": [0, 1], "arm": "v"}, x=[7])
    assert crossed[["x", "z", "arm"]].to_numpy().tolist() == [[7, 0, "v"], [7, 1, "v"]]


@pytest.mark.parametrize(
    ("by", "at", "expected"),
    [
        ("id", {"id": ["a", "c"]}, {"au", "cv"}),
        (None, {"id": "c"}, {"cv"}),
        ("id", {"arm": "u"}, {"au", "bu"}),
        (None, {"id": ["a", "c"], "arm": ["u", "v"]}, {"au", "cv"}),
        (None, {"id": ["a", "n"]}, {"au", "nu", "nv"}),
        (None, {"id": "a", "arm": "v"}, {"av"}),
        (["id", "z"], {"z": 1}, {"au", "bu", "cv"}),
    ],
)
def test_at_selects_observed_combinations(fit, by, at, expected):
    grid = fit.interpolate_newdata(by, at, x=[0])
    assert sorted(grid["id"] + grid["arm"]) == sorted(expected)


def test_trials_in_at_apply_to_every_level():
    data = DATA.assign(n=[4, 4, 6] * 4)
    fit = pymcp.mcp("y | trials(n) ~ x + arm", data, family="binomial", sample=False)
    assert fit.interpolate_newdata(at={"n": 4}, x=[0])["arm"].tolist() == ["u", "v"]


def test_group_level_covariate_takes_the_value_of_its_group(fit):
    assert fit.interpolate_newdata("id", x=[0])["age"].tolist() == [20, 30, 70]
    assert fit.interpolate_newdata(x=[0])["age"].tolist() == [40, 40]
    grid = fit.interpolate_newdata(at={"id": ["c", "new"], "arm": "v"}, x=[0])
    assert grid["age"].tolist() == [70, 40]


def test_grid_is_even_on_the_scale_of_a_transformed_x():
    data = {"dose": np.geomspace(1, 1000, 20), "y": np.sin(np.arange(20)), "s": 2.0}
    fit = pymcp.mcp("y | se(s) ~ 1, ~ 0 + log(dose)", data, par_x="log(dose)", sample=False)
    expected = pd.DataFrame({"dose": [1.0, 10, 100, 1000], "s": 2.0})
    pd.testing.assert_frame_equal(fit.interpolate_newdata(x=4), expected)
    assert fit.interpolate_newdata(x=[5, 50])["dose"].tolist() == pytest.approx([5, 50])


def test_given_x_values_are_exact_on_a_transformed_axis():
    data = {"dose": [1, 3, 10, 30], "y": [0.1, 0.4, 0.2, 0.9]}
    fit = pymcp.mcp("y ~ log(dose)", data, par_x="log(dose)", sample=False)
    assert fit.interpolate_newdata(x=[3, 10, 100])["dose"].tolist() == [3, 10, 100]
