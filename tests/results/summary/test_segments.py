import datetime

import numpy as np
import pandas as pd
import pytest
from fixed_draws import build_fit_with_draws, make_noise_data

import pymcp

QUANTITIES = ["start", "end", "length", "start_level", "end_level", "slope", "slope_change", "jump"]
THRESHOLD_VALUES = {"cp_1": [10.5] * 8, "Intercept_1": 1, "x_2": 2, "sigma_1": 1}


def test_segments_match_closed_form():
    values = {"cp_1": 30, "cp_2": 70, "Intercept_1": 10, "x_2": 0.5, "Intercept_3": 20, "x_3": -0.2}
    table = build_fit_with_draws(
        "y ~ 1, ~ 0 + x, ~ 1 + x", make_noise_data(), values | {"sigma_1": 1}
    ).segments()
    expected = [
        [0, 30, 30, 10, 10, 0, np.nan, np.nan],
        [30, 70, 40, 10, 30, 0.5, 0.5, 0],
        [70, 100, 30, 20, 14, -0.2, -0.7, -10],
    ]
    np.testing.assert_allclose(table[QUANTITIES], expected)
    assert table.index.tolist() == [1, 2, 3]


def test_intervals_are_computed_draw_by_draw():
    first = np.linspace(20, 40, 202)
    values = {"cp_1": first, "cp_2": first + 10, "Intercept_1": 0, "x_2": first, "sigma_1": 1}
    fit = build_fit_with_draws("y ~ 1, ~ 0 + x, ~ 0", make_noise_data(), values)
    row = fit.segments(width=0.5).loc[2]
    assert row[["length_lower", "length_upper"]].tolist() == pytest.approx([10, 10])
    assert row[["end_level_lower", "end_level_upper"]].tolist() == pytest.approx([250, 350])
    np.testing.assert_allclose(fit.change_points(0.5), [[30, 25, 35], [40, 35, 45]])


def test_segments_fix_covariates():
    data = make_noise_data(state=["a", "b"] * 20, z=[0, 0, 4, 8] * 10, y=[1, 2] * 20)
    values = {"cp_1": 49, "Intercept_1": 1, "stateb_1": 2, "z_1": 0.1, "sqrtx_2": 0.1}
    fit = build_fit_with_draws(
        "y ~ state + z, ~ 0 + sqrt(x)", data, values, par_x="x", family="poisson"
    )
    levels = ["start_level", "end_level"]
    np.testing.assert_allclose(fit.segments()[levels], np.exp([[1.3, 1.3], [1.7, 2]]))
    assert fit.segments(scale="linear", at={"state": "b", "z": 0})["jump"][2] == pytest.approx(-1.3)
    with pytest.raises(pymcp.McpError, match="one value for 'z'"):
        fit.segments(at={"z": [1, 2]})


def test_change_points_by_group():
    values = THRESHOLD_VALUES | {"cp_1_id_sd": 1, "cp_1_id[3]": -1, "cp_1_id[7]": 2}
    fit = build_fit_with_draws(
        "y ~ 1, ~ cp((1|id)) + 0 + x", make_noise_data(id=[7, 3] * 20), values
    )
    table = fit.change_points(by_group=True)
    assert table[["level", "median"]].to_numpy().tolist() == [[3, 9.5], [7, 12.5]]


DAYS = pd.date_range("1851-03-01", periods=40)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (DAYS, pd.Timestamp("1851-03-12")),
        (DAYS.tz_localize("UTC"), pd.Timestamp("1851-03-12", tz="UTC")),
        (DAYS.date, datetime.date(1851, 3, 12)),
        (DAYS.to_period("D"), pd.Period("1851-03-12")),
        (DAYS - DAYS[0], pd.Timedelta(days=10.5)),
    ],
)
def test_dates_round_trip(x, expected, tmp_path):
    fit = build_fit_with_draws("y ~ 1, ~ 0 + x", make_noise_data(x=x), THRESHOLD_VALUES)
    fit.save(tmp_path / "fit.nc")
    fit = pymcp.load(tmp_path / "fit.nc")
    assert fit.change_points().loc["cp_1", "median"] == expected
    row = fit.segments().loc[2]
    assert (row["start"], row["length"], row["slope"]) == (expected, pd.Timedelta(days=28.5), 2)
    assert fit.fitted({"x": x[-1:]})[".mean"].item() == 58
    assert fit.fitted(fit.interpolate_newdata(x=2))[".mean"].tolist() == [1, 58]
    assert str(expected)[:10] in repr(fit)


