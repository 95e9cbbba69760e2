"""Savage-Dickey Bayes factors against exact values."""

from functools import cache

import numpy as np
import pytest
from fixed_draws import build_fit_with_draws, make_noise_data
from scipy import special, stats

import pymcp
from pymcp.results.comparison.savage_dickey_density import estimate_log_density

MAX_LOG_ERROR = np.log(1.5)
X = np.arange(60.0)
STEP_PRIOR = {"Intercept_1": "dnorm(0, 2)", "Intercept_2": "dnorm(0, 2)", "sigma_1": 1}
RESPONSES = {
    "weak_step": 1.1 * (X >= 30) + np.random.default_rng(2).normal(size=60),
    "strong_step": 4.0 * (X >= 30) + np.random.default_rng(3).normal(size=60),
    "pulse": 2.5 * (abs(X - 29.5) < 10) + np.random.default_rng(4).normal(size=60),
}


def fit_model(formulas, data, prior, **options):
    prior = {"cp_1": "dunif(0, 59)"} | prior
    return pymcp.mcp(
        formulas, data, prior, par_x="x", seed=1, cores=1, diagnostics=False, **options
    )


def compute_linear_evidence(y, columns, prior_sd):
    """Return the log evidence of a linear model with sigma = 1 and centered normal priors."""
    design = np.transpose(columns).astype(float)
    return stats.multivariate_normal(cov=np.eye(len(y)) + prior_sd**2 * design @ design.T).logpdf(y)


def compute_log_mean(log_values):
    return special.logsumexp(log_values) - np.log(len(log_values))


@cache
def fit_step(name):
    """Return a fit, and the log evidence given each gap between consecutive x."""
    y = RESPONSES[name]
    evidences = [compute_linear_evidence(y, [location > X, location <= X], 2) for location in X[1:]]
    return fit_model("y ~ 1, ~ 1", {"x": X, "y": y}, STEP_PRIOR), np.array(evidences)


def assert_log_bayes_factor(fit, text, expected):
    assert np.log(fit.hypothesis(text)["BF"].item()) == pytest.approx(expected, abs=MAX_LOG_ERROR)


@pytest.mark.parametrize(
    ("name", "location"),
    [
        *(("weak_step", location) for location in (5.5, 18.5, 27.5, 30, 30.01, 33)),
        *(("strong_step", location) for location in (10.5, 29.5, 30, 30.5)),
        *(("pulse", location) for location in (19.5, 29.5, 39.5)),
    ],
)
def test_location_of_a_jump(name, location):
    fit, evidences = fit_step(name)
    expected = evidences[int(np.ceil(location)) - 1] - compute_log_mean(evidences)
    assert_log_bayes_factor(fit, f"cp_1 = {location}", expected)


@pytest.mark.parametrize("name", RESPONSES)
def test_contrast_that_frees_the_change_point(name):
    fit, evidences = fit_step(name)
    # Given that they are equal, the two intercepts have a prior SD of 2 / sqrt(2).
    null = compute_linear_evidence(RESPONSES[name], [np.ones(60)], np.sqrt(2))
    assert_log_bayes_factor(fit, "Intercept_1 = Intercept_2", null - compute_log_mean(evidences))


@pytest.mark.parametrize("slope", [0, 0.04, 0.3])
def test_slope_after_a_joined_change_point(slope):
    y = slope * np.maximum(X - 25, 0) + np.random.default_rng(5).normal(size=60)
    prior = {"Intercept_1": "dnorm(0, 0.5)", "x_2": "dnorm(0, 0.5)", "sigma_1": 1}
    fit = fit_model("y ~ 1, ~ 0 + x", {"x": X, "y": y}, prior)

    def compute_evidence(location):
        return compute_linear_evidence(y, [np.ones(60), np.maximum(X - location, 0)], 0.5)

    evidence = compute_log_mean([compute_evidence(value) for value in np.arange(0.25, 59, 0.5)])
    assert_log_bayes_factor(fit, "x_2 = 0", compute_evidence(np.inf) - evidence)
    assert_log_bayes_factor(fit, "cp_1 = 28", compute_evidence(28) - evidence)


