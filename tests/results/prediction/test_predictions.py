import numpy as np
import pandas as pd
import pytest
from fixed_draws import build_fit_with_draws, build_normal_mean_fit, make_noise_data
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats

import pymcp
from pymcp.results.prediction import chunks
from pymcp.results.summary.intervals import summarize_draws

DEMO = {"cp_1": 30, "cp_2": 70, "Intercept_1": 10, "x_2": 0.5, "Intercept_3": 20, "x_3": -0.2}
FAMILIES = {
    "gaussian": ("y", {"sigma_1": 2}, lambda eta: stats.norm(eta, 2)),
    "student": ("y", {"sigma_1": 2, "nu_1": 6}, lambda eta: stats.t(6, eta, 2)),
    "poisson": ("y", {}, lambda eta: stats.poisson(np.exp(eta))),
    "negbinomial": ("y", {"shape_1": 3}, lambda eta: stats.nbinom(3, 3 / (3 + np.exp(eta)))),
    "binomial": ("y | trials(n)", {}, lambda eta: stats.binom(7, special.expit(eta))),
    "bernoulli": ("y", {}, lambda eta: stats.bernoulli(special.expit(eta))),
    "lognormal": ("y", {"sigma_1": 0.4}, lambda eta: stats.lognorm(0.4, scale=np.exp(eta))),
    "gamma": ("y", {"shape_1": 3}, lambda eta: stats.gamma(3, scale=np.exp(eta) / 3)),
    "beta": ("y", {"shape_1": 5}, lambda eta: stats.beta(*5 * special.expit([eta, -eta]))),
}


@pytest.fixture
def demo():
    return build_fit_with_draws("y ~ 1, ~ 0 + x, ~ 1 + x", make_noise_data(), DEMO | {"sigma_1": 1})


@pytest.fixture
def grouped():
    values = {"cp_1": 50, "cp_1_id_sd": 30, "cp_1_id[a]": -10, "cp_1_id[b]": 20, "Intercept_1": 1}
    values |= {"Intercept_1_id_sd": 3, "Intercept_1_id[a]": 2, "Intercept_1_id[b]": -4}
    model, data = "y ~ 1 + (1|id), ~ cp((1|id)) + 0 + x", make_noise_data(id=["a", "b"] * 20)
    return build_fit_with_draws(model, data, values | {"x_2": 1, "sigma_1": 1}, draw_count=6000)


def test_fitted_matches_known_curve_and_keeps_rows(demo):
    new = pd.DataFrame({"x": [70, -5, 30, 69, 120], "note": list("abcde")}, index=[3, 3, 1, 0, 9])
    before = new.copy()
    table = demo.fitted(new)
    assert table[".mean"].tolist() == pytest.approx([20, 10, 10, 29.5, 10])
    assert list(table) == ["x", "note", ".mean", ".sd", ".lower", ".upper"]
    pd.testing.assert_frame_equal(table[["x", "note"]], before)
    pd.testing.assert_frame_equal(new, before)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_matches_scipy(family):
    response, others, build_distribution = FAMILIES[family]
    data = make_noise_data(
        6, y=[0, 1, 1, np.nan, 0, 1], n=7, w=[1, 2, 0.5, 1, 1, 3], o=np.arange(6) / 10
    )
    if family in ("lognormal", "gamma", "beta"):
        data["y"] = 0.2 + 0.5 * data["y"]
    left_side = response + (" + " if "|" in response else " | ") + "weights(w)"
    values = {"Intercept_1": -0.5, "x_1": 0.01} | others
    fit = build_fit_with_draws(
        f"{left_side} ~ x + offset(o)", data, values, draw_count=20_000, family=family
    )
    expected = build_distribution(-0.5 + 0.01 * data["x"] + data["o"])
    density = (expected.logpmf if hasattr(expected.dist, "pmf") else expected.logpdf)(data["y"])
    np.testing.assert_allclose(fit.log_lik()[7], (density * data["w"]).dropna())
    np.testing.assert_allclose(fit.fitted()[".mean"], expected.mean(), atol=1e-12)
    np.testing.assert_allclose(fit.residuals()[".mean"], data["y"] - expected.mean(), atol=1e-12)
    predicted = fit.predict(seed=1)
    assert (abs(predicted[".mean"] - expected.mean()) < 4 * expected.std() / 141).all()
    np.testing.assert_allclose(predicted[".sd"], expected.std(), rtol=0.04)


