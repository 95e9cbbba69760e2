"""The order in which kernels hold the rows."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from pymcp.model.data import ModelData
from pymcp.model.locations import LocationCells, find_location_cells
from pymcp.model.spec import Model
from pymcp.typing import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class RowLayout:
    """For each response in turn, the rows that its likelihood has.

    They are sorted by series or else by location cell, and then by x.

    Attributes:
        rows: Their predictors and additions. The responses are in `y`.
        y: `family.transform` of the response; NaN at latent rows.
        flat_indices: Indices into `model.rows.responses.ravel()`.
        response_slices: The rows of each response.
        cells: The location cells of `model.rows`.
        row_cells: The location cell of each row.
        weights: Likelihood weights; 1 at latent rows.
    """

    rows: ModelData
    y: FloatArray
    flat_indices: IntArray
    response_slices: list[slice]
    cells: LocationCells
    row_cells: IntArray
    weights: FloatArray

    def __len__(self) -> int:
        return len(self.y)


def arrange_rows(model: Model) -> RowLayout:
    rows, cells = model.rows, find_location_cells(model, model.rows)
    order = np.argsort(rows.x, kind="stable")
    if model.arma is not None or len(cells.rows) > 1:
        key = cells.indices if model.arma is None else rows.series
        order = order[np.argsort(key[order], kind="stable")]
    orders = [order if model.arma else order[~np.isnan(y[order])] for y in rows.responses]
    indices = np.concatenate(orders)
    flat_indices = np.concatenate([own + index * len(rows) for index, own in enumerate(orders)])
    y = np.array(model.family.transform(rows.responses.ravel()[flat_indices]), float)
    arranged = replace(rows, responses=rows.responses[:0]).take_rows(indices)
    starts = np.cumsum([0, *map(len, orders)]).tolist()
    return RowLayout(
        rows=arranged,
        y=y,
        flat_indices=flat_indices,
        response_slices=[slice(start, stop) for start, stop in pairwise(starts)],
        cells=cells,
        row_cells=cells.indices[indices],
        weights=np.where(np.isnan(y), 1.0, arranged.get_addition("weights")),
    )


def find_run_starts(*keys: IntArray) -> IntArray:
    """Return the rows at which any of `keys` changes, and row 0."""
    return np.flatnonzero(np.r_[True, np.any([key[1:] != key[:-1] for key in keys], axis=0)])
