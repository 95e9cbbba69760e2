"""The order of the moves, and the one function that Python calls."""

import numpy as np

from pymcp.backends.native.kernels.density.posterior import (
    compute_log_likelihood,
    compute_log_posterior,
    evaluate_state,
    update_likelihood,
)
from pymcp.backends.native.kernels.model_tables import ALL_RESPONSES, STALE_ROWS, ModelTables
from pymcp.backends.native.kernels.random import draw_index, round_stochastically
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import Chain, Kernels, Output, Sampler, Tuning
from pymcp.numerics.linalg import copy_vector
from pymcp.numerics.numba_compat import call_kernel, entry_point, inline, kernel, take_address
from pymcp.typing import FloatArray


@kernel
def _request_derivatives(sampler: Sampler, are_needed: bool) -> None:
    """Switch the rows' derivatives on or off, if the family computes them on request only."""
    status = sampler.status[0]
    if sampler.data.has_costly_derivatives and are_needed != status.needs_derivatives:
        status.needs_derivatives = are_needed
        if are_needed:
            update_likelihood(sampler, sampler.current, STALE_ROWS, ALL_RESPONSES)


@inline
def _run_row_moves(sampler: Sampler) -> None:
    kernels, schedule = sampler.kernels, sampler.tuning.schedule
    parameter_count = len(sampler.location_parameters)
    _request_derivatives(sampler, True)
    first_index = draw_index(sampler, parameter_count)
    for turn in range(schedule.location_count):
        index = (first_index + turn) % parameter_count
        call_kernel(kernels.run_fisher_move, (sampler, index, 0))
        if len(sampler.data.latent_rows):
            call_kernel(kernels.run_latent_shift_move, (sampler, index))
    for _ in range(round_stochastically(sampler, schedule.coefficient_rate)):
        for block in range(len(schedule.slot_blocks)):
            call_kernel(kernels.run_fisher_move, (sampler, ABSENT, block))
    if schedule.separates_levels:
        call_kernel(kernels.run_factor_level_move, (sampler,))
    for _ in range(round_stochastically(sampler, schedule.mode_jump_rate)):
        call_kernel(kernels.run_mode_jump, (sampler,))
    for index in range(schedule.batch_count):
        call_kernel(kernels.run_group_move, (sampler, index))
    _request_derivatives(sampler, False)
    for index in range(len(schedule.noncentered_rates)):
        if round_stochastically(sampler, schedule.noncentered_rates[index]):
            call_kernel(kernels.run_noncentered_move, (sampler, index))


@inline
def _run_sweep(sampler: Sampler) -> None:
    kernels, schedule = sampler.kernels, sampler.tuning.schedule
    if schedule.updates_latent_responses:
        _request_derivatives(sampler, True)
        call_kernel(kernels.run_latent_moves, (sampler,))
    for _ in range(schedule.copula_move_count):
        _request_derivatives(sampler, sampler.tuning.copula.fitted_batch != ABSENT)
        call_kernel(kernels.run_copula_move, (sampler,))
    if not round_stochastically(sampler, schedule.local_rate):
        return
    if len(sampler.prefix_sums.cumulative):
        call_kernel(kernels.run_collapsed_move, (sampler,))
    else:
        _run_row_moves(sampler)
    if schedule.draws_sigma:
        call_kernel(kernels.run_sigma_moves, (sampler,))
    for index in range(len(schedule.slice_rates)):
        for _ in range(round_stochastically(sampler, schedule.slice_rates[index])):
            call_kernel(kernels.run_slice_move, (sampler, index))


@inline
def _load_draw(sampler: Sampler, output: Output, iteration: int) -> float:
    """Make a row of `output` the current state, and return its log posterior."""
    copy_vector(sampler.current.values, output.values[iteration])
    for index in range(len(sampler.data.latent_rows)):
        row = sampler.data.latent_rows[index]
        sampler.observations.y[row] = output.imputed[iteration, index]
        call_kernel(sampler.kernels.prepare_rows, (sampler, row, row + 1))
    return evaluate_state(sampler, sampler.current)


@inline
def _store_draw(sampler: Sampler, output: Output, iteration: int) -> None:
    latent_rows = sampler.data.latent_rows
    log_likelihood = compute_log_likelihood(sampler, sampler.current)
    copy_vector(output.values[iteration], sampler.current.values)
    for index in range(len(latent_rows)):
        output.imputed[iteration, index] = sampler.observations.y[latent_rows[index]]
    if len(latent_rows):
        log_likelihood += call_kernel(sampler.kernels.compute_latent_log_ratio, (sampler,))
    output.log_likelihoods[iteration] = log_likelihood
    output.log_posteriors[iteration] = compute_log_posterior(sampler, sampler.current)


@kernel
def _run_iterations(sampler: Sampler, inverse_temperatures: FloatArray, output: Output) -> None:
    status, sweep_count = sampler.status[0], sampler.tuning.sweep_count
    status.inverse_temperature, status.needs_derivatives = inverse_temperatures[0], True
    if len(sampler.observations.y):
        call_kernel(sampler.kernels.prepare_rows, (sampler, 0, len(sampler.observations.y)))
    copy_vector(sampler.current.values, sampler.position)
    if sweep_count and evaluate_state(sampler, sampler.current) == -np.inf:
        return
    if sweep_count and sampler.tuning.starts_at_mode:
        call_kernel(sampler.kernels.find_conditional_mode, (sampler, sampler.current))
    for iteration in range(len(inverse_temperatures)):
        status.inverse_temperature = inverse_temperatures[iteration]
        for _ in range(sweep_count):
            if output.stop_flag[0]:
                return
            _run_sweep(sampler)
        if sweep_count or _load_draw(sampler, output, iteration) > -np.inf:
            _store_draw(sampler, output, iteration)
        output.completed_count[0] += 1
    copy_vector(sampler.position, sampler.current.values)


@entry_point
def run_chain(
    tables: ModelTables,
    kernels: Kernels,
    tuning: Tuning,
    chain: Chain,
    rng: np.random.Generator,
    inverse_temperatures: FloatArray,
    output: Output,
) -> None:
    """Run one iteration per element of `inverse_temperatures`, which must not be empty.

    If `tuning.sweep_count` is 0, evaluate the draws in `output` instead. Where the posterior
    density is 0, the two log densities in `output` are left unchanged.
    """
    # A tuple that held `rng` would take Numba's slow path for finding its type on every call.
    sampler = Sampler(*(tables[:] + (kernels, tuning) + chain[:] + (rng,)))  # noqa: RUF005
    _run_iterations(take_address(sampler), inverse_temperatures, take_address(output))
