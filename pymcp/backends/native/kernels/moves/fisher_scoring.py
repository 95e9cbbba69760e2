"""Propose location parameters together with coefficients that Fisher scoring fits to them."""

import numpy as np

from pymcp.backends.native.kernels.density.posterior import (
    compute_log_posterior,
    evaluate_state,
    update_predictors,
)
from pymcp.backends.native.kernels.density.slots import (
    apply_slot_steps,
    compute_exponent_of_zero_step,
    compute_precision_log_ratio,
    draw_slot_steps,
    is_slot_fixed,
    set_prior_precisions,
)
from pymcp.backends.native.kernels.model_tables import ALL_RESPONSES, ALL_SLOTS
from pymcp.backends.native.kernels.moves.metropolis import (
    adapt_location_walk,
    count_proposal,
    propose_trial_locations,
)
from pymcp.backends.native.kernels.priors.expressions import update_derived_values
from pymcp.backends.native.kernels.priors.locations import (
    compute_change_point_log_prior,
    compute_mean_center,
)
from pymcp.backends.native.kernels.random import accept_proposal, draw_uniform, round_stochastically
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import COEFFICIENT_MOVE, Sampler, State
from pymcp.numerics.linalg import add_scaled, copy_vector
from pymcp.numerics.numba_compat import call_kernel, inline, kernel, swap_records

_MARGINAL_PROBABILITY = 0.8
_MAX_UNSCORED_DISTANCE = 0.15  # as a fraction of the mean length of a segment
_MAX_NEWTON_ITERATIONS, _MIN_STEP_LENGTH = 30, 1e-9
_MODE_TOLERANCE = 0.05  # in the log posterior


@inline
def _discard_fixed_steps(sampler: Sampler, block: int) -> float:
    """Set the steps of the slots outside `block` to 0, and return the exponent of their density."""
    steps, exponent = sampler.scratch.slot_steps, 0.0
    for index in range(len(steps)):
        if is_slot_fixed(sampler, block, index):
            exponent -= 0.5 * steps[index] * steps[index]
            steps[index] = 0.0
    return exponent


@kernel
def _propose_slots(sampler: Sampler, anchor: State, block: int) -> float:
    """Step the trial's slots of `block`, and evaluate it. Return the log Metropolis ratio."""
    current, trial, directions = sampler.current, sampler.trial, sampler.tuning.group_directions
    is_marginal = len(directions) > 0 and draw_uniform(sampler) < _MARGINAL_PROBABILITY
    approximate = sampler.kernels.approximate_conditional
    set_prior_precisions(sampler, current.values, True)
    log_ratio = -call_kernel(approximate, (sampler, current, anchor, is_marginal, block))
    log_ratio -= draw_slot_steps(sampler, anchor, 1.0)
    log_ratio += _discard_fixed_steps(sampler, block)
    apply_slot_steps(sampler, trial.values, 1.0)
    for index in range(len(directions) if is_marginal else 0):
        add_scaled(trial.values, directions[index], sampler.scratch.slot_steps[index])
    log_ratio += evaluate_state(sampler, trial) - compute_log_posterior(sampler, current)
    if log_ratio > -np.inf:
        log_ratio += call_kernel(approximate, (sampler, trial, current, is_marginal, block))
        log_ratio += compute_exponent_of_zero_step(sampler, current)
        log_ratio += compute_precision_log_ratio(sampler)
    return log_ratio


@inline
def _is_distant_proposal(sampler: Sampler) -> bool:
    """Another mode has other coefficients. The test is symmetric, so the move stays reversible."""
    priors, distance = sampler.priors, 0.0
    for k in range(1, len(priors.change_points) + 1):
        center = compute_mean_center(sampler, sampler.current.values, k)
        distance += abs(compute_mean_center(sampler, sampler.trial.values, k) - center)
    segment_length = (priors.x_max - priors.x_min) / (len(priors.change_points) + 1)
    return distance > _MAX_UNSCORED_DISTANCE * segment_length


@inline
def _move_location(sampler: Sampler, k: int) -> bool:
    trial, probability = sampler.trial, sampler.tuning.schedule.scoring_probabilities[k]
    log_ratio, is_walk = propose_trial_locations(sampler, k)
    update_derived_values(sampler, trial.values)
    is_distant = _is_distant_proposal(sampler)
    is_scored = 1 if is_distant else round_stochastically(sampler, probability)
    if not log_ratio + compute_change_point_log_prior(sampler, trial.values) > -np.inf:
        log_ratio = -np.inf
    elif is_scored:
        update_predictors(sampler, trial, ALL_RESPONSES)
        log_ratio += _propose_slots(sampler, trial, 0)
    else:
        log_ratio += evaluate_state(sampler, trial)
        log_ratio -= compute_log_posterior(sampler, sampler.current)
    is_accepted = accept_proposal(sampler, log_ratio)
    if is_walk:
        adapt_location_walk(sampler, k, is_accepted)
    elif not is_distant:
        sampler.step_sizes.location_counts[k, is_scored, int(is_accepted)] += 1
    return is_accepted


@kernel
def run_fisher_move(sampler: Sampler, k: int, block: int) -> None:
    """Propose location parameter k, or if it is ABSENT the slots of `block` alone."""
    if k == ABSENT:
        copy_vector(sampler.trial.values, sampler.current.values)
        is_accepted = accept_proposal(sampler, _propose_slots(sampler, sampler.current, block))
        count_proposal(sampler, COEFFICIENT_MOVE, is_accepted)
    else:
        is_accepted = _move_location(sampler, k)
    if is_accepted:
        swap_records(sampler.current, sampler.trial)


@inline
def _approximate_at(sampler: Sampler, state: State) -> float:
    set_prior_precisions(sampler, state.values, False)
    return call_kernel(
        sampler.kernels.approximate_conditional, (sampler, state, state, False, ALL_SLOTS)
    )


@kernel
def find_conditional_mode(sampler: Sampler, state: State) -> float:
    """Move an evaluated state's slots toward their mode, by scoring with backtracking.

    Return the log determinant of the approximation there, which is left in `state.systems`.
    """
    origin, log_posterior = sampler.scratch.search_origin, compute_log_posterior(sampler, state)
    log_determinant = _approximate_at(sampler, state)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        if not -compute_exponent_of_zero_step(sampler, state) > _MODE_TOLERANCE:
            break
        draw_slot_steps(sampler, state, 0.0)
        copy_vector(origin, state.values)
        increase, step_length = -np.inf, 1.0
        while step_length > _MIN_STEP_LENGTH and not increase > 0:
            copy_vector(state.values, origin)
            apply_slot_steps(sampler, state.values, step_length)
            increase, step_length = evaluate_state(sampler, state) - log_posterior, step_length / 3
        if not increase > 0:
            copy_vector(state.values, origin)
            evaluate_state(sampler, state)
            break
        log_posterior += increase
        log_determinant = _approximate_at(sampler, state)
    return log_determinant
