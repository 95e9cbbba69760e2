"""Initial values for PyMC and JAGS, whose chains seldom leave the mode that they start in.

Draws from the prior would leave chains in modes with no mass, and one common initial point would
hide real modes from R-hat. So chains start at the most distant draws of a native pilot run.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pymcp.backends import native
from pymcp.errors import McpError
from pymcp.expressions.nodes import evaluate_expression
from pymcp.model.draws import Draws, SamplerConfig, split_by_parameter
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Model
from pymcp.priors.sampling import draw_prior
from pymcp.typing import FloatArray

PILOT_CHAIN_COUNT, PILOT_WARMUP_COUNT, PILOT_DRAW_COUNT = 4, 500, 500
CANDIDATE_COUNT = 100  # so that a mode with a few percent of the mass is among the candidates
PRIOR_DRAWS_PER_CANDIDATE = 10


def run_pilot_chains(model: Model, config: SamplerConfig) -> Draws:
    pilot_config = replace(
        config,
        chains=max(PILOT_CHAIN_COUNT, len(config.inits)),
        warmup=PILOT_WARMUP_COUNT,
        iter=PILOT_DRAW_COUNT,
        seed=np.random.SeedSequence(config.seed.generate_state(4).tolist()),
        quiet=True,
    )
    return native.sample(model, pilot_config)


def thin_draws(draws: Draws, draw_count: int) -> tuple[FloatArray, FloatArray]:
    """Return the values and imputed responses of evenly spaced draws, one draw per row."""
    total_count = len(draws.pooled)
    indices = np.linspace(0, total_count - 1, draw_count).astype(int)
    imputed = draws.imputed.reshape(total_count, draws.imputed.shape[-1])
    return draws.pooled[indices], imputed[indices]


def select_initial_values(
    model: Model, config: SamplerConfig, pilot: Draws
) -> tuple[FloatArray, FloatArray]:
    """Return the values and the imputed responses, each with a row per chain."""
    values = np.empty((config.chains, pilot.values.shape[-1]))
    imputed = np.empty((config.chains, pilot.imputed.shape[-1]))
    for index, inits in enumerate(config.inits[: config.chains]):
        chains = np.arange(index, config.chains, len(config.inits))
        candidates = thin_draws(pilot, CANDIDATE_COUNT)
        if inits:
            candidates = _apply_inits(model, inits, *candidates, np.random.default_rng(config.seed))
        selected = _select_distant_points(
            _standardize_coordinates(model, candidates[0]), len(chains)
        )
        values[chains], imputed[chains] = (array[selected] for array in candidates)
    return values, imputed


def recompute_derived(model: Model, pooled: FloatArray) -> FloatArray:
    """Return the draws with fixed and derived parameters computed from the others."""
    values, pooled = split_by_parameter(model, pooled), pooled.copy()
    for parameter in model.sorted_scalars:
        if parameter.prior is not None and not isinstance(parameter.prior, Distribution):
            values[parameter.name] = evaluate_expression(parameter.prior, values)
            pooled[:, model.slices[parameter.name].start] = values[parameter.name]
    return pooled


def _apply_inits(
    model: Model,
    inits: Mapping[str, float],
    values: FloatArray,
    imputed: FloatArray,
    rng: np.random.Generator,
) -> tuple[FloatArray, FloatArray]:
    """Return the candidates with a positive density under `inits`, or else such prior draws."""
    prior_values = draw_prior(model, PRIOR_DRAWS_PER_CANDIDATE * len(values), rng)
    prior_imputed = imputed.repeat(PRIOR_DRAWS_PER_CANDIDATE, axis=0)
    for candidates, responses in (values, imputed), (prior_values, prior_imputed):
        for name, value in inits.items():
            candidates[:, model.scalar_names.index(name)] = value
        candidates = recompute_derived(model, candidates)
        points = zip(candidates, responses, strict=True)
        is_feasible = np.isfinite([native.compute_log_density(model, *point) for point in points])
        if is_feasible.any():
            return candidates[is_feasible], responses[is_feasible]
    raise McpError(
        f"No initial point with inits={dict(inits)} has a positive posterior density. Give values "
        "within the priors' bounds, with change points in order, or omit `inits`."
    )


def _standardize_coordinates(model: Model, values: FloatArray) -> FloatArray:
    """Return the coordinates that tell modes apart: the change points, if any of them vary."""
    columns = values[:, [model.slices[point.name].start for point in model.change_points]]
    if not np.ptp(columns, axis=0).any():
        columns = values
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)


def _select_distant_points(points: FloatArray, point_count: int) -> list[int]:
    """Return the indices of a farthest-first traversal of `points`."""
    indices, distances = [], np.linalg.norm(points, axis=1)
    for _ in range(point_count):
        indices.append(int(np.argmax(distances)))
        new_distances = np.linalg.norm(points - points[indices[-1]], axis=1)
        distances = new_distances if len(indices) == 1 else np.minimum(distances, new_distances)
    return indices
