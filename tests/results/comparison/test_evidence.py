"""The evidence of one fit, and `compare(method="evidence")`, against exact values."""

import numpy as np
import pytest
from scipy import special, stats

import pymcp

Y, OTHER_Y = np.random.default_rng(0).lognormal(0.5, 0.5, (2, 25))
CENSORED = np.resize([0, 0, -1, 0, 1], 25)
PRIOR = {"Intercept_1": "dnorm(1, 1)", "sigma_1": 0.7}


def fit_model(formula="y ~ 1", prior=PRIOR, **options):
    data = {"y": Y, "v": OTHER_Y, "c": CENSORED}
    return pymcp.mcp(formula, data, prior, iter=50, seed=1, cores=1, diagnostics=False, **options)


def integrate_intercept(create_distribution, y=Y, censored=0):
    intercepts = np.arange(-4, 6, 0.002)
    distribution = create_distribution(intercepts[:, None])
    options = [distribution.logcdf(y), distribution.logpdf(y), distribution.logsf(y)]
    log_joint = np.choose(censored + 1, options).sum(axis=1) + stats.norm.logpdf(intercepts, 1)
    return special.logsumexp(log_joint) + np.log(0.002)


def create_normal(mean):
    return stats.norm(mean, 0.7)


def create_lognormal(mean):
    return stats.lognorm(0.7, scale=np.exp(mean))


def assert_evidence(fit, expected):
    log_evidence, mcse = fit.estimate_log_evidence()
    assert 0 < mcse < 0.1
    assert log_evidence == pytest.approx(expected, abs=4 * mcse)


def test_censored_gamma_evidence_matches_quadrature():
    fit = fit_model("y | cens(c) ~ 1", {"Intercept_1": "dnorm(1, 1)", "shape_1": 3}, family="gamma")
    expected = integrate_intercept(lambda eta: stats.gamma(3, scale=np.exp(eta) / 3), Y, CENSORED)
    assert_evidence(fit, expected)


def test_evidence_of_independent_responses_adds_up():
    prior = {f"{response}_{name}": PRIOR[name] for response in "yv" for name in PRIOR}
    expected = sum(integrate_intercept(create_normal, y) for y in (Y, OTHER_Y))
    assert_evidence(fit_model("cbind(y, v) ~ 1", prior), expected)


def test_evidence_is_seeded_and_survives_saving(tmp_path):
    fit = fit_model()
    fit.save(tmp_path / "fit.nc")
    assert pymcp.load(tmp_path / "fit.nc").estimate_log_evidence() == fit.estimate_log_evidence()
    assert fit.estimate_log_evidence(seed=1) != fit.estimate_log_evidence(seed=2)


def test_compare_gives_model_probabilities_across_families():
    fits = {"normal": fit_model(), "lognormal": fit_model(family="lognormal")}
    table = pymcp.compare(fits, method="evidence")
    distributions = {"normal": create_normal, "lognormal": create_lognormal}
    expected = [integrate_intercept(distributions[name]) for name in table.index]
    assert expected[0] > expected[1]
    assert list(table.columns) == ["rank", "log_evidence", "mcse", "log_BF", "prob"]
    np.testing.assert_allclose(table["log_evidence"], expected, atol=4 * table["mcse"].max())
    np.testing.assert_allclose(table["prob"], special.softmax(table["log_BF"].to_numpy()))


def test_invalid_comparisons_are_rejected():
    fits = {"exact": fit_model(), "censored": fit_model("y | cens(c) ~ 1")}
    with pytest.raises(pymcp.McpError, match="differ in their censoring"):
        pymcp.compare(fits, method="evidence")
    with pytest.raises(pymcp.McpError, match="method must be one of"):
        pymcp.compare(fits, method="bic")
    with pytest.raises(pymcp.McpError, match="no observed response"):
        pymcp.mcp("y ~ 1 + x", {"x": [1, 2, 3]}, sample=False).estimate_log_evidence()
