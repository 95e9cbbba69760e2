"""Change-point locations and their priors. `k` counts change points from 1."""

import math
from typing import Any

import numpy as np

from pymcp.backends.native.kernels.priors.scalars import compute_scalar_log_prior
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.search import search_sorted
from pymcp.numerics.numba_compat import inline, kernel
from pymcp.numerics.special import normal_log_mass
from pymcp.typing import FloatArray


@kernel
def compute_mean_center(sampler: Any, values: FloatArray, k: int) -> float:
    """Return the center at the mean of every covariate; min(x) and max(x) at the two ends."""
    priors = sampler.priors
    if k == 0:
        return priors.x_min
    if k > len(priors.change_points):
        return priors.x_max
    point = priors.change_points[k - 1]
    center = values[point.value_index]
    for index in range(point.covariate_start, point.covariate_stop):
        center += values[priors.covariates[index].value_index] * priors.covariates[index].mean
    return center


@inline
def compute_center(sampler: Any, values: FloatArray, k: int, cell: int) -> float:
    """Return the location in a location cell without its group's deviation."""
    priors = sampler.priors
    point = priors.change_points[k - 1]
    center = values[point.value_index]
    for index in range(point.covariate_start, point.covariate_stop):
        center += values[priors.covariates[index].value_index] * priors.cell_covariates[cell, index]
    return center


@inline
def compute_location(sampler: Any, values: FloatArray, k: int, cell: int) -> float:
    deviation_index = sampler.priors.change_points[k - 1].deviation_index
    center = compute_center(sampler, values, k, cell)
    if deviation_index == ABSENT:
        return center
    return center + values[deviation_index + sampler.priors.cell_levels[cell]]


@kernel
def _bound_centers(sampler: Any, values: FloatArray, k: int) -> tuple[float, float]:
    """Return an interval that holds the center of every location cell."""
    point = sampler.priors.change_points[k - 1]
    lower = upper = values[point.value_index]
    for index in range(point.covariate_start, point.covariate_stop):
        covariate = sampler.priors.covariates[index]
        first = values[covariate.value_index] * covariate.minimum
        second = values[covariate.value_index] * covariate.maximum
        lower, upper = lower + min(first, second), upper + max(first, second)
    return lower, upper


@kernel
def _are_constraints_satisfied(sampler: Any, values: FloatArray) -> bool:
    priors = sampler.priors
    for index in range(len(priors.constraints)):
        constraint = priors.constraints[index]
        earlier, later = constraint.earlier, constraint.later
        if constraint.is_per_cell:
            min_length = _bound_centers(sampler, values, later)[0]
            min_length -= _bound_centers(sampler, values, earlier)[1]
            for cell in range(0 if min_length > constraint.length else len(priors.cell_levels)):
                end = compute_center(sampler, values, later, cell)
                if not end - compute_center(sampler, values, earlier, cell) >= constraint.length:
                    return False
        else:
            end = compute_mean_center(sampler, values, later)
            if not end - compute_mean_center(sampler, values, earlier) >= constraint.length:
                return False
    previous_rank = -priors.min_row_count
    for k in range(1, len(priors.change_points) + 1 if priors.min_row_count else 0):
        center = compute_mean_center(sampler, values, k)
        rank = search_sorted(priors.sorted_x, 0, len(priors.sorted_x), center)
        if rank - previous_rank < priors.min_row_count:
            return False
        previous_rank = rank
    return True


@kernel
def compute_change_point_log_prior(sampler: Any, values: FloatArray) -> float:
    """Return the joint log prior of the change points, their coefficients and their widths."""
    priors = sampler.priors
    if not _are_constraints_satisfied(sampler, values):
        return -np.inf
    total = compute_scalar_log_prior(sampler, values, 0, priors.location_parameter_count)
    if priors.dirichlet != 1:
        for k in range(len(priors.change_points) + 1):
            end = compute_mean_center(sampler, values, k + 1)
            length = end - compute_mean_center(sampler, values, k)
            total += (priors.dirichlet - 1) * math.log(length)
    return total


@kernel
def compute_deviation_bounds(
    sampler: Any, values: FloatArray, k: int, level: int
) -> tuple[float, float]:
    """Return the interval in which a group's deviation keeps the bounds of all of its rows."""
    point, cell_starts = sampler.priors.change_points[k - 1], sampler.priors.level_cell_starts
    lower, upper = -np.inf, np.inf
    for cell in range(cell_starts[level], cell_starts[level + 1]):
        center = compute_center(sampler, values, k, cell)
        start, end = point.lower_offset, point.upper_offset
        if point.lower_change_point != ABSENT:
            start += compute_location(sampler, values, point.lower_change_point, cell)
        if point.upper_change_point != ABSENT:
            end += compute_location(sampler, values, point.upper_change_point, cell)
        lower, upper = max(lower, start - center), min(upper, end - center)
    return lower, upper


@kernel
def compute_location_log_prior(
    sampler: Any, values: FloatArray, level_totals: FloatArray, weight: float
) -> float:
    """Return the log prior of all groups' deviations from the change points.

    Unless `weight` is 0, also add each level's part, times `weight`, to `level_totals`.
    """
    total = 0.0
    for k in range(1, len(sampler.priors.change_points) + 1):
        point = sampler.priors.change_points[k - 1]
        if point.sd_index == ABSENT:
            continue
        inverse_sd, log_sd = 1 / values[point.sd_index], math.log(values[point.sd_index])
        cached_lower, cached_upper, log_normalizer = np.nan, np.nan, 0.0
        for level in range(len(sampler.priors.level_cell_starts) - 1):
            lower, upper = compute_deviation_bounds(sampler, values, k, level)
            deviation, log_density = values[point.deviation_index + level], -np.inf
            if lower <= deviation <= upper and lower < upper:
                if lower != cached_lower or upper != cached_upper:
                    cached_lower, cached_upper = lower, upper
                    log_mass = normal_log_mass(lower * inverse_sd, upper * inverse_sd)
                    log_normalizer = log_sd + log_mass
                z = deviation * inverse_sd
                log_density = -0.5 * z * z - log_normalizer
            total += log_density
            if weight != 0:
                level_totals[level] += weight * log_density
    return total
