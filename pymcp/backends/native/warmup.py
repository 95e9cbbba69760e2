"""The warm-up schedule: anneal, search for short segments, then adapt the proposals."""

from dataclasses import replace

import numpy as np

from pymcp.backends.native.adaptation import schedule, window_scan
from pymcp.backends.native.adaptation.copula import fit_copula
from pymcp.backends.native.adaptation.group_directions import fit_group_directions
from pymcp.backends.native.adaptation.statistics import find_stuck_chains
from pymcp.backends.native.adaptation.tuning import adapt_tuning
from pymcp.backends.native.chains import ChainGroup, Trace, create_chain_generators, start_chains
from pymcp.backends.native.encoding.plan import SamplingPlan, build_plan
from pymcp.backends.native.executor import ChainExecutor, CompileNotice
from pymcp.backends.native.initialization import center_inits
from pymcp.backends.native.kernels.records import BoolArray
from pymcp.backends.native.precision import are_prefix_sums_imprecise
from pymcp.model.draws import SamplerConfig
from pymcp.model.group_centering import center_group_effects
from pymcp.model.spec import Model
from pymcp.typing import FloatArray

_MIN_WINDOW_LENGTH = 20
_THINNING_STRIDE, _MIN_ROW_COUNT_TO_THIN = 5, 10_000
_INITIAL_EFFECTIVE_ROW_COUNT = 20  # the weight of the likelihood when annealing starts
_MAX_SCAN_COUNT, _MIN_SCAN_GAIN = 4, 8.0  # the gain is in the log-likelihood


