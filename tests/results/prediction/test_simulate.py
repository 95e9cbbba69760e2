import json

import numpy as np
import pandas as pd
import pytest
from fixed_draws import build_fit_with_draws, make_noise_data
from scipy import stats

import pymcp

GROUPED = "y ~ 1, ~ cp((1|id)) + 0 + x"
VALUES = {"cp_1": 50, "Intercept_1": 20, "x_2": 0.5, "sigma_1": 2}


def build_fit(model, design, **arguments):
    return pymcp.mcp(model, design, sample=False, par_x="x", **arguments)


def make_design(group_count=2):
    return pd.DataFrame({"x": [0, 100] * group_count, "id": np.repeat(np.arange(group_count), 2)})


def get_true_values(data):
    return data.attrs["pymcp_simulation"]["values"]


def test_simulate_returns_a_reproducible_copy():
    frame = make_design().assign(y=1)
    fit = build_fit(GROUPED, frame)
    first, again, other = (fit.simulate(frame, seed=s, cp_1_id_sd=9, **VALUES) for s in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)
    assert (frame["y"] == 1).all()
    assert frame.attrs == {}
    assert json.loads(json.dumps(first.attrs)) == first.attrs


def test_deviations_are_zero_given_or_drawn():
    fit = build_fit(GROUPED, make_design())
    assert fit.simulate(type="fitted", **VALUES)["y"].tolist() == [20, 45, 20, 45]
    assert fit.simulate(type="fitted", cp_1_id={1: 10}, **VALUES)["y"].tolist() == [20, 45, 20, 40]
    assert fit.simulate(type="fitted", **VALUES, **{"cp_1_id[0]": 10})["y"][1] == 40
    data = fit.simulate(make_design(3000), type="fitted", cp_1_id_sd=40, seed=1, **VALUES)
    locations = 100 - (data["y"][1::2] - 20) / 0.5
    assert stats.kstest(locations, stats.truncnorm(-1.25, 1.25, 50, 40).cdf).pvalue > 0.001
    assert get_true_values(data)["cp_1_id[7]"] == pytest.approx(locations[15] - 50)


def test_correlated_deviations():
    values = {"Intercept_1": 0, "Intercept_1_id_sd": 2, "x_1_id_sd": 0.1, "cor_1_id": -0.6}
    data = build_fit("y ~ 1 + (1 + x | id)", make_design(3000)).simulate(
        type="fitted", seed=1, **values
    )
    start, end = data["y"].to_numpy().reshape(-1, 2).T
    np.testing.assert_allclose(np.cov(start, end - start), [[4, -12], [-12, 100]], rtol=0.1)


def test_fixed_and_derived_parameters_are_optional():
    fit = build_fit("y ~ 0 + x, ~ 0 + x", make_design(), prior={"cp_1": 50, "x_2": "2 * x_1"})
    assert fit.simulate(type="fitted", x_1=1)["y"][1] == 150


def test_an_arma_series_has_its_autocorrelations():
    values = {"Intercept_1": 5, "sigma_1": 1, "ar1_1": 0.5, "ma1_1": 0.4}
    x = np.random.default_rng(0).permutation(6000)
    y = (
        build_fit("y ~ 1 + ar(1) + ma(1)", {"x": x})
        .simulate(seed=1, **values)
        .sort_values("x")["y"]
    )
    first = 0.9 * 1.2 / 1.56
    assert [y.autocorr(1), y.autocorr(2)] == pytest.approx([first, first / 2], abs=0.04)


def test_counts_are_integers():
    fit = build_fit("y | trials(n) ~ 1", {"x": np.arange(4000), "n": 10}, family="binomial")
    y = fit.simulate(Intercept_1=0, seed=1)["y"]
    assert y.dtype == np.int64
    assert (y.mean(), y.var()) == pytest.approx((5, 2.5), abs=0.15)
    assert (fit.simulate(Intercept_1=0, type="fitted")["y"] == 5).all()


