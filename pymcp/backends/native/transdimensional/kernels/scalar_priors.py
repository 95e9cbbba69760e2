"""Priors with constant arguments, and random-walk steps."""

import math
from typing import Any

import numpy as np

from pymcp.backends.native.kernels.priors.distributions import compute_log_kernel
from pymcp.backends.native.kernels.random import draw_normal, draw_uniform
from pymcp.backends.native.transdimensional.kernels.types import Sampler
from pymcp.numerics.numba_compat import kernel


@kernel
def compute_log_prior(prior: Any, value: float) -> float:
    """Return the unnormalized log density of a `SCALAR_PRIOR` record."""
    if not prior.lower < value < prior.upper:
        return -np.inf
    arguments = prior.arguments
    return compute_log_kernel(prior.distribution, value, arguments[0], arguments[1], arguments[2])


@kernel
def draw_step(sampler: Sampler, min_scale: float, max_scale: float) -> float:
    """Draw a symmetric step whose scale is log-uniform, so that it needs no adaptation."""
    scale = min_scale * math.exp(draw_uniform(sampler) * math.log(max_scale / min_scale))
    return scale * draw_normal(sampler)