def test_poisson_rate_far_in_the_tail():
    y = np.random.default_rng(6).poisson(np.where(X < 30, 2, 6))
    prior = {"Intercept_1": "dgamma(2, 0.5)", "Intercept_2": "dgamma(2, 0.5)"}
    fit = fit_model("y ~ 1, ~ 1", {"x": X, "y": y}, prior, family="poisson", link="identity")

    def compute_evidence(counts):  # the factorials cancel in the ratio
        shape = 2 + counts.sum()
        return special.gammaln(shape) - shape * np.log(0.5 + len(counts)) + 2 * np.log(0.5)

    splits = [np.split(y, [index]) for index in range(1, 60)]
    alternative = [compute_evidence(first) + compute_evidence(second) for first, second in splits]
    null = [
        compute_evidence(first) + special.xlogy(second, 3).sum() - 3 * len(second)
        for first, second in splits
    ]
    expected = compute_log_mean(null) - compute_log_mean(alternative)
    assert_log_bayes_factor(fit, "Intercept_2 = 3", expected)


def test_distance_between_two_jumps():
    y, prior = RESPONSES["pulse"], {f"Intercept_{k}": "dnorm(0, 2)" for k in (1, 2, 3)}
    prior |= {"cp_2": "dunif(0, 59)", "sigma_1": 1}
    fit = fit_model("y ~ 1, ~ 1, ~ 1", {"x": X, "y": y}, prior)

    def compute_evidence(start, end):
        parts = np.split(y, [start, end])
        return sum(p.sum() ** 2 / (2 * len(p) + 0.5) - np.log(4 * len(p) + 1) / 2 for p in parts)

    pairs = [(start, end) for start in range(1, 60) for end in range(start, 60)]
    areas = np.array([0.5 if start == end else 1 for start, end in pairs]) / (59**2 / 2)
    evidence = special.logsumexp([compute_evidence(*pair) for pair in pairs], b=areas)
    null = compute_log_mean([compute_evidence(start, start + 15) for start in range(1, 45)])
    assert_log_bayes_factor(fit, "cp_2 - cp_1 = 15", null - evidence)


@pytest.mark.parametrize(
    ("segment", "coefficient", "compute_mean"),
    [
        ("1", {"Intercept_2": 2}, lambda distance: 2.0 * (distance >= 0)),
        ("0 + x", {"x_2": 0.4}, lambda distance: 0.4 * np.maximum(distance, 0)),
    ],
    ids=["jump", "joined"],
)
def test_effect_of_a_covariate_on_a_change_point(segment, coefficient, compute_mean):
    arm, x = np.tile([0, 1], 30), np.repeat(np.arange(30.0), 2)
    y = compute_mean(x - 12 - 5 * arm) + np.random.default_rng(7).normal(size=60)
    prior = {"cp_1": "dunif(0, 29)", "cp_1_armB": "dunif(-10, 10)", "Intercept_1": 0, "sigma_1": 1}
    data = {"x": x, "y": y, "arm": np.array(["A", "B"])[arm]}
    fit = fit_model(f"y ~ 1, ~ cp(1 + arm) + {segment}", data, prior | coefficient)
    locations, effects = np.arange(0.05, 29, 0.1), np.arange(-100, 101) / 10
    means = compute_mean(x - locations[:, None, None] - effects[:, None] * arm)
    evidences = special.logsumexp(-0.5 * ((y - means) ** 2).sum(axis=-1), axis=0)
    assert_log_bayes_factor(fit, "cp_1_armB = 0", evidences[100] - compute_log_mean(evidences))


def test_zero_group_sd():
    groups, rng = np.repeat(np.arange(6), 10), np.random.default_rng(8)
    y = rng.normal(size=6)[groups] + rng.normal(size=60)
    prior = {"Intercept_1": 0, "Intercept_1_id_sd": "dunif(0, 3)", "sigma_1": 1}
    fit = pymcp.mcp("y ~ 1 + (1|id)", {"y": y, "id": groups.astype(str)}, prior, seed=1, cores=1)
    indicators = groups == np.arange(6)[:, None]
    evidences = [compute_linear_evidence(y, indicators, sd) for sd in np.arange(0.01, 3, 0.02)]
    expected = compute_linear_evidence(y, indicators, 0) - compute_log_mean(evidences)
    assert_log_bayes_factor(fit, "Intercept_1_id_sd = 0", expected)
    with pytest.warns(
        pymcp.McpWarning, match=r"is NaN.*cannot be refitted with Intercept_1_id\[0\]"
    ):
        assert fit.hypothesis("Intercept_1_id[0] = 4")[["prob", "BF"]].isna().all(axis=None)


