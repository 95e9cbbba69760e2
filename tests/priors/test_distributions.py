"""The CDF, quantile function and density of each distribution agree with each other."""

import numpy as np
import pytest
from scipy import integrate, stats

from pymcp.distributions.registry import DISTRIBUTIONS
from pymcp.distributions.truncated import TruncatedDistribution
from pymcp.model.parameters import Distribution


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0.8, np.inf), (-np.inf, 0.9), (0.8, 0.9)])
def test_density_integrates_to_cdf(name, bounds):
    arguments = (1.5, 0.7, 4.0)[: len(DISTRIBUTIONS[name].arguments)]
    prior = Distribution(name, arguments[::-1] if name == "dunif" else arguments, *bounds)
    distribution = TruncatedDistribution(prior, {})
    quantiles = distribution.compute_quantile(np.array([0.2, 0.7]))
    assert distribution.compute_cdf(quantiles) == pytest.approx([0.2, 0.7])
    grid = np.linspace(*quantiles, 2001)
    assert integrate.simpson(distribution.compute_density(grid), x=grid) == pytest.approx(0.5)
    assert distribution.compute_density(distribution.lower - 1) == 0


def test_far_upper_tail_keeps_precision():
    distribution = TruncatedDistribution(Distribution("dnorm", (0.0, 1.0), 30.0), {})
    expected = stats.truncnorm(30, np.inf)
    assert distribution.compute_cdf(30.02) == pytest.approx(expected.cdf(30.02))
    assert distribution.compute_density(30.02) == pytest.approx(expected.pdf(30.02))
    assert distribution.compute_quantile(0.25) == pytest.approx(expected.ppf(0.25), rel=1e-9)
