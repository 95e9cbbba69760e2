"""Fit the proposals to windows of warm-up draws. The kept draws use fixed proposals."""

import numpy as np
from scipy import special

from pymcp.backends.native.adaptation.copula import fit_knots_and_factor
from pymcp.backends.native.encoding.central_values import (
    compute_central_values,
    compute_prior_quantile,
)
from pymcp.backends.native.kernels.copula import KNOT_SCORES
from pymcp.backends.native.mixed import rates
from pymcp.backends.native.mixed.chains import ChainSet
from pymcp.backends.native.mixed.kernels import types
from pymcp.backends.native.mixed.moves.conditional import build_lattice_step
from pymcp.backends.native.mixed.moves.sweep import Move
from pymcp.backends.native.mixed.plan import Plan
from pymcp.backends.native.mixed.sites import SiteEstimates
from pymcp.model.parameters import Distribution, Parameter
from pymcp.model.spec import Model
from pymcp.typing import FloatArray

_MAX_LOG_DISTANCE, _INITIAL_WALK_FRACTION = 3.0, 0.05
_MIN_RELATIVE_LOCATION_SD = 1e-9
# In iterations per effective draw.
_TARGET_TIME, _MAX_TOLERATED_TIME, _MAX_TIME_WITHOUT_LATTICE = 5.0, 9.0, 16.0
_LATTICE_POINT_COUNTS = {1: 11, 2: 29}  # by the number of varying change points
_CLUSTER_COUNT, _MIN_DRAWS_PER_COORDINATE = 3, 10
_MAX_LANE_EFFORT, _MAX_SWEEP_COUNT = 8.0, 40
_MAX_ITERATION_COST = 1e6  # in the units of `estimate_sweep_cost`


def _compute_prior_width(model: Model, parameter: Parameter) -> float:
    assert isinstance(parameter.prior, Distribution)
    values = compute_central_values(model, {}) if parameter.parents else {}
    return float(np.ptp(compute_prior_quantile(parameter.prior, np.array([0.05, 0.95]), values)))


def _compute_max_distances(plan: Plan) -> FloatArray:
    """Return about the width of the prior of each element of the position."""
    model, distances = plan.layout.model, []
    for coordinate in plan.posterior.coordinates:
        parameter, distance = coordinate.parameter, _MAX_LOG_DISTANCE
        if coordinate.transform == "mean_center":
            distance = plan.program.x_width
        elif coordinate.transform == "identity":
            distance = _compute_prior_width(model, parameter)
        distances.append(distance)
    dense_columns = plan.layout.columns[plan.layout.local_count :]
    return np.array([*distances, *((column.precision or 1.0) ** -0.5 for column in dense_columns)])


def _stack_cholesky_factors(plan: Plan, covariance: FloatArray) -> FloatArray:
    """Return the factor of each step's block, in the rows of `types.Tuning`."""
    factors = np.zeros((len(plan.row_coordinates), len(covariance)))
    for step, first_row in zip(plan.steps.values(), plan.program.steps["first_row"], strict=True):
        if size := len(step.coordinates):
            block = covariance[np.ix_(step.coordinates, step.coordinates)]
            factors[first_row : first_row + size, :size] = np.linalg.cholesky(block)
    return factors


def create_search_tuning(plan: Plan) -> types.Tuning:
    program, row_count = plan.program, len(plan.row_coordinates)
    return types.Tuning(
        sweep_count=1,
        adaptation_rate=0.8,
        **rates.choose_search_rates(plan)._asdict(),
        max_distances=_compute_max_distances(plan)[plan.row_coordinates],
        component_count=1,
        knots=np.tile(program.x_min + program.x_width * special.ndtr(KNOT_SCORES), (row_count, 1)),
        score_factors=np.zeros((row_count, len(plan.posterior.position))),
    )


def fix_location_sds(plan: Plan, tuning: types.Tuning) -> types.Tuning:
    """Return a variant of the search tuning that changes no SD of a change point."""
    sds = {point.sd for point in plan.layout.model.change_points}
    indices = [index for index, item in enumerate(plan.posterior.coordinates) if item.name in sds]
    proposal_rates = tuning.proposal_rates.copy()
    for row, step in zip(proposal_rates, plan.steps.values(), strict=True):
        row[types.WALK] *= set(indices).isdisjoint(step.coordinates)
    max_distances = tuning.max_distances * ~np.isin(plan.row_coordinates, indices)
    return tuning._replace(proposal_rates=proposal_rates, max_distances=max_distances)


def _find_clusters(positions: FloatArray) -> list[FloatArray]:
    """Split pooled draws by k-means, and return the clusters that are large enough to fit."""
    from scipy.cluster import vq  # slow to import, and seldom needed

    scaled = positions - positions.mean(axis=0)
    scaled /= np.maximum(scaled.std(axis=0), np.finfo(float).tiny)
    centroids, _ = vq.kmeans(scaled, _CLUSTER_COUNT, iter=3, thresh=1e-3, rng=0)
    labels, _ = vq.vq(scaled, centroids)
    clusters = (positions[labels == label] for label in range(len(centroids)))
    return [
        draws for draws in clusters if len(draws) >= _MIN_DRAWS_PER_COORDINATE * scaled.shape[1]
    ]


