"""The effect of a change point: the expected response against its counterfactual."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from pymcp.results.prediction.chunks import Chunk, iterate_chunks, summarize_rows
from pymcp.results.prediction.evaluation import Prediction, build_table, check_draws_size
from pymcp.results.prediction.grid import read_column_names
from pymcp.results.prediction.inputs import (
    GroupEffects,
    NewGroups,
    PredictionInputs,
    count_change_points_before,
)
from pymcp.results.state import FitState
from pymcp.typing import FloatArray, IntArray, Seed
from pymcp.validation import check_choice, check_name, check_width


def estimate_effect(
    fit: FitState,
    change_point: str,
    newdata: Any = None,
    *,
    type: Literal["difference", "ratio"] = "difference",
    aggregate: Literal["rows", "cumulative", "total"] = "rows",
    by: str | Sequence[str] | None = None,
    summary: bool = True,
    width: float = 0.95,
    rate: bool = False,
    prior: bool = False,
    ndraws: int | None = None,
    group_effects: GroupEffects = True,
    new_groups: NewGroups = "error",
    seed: Seed = None,
) -> pd.DataFrame | FloatArray:
    """Compare the expected response with `fitted(without=change_point)`, draw by draw.

    Both are at the rows' own covariates and offsets, and without lags.

    Args:
        change_point: The first change point that the counterfactual lacks, such as "cp_1".
        newdata: A data frame or a dict of columns; None for the fitted rows.
        type: "difference" subtracts the counterfactual, and "ratio" divides by it.
        aggregate: "rows" gives each row's effect. "cumulative" sums over the rows up to each
            row's x. "total" sums over the rows that lie after the change point in each draw.
            An aggregated ratio is the ratio of the sums after the change point, or 1 before it.
        by: Columns within whose levels to aggregate.
        summary: As in `fitted`.
        width: As in `fitted`.
        rate: As in `fitted`.
        prior: As in `fitted`.
        ndraws: As in `fitted`.
        group_effects: As in `fitted`.
        new_groups: As in `fitted`.
        seed: As in `fitted`.

    Returns:
        A table or an array of draws by rows, as `fitted` does. For "total" it has one row for
        each level of `by`.

    Example:
        fit.estimate_effect("cp_1", type="ratio", aggregate="total")
    """
    check_name("change point", change_point, [point.name for point in fit.model.change_points])
    check_choice("type", type, ("difference", "ratio"))
    check_choice("aggregate", aggregate, ("rows", "cumulative", "total"))
    check_choice("summary", summary, (True, False))
    check_choice("rate", rate, (False, True))
    width = check_width(width)
    prediction = Prediction(
        fit,
        newdata,
        fit.model.family.mean_dpars,
        additions=[] if rate else ["trials"],
        prior=prior,
        ndraws=ndraws,
        group_effects=group_effects,
        new_groups=new_groups,
        arma=False,
        seed=seed,
    )
    inputs = prediction.inputs
    by_cols = read_column_names(inputs.frame, by)
    effect = _Effect(change_point, type == "ratio", rate)
    if aggregate == "rows":
        return prediction.compute_result(
            lambda chunk, _: effect.compute_rows(chunk), summary, width
        )

    levels: np.ndarray = np.zeros(len(inputs.rows), np.int64)
    if by_cols:
        keys = inputs.frame[by_cols].reset_index(drop=True)
        levels = keys.groupby(by_cols, observed=True, dropna=False).ngroup().to_numpy()
    is_total = aggregate == "total"
    order = np.lexsort((inputs.rows.x, levels))
    # Rows that share a level and an x also share a cumulative sum.
    sum_keys = np.column_stack([levels] if is_total else [levels, inputs.rows.x])
    ends_sum = np.diff(sum_keys[order], axis=0, append=np.nan).any(axis=1)
    frame, sum_indices = inputs.frame, (np.cumsum(ends_sum) - ends_sum)[np.argsort(order)]
    if is_total:
        frame = frame[by_cols].iloc[order[ends_sum]].reset_index(drop=True)
        sum_indices = np.arange(len(frame))
    if not summary:
        check_draws_size(len(frame) * len(inputs.model.responses), inputs.draw_count)

    results = []
    for view in inputs.split_responses():
        sums = effect.iterate_sums(view, prediction.dpars, order, levels, ends_sum, is_total)
        parts = [summarize_rows(chunk, draws, width) if summary else draws for chunk, draws in sums]
        results.append(np.concatenate(parts)[sum_indices])
    stacked = np.concatenate(results)
    return build_table(inputs.model, frame, stacked) if summary else stacked.T


class _Effect:
    def __init__(self, change_point: str, is_ratio: bool, rate: bool) -> None:
        self._change_point, self._is_ratio, self._rate = change_point, is_ratio, rate

    def compute_rows(self, chunk: Chunk) -> FloatArray:
        factual, counterfactual = self._compute_means(chunk)
        return factual / counterfactual if self._is_ratio else factual - counterfactual

    def iterate_sums(
        self,
        inputs: PredictionInputs,
        dpars: Collection[str],
        order: IntArray,
        levels: IntArray,
        ends_sum: np.ndarray,
        is_total: bool,
    ) -> Iterator[tuple[Chunk, FloatArray]]:
        """Accumulate along `order` within each level, and yield the draws wherever `ends_sum`."""
        running_sums = np.zeros((1 + self._is_ratio, inputs.draw_count))
        current_level, start = -1, 0
        for chunk in iterate_chunks(inputs, order, dpars):
            addends = list(map(chunk.materialize, self._compute_addends(chunk, is_total)))
            is_output = ends_sum[start : start + len(chunk.indices)]
            sums = np.empty((len(addends), is_output.sum(), inputs.draw_count))
            start, output_index = start + len(is_output), 0
            for row, level in enumerate(levels[chunk.indices].tolist()):
                if level != current_level:
                    current_level, running_sums[:] = level, 0.0
                for running_sum, addend in zip(running_sums, addends, strict=True):
                    running_sum += addend[row]
                if is_output[row]:
                    sums[:, output_index] = running_sums
                    output_index += 1
            if self._is_ratio:  # without a row after the change point, both sums are zero
                yield chunk, np.where(sums.any(axis=0), sums[0] / sums[1], 1.0)
            else:
                yield chunk, sums[0]

    def _compute_means(self, chunk: Chunk) -> tuple[FloatArray, FloatArray]:
        counterfactual = replace(chunk, inputs=replace(chunk.inputs, without=self._change_point))
        return chunk.compute_mean(rate=self._rate), counterfactual.compute_mean(rate=self._rate)

    def _compute_addends(self, chunk: Chunk, is_total: bool) -> list[FloatArray]:
        addends = [*self._compute_means(chunk)] if self._is_ratio else [self.compute_rows(chunk)]
        if not (self._is_ratio or is_total):
            return addends
        index = count_change_points_before(chunk.inputs.model, self._change_point)
        is_after = chunk.rows.x[:, None] >= chunk.locations[index]
        return [addend * is_after for addend in addends]
