"""Partition the rows into lanes, and the integrated parameters into local and dense columns.

A lane is a group, or a level of a factor with many levels. A *local* column has its own parameter
in each lane, so its block of the normal equations is diagonal. A *dense* column has one parameter.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.mixed.coefficients import Addend, LinearModel, build_linear_model
from pymcp.backends.native.mixed.eligibility import are_supported_lanes, is_supported_model
from pymcp.model.group_centering import center_group_effects
from pymcp.model.parameters import GroupBlock
from pymcp.model.spec import Model
from pymcp.typing import FloatArray, IntArray

MIN_FACTOR_LEVEL_COUNT = 12  # below this, the general sampler's dense equations are as fast
MAX_LOCAL_COLUMN_COUNT, MAX_DENSE_COLUMN_COUNT = 8, 32
_MIN_PARAMETERS_PER_LOCAL_COLUMN = 4


@dataclass(frozen=True, eq=False)
class Column:
    """A column of the design matrix.

    Attributes:
        value_indices: Into `Model.scalar_names`: one, or one per lane with ABSENT for none.
        precision: That of the prior; 0 for deviations, whose block gives it.
        df: The prior's degrees of freedom; inf for a normal.
    """

    addends: list[Addend]
    value_indices: IntArray
    precision: FloatArray | float = 0.0
    df: float = math.inf

    @property
    def is_deviation(self) -> bool:
        return not np.any(self.precision)


@dataclass(frozen=True, eq=False)
class Layout:
    """A model as the mixed-model sampler sees it.

    Attributes:
        model: With centered deviations.
        lanes: By row.
        columns: The local ones first.
        block_columns: By block: the indices in `columns` of each independent copy of it.
    """

    model: Model
    linear_model: LinearModel
    lanes: IntArray
    lane_count: int
    columns: list[Column]
    local_count: int
    block_columns: list[tuple[GroupBlock, list[range]]]


def _find_support(addends: list[Addend], row_count: int) -> IntArray:
    """Return the rows in which any addend can be nonzero."""
    is_nonzero = np.zeros(row_count, bool)
    for addend in addends:
        is_nonzero |= True if addend.values is None else addend.values != 0
    return np.flatnonzero(is_nonzero)


def _find_factor_lanes(supports: list[IntArray], row_count: int) -> IntArray | None:
    """Return the levels of the longest run of columns with disjoint supports, if it is long."""
    owners, start, longest = np.full(row_count, ABSENT), 0, range(0)
    for index, support in enumerate(supports):
        start = max(start, owners[support].max(initial=ABSENT) + 1)
        owners[support] = index
        longest = max(longest, range(start, index + 1), key=len)
    if len(longest) + 1 < MIN_FACTOR_LEVEL_COUNT:
        return None
    owners[:] = ABSENT
    for index in longest:
        owners[supports[index]] = index
    return np.unique(owners, return_inverse=True)[1]


def _merge_into_local_column(
    model: Model, linear: LinearModel, names: dict[int, str], lane_count: int
) -> Column:
    """Return one column for the departures `names`, by lane, whose terms have the same bases."""
    value_indices, precisions = np.full(lane_count, ABSENT), np.ones(lane_count)
    sums: dict[tuple[int, ...], Addend] = {}
    for lane, name in names.items():
        scale, df = linear.departures[name]
        value_indices[lane], precisions[lane] = model.slices[name].start, scale**-2
        for addend in linear.addends[name]:
            if (key := _get_basis_key(addend)) not in sums:
                sums[key] = addend._replace(weight=1.0, values=np.zeros(len(model.rows)))
            total = sums[key].values
            assert total is not None
            total += addend.weight * (1.0 if addend.values is None else addend.values)
    return Column(list(sums.values()), value_indices, precisions, df)


def _get_basis_key(addend: Addend) -> tuple[int, ...]:
    term = addend.term
    return addend.response_index, term.first_segment, term.last_segment, term.power


def _partition_departures(
    model: Model, linear: LinearModel, supports: dict[str, IntArray], lanes: IntArray
) -> tuple[list[Column], list[Column]]:
    """Return the local and the dense columns of the departures."""
    candidates = defaultdict[tuple, list[dict[int, str]]](list)
    for name, support in supports.items():
        if len(support) and np.all(lanes[support] == (lane := int(lanes[support[0]]))):
            bases = frozenset(map(_get_basis_key, linear.addends[name]))
            alike = candidates[bases, linear.departures[name][1]]
            if all(lane in names for names in alike):
                alike.append({})
            next(names for names in alike if lane not in names)[lane] = name
    merged = [
        names
        for alike in candidates.values()
        for names in alike
        if len(names) >= _MIN_PARAMETERS_PER_LOCAL_COLUMN
    ]
    local_names = {name for names in merged for name in names.values()}
    dense = [
        Column(linear.addends[name], np.array([model.slices[name].start]), scale**-2, df)
        for name, (scale, df) in linear.departures.items()
        if name not in local_names
    ]
    lane_count = int(lanes.max()) + 1
    return [_merge_into_local_column(model, linear, names, lane_count) for names in merged], dense


def _build_level_columns(
    model: Model, linear: LinearModel, block: GroupBlock, level: int
) -> list[Column]:
    """Return dense columns for one level of a grouping other than the lanes."""
    indicator = 1.0 * (model.rows.groups[block.group_col] == level)
    return [
        Column(
            [
                a._replace(values=indicator if a.values is None else indicator * a.values)
                for a in linear.addends[name]
            ],
            np.array([model.slices[name].start + level]),
        )
        for name in block.deviations
    ]


def build_layout(model: Model) -> Layout | None:
    """Return the layout, or None if the model is for the general sampler."""
    has_groups = bool(model.blocks or model.cp_group_col)
    if not (has_groups or len(model.parameters) >= MIN_FACTOR_LEVEL_COUNT):
        return None
    if not is_supported_model(model):
        return None
    model = center_group_effects(model)
    linear, row_count = build_linear_model(model), len(model.rows)
    supports = {
        parameter.name: _find_support(linear.addends[parameter.name], row_count)
        for parameter in model.parameters
        if parameter.name in linear.departures
    }
    group_col = model.cp_group_col or max(
        (block.group_col for block in model.blocks),
        key=lambda name: len(model.levels[name]),
        default=None,
    )
    if group_col is None:
        lanes = _find_factor_lanes(list(supports.values()), row_count)
    else:
        lanes = model.rows.groups[group_col].astype(np.int64)
    if lanes is None or not are_supported_lanes(model, lanes):
        return None

    lane_count = int(lanes.max()) + 1
    columns, dense_columns = _partition_departures(model, linear, supports, lanes)
    other_blocks = [block for block in model.blocks if block.group_col != group_col]
    dense_count = len(dense_columns)
    dense_count += sum(len(b.deviations) * len(model.levels[b.group_col]) for b in other_blocks)
    block_columns = []
    for block in model.blocks:
        if block.group_col == group_col:
            block_columns.append((block, [range(len(columns), len(columns) + len(block.sds))]))
            columns += [
                Column(linear.addends[name], model.slices[name].start + np.arange(lane_count))
                for name in block.deviations
            ]
    local_count = len(columns)
    if local_count > MAX_LOCAL_COLUMN_COUNT or dense_count > MAX_DENSE_COLUMN_COUNT:
        return None
    for block in other_blocks:
        block_columns.append((block, copies := []))
        for level in range(len(model.levels[block.group_col])):
            copies.append(range(len(columns), len(columns) + len(block.sds)))
            columns += _build_level_columns(model, linear, block, level)
    columns += dense_columns
    return Layout(model, linear, lanes, lane_count, columns, local_count, block_columns)
