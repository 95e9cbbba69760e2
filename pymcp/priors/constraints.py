"""The joint prior of the change points: their own priors, restricted by order and distances."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence

import numpy as np

from pymcp.data.time_axis import Axis
from pymcp.errors import McpError
from pymcp.expressions.analysis import compute_affine_form
from pymcp.expressions.nodes import Expression, collect_references
from pymcp.expressions.rendering import render_expression, render_prior
from pymcp.model.change_points import ChangePoint, MinDistanceConstraint, compute_transitive_closure
from pymcp.model.parameters import Distribution
from pymcp.priors.defaults import Prior
from pymcp.priors.formatting import format_location, format_prior
from pymcp.priors.min_segment import MinSegment
from pymcp.priors.user import UNBOUNDED, Interval
from pymcp.typing import FloatArray


class ChangePointConstraints:
    """Splits the stated priors into each change point's own prior, and minimum distances.

    Attributes:
        dirichlet: The argument of a `dirichlet` prior, if one is stated.
        own_priors: By change point, without the bounds that name other change points.
    """

    def __init__(
        self,
        change_points: Sequence[ChangePoint],
        priors: Mapping[str, Prior],
        default_priors: Mapping[str, Prior],
        x_range: Interval,
        min_segment: MinSegment,
    ) -> None:
        self._points = {point.name: point for point in change_points}
        self._priors, self._x_range, self._min_segment = priors, x_range, min_segment
        self._end_index = end = len(change_points) + 1
        self.dirichlet = self._find_dirichlet()
        self._distances = {(k, k + 1): min_segment.inner_length for k in range(1, end - 1)}
        bounds_groups = any(point.sd and point.truncate is not False for point in change_points)
        if change_points and (min_segment.argument or bounds_groups or self.dirichlet is not None):
            self._distances[0, 1] = min_segment.first_length
            self._distances[end - 1, end] = min_segment.last_length
        self.own_priors = {
            name: default_priors[name].value if self.dirichlet else self._extract_constraints(name)
            for name in self._points
        }

    @property
    def min_distances(self) -> tuple[MinDistanceConstraint, ...]:
        items = sorted(self._distances.items())
        return tuple(MinDistanceConstraint(*pair, length) for pair, length in items)

    @property
    def _user_priors(self) -> dict[str, Distribution | Expression]:
        return {n: self._priors[n].value for n in self._points if not self._priors[n].is_default}

    def _find_dirichlet(self) -> float | None:
        priors = self._user_priors
        for name, value in priors.items():
            if isinstance(value, Distribution) and value.name == "dirichlet":
                if others := [other for other in priors if priors[other] != value]:
                    raise McpError(
                        f"{name} = {render_prior(value)} is the prior of all change points "
                        f"together, so {others[0]} cannot have another."
                    )
                assert isinstance(value.arguments[0], float)
                return value.arguments[0]
        return None

    def _extract_constraints(self, name: str) -> Distribution | Expression:
        """Record the bounds that name other change points, and return the prior without them."""
        prior = self._priors[name].value
        if not isinstance(prior, Distribution):
            return prior
        lower = -math.inf if self._record_distance(name, prior.lower, 1) else prior.lower
        upper = math.inf if self._record_distance(name, prior.upper, -1) else prior.upper
        arguments = prior.arguments
        if prior.name == "dunif":
            # A uniform prior only has to extend as far as the other change points can lie.
            start, end = arguments
            arguments = (
                min(self._collect_extremes()) if self._record_distance(name, start, 1) else start,
                max(self._collect_extremes()) if self._record_distance(name, end, -1) else end,
            )
        return Distribution(prior.name, arguments, lower, upper)

    def _collect_extremes(self) -> list[float]:
        """Return the range of x, and the constant bounds and values in the user's priors."""
        extremes = list(self._x_range)
        for prior in self._user_priors.values():
            bounds = [prior]
            if isinstance(prior, Distribution):
                bounds = [prior.lower, prior.upper, *prior.arguments * (prior.name == "dunif")]
            extremes += [b for b in bounds if isinstance(b, float) and math.isfinite(b)]
        return extremes

    def _record_distance(self, name: str, bound: Expression, direction: int) -> bool:
        """Record `bound` if it names a change point. `direction` is 1 for a lower bound, or -1."""
        if not collect_references(bound) & self._points.keys():
            return False
        index = self._points[name].index
        if match := self._match_offset(bound):
            other, offset = match
            if (index - other.index) * direction > 0 and offset * direction >= 0:
                pair = min(index, other.index), max(index, other.index)
                self._distances[pair] = max(self._distances.get(pair, 0.0), abs(offset))
                return True
        raise McpError(
            f"The prior for {name}: the bound {render_expression(bound, 5)} is not a minimum "
            "length. A lower bound can be an earlier change point plus a number, as in "
            "'cp_1 + 20', and an upper bound a later one minus a number."
        )

    def _match_offset(self, expression: Expression) -> tuple[ChangePoint, float] | None:
        """Return the parts of an expression of the form `cp_k + offset`."""
        offset, weights = compute_affine_form(expression) or (0.0, {})
        match list(weights.items()):
            case [(name, 1.0)] if name in self._points:
                return self._points[name], offset
        return None

    def check_feasibility(self, ranges: Mapping[str, Interval], axis: Axis) -> None:
        """Raise if no centers satisfy the priors, whose supports lie in `ranges`, and distances."""
        x_min, x_max = self._x_range
        size = self._end_index + 1
        # distances[i, j] is the smallest possible center[j] - center[i]. Index 0 is min(x).
        distances = np.where(np.eye(size, dtype=bool), 0.0, -np.inf)

        def restrict_distance(i: int, j: int, minimum: float, maximum: float) -> None:
            distances[i, j] = max(distances[i, j], minimum)
            distances[j, i] = max(distances[j, i], -maximum)

        restrict_distance(0, self._end_index, x_max - x_min, x_max - x_min)
        for (earlier, later), length in self._distances.items():
            restrict_distance(earlier, later, length, np.inf)
        free_indices = []
        for name, point in self._points.items():
            prior, (lower, upper) = self.own_priors[name], ranges[name]
            if point.covariate_terms:
                # The constraints apply to the mean center, and `ranges` to the intercept.
                is_default = self._priors[name].is_default or self.dirichlet
                lower, upper = self._x_range if is_default else UNBOUNDED
            if lower > x_max or upper < x_min:
                raise McpError(
                    f"The prior for {name}, {format_prior(self._priors[name].value, axis)}, lies "
                    f"wholly outside the data, where {self._format_x_range(axis)}."
                    + " Dates must be quoted, as in '2020-03-31'."
                    * axis.is_date
                )
            restrict_distance(0, point.index, lower - x_min, upper - x_min)
            if isinstance(prior, Distribution):
                free_indices.append(point.index)
            elif match := self._match_offset(prior):
                other, offset = match
                if not (point.covariate_terms or other.covariate_terms):
                    restrict_distance(other.index, point.index, offset, offset)
        distances = compute_transitive_closure(distances)
        tolerance = 1e-12 * (x_max - x_min)
        if (
            (np.diag(distances) > tolerance).any()
            or any(distances[0, k] + distances[k, 0] >= -tolerance for k in free_indices)
            or any(distances[later, earlier] >= -tolerance for earlier, later in self._distances)
            or not self._has_enough_rows(x_min + distances[0], x_min - distances[:, 0])
        ):
            raise McpError(self._format_infeasible_message(axis))

    def _has_enough_rows(self, lower_bounds: FloatArray, upper_bounds: FloatArray) -> bool:
        """Return whether the row constraint holds with each center as early as it can be."""
        constraint = self._min_segment.row_constraint
        if constraint is None:
            return True
        x, rank = constraint.sorted_x, 0
        tolerance = 1e-12 * (self._x_range[1] - self._x_range[0])
        for lower, upper in zip(lower_bounds[1:-1], upper_bounds[1:-1], strict=True):
            last_x = x[min(rank + constraint.row_count, len(x)) - 1]
            if last_x >= upper:
                return False
            rank = max(bisect_right(x, last_x), bisect_left(x, lower - tolerance))
        return len(x) - rank >= constraint.row_count

    def _format_x_range(self, axis: Axis) -> str:
        x_min, x_max = (format_location(value, axis) for value in self._x_range)
        scale = f" on the {axis.transform} scale, which priors use" if axis.transform else ""
        return f"x runs from {x_min} to {x_max}{scale}"

    def _format_infeasible_message(self, axis: Axis) -> str:
        causes = [f"{n} = {format_prior(prior, axis)}" for n, prior in self._user_priors.items()]
        if label := self._min_segment.label:
            causes.append(f"{self._end_index} segments of at least min_segment = {label}")
        qualifier = " inside the data" if (0, 1) in self._distances else ""
        return (
            f"The change points cannot lie in order{qualifier} with {' and '.join(causes)}, "
            f"where {self._format_x_range(axis)}. Relax one of these."
        )
