"""The priors of scalar parameters."""

import math
from typing import Any

import numpy as np

from pymcp.backends.native.kernels.priors.distributions import UNIFORM, compute_log_kernel
from pymcp.backends.native.kernels.priors.expressions import run_program
from pymcp.numerics.numba_compat import call_kernel, inline, kernel
from pymcp.typing import FloatArray


@inline
def _evaluate_argument(sampler: Any, values: FloatArray, prior: Any, index: int) -> float:
    if prior.has_parents and prior.program_stops[index] > prior.program_starts[index]:
        return run_program(sampler, values, prior.program_starts[index], prior.program_stops[index])
    return prior.constants[index]


@kernel
def compute_scalar_log_prior(sampler: Any, values: FloatArray, start: int, stop: int) -> float:
    """Return the sum of the log priors `priors.scalars[start:stop]`."""
    total = 0.0
    for index in range(start, stop):
        prior = sampler.priors.scalars[index]
        value = values[prior.value_index]
        lower = _evaluate_argument(sampler, values, prior, 3)
        upper = _evaluate_argument(sampler, values, prior, 4)
        if not lower <= value <= upper:
            return -np.inf
        a = _evaluate_argument(sampler, values, prior, 0)
        b = _evaluate_argument(sampler, values, prior, 1)
        c = _evaluate_argument(sampler, values, prior, 2)
        total += compute_log_kernel(prior.distribution, value, a, b, c)
        if prior.needs_normalizer and prior.distribution == UNIFORM:
            total -= math.log(min(b, upper) - max(a, lower))
        elif prior.needs_normalizer:
            total -= call_kernel(
                sampler.priors.general_normalizer, (prior.distribution, a, b, c, lower, upper)
            )
    return total if total < np.inf else -np.inf


@inline
def are_scales_positive(sampler: Any, values: FloatArray) -> bool:
    """Return whether the SDs, widths and constant dpars that can vary are all positive."""
    indices, are_positive = sampler.priors.positive_indices, True
    for index in range(len(indices)):
        are_positive &= values[indices[index]] > 0
    return are_positive
