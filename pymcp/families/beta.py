"""The beta distribution, as Beta(mu * shape, (1 - mu) * shape)."""

from typing import Any

import numpy as np
from scipy import special

from pymcp.families.base import SHAPE, Arguments, CodeTemplates, Family
from pymcp.families.support import OPEN_UNIT_INTERVAL, PROBABILITY

_TINY = np.finfo(float).tiny


def _compute_shapes(arguments: Arguments) -> tuple[Any, Any]:
    mu, shape = arguments["mu"], arguments["shape"]
    return np.maximum(mu * shape, _TINY), np.maximum((1 - mu) * shape, _TINY)


class Beta(Family):
    name = "beta"
    links = ("logit",)
    dpars = (SHAPE,)
    support = OPEN_UNIT_INTERVAL
    mean_support = PROBABILITY
    templates = CodeTemplates(
        pymc_class="Beta",
        pymc_arguments="alpha={mu} * {shape}, beta=(1 - {mu}) * {shape}",
        jags_name="beta",
        jags_arguments="{mu} * {shape}, (1 - {mu}) * {shape}",
        numpy_draw="np.clip(rng.beta(*{shape} / (1 + np.exp(np.clip([-eta, eta], -40, 40)))), "
        "1e-300, 1 - 1e-15)",
    )

    def compute_log_density(self, y: Any, arguments: Arguments) -> Any:
        a, b = _compute_shapes(arguments)
        # Unlike betaln(a, b), this evaluates the term in a + b once for all rows.
        log_beta = special.gammaln(a) + special.gammaln(b) - special.gammaln(arguments["shape"])
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - log_beta

    def compute_log_cdf(self, y: Any, arguments: Arguments) -> Any:
        return np.log(special.betainc(*_compute_shapes(arguments), y))

    def compute_log_survival(self, y: Any, arguments: Arguments) -> Any:
        return np.log(special.betaincc(*_compute_shapes(arguments), y))

    def draw_responses(self, rng: np.random.Generator, arguments: Arguments) -> Any:
        # A small shape rounds to 0 or 1, which are outside the support.
        return np.minimum(
            np.maximum(rng.beta(*_compute_shapes(arguments)), _TINY), np.nextafter(1, 0)
        )