def test_binomial_counts_rates_and_scales():
    fit = build_fit_with_draws(
        "y | trials(n) ~ 1", {"y": [1, 5], "n": [4, 10]}, {"Intercept_1": 0}, family="binomial"
    )
    assert fit.fitted()[".mean"].tolist() == [2, 5]
    assert fit.fitted({"other": [1]}, rate=True)[".mean"].tolist() == [0.5]
    assert fit.fitted(scale="linear")[".mean"].tolist() == [0, 0]
    assert fit.residuals(rate=True)[".mean"].tolist() == [-0.25, 0]
    counts, rates = (fit.predict(summary=False, seed=1, rate=rate) for rate in (False, True))
    np.testing.assert_array_equal(counts / [4, 10], rates)
    with pytest.raises(pymcp.McpError, match="no column 'n'"):
        fit.predict({"other": [1]})


def test_another_dpar_needs_only_its_own_columns():
    values = {"Intercept_1": 0, "z_1": 1, "sigma_Intercept_1": 1, "sigma_x_1": 0.01}
    fit = build_fit_with_draws(
        "y ~ z + sigma(x)", make_noise_data(z=np.sin(np.arange(40))), values, par_x="x"
    )
    assert fit.fitted({"x": [100]}, "sigma")[".mean"].item() == pytest.approx(np.exp(2))
    assert fit.fitted({"x": [100]}, "sigma", "linear")[".mean"].item() == pytest.approx(2)


def test_the_predictive_interval_of_a_conjugate_model():
    fit, mean, sd = build_normal_mean_fit(np.array([0.3, 1.9, 1.1]), prior_sd=2)
    row = fit.predict(width=0.8, seed=1).iloc[0]
    expected = stats.norm(mean, np.hypot(sd, 1)).interval(0.8)
    assert (row[".lower"], row[".upper"]) == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(
    ("effects", "expected"),
    [(True, [6, -3]), (False, [1, 1]), ("cp", [6, 1]), ("predictor", [3, -3]), (["Int*"], [3, -3])],
)
def test_group_effects_selects_deviations(grouped, effects, expected):
    # At x = 45, group a is past its own change point, where its intercept has ended.
    table = grouped.fitted({"x": [45, 45], "id": ["a", "b"]}, group_effects=effects)
    assert table[".mean"].tolist() == expected


def test_unseen_groups_raise_or_are_excluded_or_drawn(grouped):
    new = {"x": [-1, -1, -1, 200, -1], "id": ["p", "q", "p", "p", "a"]}
    with pytest.raises(pymcp.McpError, match=r"'p'.*new_groups"):
        grouped.fitted(new)
    with pytest.raises(pymcp.McpError, match=r"no column 'id'.*group_effects=False"):
        grouped.fitted({"x": [0]})
    assert grouped.fitted(new, group_effects=False)[".mean"].tolist() == [1, 1, 1, 151, 1]
    assert grouped.fitted({"x": [0]}, group_effects=False)[".mean"].item() == 1
    p, q, p_again, late, a = grouped.fitted(new, new_groups="sample", summary=False, seed=1).T
    assert (p == p_again).all()
    assert (a == 3).all()
    assert abs(np.corrcoef(p, q)[0, 1]) < 0.05
    assert stats.kstest(p, stats.norm(1, 3).cdf).pvalue > 0.001
    assert stats.kstest(201 - late, stats.truncnorm(-5 / 3, 5 / 3, 50, 30).cdf).pvalue > 0.001


