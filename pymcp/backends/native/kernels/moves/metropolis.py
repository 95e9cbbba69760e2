"""Bookkeeping that the Metropolis moves share."""

from pymcp.backends.native.kernels.random import draw_uniform
from pymcp.backends.native.kernels.types import Sampler
from pymcp.numerics.linalg import copy_vector
from pymcp.numerics.numba_compat import call_kernel, inline, kernel
from pymcp.typing import FloatArray

_TARGET_WALK_ACCEPTANCE_RATE = 0.35
_WALK_PROBABILITY = 0.12


@inline
def count_proposal(sampler: Sampler, move: int, is_accepted: bool) -> None:
    sampler.step_sizes.proposal_counts[move] += 1
    sampler.step_sizes.acceptance_counts[move] += is_accepted


@inline
def adapt_walk_scale(sampler: Sampler, scales: FloatArray, index: int, is_accepted: bool) -> None:
    """Move a random walk's scale toward the target acceptance rate, during warm-up only."""
    error = is_accepted - _TARGET_WALK_ACCEPTANCE_RATE
    scales[index] *= 1 + sampler.tuning.adaptation_rate * error


@kernel
def propose_trial_locations(sampler: Sampler, k: int) -> tuple[float, bool]:
    """Set the trial's values to a proposal for location parameter k.

    Return the log Hastings ratio, and whether the proposal is a random walk.
    """
    tuning, values = sampler.tuning, sampler.trial.values
    is_walk = not tuning.is_annealing and (
        tuning.is_walk_only[k] or draw_uniform(sampler) < _WALK_PROBABILITY
    )
    copy_vector(values, sampler.current.values)
    return call_kernel(sampler.kernels.propose_locations, (sampler, values, k, is_walk)), is_walk


@inline
def adapt_location_walk(sampler: Sampler, k: int, is_accepted: bool) -> None:
    index = sampler.location_parameters[k].value_index
    adapt_walk_scale(sampler, sampler.step_sizes.walk_scales, index, is_accepted)
