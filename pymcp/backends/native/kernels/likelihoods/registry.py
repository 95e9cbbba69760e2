"""The kernels of each family, by its name."""

from pymcp.backends.native.kernels.likelihoods import (
    beta,
    binomial,
    gamma,
    gaussian,
    lognormal,
    negative_binomial,
    poisson,
    student,
)
from pymcp.backends.native.kernels.likelihoods.base import Likelihood

LIKELIHOODS: dict[str, Likelihood] = {
    "gaussian": gaussian.LIKELIHOOD,
    "student": student.LIKELIHOOD,
    "binomial": binomial.LIKELIHOOD,
    "bernoulli": binomial.LIKELIHOOD,
    "poisson": poisson.LIKELIHOOD,
    "negbinomial": negative_binomial.LIKELIHOOD,
    "lognormal": lognormal.LIKELIHOOD,
    "gamma": gamma.LIKELIHOOD,
    "beta": beta.LIKELIHOOD,
}