def test_chunk_size_and_threads_do_not_change_results(grouped, monkeypatch):
    expected = grouped.fitted(summary=False)
    monkeypatch.setattr(chunks, "CHUNK_CELL_COUNT", 3 * 6000)
    monkeypatch.setattr(chunks, "DEFERRED_CHUNK_CELL_COUNT", 3 * 6000)
    monkeypatch.setattr(chunks, "MIN_DEFERRED_CELL_COUNT", 1)
    results = []
    for grouped._state.cores in (1, 3):
        np.testing.assert_allclose(grouped.fitted(summary=False), expected, rtol=1e-14)
        results.append(grouped.predict(summary=False, seed=np.random.default_rng(4)))
    np.testing.assert_array_equal(*results)
    assert abs(np.corrcoef(results[0][:, 0], results[0][:, 3])[0, 1]) < 0.05


def test_ndraws_come_from_every_chain():
    fit = build_fit_with_draws(
        "y ~ 1", make_noise_data(), {"Intercept_1": np.arange(8), "sigma_1": 1}
    )
    assert fit.fitted(summary=False, ndraws=4)[:, 0].tolist() == [0, 2, 4, 6]


def test_prior_predictions_use_the_prior():
    prior = {"Intercept_1": "dnorm(5, 3)", "sigma_1": 4}
    fit = pymcp.mcp("y ~ 1", make_noise_data(), prior, sample="prior", seed=1)
    row = fit.predict(prior=True, seed=1).iloc[0]
    assert (row[".mean"], row[".sd"]) == pytest.approx((5, 5), abs=0.15)
    with pytest.raises(pymcp.McpError, match=r'sample="post".*prior=True'):
        fit.predict()


def test_mean_outside_support_warns():
    values = {"Intercept_1": 5, "x_1": -0.01}
    fit = build_fit_with_draws(
        "y ~ x", make_noise_data(y=[3, 5] * 20), values, family="poisson", link="identity"
    )
    with pytest.warns(pymcp.McpWarning, match="outside the family's range"):
        assert fit.predict({"x": [900]})[".upper"].item() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dpar": "sigm"}, "Did you mean 'sigma'"),
        ({"scale": "link"}, "scale must be one of"),
        ({"width": 95}, "between 0 and 1"),
        ({"ndraws": 3}, "has 2 draws"),
        ({"without": "cp_3"}, "no change point 'cp_3'"),
        ({"group_effects": "id"}, "no group effect 'id'"),
        ({"seed": -1}, "seed must be"),
        ({"prior": True}, 'sample="prior"'),
        ({"newdata": {"z": [1]}}, "no column 'x'"),
    ],
)
def test_invalid_arguments_raise(demo, options, message):
    with pytest.raises(pymcp.McpError, match=message):
        demo.fitted(**options)


def test_array_beyond_size_limit_raises(grouped):
    with pytest.raises(pymcp.McpError, match=r"9\.6 GB"):
        grouped.fitted({"x": np.zeros(200_000)}, group_effects=False, summary=False)


@given(arrays(float, (3, 17), elements=st.floats(-1e6, 1e6)), st.floats(0.01, 0.99))
def test_summary_matches_numpy(draws, width):
    bounds = np.quantile(draws, [(1 - width) / 2, (1 + width) / 2], axis=1)
    expected = np.column_stack([draws.mean(axis=1), draws.std(axis=1, ddof=1), *bounds])
    np.testing.assert_allclose(summarize_draws(draws, width), expected, rtol=1e-9, atol=1e-8)


