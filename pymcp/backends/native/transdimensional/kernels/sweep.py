"""The compiled entry point: sweeps over coefficients, boundaries and noise."""

import numpy as np

from pymcp.backends.native.transdimensional.kernels.jump_prior import (
    update_level_prior,
    update_slope_prior,
)
from pymcp.backends.native.transdimensional.kernels.lags import (
    impute_residuals,
    update_lags,
    write_filters,
)
from pymcp.backends.native.transdimensional.kernels.mass import estimate_log_mass
from pymcp.backends.native.transdimensional.kernels.moves import update_boundaries
from pymcp.backends.native.transdimensional.kernels.replacement import update_coefficients
from pymcp.backends.native.transdimensional.kernels.rows import (
    compute_residuals,
    compute_squares,
    filter_columns,
    get_end_basis,
    prepare_target,
)
from pymcp.backends.native.transdimensional.kernels.scales import (
    update_scales,
    write_scale_precisions,
)
from pymcp.backends.native.transdimensional.kernels.spacing import update_concentration
from pymcp.backends.native.transdimensional.kernels.tails import (
    compute_scale_ratio,
    draw_tail_weights,
    update_tail,
)
from pymcp.backends.native.transdimensional.kernels.types import (
    GAUSSIAN,
    MAX_LAG,
    MOVES_PER_CHANGE,
    Chain,
    Layout,
    Output,
    Priors,
    Sampler,
    Schedule,
    Series,
    Workspace,
)
from pymcp.numerics.numba_compat import entry_point, kernel, take_address, unsigned_range


@kernel
def _write_weights(sampler: Sampler, response: int, includes_scale: bool) -> None:
    weights, tail_weights = (
        sampler.workspace.weights[response],
        sampler.chain.tail_weights[response],
    )
    precisions = sampler.workspace.scale_precisions
    write_scale_precisions(sampler, response)
    for i in unsigned_range(0, len(weights)):
        weights[i] = tail_weights[i] * (precisions[i] if includes_scale else 1.0)


@kernel
def _update_noise(sampler: Sampler, response: int) -> None:
    compute_residuals(sampler, response)
    if sampler.series.likelihood != GAUSSIAN:
        update_lags(sampler, response)
        update_tail(sampler, response)
        return
    _write_weights(sampler, response, True)
    update_lags(sampler, response)
    impute_residuals(sampler, response)
    compute_squares(sampler, response, sampler.priors.sigma_floors[response])
    update_tail(sampler, response)
    draw_tail_weights(sampler, response)
    update_scales(sampler, response)


@kernel
def _update_segments(sampler: Sampler, move_count: int) -> None:
    layout, response_count = sampler.layout, len(sampler.chain.noise)
    is_gaussian = sampler.series.likelihood == GAUSSIAN
    for r in range(response_count):
        write_filters(sampler, r)
        filter_columns(sampler, r)
        if is_gaussian:
            _write_weights(sampler, r, not layout.has_segment_sigma)
        prepare_target(sampler, r, layout.shared_count == 0)
    update_coefficients(sampler, True, layout.shared_count)
    if layout.shared_count:
        if not is_gaussian:  # the joint proposal is seldom accepted if many segments are short
            update_coefficients(sampler, False, layout.shared_count)
        for r in range(response_count):
            prepare_target(sampler, r, True)
    for _ in range(move_count):
        update_boundaries(sampler)


@kernel
def _update_hyperparameters(sampler: Sampler, updates_noise: bool) -> None:
    for r in range(len(sampler.chain.noise)):
        if updates_noise:
            _update_noise(sampler, r)
        if sampler.priors.samples_step_priors:
            update_level_prior(sampler, r)
        if sampler.priors.samples_slope_prior:
            update_slope_prior(sampler, r)
    if sampler.priors.samples_step_priors:
        update_concentration(sampler)


@kernel
def _record_draw(sampler: Sampler, output: Output, draw: int, first_segment: int) -> None:
    layout, chain, state = sampler.layout, sampler.chain, sampler.chain.segmentation
    output.segment_counts[draw], end = chain.segment_count[0], layout.end_offset
    for r in range(len(chain.noise)):
        scale_ratio = compute_scale_ratio(sampler, chain.noise[r].tail)
        output.tails[draw, r] = chain.noise[r].tail
        for lag in range(MAX_LAG):
            output.ar_coefficients[draw, r, lag] = -sampler.workspace.filters[r, MAX_LAG, lag + 1]
        for c in range(layout.shared_count):
            output.shared[draw, r, c] = state.shared[r, c]
        for block in range(chain.block_sigmas.shape[1]):
            output.sigmas[draw, r, block] = scale_ratio * chain.block_sigmas[r, block]
        for j in range(chain.segment_count[0]):
            values = output.coefficients[first_segment + j, r]
            output.starts[first_segment + j] = state.boundaries[j].location
            log_sigma = state.log_sigmas[r, j] if layout.has_segment_sigma else 0.0
            output.log_sigmas[first_segment + j, r] = log_sigma
            for c in range(layout.local_count):
                values[c] = state.coefficients[r, j * layout.stride + c]
            if end:
                inverse_length = get_end_basis(layout, state, j)[1]
                values[0] = values[0] if inverse_length else values[end]
                values[end] = (values[end] - values[0]) * inverse_length


@entry_point
def run_sweeps(
    layout: Layout,
    series: Series,
    priors: Priors,
    chain: Chain,
    workspace: Workspace,
    rng: np.random.Generator,
    schedule: Schedule,
    output: Output,
) -> None:
    """Record a draw per sweep, until the schedule ends, `output` may overflow, or it is stopped."""
    sampler = take_address(Sampler(layout, series, priors, chain, workspace, rng))
    first_segment, is_searching = 0, schedule.is_warmup
    for sweep in range(schedule.sweep_count):
        segment_count, move_count = chain.segment_count[0], schedule.move_count
        if schedule.is_warmup:
            move_count += MOVES_PER_CHANGE * (segment_count - 1)
        elif first_segment + segment_count + 2 * move_count > len(output.starts):
            break
        if output.stop[0]:
            break
        if sweep == schedule.search_count or segment_count > schedule.max_search_segment_count:
            is_searching = False
        _update_segments(sampler, move_count)
        if sweep >= schedule.sweep_count - schedule.mass_count:
            chain.log_mass[0] += estimate_log_mass(sampler) / schedule.mass_count
        _update_hyperparameters(sampler, not is_searching)
        if not schedule.is_warmup:
            _record_draw(sampler, output, sweep, first_segment)
            first_segment += chain.segment_count[0]
        output.completed_count[0] = sweep + 1
