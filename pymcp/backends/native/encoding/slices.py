"""The directions along which slice sampling moves."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from pymcp.backends.native.encoding.coefficient_analysis import CoefficientAnalysis
from pymcp.backends.native.encoding.coefficients import EntryList, get_response_index, list_nonzeros
from pymcp.backends.native.encoding.prior_tables import get_value_index
from pymcp.backends.native.kernels import model_tables as tables
from pymcp.backends.native.kernels.model_tables import (
    ALL_RESPONSES,
    ARCHIVE_SLICE,
    LINEAR_SLICE,
    LOG_SLICE,
    STALE_NOTHING,
    STALE_PREDICTORS,
    STALE_ROWS,
)
from pymcp.backends.native.kernels.records import ABSENT, RecordArray, create_record
from pymcp.model.parameters import Distribution, Parameter
from pymcp.model.spec import Model
from pymcp.typing import FloatArray, IntArray


class SliceCondition(Enum):
    """When a direction is sliced."""

    ALWAYS = auto()
    AFTER_ANNEALING = auto()
    WHEN_COEFFICIENT_MOVES_FAIL = auto()
    WHEN_ARCHIVED_AND_COEFFICIENT_MOVES_FAIL = auto()
    WHEN_SIGMA_MOVES_FAIL = auto()
    WHEN_LEVELS_ARE_SEPARATED = auto()


@dataclass(frozen=True)
class SliceDirection:
    """A `SLICE_DIRECTION` before encoding. `entries` are (value index, weight) pairs."""

    condition: SliceCondition
    entries: list[tuple[int, float]]
    initial_width: float
    kind: int = LINEAR_SLICE
    staleness: int = STALE_PREDICTORS
    response: int = ALL_RESPONSES
    value_index: int = ABSENT
    prior_index: int = ABSENT


def _build_location_direction(
    model: Model, parameter: Parameter, record: np.void, is_root: bool
) -> SliceDirection:
    """With groups, the deviations compensate, so that the groups' mean locations stay."""
    index = int(record["value_index"])
    point = model.change_points[(parameter.change_point or 0) - 1]
    entries, width = [(index, 1.0)], 2 * float(record["scale"]) / model.segment_count
    fallback = SliceCondition.WHEN_COEFFICIENT_MOVES_FAIL
    if parameter.is_positive:
        return SliceDirection(fallback, entries, 2.0, LOG_SLICE, value_index=index)
    if record["intercept_index"] != ABSENT:
        entries.append((int(record["intercept_index"]), -float(record["covariate_mean"])))
    if point.deviation is None or point.group_col is None:
        return SliceDirection(fallback, entries, width, value_index=index)
    column = next(term.column for term in point.terms if term.parameter == parameter.name)
    levels = model.rows.groups[point.group_col]
    shifts = (
        np.ones(len(levels))
        if column is None
        else model.rows.columns[column] - record["covariate_mean"]
    )
    level_shifts = np.zeros(len(model.levels[point.group_col]))
    level_shifts[levels] = shifts
    keeps_locations = np.array_equal(level_shifts[levels], shifts)
    if not keeps_locations:
        level_shifts = np.bincount(levels, shifts) / np.bincount(levels).clip(1)
    entries += enumerate((-level_shifts).tolist(), get_value_index(model, point.deviation))
    staleness = STALE_NOTHING if keeps_locations and not is_root else STALE_PREDICTORS
    return SliceDirection(
        SliceCondition.AFTER_ANNEALING, entries, width, staleness=staleness, value_index=index
    )


def _build_scalar_direction(
    model: Model, parameter: Parameter, data: tables.Data, is_root: bool, prior_index: int
) -> SliceDirection:
    index = get_value_index(model, parameter.name)
    condition, staleness = SliceCondition.ALWAYS, STALE_PREDICTORS
    if parameter.role == "group_sd":
        staleness = STALE_NOTHING
        if parameter.change_point:
            condition = SliceCondition.AFTER_ANNEALING
    elif parameter.dpar == "sigma" and data.is_sigma_factored:
        staleness = STALE_NOTHING
        if parameter.is_constant_dpar and not is_root:
            condition = SliceCondition.WHEN_SIGMA_MOVES_FAIL
    elif parameter.is_constant_dpar:
        staleness = STALE_ROWS
    return SliceDirection(
        condition,
        [(index, 1.0)],
        initial_width=2.0 if parameter.is_positive else 1.0,
        kind=LOG_SLICE if parameter.is_positive else LINEAR_SLICE,
        staleness=STALE_PREDICTORS if is_root else staleness,
        response=ALL_RESPONSES if is_root else get_response_index(model, parameter),
        value_index=index,
        prior_index=prior_index,
    )