def _anneal_chains(
    group: ChainGroup,
    config: SamplerConfig,
    executor: ChainExecutor,
    length: int,
    is_tempered: bool,
) -> Trace:
    """Raise the inverse temperature to 1 with any location inits fixed, then release them."""
    plan, ramp = group.plan, np.ones(length // 2)
    if is_tempered and len(plan.tables.location_parameters):
        start = min(1.0, _INITIAL_EFFECTIVE_ROW_COUNT / plan.layout.weights.sum())
        ramp = np.geomspace(start, 1, len(ramp))
    indices = plan.tables.location_parameters["value_index"]
    for chain_index, step_sizes in enumerate(group.step_sizes):
        inits = config.get_inits(chain_index)
        step_sizes.is_fixed[indices] = [
            plan.model.scalar_names[index] in inits for index in indices
        ]
    if not any(step_sizes.is_fixed.any() for step_sizes in group.step_sizes):
        return group.advance(executor, np.r_[ramp, np.ones(length - len(ramp))])
    group.advance(executor, ramp)
    for step_sizes in group.step_sizes:
        step_sizes.is_fixed[:] = False
    return group.advance(executor, np.ones(length - len(ramp)))


def _thin_rows(plan: SamplingPlan, config: SamplerConfig) -> Model | None:
    """Return the model on a fraction of its rows, if passes over all of them are costly."""
    model = plan.model
    min_row_count = min(rows.stop - rows.start for rows in plan.layout.response_slices)
    if (
        min_row_count <= _MIN_ROW_COUNT_TO_THIN
        or plan.uses_prefix_sums
        or model.levels
        or any(config.inits)
    ):
        return None
    indices = plan.layout.flat_indices[::_THINNING_STRIDE] % len(model.rows)
    return replace(model, rows=model.rows.take_rows(np.unique(indices)))


def _find_modes(
    plan: SamplingPlan,
    rngs: list[np.random.Generator],
    config: SamplerConfig,
    executor: ChainExecutor,
    length: int,
) -> tuple[ChainGroup, Trace]:
    """Anneal from dispersed initial values, or from the result on fewer rows."""
    if (thinned_model := _thin_rows(plan, config)) is not None:
        pilot, _ = _find_modes(build_plan(thinned_model), rngs, config, executor, length)
        group = ChainGroup(plan, pilot.positions, rngs, pilot.notice)
        if all(group.evaluate_position(index) for index in range(len(rngs))):
            short_length = max(length // 2, _MIN_WINDOW_LENGTH)
            return group, _anneal_chains(group, config, executor, short_length, is_tempered=False)
    group = start_chains(plan, rngs, config, CompileNotice(config.quiet))
    return group, _anneal_chains(group, config, executor, length, is_tempered=True)


def _restart_stuck_chains(group: ChainGroup, trace: Trace) -> BoolArray:
    """Copy the best chain over those in far worse modes, and return which were replaced."""
    best, is_stuck = find_stuck_chains(trace.log_likelihoods)
    source = group.chains[best]
    for index in np.flatnonzero(is_stuck):
        target = group.chains[index]
        target.position[:], target.observations.y[:] = source.position, source.observations.y
        for target_array, source_array in zip(target.step_sizes, source.step_sizes, strict=True):
            target_array[:] = source_array
    return is_stuck


def _search_short_segments(
    group: ChainGroup, trace: Trace, executor: ChainExecutor, length: int
) -> Trace:
    """Propose the windows that the best chain fits worst, for as long as that improves the fit."""
    plan = group.plan
    if (
        len(plan.model.rows) < window_scan.MIN_SCANNED_ROW_COUNT
        or not plan.tables.priors.free_change_point_count
    ):
        return trace
    for _ in range(_MAX_SCAN_COUNT):
        best, _is_stuck = find_stuck_chains(trace.log_likelihoods)
        previous_maximum = trace.log_likelihoods[:, -_MIN_WINDOW_LENGTH // 2 :].max()
        state = group.evaluate_position(best)
        assert state is not None
        windows = np.concatenate(
            [window_scan.find_anomalous_windows(plan, state), group.tuning.windows]
        )
        if not len(windows):
            break
        tuning = group.tuning._replace(
            windows=windows[: window_scan.MAX_WINDOW_COUNT], starts_at_mode=False
        )
        group.tuning = schedule.replace_schedule(
            tuning, mode_jump_rate=0.0 if plan.uses_prefix_sums else 1.0
        )
        executor.expect(len(group.chains) * length)
        trace = group.advance(executor, np.ones(length))
        if trace.log_likelihoods.max() < previous_maximum + _MIN_SCAN_GAIN:
            break
    return trace


def adapt_chains(group: ChainGroup, values: FloatArray, adaptation_rate: float) -> None:
    """Adapt to draws by chain and iteration, and set how fast step sizes adapt from now on."""
    plan, pooled = group.plan, values.reshape(-1, values.shape[-1])
    tuning = adapt_tuning(plan, group.tuning, pooled, group.step_sizes)
    if plan.tables.groups.predictor_batch_count and (state := group.evaluate_position(0)):
        curvatures = group.inverse_temperature * state.curvatures
        tuning = tuning._replace(
            group_directions=fit_group_directions(plan, pooled.mean(axis=0), curvatures)
        )
    group.tuning = tuning._replace(adaptation_rate=adaptation_rate)


def _adapt_proposals(
    group: ChainGroup, trace: Trace, executor: ChainExecutor, window_length: int, trial_length: int
) -> Trace:
    """Run three windows that adapt the proposals, and one that tries the final tuning."""
    short_length = max(window_length // 2, _MIN_WINDOW_LENGTH)
    for discarded_fraction, adaptation_rate in ((2 / 3, 0.2), (1 / 4, 0.1)):
        is_stuck = _restart_stuck_chains(group, trace)
        start = int(discarded_fraction * trace.values.shape[1])
        adapt_chains(group, trace.values[~is_stuck, start:], adaptation_rate)
        trace = group.advance(executor, np.ones(short_length))
    values = trace.values
    for length, adaptation_rate in ((window_length, 0.05), (trial_length, 0.02)):
        adapt_chains(group, values, adaptation_rate)
        group.tuning = schedule.adapt_copula_rates(group.plan, group.tuning, group.step_sizes)
        trace = group.advance(executor, np.ones(length))
        values = np.concatenate([values, trace.values], axis=1)
    tuning = group.tuning
    if tuning.schedule.copula_move_count:
        tuning = tuning._replace(
            copula=fit_copula(group.plan, values.reshape(-1, values.shape[-1]))
        )
    tuning = schedule.adapt_copula_rates(group.plan, tuning, group.step_sizes)
    tuning = schedule.increase_sweep_count(group.plan, tuning, trace.values, 1.5)
    group.tuning = tuning._replace(adaptation_rate=0.0)
    return trace


def warm_up_chains(model: Model, config: SamplerConfig, executor: ChainExecutor) -> ChainGroup:
    """Return tuned chains of `center_group_effects(model)`."""
    config = replace(config, inits=tuple(center_inits(model, inits) for inits in config.inits))
    model, rngs = center_group_effects(model), create_chain_generators(config)
    window_length = max(config.warmup // 5, _MIN_WINDOW_LENGTH)
    trial_length = max(config.warmup - 3 * window_length, window_length)
    group, trace = _find_modes(build_plan(model), rngs, config, executor, window_length)
    trace = _search_short_segments(
        group, trace, executor, max(window_length // 4, _MIN_WINDOW_LENGTH)
    )
    trace = _adapt_proposals(group, trace, executor, window_length, trial_length)
    if group.plan.uses_prefix_sums and are_prefix_sums_imprecise(group, trace):
        executor.expect(config.chains * config.warmup)
        group = ChainGroup(
            build_plan(model, allows_prefix_sums=False), group.positions, rngs, group.notice
        )
        trace = group.advance(executor, np.ones(window_length))
        _adapt_proposals(group, trace, executor, window_length, trial_length)
    return group
