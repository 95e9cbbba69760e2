"""Joint proposals for the change points' mean centers, of which few violate a constraint.

Independent draws of 20 change points are in order once in 20! attempts. Here, the centers whose
priors use no parameter are drawn from their joint prior, restricted by the constraints between
neighbors. The caller rejects the draws that violate any other constraint.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pymcp.distributions.registry import DISTRIBUTIONS, compute_truncated_quantile
from pymcp.distributions.truncated import TruncatedDistribution
from pymcp.expressions.analysis import compute_affine_form
from pymcp.expressions.nodes import Expression
from pymcp.model.change_points import ChangePoint, compute_transitive_closure
from pymcp.model.locations import build_mean_center
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Model
from pymcp.typing import FloatArray, IntArray

INITIAL_BIN_COUNT, MAX_BIN_COUNT = 16, 600
TARGET_ACCEPTANCE_RATE = 0.3


def compute_min_distances(model: Model) -> FloatArray:
    """Return the minimum of `center[j] - center[i]`, or -inf. Indices run from min(x) to max(x)."""
    distances = np.where(np.eye(model.segment_count + 1, dtype=bool), 0.0, -np.inf)
    for constraint in model.constraints:
        pair = constraint.earlier, constraint.later
        distances[pair] = max(distances[pair], constraint.length)
    return compute_transitive_closure(distances)


def get_constant_support(prior: Distribution) -> tuple[float, float]:
    """Return the bounds of a prior that uses no parameter."""
    distribution = TruncatedDistribution(prior, {})
    return float(distribution.lower), float(distribution.upper)


def find_center_prior(model: Model, point: ChangePoint) -> Distribution | float | None:
    """Return the prior of the mean center of `point`, or None if that uses other parameters."""
    parameter = model.parameter[point.name]
    prior = parameter.prior
    _, weights = compute_affine_form(build_mean_center(model, point)) or (0.0, {})
    shift = {name: -weight for name, weight in weights.items() if name != point.name}
    if not shift:
        return None if parameter.parents else prior  # type: ignore[return-value]
    if not (isinstance(prior, Distribution) and prior.name == "dunif"):
        return None

    def remove_shift(bound: Expression) -> Expression | None:
        constant, bound_weights = compute_affine_form(bound) or (0.0, {})
        return constant if bound_weights == shift else None

    bounds = tuple(bound for bound in map(remove_shift, prior.arguments) if bound is not None)
    is_truncated = (prior.lower, prior.upper) != (-np.inf, np.inf)
    return None if len(bounds) < 2 or is_truncated else Distribution("dunif", bounds)


@dataclass
class _Bins:
    """One center's range, split at `edges`. A fixed center has one bin of zero width."""

    prior: Distribution | None
    edges: FloatArray

    def compute_log_masses(self) -> FloatArray:
        if self.prior is None:
            return np.zeros(1)
        spec = DISTRIBUTIONS[self.prior.name]
        return np.log(spec.compute_mass(self.edges[:-1], self.edges[1:], self.prior.arguments))

    def compute_quantiles(self, p: FloatArray, indices: IntArray) -> FloatArray:
        lower, upper = self.edges[indices], self.edges[indices + 1]
        if self.prior is None:
            return lower
        return compute_truncated_quantile(self.prior.name, p, self.prior.arguments, lower, upper)

    def refine_edges(self, proposals: FloatArray) -> None:
        """Halve the bins of some of `proposals`: the more bins there are, the more of them."""
        points = proposals[: 2 * len(self.edges)]
        indices = np.searchsorted(self.edges, points).clip(1, len(self.edges) - 1)
        midpoints = (self.edges[indices - 1] + self.edges[indices]) / 2
        self.edges = np.union1d(self.edges, np.where(np.isfinite(midpoints), midpoints, points))


