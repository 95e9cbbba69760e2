"""The locations of change points, their bounds and their constraints, as text.

A row's location is a base plus the effect of its covariates. The base is `cp_k`, or with groups
`cp_k` plus the level's deviation. A cell is a distinct combination of level and covariates.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from pymcp.backends.codegen.context import CodeContext
from pymcp.expressions.rendering import render_number
from pymcp.model.change_points import ChangePoint, LocationBound, MinDistanceConstraint
from pymcp.model.locations import build_mean_center, find_location_cells
from pymcp.typing import FloatArray


class LocationRenderer:
    """Renders what depends on the change points' own linear predictors.

    Attributes:
        cell_arrays: The covariates by identifier, as cells by levels. A level with fewer cells
            repeats its last. An axis of length 1 is dropped if the other has the levels.
    """

    def __init__(self, context: CodeContext) -> None:
        self.context, self.model = context, context.model
        self.cell_arrays = _build_cell_arrays(context)
        self.has_cell_axis = any(array.ndim == 2 for array in self.cell_arrays.values())

    @property
    def arrays(self) -> dict[str, FloatArray]:
        """The data that the bounds and constraints read, by identifier."""
        constraint = self.model.row_constraint
        return self.cell_arrays | ({"sorted_x": constraint.sorted_x} if constraint else {})

    def render_base(self, point: ChangePoint, level_subscript: str) -> str:
        if point.deviation is None:
            return self.context.identifiers.get_parameter(point.name)
        return self.context.identifiers.get_parameter(point.deviation, "location") + level_subscript

    def render_row_location(self, point: ChangePoint) -> str:
        identifiers, row = self.context.identifiers, self.context.dialect.row_subscript
        level = (
            f"[{identifiers.get_group(point.group_col, 'index')}{row}]" if point.group_col else ""
        )
        effects = self._render_effects(point, lambda column: identifiers.get_column(column) + row)
        return " + ".join([self.render_base(point, level), *effects])

    def render_cell_effects(self, point: ChangePoint, subscript: str) -> list[str]:
        """Render each covariate's effect in the cells that `subscript` selects."""
        get_column = self.context.identifiers.get_column
        return self._render_effects(point, lambda column: get_column(column, "cells") + subscript)

    def render_base_bounds(self, point: ChangePoint) -> tuple[str | None, str | None]:
        """Render the bounds on the current level's base, with None for an infinite one."""
        lower, upper = self.model.get_location_bounds(point.index)
        return self._render_bound(point, lower, "max"), self._render_bound(point, upper, "min")

    def render_constraint(self, constraint: MinDistanceConstraint) -> str:
        """Render `constraint` as a comparison."""
        indices = constraint.earlier, constraint.later
        if constraint.earlier == 0 or constraint.later == self.model.segment_count:
            earlier, later = map(self.render_mean_center, indices)
            return f"{later} >= {_add_offset(earlier, constraint.length)}"
        points = [self.model.change_points[index - 1] for index in indices]
        earlier, later = (self.context.identifiers.get_parameter(point.name) for point in points)
        if difference := self._render_effect_difference(points[1], points[0], ""):
            later += f" + {self.context.dialect.function_prefix}min({difference})"
        return f"{later} >= {_add_offset(earlier, constraint.length)}"

    def render_row_constraints(self) -> list[str]:
        """Render `Model.row_constraint` as comparisons."""
        if (constraint := self.model.row_constraint) is None:
            return []
        names = (self.render_base(point, "") for point in self.model.change_points)
        ranks = (f"{self.context.dialect.function_prefix}sum({name} > sorted_x)" for name in names)
        return [f"{b} - {a} >= {constraint.row_count}" for a, b in pairwise(ranks)]

    def render_mean_center(self, index: int) -> str:
        """Render change point `index` at the mean covariates. 0 is min(x), and K is max(x)."""
        if index in (0, self.model.segment_count):
            return render_number(self.model.x_range[index > 0])
        point = self.model.change_points[index - 1]
        return self.context.render(build_mean_center(self.model, point))

    def _render_effects(self, point: ChangePoint, render_column: Callable[[int], str]) -> list[str]:
        get_parameter = self.context.identifiers.get_parameter
        return [
            f"{get_parameter(term.parameter)} * {render_column(term.column)}"
            for term in point.terms
            if term.column is not None
        ]

    def _render_effect_difference(
        self, added: ChangePoint | None, subtracted: ChangePoint, subscript: str
    ) -> str:
        """Return empty text if neither change point has covariates."""
        total = " + ".join(self.render_cell_effects(added, subscript) if added else [])
        for effect in self.render_cell_effects(subtracted, subscript):
            total += f" - {effect}" if total else f"-{effect}"
        return total

    def _render_bound(self, point: ChangePoint, bound: LocationBound, reduction: str) -> str | None:
        if math.isinf(bound.offset):
            return None
        dialect, neighbor, text = self.context.dialect, None, render_number(bound.offset)
        if bound.change_point is not None:
            neighbor = self.model.change_points[bound.change_point - 1]
            text = _add_offset(self.render_base(neighbor, dialect.level_subscript), bound.offset)
        subscript = dialect.cell_subscript if self.has_cell_axis else dialect.level_subscript
        if not (difference := self._render_effect_difference(neighbor, point, subscript)):
            return text
        if self.has_cell_axis:
            return f"{text} + {dialect.function_prefix}{reduction}({difference}{dialect.cell_axis})"
        return f"{text} + {difference}".replace("+ -", "- ")


def _add_offset(text: str, offset: float) -> str:
    return f"{text} {'+' if offset > 0 else '-'} {render_number(abs(offset))}" if offset else text


def _build_cell_arrays(context: CodeContext) -> dict[str, FloatArray]:
    model = context.model
    terms = [term for point in model.change_points for term in point.terms]
    columns = sorted({term.column for term in terms if term.column is not None})
    if not columns or (model.cp_group_col is None and len(model.change_points) == 1):
        return {}
    # Rows with a missing response constrain the locations too.
    cells = find_location_cells(model, model.rows).rows
    indices = np.arange(len(cells))
    if model.cp_group_col is not None:
        counts = np.bincount(cells.groups[model.cp_group_col])
        indices = (
            counts.cumsum() - counts + np.minimum(np.arange(counts.max())[:, None], counts - 1)
        )
        indices = indices[0] if len(indices) == 1 else indices
    return {context.identifiers.get_column(c, "cells"): cells.columns[c][indices] for c in columns}