def test_distance_between_two_groups_jumps_gives_nan():
    # The locations lie in adjacent gaps, so the exact density is 0 though draws come close to it.
    first, second = np.random.default_rng(9).random((2, 10_000))
    values = {"cp_1": 30, "cp_1_id_sd": 1, "cp_1_id[a]": -first, "cp_1_id[b]": second}
    values |= {"Intercept_1": 0, "Intercept_2": 4, "sigma_1": 1}
    data = {"x": X, "y": RESPONSES["strong_step"], "id": ["a", "b"] * 30}
    fit = build_fit_with_draws("y ~ 1, ~ cp((1|id)) + 1", data, values, par_x="x")
    with pytest.warns(pymcp.McpWarning, match="is NaN"):
        assert np.isnan(fit.hypothesis("cp_1_id[a] = cp_1_id[b]")["BF"].item())


def test_imprecise_evidence_gives_nan(monkeypatch):
    monkeypatch.setattr("pymcp.results.comparison.savage_dickey.MAX_TOTAL_ERROR", 0.001)
    with pytest.warns(pymcp.McpWarning, match="is NaN.*Monte Carlo error"):
        assert np.isnan(fit_step("strong_step")[0].hypothesis("cp_1 = 10")["BF"].item())


@pytest.mark.parametrize("text", ["cp_1 = 70", "cp_1 = -1"])
def test_value_outside_the_prior_is_rejected(text):
    with pytest.raises(pymcp.McpError, match="prior density at this value is zero"):
        fit_step("weak_step")[0].hypothesis(text)


# From 10,000 independent draws, an estimated density has a Monte Carlo SD of 3 to 6%.
DENSITY_TOLERANCE = 0.12


def draw_sample(distribution):
    return distribution.rvs(10_000, random_state=np.random.default_rng(3))


@pytest.mark.parametrize("posterior", [stats.beta(1, 8), stats.truncnorm(-1, 9, 0.1, 0.1)])
def test_value_at_a_bound(posterior):
    values = {"Intercept_1": draw_sample(posterior), "sigma_1": 1}
    fit = build_fit_with_draws(
        "y ~ 1", make_noise_data(), values, prior={"Intercept_1": "dunif(0, 1)"}
    )
    actual = fit.hypothesis("Intercept_1 = 0")["BF"].item()
    assert actual == pytest.approx(posterior.pdf(0), rel=DENSITY_TOLERANCE)
    with pytest.raises(pymcp.McpError, match="prior density at this value is zero"):
        fit.hypothesis("Intercept_1 = -0.01")


def test_value_at_a_bound_that_is_another_parameter():
    prior = {"x_1": "dunif(0, 1)", "x_2": "dexp(2) T(x_1, )", "x_3": "x_2"}
    first = np.linspace(0.4, 0.6, 10_000)
    second = first + draw_sample(stats.expon(scale=0.1))
    values = {"cp_1": 9, "cp_2": 50, "x_1": first, "x_2": second, "x_3": second, "sigma_1": 1}
    fit = build_fit_with_draws(
        "y ~ 0 + x, ~ 0 + x, ~ 0 + x", make_noise_data(), values, prior=prior
    )
    assert fit.hypothesis("x_3 = x_1")["BF"].item() == pytest.approx(5, rel=DENSITY_TOLERANCE)
    with pytest.raises(pymcp.McpError, match="does not vary"):
        fit.hypothesis("x_3 = x_2")


def test_prior_density_of_a_change_point_includes_the_order():
    values = {"cp_1": draw_sample(stats.norm(25, 2)), "cp_2": 70, "x_1": 1, "sigma_1": 1}
    fit = build_fit_with_draws("y ~ 0 + x, ~ 0, ~ 0", make_noise_data(), values)
    with pytest.warns(pymcp.McpWarning, match="default prior of cp_1"):
        actual = fit.hypothesis("cp_1 = 25")["BF"].item()
    expected = stats.norm.pdf(0, 0, 2) / stats.beta.pdf(25, 1, 2, scale=100)
    assert actual == pytest.approx(expected, rel=DENSITY_TOLERANCE)


def test_density_between_two_modes_is_resolved_or_declined():
    draws, signs = draw_sample(stats.norm()), np.resize([-1, 1], 10_000)
    actual = estimate_log_density(draws + 2 * signs, -np.inf, np.inf).value
    assert actual == pytest.approx(stats.norm.logpdf(2), abs=DENSITY_TOLERANCE)
    assert estimate_log_density(draws + 5 * signs, -np.inf, np.inf) is None
