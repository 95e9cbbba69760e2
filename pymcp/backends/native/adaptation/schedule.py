"""How often each move runs. Every choice follows from counts and draws, never from a clock."""

import numpy as np

from pymcp.backends.native.adaptation.copula import NO_COPULA
from pymcp.backends.native.adaptation.statistics import estimate_autocorrelation_time
from pymcp.backends.native.encoding.plan import SamplingPlan
from pymcp.backends.native.encoding.slices import SliceCondition
from pymcp.backends.native.kernels.model_tables import FIRST_LAG, LOG_SLICE
from pymcp.backends.native.kernels.records import ABSENT, BoolArray
from pymcp.backends.native.kernels.types import (
    COEFFICIENT_MOVE,
    FIRST_COPULA_PROPOSAL,
    MODE_JUMP,
    SIGMA_MOVE,
    Schedule,
    StepSizes,
    Tuning,
)
from pymcp.typing import FloatArray

MODE_JUMP_RATE = 0.05
_MIN_COPULA_ACCEPTANCE_RATE = 0.04
# An interpolation table. The other moves release a chain from states that the copula underweights.
_LOCAL_RATE_BY_COPULA_ACCEPTANCE = (0.15, 0.4, 0.6, 0.8), (1.0, 0.35, 0.15, 0.07)
_COLLAPSED_LOCAL_RATE_FACTOR = 2.0  # collapsed moves are cheap
_MIN_JOINT_ACCEPTANCE_RATE = 0.4  # below it, the levels of a factor move one by one
# Sweeps are repeated until one draw in this many is independent, within the limits below.
_TARGET_AUTOCORRELATION_TIME = 5
_MAX_SWEEP_COUNT, _MAX_ROW_OPERATIONS_PER_ITERATION = 40, 2_000_000
_MAX_ANNEALING_PROPOSALS, _MIN_UNSCORED_PROPOSAL_COUNT = 200, 8
_COSTLY_DESIGN_SIZE, _LARGE_LEVEL_COUNT, _LARGE_SLOT_COUNT = 40_000, 30, 10


def replace_schedule(tuning: Tuning, **changes: float | FloatArray) -> Tuning:
    return tuning._replace(schedule=tuning.schedule._replace(**changes))  # type: ignore[arg-type]


def is_fully_collapsed(plan: SamplingPlan) -> bool:
    return plan.uses_prefix_sums and plan.tables.coefficients.is_exact


def _count_dense_slots(plan: SamplingPlan) -> float:
    """Return the mean number of design columns per row; all sparse slots count as one."""
    is_sparse = plan.tables.coefficients.slots["is_sparse"]
    return float(np.sum(~is_sparse) / len(plan.model.responses) + is_sparse.any())


def _is_costly(plan: SamplingPlan) -> bool:
    design_size = len(plan.layout) * max(_count_dense_slots(plan), 4)
    return not plan.uses_prefix_sums and design_size > _COSTLY_DESIGN_SIZE


def _count_separable_levels(plan: SamplingPlan) -> int:
    """Return the number of sparse slots if `run_factor_level_move` can move them all, else 0."""
    slots = plan.tables.coefficients.slots
    are_separable = np.array_equal(slots["is_sparse"], slots["prior_index"] != ABSENT)
    return int(slots["is_sparse"].sum()) if are_separable and not plan.uses_prefix_sums else 0


def build_slot_blocks(plan: SamplingPlan, separates_levels: bool) -> BoolArray:
    """Many lags get a block of their own: given the rest, their scoring step is nearly exact."""
    slots = plan.tables.coefficients.slots
    is_scored = ~(slots["is_sparse"] & separates_levels)
    is_lag = slots["predictor"] >= FIRST_LAG
    if is_lag.sum() / len(plan.model.responses) <= _LARGE_SLOT_COUNT:
        return is_scored[None]
    return np.array([is_scored & ~is_lag, is_scored & is_lag])


def _compute_scoring_probabilities(plan: SamplingPlan, step_sizes: list[StepSizes]) -> FloatArray:
    """Scoring costs several passes. A jump between well-determined levels gains little from it."""
    counts = np.sum([own.location_counts for own in step_sizes], axis=0)
    unscored_rates, scored_rates = ((counts[..., 1] + 0.5) / (counts.sum(axis=2) + 1)).T
    is_measured = counts[:, 0].sum(axis=1) >= _MIN_UNSCORED_PROPOSAL_COUNT
    # Group deviations follow a change point only in a scored proposal.
    may_skip = is_measured & (plan.tables.groups.predictor_batch_count == 0)
    return np.where(may_skip & (unscored_rates > 0.6 * scored_rates), 0.15, 0.85)


def _compute_min_acceptance_rate(step_sizes: list[StepSizes], move: int) -> float:
    return min(
        (own.acceptance_counts[move] + 0.5) / (own.proposal_counts[move] + 1) for own in step_sizes
    )


