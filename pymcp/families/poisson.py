"""The Poisson distribution."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from pymcp.families.base import Arguments, CodeTemplates, Family
from pymcp.families.support import COUNT, NON_NEGATIVE


def draw_counts(rng: np.random.Generator, mean: Any) -> Any:
    # NumPy rejects means near 2^63, which vague priors reach. There the noise is under 1e-9 of it.
    is_huge = mean > 1e18
    return np.where(is_huge, mean, rng.poisson(np.where(is_huge, 0, mean)))


class Poisson(Family):
    name = "poisson"
    links: ClassVar[tuple[str, ...]] = ("log", "identity")
    support = COUNT
    mean_support = NON_NEGATIVE
    templates = CodeTemplates(
        pymc_class="Poisson",
        pymc_arguments="mu={mu}",
        jags_name="pois",
        jags_arguments="{mu}",
        numpy_draw="rng.poisson(np.exp(min(eta, 40)))",
        lag_transform="max({y}, {threshold})",
    )

    def compute_log_density(self, y: Any, arguments: Arguments) -> Any:
        mu = arguments["mu"]
        return np.where(mu < 0, -np.inf, special.xlogy(y, mu) - mu - special.gammaln(y + 1))

    def compute_log_cdf(self, y: Any, arguments: Arguments) -> Any:
        return np.where(
            arguments["mu"] < 0, -np.inf, np.log(special.gammaincc(y + 1, arguments["mu"]))
        )

    def compute_log_survival(self, y: Any, arguments: Arguments) -> Any:
        return np.where(
            arguments["mu"] < 0, -np.inf, np.log(special.gammainc(y + 1, arguments["mu"]))
        )

    def draw_responses(self, rng: np.random.Generator, arguments: Arguments) -> Any:
        return draw_counts(rng, arguments["mu"])

    def transform_lagged(self, y: Any, trials: Any, threshold: float) -> Any:
        return np.maximum(y, threshold)
