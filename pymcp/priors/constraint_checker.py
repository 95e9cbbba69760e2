"""Evaluate the constraints on the change points for many draws at once."""

import numpy as np

from pymcp.expressions.nodes import evaluate_expression
from pymcp.model.change_points import ChangePoint, MinDistanceConstraint
from pymcp.model.data import ModelData
from pymcp.model.draws import ParameterValues
from pymcp.model.locations import build_mean_center, compute_center
from pymcp.model.spec import Model
from pymcp.typing import FloatArray


class ConstraintChecker:
    """`cells` has a row for each distinct combination of the change points' covariates."""

    def __init__(self, model: Model, cells: ModelData) -> None:
        self._model, self._cells = model, cells
        centers = (build_mean_center(model, point) for point in model.change_points)
        self._mean_centers = [model.x_range[0], *centers, model.x_range[1]]
        # Most violations occur at the extremes of a covariate, so those cells are checked first.
        terms = (term for point in model.change_points for term in point.terms)
        columns = [cells.columns[term.column] for term in terms if term.column is not None]
        indices = [0, *map(np.argmin, columns), *map(np.argmax, columns)]
        self._extreme_cells = cells.take_rows(np.unique(np.array(indices)))

    def compute_mean_center(self, index: int, values: ParameterValues) -> FloatArray:
        return evaluate_expression(self._mean_centers[index], values)

    def check_change_point(self, index: int, values: ParameterValues) -> np.ndarray:
        """Return, by draw, whether the constraints hold that involve no change point after it."""
        model, is_satisfied = self._model, np.asarray(True)
        for constraint in model.constraints:
            is_last = constraint.later == model.segment_count
            if index == (constraint.earlier if is_last else constraint.later):
                is_satisfied = is_satisfied & self._check_distance(constraint, values)
        if model.row_constraint and index > 1:
            start, end = (self.compute_mean_center(k, values) for k in (index - 1, index))
            is_satisfied = is_satisfied & model.row_constraint.is_satisfied(start, end)
        return is_satisfied

    def _check_distance(
        self, constraint: MinDistanceConstraint, values: ParameterValues
    ) -> np.ndarray:
        indices = constraint.earlier, constraint.later
        if constraint.earlier == 0 or constraint.later == self._model.segment_count:
            start, end = (self.compute_mean_center(index, values) for index in indices)
            return end - start >= constraint.length
        points = [self._model.change_points[index - 1] for index in indices]
        is_satisfied = (
            _compute_min_distance(points, self._extreme_cells, values) >= constraint.length
        )
        names = [term.parameter for point in points for term in point.terms if not term.group_col]
        remaining = {name: values[name][is_satisfied] for name in names}
        distance = _compute_min_distance(points, self._cells, remaining)
        is_satisfied[np.flatnonzero(is_satisfied)] = distance >= constraint.length
        return is_satisfied


def _compute_min_distance(
    points: list[ChangePoint], cells: ModelData, values: ParameterValues
) -> FloatArray:
    start, end = (compute_center(point, cells, values) for point in points)
    return (end - start).min(axis=0)
