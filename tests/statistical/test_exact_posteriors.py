"""The native sampler against posteriors that are computed without sampling."""

import itertools

import numpy as np
import pytest
from plateaus import compute_evidence_and_gaps
from scipy import special, stats

import pymcp
from pymcp.backends import native
from pymcp.backends.native import estimate_log_evidence, sampling
from pymcp.backends.native.kernels.sweep import run_chain
from pymcp.model.draws import SamplerConfig

pytestmark = pytest.mark.filterwarnings("ignore::pymcp.McpWarning")

LEVELS = np.repeat([0, 2, 0, 1.5], [15, 12, 18, 15])


def build_plateau_priors(count):
    return {f"Intercept_{k + 1}": "dnorm(1, 3)" for k in range(count + 1)}


def assert_gap_probabilities(fit, name, exact):
    """Each gap's cumulative fraction of draws must be within 4.5 Monte Carlo errors."""
    ess = fit.summary().loc[name, ["ess_bulk", "ess_tail"]].min()
    assert ess > 400
    expected, gap_ends = np.cumsum(exact), np.arange(1, len(exact) + 1)
    actual = (fit.draws()[name].to_numpy()[:, None] < gap_ends).mean(axis=0)
    assert np.all(
        np.abs(actual - expected) < 0.002 + 4.5 * np.sqrt(np.abs(expected * (1 - expected)) / ess)
    )


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("uses_prefix_sums", [True, False])
def test_too_few_or_too_many_steps_give_each_mode_its_weight(count, uses_prefix_sums):
    y = np.random.default_rng(count).normal(LEVELS, 0.8)
    # A lag whose coefficient is zero changes no density, but rules out prefix sums.
    first, extra = ("y ~ 1 + ar(1)", {"ar1_1": 0}) if not uses_prefix_sums else ("y ~ 1", {})
    prior = build_plateau_priors(count) | {"sigma_1": "dt(0, 2, 3) T(0, )"} | extra
    data = {"x": np.arange(len(y)), "y": y}
    fit = pymcp.mcp([first] + count * ["~ 1"], data, prior, par_x="x", seed=1)
    _, exact = compute_evidence_and_gaps(y, count, 1, 3, 2)
    for k in range(count):
        assert_gap_probabilities(fit, f"cp_{k + 1}", exact[k])


def assert_log_evidence(expected, formula, data, prior, **options):
    model = pymcp.mcp(formula, data, prior, par_x="x", sample=False, **options)._state.model
    config = SamplerConfig(4, 2500, 500, np.random.SeedSequence(1), 1)
    estimate, error = estimate_log_evidence(model, config)
    assert error < 0.15
    assert estimate == pytest.approx(expected, abs=4 * error)


@pytest.mark.parametrize("count", [1, 4])
def test_plateau_evidence_matches_the_recursion(count):
    y = np.random.default_rng(0).normal(LEVELS, 0.8)
    prior = build_plateau_priors(count) | {"sigma_1": "dt(0, 2, 3) T(0, )"}
    expected, _ = compute_evidence_and_gaps(y, count, 1, 3, 2)
    assert_log_evidence(
        expected, "y ~ 1" + count * ", ~ 1", {"x": np.arange(len(y)), "y": y}, prior
    )


@pytest.mark.parametrize(
    ("family", "constants", "build_distribution"),
    [
        ("lognormal", {"sigma_1": 0.5}, lambda level: stats.lognorm(0.5, scale=np.exp(level))),
        ("gamma", {"shape_1": 4}, lambda level: stats.gamma(4, scale=np.exp(level) / 4)),
        (
            "beta",
            {"shape_1": 6},
            lambda level: stats.beta(6 * special.expit(level), 6 * special.expit(-level)),
        ),
    ],
)
def test_censored_evidence_matches_numerical_integration(family, constants, build_distribution):
    y, grid = np.random.default_rng(1).beta(3, 4, 20), np.linspace(-6, 6, 4001)
    is_censored, distribution = y > 0.55, build_distribution(grid)
    log_likelihoods = np.where(
        is_censored[:, None], distribution.logsf(0.55), distribution.logpdf(y[:, None])
    )
    log_joint = log_likelihoods.sum(axis=0) + stats.norm.logpdf(grid)
    expected = special.logsumexp(log_joint) + np.log(grid[1] - grid[0])
    data = {"x": np.arange(20), "y": np.minimum(y, 0.55), "c": is_censored.astype(int)}
    prior = {"Intercept_1": "dnorm(0, 1)"} | constants
    assert_log_evidence(expected, "y | cens(c) ~ 1", data, prior, family=family)


def test_evidence_of_two_responses_with_a_factor_on_the_change_point():
    rng, x, arm = np.random.default_rng(2), np.repeat(np.arange(10.0), 2), np.tile([0, 1], 10)
    responses = rng.normal(1.5 * (x >= 4 + 2 * arm), 1, (2, 20))
    prior = {"cp_1": "dunif(0, 9)", "cp_1_armB": "dnorm(0, 2)"}
    prior |= {f"{name}_Intercept_{k}": "dnorm(0, 2)" for name in "ab" for k in (1, 2)}
    first, shift = np.meshgrid(np.arange(0.025, 9, 0.05), np.arange(-9.99, 10, 0.05))
    is_later = x >= (first[..., None] + shift[..., None] * arm)
    log_joint = stats.norm.logpdf(shift, 0, 2) - np.log(9) + stats.norm.logpdf(responses).sum()
    for rows in (is_later, ~is_later):
        precision = rows.sum(axis=-1, keepdims=True) + 1 / 4
        log_joint += np.sum(
            (rows @ responses.T) ** 2 / (2 * precision) - 0.5 * np.log(4 * precision), axis=-1
        )
    data = {"x": x, "arm": np.where(arm, "B", "A"), "a": responses[0], "b": responses[1]}
    expected = special.logsumexp(log_joint) + 2 * np.log(0.05)
    formula = "cbind(a, b) ~ 1, ~ cp(1 + arm) + 1"
    assert_log_evidence(expected, formula, data, prior | {"a_sigma_1": 1, "b_sigma_1": 1})