def _compute_slice_rates(
    plan: SamplingPlan,
    is_annealing: bool,
    coefficient_acceptance: float,
    sigma_acceptance: float,
    separates_levels: bool,
) -> FloatArray:
    """Return the slices per sweep. Fallbacks rise as the two acceptance rates fall."""
    min_rate = 0.005 if _is_costly(plan) else 0.03

    def compute_fallback_rate(acceptance_rate: float, threshold: float) -> float:
        return min(max((threshold - acceptance_rate) / (threshold - 0.1), min_rate), 1.0)

    # A slice of one slot costs as much as a proposal of all, so many slots share a total rate.
    excess = max(1, len(plan.analysis.slots) / len(plan.model.responses) / _LARGE_SLOT_COUNT)
    threshold = 0.7 if len(plan.analysis.slots) <= _LARGE_SLOT_COUNT else 0.3
    coefficient_rate = compute_fallback_rate(coefficient_acceptance, threshold) / excess
    if is_fully_collapsed(plan):
        coefficient_rate = 0.0
    elif plan.tables.data.is_scale_modeled and plan.tables.priors.free_change_point_count > 1:
        # A segment of one row has a funnel in its mean and scale, where scoring is rejected.
        coefficient_rate = max(coefficient_rate, 10 * min_rate / excess)
    level_count = len(plan.tables.priors.level_cell_starts) - 1
    rates = {
        SliceCondition.ALWAYS: 1.0,
        SliceCondition.WHEN_LEVELS_ARE_SEPARATED: float(separates_levels),
        SliceCondition.AFTER_ANNEALING: 0.0
        if is_annealing
        else 1.0 + (level_count <= _LARGE_LEVEL_COUNT),
        SliceCondition.WHEN_COEFFICIENT_MOVES_FAIL: coefficient_rate,
        SliceCondition.WHEN_ARCHIVED_AND_COEFFICIENT_MOVES_FAIL: 0.0
        if is_annealing
        else coefficient_rate,
        SliceCondition.WHEN_SIGMA_MOVES_FAIL: compute_fallback_rate(sigma_acceptance, 0.7),
    }
    return np.array([rates[direction.condition] for direction in plan.slice_directions])


