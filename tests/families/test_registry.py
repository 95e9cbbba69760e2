"""The families against SciPy's distributions, and their templates against their methods."""

import numpy as np
import pytest
from scipy import stats

from pymcp.families.additions import compute_log_likelihood
from pymcp.families.links import LINKS
from pymcp.families.registry import FAMILIES

CASES = {
    "gaussian": ({"mu": 2.0, "sigma": 1.5}, stats.norm(2, 1.5)),
    "student": ({"mu": 2.0, "sigma": 1.5, "nu": 6.0}, stats.t(6, 2, 1.5)),
    "binomial": ({"mu": 0.3, "trials": 12.0}, stats.binom(12, 0.3)),
    "bernoulli": ({"mu": 0.3, "trials": 1.0}, stats.bernoulli(0.3)),
    "poisson": ({"mu": 3.5}, stats.poisson(3.5)),
    "negbinomial": ({"mu": 3.5, "shape": 2.5}, stats.nbinom(2.5, 2.5 / 6)),
    "lognormal": ({"mu": 0.5, "sigma": 0.7}, stats.lognorm(0.7, scale=np.exp(0.5))),
    "gamma": ({"mu": 3.0, "shape": 2.5}, stats.gamma(2.5, scale=3 / 2.5)),
    "beta": ({"mu": 0.3, "shape": 5.0}, stats.beta(1.5, 3.5)),
}
for_each_family = pytest.mark.parametrize("name", FAMILIES)


def assert_follows_distribution(draws, distribution):
    quantiles = distribution.ppf([0.1, 0.5, 0.9])
    actual = (np.asarray(draws)[:, None] <= quantiles).mean(axis=0)
    np.testing.assert_allclose(actual, distribution.cdf(quantiles), atol=2 / np.sqrt(len(draws)))


@for_each_family
def test_density_tails_and_mean_match_scipy(name):
    family, (arguments, expected) = FAMILIES[name], CASES[name]
    y = expected.ppf([1e-9, 0.01, 0.3, 0.6, 0.99, 1 - 1e-9])
    density = expected.logpmf if family.support.is_discrete else expected.logpdf
    with np.errstate(divide="ignore"):
        for actual, compute_expected in (
            (family.compute_log_density(y, arguments), density),
            (family.compute_log_cdf(y, arguments), expected.logcdf),
            (family.compute_log_survival(y, arguments), expected.logsf),
        ):
            np.testing.assert_allclose(actual, compute_expected(y), atol=1e-12)
    assert family.compute_mean(arguments) * arguments.get("trials", 1) == pytest.approx(
        expected.mean()
    )


@for_each_family
def test_draws_match_scipy(name):
    arguments, expected = CASES[name]
    arguments = arguments | {"mu": np.full(20_000, arguments["mu"])}
    assert_follows_distribution(
        FAMILIES[name].draw_responses(np.random.default_rng(1), arguments), expected
    )


@for_each_family
def test_draw_template_matches_scipy(name):
    family, (arguments, expected) = FAMILIES[name], CASES[name]
    code = compile(family.templates.numpy_draw.format(**arguments), "template", "eval")
    eta = LINKS[family.links[0]].forward(arguments["mu"])
    namespace = {"np": np, "rng": np.random.default_rng(1), "eta": eta}
    assert_follows_distribution([eval(code, namespace) for _ in range(5000)], expected)


@for_each_family
def test_lag_templates_match_methods(name):
    family, (arguments, distribution) = FAMILIES[name], CASES[name]
    link, trials = LINKS[family.links[0]], arguments.get("trials", 1.0)
    template = link.forward_template.format(family.templates.lag_transform)
    for y in distribution.ppf([1e-9, 0.5, 1 - 1e-9]):
        actual = eval(template.format(y=y, trials=trials, threshold=0.1), {"log": np.log})
        assert np.isfinite(actual)
        assert actual == pytest.approx(link.forward(family.transform_lagged(y, trials, 0.1)))


def test_additions_combine():
    additions = {"cens": np.array([-1, 0, 1]), "weights": 2.0, "precision": 4.0, "se": 4.0}
    actual = compute_log_likelihood(FAMILIES["gaussian"], 1.0, {"mu": 0.0, "sigma": 6.0}, additions)
    normal = stats.norm(0, 5)
    np.testing.assert_allclose(actual / 2, [normal.logcdf(1), normal.logpdf(1), normal.logsf(1)])


@pytest.mark.parametrize(
    ("name", "expected"),
    [("binomial", [-np.inf, 0, -np.inf, -np.inf]), ("poisson", [-np.inf, 0, -1, -1.1])],
)
def test_mean_out_of_range_has_zero_density(name, expected):
    arguments = {"mu": np.array([-0.1, 0, 1, 1.1]), "trials": 1}
    assert list(FAMILIES[name].compute_log_density(0, arguments)) == expected


def test_negative_binomial_approaches_poisson():
    actual = FAMILIES["negbinomial"].compute_log_density(4.0, {"mu": 3.0, "shape": 1e14})
    assert actual == pytest.approx(stats.poisson(3).logpmf(4))


def test_lagged_responses_are_clipped_at_the_threshold():
    y = np.array([0.0, 2, 4])
    assert list(FAMILIES["poisson"].transform_lagged(y, 1, 0.1)) == [0.1, 2, 4]
    assert list(FAMILIES["binomial"].transform_lagged(y, 4, 0.1)) == [0.025, 0.5, 0.975]
    assert list(FAMILIES["gaussian"].transform_lagged(y, 1, 0.1)) == [0, 2, 4]


@pytest.mark.parametrize("name", LINKS)
def test_inverse_link_inverts_link(name):
    assert LINKS[name].inverse(LINKS[name].forward(0.3)) == pytest.approx(0.3)
