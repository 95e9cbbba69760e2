"""The loops over iterations, steps and proposals, and the entry point."""

from typing import Any

import numpy as np

from pymcp.backends.native.kernels.random import (
    accept_proposal,
    draw_log_uniform,
    round_stochastically,
)
from pymcp.backends.native.mixed.kernels import proposals, types
from pymcp.backends.native.mixed.kernels.interpreter import run_instructions
from pymcp.backends.native.mixed.kernels.types import Chain, Output, Program, Sampler, Tuning
from pymcp.numerics.numba_compat import entry_point, inline, kernel, take_address
from pymcp.typing import FloatArray

_MAX_PROPOSAL_COUNT = 5  # per copula move


@inline
def _copy_coordinates(target: FloatArray, source: FloatArray, count: int) -> None:
    for j in range(count):
        target[j] = source[j]


@inline
def _evaluate_target(sampler: Sampler, step: Any) -> float:
    """Return the log target at `chain.proposal`; -inf in place of NaN or +inf."""
    run_instructions(sampler, step.body_start, step.finish_start)
    log_target = sampler.chain.memory[types.LOG_TARGET_ADDRESS]
    return log_target if log_target < np.inf else -np.inf


@inline
def _run_metropolis(sampler: Sampler, index: int, kind: int, log_target: float) -> bool:
    """Make one proposal from `chain.position`, and return whether it was accepted."""
    step, chain, log_ratio = sampler.program.steps[index], sampler.chain, 0.0
    if kind == types.RELOCATE:
        log_ratio = proposals.propose_relocation(sampler, step)
    elif kind == types.REDRAW:
        log_ratio = proposals.propose_redraw(sampler, step)
    elif kind == types.MULTISCALE:
        proposals.propose_multiscale(sampler, step)
    else:
        proposals.propose_walk(sampler, step)
    is_accepted = accept_proposal(sampler, _evaluate_target(sampler, step) - log_target + log_ratio)
    if kind == types.WALK and sampler.tuning.adaptation_rate > 0:
        proposals.adapt_walk(sampler, step, is_accepted)
    chain.proposal_counts[index, kind] += 1.0
    chain.acceptance_counts[index, kind] += is_accepted
    return is_accepted


@inline
def _run_sequential_proposals(sampler: Sampler, index: int, log_target: float) -> bool:
    """Step on from each rejected proposal until one exceeds a random threshold.

    Only the first proposal is counted.
    """
    step, chain = sampler.program.steps[index], sampler.chain
    threshold = log_target - proposals.compute_copula_log_density(sampler, step)
    threshold += draw_log_uniform(sampler)
    chain.proposal_counts[index, types.COPULA] += 1.0
    for turn in range(_MAX_PROPOSAL_COUNT):
        log_density = proposals.propose_from_copula(sampler, step)
        if _evaluate_target(sampler, step) - log_density > threshold:
            chain.acceptance_counts[index, types.COPULA] += turn == 0
            return True
    return False


@inline
def _move_coordinates(sampler: Sampler, index: int, kind: int, log_target: float) -> bool:
    """Move `chain.proposal` from the current position, or leave it there and return False."""
    chain, count = sampler.chain, sampler.program.steps[index].coordinate_count
    _copy_coordinates(chain.position, chain.proposal, count)
    if kind == types.COPULA:
        is_accepted = _run_sequential_proposals(sampler, index, log_target)
    else:
        is_accepted = _run_metropolis(sampler, index, kind, log_target)
    if not is_accepted:
        _copy_coordinates(chain.proposal, chain.position, count)
    return is_accepted


@inline
def _run_step(sampler: Sampler, index: int) -> None:
    step, memory = sampler.program.steps[index], sampler.chain.memory
    is_active = round_stochastically(sampler, sampler.tuning.step_probabilities[index]) > 0
    needs_finish = step.is_mandatory
    if is_active or needs_finish:
        run_instructions(sampler, step.setup_start, step.body_start)
    if is_active:
        if step.coordinate_count and not step.setup_computes_target:
            run_instructions(sampler, step.body_start, step.finish_start)
        log_target = memory[types.LOG_TARGET_ADDRESS]
        if not log_target > -np.inf:
            log_target = np.inf  # no proposal reaches a state that overflows, so none may leave it
        for kind in range(types.PROPOSAL_KIND_COUNT):
            count = round_stochastically(sampler, sampler.tuning.proposal_rates[index, kind])
            for _ in range(count):
                if not step.coordinate_count:
                    run_instructions(sampler, step.body_start, step.finish_start)
                elif _move_coordinates(sampler, index, kind, log_target):
                    needs_finish, log_target = True, memory[types.LOG_TARGET_ADDRESS]
    if needs_finish:
        run_instructions(sampler, step.finish_start, step.stop)


@kernel
def _run_iterations(sampler: Sampler, inverse_temperatures: FloatArray, output: Output) -> None:
    memory = sampler.chain.memory
    for iteration in range(len(inverse_temperatures)):
        memory[types.INVERSE_TEMPERATURE_ADDRESS] = inverse_temperatures[iteration]
        for _ in range(sampler.tuning.sweep_count):
            if output.stop[0]:
                return
            for index in range(len(sampler.program.steps)):
                _run_step(sampler, index)
        for column in range(len(output.addresses)):
            output.values[iteration, column] = memory[output.addresses[column]]
        output.completed_count[0] += 1


@entry_point
def advance_chain(
    program: Program,
    tuning: Tuning,
    chain: Chain,
    rng: np.random.Generator,
    inverse_temperatures: FloatArray,
    output: Output,
) -> None:
    """Run one iteration at each of `inverse_temperatures`."""
    sampler = take_address(Sampler(program, tuning, chain, rng))
    _run_iterations(sampler, inverse_temperatures, output)
