"""The binomial and Bernoulli distributions. `mu` is the probability of a success."""

from typing import Any

import numpy as np
from scipy import special

from pymcp.families.base import Arguments, CodeTemplates, Family
from pymcp.families.support import COUNT, PROBABILITY, Support


class Binomial(Family):
    name = "binomial"
    links = ("logit", "probit", "identity")
    support = COUNT
    mean_support = PROBABILITY
    additions = Family.additions | {"trials"}
    required_additions = frozenset({"trials"})
    templates = CodeTemplates(
        pymc_class="Binomial",
        pymc_arguments="n={trials}, p={mu}",
        jags_name="bin",
        jags_arguments="{mu}, {trials}",
        numpy_draw="rng.binomial(int({trials}), (1 + np.tanh(eta / 2)) / 2)",
        lag_transform="min(max({y}, {threshold}), {trials} - {threshold}) / {trials}",
    )

    def compute_log_density(self, y: Any, arguments: Arguments) -> Any:
        mu, trials = arguments["mu"], arguments["trials"]
        log_binomial = -np.log1p(trials) - special.betaln(y + 1, trials - y + 1)
        density = log_binomial + special.xlogy(y, mu) + special.xlog1py(trials - y, -mu)
        return np.where(PROBABILITY.excludes(mu), -np.inf, density)

    def compute_log_cdf(self, y: Any, arguments: Arguments) -> Any:
        probability = np.where(
            y < arguments["trials"],
            special.betaincc(y + 1, arguments["trials"] - y, arguments["mu"]),
            1.0,
        )
        return np.where(PROBABILITY.excludes(arguments["mu"]), -np.inf, np.log(probability))

    def compute_log_survival(self, y: Any, arguments: Arguments) -> Any:
        probability = np.where(
            y < arguments["trials"],
            special.betainc(y + 1, arguments["trials"] - y, arguments["mu"]),
            0.0,
        )
        return np.where(PROBABILITY.excludes(arguments["mu"]), -np.inf, np.log(probability))

    def draw_responses(self, rng: np.random.Generator, arguments: Arguments) -> Any:
        return np.asarray(
            rng.binomial(np.asarray(arguments["trials"], np.int64), arguments["mu"]), float
        )

    def transform_lagged(self, y: Any, trials: Any, threshold: float) -> Any:
        return np.clip(y, threshold, trials - threshold) / trials


class Bernoulli(Binomial):
    name = "bernoulli"
    support = Support(0.0, 1.0, is_discrete=True)
    additions = Family.additions
    required_additions = frozenset()
    templates = CodeTemplates(
        pymc_class="Bernoulli",
        pymc_arguments="p={mu}",
        jags_name="bern",
        jags_arguments="{mu}",
        numpy_draw="rng.logistic() < eta",
        lag_transform="min(max({y}, {threshold}), 1 - {threshold})",
        jags_cdf="pbin({y}, {mu}, 1)",
    )
