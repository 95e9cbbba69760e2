"""Units, origins and the order of rows do not change the answer."""

import functools

import numpy as np
import pandas as pd
import pytest

import pymcp

MODELS = {
    "prefix_sums": "y ~ 1 + x, ~ 0 + x, ~ 1",
    "sigma": "y ~ 1 + x, ~ 0 + x, ~ 1 + sigma(1)",
    "ar": "y ~ 1 + x + ar(1), ~ 0 + x + ar(1, 0), ~ 1 + ar(1, 0)",
    "groups": "y ~ 1 + x + (1|id), ~ cp((1|id)) + 0 + x + same((1|id)), ~ 1 + same((1|id))",
}


def simulate_data(noise=1.0):
    x, rng = np.arange(104.0), np.random.default_rng(2)
    mean = np.where(x < 70, 5 - 0.1 * x + 0.6 * np.maximum(x - 30, 0), 10)
    return pd.DataFrame({"x": x, "y": rng.normal(mean, noise), "id": np.resize([1, 2, 3, 4], 104)})


def fit_change_points(model, data):
    fit = pymcp.mcp(model, data, par_x="x", seed=1, quiet=True)
    assert not fit.warnings
    return fit.draws().filter(regex=r"^cp_\d$")


@functools.cache
def fit_baseline(name):
    return fit_change_points(MODELS[name], simulate_data())


def assert_quantiles_match(actual, expected):
    quantiles = expected.quantile([0.1, 0.5, 0.9])
    fractions = [(actual <= row).mean() for _, row in quantiles.iterrows()]
    assert np.abs(np.array(fractions) - quantiles.index.to_numpy()[:, None]).max() < 0.05


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("shift", "x_scale", "y_scale"), [(1.7e9, 1, 1), (0, 1e-9, 1e9), (0, 1e9, 1e-9)]
)
def test_change_points_map_across_units(name, shift, x_scale, y_scale):
    data = simulate_data()
    rescaled = data.assign(x=data["x"] * x_scale + shift, y=data["y"] * y_scale)
    assert_quantiles_match(
        (fit_change_points(MODELS[name], rescaled) - shift) / x_scale, fit_baseline(name)
    )


@pytest.mark.parametrize("name", MODELS)
def test_shuffled_rows_with_a_repeated_index(name):
    shuffled = simulate_data().sample(frac=1, random_state=1).set_axis(np.zeros(104, int))
    assert_quantiles_match(fit_change_points(MODELS[name], shuffled), fit_baseline(name))


def test_weekly_dates_from_1851():
    dates = pd.date_range("1851-01-05", periods=104, freq="7D")
    assert_quantiles_match(
        fit_change_points(MODELS["prefix_sums"], simulate_data().assign(x=dates)) / 7,
        fit_baseline("prefix_sums"),
    )


@pytest.mark.filterwarnings("ignore::pymcp.McpWarning")
@pytest.mark.parametrize("extra", ["", " + sigma(1)"])
def test_a_quadratic_in_calendar_years(extra):
    x = np.arange(60.0)
    y = np.random.default_rng(3).normal(np.where(x < 40, 0.02 * (x - 20) ** 2, 2), 0.7)
    model = f"y ~ 1 + x + I(x^2){extra}, ~ 1"
    in_years = pymcp.mcp(model, {"x": x + 1960, "y": y}, seed=1)
    from_zero = pymcp.mcp(model, {"x": x, "y": y}, seed=2)
    assert in_years.summary().loc["xE2_1", "mean"] == pytest.approx(0.02, abs=0.003)
    np.testing.assert_allclose(in_years.fitted()[".mean"], from_zero.fitted()[".mean"], atol=0.03)


def test_noise_a_millionth_of_the_signal():
    data = simulate_data(noise=1e-5)
    table = pymcp.mcp(MODELS["prefix_sums"], data, seed=1).summary()
    assert table.loc["sigma_1", "mean"] == pytest.approx(1e-5, rel=0.2)
    assert table.loc["cp_1", "mean"] == pytest.approx(30, abs=3e-5)
    assert 1e-6 < table.loc["cp_1", "sd"] < 3e-5
