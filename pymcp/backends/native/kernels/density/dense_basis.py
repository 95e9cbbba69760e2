"""The segment basis as a step and a ramp per row, as `model/transitions.py` defines them.

It serves gradual transitions, and abrupt ones whose runs are too short to be worth a search.
"""

import numpy as np

from pymcp.backends.native.kernels.model_tables import ABRUPT, LINEAR, LOGISTIC
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.elementary import exp, log1p
from pymcp.numerics.linalg import fill_range
from pymcp.numerics.numba_compat import inline, kernel, unsigned_range
from pymcp.typing import FloatArray

_MAX_EXPONENT = 200.0  # keeps products of steps clear of subnormal numbers


@inline
def _apply_transition(
    sampler: Sampler, state: State, k: int, width: float, start: int, stop: int
) -> None:
    """Replace the distances `x - location` in `state.ramps[k]` by ramps, and set the steps."""
    steps, ramps, transition = state.steps[k], state.ramps[k], sampler.data.transitions[k - 1]
    inverse_width = 1 / width
    if transition == ABRUPT:
        for i in unsigned_range(start, stop):
            steps[i], ramps[i] = 1.0 if ramps[i] >= 0 else 0.0, max(ramps[i], 0.0)
    elif transition == LINEAR:
        for i in unsigned_range(start, stop):
            distance = ramps[i]
            overlap = max(0.5 * width - abs(distance), 0.0)
            steps[i] = min(max(distance * inverse_width + 0.5, 0.0), 1.0)
            ramps[i] = max(distance, 0.0) + 0.5 * overlap * overlap * inverse_width
    elif transition == LOGISTIC:
        decays = sampler.scratch.ratios
        for i in unsigned_range(start, stop):
            decays[i] = exp(-min(4 * abs(ramps[i]) * inverse_width, _MAX_EXPONENT))
        for i in unsigned_range(start, stop):
            steps[i] = (1.0 if ramps[i] >= 0 else decays[i]) / (1 + decays[i])
        for i in unsigned_range(start, stop if sampler.data.has_x_terms else start):
            ramps[i] = max(ramps[i], 0.0) + 0.25 * width * log1p(decays[i])
    else:
        fill_range(steps, np.nan, start, stop)


@inline
def _compute_run_locations(
    sampler: Sampler, values: FloatArray, k: int, start: int, stop: int
) -> None:
    """Set `scratch.means` to `compute_location` for a range of runs, one covariate at a time."""
    priors, cells, locations = sampler.priors, sampler.data.run_cells, sampler.scratch.means
    point = priors.change_points[k - 1]
    covariates = priors.cell_covariates
    cell_levels = priors.cell_levels
    fill_range(locations, values[point.value_index], start, stop)
    for index in unsigned_range(point.covariate_start, point.covariate_stop):
        coefficient = values[priors.covariates[index].value_index]
        for run in unsigned_range(start, stop):
            locations[run] += coefficient * covariates[np.uint64(cells[run]), index]
    deviation_index = point.deviation_index
    for run in unsigned_range(start, start if deviation_index == ABSENT else stop):
        locations[run] += values[deviation_index + cell_levels[cells[run]]]


@kernel
def _refresh_range(cached: FloatArray, values: FloatArray, start: int, count: int) -> bool:
    """Copy `count` values from `start`, unless that is ABSENT. Return whether any differed."""
    has_changed = False
    for index in unsigned_range(start, start if start == ABSENT else start + count):
        has_changed |= cached[index] != values[index]
        cached[index] = values[index]
    return has_changed


@inline
def _refresh_change_point(sampler: Sampler, cached: FloatArray, values: FloatArray, k: int) -> bool:
    priors = sampler.priors
    point, level_count = priors.change_points[k - 1], len(priors.level_cell_starts) - 1
    has_changed = _refresh_range(cached, values, point.value_index, 1)
    has_changed |= _refresh_range(cached, values, point.width_index, 1)
    has_changed |= _refresh_range(cached, values, point.deviation_index, level_count)
    for index in range(point.covariate_start, point.covariate_stop):
        has_changed |= _refresh_range(cached, values, priors.covariates[index].value_index, 1)
    return has_changed


@kernel
def update_basis(sampler: Sampler, state: State, response: int) -> None:
    """Recompute the steps and ramps of the change points whose parameters changed."""
    data, locations = sampler.data, sampler.scratch.means
    rows, x, row_runs = data.responses[response], data.x, data.row_runs
    for k in range(1, len(sampler.priors.change_points) + 1):
        if not _refresh_change_point(sampler, state.basis_values[response], state.values, k):
            continue
        width_index, distances = sampler.priors.change_points[k - 1].width_index, state.ramps[k]
        width = 1.0 if width_index == ABSENT else state.values[width_index]
        _compute_run_locations(sampler, state.values, k, rows.run_start, rows.run_stop)
        for i in unsigned_range(rows.row_start, rows.row_stop):
            distances[i] = x[i] - locations[row_runs[i]]
        _apply_transition(sampler, state, k, width, rows.row_start, rows.row_stop)


@kernel
def add_term(
    sampler: Sampler,
    state: State,
    term_index: int,
    column: FloatArray,
    weight: float,
    out: FloatArray,
) -> None:
    """Add `weight * column` times the basis of a term to `out`."""
    term = sampler.data.terms[term_index]
    response, end_steps = sampler.data.responses[term.response], state.steps[term.last_segment + 1]
    start, stop, power = response.row_start, response.row_stop, term.power
    if power == 0:
        start_steps = state.steps[term.first_segment]
        for i in unsigned_range(start, stop):
            out[i] += weight * column[i] * (start_steps[i] - end_steps[i])
        return
    start_ramps, end_ramps = state.ramps[term.first_segment], state.ramps[term.first_segment + 1]
    if power == 1:
        for i in unsigned_range(start, stop):
            out[i] += weight * column[i] * (1 - end_steps[i]) * (start_ramps[i] - end_ramps[i])
        return
    for i in unsigned_range(start, stop):
        addend = weight * column[i] * (1 - end_steps[i])
        for _ in range(power):
            addend *= start_ramps[i] - end_ramps[i]
        out[i] += addend
