"""The compiled model. Backends and predictions translate it and know none of the formula rules.

Segments count from 1, and change point k lies between segments k and k + 1.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from pymcp.families.base import Family
from pymcp.model.change_points import (
    ChangePoint,
    LocationBound,
    MinDistanceConstraint,
    MinRowCountConstraint,
)
from pymcp.model.data import ModelData
from pymcp.model.parameters import Dpar, GroupBlock, Parameter
from pymcp.model.terms import Offset, Term
from pymcp.typing import IntArray


@dataclass(frozen=True)
class Arma:
    """The lags are the dpars `ar1` to `ar{ar_order}` and `ma1` to `ma{ma_order}`."""

    ar_order: int
    ma_order: int
    threshold: float
    series_col: str | None


@dataclass(frozen=True)
class Response:
    """What one response does not share with the others.

    Attributes:
        name: Its column.
        prefix: What its parameters' names start with; empty if the model has one response.
        sigma_floor: The likelihood uses max(sigma, sigma_floor); 0 unless sigma is modeled.
    """

    name: str
    prefix: str
    terms: tuple[Term, ...]
    blocks: tuple[GroupBlock, ...]
    sigma_floor: float


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that defines the posterior density.

    Attributes:
        dpars: By name, in order: `mu`, the family's, then the lags. All responses have the same.
        responses: In the order of `rows.responses`.
        offsets: Added to the predictors of every response.
        levels: Labels by grouping column.
        constraints: The minimum distances between the change points' centers, order included.
        dirichlet: The prior has the product of the segment lengths to this power less one. The
            lengths are those between the centers at the mean of every column.
        min_segment: Moves the bounds of groups' locations; `constraints` has its other effects.
        row_constraint: A further restriction on the segments between change points, only if none
            has covariates or groups. `constraints` has its effect on the outer segments.
    """

    family: Family
    dpars: Mapping[str, Dpar]
    parameters: tuple[Parameter, ...]
    responses: tuple[Response, ...]
    offsets: tuple[Offset, ...]
    rows: ModelData
    levels: Mapping[str, tuple[str, ...]]
    change_points: tuple[ChangePoint, ...]
    constraints: tuple[MinDistanceConstraint, ...]
    dirichlet: float
    min_segment: float
    x_range: tuple[float, float]
    arma: Arma | None
    row_constraint: MinRowCountConstraint | None = None

    @property
    def segment_count(self) -> int:
        return len(self.change_points) + 1

    @property
    def response(self) -> Response:
        """The only response. Use `split_responses` if there can be several."""
        (response,) = self.responses
        return response

    @cached_property
    def links(self) -> dict[str, str]:
        return {name: dpar.link for name, dpar in self.dpars.items()}

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The terms of all responses."""
        return tuple(term for response in self.responses for term in response.terms)

    @cached_property
    def blocks(self) -> tuple[GroupBlock, ...]:
        """The group blocks of all responses."""
        return tuple(block for response in self.responses for block in response.blocks)

    @cached_property
    def cp_group_col(self) -> str | None:
        """The one grouping column by which change points vary."""
        return next((point.group_col for point in self.change_points if point.group_col), None)

    @cached_property
    def parameter(self) -> dict[str, Parameter]:
        return {parameter.name: parameter for parameter in self.parameters}

    @cached_property
    def scalar_names(self) -> list[str]:
        """The columns of an array of draws. Fixed and derived parameters are among them."""
        return [name for parameter in self.parameters for name in parameter.scalar_names]

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Each parameter's indices in `scalar_names`."""
        slices, start = {}, 0
        for parameter in self.parameters:
            length = 1 if parameter.labels is None else len(parameter.labels)
            slices[parameter.name] = slice(start, start + length)
            start += length
        return slices

    @cached_property
    def sorted_scalars(self) -> list[Parameter]:
        """The scalar parameters, each after those that its prior uses."""
        graph = {p.name: sorted(p.parents) for p in self.parameters if p.labels is None}
        return [self.parameter[name] for name in TopologicalSorter(graph).static_order()]

    @cached_property
    def latent_rows(self) -> IntArray:
        """Indices into `rows.responses.ravel()` of the missing responses that lags depend on.

        They are sampled with the parameters, with weight 1.
        """
        return np.flatnonzero(np.isnan(self.rows.responses) & (self.arma is not None))

    def split_responses(self) -> list[Model]:
        """Return a view per response. Each keeps all parameters, so it reads the same draws."""
        if len(self.responses) == 1:
            return [self]
        return [
            replace(self, responses=(response,), rows=replace(self.rows, responses=values[None]))
            for response, values in zip(self.responses, self.rows.responses, strict=True)
        ]

    def without_truncation(self) -> Model:
        """Return the model with `truncate=False` on each varying change point where it is None."""
        points = tuple(
            replace(point, truncate=False) if point.sd and point.truncate is None else point
            for point in self.change_points
        )
        return replace(self, change_points=points)

    def get_location_bounds(self, index: int) -> tuple[LocationBound, LocationBound]:
        """Return the lower and upper bound on a group's location of change point `index`."""
        is_truncated = self.change_points[index - 1].truncate is not False
        x_min, x_max = self.x_range if is_truncated else (-math.inf, math.inf)
        lower = LocationBound(index - 1, self.min_segment)
        if index == 1:
            lower = LocationBound(None, x_min + self.min_segment)
        for later in self.change_points[index:]:
            if later.deviation is None:
                return lower, LocationBound(later.index, (index - later.index) * self.min_segment)
        return lower, LocationBound(None, x_max + (index - self.segment_count) * self.min_segment)
