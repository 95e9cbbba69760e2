"""Exact, independent draws from the joint prior.

A constraint restricts the joint prior, with one overall constant. So a draw that violates one is
rejected whole, with the parameters that its priors use; nothing is redrawn in place.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pymcp.distributions.lkj import draw_correlations
from pymcp.distributions.registry import compute_truncated_quantile
from pymcp.distributions.truncated import TruncatedDistribution
from pymcp.errors import McpError
from pymcp.expressions.nodes import evaluate_expression
from pymcp.model.data import ModelData
from pymcp.model.draws import ParameterValues
from pymcp.model.group_centering import collect_shifts
from pymcp.model.locations import (
    compute_deviation_bounds,
    find_location_cells,
)
from pymcp.model.parameters import Distribution, GroupBlock, Parameter
from pymcp.model.spec import Model
from pymcp.priors.constraint_checker import ConstraintChecker
from pymcp.priors.ordered_sampling import OrderedCenterSampler
from pymcp.typing import FloatArray

INITIAL_BATCH_SIZE, MAX_BATCH_SIZE = 500, 100_000
MAX_BATCH_ELEMENTS = 4_000_000  # location cells times draws
# Sampling stops if the acceptance rate is below the minimum after this many attempts.
MIN_ATTEMPTS_BEFORE_ABORT, MIN_ACCEPTANCE_RATE = 500_000, 2e-5
_MAX_Z_SCORE = 37  # beyond it, the normal CDF underflows


def draw_prior(model: Model, draw_count: int, rng: np.random.Generator) -> FloatArray:
    """Return an array of draws by `model.scalar_names`."""
    values = _PriorSampler(model, rng).draw_values(draw_count)
    for block in model.blocks:
        if block.correlation is not None:
            dimension = len(block.sds)
            values[block.correlation] = draw_correlations(
                block.lkj_shape, dimension, draw_count, rng
            )
    level_counts = {column: len(levels) for column, levels in model.levels.items()}
    values |= _draw_block_deviations(model, values, level_counts, rng, {})
    arrays = (values[parameter.name] for parameter in model.parameters)
    return np.vstack([np.empty((0, draw_count)), *arrays]).T.copy()


def draw_deviations(
    model: Model,
    values: ParameterValues,
    level_counts: Mapping[str, int],
    rng: np.random.Generator,
    fixed_values: ParameterValues | None = None,
) -> dict[str, FloatArray]:
    """Draw unshifted deviations, as levels by draws, for the grouping columns in `level_counts`.

    If a change point has covariates, `model.rows` must be the rows of those levels. Where these
    leave a location no interval, it is at its lower bound. Entries of `fixed_values` that are not
    NaN replace draws, and bound later change points.
    """
    deviations = _draw_block_deviations(model, values, level_counts, rng, fixed_values or {})
    if model.cp_group_col and model.cp_group_col in level_counts:
        level_count = level_counts[model.cp_group_col]
        cells = _select_cells(model, level_count)
        deviations |= _draw_location_deviations(
            model, cells, level_count, values, rng, fixed_values or {}
        )[0]
    return deviations


def build_correlation_matrices(block: GroupBlock, values: ParameterValues) -> FloatArray:
    """Return a correlated block's matrix for each draw."""
    assert block.correlation is not None
    correlations, dimension = values[block.correlation].T, len(block.sds)
    matrices = np.tile(np.eye(dimension), (len(correlations), 1, 1))
    rows, columns = np.triu_indices(dimension, 1)
    matrices[:, rows, columns] = matrices[:, columns, rows] = correlations
    return matrices


def _override_draws(draws: FloatArray, fixed: FloatArray | None) -> FloatArray:
    return draws if fixed is None else np.where(np.isnan(fixed), draws, fixed)


def _draw_block_deviations(
    model: Model,
    values: ParameterValues,
    level_counts: Mapping[str, int],
    rng: np.random.Generator,
    fixed_values: ParameterValues,
) -> dict[str, FloatArray]:
    centered: dict[str, FloatArray] = {}
    for block in model.blocks:
        if block.group_col in level_counts:
            sds = np.stack([values[name] for name in block.sds])[:, None, :]
            noise = rng.standard_normal((len(sds), level_counts[block.group_col], sds.shape[-1]))
            if block.correlation is not None:
                variances, axes = np.linalg.eigh(build_correlation_matrices(block, values))
                factor = axes * np.sqrt(variances.clip(0))[:, None, :]
                noise = np.einsum("dij,jgd->igd", factor, noise)
            centered |= zip(block.deviations, sds * noise, strict=True)
    shifts, deviations = collect_shifts(model), {}

    def remove_shift(name: str) -> FloatArray:
        if name not in deviations:
            draws = centered[name]
            for other, weight in shifts.get(name, {}).items():
                draws = draws - weight * remove_shift(other)
            deviations[name] = _override_draws(draws, fixed_values.get(name))
        return deviations[name]

    return {name: remove_shift(name) for name in centered}


def _select_cells(model: Model, level_count: int) -> ModelData:
    """Return a row for each distinct combination of the change points' covariates and group."""
    if any(point.covariate_terms for point in model.change_points):
        return find_location_cells(model, model.rows).rows
    rows = replace(model.rows, columns=()).take_rows(np.zeros(level_count, np.int64))
    return replace(rows, groups={str(model.cp_group_col): np.arange(level_count)})


