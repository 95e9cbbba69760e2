"""The groups' locations: their prior, and a map to quantiles that are nearly independent of it.

Each group's likelihood is approximated by a normal *site*. Times the normal prior it gives a
conditional mean and SD for each location in turn. The logistic distribution with those moments,
truncated as the prior is, has a closed-form quantile function. Its quantiles are held as odds.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pymcp.backends.native.mixed.moments import MomentTable
from pymcp.backends.native.mixed.priors import is_infinite, trace_truncated_normal
from pymcp.backends.native.mixed.tracing.elimination import (
    Triangle,
    compute_conditional_mean,
    eliminate_leading,
)
from pymcp.backends.native.mixed.tracing.graph import Graph, Value, select_if_less
from pymcp.model.change_points import ChangePoint
from pymcp.model.spec import Model

_LOGISTIC_SCALE_PER_SD = 0.57
_MAX_STANDARDIZED_DISTANCE = 300.0  # products of two odds stay finite


@dataclass(frozen=True, eq=False)
class Sites:
    """The natural parameters of the sites, over the varying change points in order."""

    precisions: Triangle
    weighted_means: Sequence[Value]


def _reject_overflow(z: Value) -> Value:
    """Both directions of the map have the same domain, so that moves remain reversible."""
    return select_if_less(z * z, _MAX_STANDARDIZED_DISTANCE**2, z, np.nan)


class _TruncatedLogistic(NamedTuple):
    """`lower_odds` are the untruncated odds of lying below the lower bound; `upper_odds`, above."""

    mean: Value
    inverse_scale: Value
    lower_odds: Value
    upper_odds: Value

    def _compute_inverse_density(self, untruncated_odds: Value) -> Value:
        factors = (1.0 + self.lower_odds) * (1.0 + self.upper_odds)
        mass = (1.0 - self.lower_odds * self.upper_odds) / factors
        return (untruncated_odds + 2.0 + 1.0 / untruncated_odds) * (mass / self.inverse_scale)

    def compute_odds(self, value: Value) -> tuple[Value, Value]:
        """Return the odds of lying below `value` or NaN on overflow, and the inverse density."""
        z = (value - self.mean) * self.inverse_scale
        untruncated = np.exp(_reject_overflow(z))
        numerator = (untruncated - self.lower_odds) * (1.0 + self.upper_odds)
        denominator = (1.0 - untruncated * self.upper_odds) * (1.0 + self.lower_odds)
        return numerator / denominator, self._compute_inverse_density(untruncated)

    def compute_quantile(self, odds: Value) -> tuple[Value, Value]:
        """Return the quantile, and the inverse density there."""
        lower_weight, upper_weight = 1.0 + self.upper_odds, odds * (1.0 + self.lower_odds)
        numerator = upper_weight + lower_weight * self.lower_odds
        untruncated = numerator / (lower_weight + upper_weight * self.upper_odds)
        z = np.log(untruncated)
        quantile = self.mean + _reject_overflow(z) / self.inverse_scale
        return quantile, self._compute_inverse_density(untruncated)


class LocationPrior:
    """The distribution of the locations, given the population's parameters `values`."""

    def __init__(self, model: Model, table: MomentTable, values: Mapping[str, Value]) -> None:
        self._model = model
        self.varying_points = [point for point in model.change_points if point.sd]
        self.sds = [values[point.sd] for point in model.change_points if point.sd]
        self.centers = []
        for point in model.change_points:
            center = values[point.name]
            for term in point.terms:
                if term.column is not None:
                    column = table.get_lane_values(model.rows.columns[term.column])
                    center = center + values[term.parameter] * column
            self.centers.append(center)
        self.varying_centers = [self.centers[point.index - 1] for point in self.varying_points]

    def merge_locations(self, varying_locations: Sequence[Value]) -> list[Value]:
        """Return a location for every change point: the center, unless one is given."""
        locations = list(self.centers)
        for point, location in zip(self.varying_points, varying_locations, strict=False):
            locations[point.index - 1] = location
        return locations

    def _get_bounds(self, point: ChangePoint, varying_locations: Sequence[Value]) -> list[Value]:
        locations = self.merge_locations(varying_locations)
        return [
            float(bound.offset) + (locations[bound.change_point - 1] if bound.change_point else 0.0)
            for bound in self._model.get_location_bounds(point.index)
        ]

    def trace_log_density(self, graph: Graph, locations: Sequence[Value]) -> Value:
        """Return each lane's log prior at the varying `locations`."""
        parts = zip(self.varying_points, locations, self.varying_centers, self.sds, strict=True)
        return sum(
            trace_truncated_normal(graph, value, center, sd, *self._get_bounds(point, locations))
            for point, value, center, sd in parts
        )

    def _eliminate_later_locations(self, sites: Sites | None) -> Triangle:
        """Return the varying locations' approximate posterior, in reverse order and eliminated."""
        indices = range(len(self.sds))[::-1]
        matrix = [
            [sites.precisions[j][i] if sites else 0.0 for j in indices if j >= i] for i in indices
        ]
        last_row = [sites.weighted_means[i] if sites else 0.0 for i in indices]
        for position, i in enumerate(indices):
            precision = 1.0 / (self.sds[i] * self.sds[i])
            matrix[position][-1] = matrix[position][-1] + precision
            last_row[position] = last_row[position] + precision * self.varying_centers[i]
        return eliminate_leading([*matrix, [*last_row, 0.0]], len(matrix))

    def _approximate_next(
        self, eliminated: Triangle, earlier: Sequence[Value]
    ) -> _TruncatedLogistic:
        """Return the distribution of the varying location that follows those in `earlier`."""
        position = len(self.sds) - 1 - len(earlier)
        mean = compute_conditional_mean(eliminated, position, earlier[::-1])
        inverse_scale = np.sqrt(eliminated[position][position]) / _LOGISTIC_SCALE_PER_SD
        lower, upper = self._get_bounds(self.varying_points[len(earlier)], earlier)
        return _TruncatedLogistic(
            mean,
            inverse_scale,
            0.0 if is_infinite(lower) else np.exp((lower - mean) * inverse_scale),
            0.0 if is_infinite(upper) else np.exp((mean - upper) * inverse_scale),
        )

    def compute_next_median(self, earlier: Sequence[Value]) -> Value:
        """Return about the prior median of the varying location that follows those in `earlier`."""
        eliminated = self._eliminate_later_locations(None)
        return self._approximate_next(eliminated, earlier).compute_quantile(1.0)[0]

    def compute_odds(
        self, sites: Sites | None, locations: Sequence[Value]
    ) -> tuple[list[Value], Value]:
        """Map the varying `locations` to odds. Without `sites`, the map follows the prior.

        Also return each lane's log Jacobian of the map from probabilities to locations.
        """
        eliminated = self._eliminate_later_locations(sites)
        pairs = [
            self._approximate_next(eliminated, locations[:index]).compute_odds(location)
            for index, location in enumerate(locations)
        ]
        return [odds for odds, _ in pairs], np.log(math.prod(factor for _, factor in pairs))

    def compute_locations(
        self, sites: Sites | None, odds: Sequence[Value]
    ) -> tuple[list[Value], Value]:
        """Invert `compute_odds`, and return the same log Jacobian."""
        eliminated, jacobian = self._eliminate_later_locations(sites), 1.0
        locations: list[Value] = []
        for value in odds:
            location, derivative = self._approximate_next(eliminated, locations).compute_quantile(
                value
            )
            locations.append(location)
            jacobian = jacobian * derivative
        return locations, np.log(jacobian)