class OrderedCenterSampler:
    """Exact draws by rejection from an envelope that is constant on a grid.

    The envelope bounds the factor between two neighbors (their constraints, and the Dirichlet
    power) by its value at the outer edges of their bins. The bins then form a Markov chain, which
    is drawn exactly by a forward and a backward pass. The grid affects only the acceptance rate.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._min_distances = model, compute_min_distances(model)
        self._priors: dict[int, Distribution | float] = {0: model.x_range[0]}
        for point in model.change_points:
            if (prior := find_center_prior(model, point)) is not None:
                self._priors[point.index] = prior
        self._priors[model.segment_count] = model.x_range[1]
        self._grid: dict[int, _Bins] = {}
        self._backward_cdfs: list[FloatArray] = []

    def draw_centers(self, draw_count: int, rng: np.random.Generator) -> dict[int, FloatArray]:
        """Return up to `draw_count` draws, by the index of each change point that it covers."""
        if len(self._priors) == 2:
            return {}
        draw = self._draw_dirichlet if self._has_dirichlet_lengths() else self._draw_from_grid
        with np.errstate(all="ignore"):
            centers = draw(draw_count, rng)
        return {k: draws for k, draws in centers.items() if 0 < k < self._model.segment_count}

    @property
    def _min_lengths(self) -> FloatArray:
        return np.maximum(np.diagonal(self._min_distances, 1), 0)

    def _has_dirichlet_lengths(self) -> bool:
        """Return whether the segments' lengths, less their minima, are Dirichlet distributed."""
        model = self._model
        is_uniform = all(
            isinstance(prior, Distribution)
            and prior.name == "dunif"
            and get_constant_support(prior) == model.x_range
            for prior in map(self._priors.get, range(1, model.segment_count))
        )
        is_unweighted = model.dirichlet == 1 or not self._min_lengths.any()
        return is_uniform and is_unweighted and model.row_constraint is None

    def _draw_dirichlet(self, draw_count: int, rng: np.random.Generator) -> dict[int, FloatArray]:
        (x_min, x_max), min_lengths = self._model.x_range, self._min_lengths
        fractions = rng.dirichlet(np.full(len(min_lengths), self._model.dirichlet), draw_count)
        lengths = min_lengths + fractions * (x_max - x_min - min_lengths.sum())
        return dict(enumerate(x_min + np.cumsum(lengths, axis=1).T[:-1], start=1))

    def _create_grid(self) -> dict[int, _Bins]:
        indices, priors = list(self._priors), self._priors.values()
        bounds = np.array(
            [get_constant_support(p) if isinstance(p, Distribution) else (p, p) for p in priors]
        )
        distances = self._min_distances[np.ix_(indices, indices)]
        lower_bounds = np.nanmax(bounds[:, :1] + distances, axis=0)
        upper_bounds = np.nanmin(bounds[:, 1] - distances, axis=1)
        grid = {}
        for k, prior, lower, upper in zip(indices, priors, lower_bounds, upper_bounds, strict=True):
            if isinstance(prior, Distribution):
                p = np.arange(1, INITIAL_BIN_COUNT) / INITIAL_BIN_COUNT
                edges = compute_truncated_quantile(prior.name, p, prior.arguments, lower, upper)
                grid[k] = _Bins(prior, np.union1d(edges, [lower, upper]))
            else:
                grid[k] = _Bins(None, np.array([prior, prior]))
        return grid

    def _compute_log_factor(
        self, earlier: int, later: int, start: FloatArray, end: FloatArray
    ) -> FloatArray:
        model, distance = self._model, end - start
        is_feasible = distance >= self._min_distances[earlier, later]
        if model.row_constraint and earlier > 0 and later < model.segment_count:
            is_feasible &= model.row_constraint.is_satisfied(start, end)
        power = model.dirichlet - 1
        return np.where(is_feasible, power * np.log(distance) if power else 0.0, -np.inf)

    def _run_forward_pass(self) -> list[FloatArray]:
        """Return, for each pair of neighbors, the CDF of the earlier bin given each later bin."""
        log_weights, tables = np.zeros(1), []
        for earlier, later in pairwise(self._grid):
            start, end = self._grid[earlier].edges[:-1], self._grid[later].edges[1:, None]
            log_joint = log_weights + self._compute_log_factor(earlier, later, start, end)
            maxima = np.nan_to_num(log_joint.max(axis=1, initial=-np.inf))
            cumulative = np.cumsum(np.exp(log_joint - maxima[:, None]), axis=1)
            totals = cumulative[:, -1:].sum(axis=1)
            log_weights = np.log(totals) + maxima + self._grid[later].compute_log_masses()
            # Adding its index to each row makes the whole table one sorted array.
            cdfs = cumulative / np.where(totals > 0, totals, 1)[:, None]
            tables.append(cdfs + np.arange(len(cdfs))[:, None])
        return tables if np.isfinite(log_weights).all() else []

    def _draw_from_grid(self, draw_count: int, rng: np.random.Generator) -> dict[int, FloatArray]:
        grid = self._grid = self._grid or self._create_grid()
        tables = self._backward_cdfs = self._backward_cdfs or self._run_forward_pass()
        if not tables:
            return {k: np.empty(0) for k in grid}
        pairs = list(pairwise(grid))
        bins, log_acceptance = np.zeros(draw_count, np.int64), np.zeros(draw_count)
        centers = {pairs[-1][1]: np.full(draw_count, self._model.x_range[1])}
        for (earlier, later), table in zip(reversed(pairs), reversed(tables), strict=True):
            outer_end = grid[later].edges[bins + 1]
            flat_indices = np.searchsorted(table.ravel(), bins + rng.random(draw_count), "right")
            bins = flat_indices % table.shape[1]
            outer_start = grid[earlier].edges[bins]
            start = centers[earlier] = grid[earlier].compute_quantiles(rng.random(draw_count), bins)
            log_acceptance += self._compute_log_factor(earlier, later, start, centers[later])
            log_acceptance -= self._compute_log_factor(earlier, later, outer_start, outer_end)
        is_accepted = np.log(rng.random(draw_count)) < log_acceptance
        if is_accepted.mean() < TARGET_ACCEPTANCE_RATE:
            for k, center_bins in grid.items():
                if center_bins.prior is not None and len(center_bins.edges) < MAX_BIN_COUNT:
                    center_bins.refine_edges(centers[k])
                    self._backward_cdfs = []
        return {k: draws[is_accepted] for k, draws in centers.items()}
