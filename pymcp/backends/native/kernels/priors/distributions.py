"""Densities of the prior distributions. `a`, `b` and `c` are a distribution's arguments."""

import math

import numpy as np

from pymcp.numerics.numba_compat import kernel
from pymcp.numerics.special import incomplete_beta, incomplete_gamma, normal_log_mass

NORMAL, STUDENT, UNIFORM, LAPLACE, LOGISTIC, LOGNORMAL = range(6)
BETA, GAMMA, INVERSE_GAMMA, WEIBULL, PARETO = range(6, 11)
# dexp and dchisqr are encoded as dgamma.
DISTRIBUTION_CODES = {
    "dnorm": NORMAL,
    "dt": STUDENT,
    "dunif": UNIFORM,
    "ddexp": LAPLACE,
    "dlogis": LOGISTIC,
    "dlnorm": LOGNORMAL,
    "dbeta": BETA,
    "dgamma": GAMMA,
    "dinvgamma": INVERSE_GAMMA,
    "dweib": WEIBULL,
    "dpar": PARETO,
}


@kernel
def compute_log_kernel(distribution: int, value: float, a: float, b: float, c: float) -> float:
    """Return the log density without the terms that depend on the arguments alone."""
    if distribution == UNIFORM:
        return 0.0 if a <= value <= b else -np.inf
    z = abs(value - a) / b
    if distribution == NORMAL:
        return -0.5 * z * z
    if distribution == STUDENT:
        return -0.5 * (c + 1) * math.log1p(z * z / c)
    if distribution == LAPLACE:
        return -z
    if distribution == LOGISTIC:
        return -z - 2 * math.log1p(math.exp(-z))
    if value <= 0:
        return -np.inf
    log_value = math.log(value)
    if distribution == LOGNORMAL:
        z = (log_value - a) / b
        return -log_value - 0.5 * z * z
    if distribution == BETA:
        return (a - 1) * log_value + (b - 1) * math.log1p(-value) if value < 1 else -np.inf
    if distribution == GAMMA:
        return (a - 1) * log_value - b * value
    if distribution == INVERSE_GAMMA:
        return -(a + 1) * log_value - b / value
    if distribution == WEIBULL:
        return (a - 1) * log_value - b * value**a
    if distribution == PARETO:
        return -(a + 1) * log_value if value >= b else -np.inf
    return np.nan


@kernel
def _compute_tails(
    distribution: int, value: float, a: float, b: float, c: float
) -> tuple[float, float]:
    """Return the probabilities below and above `value`, each accurate when it is small."""
    z, positive_value = (value - a) / b, max(value, 0.0)
    if distribution == BETA:
        return incomplete_beta(a, b, positive_value), incomplete_beta(b, a, 1 - positive_value)
    if distribution == GAMMA:
        return incomplete_gamma(a, b * positive_value)
    if distribution == INVERSE_GAMMA:
        above, below = incomplete_gamma(a, b / positive_value)
        return below, above
    if distribution == WEIBULL:
        hazard = b * positive_value**a
        return -math.expm1(-hazard), math.exp(-hazard)
    if distribution == PARETO:
        hazard = a * math.log(max(positive_value / b, 1.0))
        return -math.expm1(-hazard), math.exp(-hazard)
    tail = np.nan
    if distribution == STUDENT:
        tail = 0.5 * incomplete_beta(c / 2, 0.5, c / (c + z * z))
    elif distribution == LAPLACE:
        tail = 0.5 * math.exp(-abs(z))
    elif distribution == LOGISTIC:
        tail = 1 / (1 + math.exp(abs(z)))
    return (tail, 1 - tail) if z < 0 else (1 - tail, tail)


@kernel
def _compute_log_kernel_integral(distribution: int, a: float, b: float, c: float) -> float:
    """Return the log integral of the kernel over its support, or NaN for invalid arguments."""
    if distribution in (LAPLACE, LOGISTIC):
        return math.log(b)
    if distribution == STUDENT and c > 0:
        return math.log(b * math.sqrt(c)) + math.lgamma(c / 2) - math.lgamma((c + 1) / 2)
    if distribution == BETA and a > 0:
        return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    if distribution in (GAMMA, INVERSE_GAMMA) and a > 0:
        return math.lgamma(a) - a * math.log(b)
    if distribution == WEIBULL and a > 0:
        return -math.log(a * b)
    if distribution == PARETO and a > 0:
        return -math.log(a) - a * math.log(b)
    return np.nan


@kernel
def compute_general_log_normalizer(
    distribution: int, a: float, b: float, c: float, lower: float, upper: float
) -> float:
    """Return the log integral of the kernel between the bounds, up to a constant.

    It serves every distribution but the uniform, and returns NaN for invalid arguments.
    """
    if not b > 0:
        return np.nan
    if distribution == LOGNORMAL:
        distribution, lower, upper = NORMAL, math.log(max(lower, 0.0)), math.log(upper)
    if distribution == NORMAL:
        return math.log(b) + normal_log_mass((lower - a) / b, (upper - a) / b)
    log_integral = _compute_log_kernel_integral(distribution, a, b, c)
    if math.isnan(log_integral):
        return np.nan
    below_lower, above_lower = _compute_tails(distribution, lower, a, b, c)
    below_upper, above_upper = _compute_tails(distribution, upper, a, b, c)
    mass = below_upper - below_lower if below_lower < 0.5 else above_lower - above_upper
    return log_integral + math.log(mass)
