"""A PyMC step method for change points: slice sampling along lines, which needs no gradient.

Every update evaluates the whole model's density, so it is exact whatever a user has added. The
variables are found by their documented names, which is all that an exported script retains.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import DictToArrayBijection, RaveledVars
from pymc.pytensorf import join_nonshared_inputs
from pymc.step_methods.compound import BlockedStep
from pytensor.graph.traversal import ancestors

from pymcp.errors import McpError
from pymcp.typing import FloatArray, IntArray

# Tuning iterations during which change points are fixed, so that NUTS can first fit coefficients.
FIXED_ITERATION_COUNT = 15
INITIAL_WINDOW_LENGTH = 40  # of adaptation; each later window is twice as long
SLICE_WIDTH = 8.0  # in posterior SDs
LOG_SCALE_SLICE_WIDTH = 4.0
WIDE_SLICE_RATE = 0.2  # the fraction of a group's updates that span all of x


@dataclass(frozen=True)
class _VariableNames:
    """The free variables of one change point's location."""

    intercepts: list[str]  # what determines `cp_k`, which is itself if it is free
    coefficients: list[str]
    deviations: list[str]


@dataclass(frozen=True)
class _Indices:
    """The same as indices into the raveled point, and the deviations' SD if it is free."""

    intercepts: IntArray
    coefficients: IntArray
    deviations: IntArray
    sds: IntArray


def create_change_point_steps(
    model: pm.Model | None, pilot_points: Sequence[dict[str, Any]] = ()
) -> list[Any]:
    model = pm.modelcontext(model)
    if not isinstance(model, pm.Model):
        raise McpError(
            f"pymc_step requires a PyMC model, such as fit.pymc_model; got {type(model).__name__}."
        )
    names = {
        name
        for point in _find_location_variables(model)
        for name in (*point.intercepts, *point.coefficients, *point.deviations)
    }
    if not names:
        return []
    if "x" not in model.named_vars:
        raise McpError("pymc_step requires the range of x. Keep pm.Data('x', ...) in the model.")
    variables = [model.rvs_to_values[rv] for rv in model.free_RVs if rv.name in names]
    return [ChangePointStep(variables, model=model, pilot_points=pilot_points)]


def _find_location_variables(model: pm.Model) -> list[_VariableNames]:
    def find_free_ancestors(names: list[str]) -> list[str]:
        found = set(ancestors([model[name] for name in names], blockers=model.free_RVs))
        return [rv.name for rv in model.free_RVs if rv in found and rv.dtype.startswith("float")]

    points = []
    for name in filter(re.compile(r"cp_\d+").fullmatch, model.named_vars):
        members = [other for other in model.named_vars if other.startswith(f"{name}_")]
        deviations = [m for m in members if f"{m}_sd" in members and model[m].ndim == 1]
        scales = {f"{name}_width", *(f"{deviation}_sd" for deviation in deviations)}
        coefficients = [m for m in members if m not in scales and model[m].ndim == 0]
        points.append(_VariableNames(*map(find_free_ancestors, ([name], coefficients, deviations))))
    return points


