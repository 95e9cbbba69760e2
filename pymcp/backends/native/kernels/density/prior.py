"""The joint log prior, up to a constant."""

import numpy as np

from pymcp.backends.native.kernels.priors.expressions import update_derived_values
from pymcp.backends.native.kernels.priors.locations import compute_change_point_log_prior
from pymcp.backends.native.kernels.priors.scalars import (
    are_scales_positive,
    compute_scalar_log_prior,
)
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.numba_compat import call_kernel, kernel


@kernel
def update_log_prior(sampler: Sampler, state: State) -> float:
    priors, values, total = sampler.priors, state.values, -np.inf
    update_derived_values(sampler, values)
    if are_scales_positive(sampler, values):
        total = compute_change_point_log_prior(sampler, values)
    if total > -np.inf:
        start, stop = priors.location_parameter_count, len(priors.scalars)
        total += compute_scalar_log_prior(sampler, values, start, stop)
    if total > -np.inf and len(sampler.groups.batches):
        total += call_kernel(sampler.kernels.compute_group_log_prior, (sampler, values))
    state.log_prior[0] = total if total < np.inf else -np.inf
    return state.log_prior[0]
