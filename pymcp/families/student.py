"""Student's t distribution, with a location and a scale."""

from typing import Any

import numpy as np
from scipy import special

from pymcp.families.base import NU, SIGMA, Arguments, CodeTemplates, Family
from pymcp.families.gaussian import compute_z_score


class Student(Family):
    name = "student"
    links = ("identity",)
    dpars = (SIGMA, NU)
    additions = Family.additions | {"precision", "se"}
    templates = CodeTemplates(
        pymc_class="StudentT",
        pymc_arguments="nu={nu}, mu={mu}, sigma={sigma}",
        jags_name="t",
        jags_arguments="{mu}, {sigma}^-2, {nu}",
        numpy_draw="eta + {sigma} * rng.standard_t({nu})",
    )

    def compute_log_density(self, y: Any, arguments: Arguments) -> Any:
        nu = arguments["nu"]
        constant = -special.betaln(0.5, nu / 2) - 0.5 * np.log(nu) - np.log(arguments["sigma"])
        return constant - (nu + 1) / 2 * np.log1p(compute_z_score(y, arguments) ** 2 / nu)

    def compute_log_cdf(self, y: Any, arguments: Arguments) -> Any:
        return np.log(special.stdtr(arguments["nu"], compute_z_score(y, arguments)))

    def compute_log_survival(self, y: Any, arguments: Arguments) -> Any:
        return np.log(special.stdtr(arguments["nu"], -compute_z_score(y, arguments)))

    def draw_responses(self, rng: np.random.Generator, arguments: Arguments) -> Any:
        mu, sigma, nu = arguments["mu"], arguments["sigma"], arguments["nu"]
        return mu + sigma * rng.standard_t(nu, np.broadcast(mu, sigma, nu).shape)