class Adapter:
    """Updates `chains.tuning`, and the sites in the chains' memory."""

    def __init__(self, chains: ChainSet) -> None:
        self._chains, self._plan, plan = chains, chains.plan, chains.plan
        coefficients = plan.posterior.site_coefficients
        shape = plan.layout.lane_count, len(coefficients), max(map(len, coefficients), default=1)
        self._sites = SiteEstimates(shape, _MIN_RELATIVE_LOCATION_SD * plan.program.x_width)
        self._effort, self._lane_effort, self._has_lattice = 0.0, 1.0, False
        for chain in chains.chains:
            distances = _INITIAL_WALK_FRACTION * chains.tuning.max_distances
            for step in plan.program.steps:
                rows = slice(step["first_row"], step["first_row"] + step["coordinate_count"])
                np.fill_diagonal(chain.walk_factors[rows], distances[rows])

    def fit_sites(
        self, locations: FloatArray, approximations: FloatArray, positions: FloatArray
    ) -> None:
        """The arguments hold the pooled draws of a window that ran with the current sites."""
        posterior, sites = self._plan.posterior, self._sites
        if not posterior.locations:
            return
        regressor_count = sites.coefficients.shape[2] - 1
        sites.update(
            locations, approximations, positions[:, positions.shape[1] - regressor_count :]
        )
        pairs = [
            (variable, estimates[:, i, j])
            for variables, estimates in (
                (posterior.site_precisions, sites.precisions),
                (posterior.site_coefficients, sites.coefficients),
            )
            for i, row in enumerate(variables)
            for j, variable in enumerate(row)
        ]
        for chain in self._chains.chains:
            self._plan.write_variables(chain.memory, pairs)

    def fit_proposals(self, positions: FloatArray) -> None:
        """Fit the copulas to pooled draws, and with the lattice to their clusters."""
        if not len(self._plan.row_coordinates):
            return
        clusters = _find_clusters(positions) if self._has_lattice else []
        fits = [fit_knots_and_factor(draws.T) for draws in (positions, *clusters)]
        self._chains.tuning = self._chains.tuning._replace(
            component_count=len(fits),
            knots=np.vstack([knots[self._plan.row_coordinates] for knots, _ in fits]),
            score_factors=np.vstack(
                [_stack_cholesky_factors(self._plan, f @ f.T) for _, f in fits]
            ),
        )

    def reset_joint_walk(self, positions: FloatArray) -> None:
        """The step over all coordinates has about the posterior covariance as its target's."""
        if Move.JOINT not in self._plan.steps:
            return
        step = self._plan.program.steps[self._plan.get_step_index(Move.JOINT)]
        first_row, size = step["first_row"], step["coordinate_count"]
        rows = slice(first_row, first_row + size)
        sds = positions[:, :size].std(axis=0)
        factor = sds[:, None] * self._chains.tuning.score_factors[rows] * 2 / size**0.5
        for chain in self._chains.chains:
            chain.walk_factors[rows] = factor

    def update_rates(self, adaptation_rate: float) -> None:
        acceptances = self._chains.compute_acceptance_rates()
        new_rates = rates.choose_rates(self._plan, acceptances, self._effort, self._lane_effort)
        self._chains.tuning = self._chains.tuning._replace(
            adaptation_rate=adaptation_rate, **new_rates._asdict()
        )

    def increase_effort(
        self, population_time: float, lane_time: float, has_several_modes: bool
    ) -> bool:
        """Respond to autocorrelation times. Return whether the mix of moves changed."""
        time, plan = max(population_time, lane_time), self._plan
        if time <= _MAX_TOLERATED_TIME:
            return False
        location_count = len(plan.posterior.locations)
        if lane_time > 1.5 * population_time and self._lane_effort < _MAX_LANE_EFFORT:
            factor = lane_time / max(population_time, _TARGET_TIME)
            self._lane_effort = min(self._lane_effort * factor, _MAX_LANE_EFFORT)
            return True
        can_add_lattice = (
            plan.posterior.has_conditional_sites
            and location_count in _LATTICE_POINT_COUNTS
            and not self._has_lattice
        )
        # One long excursion can inflate the estimate, so the cheaper remedy comes first.
        needs_lattice = self._effort == 1 and population_time > _MAX_TIME_WITHOUT_LATTICE
        if can_add_lattice and (needs_lattice or has_several_modes):
            point_count, self._has_lattice = _LATTICE_POINT_COUNTS[location_count], True
            plan.steps[Move.JOINT] = build_lattice_step(plan.posterior, point_count)
            plan.program = plan.assemble_program()
            self._chains.extend_memory()
            return True
        if self._effort < 1:
            self._effort = 1.0
            return True
        self.increase_sweep_count(time)
        return False

    def increase_sweep_count(self, time: float) -> None:
        tuning = self._chains.tuning
        cost = rates.estimate_sweep_cost(
            self._plan, rates.Rates(tuning.step_probabilities, tuning.proposal_rates)
        )
        count = min(round(tuning.sweep_count * time / _TARGET_TIME), _MAX_ITERATION_COST // cost)
        count = max(tuning.sweep_count, min(int(count), _MAX_SWEEP_COUNT))
        self._chains.tuning = tuning._replace(sweep_count=count)
