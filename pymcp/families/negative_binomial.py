"""The negative binomial distribution, with variance mu + mu^2 / shape."""

from typing import Any

import numpy as np
from scipy import special

from pymcp.families.base import SHAPE, Arguments, CodeTemplates
from pymcp.families.poisson import Poisson, draw_counts


class NegativeBinomial(Poisson):
    name = "negbinomial"
    links = ("log",)
    dpars = (SHAPE,)
    templates = CodeTemplates(
        pymc_class="NegativeBinomial",
        pymc_arguments="mu={mu}, alpha={shape}",
        jags_name="negbin",
        jags_arguments="{shape} / ({shape} + {mu}), {shape}",
        numpy_draw="rng.poisson(min(rng.gamma({shape}) / {shape} * np.exp(min(eta, 40)), 1e18))",
        lag_transform="max({y}, {threshold})",
    )

    def compute_log_density(self, y: Any, arguments: Arguments) -> Any:
        mu, shape = arguments["mu"], arguments["shape"]
        # This form stays accurate as the shape grows and the distribution approaches the Poisson.
        log_binomial = -np.log(y + shape) - special.betaln(y + 1, shape)
        return log_binomial + special.xlogy(y, mu / (mu + shape)) - shape * np.log1p(mu / shape)

    def compute_log_cdf(self, y: Any, arguments: Arguments) -> Any:
        mu, shape = arguments["mu"], arguments["shape"]
        return np.log(special.betaincc(y + 1, shape, mu / (mu + shape)))

    def compute_log_survival(self, y: Any, arguments: Arguments) -> Any:
        mu, shape = arguments["mu"], arguments["shape"]
        return np.log(special.betainc(y + 1, shape, mu / (mu + shape)))

    def draw_responses(self, rng: np.random.Generator, arguments: Arguments) -> Any:
        return draw_counts(rng, rng.gamma(arguments["shape"], arguments["mu"] / arguments["shape"]))
