"""Plots of change-point covariates, transitions, censoring, several responses and seasons."""

import numpy as np
import pandas as pd
import pytest
from figures import (
    draw_noise,
    find_artist,
    find_artists,
    fit_prior,
    get_band,
    get_band_limits,
    get_legend_labels,
    get_lines,
    get_points,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

from pymcp.plots.seasonality import is_cyclic

X = np.linspace(0, 10, 41)
MONTHS = pd.date_range("2015-01-01", periods=48, freq="MS")


def test_density_marks_the_median_and_interval(example_fit):
    fit = example_fit("coal")
    marker = find_artist(fit.plot(width=0.8).axes[0], "cp_1 interval")
    assert marker.get_xdata() == pytest.approx(fit.draws()["cp_1"].quantile([0.1, 0.5, 0.9]).values)


def test_each_level_of_a_change_point_covariate_has_a_density_and_a_curve():
    data = {"x": np.tile(X, 2), "arm": np.repeat(["A", "B"], 41), "y": draw_noise(82)}
    prior = {"cp_1": "dunif(2, 4)", "cp_1_armB": 4, "Intercept_1": 0, "Intercept_2": 1}
    fit = fit_prior("y ~ 1, ~ cp(1 + arm) + 1", data, prior, par_x="x")
    figure = fit.plot(lines=1, prior=True)
    (ax,) = figure.axes
    medians = [marker.get_xdata()[1] for marker in find_artists(ax, "cp_1 interval")]
    jumps = [line[np.argmax(line[:, 1]), 0] for line in get_lines(ax)]
    assert medians == pytest.approx([3, 7], abs=0.1)
    assert jumps[1] - jumps[0] == pytest.approx(4)
    assert get_legend_labels(figure)[:2] == ["arm = A", "arm = B"]


def test_transition_is_shaded_over_its_width():
    prior = {"cp_1": 4, "cp_1_width": 3, "Intercept_1": 0, "Intercept_2": 6}
    model = 'y ~ 1, ~ cp(1, transition = "linear") + 1'
    (ax,) = fit_prior(model, {"x": X, "y": draw_noise(41)}, prior, par_x="x").plot(prior=True).axes
    x, y = get_lines(ax)[0].T
    assert get_band(ax, "cp_1 transition")[0] == pytest.approx([2.5, 5.5])
    assert y == pytest.approx(np.clip(2 * (x - 2.5), 0, 6))


@pytest.mark.parametrize("geom_data", ["point", "line"])
def test_censored_rows_have_their_own_markers(geom_data):
    data = {"x": X, "c": np.resize(["left", "none", "right"], 41), "y": draw_noise(41)}
    figure = fit_prior("y | cens(c) ~ x", data).plot(geom_data=geom_data, prior=True)
    assert get_points(figure.axes[0], "left-censored")[:, 0].tolist() == X[::3].tolist()
    assert get_points(figure.axes[0], "right-censored")[:, 0].tolist() == X[2::3].tolist()
    assert get_legend_labels(figure) == ["Left-censored", "Right-censored"]


def test_each_response_has_its_own_panels():
    data = {"x": X, "g": np.arange(41) % 2, "a": draw_noise(41), "b": 50 + draw_noise(41)}
    data["a"][3] = np.nan
    prior = {"a_Intercept_1": 0, "b_Intercept_1": 50, "a_sigma_1": 1, "b_sigma_1": 2}
    fit = fit_prior("cbind(a, b) ~ 1", data, prior, par_x="x")
    axes = fit.plot(interval="predict", prior=True).axes
    assert [(ax.get_ylabel(), len(get_points(ax))) for ax in axes] == [
        ("a (prior)", 40),
        ("b (prior)", 41),
    ]
    assert [get_band_limits(ax, "predict", 5)[1] for ax in axes] == pytest.approx(
        [1.96, 53.92], abs=0.02
    )
    assert [get_lines(ax)[0][0, 1] for ax in fit.plot("g", prior=True).axes] == [0, 0, 50, 50]
    assert [get_lines(ax)[0][0, 1] for ax in fit.plot_dpar("sigma", prior=True).axes] == [1, 2]
    assert [ax.get_xlabel() for ax in fit.pp_check(prior=True).axes] == ["a", "b"]
    ax = Figure().subplots()
    fit.plot(response="b", prior=True, ax=ax)
    assert get_lines(ax)[0][0, 1] == 50


@pytest.mark.parametrize(
    ("family", "prior", "distribution"),
    [
        ("gaussian", {"sigma_1": 2}, stats.norm(0.5, 2)),
        ("student", {"sigma_1": 2, "nu_1": 3}, stats.t(3, 0.5, 2)),
        ("lognormal", {"sigma_1": 0.8}, stats.lognorm(0.8, scale=np.exp(0.5))),
        ("gamma", {"shape_1": 0.7}, stats.gamma(0.7, scale=np.exp(0.5) / 0.7)),
        ("beta", {"shape_1": 3}, stats.beta(3 / (1 + np.exp(-0.5)), 3 / (1 + np.exp(0.5)))),
    ],
)
def test_continuous_families_have_exact_means_and_bands(family, prior, distribution):
    data = {"x": X, "y": np.linspace(0.1, 0.9, 41)}
    fit = fit_prior("y ~ 1", data, {"Intercept_1": 0.5, **prior}, family=family, par_x="x")
    (ax,) = fit.plot(interval="predict", prior=True, seed=1).axes
    _, lower, upper = get_band(ax, "predict")
    assert get_lines(ax)[0][:, 1] == pytest.approx(distribution.mean())
    assert distribution.cdf(lower) == pytest.approx(0.025, abs=2e-4)
    assert distribution.cdf(upper) == pytest.approx(0.975, abs=2e-4)


def test_count_bands_have_mid_p_limits():
    fit = fit_prior(
        "y ~ x", {"x": X, "y": np.arange(41)}, {"Intercept_1": 2, "x_1": 0.2}, family="poisson"
    )
    x, *edges = get_band(fit.plot(interval="predict", prior=True, seed=1).axes[0], "predict")
    distribution = stats.poisson(np.exp(2 + 0.2 * x))
    for edge, expected in zip(edges, (0.025, 0.975), strict=True):
        count, fraction = np.divmod(edge + 0.5, 1)
        actual = distribution.cdf(count - 1) + fraction * distribution.pmf(count)
        assert actual == pytest.approx(expected, abs=2e-4)


def test_band_of_a_series_is_smooth():
    prior = {"Intercept_1": 0, "ar1_1": 0.8, "sigma_1": 0.6}
    fit = fit_prior("y ~ 1 + ar(1)", {"x": np.arange(200), "y": draw_noise(200)}, prior, par_x="x")
    x, _, upper = get_band(fit.plot(interval="predict", prior=True, seed=1).axes[0], "predict")
    assert np.abs(np.diff(upper[x > 30])).max() < 0.01


def create_seasonal_data():
    exposure = np.random.default_rng(1).uniform(50, 150, 48)
    return pd.DataFrame(
        {"date": MONTHS, "name": MONTHS.month_name(), "n": exposure, "y": np.arange(48)}
    )


@pytest.mark.parametrize(
    "terms",
    [
        "offset(log(n))",
        "name",
        "month(date)",
        'fourier(date, "1 year", 2)',
        "name + offset(log(n))",
    ],
)
def test_seasonal_terms_and_offsets_give_one_curve_through_the_rows(terms):
    fit = fit_prior(f"y ~ 1 + {terms}", create_seasonal_data(), family="poisson", par_x="date")
    (ax,) = fit.plot(lines=2, prior=True).axes
    expected = fit.fitted(summary=False, ndraws=2, prior=True)
    assert np.array(get_lines(ax))[:, :, 1] == pytest.approx(expected)
    assert ax.get_xlabel() == "date"


def test_treatments_assigned_in_rotation_get_a_curve_each():
    data = {"x": X, "arm": np.resize(list("ABCD"), 41), "y": draw_noise(41)}
    assert len(get_lines(fit_prior("y ~ arm * x", data).plot(lines=1, prior=True).axes[0])) == 4


def test_at_fixes_an_offset_and_keeps_the_season():
    data = create_seasonal_data()
    fit = fit_prior("y ~ 1 + name + offset(log(n))", data, family="poisson", par_x="date")
    (line,) = get_lines(fit.plot(lines=1, at={"n": 10}, prior=True).axes[0])
    expected = fit.fitted(data.assign(n=10), summary=False, ndraws=1, prior=True)
    assert line[:, 1] == pytest.approx(expected[0])
    assert len(get_lines(fit.plot(lines=1, at="mean", prior=True).axes[0])) == 12


def test_rows_at_one_x_are_averaged_and_their_band_is_the_mixture():
    data = {"x": np.repeat(X, 3), "z": np.tile([0, 10, 50], 41), "y": draw_noise(123)}
    prior = {"Intercept_1": 0, "z_1": 1, "sigma_1": 1}
    fit = fit_prior("y ~ 1 + z", data, prior, par_x="x")
    (ax,) = fit.plot(at="observed", interval="predict", prior=True, seed=1).axes
    assert get_lines(ax)[0] == pytest.approx(np.c_[X, np.full(41, 20)])
    expected = stats.norm.ppf(0.075), 50 + stats.norm.isf(0.075)
    assert get_band_limits(ax, "predict", 5) == pytest.approx(expected, abs=0.02)


@settings(max_examples=25)
@given(st.integers(4, 30), st.integers(3, 6), st.integers(0, 100))
def test_cycles_are_detected_and_random_factors_are_not(period, cycle_count, seed):
    rng = np.random.default_rng(seed)
    x = rng.permutation(period * cycle_count)
    assert is_cyclic(pd.Series(x % period), x)
    assert is_cyclic(pd.Series(np.sin(2 * np.pi * (x + 0.3) / period)), x)
    assert not is_cyclic(pd.Series(rng.integers(period, size=100)), np.arange(100))
