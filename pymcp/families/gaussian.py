"""The normal distribution."""

from typing import Any

import numpy as np
from scipy import special

from pymcp.families.base import SIGMA, Arguments, CodeTemplates, Family


def compute_z_score(y: Any, arguments: Arguments) -> Any:
    return (y - arguments["mu"]) / arguments["sigma"]


class Gaussian(Family):
    name = "gaussian"
    links = ("identity", "log")
    dpars = (SIGMA,)
    additions = Family.additions | {"precision", "se"}
    templates = CodeTemplates(
        pymc_class="Normal",
        pymc_arguments="mu={mu}, sigma={sigma}",
        jags_name="norm",
        jags_arguments="{mu}, {sigma}^-2",
        numpy_draw="rng.normal(eta, {sigma})",
        jags_glm_links=("identity",),
    )

    def compute_log_density(self, y: Any, arguments: Arguments) -> Any:
        return -0.5 * compute_z_score(y, arguments) ** 2 - np.log(
            np.sqrt(2 * np.pi) * arguments["sigma"]
        )

    def compute_log_cdf(self, y: Any, arguments: Arguments) -> Any:
        return special.log_ndtr(compute_z_score(y, arguments))

    def compute_log_survival(self, y: Any, arguments: Arguments) -> Any:
        return special.log_ndtr(-compute_z_score(y, arguments))

    def draw_responses(self, rng: np.random.Generator, arguments: Arguments) -> Any:
        return rng.normal(arguments["mu"], arguments["sigma"])