def test_evidence_sums_over_missing_binary_responses():
    y = np.array([0, 1, np.nan, 1, 1, 0, np.nan, np.nan, 0, 1])
    log_likelihoods = []
    for imputed in itertools.product([0, 1], repeat=3):
        complete = y.copy()
        complete[np.isnan(y)] = imputed
        predictor = 0.3 + 0.5 * np.r_[0, special.logit(np.clip(complete, 0.1, 0.9))[:-1] - 0.3]
        log_likelihoods.append(stats.bernoulli.logpmf(complete, special.expit(predictor)).sum())
    prior, data = {"Intercept_1": "dnorm(0.3, 0.001)", "ar1_1": 0.5}, {"x": np.arange(10), "y": y}
    expected = special.logsumexp(log_likelihoods)
    assert_log_evidence(expected, "y ~ 1 + ar(1)", data, prior, family="bernoulli")


def integrate_poisson_level(y):
    """The log evidence of one level whose log has the prior dnorm(1, 1)."""
    grid = np.linspace(-6, 6, 4001)
    density = stats.poisson.logpmf(y[:, None], np.exp(grid)).sum(0) + stats.norm.logpdf(grid, 1)
    return special.logsumexp(density) + np.log(grid[1] - grid[0])


def test_poisson_evidence_and_change_point_match_numerical_integration():
    y = np.random.default_rng(3).poisson(np.repeat([2, 6, 2], 10))
    prior = {"Intercept_1": "dnorm(1, 1)", "Intercept_2": "dnorm(1, 1)"}
    data = {"x": np.arange(len(y)), "y": y}
    gaps = np.array(
        [integrate_poisson_level(y[:i]) + integrate_poisson_level(y[i:]) for i in range(1, len(y))]
    )
    assert_log_evidence(
        special.logsumexp(gaps) - np.log(len(gaps)), "y ~ 1, ~ 1", data, prior, family="poisson"
    )
    fit = pymcp.mcp("y ~ 1, ~ 1", data, prior, "poisson", "x", seed=1)
    assert_gap_probabilities(fit, "cp_1", special.softmax(gaps))


@pytest.mark.parametrize("family", ["gaussian", "lognormal"])
def test_evidence_integrates_over_missing_responses(family):
    y = np.random.default_rng(4).normal(size=25)
    y[[3, 10, 11, 24]] = np.nan
    prior = {"Intercept_1": "dnorm(0, 2)", "sigma_1": 1.0, "ar1_1": 0.6}
    root, is_observed = np.linalg.inv(np.eye(25) - 0.6 * np.eye(25, k=-1)), ~np.isnan(y)
    covariance = (root @ root.T + 4)[np.ix_(is_observed, is_observed)]
    expected = stats.multivariate_normal.logpdf(y[is_observed], cov=covariance)
    if family == "lognormal":
        expected, y = expected - np.nansum(y), np.exp(y)
    assert_log_evidence(
        expected, "y ~ 1 + ar(1)", {"x": np.arange(25), "y": y}, prior, family=family
    )


def test_crossed_group_effects_match_the_normal_equations(monkeypatch):
    monkeypatch.setattr(native, "sample", sampling.sample)
    rng = np.random.default_rng(5)
    a, b, z = rng.integers(0, 8, 200), rng.integers(0, 5, 200), rng.normal(size=200)
    y = 3 + z + rng.normal(0, 2, 8)[a] + rng.normal(0, 1, 5)[b] + rng.normal(0, 0.5, 200)
    prior = {"Intercept_1": "dnorm(0, 5)", "z_1": "dnorm(0, 5)", "sigma_1": 0.5}
    prior |= {"Intercept_1_a_sd": 2, "Intercept_1_b_sd": 1}
    fit = pymcp.mcp("y ~ z + (1|a) + (1|b)", {"y": y, "z": z, "a": a, "b": b}, prior, seed=1)
    design = np.column_stack([np.ones(200), z, np.eye(8)[a], np.eye(5)[b]])
    precision = design.T @ design / 0.25 + np.diag(1 / np.r_[5, 5, [2] * 8, [1] * 5] ** 2)
    covariance = np.linalg.inv(precision)
    names = ["Intercept_1", "z_1", *fit.ranef().index]
    draws, sds = fit.draws()[names], np.sqrt(np.diag(covariance))
    assert np.all(np.abs(draws.mean() - covariance @ design.T @ y / 0.25) < 0.1 * sds)
    np.testing.assert_allclose(draws.std(), sds, rtol=0.06)


def test_one_entry_point_signature_serves_every_model(example_fit):
    for name in ("demo", "ar", "binomial", "group_cp", "group_mu", "sigma", "missing"):
        example_fit(name)
    assert len(run_chain.signatures) == 1
