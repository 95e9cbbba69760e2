"""The distributions that a prior can name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

type Function = Callable[..., Any]

_SIGNED_ARGUMENTS = frozenset({"mean", "meanlog", "location", "lower", "upper"})


@dataclass(frozen=True)
class DistributionSpec:
    """A distribution. Each function takes a value or a probability, then the arguments in order.

    The functions use `scipy.special`, since every fit needs them and `scipy.stats` is slow to
    import and to call.

    Attributes:
        support: Takes the arguments alone, as numbers or expressions.
        density: Takes `scipy.stats` before the value.
        is_symmetric: Whether the first argument is a center of symmetry, and the second a scale.
    """

    arguments: tuple[str, ...]
    support: Function
    cdf: Function
    quantile: Function
    density: Function
    is_symmetric: bool = False

    def select_positive_arguments[Value](self, values: Sequence[Value]) -> list[tuple[str, Value]]:
        """Return the names and `values` of the arguments that must be positive."""
        pairs = zip(self.arguments, values, strict=True)
        return [(name, value) for name, value in pairs if name not in _SIGNED_ARGUMENTS]

    def reflect_upper_tail(self, value: Any, lower: Any, arguments: Sequence[Any]) -> Any:
        """Reflect `value` where `lower` is above the center: a CDF near 1 loses its precision."""
        if not self.is_symmetric:
            return value
        return np.where(lower > arguments[0], 2 * arguments[0] - value, value)

    def compute_mass(self, lower: Any, upper: Any, arguments: Sequence[Any]) -> Any:
        """Return the probability between two ordered values within the support."""
        start, end = (self.reflect_upper_tail(bound, lower, arguments) for bound in (lower, upper))
        return np.abs(self.cdf(end, *arguments) - self.cdf(start, *arguments))


def _create_symmetric_spec(
    scipy_name: str, arguments: tuple[str, ...], cdf: Function, quantile: Function
) -> DistributionSpec:
    return DistributionSpec(
        arguments,
        lambda *_: (-np.inf, np.inf),
        lambda value, location, scale, *shape: cdf(*shape, (value - location) / scale),
        lambda p, location, scale, *shape: location + scale * quantile(*shape, p),
        lambda stats, value, location, scale, *shape: getattr(stats, scipy_name).pdf(
            value, *shape, location, scale
        ),
        is_symmetric=True,
    )


def _get_positive_support(*_: Any) -> tuple[float, float]:
    return 0.0, np.inf


DISTRIBUTIONS: dict[str, DistributionSpec] = {
    "dnorm": _create_symmetric_spec("norm", ("mean", "sd"), special.ndtr, special.ndtri),
    "dt": _create_symmetric_spec("t", ("location", "scale", "df"), special.stdtr, special.stdtrit),
    "ddexp": _create_symmetric_spec(
        "laplace",
        ("location", "scale"),
        lambda z: np.where(z < 0, np.exp(-np.abs(z)) / 2, 1 - np.exp(-np.abs(z)) / 2),
        lambda p: np.where(p < 0.5, np.log(2 * p), -np.log(2 - 2 * p)),
    ),
    "dlogis": _create_symmetric_spec(
        "logistic", ("location", "scale"), special.expit, special.logit
    ),
    "dunif": DistributionSpec(
        ("lower", "upper"),
        lambda lower, upper: (lower, upper),
        lambda value, lower, upper: (value - lower) / (upper - lower),
        lambda p, lower, upper: lower + p * (upper - lower),
        lambda stats, value, lower, upper: stats.uniform.pdf(value, lower, upper - lower),
    ),
    "dlnorm": DistributionSpec(
        ("meanlog", "sdlog"),
        _get_positive_support,
        lambda value, mean, sd: special.ndtr((np.log(value) - mean) / sd),
        lambda p, mean, sd: np.exp(mean + sd * special.ndtri(p)),
        lambda stats, value, mean, sd: stats.lognorm.pdf(value, sd, scale=np.exp(mean)),
    ),
    "dbeta": DistributionSpec(
        ("a", "b"),
        lambda *_: (0.0, 1.0),
        lambda value, a, b: special.betainc(a, b, value),
        lambda p, a, b: special.betaincinv(a, b, p),
        lambda stats, value, a, b: stats.beta.pdf(value, a, b),
    ),
    "dgamma": DistributionSpec(
        ("shape", "rate"),
        _get_positive_support,
        lambda value, shape, rate: special.gammainc(shape, rate * value),
        lambda p, shape, rate: special.gammaincinv(shape, p) / rate,
        lambda stats, value, shape, rate: stats.gamma.pdf(value, shape, scale=1 / rate),
    ),
    "dinvgamma": DistributionSpec(
        ("shape", "scale"),
        _get_positive_support,
        lambda value, shape, scale: special.gammaincc(shape, np.divide(scale, value)),
        lambda p, shape, scale: scale / special.gammainccinv(shape, p),
        lambda stats, value, shape, scale: stats.invgamma.pdf(value, shape, scale=scale),
    ),
    "dexp": DistributionSpec(
        ("rate",),
        _get_positive_support,
        lambda value, rate: -np.expm1(-rate * value),
        lambda p, rate: -np.log1p(-p) / rate,
        lambda stats, value, rate: stats.expon.pdf(value, scale=1 / rate),
    ),
    "dweib": DistributionSpec(
        ("shape", "rate"),
        _get_positive_support,
        lambda value, shape, rate: -np.expm1(-rate * value**shape),
        lambda p, shape, rate: (-np.log1p(-p) / rate) ** (1 / shape),
        lambda stats, value, shape, rate: stats.weibull_min.pdf(
            value, shape, scale=rate ** (-1 / shape)
        ),
    ),
    "dchisqr": DistributionSpec(
        ("df",),
        _get_positive_support,
        lambda value, df: special.gammainc(df / 2, value / 2),
        lambda p, df: 2 * special.gammaincinv(df / 2, p),
        lambda stats, value, df: stats.chi2.pdf(value, df),
    ),
    "dpar": DistributionSpec(
        ("shape", "minimum"),
        lambda _, minimum: (minimum, np.inf),
        lambda value, shape, minimum: 1 - (minimum / value) ** shape,
        lambda p, shape, minimum: minimum * (1 - p) ** (-1 / shape),
        lambda stats, value, shape, minimum: stats.pareto.pdf(value, shape, scale=minimum),
    ),
}

# The argument names of the priors that apply to several values at once.
JOINT_DISTRIBUTIONS = {"lkj": ("eta",), "dirichlet": ("a",)}


def compute_truncated_quantile(
    name: str, p: Any, arguments: Sequence[Any], lower: Any, upper: Any
) -> Any:
    """Return a quantile of a truncated and renormalized distribution. All inputs broadcast.

    `p` counts from `lower`, also in an upper tail.
    """
    spec = DISTRIBUTIONS[name]
    support_lower, support_upper = spec.support(*arguments)
    lower, upper = np.maximum(lower, support_lower), np.minimum(upper, support_upper)
    with np.errstate(all="ignore"):
        start, end = (
            spec.cdf(spec.reflect_upper_tail(bound, lower, arguments), *arguments)
            for bound in (lower, upper)
        )
        quantile = spec.quantile(start + p * (end - start), *arguments)
        return np.clip(spec.reflect_upper_tail(quantile, lower, arguments), lower, upper)