def test_dates_as_text():
    fit = build_fit_with_draws("y ~ 1, ~ 0 + x", make_noise_data(x=DAYS), THRESHOLD_VALUES)
    assert fit.hypothesis("cp_1 > '1851-03-11'")["mean"].item() == 0.5
    data = fit.simulate(type="fitted", cp_1="1851-04-08", Intercept_1=0, x_2=3)
    assert data["y"].tolist()[-3:] == [0, 0, 3]


def test_slope_comes_from_x_terms_alone():
    values = {"cp_1": 33, "Intercept_1": 1, "x_1": 0.2, "sinx_1": 5, "Intercept_2": 3, "sigma_1": 1}
    fit = build_fit_with_draws(
        "y ~ 1 + x + sin(x), ~ 1 + same(x) + same(sin(x))", make_noise_data(), values
    )
    row = fit.segments().loc[2]
    assert row[["slope", "slope_change"]].tolist() == pytest.approx([0.2, 0])
    assert row["start_level"] == pytest.approx(3 + 5 * np.sin(33))


def test_slope_per_unit_of_time():
    fit = build_fit_with_draws("y ~ 1, ~ 0 + x", make_noise_data(x=DAYS), THRESHOLD_VALUES)
    assert fit.segments(per="week").loc[2, "slope"] == pytest.approx(14)
    assert fit.segments(per="year").loc[2, "slope"] == pytest.approx(730.5, rel=1e-4)
    with pytest.raises(pymcp.McpError, match="x holds numbers"):
        build_fit_with_draws("y ~ 1, ~ 0 + x", make_noise_data(), THRESHOLD_VALUES).segments(
            per="year"
        )


@pytest.fixture(scope="module")
def trial_fit():
    data = make_noise_data(id=list("abcd") * 10, arm=list("AABB") * 10, age=[50, 60, 70, 60] * 10)
    values = THRESHOLD_VALUES | {"cp_1_armB": 20, "cp_1_age": 0.5, "cp_1_id_sd": 1}
    values |= {f"cp_1_id[{level}]": index for index, level in enumerate("abcd")}
    return build_fit_with_draws(
        "y ~ 1, ~ cp(1 + arm + age + (1|id)) + 0 + x", data, values, par_x="x"
    )


def test_change_points_have_a_row_per_factor_level(trial_fit):
    table = trial_fit.change_points()
    assert table[["arm", "age", "median"]].to_numpy().tolist() == [["A", 60, 40.5], ["B", 60, 60.5]]
    at_ages = trial_fit.change_points(at={"arm": "B", "age": [0, 10]})
    assert at_ages["median"].tolist() == [30.5, 35.5]


def test_groups_have_their_own_covariates(trial_fit):
    expected = [35.5, 41.5, 67.5, 63.5]
    assert trial_fit.change_points(by_group=True)["median"].tolist() == expected
    at_zero = trial_fit.change_points(by_group=True, at={"age": 0})
    assert at_zero["median"].tolist() == [10.5, 11.5, 32.5, 33.5]
    with pytest.raises(pymcp.McpError, match="one value for each"):
        trial_fit.change_points(by_group=True, at={"age": [0, 1]})
    assert trial_fit.segments(by="id").loc[2, "start"].tolist() == expected
    assert trial_fit.segments(by="arm").loc[2, "start"].tolist() == [40.5, 60.5]


def test_gradual_transition_leaves_the_lines_unchanged():
    model = 'y ~ 1, ~ cp(1, transition = "logistic") + 0 + x'
    gradual = build_fit_with_draws(
        model, make_noise_data(), THRESHOLD_VALUES | {"cp_1_width": 30}
    ).segments()
    assert gradual.equals(
        build_fit_with_draws("y ~ 1, ~ 0 + x", make_noise_data(), THRESHOLD_VALUES).segments()
    )


def test_segments_of_several_lognormal_responses():
    data = make_noise_data(a=np.arange(1.0, 41), b=np.arange(41.0, 1, -1))
    values = {"a_Intercept_1": 1, "a_sigma_1": 2, "b_Intercept_1": 0, "b_sigma_1": 1}
    table = build_fit_with_draws(
        "cbind(a, b) ~ 1", data, values, par_x="x", family="lognormal"
    ).segments()
    assert table["response"].tolist() == ["a", "b"]
    assert table["start_level"].tolist() == pytest.approx(np.exp([3, 0.5]))


def test_transformed_x_is_reported_in_units_of_its_column():
    values = THRESHOLD_VALUES | {"cp_1": 1.0, "log10dose_2": 2}
    del values["x_2"]
    data = make_noise_data(dose=np.geomspace(1, 1000, 40))
    row = (
        build_fit_with_draws("y ~ 1, ~ 0 + log10(dose)", data, values, par_x="log10(dose)")
        .segments()
        .loc[2]
    )
    assert row[["start", "length", "slope"]].tolist() == pytest.approx([10, 990, 2])
