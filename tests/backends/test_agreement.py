"""NumPy, the native sampler, PyMC and JAGS have the same predictors and the same density."""

import os
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from probes import (
    compute_numpy_log_likelihood,
    compute_numpy_predictors,
    compute_pymc_densities,
    evaluate_jags,
    run_script,
)
from random_models import Case, generate_cases
from scipy import special, stats

import pymcp
from pymcp.backends import native
from pymcp.backends.jags.codegen import JagsProgram

MODEL_COUNT = int(os.environ.get("PYMCP_RANDOM_MODELS", "15"))
MIN_FEASIBLE_COUNT = 2  # any two densities agree up to a constant at fewer points


def assert_equal_up_to_constant(actual, expected, tolerance):
    is_feasible = np.isfinite(expected)
    np.testing.assert_array_equal(np.isfinite(actual), is_feasible)
    differences = actual[is_feasible] - expected[is_feasible]
    np.testing.assert_allclose(differences - differences[:1], 0, atol=tolerance)


def check_agreement(case):
    """Compare the backends at the case's points. Return how many have a positive density."""
    model, (values, imputed) = case.model, case.draw_points()
    pymc_model = run_script(case.fit.pymc_code)
    posterior, likelihood = compute_pymc_densities(pymc_model, model, values, imputed)
    row_indices, jags_posterior = JagsProgram(model).context.row_indices, []
    for index, point in enumerate(zip(values, imputed, strict=True)):
        if not np.isfinite(posterior[index]):
            jags_posterior.append(-np.inf)
            with suppress(pymcp.McpError):  # JAGS rejects some infeasible points outright
                jags_posterior[-1] = evaluate_jags(model, *point)[1]
            continue
        predictors, density = evaluate_jags(model, *point)
        jags_posterior.append(density)
        expected = compute_numpy_predictors(model, values[index])[..., row_indices]
        np.testing.assert_allclose(predictors, expected, rtol=1e-9, atol=1e-10)
        if model.arma is None:
            expected = compute_numpy_log_likelihood(model, values[index])
            assert likelihood[index] == pytest.approx(expected, rel=1e-7)
    # JAGS reports its deviance to six digits.
    tolerance = 1e-4 + 1e-5 * np.abs(np.nan_to_num(jags_posterior, neginf=0)).max()
    assert_equal_up_to_constant(np.array(jags_posterior), posterior, tolerance)
    points = zip(values, imputed, strict=True)
    native_posterior = np.array([native.compute_log_density(model, *point) for point in points])
    assert_equal_up_to_constant(native_posterior, posterior, 1e-8)
    return np.isfinite(posterior).sum()


@settings(
    max_examples=MODEL_COUNT,
    suppress_health_check=[HealthCheck.too_slow],
    phases=[Phase.explicit, Phase.generate],
)
@given(generate_cases())
def test_random_models_agree(case):
    assume(check_agreement(case) >= MIN_FEASIBLE_COUNT)


COMBINATIONS = {
    "weighted_arma": (
        "y | weights(w) ~ 1 + ar(2, series = id) + ma(2), ~ 0 + x + ma(1)",
        {"family": "poisson"},
    ),
    "binomial_arma": ("y | trials(n) ~ 1 + ar(1) + ma(1), ~ 1", {"family": "binomial"}),
    "bounded_mean": (
        "cbind(y, v) | trials(n) + cens(censored) ~ 1 + x, ~ 0 + x",
        {"family": "binomial", "link": "identity"},
    ),
    "shifted_correlated_groups": (
        "y | cens(censored) ~ 1 + (1 + w + x + state | site)",
        {"family": "bernoulli", "link": "probit", "prior": {"cor_1_site": "lkj(3)"}},
    ),
    "untruncated_groups": (
        "y | se(error) + cens(censored) ~ 1 + sigma(1 + x), ~ cp((1|id), truncate = FALSE) + 1, "
        "~ cp((1|id), truncate = FALSE) + 1",
        {"family": "student"},
    ),
    "dirichlet": (
        "y | cens(censored) ~ 1, ~ 0 + x, ~ 1 + shape(1)",
        {"family": "negbinomial", "prior": {"cp_1": "dirichlet(3)"}},
    ),
    "dependent_priors": (
        "y | precision(w) ~ 1 + x, ~ 0 + x, ~ 1",
        {
            "family": "gaussian",
            "prior": {
                "cp_2": "dnorm(cp_1 + 1, 1)",
                "x_1": "dexp(3)",
                "x_2": "dt(0, 1, 3) T(max(x_1, 0.1), )",
            },
        },
    ),
    "covariates_within_groups": (
        "y | cens(censored) + weights(w) ~ 1, ~ cp(1 + state + (1|id)) + 0 + x, "
        "~ cp(1 + arm + (1|id)) + 1, ~ cp(1 + w) + 0 + x",
        {"family": "gamma", "min_segment": 0.2},
    ),
    "transitions_with_offsets": (
        'y | cens(censored) ~ 1 + x + offset(z / 9), ~ cp(1 + w, transition = "logistic") + 1 + '
        'I(x^2) + offset(w / 9), ~ cp((1|id), transition = "linear") + 0 + x + offset(0)',
        {"family": "beta"},
    ),
    "responses_with_lags": (
        "cbind(y, v) ~ 1 + ar(1) + (1 + x || id), ~ 1 + sigma(1), ~ 0 + x",
        {"family": "lognormal", "min_segment": "3 rows"},
    ),
}