def test_a_placeholder_response_sets_no_floor_under_sigma():
    fit = build_fit("y ~ 1 + sigma(1)", {"x": np.arange(2000), "y": [0, 100] * 1000})
    y = fit.simulate(Intercept_1=0, sigma_Intercept_1=-3, seed=1)["y"]
    assert y.std() == pytest.approx(np.exp(-3), rel=0.06)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x_3": 1}, "Did you mean 'x_2'"),
        ({"x_2": None}, "x_2 must be one finite number"),
        ({"sigma_1": -1}, "cannot be negative"),
        ({"cp_1_id": {"9": 1}}, "no level of cp_1_id '9'"),
        ({"cp_1_id": 3}, "give it as a dict"),
        ({"type": "mean"}, "type must be one of"),
    ],
)
def test_invalid_values_raise(change, message):
    with pytest.raises(pymcp.McpError, match=message):
        build_fit(GROUPED, make_design()).simulate(**VALUES | change)


@pytest.mark.parametrize(
    ("model", "options", "values", "message"),
    [
        ("y ~ x", {}, {"x_1": 1}, "a value for Intercept_1, sigma_1"),
        ("y ~ 0 + x, ~ 0, ~ 0", {}, {"cp_1": 9, "cp_2": 3, "x_1": 1, "sigma_1": 1}, "in order"),
        ("y ~ 1", {"family": "poisson", "link": "identity"}, {"Intercept_1": -1}, "range"),
        ("y ~ 1", {"family": "poisson"}, {"Intercept_1": 500}, "too large"),
        ("y ~ 0 + (x | id)", {}, {"cor_1_id": 1.5, "sigma_1": 1}, "between -1 and 1"),
    ],
)
def test_infeasible_values_raise(model, options, values, message):
    with pytest.raises(pymcp.McpError, match=message):
        build_fit(model, make_design(), **options).simulate(**values)


def test_true_values_persist_while_the_response_is_unchanged():
    data = build_fit("y ~ x", make_noise_data()).simulate(Intercept_1=1, x_1=2, sigma_1=3, seed=1)
    unchanged = [data, data.iloc[::-1], data.head(9), data.assign(y=data["y"].where(data["x"] > 9))]
    changed = [
        data.assign(y=2 * data["y"]),
        data.assign(y=data["y"].to_numpy()[::-1]),
        data.replace(data["y"][3], 0),
    ]
    assert [build_fit("y ~ x", frame).truth.get("x_1") for frame in unchanged + changed] == [
        2
    ] * 4 + [None] * 3
    assert pymcp.mcp("y ~ 1", data, sample=False).truth["sigma_1"] == 3


@pytest.mark.parametrize(("second", "matches"), [("1", True), ("0 + x", False)])
def test_a_jump_matches_anywhere_in_its_gap(second, matches):
    model, name = f"y ~ 1, ~ {second}", "Intercept_2" if second == "1" else "x_2"
    values = {"Intercept_1": 0, name: 1, "sigma_1": 1}
    data = build_fit(model, {"x": [0, 10, 20, 30]}).simulate(cp_1=20, **values)
    draws = values | {"cp_1": np.linspace(12, 15, 40), "sigma_1": np.linspace(2, 3, 40)}
    table = build_fit_with_draws(model, data, draws, par_x="x").summary()
    assert table["sim"].tolist() == [20, 0, 1, 1]
    assert table["match"].tolist() == [matches, True, True, False]


def test_omitted_values_are_not_recorded_as_true_zeros():
    fit, values = build_fit("y ~ 1 + (1 + x | id)", make_design()), {"Intercept_1": 1, "sigma_1": 1}
    assert get_true_values(fit.simulate(**values)) == values
    recorded = get_true_values(fit.simulate(x_1_id_sd=0, **values))
    assert recorded == values | {"x_1_id_sd": 0, "x_1_id[0]": 0, "x_1_id[1]": 0}


