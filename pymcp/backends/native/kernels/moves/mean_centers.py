"""Operations on the free change points that proposals of their locations share.

With covariates, proposals act on a change point's center at the covariates' means, which the data
determine far better than its intercept. The map to those centers is linear with a unit Jacobian.
"""

from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import Sampler
from pymcp.numerics.numba_compat import inline, kernel
from pymcp.typing import FloatArray


@inline
def get_value_index(sampler: Sampler, parameter_index: int) -> int:
    return sampler.location_parameters[parameter_index].value_index


@kernel
def shift_to_mean_centers(sampler: Sampler, values: FloatArray, sign: float) -> None:
    """Convert intercepts to mean centers if `sign` is 1, and back if it is -1."""
    for index in range(sampler.priors.free_change_point_count, len(sampler.location_parameters)):
        parameter = sampler.location_parameters[index]
        if parameter.intercept_index != ABSENT:
            shift = parameter.covariate_mean * values[parameter.value_index]
            values[parameter.intercept_index] += sign * shift


@kernel
def sort_change_points(sampler: Sampler, values: FloatArray) -> bool:
    """Sort the free change points in place, and return whether they were in order already."""
    was_sorted = True
    for start in range(1, sampler.priors.free_change_point_count):
        for k in range(start, 0, -1):
            earlier, later = get_value_index(sampler, k - 1), get_value_index(sampler, k)
            if values[earlier] <= values[later]:
                break
            values[earlier], values[later], was_sorted = values[later], values[earlier], False
    return was_sorted


@kernel
def moves_fixed_value(sampler: Sampler, values: FloatArray) -> bool:
    """Return whether `values` changes a location parameter that annealing must keep."""
    is_moved = False
    for parameter_index in range(len(sampler.location_parameters)):
        index = get_value_index(sampler, parameter_index)
        if sampler.step_sizes.is_fixed[index]:
            is_moved |= values[index] != sampler.current.values[index]
    return is_moved
