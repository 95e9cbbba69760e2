"""Where change points lie for each row, in NumPy. Arrays broadcast to rows by draws."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pymcp.expressions.analysis import build_sum
from pymcp.expressions.nodes import Expression, Operation, Reference
from pymcp.model.change_points import ChangePoint, LocationBound
from pymcp.model.data import ModelData
from pymcp.model.draws import ParameterValues
from pymcp.model.spec import Model
from pymcp.model.terms import Term
from pymcp.typing import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class LocationCells:
    """The distinct rows of the change points' design matrix, sorted by group.

    Attributes:
        rows: One row of each cell.
        indices: The cell of each row of the data.
    """

    rows: ModelData
    indices: IntArray


def find_location_cells(model: Model, rows: ModelData) -> LocationCells:
    """Partition `rows` into cells within which every change point has one location."""
    columns = {term.column for point in model.change_points for term in point.terms}
    keys: list[np.ndarray] = [rows.groups[model.cp_group_col]] if model.cp_group_col else []
    keys += [rows.columns[column] for column in sorted(c for c in columns if c is not None)]
    first_rows, indices = np.zeros(1, np.int64), np.zeros(len(rows), np.int64)
    for key in keys:
        distinct, codes = np.unique(key, return_inverse=True)
        combined = indices * len(distinct) + codes
        _, first_rows, indices = np.unique(combined, return_index=True, return_inverse=True)
    return LocationCells(rows.take_rows(first_rows), indices)


def compute_coefficient(term: Term, rows: ModelData, values: ParameterValues) -> FloatArray:
    """Return the coefficient of `term` for each row. Deviations absent from `values` are zero."""
    if term.group_col is None:
        return values[term.parameter][None, :]
    if term.parameter not in values:
        return np.zeros((1, 1))
    return values[term.parameter][rows.groups[term.group_col]]


def _sum_terms(terms: Iterable[Term], rows: ModelData, values: ParameterValues) -> FloatArray:
    total = np.zeros((1, 1))
    for term in terms:
        column = 1.0 if term.column is None else rows.columns[term.column][:, None]
        total = total + compute_coefficient(term, rows, values) * column
    return total


def compute_center(point: ChangePoint, rows: ModelData, values: ParameterValues) -> FloatArray:
    """Return each row's location without its group's deviation."""
    return _sum_terms((term for term in point.terms if not term.group_col), rows, values)


def compute_location(point: ChangePoint, rows: ModelData, values: ParameterValues) -> FloatArray:
    return _sum_terms(point.terms, rows, values)


def build_mean_center(model: Model, point: ChangePoint) -> Expression:
    """Return the center at the mean of every column of the fitted rows."""
    addends: list[tuple[str, Expression]] = []
    for term in point.terms:
        if term.column is not None and (mean := float(model.rows.columns[term.column].mean())):
            addends.append(("+", Operation("*", (Reference(term.parameter), mean))))
    return build_sum(Reference(point.name), addends)


def compute_row_locations(
    model: Model, rows: ModelData, values: ParameterValues
) -> list[FloatArray]:
    """Return every change point's location for each row, in order."""
    locations = [compute_location(point, rows, values) for point in model.change_points]
    if any(len(point.terms) > 1 for point in model.change_points):
        # New covariate values, or omitting some deviations, can put locations out of order.
        for index in range(1, len(locations)):
            locations[index] = np.maximum(locations[index], locations[index - 1])
    return locations


def compute_deviation_bounds(
    model: Model, point: ChangePoint, rows: ModelData, values: ParameterValues, level_count: int
) -> Sequence[FloatArray]:
    """Return the lower and upper bounds on the deviations of `point`, as levels by draws.

    Every one of `rows` keeps its location's bounds; a level with no rows is unbounded. `values`
    must hold the deviations of earlier change points.
    """
    codes = rows.groups[str(point.group_col)]
    order = np.argsort(codes, kind="stable")
    levels, starts = np.unique(codes[order], return_index=True)
    center = compute_center(point, rows, values)

    def reduce_by_level(bound: LocationBound, reduction: np.ufunc, initial: float) -> FloatArray:
        distance = bound.offset - center
        if bound.change_point is not None:
            neighbor = model.change_points[bound.change_point - 1]
            distance = distance + compute_location(neighbor, rows, values)
        result = np.full((level_count, distance.shape[1]), initial)
        is_constant = len(distance) == 1
        result[levels] = distance if is_constant else reduction.reduceat(distance[order], starts)
        return result

    lower, upper = model.get_location_bounds(point.index)
    return reduce_by_level(lower, np.maximum, -np.inf), reduce_by_level(upper, np.minimum, np.inf)
