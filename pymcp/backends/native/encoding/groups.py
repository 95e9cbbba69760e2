"""A model's group effects as tables."""

from itertools import combinations, count

import numpy as np

from pymcp.backends.native.encoding.data import get_predictor_indices
from pymcp.backends.native.encoding.prior_tables import get_value_index
from pymcp.backends.native.encoding.row_layout import RowLayout
from pymcp.backends.native.kernels import model_tables as tables
from pymcp.backends.native.kernels.records import ABSENT, create_record
from pymcp.model.parameters import Distribution, GroupBlock
from pymcp.model.spec import Model
from pymcp.model.structure import ModelStructure
from pymcp.typing import IntArray


def color_levels(data: tables.Data, levels: IntArray, level_count: int) -> IntArray:
    """Color the levels so that no row's likelihood depends on two levels of one color."""
    colors, edges = np.zeros(level_count, np.int64), [np.zeros(0, np.int64)]
    for lag in range(1, max(data.ar_order, data.ma_order) + 1):
        later, earlier = levels[lag:], levels[:-lag]
        is_coupled = (data.series_indices[lag:] >= lag) & (later != earlier)
        edges.append(
            (np.maximum(later, earlier) * level_count + np.minimum(later, earlier))[is_coupled]
        )
    larger, smaller = np.divmod(np.unique(np.concatenate(edges)), level_count)
    if not len(larger):
        return colors
    if data.ma_order:  # the effect of a row never ends
        return np.arange(level_count)
    starts = np.searchsorted(larger, np.arange(level_count + 1))
    for level in range(level_count):
        used_colors = set(colors[smaller[starts[level] : starts[level + 1]]].tolist())
        colors[level] = next(color for color in count() if color not in used_colors)
    return colors


class _GroupTableBuilder:
    def __init__(self, model: Model, level_colors: IntArray) -> None:
        self._model, self._level_colors = model, level_colors
        self.effects: list[tuple] = []
        self.batches: list[tuple] = []
        self.hyperparameters: list[tuple] = []
        self.correlation_indices: dict[tuple[int, int], int] = {}
        self._batch_start = 0

    def _add_hyperparameter(self, value_index: int, is_sd: bool) -> None:
        self.hyperparameters.append(
            create_record(
                tables.HYPERPARAMETER, value_index=value_index, batch=len(self.batches), is_sd=is_sd
            )
        )

    def add_effect(self, deviation: str, sd: str, lkj_shape: float = 1.0) -> None:
        sd_index = get_value_index(self._model, sd)
        value_index = get_value_index(self._model, deviation)
        self.effects.append(
            create_record(
                tables.EFFECT, value_index=value_index, sd_index=sd_index, lkj_shape=lkj_shape
            )
        )
        if isinstance(self._model.parameter[sd].prior, Distribution):
            self._add_hyperparameter(sd_index, is_sd=True)

    def add_block(self, block: GroupBlock) -> None:
        pairs = combinations(range(len(self.effects), len(self.effects) + len(block.sds)), 2)
        for index, (earlier, later) in enumerate(
            pairs, get_value_index(self._model, block.correlation)
        ):
            self.correlation_indices[later, earlier - self._batch_start] = index
            self._add_hyperparameter(index, is_sd=False)
        for deviation, sd in zip(block.deviations, block.sds, strict=True):
            self.add_effect(deviation, sd, block.lkj_shape)

    def finish_batch(
        self,
        group_col: str,
        response: int = tables.ALL_RESPONSES,
        predictor: int = ABSENT,
        change_point: int = ABSENT,
        is_conjugate: bool = False,
    ) -> None:
        grouping = list(self._model.levels).index(group_col)
        self.batches.append(
            create_record(
                tables.BATCH,
                effect_start=self._batch_start,
                effect_count=len(self.effects) - self._batch_start,
                level_count=len(self._model.levels[group_col]),
                color_count=self._level_colors[grouping].max() + 1,
                grouping=grouping,
                response=response,
                predictor=predictor,
                change_point=change_point,
                is_conjugate=is_conjugate,
            )
        )
        self._batch_start = len(self.effects)


def encode_groups(
    model: Model, structure: ModelStructure, layout: RowLayout, data: tables.Data
) -> tables.Groups:
    row_levels = np.zeros((len(model.levels), len(layout)), np.uint32)
    level_colors = np.zeros(
        (len(model.levels), max(map(len, model.levels.values()), default=0)), np.int64
    )
    for grouping, (group_col, labels) in enumerate(model.levels.items()):
        row_levels[grouping] = levels = layout.rows.groups[group_col]
        level_colors[grouping, : len(labels)] = color_levels(data, levels, len(labels))
    builder, predictors = _GroupTableBuilder(model, level_colors), get_predictor_indices(model)
    for index, response in enumerate(model.responses):
        for dpar, group_col in dict.fromkeys(
            (block.dpar, block.group_col) for block in response.blocks
        ):
            for block in response.blocks:
                if (block.dpar, block.group_col) == (dpar, group_col):
                    builder.add_block(block)
            is_conjugate = dpar == "mu" and structure.is_conditionally_gaussian
            builder.finish_batch(group_col, index, predictors[dpar], is_conjugate=is_conjugate)
    predictor_batch_count = len(builder.batches)
    for point in model.change_points:
        if point.deviation and point.sd and point.group_col:
            builder.add_effect(point.deviation, point.sd)
            builder.finish_batch(point.group_col, change_point=point.index)
    correlation_indices = np.full((len(builder.effects),) * 2, ABSENT)
    for position, value_index in builder.correlation_indices.items():
        correlation_indices[position] = value_index
    return tables.Groups(
        row_levels=row_levels,
        level_colors=level_colors,
        effects=np.array(builder.effects, tables.EFFECT),
        correlation_indices=correlation_indices,
        batches=np.array(builder.batches, tables.BATCH),
        predictor_batch_count=predictor_batch_count,
        hyperparameters=np.array(builder.hyperparameters, tables.HYPERPARAMETER),
    )
