"""Run the mixed-model sampler."""

import numpy as np

from pymcp.backends.native.executor import ChainExecutor
from pymcp.backends.native.mixed.adaptation import create_search_tuning
from pymcp.backends.native.mixed.chains import ChainSet
from pymcp.backends.native.mixed.layout import build_layout
from pymcp.backends.native.mixed.moves.sweep import Move
from pymcp.backends.native.mixed.plan import Plan
from pymcp.backends.native.mixed.precision import PrecisionError, check_finite
from pymcp.backends.native.mixed.warmup import Warmup
from pymcp.backends.native.mixed.windows import estimate_times
from pymcp.model.draws import Draws, SamplerConfig
from pymcp.model.group_centering import apply_shifts, collect_shifts, invert_shifts
from pymcp.model.spec import Model
from pymcp.typing import FloatArray

_MIN_ITERATIONS_TO_ASSESS, _MAX_AUTOCORRELATION_TIME, _MAX_REPETITION_COUNT = 500, 13.0, 2


def _sample_kept_draws(chains: ChainSet, executor: ChainExecutor) -> FloatArray:
    plan, config = chains.plan, chains.config
    chains.tuning.step_probabilities[plan.get_step_index(Move.MONITOR)] = 0.0
    chains.tuning = chains.tuning._replace(adaptation_rate=0.0)
    inverse_temperatures = np.ones((config.chains, config.iter))
    return chains.advance(executor, inverse_temperatures, plan.list_value_addresses())


def _run_chains(chains: ChainSet, executor: ChainExecutor) -> FloatArray:
    """Return the draws as `Plan.convert_draws` expects them."""
    plan, config, warmup = chains.plan, chains.config, Warmup(chains, executor)
    warmup.run()
    draws = _sample_kept_draws(chains, executor)
    for _ in range(_MAX_REPETITION_COUNT * (config.iter >= _MIN_ITERATIONS_TO_ASSESS)):
        positions, deviations = plan.split_draws(draws)
        check_finite(positions)
        times = estimate_times(positions, deviations)
        if not max(times) > _MAX_AUTOCORRELATION_TIME:
            break
        executor.expect(config.chains * config.iter)
        warmup.resume(positions, *times)
        draws = _sample_kept_draws(chains, executor)
    check_finite(draws[:, -1])  # a chain never recovers from NaN
    return draws


def sample_mixed_model(model: Model, config: SamplerConfig) -> Draws | None:
    """Return posterior draws, or None if the general sampler must handle the model."""
    if (layout := build_layout(model)) is None:
        return None
    plan = Plan(layout)
    chains = ChainSet(plan, config, create_search_tuning(plan))
    if not chains.initialize():
        return None
    iteration_count = config.chains * (config.warmup + config.iter)
    thread_count = min(config.cores, config.chains)
    with ChainExecutor(thread_count, iteration_count, config.quiet) as executor:
        try:
            draws = _run_chains(chains, executor)
        except PrecisionError:
            return None
    plan.convert_draws(draws)
    draws = apply_shifts(model, invert_shifts(collect_shifts(model)), draws)
    return Draws(draws, np.empty((config.chains, config.iter, 0)))
