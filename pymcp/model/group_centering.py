"""Convert between reported group deviations and the centered ones that `GroupBlock` describes.

The map is linear with a unit Jacobian, so densities are equal in both coordinates.
"""

from dataclasses import replace

import numpy as np

from pymcp.model.spec import Model
from pymcp.typing import FloatArray

type Shifts = dict[str, dict[str, float]]


def collect_shifts(model: Model) -> Shifts:
    """Return w such that the centered deviation i is `u[i] + sum(w[i][j] * u[j])`."""
    return {name: dict(w) for block in model.blocks for name, w in block.shifts.items() if w}


def invert_shifts(shifts: Shifts) -> Shifts:
    """Return the weights that take centered deviations back to the reported ones."""
    inverse: Shifts = {}

    def solve_row(name: str) -> dict[str, float]:
        if name in shifts and name not in inverse:
            row: dict[str, float] = {}
            for other, weight in shifts[name].items():
                for source, factor in ({other: 1.0} | solve_row(other)).items():
                    row[source] = row.get(source, 0.0) - weight * factor
            inverse[name] = row
        return inverse.get(name, {})

    return {name: solve_row(name) for name in shifts}


def apply_shifts(model: Model, shifts: Shifts, values: FloatArray) -> FloatArray:
    """Shift an array whose last axis is `model.scalar_names`."""
    shifted = values.copy() if shifts else values
    for name, weights in shifts.items():
        for other, weight in weights.items():
            shifted[..., model.slices[name]] += weight * values[..., model.slices[other]]
    return shifted


def center_group_effects(model: Model) -> Model:
    """Return the equivalent model whose deviations are the centered ones, and have no shifts."""
    inverse = invert_shifts(collect_shifts(model))
    if not inverse:
        return model
    columns, responses = list(model.rows.columns), []
    column_indices: dict[tuple[int | None, float], int] = {}
    for response in model.responses:
        terms = list(response.terms)
        for term in response.terms:
            for other, weight in inverse.get(term.parameter, {}).items():
                index = column_indices.setdefault((term.column, weight), len(columns))
                if index == len(columns):
                    base = np.ones(len(model.rows)) if term.column is None else columns[term.column]
                    columns.append(weight * base)
                terms.append(replace(term, parameter=other, column=index))
        blocks = tuple(replace(block, shifts={}) for block in response.blocks)
        responses.append(replace(response, terms=tuple(terms), blocks=blocks))
    rows = replace(model.rows, columns=tuple(columns))
    return replace(model, responses=tuple(responses), rows=rows)