class ChangePointStep(BlockedStep):
    """Updates each change point across all of x, and then locally together with other variables.

    A slope or intercept is often strongly correlated with a change point. During tuning, the step
    regresses all continuous variables on it, and samples along the resulting direction.
    """

    name = "change_points"

    def __init__(
        self, vars: list[Any], *, model: pm.Model, pilot_points: Sequence[dict[str, Any]] = ()
    ) -> None:
        """`pilot_points` are posterior draws that give the directions at the start of tuning."""
        self.vars, self.var_names = vars, [variable.name for variable in vars]
        self.rng = np.random.default_rng()
        point = model.initial_point()
        self.value_names = [variable.name for variable in model.value_vars]
        [logp], raveled = join_nonshared_inputs(point, [model.logp()], model.value_vars)
        self.compute_logp = pm.compile([raveled], logp)
        self.compute_logp.trust_input = True
        sizes = [point[name].size for name in self.value_names]
        owners = np.repeat([model.values_to_rvs[var].name for var in model.value_vars], sizes)
        self.is_continuous = np.repeat(
            [point[n].dtype.kind == "f" for n in self.value_names], sizes
        )
        self.x_span = float(np.ptp(model["x"].eval(mode="FAST_COMPILE")))
        self.change_points = []
        for names in _find_location_variables(model):
            sds = [f"{name}_sd" for name in names.deviations]
            groups = names.intercepts, names.coefficients, names.deviations, sds
            self.change_points.append(
                _Indices(*(np.flatnonzero(np.isin(owners, g)) for g in groups))
            )
        self.initial_directions: list[FloatArray] = []
        self.initial_widths = np.full(len(owners), self.x_span)
        if pilot_points:
            positions = [self._ravel_point(point).data for point in pilot_points]
            self.initial_directions, self.initial_widths = self._fit_directions(positions)
        self.reset_tuning()

    def reset_tuning(self) -> None:
        self.tune, self.iteration, self.window_length = True, 0, INITIAL_WINDOW_LENGTH
        self.window: list[FloatArray] = []
        self.directions, self.widths = self.initial_directions, self.initial_widths

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        if point.keys() != set(self.value_names):
            raise McpError("The model has changed since pymc_step was called. Call it again.")
        self.iteration += 1
        if self.tune and self.iteration <= FIXED_ITERATION_COUNT:
            return point, [{}]
        raveled = self._ravel_point(point)
        self.position = raveled.data.astype(float)
        self.logp = float(self.compute_logp(self.position))
        for indices in self.change_points:
            self._update_change_point(indices)
        for direction in self.directions:
            self._sample_along(direction)
        if self.tune:
            self._adapt_directions()
        return DictToArrayBijection.rmap(RaveledVars(self.position, raveled.point_map_info)), [{}]

    def _ravel_point(self, point: dict[str, Any]) -> RaveledVars:
        return DictToArrayBijection.map({name: point[name] for name in self.value_names})

    def _update_change_point(self, indices: _Indices) -> None:
        for index in indices.intercepts:
            direction = np.zeros(len(self.position))
            # The groups' locations stay fixed.
            direction[index], direction[indices.deviations] = self.x_span, -self.x_span
            self._sample_along(direction)
        for index in (*indices.coefficients, *indices.deviations):
            direction, is_wide = np.zeros(len(self.position)), self.rng.random() < WIDE_SLICE_RATE
            direction[index] = self.x_span if is_wide else self.widths[index]
            self._sample_along(direction)
        if len(indices.sds):  # scaling the deviations too lets their SD approach zero and return
            start = self.position

            def scale_deviations(log_factor: float) -> FloatArray:
                position = start.copy()
                position[indices.sds] += log_factor
                position[indices.deviations] *= np.exp(log_factor)
                return position

            self._sample_slice(scale_deviations, LOG_SCALE_SLICE_WIDTH, len(indices.deviations))

    def _sample_along(self, direction: FloatArray) -> None:
        start = self.position
        self._sample_slice(lambda t: start + t * direction)

    def _sample_slice(
        self, path: Callable[[float], FloatArray], width: float = 1.0, log_jacobian: float = 0.0
    ) -> None:
        """Shrink a randomly placed interval toward the current point, path(0) (Neal 2003)."""
        threshold = self.logp - self.rng.standard_exponential()
        right = width * self.rng.random()
        left = right - width
        while right - left > 1e-15:
            t = left + (right - left) * self.rng.random()
            position = path(t)
            logp = float(self.compute_logp(position))
            if threshold < logp + log_jacobian * t < np.inf:
                self.position, self.logp = position, logp
                return
            left, right = (t, right) if t < 0 else (left, t)

    def _adapt_directions(self) -> None:
        self.window.append(self.position)
        if len(self.window) == self.window_length:
            self.directions, self.widths = self._fit_directions(self.window)
            self.window, self.window_length = [], 2 * self.window_length

    def _fit_directions(self, positions: list[FloatArray]) -> tuple[list[FloatArray], FloatArray]:
        """Return the regression directions, and each coordinate's slice width."""
        draws = (positions - np.mean(positions, axis=0)) * self.is_continuous
        directions, widths = [], SLICE_WIDTH * draws.std(axis=0)
        for indices in self.change_points:
            # The data determine the change point or, with groups, their locations.
            location = draws[:, indices.intercepts].sum(axis=1)
            if len(indices.deviations):
                locations = location[:, None] + draws[:, indices.deviations]
                location = locations.mean(axis=1)
                sds = locations.std(axis=0)
                widths[indices.deviations] = np.minimum(SLICE_WIDTH * sds, self.x_span)
            for regressor in (location, *draws[:, indices.coefficients].T):
                if sd := regressor.std():
                    directions.append(SLICE_WIDTH * regressor @ draws / len(draws) / sd)
        return directions, widths
