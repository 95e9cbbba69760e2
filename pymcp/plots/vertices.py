"""The new data at which curves are evaluated: a grid along x, or the fitted rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.plots.layout import Layout, Stratum
from pymcp.typing import FloatArray, IntArray

_MAX_ROWS = 20_000  # over all strata
_MIN_VERTICES, _MAX_VERTICES = 100, 4000  # per stratum, if its rows must be thinned


@dataclass(frozen=True, eq=False)
class Vertices:
    """The vertices of a curve per stratum. Each has one or more consecutive rows of `frame`.

    Attributes:
        x: By stratum, the vertices' increasing values on the model's scale.
        starts: By stratum, the first row of each vertex.
    """

    frame: pd.DataFrame
    x: Sequence[FloatArray]
    starts: Sequence[IntArray]

    def select_rows(self, stratum_index: int) -> tuple[IntArray, IntArray]:
        """Return a stratum's rows of `frame`, and the index among them of each vertex's first."""
        starts, next_index = self.starts[stratum_index], stratum_index + 1
        end = self.starts[next_index][0] if next_index < len(self.starts) else len(self.frame)
        return np.arange(starts[0], end), starts - starts[0]


def place_on_grid(layout: Layout, strata: Sequence[Stratum], x: Sequence[FloatArray]) -> Vertices:
    """Return a row for each stratum's values of `x`, with its other predictors fixed."""
    counts = [len(values) for values in x]
    frame = _repeat_grid_rows(layout, strata, counts)
    if layout.axis is not None:
        frame[layout.x_column] = layout.axis.from_number(np.concatenate(x))
    return Vertices(frame, x, np.split(np.arange(len(frame)), np.cumsum(counts)[:-1]))


def place_on_rows(compiled: CompiledModel, layout: Layout) -> Vertices:
    """Return a vertex at each distinct x among each stratum's fitted rows."""
    strata = layout.distinct_strata
    selected = [_thin_rows(s.rows, layout.x, _MAX_ROWS // len(strata)) for s in strata]
    counts = [len(rows) for rows in selected]
    frame = compiled.data.iloc[np.concatenate(selected)].reset_index(drop=True)
    frame = frame.drop(columns=list(compiled.encoder.response_cols), errors="ignore")
    fixed = _repeat_grid_rows(layout, strata, counts)
    for column in layout.overridden_columns:
        frame[column] = fixed[column]
    distinct = [np.unique(layout.x[rows], return_index=True) for rows in selected]
    offsets = np.cumsum([0, *counts[:-1]])
    starts = [offset + indices for offset, (_, indices) in zip(offsets, distinct, strict=True)]
    return Vertices(frame, [values for values, _ in distinct], starts)


def _repeat_grid_rows(layout: Layout, strata: Sequence[Stratum], counts: list[int]) -> pd.DataFrame:
    indices = np.repeat([stratum.index for stratum in strata], counts)
    return layout.grid.iloc[indices].reset_index(drop=True)


def _thin_rows(rows: IntArray, x: FloatArray, max_count: int) -> IntArray:
    """Sort `rows` by x. Beyond `max_count`, drop values of x first, and then rows at each x."""
    shuffled = np.random.default_rng(0).permutation(rows)  # so that dropped rows are not one group
    rows = shuffled[np.argsort(x[shuffled], kind="stable")]
    _, starts, ranks = np.unique(x[rows], return_index=True, return_inverse=True)
    vertex_count = np.clip(len(starts) * max_count // len(rows), _MIN_VERTICES, _MAX_VERTICES)
    kept_ranks = np.unique(np.linspace(0, len(starts) - 1, vertex_count).round())
    is_kept = np.isin(ranks, kept_ranks)
    if is_kept.sum() > 2 * max_count:
        is_kept &= np.arange(len(rows)) - starts[ranks] <= 2 * max_count // len(kept_ranks)
    return rows[is_kept]
