import arviz_stats
import numpy as np
import pytest
from arviz_stats.base import array_stats
from fixed_draws import build_fit_with_draws, build_normal_mean_fit, make_noise_data
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import pymcp
from pymcp.results.comparison.information_criteria import compute_loo_pit
from pymcp.results.comparison.psis import (
    compute_pointwise_loo,
    compute_psis_weights,
    reduce_log_likelihoods,
)

Y = np.random.default_rng(1).normal(1, 1, 15)


def test_loo_is_exact_leave_one_out():
    fit, _, _ = build_normal_mean_fit(Y, prior_sd=2)
    variance = 1 / (14 + 1 / 4)
    exact = stats.norm(variance * (Y.sum() - Y), np.sqrt(1 + variance)).logpdf(Y)
    result = fit.loo()
    np.testing.assert_allclose(result.elpd_i, exact, atol=0.015)
    assert result.elpd == pytest.approx(exact.sum(), abs=0.04)
    assert "elpd_loo" in str(result)


def test_waic_has_its_closed_form():
    fit, mean, sd = build_normal_mean_fit(Y, prior_sd=2)
    penalty = ((Y - mean) ** 2 * sd**2 + sd**4 / 2).sum()
    result = fit.waic()
    assert result.p == pytest.approx(penalty, rel=0.05)
    expected = stats.norm(mean, np.hypot(1, sd)).logpdf(Y).sum() - penalty
    assert result.elpd == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(("count", "efficiency"), [(100, 1.0), (4000, 0.3)])
def test_smoothing_matches_arviz(count, efficiency):
    sds = np.geomspace(0.01, 5, 12)[:, None]
    values = -0.5 * (1 + sds * np.random.default_rng(0).normal(size=(12, count))) ** 2
    elpd, in_sample, shape = compute_pointwise_loo(values, efficiency).T
    expected = array_stats.loo(values[:, None], r_eff=efficiency)
    np.testing.assert_allclose([elpd, shape, in_sample - elpd], expected, atol=1e-9)
    weights = compute_psis_weights(values, efficiency)
    np.testing.assert_allclose(np.log((weights * np.exp(values)).sum(axis=1)), elpd, atol=1e-9)


def test_loo_matches_arviz_on_the_datatree():
    fit, _, _ = build_normal_mean_fit(Y, prior_sd=2)
    actual, expected = fit.loo(), arviz_stats.loo(fit.to_idata(log_likelihood=True), True, reff=1.0)
    assert type(actual) is type(expected)
    for name in ("elpd", "p", "good_k", "n_samples", "n_data_points", "warning"):
        assert actual[name] == pytest.approx(expected[name], abs=0.002)
    assert actual.se == pytest.approx(np.sqrt(15 * expected.elpd_i.var(ddof=1).item()), abs=0.002)


def test_loo_omits_missing_rows_and_accepts_constant_ones():
    data = make_noise_data(4, y=[0, np.nan, 1, 2])
    result = build_fit_with_draws(
        "y ~ 1", data, {"Intercept_1": 0, "sigma_1": 1}, draw_count=100
    ).loo()
    np.testing.assert_allclose(result.elpd_i, stats.norm.logpdf([0, 1, 2]))
    assert result.elpd_i["row"].to_numpy().tolist() == [0, 2, 3]
    assert not result.warning


def test_unreliable_and_dependent_rows_warn():
    with pytest.warns(pymcp.McpWarning, match="Pareto k .* rows 40,"):
        build_normal_mean_fit(np.array([0] * 40 + [60]), prior_sd=20)[0].loo()
    values = {"Intercept_1": 0, "sigma_1": 1, "ar1_1": 0.5}
    fit = build_fit_with_draws(
        "y ~ 1 + ar(1)", make_noise_data(), values, draw_count=100, par_x="x"
    )
    for method in (fit.loo, fit.waic):
        with pytest.warns(pymcp.McpWarning, match="not independent"):
            method()


def test_compare_ranks_by_elpd():
    good, bad = build_normal_mean_fit(Y, prior_sd=2)[0], build_normal_mean_fit(Y, prior_sd=0.01)[0]
    table = pymcp.compare({"bad": bad, "good": good})
    differences = (bad.loo().elpd_i - good.loo().elpd_i).to_numpy()
    assert table.index.tolist() == ["good", "bad"]
    assert table["elpd_diff"].tolist() == pytest.approx([0, differences.sum()])
    assert table["dse"].tolist() == pytest.approx([0, differences.std(ddof=1) * np.sqrt(15)])
    assert table["weight"]["good"] > 0.9


