"""Modes of a change point, and the probability of a change along x."""

import numpy as np
import pytest
from fixed_draws import build_fit_with_draws, make_noise_data
from hypothesis import given
from hypothesis import strategies as st

import pymcp
from pymcp.results.summary.modes import find_modes

X = np.arange(101.0)


def make_step_fit(*locations):
    values = {f"cp_{k}": draws for k, draws in enumerate(locations, start=1)}
    values |= {f"Intercept_{k + 1}": k for k in range(len(locations) + 1)} | {"sigma_1": 1}
    return build_fit_with_draws(
        "y ~ 1" + ", ~ 1" * len(locations), make_noise_data(101), values, par_x="x"
    )


def test_each_mode_has_its_probability_and_interval():
    rng = np.random.default_rng(0)
    fit = make_step_fit(np.r_[rng.normal(20, 2, 1400), rng.normal(70, 1, 600)])
    modes = fit.change_points(interval="hdi")
    expected = [[20, 16.1, 23.9, 0.7], [70, 68, 72, 0.3]]
    np.testing.assert_allclose(modes[["median", "lower", "upper", "prob"]], expected, rtol=0.03)
    assert "several modes" in repr(fit)


@given(
    st.integers(0, 1000),
    st.sampled_from(["normal", "exponential", "uniform", "logistic"]),
    st.floats(0.01, 5),
)
def test_unimodal_draws_have_one_mode(seed, distribution, scale):
    draws = 50 + scale * getattr(np.random.default_rng(seed), distribution)(size=2000)
    assert [mode.probability for mode in find_modes(draws, 0.95, X)] == [1]


def test_adjacent_gaps_are_one_mode():
    draws = np.random.default_rng(0).uniform(size=2000) + np.tile([40, 42], 1000)
    assert len(find_modes(draws, 0.95, X)) == 1


def test_change_probability_counts_draws_not_change_points():
    fit = make_step_fit([10.2, 10.2, 11, 30.5], [10.7, 30.5, 30.5, 30.9])
    table = fit.compute_change_probability().query("prob > 0")
    assert table.to_numpy().tolist() == [[10, 11, 0.75], [30, 31, 0.75]]
    assert fit.compute_change_probability(2)["prob"].tolist() == [1, 0]
    assert fit.compute_change_probability([0, 20, 100])["prob"].tolist() == [0.75, 0.75]
    with pytest.raises(pymcp.McpError, match="ascending"):
        fit.compute_change_probability([20, 0])


def test_default_intervals_are_merged_to_1000():
    values = {"cp_1": [1, 99], "Intercept_1": 0, "Intercept_2": 1, "sigma_1": 1}
    table = build_fit_with_draws(
        "y ~ 1, ~ 1", make_noise_data(5000), values, par_x="x"
    ).compute_change_probability()
    assert (len(table), table["prob"].sum()) == (1000, 1)