def build_slice_directions(
    model: Model,
    data: tables.Data,
    analysis: CoefficientAnalysis,
    location_parameters: RecordArray,
    leaf_priors: dict[str, int],
    archived_indices: IntArray,
    uses_prefix_sums: bool,
) -> list[SliceDirection]:
    directions = [
        SliceDirection(
            SliceCondition.WHEN_COEFFICIENT_MOVES_FAIL,
            list_nonzeros(direction),
            slot.scale,
            # The products from prefix sums depend on the locations alone.
            staleness=STALE_ROWS if uses_prefix_sums else STALE_PREDICTORS,
            response=get_response_index(model, slot.parameter),
        )
        for slot, direction in zip(analysis.slots, analysis.directions, strict=True)
    ]
    entries = [(index, 0.0) for index in archived_indices.tolist()]
    condition = SliceCondition.WHEN_ARCHIVED_AND_COEFFICIENT_MOVES_FAIL
    directions.append(SliceDirection(condition, entries, 3.0, ARCHIVE_SLICE))
    slot_names = {slot.parameter.name for slot in analysis.slots}
    location_records = {int(record["value_index"]): record for record in location_parameters}
    for parameter in model.parameters:
        indices, is_root = model.slices[parameter.name], parameter.name in analysis.derivation_roots
        if parameter.role == "correlation":
            directions += [
                SliceDirection(
                    SliceCondition.ALWAYS,
                    [(index, 1.0)],
                    1.0,
                    staleness=STALE_NOTHING,
                    value_index=index,
                )
                for index in range(indices.start, indices.stop)
            ]
        elif indices.start in location_records:
            directions.append(
                _build_location_direction(
                    model, parameter, location_records[indices.start], is_root
                )
            )
        elif isinstance(parameter.prior, Distribution) and parameter.name not in slot_names:
            prior_index = leaf_priors.get(parameter.name, ABSENT)
            directions.append(_build_scalar_direction(model, parameter, data, is_root, prior_index))
    return directions


def build_baseline_directions(
    model: Model, analysis: CoefficientAnalysis, slots: RecordArray
) -> list[SliceDirection]:
    """Return directions that move a factor's baseline level alone: its contrasts compensate.

    When the levels move one by one, the dense slot that they are contrasts to could hardly move.
    """
    if not slots["is_sparse"].any():
        return []
    terms = {term.parameter: term for term in reversed(model.terms)}
    contrasts: dict[tuple, FloatArray] = {}
    baselines: dict[tuple, int] = {}
    for index, slot in enumerate(analysis.slots):
        term = terms[slot.parameter.name]
        key = slot.parameter.response, term.dpar, term.first_segment, term.power
        if slots[index]["is_sparse"]:
            contrasts[key] = contrasts.get(key, 0.0) + analysis.directions[index]
        elif term.column is None:
            baselines[key] = index
    return [
        SliceDirection(
            SliceCondition.WHEN_LEVELS_ARE_SEPARATED,
            list_nonzeros(analysis.directions[index] - contrasts[key]),
            analysis.slots[index].scale,
            response=int(slots[index]["response"]),
        )
        for key, index in baselines.items()
        if key in contrasts
    ]


def encode_slices(directions: list[SliceDirection]) -> tables.Slices:
    entries, records = EntryList(), []
    for direction in directions:
        start, stop = entries.append_pairs(direction.entries)
        records.append(
            create_record(
                tables.SLICE_DIRECTION,
                kind=direction.kind,
                value_index=direction.value_index,
                entry_start=start,
                entry_stop=stop,
                staleness=direction.staleness,
                response=direction.response,
                prior_index=direction.prior_index,
            )
        )
    return tables.Slices(np.array(records, tables.SLICE_DIRECTION), entries.build_array())
