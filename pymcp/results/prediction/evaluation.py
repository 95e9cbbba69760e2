"""Evaluate a function of each row's distribution, for all rows and responses."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from pymcp.errors import McpError, format_list, warn
from pymcp.model.data import ModelData
from pymcp.model.spec import Model
from pymcp.results.prediction.arma import ArmaMode, iterate_arma_chunks
from pymcp.results.prediction.chunks import (
    Chunk,
    ChunkFunction,
    fill_from_chunks,
    iterate_chunks,
    should_defer,
    summarize_rows,
)
from pymcp.results.prediction.inputs import GroupEffects, NewGroups, PredictionInputs, build_inputs
from pymcp.results.state import FitState
from pymcp.results.summary.intervals import STATISTICS
from pymcp.runtime import create_generator
from pymcp.typing import FloatArray, IntArray, Seed
from pymcp.validation import check_array_size, check_choice, check_width


class Prediction:
    """Prediction inputs with the options of one call. Results are stacked response by response."""

    def __init__(
        self,
        fit: FitState,
        newdata: Any,
        dpars: Collection[str],
        *,
        additions: Collection[str] | None = None,
        requires_response: bool = False,
        is_random: bool = False,
        without: str | None = None,
        prior: bool = False,
        ndraws: int | None = None,
        group_effects: GroupEffects = True,
        new_groups: NewGroups = "error",
        arma: ArmaMode = True,
        seed: Seed = None,
    ) -> None:
        """Encode `newdata`. The options from `without` on are those of `fitted`.

        Args:
            dpars: The dpars that the evaluated function reads.
            additions: The response additions that it reads; None for all.
            requires_response: Whether it reads the response.
            is_random: Whether it draws random numbers, so that equal rows have different results.
        """
        model, encoder = fit.model, fit.compiled.encoder
        check_choice("arma", arma, (True, False, "replicate"))
        self._arma = arma if model.arma and "mu" in dpars else False
        self.dpars = model.dpars if self._arma else dpars
        self._rng, self._thread_count = create_generator(seed), fit.thread_count
        self._requires_response, self._is_random = requires_response, is_random
        unused = [] if self._arma else [encoder.series_col]
        if additions is not None and not self._arma:
            unused += [c for name, c in encoder.addition_cols.items() if name not in additions]
        is_conditional = bool(self._arma) and self._arma != "replicate" and not is_random
        self.inputs = build_inputs(
            fit,
            newdata,
            prior=prior,
            ndraws=ndraws,
            group_effects=group_effects,
            new_groups=new_groups,
            rng=self._rng,
            dpars=self.dpars,
            unused=unused,
            reads_response=requires_response or is_conditional,
            without=without,
        )
        self.is_observed = ~np.isnan(self.inputs.rows.responses.ravel())
        if requires_response and not self.is_observed.any():
            columns = format_list(repr(response.name) for response in model.responses)
            raise McpError(f"This method requires observed responses in the column {columns}.")

    def reduce(self, compute: ChunkFunction, column_count: int) -> FloatArray:
        """Return `column_count` values for each row of each response."""
        views = self.inputs.split_responses()
        output = np.empty((len(views), len(self.inputs.rows), column_count))
        clipped = [self._fill(*pair, compute) for pair in zip(output, views, strict=True)]
        if any(clipped):
            warn(
                "In some draws the identity link puts the mean outside the family's range, so "
                "it was clipped to that range. The family's default link avoids this."
            )
        return output.reshape(-1, column_count)

    def compute_draws(self, compute: ChunkFunction) -> FloatArray:
        """Return an array of draws by rows."""
        check_draws_size(len(self.is_observed), self.inputs.draw_count)
        return self.reduce(compute, self.inputs.draw_count).T

    def compute_result(self, compute: ChunkFunction, summary: bool, width: float) -> Any:
        """Return the table of summaries or, without `summary`, the draws."""
        width = check_width(width)
        check_choice("summary", summary, (True, False))
        if not summary:
            return self.compute_draws(compute)

        def summarize_chunk(chunk: Chunk, rng: np.random.Generator) -> FloatArray:
            return summarize_rows(chunk, compute(chunk, rng), width)

        statistics = self.reduce(summarize_chunk, len(STATISTICS))
        return build_table(self.inputs.model, self.inputs.frame, statistics)

    def _fill(self, output: FloatArray, inputs: PredictionInputs, compute: ChunkFunction) -> bool:
        indices, duplicates = np.arange(len(inputs.rows)), {}
        is_large = should_defer(len(indices), inputs.draw_count)
        if self._arma:
            chunks = iterate_arma_chunks(inputs, self._arma, self._rng)
        else:
            if is_large:
                indices, is_distinct = _sort_rows(inputs.rows, self._requires_response)
                if not self._is_random:
                    duplicates = _map_duplicates(indices, is_distinct)
                    indices = indices[is_distinct]
            chunks = iterate_chunks(inputs, indices, self.dpars)
        thread_count = self._thread_count if is_large else 1
        mean_was_clipped = fill_from_chunks(output, chunks, compute, self._rng, thread_count)
        for duplicate, original in duplicates.items():
            output[duplicate] = output[original]
        return mean_was_clipped


def check_draws_size(row_count: int, draw_count: int) -> None:
    description = f"{draw_count:,} draws for each of {row_count:,} rows"
    check_array_size(row_count * draw_count, description, "Lower ndraws, or use summary=True.")


def build_table(model: Model, frame: pd.DataFrame, statistics: FloatArray) -> pd.DataFrame:
    """Return `frame`, repeated for each response, with a column for each of the `STATISTICS`."""
    names = [response.name for response in model.responses]
    columns: dict[str, Any] = {}
    if len(names) > 1:
        columns[".response" if "response" in frame else "response"] = np.repeat(names, len(frame))
        frame = frame.iloc[np.tile(np.arange(len(frame)), len(names))]
    columns |= {f".{name}": values for name, values in zip(STATISTICS, statistics.T, strict=True)}
    return frame.assign(**columns)


def _sort_rows(rows: ModelData, includes_response: bool) -> tuple[IntArray, np.ndarray]:
    """Order rows so that chunks are homogeneous, which lets deferred arrays fold constants.

    Returns:
        The row indices, and whether each differs from its predecessor.
    """
    keys = [rows.x, *rows.columns, *rows.additions.values()]
    if includes_response:
        keys.append(rows.response)
    codes = [np.unique(key, return_inverse=True)[1] for key in keys]
    codes.sort(key=lambda code: 20 * code.max() > len(rows))  # low cardinality first, then x
    matrix = np.array([*rows.groups.values(), *codes])
    order = np.lexsort(matrix[::-1])
    return order, np.diff(matrix[:, order], prepend=-1).any(axis=0)


def _map_duplicates(order: IntArray, is_distinct: np.ndarray) -> dict[int, int]:
    """Map each row that repeats another to the first of its kind."""
    originals = order[is_distinct][np.cumsum(is_distinct) - 1]
    return dict(zip(order[~is_distinct].tolist(), originals[~is_distinct].tolist(), strict=True))