def test_offset_column_is_required_by_its_dpar_alone():
    values = {"Intercept_1": 0, "sigma_Intercept_1": 0, "sigma_z_1": 1}
    data = make_noise_data(z=np.sin(np.arange(40)), o=1)
    fit = build_fit_with_draws("y ~ offset(z) + offset(o) + sigma(z)", data, values, par_x="x")
    assert fit.fitted({"x": [0], "z": [2]}, "sigma", "linear")[".mean"].item() == 2
    with pytest.raises(pymcp.McpError, match="no column 'z'"):
        fit.fitted({"x": [0], "o": [2]})


def test_lognormal_distinguishes_epred_from_mu():
    values = {"Intercept_1": 1, "sigma_Intercept_1": 0, "sigma_x_1": 0.01}
    data = make_noise_data(y=np.arange(1, 41) / 100)
    fit = build_fit_with_draws("y ~ 1 + sigma(x)", data, values, family="lognormal", par_x="x")
    assert fit.fitted({"x": [50]})[".mean"].item() == pytest.approx(np.exp(1 + np.e / 2))
    assert fit.fitted({"x": [50]}, "mu")[".mean"].item() == 1
    assert fit.fitted({"x": [50]}, scale="linear")[".mean"].item() == 1


def test_censoring_changes_log_lik_but_not_predictions():
    data = {"y": [-1.0, 0.5, 2.0], "c": ["left", "none", "right"]}
    fit = build_fit_with_draws(
        "y | cens(c) ~ 1", data, {"Intercept_1": 0, "sigma_1": 1}, draw_count=4000
    )
    expected = [stats.norm.logcdf(-1), stats.norm.logpdf(0.5), stats.norm.logsf(2)]
    np.testing.assert_allclose(fit.log_lik()[0], expected)
    np.testing.assert_allclose(fit.predict(seed=1)[".sd"], 1, atol=0.04)
    np.testing.assert_allclose(fit.predict({"z": [0]}, seed=1)[".sd"], 1, atol=0.04)


@pytest.mark.parametrize(("addition", "expected_sd"), [("precision", 1.5), ("se", 5)])
def test_scale_additions_are_required_only_for_noise(addition, expected_sd):
    values = {"Intercept_1": 0, "sigma_1": 3}
    fit = build_fit_with_draws(
        f"y | {addition}(w) ~ 1", make_noise_data(w=1.0), values, draw_count=10_000
    )
    assert fit.predict({"w": [4]}, seed=1)[".sd"].item() == pytest.approx(expected_sd, rel=0.03)
    assert fit.log_lik({"w": [4], "y": 1})[0, 0] == pytest.approx(
        stats.norm.logpdf(1, 0, expected_sd)
    )
    assert fit.fitted({"z": [0]})[".mean"].item() == 0
    with pytest.raises(pymcp.McpError, match="no column 'w'"):
        fit.predict({"z": [0]})


def test_counterfactual_continues_the_earlier_segment(demo):
    new = {"x": [10, 50, 90]}
    assert demo.fitted(new, without="cp_1")[".mean"].tolist() == [10, 10, 10]
    assert demo.fitted(new, without="cp_2")[".mean"].tolist() == [10, 20, 40]
    noise_draws = demo.predict(new, summary=False, seed=1) - demo.fitted(new, summary=False)
    counterfactual = demo.predict(new, summary=False, seed=1, without="cp_1")
    np.testing.assert_allclose(counterfactual, 10 + noise_draws)


@pytest.mark.parametrize(
    ("transition", "weight"), [("linear", 0.75), ("logistic", special.expit(1))]
)
def test_transition_blends_segments_and_their_offsets(transition, weight):
    model = f'y ~ 1 + offset(a), ~ cp(1, transition = "{transition}") + 1 + offset(2 * a)'
    values = {"cp_1": 50, "cp_1_width": 20, "Intercept_1": 1, "Intercept_2": 5, "sigma_1": 1}
    fit, new = (
        build_fit_with_draws(model, make_noise_data(a=1.0), values, par_x="x"),
        {"x": [55], "a": 10},
    )
    assert fit.fitted(new)[".mean"].item() == pytest.approx(11 + 14 * weight)
    assert fit.fitted(new, without="cp_1")[".mean"].item() == 11