@pytest.mark.parametrize(("truncate", "bound"), [("TRUE", 100), ("FALSE", np.inf)])
def test_locations_follow_covariates_and_truncation(truncate, bound):
    design = make_design(2000).assign(arm=lambda frame: np.where(frame["id"] % 2, "B", "A"))
    fit = build_fit(f"y ~ 1, ~ cp(1 + arm + (1|id), truncate = {truncate}) + 0 + x", design)
    data = fit.simulate(design, type="fitted", cp_1_armB=40, cp_1_id_sd=10, seed=1, **VALUES)
    deviations = np.array([get_true_values(data)[f"cp_1_id[{i}]"] for i in range(1, 2000, 2)])
    assert (
        stats.kstest(deviations, stats.truncnorm(-9, (bound - 90) / 10, 0, 10).cdf).pvalue > 0.001
    )
    np.testing.assert_allclose(data["y"][3::4], 20 + 0.5 * np.maximum(10 - deviations, 0))


def test_centers_must_be_ordered_in_every_row():
    fit = build_fit("y ~ 0 + x, ~ cp(1 + z) + 0, ~ 0", make_design().assign(z=[0, 0, 1, 1]))
    with pytest.raises(pymcp.McpError, match="cp_1 lies after cp_2"):
        fit.simulate(cp_1=40, cp_1_z=30, cp_2=60, x_1=1, sigma_1=1)


def test_every_response_is_simulated_and_keeps_its_true_values():
    model = 'cbind(a, b) ~ 1, ~ cp(1, transition = "linear") + 1'
    values = {"cp_1": 1, "cp_1_width": 2, "a_sigma_1": 2, "b_sigma_1": 1}
    values |= {f"{name}_Intercept_{k}": k for name in "ab" for k in (1, 2)}
    fit = build_fit(model, {"x": [0, 1, 2]}, family="lognormal")
    data = fit.simulate(type="fitted", **values)
    np.testing.assert_allclose(np.log(data[["a", "b"]]).T, [[3, 3.5, 4], [1.5, 2, 2.5]])
    assert build_fit(model, data, family="lognormal").truth == values
    assert build_fit(model, data.assign(b=[1, 2, 3]), family="lognormal").truth == {}
    with pytest.raises(pymcp.McpError, match="cp_1_width must be above 0"):
        fit.simulate(**values | {"cp_1_width": 0})


def test_simulated_responses_are_marked_uncensored():
    design = pd.DataFrame({"x": range(4000), "s": 2.0, "c": ["left", "none"] * 2000})
    data = build_fit("y | se(s) + cens(c) ~ 1", design).simulate(Intercept_1=0, sigma_1=0, seed=1)
    assert set(data["c"]) == {"none"}
    assert data["y"].std() == pytest.approx(2, rel=0.04)


@pytest.mark.parametrize(("step", "zone"), [("1D", None), ("7h", "Europe/Berlin")])
def test_true_values_follow_a_later_first_date(step, zone):
    design = pd.DataFrame({"x": pd.date_range("2020-01-01", periods=60, freq=step, tz=zone)})
    values = {"Intercept_1": 1, "Intercept_2": 9, "sigma_1": 1}
    location = 10 - 5 * (pd.Timedelta(step) / pd.Timedelta(days=1))

    def read_true_values(model, **slopes):
        data = build_fit(model, design).simulate(cp_1="2020-01-11", seed=1, **values, **slopes)
        return build_fit(model, data.iloc[5:]).truth

    assert read_true_values("y ~ 1, ~ 1") == pytest.approx(values | {"cp_1": location})
    expected = {"cp_1": location, "Intercept_2": 9, "sigma_1": 1}
    assert read_true_values("y ~ 1 + x, ~ 1", x_1=2) == pytest.approx(expected)
    assert read_true_values("y ~ 1 + sin(x), ~ 1", sinx_1=2) == {}
