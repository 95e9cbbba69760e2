"""The normal equations of each level's deviations, solved for all levels side by side.

Only the levels of one color are *active* in a move. Each row is attributed to its *owner*: its own
level or, where lags cross levels, the active level that last preceded it.
"""

import math
from typing import Any

from pymcp.backends.native.kernels.density.group_prior import (
    factorize_covariance,
    whiten_deviations,
)
from pymcp.backends.native.kernels.density.lags import has_lags
from pymcp.backends.native.kernels.density.posterior import get_likelihood_scale
from pymcp.backends.native.kernels.density.slots import get_slot_count, is_slot_fixed
from pymcp.backends.native.kernels.model_tables import MU
from pymcp.backends.native.kernels.moves.conditional_approximation import compute_working_gradient
from pymcp.backends.native.kernels.random import draw_normal
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.elementary import log
from pymcp.numerics.linalg import add_scaled, dot_range, fill_range
from pymcp.numerics.numba_compat import call_kernel, inline, kernel, unsigned_range
from pymcp.typing import FloatArray


@inline
def is_active(sampler: Sampler, batch: Any, level: int, color: int) -> bool:
    return sampler.groups.level_colors[batch.grouping, level] == color


@kernel
def add_level_sums(
    sampler: Sampler,
    batch: Any,
    response: int,
    first: FloatArray,
    second: FloatArray,
    weight: float,
    out: FloatArray,
) -> None:
    """Add `weight * first * second` over a response's rows to each row's owner in `out`."""
    rows, owners = sampler.data.responses[response], sampler.scratch.row_owners
    if batch.color_count == 1:
        owners = sampler.groups.row_levels[batch.grouping]
    level, total = owners[rows.row_start], 0.0
    for i in unsigned_range(rows.row_start, rows.row_stop):
        if owners[i] != level:
            out[level] += weight * total
            level, total = owners[i], 0.0
        total += first[i] * second[i]
    out[level] += weight * total


@inline
def _fill_effect_column(
    sampler: Sampler, expansion: State, anchor: State, batch: Any, a: int, color: int
) -> None:
    """Set `scratch.level_design[a]` to the derivative of the predictor in the active deviations."""
    rows, column = sampler.data.responses[batch.response], sampler.scratch.level_design[a]
    value_index = sampler.groups.effects[batch.effect_start + a].value_index
    fill_range(column, 0.0, rows.row_start, rows.row_stop)
    for index in range(rows.term_start, rows.term_stop):
        if sampler.data.terms[index].value_index == value_index:
            source = sampler.data.columns[sampler.data.terms[index].column]
            call_kernel(sampler.kernels.add_term, (sampler, anchor, index, source, 1.0, column))
    levels = sampler.groups.row_levels[batch.grouping]
    for i in range(rows.row_start, rows.row_stop if batch.color_count > 1 else 0):
        column[i] *= is_active(sampler, batch, levels[i], color)
    if batch.predictor == MU and has_lags(sampler):
        call_kernel(
            sampler.kernels.apply_lag_jacobian, (sampler, expansion, batch.response, MU, column)
        )


@inline
def _fill_level_systems(
    sampler: Sampler, expansion: State, anchor: State, batch: Any, color: int
) -> None:
    """Set `scratch.level_systems` to the likelihood's part of each level's normal equations."""
    scratch = sampler.scratch
    rows = sampler.data.responses[batch.response]
    size = batch.effect_count
    design, systems, weighted = scratch.level_design, scratch.level_systems, scratch.weighted_column
    scale = get_likelihood_scale(sampler, expansion, batch.response)
    compute_working_gradient(sampler, expansion, anchor, batch.response, batch.predictor)
    gradients = scratch.working_gradients[batch.predictor]
    curvatures = expansion.curvatures[batch.predictor]
    for a in range(size):
        _fill_effect_column(sampler, expansion, anchor, batch, a, color)
        column = design[a]
        for i in unsigned_range(rows.row_start, rows.row_stop):
            weighted[i] = curvatures[i] * column[i]
        for b in range(a + 1):
            fill_range(systems[a, b], 0.0, 0, batch.level_count)
            add_level_sums(
                sampler, batch, batch.response, weighted, design[b], scale, systems[a, b]
            )
        fill_range(systems[size, a], 0.0, 0, batch.level_count)
        add_level_sums(sampler, batch, batch.response, gradients, column, scale, systems[size, a])


