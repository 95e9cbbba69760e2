"""Every prior distribution with every kind of truncation, sampled by every backend."""

import numpy as np
import pytest
from scipy import stats

import pymcp
from pymcp.distributions.registry import DISTRIBUTIONS
from pymcp.results.diagnostics.rhat_ess import compute_rhat_ess

PRIORS = {
    "dnorm(0.5, 0.4)": stats.norm(0.5, 0.4),
    "dt(0.5, 0.4, 3)": stats.t(3, 0.5, 0.4),
    "ddexp(0.5, 0.4)": stats.laplace(0.5, 0.4),
    "dlogis(0.5, 0.3)": stats.logistic(0.5, 0.3),
    "dunif(-1, 2)": stats.uniform(-1, 3),
    "dlnorm(-0.5, 0.6)": stats.lognorm(0.6, scale=np.exp(-0.5)),
    "dbeta(2, 1.5)": stats.beta(2, 1.5),
    "dgamma(2, 3)": stats.gamma(2, scale=1 / 3),
    "dinvgamma(3, 1.5)": stats.invgamma(3, scale=1.5),
    "dexp(2)": stats.expon(scale=1 / 2),
    "dweib(1.5, 2)": stats.weibull_min(1.5, scale=2 ** (-1 / 1.5)),
    "dchisqr(3)": stats.chi2(3),
    "dpar(2, 0.25)": stats.pareto(2, scale=0.25),
}
TRUNCATIONS = {
    "": (-np.inf, np.inf),
    "T(0.5, )": (0.5, np.inf),
    "T(, 0.75)": (-np.inf, 0.75),
    "T(0.4, 0.9)": (0.4, 0.9),
}
CASES = [(prior, truncation) for prior in PRIORS for truncation in TRUNCATIONS]
OBSERVATIONS, SIGMA = (0.1, 0.9), 0.7  # for each parameter


def compute_posterior_cdf(prior, truncation, values):
    lower, upper = np.clip(TRUNCATIONS[truncation], -4, 5)
    edges = np.linspace(lower, upper, 9001)
    likelihood = stats.norm.pdf(OBSERVATIONS, edges[1:, None], SIGMA).prod(axis=1)
    cdf = np.cumsum(np.diff(PRIORS[prior].cdf(edges)) * likelihood)
    return np.interp(values, edges[1:], cdf / cdf[-1])


def test_cases_cover_every_distribution():
    assert {prior.partition("(")[0] for prior in PRIORS} == DISTRIBUTIONS.keys()


@pytest.mark.parametrize("sampler", ["native", "jags", "pymc"])
def test_truncated_posteriors_match_quadrature(sampler):
    levels = [f"L{index:02}" for index in range(len(CASES))]
    data = {"case": np.repeat(levels, 2), "y": np.tile(OBSERVATIONS, len(CASES))}
    priors = {f"case{level}_1": " ".join(case) for level, case in zip(levels, CASES, strict=True)}
    options = {"chains": 2, "iter": 700, "warmup": 150, "cores": 1, "diagnostics": False}
    fit = pymcp.mcp(
        "y ~ 0 + case", data, priors | {"sigma_1": SIGMA}, sampler=sampler, seed=1, **options
    )
    draws = fit.draws()
    for name, (prior, truncation) in zip(priors, CASES, strict=True):
        values, (lower, upper) = draws[name].to_numpy(), TRUNCATIONS[truncation]
        assert lower <= values.min() < values.max() <= upper, (prior, truncation)
        ess = min(compute_rhat_ess(values.reshape(2, -1, 1).copy())[0, 1], len(values))
        distance = stats.kstest(
            compute_posterior_cdf(prior, truncation, values), "uniform"
        ).statistic
        assert ess > 150, (prior, truncation)
        assert distance < 2.3 / np.sqrt(ess), (prior, truncation)  # p = 0.00005 for each case