def create_annealing_schedule(plan: SamplingPlan) -> Schedule:
    tables, parameter_count = plan.tables, len(plan.tables.location_parameters)
    location_count = parameter_count * (1 if _is_costly(plan) else 3)
    if plan.uses_prefix_sums and parameter_count:
        # Proposals cost nothing per row, and more rows have more local modes.
        location_count = max(
            12 * parameter_count if parameter_count > 1 else 4,
            min(len(plan.layout) // 100, _MAX_ANNEALING_PROPOSALS),
        )
    separates_levels = (
        _count_separable_levels(plan) > _LARGE_LEVEL_COUNT and not tables.data.is_normal
    )
    return Schedule(
        updates_latent_responses=len(tables.data.latent_rows) > 0,
        copula_move_count=0,
        local_rate=1.0,
        location_count=location_count,
        coefficient_rate=1.0,
        scoring_probabilities=np.ones(parameter_count),
        slot_blocks=build_slot_blocks(plan, separates_levels),
        separates_levels=separates_levels,
        mode_jump_rate=0.0,
        batch_count=tables.groups.predictor_batch_count,
        noncentered_rates=np.array(
            tables.groups.hyperparameters["batch"] < tables.groups.predictor_batch_count, float
        ),
        draws_sigma=bool(tables.data.scale_blocks["is_drawn"].any()),
        slice_rates=_compute_slice_rates(
            plan, True, 0.68 if _is_costly(plan) else 0.6, 0.0, separates_levels
        ),
    )


def _compute_noncentered_rates(plan: SamplingPlan, step_sizes: list[StepSizes]) -> FloatArray:
    """A non-centered move costs a pass, so it is rare where its steps are short beside slices'."""
    directions = {
        direction.value_index: index for index, direction in enumerate(plan.slice_directions)
    }
    indices = [directions[index] for index in plan.tables.groups.hyperparameters["value_index"]]
    ratios = np.max(
        [own.noncentered_scales / own.slice_widths[indices] for own in step_sizes], axis=0
    )
    return np.clip((6 * ratios) ** 2, 0.1, 1.0)


def adapt_schedule(
    plan: SamplingPlan,
    previous: Tuning,
    step_sizes: list[StepSizes],
    is_walk_only: BoolArray,
    has_copula: bool,
) -> Schedule:
    schedule = previous.schedule
    proposal_count = 1 if _is_costly(plan) else 3 + plan.uses_prefix_sums
    noncentered_rates = np.ones_like(schedule.noncentered_rates)
    if len(noncentered_rates) and not previous.is_annealing:
        noncentered_rates = _compute_noncentered_rates(plan, step_sizes)
    has_jumped = any(own.acceptance_counts[MODE_JUMP] for own in step_sizes)
    acceptance_rate = _compute_min_acceptance_rate(step_sizes, COEFFICIENT_MOVE)
    separates_levels = schedule.separates_levels
    if not separates_levels and _count_separable_levels(plan):
        separates_levels = bool(acceptance_rate < _MIN_JOINT_ACCEPTANCE_RATE)
        acceptance_rate = 1.0 if separates_levels else acceptance_rate
    scoring_probabilities = _compute_scoring_probabilities(plan, step_sizes)
    slot_blocks = build_slot_blocks(plan, separates_levels)
    # Scored proposals of the locations update the coefficients too.
    are_slots_moved = len(slot_blocks) == 1 and scoring_probabilities.sum() > 0.8
    return schedule._replace(
        scoring_probabilities=scoring_probabilities,
        slot_blocks=slot_blocks,
        separates_levels=separates_levels,
        copula_move_count=max(schedule.copula_move_count, 1) if has_copula else 0,
        location_count=int(np.where(is_walk_only, 1, proposal_count).sum()),
        coefficient_rate=0.25 if are_slots_moved and not plan.model.cp_group_col else 1.0,
        mode_jump_rate=MODE_JUMP_RATE if has_jumped else 0.0,
        batch_count=len(plan.tables.groups.batches),
        noncentered_rates=noncentered_rates,
        slice_rates=_compute_slice_rates(
            plan,
            False,
            acceptance_rate,
            _compute_min_acceptance_rate(step_sizes, SIGMA_MOVE),
            separates_levels,
        ),
    )


def adapt_copula_rates(plan: SamplingPlan, tuning: Tuning, step_sizes: list[StepSizes]) -> Tuning:
    """Let copula moves do most of the work if they are often accepted, or else drop them."""
    acceptance_rate = _compute_min_acceptance_rate(step_sizes, FIRST_COPULA_PROPOSAL)
    if not step_sizes[0].proposal_counts[FIRST_COPULA_PROPOSAL]:
        return tuning
    if not tuning.schedule.copula_move_count or acceptance_rate < _MIN_COPULA_ACCEPTANCE_RATE:
        tuning = tuning._replace(copula=NO_COPULA)
        return replace_schedule(tuning, copula_move_count=0, local_rate=1.0)
    local_rate = float(np.interp(acceptance_rate, *_LOCAL_RATE_BY_COPULA_ACCEPTANCE))
    if is_fully_collapsed(plan):
        local_rate = min(_COLLAPSED_LOCAL_RATE_FACTOR * local_rate, 1.0)
    return replace_schedule(tuning, local_rate=local_rate)


def _compute_max_sweep_count(plan: SamplingPlan, schedule: Schedule) -> int:
    response_count = len(plan.model.responses)
    pass_count = 2 + 2 * schedule.copula_move_count + 2 * schedule.location_count
    pass_count += (
        4
        * (plan.tables.groups.batches["color_count"].sum() + schedule.slice_rates.sum())
        / response_count
    )
    pass_cost = len(plan.layout) * (1 + _count_dense_slots(plan) / 8)
    if plan.uses_prefix_sums:
        pass_cost = 10 * len(plan.analysis.slots)
    return min(
        _MAX_SWEEP_COUNT, int(_MAX_ROW_OPERATIONS_PER_ITERATION / (1 + pass_count * pass_cost))
    )


def increase_sweep_count(
    plan: SamplingPlan, tuning: Tuning, values: FloatArray, tolerance: float
) -> Tuning:
    """Add moves if `values` have at least `tolerance` times the target autocorrelation time."""
    time = estimate_autocorrelation_time(values)
    hyperparameters = plan.tables.groups.hyperparameters
    if len(sd_indices := hyperparameters["value_index"][hyperparameters["is_sd"]]):
        # Only its log shows that an SD has been stuck near zero.
        time = max(time, estimate_autocorrelation_time(np.log(values[:, :, sd_indices])))
    factor = time / _TARGET_AUTOCORRELATION_TIME
    if factor < tolerance:
        return tuning
    if tuning.schedule.local_rate < 1:
        factor *= tuning.schedule.local_rate
        tuning = replace_schedule(tuning, local_rate=1.0)
    sweep_count = min(
        round(tuning.sweep_count * factor), _compute_max_sweep_count(plan, tuning.schedule)
    )
    return tuning._replace(sweep_count=max(tuning.sweep_count, sweep_count))


def slice_scales_always(plan: SamplingPlan, tuning: Tuning) -> Tuning:
    """Under a weak likelihood, sigma has the heavy tail of its prior, which direct draws miss."""
    is_scale = plan.tables.slices.directions["kind"] == LOG_SLICE
    return replace_schedule(tuning, slice_rates=np.maximum(tuning.schedule.slice_rates, is_scale))
