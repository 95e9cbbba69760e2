"""Change points, and the constraints that order them."""

from dataclasses import dataclass

import numpy as np

from pymcp.model.terms import Term
from pymcp.model.transitions import ABRUPT
from pymcp.typing import FloatArray


@dataclass(frozen=True)
class ChangePoint:
    """The boundary between segments `index` and `index + 1`.

    A row's location is the linear predictor `terms`. Without the group term it is the row's center.

    Attributes:
        name: The parameter that is the predictor's intercept.
        terms: The intercept, then covariates, then at most one group intercept.
        sd: The SD of the group intercept.
        transition: A key of `TRANSITIONS`.
        width: The parameter that is the width of a gradual transition.
        truncate: Whether min(x) and max(x) bound the groups' locations. None stands for True
            unless the data decisively prefer False, which `mcp` decides above the backends.
    """

    index: int
    name: str
    terms: tuple[Term, ...]
    sd: str | None = None
    transition: str = ABRUPT
    width: str | None = None
    truncate: bool | None = None

    @property
    def covariate_terms(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if term.column is not None)

    @property
    def deviation(self) -> str | None:
        return next((term.parameter for term in self.terms if term.group_col), None)

    @property
    def group_col(self) -> str | None:
        return next((term.group_col for term in self.terms if term.group_col), None)


@dataclass(frozen=True)
class MinDistanceConstraint:
    """The restriction `center[later] - center[earlier] >= length`.

    Between two change points it holds for every row. Index 0 is min(x) and index K is max(x); a
    constraint with either holds for the center at the mean of every column.
    """

    earlier: int
    later: int
    length: float


def compute_transitive_closure(distances: FloatArray) -> FloatArray:
    """Return the transitive closure of `center[j] - center[i] >= distances[i, j]`."""
    for via in range(len(distances)):
        distances = np.maximum(distances, distances[:, via, None] + distances[via])
    return distances


@dataclass(frozen=True, eq=False)
class MinRowCountConstraint:
    """The restriction that each segment contains at least `row_count` of the values `sorted_x`."""

    sorted_x: FloatArray
    row_count: int

    def is_satisfied(self, start: FloatArray | float, end: FloatArray | float) -> np.ndarray:
        """Return whether the segment `start <= x < end` contains enough rows."""
        row_counts = np.searchsorted(self.sorted_x, end) - np.searchsorted(self.sorted_x, start)
        return np.asarray(row_counts >= self.row_count)


@dataclass(frozen=True)
class LocationBound:
    """A bound on a group's locations, for each of its rows: `location[change_point] + offset`.

    Without `change_point` the bound is `offset` alone, which may be infinite.
    """

    change_point: int | None
    offset: float
