"""Fit the proposals to a window of warm-up. None of this can bias the draws that follow."""

import numpy as np

from pymcp.backends.native.adaptation.copula import NO_COPULA, fit_copula
from pymcp.backends.native.adaptation.schedule import (
    adapt_schedule,
    create_annealing_schedule,
)
from pymcp.backends.native.adaptation.statistics import extend_dense_pieces, separate_ties
from pymcp.backends.native.encoding.location_parameters import get_x_width
from pymcp.backends.native.encoding.plan import SamplingPlan
from pymcp.backends.native.kernels.records import ABSENT, BoolArray
from pymcp.backends.native.kernels.types import WINDOW, StepSizes, Tuning
from pymcp.typing import FloatArray

_ARCHIVE_SIZE = 500
_MAX_DISTANCE_COUNT = 500_000


def create_initial_tuning(plan: SamplingPlan) -> Tuning:
    """Return the tuning for the annealing phase."""
    parameter_count = len(plan.tables.location_parameters)
    value_count = len(plan.model.scalar_names)
    x_min = plan.tables.priors.x_min
    return Tuning(
        is_annealing=True,
        starts_at_mode=not plan.uses_prefix_sums,
        adaptation_rate=0.5,
        sweep_count=1,
        schedule=create_annealing_schedule(plan),
        copula=NO_COPULA,
        group_directions=np.zeros((0, value_count)),
        archive=np.zeros((1, len(plan.archived_indices))),
        is_walk_only=np.zeros(parameter_count, bool),
        quantiles=np.tile([x_min, x_min + get_x_width(plan.model)], (parameter_count + 2, 1)),
        windows=np.zeros(0, WINDOW),
        group_location_means=np.zeros(value_count),
        group_location_scales=np.zeros(value_count),
    )


def _shift_to_mean_centers(plan: SamplingPlan, pooled: FloatArray) -> FloatArray:
    """Return the archived values, with each free change point as its mean center."""
    draws, parameters = pooled[:, plan.archived_indices], plan.tables.location_parameters
    for parameter in parameters[parameters["intercept_index"] != ABSENT]:
        column = plan.archived_indices.tolist().index(parameter["intercept_index"])
        draws[:, column] += parameter["covariate_mean"] * pooled[:, parameter["value_index"]]
    return draws


def _compute_histogram_edges(draws: FloatArray, bin_count: int) -> FloatArray:
    """Return bins of equal mass for each row of `draws`, extended a little beyond them."""
    edges = np.sort(draws)[:, np.arange(bin_count + 1) * (draws.shape[1] - 1) // bin_count]
    edges[:, 0] -= (edges[:, 1] - edges[:, 0]) / 4
    edges[:, -1] += (edges[:, -1] - edges[:, -2]) / 4
    return edges


def _find_unmatched_change_points(draws: FloatArray) -> FloatArray:
    """Return the change points that have no mutual nearest neighbor in another draw."""
    count = draws.shape[1]
    if count <= 2:
        return draws.ravel()
    thinned = draws[:: 1 + len(draws) * count**2 // _MAX_DISTANCE_COUNT]
    others = np.roll(thinned, len(thinned) // 3, axis=0)
    distances = np.abs(thinned[:, :, None] - others[:, None, :])
    round_trips = np.take_along_axis(distances.argmin(axis=1), distances.argmin(axis=2), axis=1)
    # A few ordinary draws keep the histogram defined when all change points are matched.
    return np.concatenate([thinned[round_trips != np.arange(count)], thinned[::100].ravel()])


def _fit_quantiles(plan: SamplingPlan, centered: FloatArray) -> FloatArray:
    parameters = centered[:, : len(plan.tables.location_parameters)]
    points = parameters[:, : max(plan.tables.priors.free_change_point_count, 1)]
    parts = parameters.T, points.reshape(1, -1), _find_unmatched_change_points(points)[None, :]
    bin_count = max(32, 8 * points.shape[1])
    edges = np.vstack([_compute_histogram_edges(part, bin_count) for part in parts])
    return extend_dense_pieces(separate_ties(edges))


def _fit_group_locations(
    plan: SamplingPlan, pooled: FloatArray, is_annealing: bool
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Return the means and scales of groups' locations, and `Tuning.is_walk_only`."""
    priors, parameter_indices = plan.tables.priors, plan.tables.location_parameters["value_index"]
    (means, scales), is_walk_only = (
        np.zeros((2, pooled.shape[1])),
        np.zeros(len(parameter_indices), bool),
    )
    first_cells = priors.cell_covariates[priors.level_cell_starts[:-1]]
    for point in priors.change_points[priors.change_points["deviation_index"] != ABSENT]:
        deviations = slice(point["deviation_index"], point["deviation_index"] + len(first_cells))
        covariates = slice(point["covariate_start"], point["covariate_stop"])
        coefficient_indices = priors.covariates["value_index"][covariates]
        centers = (
            pooled[:, [point["value_index"]]]
            + pooled[:, coefficient_indices] @ first_cells[:, covariates].T
        )
        locations = centers + pooled[:, deviations]
        means[deviations] = locations.mean(axis=0)
        min_scale = get_x_width(plan.model) * (0.05 if is_annealing else 1e-9)
        scales[deviations] = np.maximum(0.85 * locations.std(axis=0), min_scale)
        # If the data determine the locations, moving them all together needs short steps.
        are_determined = locations.mean(axis=1).std() < 0.6 * centers.mean(axis=1).std()
        is_own = np.isin(parameter_indices, [point["value_index"], *coefficient_indices])
        is_walk_only[is_own] = are_determined or is_annealing
    return means, scales, is_walk_only


def adapt_tuning(
    plan: SamplingPlan, previous: Tuning, pooled: FloatArray, step_sizes: list[StepSizes]
) -> Tuning:
    """Fit the proposals and the schedule to the pooled draws of all chains."""
    centered = _shift_to_mean_centers(plan, pooled)
    means, scales, is_walk_only = _fit_group_locations(plan, pooled, previous.is_annealing)
    copula = NO_COPULA if previous.is_annealing else fit_copula(plan, pooled)
    stride = max(1, len(pooled) // _ARCHIVE_SIZE)
    return previous._replace(
        is_annealing=False,
        starts_at_mode=False,
        schedule=adapt_schedule(plan, previous, step_sizes, is_walk_only, copula is not NO_COPULA),
        copula=copula,
        archive=np.ascontiguousarray(pooled[::stride, plan.archived_indices]),
        is_walk_only=is_walk_only,
        quantiles=_fit_quantiles(plan, centered) if len(is_walk_only) else previous.quantiles,
        group_location_means=means,
        group_location_scales=scales,
    )