@pytest.mark.parametrize("name", COMBINATIONS)
def test_feature_combinations_agree(name):
    model, arguments = COMBINATIONS[name]
    assert check_agreement(Case({"model": model, **arguments}, seed=1)) >= 3


X = np.arange(1, 7)


@pytest.mark.parametrize(
    ("model", "values", "expected"),
    [
        (  # a row at a change point belongs to the later segment
            "y ~ 1 + x, ~ 0 + x, ~ 1 + I(x^2)",
            {"cp_1": 2.5, "cp_2": 4, "Intercept_1": 1, "x_1": 2, "x_2": -1}
            | {"Intercept_3": 10, "xE2_3": 3},
            [3, 5, 5.5, 10, 13, 22],
        ),
        (  # z applies in one segment, and x is measured from the change point
            "y ~ 1 + z + x, ~ 0 + same(x), ~ 0",
            {"cp_1": 2.5, "cp_2": 4.5, "Intercept_1": 1, "z_1": 10, "x_1": 2},
            [3, 15, 7, 9, 10, 10],
        ),
        (  # the locations are 2 and 4.5
            "y ~ 1, ~ cp((1|z)) + 0 + x",
            {"cp_1": 3, "cp_1_z[0]": -1, "cp_1_z[1]": 1.5, "Intercept_1": 5, "x_2": 2},
            [5, 5, 7, 5, 11, 8],
        ),
        (  # the same locations
            "y ~ 1, ~ cp(1 + z) + 0 + x",
            {"cp_1": 2, "cp_1_z": 2.5, "Intercept_1": 5, "x_2": 2},
            [5, 5, 7, 5, 11, 8],
        ),
        (  # a bent cable from x = 2 to 6
            'y ~ 1, ~ cp(1, transition = "linear") + 0 + x',
            {"cp_1": 4, "cp_1_width": 4, "Intercept_1": 5, "x_2": 2},
            [5, 5, 5.25, 6, 7.25, 9],
        ),
        (
            'y ~ 1, ~ cp(1, transition = "logistic") + 1',
            {"cp_1": 3, "cp_1_width": 2, "Intercept_1": 5, "Intercept_2": 9},
            5 + 4 * special.expit(2 * (X - 3)),
        ),
    ],
)
def test_predictors_match_closed_forms(model, values, expected):
    data = pd.DataFrame({"x": X, "z": [0, 1] * 3, "y": [4.0, 6, 5, 9, 11, 14]})
    fit = pymcp.mcp(model, data, par_x="x", sample=False)
    model = fit._state.model
    assert values.keys() <= set(model.scalar_names)
    point = np.array([values.get(name, 1.0) for name in model.scalar_names])  # SDs are 1
    np.testing.assert_allclose(compute_numpy_predictors(model, point)[0, 0], expected)
    np.testing.assert_allclose(evaluate_jags(model, point, [])[0][0, 0], expected)
    _, [likelihood] = compute_pymc_densities(fit.pymc_model, model, point[None], np.zeros((1, 0)))
    assert likelihood == pytest.approx(stats.norm.logpdf(data["y"], expected).sum())


def test_time_series_likelihood_matches_closed_form():
    data = pd.DataFrame({"x": [3, 1, 2, 4], "y": [np.nan, 3, 2, 0]})
    fit = pymcp.mcp("y ~ 1 + ar(1) + ma(1)", data, par_x="x", sample=False)
    values, imputed = np.array([[1, 1, 0.5, 0.25]]), np.array([[4.0]])
    _, [likelihood] = compute_pymc_densities(fit.pymc_model, fit._state.model, values, imputed)
    means = [1, 1 + 0.5 * 2 + 0.25 * 2, 1 + 0.5 * 1 + 0.25 * -0.5, 1 + 0.5 * 3 + 0.25 * 2.625]
    assert likelihood == pytest.approx(stats.norm.logpdf([3, 2, 4, 0], means).sum())
