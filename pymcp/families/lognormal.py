"""The lognormal distribution. `mu` and `sigma` are the mean and SD of log y."""

from typing import Any

import numpy as np

from pymcp.families.base import SIGMA, Arguments, CodeTemplates, Family
from pymcp.families.gaussian import Gaussian
from pymcp.families.support import POSITIVE

_GAUSSIAN = Gaussian()


class Lognormal(Family):
    name = "lognormal"
    links = ("identity",)
    dpars = (SIGMA,)
    support = POSITIVE
    transform_label = "log(y)"
    templates = CodeTemplates(
        pymc_class="LogNormal",
        pymc_arguments="mu={mu}, sigma={sigma}",
        jags_name="lnorm",
        jags_arguments="{mu}, {sigma}^-2",
        numpy_draw="np.exp(np.clip(rng.normal(eta, {sigma}), -700, 700))",
        lag_transform="log({y})",
        jags_glm_links=("identity",),
    )

    def compute_log_density(self, y: Any, arguments: Arguments) -> Any:
        return _GAUSSIAN.compute_log_density(np.log(y), arguments) - np.log(y)

    def compute_log_cdf(self, y: Any, arguments: Arguments) -> Any:
        return _GAUSSIAN.compute_log_cdf(np.log(y), arguments)

    def compute_log_survival(self, y: Any, arguments: Arguments) -> Any:
        return _GAUSSIAN.compute_log_survival(np.log(y), arguments)

    def draw_responses(self, rng: np.random.Generator, arguments: Arguments) -> Any:
        return rng.lognormal(arguments["mu"], arguments["sigma"])

    def compute_mean(self, arguments: Arguments) -> Any:
        return np.exp(arguments["mu"] + arguments["sigma"] ** 2 / 2)

    @property
    def mean_dpars(self) -> tuple[str, ...]:
        return "mu", "sigma"

    def transform(self, y: Any) -> Any:
        return np.log(y)
