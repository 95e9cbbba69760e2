"""Propose a short segment, with coefficients from a Laplace approximation at their mode.

One step of Fisher scoring overshoots where a few rows differ greatly from the rest. This move
iterates to convergence, in both directions and from the same start, the surrogate priors' means.
"""

import numpy as np

from pymcp.backends.native.kernels.density.posterior import compute_log_posterior, evaluate_state
from pymcp.backends.native.kernels.density.slots import (
    apply_slot_steps,
    compute_offset_from_prior_mean,
    draw_slot_steps,
    get_slot_count,
    set_slot_steps_to_offsets,
)
from pymcp.backends.native.kernels.moves.metropolis import count_proposal
from pymcp.backends.native.kernels.random import accept_proposal
from pymcp.backends.native.kernels.types import MODE_JUMP, Sampler
from pymcp.numerics.linalg import copy_vector
from pymcp.numerics.numba_compat import call_kernel, inline, kernel, swap_records
from pymcp.typing import FloatArray


@kernel
def _fit_trial(sampler: Sampler, values: FloatArray) -> float:
    """Set the trial to `values` with the slots at their mode. Return the log determinant or NaN."""
    trial = sampler.trial
    copy_vector(trial.values, values)
    set_slot_steps_to_offsets(sampler, trial.values)
    apply_slot_steps(sampler, trial.values, -1.0)
    if evaluate_state(sampler, trial) == -np.inf:
        return np.nan
    return call_kernel(sampler.kernels.find_conditional_mode, (sampler, trial))


@inline
def _compute_exponent_at_current(sampler: Sampler) -> float:
    """Return the exponent of the trial's approximation at the current coefficients."""
    steps, exponent = sampler.scratch.slot_steps, 0.0
    set_slot_steps_to_offsets(sampler, sampler.current.values)
    for index in range(len(sampler.coefficients.slots)):
        steps[index] -= compute_offset_from_prior_mean(sampler, sampler.trial.values, index)
    for response in range(len(sampler.data.responses)):
        system, size = sampler.trial.systems[response], get_slot_count(sampler, response)
        first_slot = sampler.coefficients.slot_starts[response]
        for a in range(size):
            deviate = -system[size, a]
            for b in range(a, size):
                deviate += system[b, a] * steps[first_slot + b]
            exponent -= 0.5 * deviate * deviate
    return exponent


@kernel
def run_mode_jump(sampler: Sampler) -> None:
    current, trial, proposed = sampler.current, sampler.trial, sampler.scratch.saved_values
    copy_vector(proposed, current.values)
    log_ratio = call_kernel(sampler.kernels.propose_window, (sampler, proposed))
    if log_ratio > -np.inf:
        log_ratio += _fit_trial(sampler, current.values)
        log_ratio += _compute_exponent_at_current(sampler)
        log_ratio -= _fit_trial(sampler, proposed)
    if log_ratio > -np.inf:
        log_ratio -= draw_slot_steps(sampler, trial, 1.0)
        apply_slot_steps(sampler, trial.values, 1.0)
        log_ratio += evaluate_state(sampler, trial) - compute_log_posterior(sampler, current)
    is_accepted = accept_proposal(sampler, log_ratio)
    count_proposal(sampler, MODE_JUMP, is_accepted)
    if is_accepted:
        swap_records(current, trial)
