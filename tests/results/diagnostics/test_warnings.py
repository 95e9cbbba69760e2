"""The warnings after sampling."""

import numpy as np
import pandas as pd
import pytest
from fixed_draws import build_fit_with_draws, make_noise_data
from hypothesis import given
from hypothesis import strategies as st
from threshold_data import THRESHOLD_MODEL, make_ramp_data, make_threshold_data

import pymcp
from pymcp.fitting import fit_model
from pymcp.results.diagnostics.convergence import diagnose_convergence
from pymcp.results.diagnostics.stationarity import is_stationary


@pytest.mark.parametrize("iterations", [1, 3, 20])
def test_short_chains_warn_at_calling_line(iterations):
    with pytest.warns(pymcp.McpWarning, match=r"bulk ESS is below 400 for .*cp_1.*iter=") as caught:
        fit = pymcp.mcp(THRESHOLD_MODEL, make_threshold_data(), iter=iterations, seed=1)
    assert caught[0].filename == __file__
    assert not fit.converged
    assert "Warning: The chains" in repr(fit)


def test_thresholds_can_be_changed_or_disabled():
    loose = {"rhat": None, "ess_bulk": 5, "ess_tail": 5}
    for diagnostics in (False, loose):
        assert not fit_model(
            THRESHOLD_MODEL, make_threshold_data(), iter=20, seed=1, diagnostics=diagnostics
        ).warnings


def test_only_unconverged_parameters_are_named():
    rng = np.random.default_rng(0)
    values = {"cp_1": np.repeat([20, 70], 1000) + rng.normal(size=2000), "x_2": 1}
    values |= {"Intercept_1": rng.normal(size=2000), "sigma_1": 1}
    (text,) = diagnose_convergence(
        build_fit_with_draws(
            THRESHOLD_MODEL, make_threshold_data(), values, prior={"x_2": 1}
        )._state
    )
    assert "R-hat is above 1.01 for cp_1 (" in text
    assert "sigma_1" in text  # it never moved, though it is free
    assert "x_2" not in text
    assert "Intercept_1" not in text


def test_user_prior_is_kept_and_conflict_reported():
    with pytest.warns(pymcp.McpWarning, match=r"conflict with the prior of x_2 \("):
        fit = pymcp.mcp("y ~ 1, ~ 0 + x, ~ 0", make_ramp_data(), {"x_2": "dnorm(0, 0.2)"}, seed=1)
    assert fit.prior["x_2"] == "dnorm(0, 0.2)"


@pytest.mark.parametrize(
    ("prior", "conflicts"),
    [
        ({"Intercept_1": "dnorm(0, 1)"}, True),
        ({"Intercept_1": "dunif(0, 9)"}, True),
        ({"cp_1": "dunif(60, 90)"}, True),
        ({"sigma_1": "dlnorm(3, 0.3)"}, True),
        ({"Intercept_1": "dnorm(8, 1)"}, False),
        ({"Intercept_1": "dunif(0, 100000)", "sigma_1": "dnorm(0, 100000) T(0, )"}, False),
    ],
)
def test_conflict_requires_binding_prior(prior, conflicts):
    fit = fit_model(
        THRESHOLD_MODEL, make_threshold_data(), prior | {"sigma_1": prior.get("sigma_1", 1)}, seed=1
    )
    assert any("conflict" in text for text in fit.warnings) == conflicts


def test_nonstationary_series_warns():
    data, prior = make_noise_data(60), {"ar1_1": "dnorm(0, 1)"}
    assert not fit_model("y ~ 1 + ar(1)", data, prior, par_x="x", seed=1).warnings
    data["y"] += 1.1 ** np.arange(60)
    with pytest.warns(pymcp.McpWarning, match=r"ar\(\) part \(ar1_1\) is not stationary"):
        pymcp.mcp("y ~ 1 + ar(1)", data, prior, par_x="x", seed=1)


def test_noninvertible_moving_average_warns():
    def has_warning(second):
        prior = {"ma1_1": 0.7, "ma2_1": second}
        fit = fit_model("y ~ 1 + ma(2)", make_noise_data(20), prior, par_x="x", seed=1)
        return any("not invertible" in text for text in fit.warnings)

    assert (has_warning(0.4), has_warning(-0.4)) == (False, True)


@given(st.lists(st.floats(-2, 2), min_size=1, max_size=5))
def test_stationarity_agrees_with_the_roots(lags):
    largest = np.abs(np.roots([1, *np.negative(lags)])).max()
    assert abs(largest - 1) < 1e-4 or is_stationary(list(np.array(lags))) == (largest < 1)


def make_continuing_data(term, continues, family="gaussian"):
    rng, x = np.random.default_rng(3), np.tile(np.arange(0.0, 100, 4), 6)
    data = pd.DataFrame({"x": x, "id": np.repeat(list("abcdef"), 25), "z": rng.normal(size=150)})
    effect = 2 * data["z"] if term == "z" else np.repeat(np.linspace(-3, 3, 6), 25)
    mean = effect * (continues | (x < 50)) + 0.4 * (x - 50).clip(0)
    return data.assign(
        y=rng.poisson(np.exp(2 + mean / 6)) if family == "poisson" else rng.normal(mean)
    )


@pytest.mark.parametrize(
    ("term", "family"),
    [("z", "gaussian"), ("id", "gaussian"), ("(1|id)", "gaussian"), ("z", "poisson")],
)
@pytest.mark.parametrize("continues", [False, True])
def test_ending_term_warns_only_if_data_continue_it(term, family, continues):
    data = make_continuing_data(term, continues, family)
    fit = fit_model(f"y ~ 1 + {term}, ~ 0 + x", data, family=family, par_x="x", seed=1)
    assert f"Terms that end at cp_1: {term}" in repr(fit)
    assert any(f"~ 0 + x + same({term})" in text for text in fit.warnings) == continues


def test_relisted_term_does_not_end():
    fit = fit_model(
        "y ~ 1 + z, ~ 0 + x + same(z)", make_continuing_data("z", True), par_x="x", seed=1
    )
    assert not fit.warnings
    assert "Terms that end" not in repr(fit)


@pytest.mark.parametrize(("step_count", "segment_count"), [(0, 2), (1, 2), (1, 4), (3, 4)])
def test_only_surplus_change_points_are_unlocated(step_count, segment_count):
    data = make_noise_data(120)
    data["y"] += 3 * (np.arange(120) * (step_count + 1) // 120 % 2)
    fit = fit_model("y ~ 1" + ", ~ 1" * (segment_count - 1), data, par_x="x", seed=1)
    is_unlocated = any("do not locate cp_" in text for text in fit.warnings)
    assert is_unlocated == (step_count < segment_count - 1)
