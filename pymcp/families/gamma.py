"""The gamma distribution, with variance mu^2 / shape."""

from typing import Any

import numpy as np
from scipy import special

from pymcp.families.base import SHAPE, Arguments, CodeTemplates, Family
from pymcp.families.support import POSITIVE


class Gamma(Family):
    name = "gamma"
    links = ("log",)
    dpars = (SHAPE,)
    support = POSITIVE
    mean_support = POSITIVE
    templates = CodeTemplates(
        pymc_class="Gamma",
        pymc_arguments="alpha={shape}, beta={shape} / {mu}",
        jags_name="gamma",
        jags_arguments="{shape}, {shape} / {mu}",
        numpy_draw="max(rng.gamma({shape}) / {shape} * np.exp(min(eta, 600)), 1e-300)",
    )

    def compute_log_density(self, y: Any, arguments: Arguments) -> Any:
        shape = arguments["shape"]
        scaled = shape * y / arguments["mu"]
        return shape * np.log(scaled) - scaled - np.log(y) - special.gammaln(shape)

    def compute_log_cdf(self, y: Any, arguments: Arguments) -> Any:
        return np.log(
            special.gammainc(arguments["shape"], arguments["shape"] * y / arguments["mu"])
        )

    def compute_log_survival(self, y: Any, arguments: Arguments) -> Any:
        return np.log(
            special.gammaincc(arguments["shape"], arguments["shape"] * y / arguments["mu"])
        )

    def draw_responses(self, rng: np.random.Generator, arguments: Arguments) -> Any:
        # A small shape underflows to zero, which is outside the support.
        return np.maximum(
            rng.gamma(arguments["shape"], arguments["mu"] / arguments["shape"]),
            np.finfo(float).tiny,
        )
