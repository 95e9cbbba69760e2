"""Directions in which the group deviations compensate a step of a population coefficient.

With the deviations fixed, such a coefficient can hardly move. Along these directions it moves as
if they were integrated out. Any fixed direction leaves the draws exact.
"""

import numpy as np

from pymcp.backends.native.encoding.plan import SamplingPlan
from pymcp.backends.native.kernels.records import ABSENT, IndexArray
from pymcp.model.draws import split_by_parameter
from pymcp.model.linear_predictor import SegmentBasis
from pymcp.typing import FloatArray

_BACKFITTING_PASS_COUNT = 15


def _compute_columns(
    plan: SamplingPlan, response: int, values: FloatArray
) -> dict[int, FloatArray]:
    """Return what each coefficient or vector of deviations multiplies, by its value index."""
    model, columns = plan.model, dict[int, FloatArray]()
    rows = plan.layout.rows.take_rows(plan.layout.response_slices[response])
    basis = SegmentBasis(model, rows, split_by_parameter(model, values[None, :]))
    for term in model.responses[response].terms:
        index = model.slices[term.parameter].start
        column = np.broadcast_to(basis.compute_column(term)[:, 0], len(rows))
        columns[index] = columns.get(index, 0.0) + column
    return columns


def _sum_products_by_level(
    left: FloatArray, right: FloatArray, levels: IndexArray, level_count: int
) -> FloatArray:
    """Return the cross-products of two sets of columns, as levels by `left` by `right`."""
    sums = [[np.bincount(levels, a * b, level_count) for b in right] for a in left]
    return np.array(sums).reshape(len(left), len(right), level_count).transpose(2, 0, 1)


def _fit_response_directions(
    plan: SamplingPlan, response: int, values: FloatArray, curvatures: FloatArray, out: FloatArray
) -> None:
    groups = plan.tables.groups
    coefficients = plan.tables.coefficients
    rows = plan.layout.response_slices[response]
    own_slots = slice(*coefficients.slot_starts[response : response + 2])
    directions = plan.analysis.directions[own_slots]
    predictors = coefficients.slots["predictor"][own_slots]
    columns, out = _compute_columns(plan, response, values), out[own_slots]
    residuals = np.zeros((len(directions), rows.stop - rows.start))
    for index, column in columns.items():
        for slot in np.flatnonzero(directions[:, index]):
            residuals[slot] += directions[slot, index] * column
    batches = groups.batches[groups.batches["response"] == response]
    are_crossed = len(set(batches["predictor"])) < len(batches)
    for batch in [*batches] * (_BACKFITTING_PASS_COUNT if are_crossed else 1):
        size, level_count = batch["effect_count"], batch["level_count"]
        members = slice(batch["effect_start"], batch["effect_start"] + size)
        effects = groups.effects[members]
        correlation_indices = groups.correlation_indices[members, :size]
        levels = groups.row_levels[batch["grouping"], rows]
        slots = np.flatnonzero(predictors == batch["predictor"])
        # Working in units of each SD keeps the equations well scaled.
        sds = values[effects["sd_index"]]
        design = np.array([columns[index] for index in effects["value_index"]]) * sds[:, None]
        correlations = np.where(correlation_indices == ABSENT, 0.0, values[correlation_indices])
        precision = np.linalg.inv(correlations + correlations.T + np.eye(size))
        targets = np.ix_(slots, (effects["value_index"] + np.arange(level_count)[:, None]).ravel())
        previous = (out[targets].reshape(len(slots), level_count, size) / sds).transpose(1, 2, 0)
        weighted = design * curvatures[batch["predictor"], rows]
        change = np.linalg.solve(
            _sum_products_by_level(weighted, design, levels, level_count) + precision,
            -_sum_products_by_level(weighted, residuals[slots], levels, level_count)
            - precision @ previous,
        )
        residuals[slots] += np.einsum("ai,ias->si", design, change[levels])
        out[targets] += (change.transpose(2, 0, 1) * sds).reshape(len(slots), level_count * size)


def fit_group_directions(
    plan: SamplingPlan, values: FloatArray, curvatures: FloatArray
) -> FloatArray:
    """Return `Tuning.group_directions`, from typical values and a state's tempered curvatures."""
    data, directions = plan.tables.data, np.zeros(plan.analysis.directions.shape)
    for response, block in enumerate(data.scale_blocks):
        variance = values[block["value_index"]] ** 2 if data.is_sigma_factored else 1.0
        _fit_response_directions(plan, response, values, curvatures / variance, directions)
    return directions
