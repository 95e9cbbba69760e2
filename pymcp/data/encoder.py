"""Convert a frame to `ModelData`."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pymcp.data.frames import convert_to_frame, read_numbers
from pymcp.data.responses import compute_weight_scale, read_addition, read_response
from pymcp.data.time_axis import Axis
from pymcp.data.variables import Column, EncodingState, VariableEvaluator, check_cell_count
from pymcp.errors import McpError
from pymcp.families.additions import ADDITIONS
from pymcp.families.base import Family
from pymcp.model.data import ModelData
from pymcp.syntax.ast import Node
from pymcp.typing import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Encoder:
    """Which columns a model reads, and how.

    Attributes:
        addition_cols: By key of `ADDITIONS`.
        scale_weights: The `scale` argument of `weights()`.
        par_x: The column of x, which `x_axis` may transform.
        offsets: Each sum is a further column of `ModelData`, after `columns`.
    """

    family: Family
    response_cols: tuple[str, ...]
    addition_cols: Mapping[str, str]
    scale_weights: bool | None
    par_x: str | None
    series_col: str | None
    group_cols: tuple[str, ...]
    columns: tuple[Column, ...]
    offsets: tuple[tuple[Node, ...], ...]
    coding: EncodingState
    x_axis: Axis = field(default_factory=Axis)

    def encode(
        self, evaluator: VariableEvaluator, optional: Collection[str] = (), response: bool = True
    ) -> ModelData:
        """Encode the frame of `evaluator`, which may lack the responses and `optional` columns."""
        row_count, present = len(evaluator), evaluator.frame.columns
        check_cell_count(row_count, len(self.columns))
        absent = {column for column in optional if column not in present}

        def uses_absent_column(*variables: Node) -> bool:
            return bool(absent) and any(
                absent.intersection(evaluator.find_columns(variable)) for variable in variables
            )

        def read_codes(column: str | None) -> IntArray:
            if column is None or column in absent:
                return np.zeros(row_count, np.int64)
            return evaluator.read_codes(column)[0]

        def evaluate_column(column: Column) -> FloatArray:
            if uses_absent_column(*(part.variable for part in column)):
                return np.full(row_count, np.nan)
            return evaluator.evaluate_column(column)

        def evaluate_offset(nodes: tuple[Node, ...]) -> FloatArray:
            if uses_absent_column(*nodes):
                return np.full(row_count, np.nan)
            for node in nodes:
                if evaluator.evaluate(node).ndim > 1:
                    raise node.create_error("An offset must be one number per row.")
            return sum(map(evaluator.evaluate, nodes), np.zeros(row_count))

        x = np.zeros(row_count)
        if self.par_x is not None and self.par_x not in absent:
            x = evaluator.read_numbers(self.par_x)
            if self.x_axis.transform:
                x = read_numbers(evaluator.get_series(self.par_x), self.x_axis)
        additions = self._read_additions(evaluator, absent)
        responses = np.full((len(self.response_cols), row_count), np.nan)
        if response and self.addition_cols.get("trials") not in absent:
            for index, column in enumerate(self.response_cols):
                if column in present:
                    responses[index] = read_response(evaluator, column, self.family, additions)
        columns = (*map(evaluate_column, self.columns), *map(evaluate_offset, self.offsets))
        groups = {column: read_codes(column) for column in self.group_cols}
        return ModelData(x, responses, additions, columns, groups, read_codes(self.series_col))

    def convert_newdata(self, newdata: Any) -> pd.DataFrame:
        """Return `newdata` as a frame, with text parsed where the fitted columns were numeric."""
        evaluator = VariableEvaluator(convert_to_frame(newdata), self.coding.copy())
        for column in evaluator.frame.columns.intersection(list(self.coding.axes)):
            evaluator.parse_text(column)
        for column in evaluator.frame.columns.intersection(list(self.response_cols)):
            with suppress(McpError):  # `encode` raises it if the responses are used
                evaluator.parse_text(column)
        return evaluator.frame

    def _read_additions(
        self, evaluator: VariableEvaluator, absent: Collection[str]
    ) -> dict[str, FloatArray]:
        additions = {
            name: read_addition(evaluator, name, column)
            for name, column in self.addition_cols.items()
            if column in evaluator.frame.columns
            or (ADDITIONS[name].affects_predictions and column not in absent)
        }
        if "weights" in additions:
            coding = evaluator.coding
            if coding.weight_scale is None:
                scale = False if coding.saved_format == 1 else self.scale_weights
                coding.weight_scale = compute_weight_scale(
                    additions["weights"], self.addition_cols["weights"], scale, self.family
                )
            additions["weights"] = additions["weights"] / coding.weight_scale
        return additions