@pytest.fixture
def trial():
    model = "cbind(y, z) ~ 1, ~ cp(1 + arm + (1|id)) + 0 + x"
    data = make_noise_data(
        id=["a", "b"] * 20, arm=["A", "B"] * 20, z=np.r_[np.nan, np.arange(39.0)]
    )
    values = {"cp_1": 20, "cp_1_armB": 70, "cp_1_id_sd": 15, "cp_1_id[a]": 5, "cp_1_id[b]": -10}
    for response, slope in (("y", 1), ("z", 2)):
        values |= {f"{response}_Intercept_1": 0, f"{response}_x_2": slope, f"{response}_sigma_1": 1}
    return build_fit_with_draws(model, data, values, draw_count=4000, par_x="x")


def test_responses_are_stacked_with_a_response_column(trial):
    new = pd.DataFrame({"x": 100, "id": ["a", "b"], "arm": ["A", "B"]}, index=[7, 3])
    table = trial.fitted(new)
    assert table[".mean"].tolist() == [75, 20, 150, 40]
    assert table["response"].tolist() == ["y", "y", "z", "z"]
    assert table.index.tolist() == [7, 3, 7, 3]
    assert trial.fitted(new, summary=False)[0].tolist() == [75, 20, 150, 40]
    assert trial.fitted(new.assign(response=1))[".response"].tolist() == ["y", "y", "z", "z"]
    assert trial.log_lik(ndraws=2).shape == (2, 79)
    assert trial.residuals(ndraws=2)[".mean"].isna().tolist() == [row == 40 for row in range(80)]


def test_change_point_covariates_are_required_in_newdata(trial):
    assert trial.fitted({"x": [100], "arm": "B"}, group_effects=False)[".mean"].tolist() == [10, 20]
    with pytest.raises(pymcp.McpError, match="no column 'arm'"):
        trial.fitted({"x": [100]}, group_effects=False)


def test_new_group_has_one_location_within_the_bounds_of_its_covariates(trial):
    new = {"x": 200, "id": ["a", "p", "q"], "arm": ["A", "B", "A"]}
    y, z = np.split(trial.fitted(new, new_groups="sample", summary=False, seed=1), 2, axis=1)
    np.testing.assert_allclose(z, 2 * y)
    for column, center in ((1, 90), (2, 20)):
        expected = stats.truncnorm(-center / 15, (100 - center) / 15, center, 15)
        assert stats.kstest(200 - y[:, column], expected.cdf).pvalue > 0.001


def test_new_group_effects_are_centered_where_the_data_are():
    data = make_noise_data(x=np.arange(2000, 2040), id=["a", "b"] * 20)
    values = {"Intercept_1": 0, "Intercept_1_id_sd": 2, "x_1_id_sd": 0.5, "sigma_1": 1}
    values |= {f"{name}_1_id[{level}]": 0 for name in ("Intercept", "x") for level in "ab"}
    fit = build_fit_with_draws("y ~ 1 + (1 + x || id)", data, values, draw_count=10_000, par_x="x")
    table = fit.fitted({"x": [2000, 2003], "id": "new"}, new_groups="sample", seed=1)
    np.testing.assert_allclose(table[".sd"], [2, 2.5], rtol=0.03)


@pytest.mark.parametrize("cores", [1, 2])
def test_results_do_not_depend_on_numpy_error_state(cores):
    values = {"Intercept_1": np.linspace(-800, 800, 1000), "x_1": 1}
    fit = build_fit_with_draws(
        "y ~ x", make_noise_data(2200, y=[1, 2] * 1100), values, family="poisson"
    )
    fit._state.cores = cores
    expected = fit.fitted()
    with np.errstate(all="raise"):
        pd.testing.assert_frame_equal(fit.fitted(), expected)
    assert np.isposinf(expected[".upper"]).all()
