"""Linear predictors in NumPy, for many draws at once.

Arrays are rows by draws, and keep a length of 1 on an axis along which they do not vary.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pymcp.expressions.nodes import Expression, Reference, evaluate_expression
from pymcp.model.data import ModelData
from pymcp.model.draws import ParameterValues
from pymcp.model.locations import compute_coefficient, compute_row_locations
from pymcp.model.spec import Model
from pymcp.model.terms import Offset, Term, merge_adjacent_terms
from pymcp.model.transitions import TRANSITIONS, X, build_basis, refer_to_ramp, refer_to_step
from pymcp.typing import FloatArray


class SegmentBasis(dict[str, Any]):
    """The steps and ramps of a model's change points at `rows`, each computed on first use."""

    def __init__(
        self,
        model: Model,
        rows: ModelData,
        values: ParameterValues,
        locations: Sequence[FloatArray | float] | None = None,
    ) -> None:
        """`locations` replaces the rows' own. At +inf, a change point never happens."""
        super().__init__({X.name: rows.x[:, None]})
        self._rows, self._segment_count = rows, model.segment_count
        self._definitions: dict[str, Expression] = {}
        if locations is None:
            locations = compute_row_locations(model, rows, values)
        for point, location in zip(model.change_points, locations, strict=True):
            distance, width = (
                Reference(f"distance_{point.index}"),
                Reference(f"width_{point.index}"),
            )
            self[distance.name] = self[X.name] - location
            self[width.name] = values[point.width] if point.width else 0.0
            transition = TRANSITIONS[point.transition]
            self._definitions |= {
                refer_to_step(point.index).name: transition.build_step(distance, width),
                refer_to_ramp(point.index).name: transition.build_ramp(distance, width),
            }

    def __missing__(self, name: str) -> FloatArray:
        self[name] = evaluate_expression(self._definitions[name], self)
        return self[name]

    def compute_column(self, term: Term | Offset) -> FloatArray:
        """Return what the coefficient of `term` multiplies."""
        basis = np.atleast_2d(evaluate_expression(build_basis(term, self._segment_count), self))
        return basis if term.column is None else basis * self._rows.columns[term.column][:, None]


def compute_linear_predictors(
    model: Model,
    rows: ModelData,
    values: ParameterValues,
    dpars: Iterable[str] | None = None,
    locations: Sequence[FloatArray | float] | None = None,
) -> dict[str, FloatArray]:
    """Return each dpar of a model with one response on its link scale, with offsets and no lags."""
    basis = SegmentBasis(model, rows, values, locations)
    totals = {dpar: np.zeros((1, 1)) for dpar in (model.dpars if dpars is None else dpars)}
    for offset in model.offsets:
        if offset.dpar in totals:
            totals[offset.dpar] = totals[offset.dpar] + basis.compute_column(offset)
    for term in merge_adjacent_terms(model.response.terms):
        if term.dpar in totals and (not term.group_col or term.parameter in values):
            addend = compute_coefficient(term, rows, values) * basis.compute_column(term)
            totals[term.dpar] = totals[term.dpar] + addend
    return totals