def test_compare_rejects_incomparable_fits():
    fit = build_normal_mean_fit(np.array([1.0, 2, 4]), prior_sd=2)[0]
    counts = build_fit_with_draws("y ~ 1", {"y": [1, 2, 4]}, {"Intercept_1": 1}, family="poisson")
    with pytest.raises(pymcp.McpError, match="different data"):
        pymcp.compare({"a": fit, "b": build_normal_mean_fit(np.array([1.0, 2, 5]), prior_sd=2)[0]})
    with pytest.raises(pymcp.McpError, match="density"):
        pymcp.compare({"a": fit, "b": counts})
    with pytest.raises(pymcp.McpError, match="dict of two or more"):
        pymcp.compare([fit, fit])


def test_ndraws_thins_loo_and_waic():
    fit, _, _ = build_normal_mean_fit(Y, prior_sd=2)
    for method in (fit.loo, fit.waic):
        thinned, full = method(ndraws=1000), method()
        assert thinned.n_samples == 1000
        assert 0 < abs(thinned.elpd - full.elpd) < 0.15
        with pytest.raises(pymcp.McpError, match=r"got 10\. Increase `ndraws`"):
            method(ndraws=10)


def test_loo_covers_every_response():
    single, _, _ = build_normal_mean_fit(Y, prior_sd=2)
    draws = single.draws()["Intercept_1"].to_numpy()
    values = {"a_Intercept_1": draws, "a_sigma_1": 1, "b_Intercept_1": 2 * draws, "b_sigma_1": 2}
    result = build_fit_with_draws(
        "cbind(a, b) ~ 1", {"a": Y, "b": np.r_[np.nan, 2 * Y[1:]]}, values
    ).loo()
    expected = single.loo().elpd_i.to_numpy()
    np.testing.assert_allclose(result.elpd_i, np.r_[expected, expected[1:] - np.log(2)], atol=1e-3)
    assert result.elpd_i["response"].to_numpy().tolist() == ["a"] * 15 + ["b"] * 14


def test_loo_pit_is_the_exact_leave_one_out_cdf():
    variance = 1 / (14 + 1 / 4)
    expected = stats.norm(variance * (Y.sum() - Y), np.sqrt(1 + variance)).cdf(Y)
    actual = compute_loo_pit(
        build_normal_mean_fit(Y, prior_sd=2)[0]._state, np.random.default_rng(0)
    )
    np.testing.assert_allclose(actual, expected, atol=0.004)


def test_loo_pit_is_uniform_for_censored_counts():
    rng = np.random.default_rng(2)
    y = rng.poisson(1.5, 3000)
    data = {"y": np.r_[np.nan, y.clip(0, 2)], "c": np.r_[0, y > 2]}
    fit = build_fit_with_draws(
        "y | cens(c) ~ 1", data, {"Intercept_1": np.log(1.5)}, draw_count=30, family="poisson"
    )
    pit = compute_loo_pit(fit._state, rng)
    assert np.isnan(pit[0])
    assert stats.kstest(pit[1:], "uniform").pvalue > 0.001


@given(st.integers(0, 10**6), st.integers(25, 500))
def test_reduction_matches_direct_computation(seed, draw_count):
    normal = np.random.default_rng(seed).normal(size=draw_count)
    rows = [0.01 * normal, normal, -np.exp(5 * normal), 900 * normal, normal.round(), 0 * normal]
    values = np.array(rows) - 3
    with np.errstate(all="ignore"):
        reduction = reduce_log_likelihoods(values, 6)
    ordered = np.sort(values, axis=1)
    np.testing.assert_array_equal(reduction.tails, ordered[:, :6])
    np.testing.assert_allclose(reduction.variances, values.var(axis=1, ddof=1))
    np.testing.assert_allclose(
        reduction.log_densities, special.logsumexp(values, 1, 1 / draw_count)
    )
    np.testing.assert_allclose(reduction.body_sums, np.exp(ordered[:, 5:6] - ordered[:, 5:]).sum(1))
