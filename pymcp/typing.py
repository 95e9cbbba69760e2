"""Type aliases that all packages share."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Seed = int | np.random.Generator | None


FloatArray = NDArray[np.float64]


IntArray = NDArray[np.int64]

FamilyName = Literal[
    "gaussian",
    "student",
    "binomial",
    "bernoulli",
    "poisson",
    "negbinomial",
    "lognormal",
    "gamma",
    "beta",
]
LinkName = Literal["identity", "log", "logit", "probit"]
SamplerName = Literal["native", "pymc", "jags"]