@inline
def _invert_covariance(sampler: Sampler, values: FloatArray, batch_index: int) -> None:
    """Set `scratch.group_precision` to the inverse of a batch's covariance."""
    scratch, size = sampler.scratch, sampler.groups.batches[batch_index].effect_count
    factor = scratch.covariance_factor
    inverse = scratch.inverse_factor
    precision = scratch.group_precision
    factorize_covariance(sampler, values, batch_index)
    for a in range(size):
        for b in range(a + 1):
            entry = 1.0 if a == b else 0.0
            for c in range(b, a):
                entry -= factor[a, c] * inverse[c, b]
            inverse[a, b] = entry / factor[a, a]
    for a in range(size):
        for b in range(size):
            precision[a, b] = 0.0
            for c in range(max(a, b), size):
                precision[a, b] += inverse[c, a] * inverse[c, b]


@kernel
def _subtract_product(
    target: FloatArray, first: FloatArray, second: FloatArray, count: int
) -> None:
    for level in range(count):
        target[level] -= first[level] * second[level]


@kernel
def fit_levels(
    sampler: Sampler,
    expansion: State,
    anchor: State,
    batch_index: int,
    color: int,
    is_reverse: bool,
) -> None:
    """Factorize the distribution of each level's step from the anchor's deviations.

    If `is_reverse`, add the log density of a zero step to `scratch.level_log_ratios`. Otherwise
    subtract the log determinant, which `draw_levels` completes to the log density of its draw.
    """
    batch, scratch = sampler.groups.batches[batch_index], sampler.scratch
    systems = scratch.level_systems
    precision = scratch.group_precision
    log_ratios = scratch.level_log_ratios
    size, count, sign = batch.effect_count, batch.level_count, 1.0 if is_reverse else -1.0
    _fill_level_systems(sampler, expansion, anchor, batch, color)
    _invert_covariance(sampler, anchor.values, batch_index)
    for a in range(size):
        for b in range(size):
            start = sampler.groups.effects[batch.effect_start + b].value_index
            add_scaled(systems[size, a], anchor.values[start : start + count], -precision[a, b])
    for a in range(size + 1):
        for b in range(min(a + 1, size)):
            entries, pivots = systems[a, b], systems[b, b]
            for c in range(b):
                _subtract_product(entries, systems[a, c], systems[b, c], count)
            prior_entry = precision[a, b] if a < size else 0.0
            if a == b:
                for level in range(count):
                    entries[level] = math.sqrt(entries[level] + prior_entry)
                    log_ratios[level] += sign * log(entries[level])
            else:
                for level in range(count):
                    entries[level] = (entries[level] + prior_entry) / pivots[level]
    for a in range(size if is_reverse else 0):
        whitened_means = systems[size, a]
        for level in range(count):
            log_ratios[level] -= 0.5 * whitened_means[level] * whitened_means[level]


@kernel
def draw_levels(sampler: Sampler, batch_index: int, color: int, values: FloatArray) -> None:
    """Add a draw from `fit_levels` to the active deviations in `values`."""
    batch, systems = sampler.groups.batches[batch_index], sampler.scratch.level_systems
    size = batch.effect_count
    count = batch.level_count
    log_ratios = sampler.scratch.level_log_ratios
    for a in range(size - 1, -1, -1):
        steps, pivots = systems[size, a], systems[a, a]
        deviations = values[sampler.groups.effects[batch.effect_start + a].value_index :]
        for b in range(a + 1, size):
            _subtract_product(steps, systems[b, a], systems[size, b], count)
        for level in range(count):
            if is_active(sampler, batch, level, color):
                deviate = draw_normal(sampler)
                log_ratios[level] += 0.5 * deviate * deviate
                steps[level] = (steps[level] + deviate) / pivots[level]
                deviations[level] += steps[level]


@kernel
def add_group_priors(sampler: Sampler, anchor: State, response: int, block: int) -> None:
    """Add the deviations' prior, along `tuning.group_directions`, to a response's slot system."""
    system, size = anchor.systems[response], get_slot_count(sampler, response)
    directions = sampler.scratch.whitened_directions
    deviations = sampler.scratch.whitened_deviations
    first_slot = sampler.coefficients.slot_starts[response]
    for batch_index in range(sampler.groups.predictor_batch_count):
        if sampler.groups.batches[batch_index].response != response:
            continue
        factorize_covariance(sampler, anchor.values, batch_index)
        length = whiten_deviations(sampler, anchor.values, batch_index, deviations)
        for a in range(size):
            direction = sampler.tuning.group_directions[first_slot + a]
            if is_slot_fixed(sampler, block, first_slot + a):
                fill_range(directions[a], 0.0, 0, length)
                continue
            whiten_deviations(sampler, direction, batch_index, directions[a])
            system[size, a] -= dot_range(directions[a], deviations, 0, length)
            for b in range(a + 1):
                system[a, b] += dot_range(directions[a], directions[b], 0, length)