def _draw_location_deviations(
    model: Model,
    cells: ModelData,
    level_count: int,
    values: ParameterValues,
    rng: np.random.Generator,
    fixed_values: ParameterValues,
) -> tuple[dict[str, FloatArray], np.ndarray]:
    """Return the change points' deviations, and by draw whether every interval is nonempty."""
    deviations: dict[str, FloatArray] = {}
    is_feasible = np.asarray(True)
    for point in model.change_points:
        if point.sd is None or point.deviation is None:
            continue
        known = {**values, **deviations}
        lower, upper = compute_deviation_bounds(model, point, cells, known, level_count)
        is_feasible = is_feasible & (lower <= upper).all(axis=0)
        upper, sd = np.maximum(lower, upper), values[point.sd]
        p = rng.random(np.broadcast_shapes(upper.shape, sd.shape))
        draws = compute_truncated_quantile("dnorm", p, [0.0, sd], lower, upper)
        nearest = np.clip(0.0, lower, upper)
        draws = np.where(np.abs(nearest) >= _MAX_Z_SCORE * sd, nearest, draws)
        deviations[point.deviation] = _override_draws(draws, fixed_values.get(point.deviation))
    return deviations, is_feasible


class _PriorSampler:
    """Rejection sampling of the scalars and of the change points' deviations."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self._model, self._rng = model, rng
        self._center_sampler = OrderedCenterSampler(model)
        self._level_count = len(model.levels[model.cp_group_col]) if model.cp_group_col else 1
        self._cells = _select_cells(model, self._level_count)
        self._checker = ConstraintChecker(model, self._cells)
        # Stage k completes change point k, so that most rejections precede most of the work.
        final_stage = model.segment_count
        stages = {t.parameter: point.index for point in model.change_points for t in point.terms}
        for parameter in reversed(model.sorted_scalars):
            stage = stages.setdefault(parameter.name, final_stage)
            stages |= {name: min(stages.get(name, stage), stage) for name in parameter.parents}
        self._stages: dict[int, list[Parameter]] = {k: [] for k in range(1, final_stage + 1)}
        for parameter in model.sorted_scalars:
            self._stages[stages[parameter.name]].append(parameter)

    def draw_values(self, draw_count: int) -> dict[str, FloatArray]:
        max_size = min(MAX_BATCH_SIZE, max(1, MAX_BATCH_ELEMENTS // len(self._cells)))
        size = min(draw_count, INITIAL_BATCH_SIZE, max_size)
        batches, attempt_count, accepted_count = [], 0, 0
        while accepted_count < draw_count:
            can_abort = attempt_count > MIN_ATTEMPTS_BEFORE_ABORT
            if can_abort and accepted_count < MIN_ACCEPTANCE_RATE * attempt_count:
                raise McpError(self._format_failure(accepted_count, attempt_count))
            with np.errstate(all="ignore"):
                values, batch_count = self._draw_batch(size)
            batches += [values] if batch_count else []
            attempt_count, accepted_count = attempt_count + size, accepted_count + batch_count
            # The size grows slowly, since the envelope of the centers improves with each batch.
            expected = 1.2 * (draw_count - accepted_count) * attempt_count / max(accepted_count, 1)
            size = min(int(expected) + 16, max(size * 3 // 2, INITIAL_BATCH_SIZE), max_size)
        return {
            name: np.concatenate([batch[name] for batch in batches], axis=-1)[..., :draw_count]
            for name in batches[0]
        }

    def _format_failure(self, accepted_count: int, attempt_count: int) -> str:
        remedy = "Lower the minimum lengths, or change the priors that contradict them."
        if any(point.covariate_terms for point in self._model.change_points):
            remedy = (
                "The order must hold in every row, so use narrower priors for the coefficients "
                "in cp(), or tie them, as with {'cp_2_z': 'cp_1_z'}; or lower the minimum lengths."
            )
        return (
            f"Only {accepted_count} of {attempt_count:,} prior draws had the change points in "
            f"order, and valid arguments and bounds in every prior. {remedy}"
        )

    def _draw_batch(self, size: int) -> tuple[dict[str, FloatArray], int]:
        """Return the accepted draws of `size` attempts, and their number."""
        model = self._model
        centers = self._center_sampler.draw_centers(size, self._rng)
        size = min(map(len, centers.values()), default=size)
        values: dict[str, FloatArray] = {}
        for stage, parameters in self._stages.items():
            is_accepted = np.ones(size, bool)
            for parameter in parameters:
                name, index = parameter.name, parameter.change_point
                if parameter.role == "change_point" and index in centers:
                    shift = self._checker.compute_mean_center(index, values | {name: np.zeros(1)})
                    values[name] = centers[index] - shift
                else:
                    values[name] = self._draw_scalar(parameter, values, size)
                is_accepted &= np.isfinite(values[name])
            if stage < model.segment_count:
                is_accepted &= self._checker.check_change_point(stage, values)
            elif model.cp_group_col and size:
                deviations, is_feasible = _draw_location_deviations(
                    model, self._cells, self._level_count, values, self._rng, {}
                )
                values, is_accepted = values | deviations, is_accepted & is_feasible
            if not is_accepted.all():
                values = {name: draws[..., is_accepted] for name, draws in values.items()}
                centers = {index: draws[is_accepted] for index, draws in centers.items()}
                size = int(is_accepted.sum())
            if not size:
                break
        return values, size

    def _draw_scalar(self, parameter: Parameter, values: ParameterValues, size: int) -> FloatArray:
        """Draw given the parents, with NaN where they leave the prior undefined."""
        assert parameter.prior is not None
        if isinstance(parameter.prior, Distribution):
            prior = TruncatedDistribution(parameter.prior, values)
            draws = np.where(prior.is_valid, prior.compute_quantile(self._rng.random(size)), np.nan)
        else:
            draws = np.full(size, evaluate_expression(parameter.prior, values), dtype=float)
        return np.where(draws >= 0, draws, np.nan) if parameter.is_positive else draws
