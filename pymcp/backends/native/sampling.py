"""Draw from the posterior of any model."""

import numpy as np

from pymcp.backends.native.adaptation.schedule import increase_sweep_count
from pymcp.backends.native.chains import ChainGroup, Trace, export_imputed
from pymcp.backends.native.executor import ChainExecutor
from pymcp.backends.native.warmup import adapt_chains, warm_up_chains
from pymcp.model.draws import Draws, SamplerConfig
from pymcp.model.group_centering import apply_shifts, collect_shifts, invert_shifts
from pymcp.model.spec import Model

_MIN_ITERATIONS_TO_READAPT = 500
_READAPTATION_TOLERANCES = 2.0, 4.0  # by repetition, times the target autocorrelation time


def _readapt_if_slow(group: ChainGroup, trace: Trace, tolerance: float) -> bool:
    """Adapt again if `trace` mixed far worse than the target. Return whether to repeat it."""
    previous = group.tuning
    if trace.values.shape[1] < _MIN_ITERATIONS_TO_READAPT:
        return False
    tuning = increase_sweep_count(group.plan, previous, trace.values, tolerance)
    if (tuning.sweep_count, tuning.schedule.local_rate) == (
        previous.sweep_count,
        previous.schedule.local_rate,
    ):
        return False
    group.tuning = tuning
    adapt_chains(group, trace.values, 0.0)
    return True


def sample(model: Model, config: SamplerConfig) -> Draws:
    iteration_count = config.chains * (config.warmup + config.iter)
    with ChainExecutor(min(config.cores, config.chains), iteration_count, config.quiet) as executor:
        group = warm_up_chains(model, config, executor)
        trace = group.advance(executor, np.ones(config.iter))
        for tolerance in _READAPTATION_TOLERANCES:
            if not _readapt_if_slow(group, trace, tolerance):
                break
            executor.expect(config.chains * config.iter)
            trace = group.advance(executor, np.ones(config.iter))
    values = apply_shifts(model, invert_shifts(collect_shifts(model)), trace.values)
    return Draws(values, export_imputed(group.plan, trace.imputed))
