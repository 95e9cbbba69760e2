"""The normal equations of a block's coefficients, under a Gaussian (working) likelihood."""

import numpy as np

from pymcp.backends.native.transdimensional.kernels.banded import (
    add_normal_prior,
    clear_system,
    condition_system,
    factorize_banded,
)
from pymcp.backends.native.transdimensional.kernels.rows import (
    compute_moments,
    get_end_basis,
    has_slope,
)
from pymcp.backends.native.transdimensional.kernels.types import (
    MAX_LAG,
    MAX_LAG_SPAN,
    Block,
    Layout,
    Sampler,
    Segmentation,
)
from pymcp.numerics.elementary import exp, log
from pymcp.numerics.numba_compat import inline, kernel

# With a constant layout, the compiler unrolls the loops over a segment's coefficients.
_STEP_LAYOUT = Layout(
    local_count=1,
    shared_count=0,
    stride=1,
    end_offset=0,
    first_has_slope=False,
    later_has_slope=False,
    has_segment_sigma=False,
)
_LINE_LAYOUT = _STEP_LAYOUT._replace(
    local_count=2, stride=2, end_offset=1, first_has_slope=True, later_has_slope=True
)


@inline
def count_coefficients(layout: Layout, segment_count: int) -> int:
    return (segment_count - 1) * layout.stride + layout.local_count


@inline
def find_lagged_segment(segmentation: Segmentation, segment: int, row: int) -> int:
    """Return the segment of `row`, which lies in `segment` or an earlier one."""
    while segment > 0 and segmentation.boundaries[segment].row > row:
        segment -= 1
    return segment


@inline
def _compute_lag_span(segmentation: Segmentation, segment_count: int, order: int) -> int:
    span = 1
    for segment in range(2, segment_count if order else 0):
        lagged_row = segmentation.boundaries[segment].row - order
        span = max(span, segment - find_lagged_segment(segmentation, segment, lagged_row))
    return span


@inline
def _add_segment_prior(
    sampler: Sampler,
    layout: Layout,
    response: int,
    segmentation: Segmentation,
    segment: int,
    shared_count: int,
) -> float:
    priors, system = sampler.priors, sampler.workspace.system
    jump_prior, boundaries = sampler.chain.jump_priors[response], segmentation.boundaries
    first, end = segment * layout.stride, layout.end_offset
    is_first = boundaries[segment].position == 0
    kind, log_normalizer = 0 if is_first else 1, 0.0
    is_sloped = has_slope(layout, segmentation, segment)
    level = first if is_sloped else first + end
    mean, sd = priors.means[response, kind, 0], priors.sds[response, kind, 0]
    if is_first:
        log_normalizer += add_normal_prior(system, shared_count, level, 0, 0.0, mean, sd)
    elif layout.stride == layout.local_count:
        persistence, previous_end = jump_prior.persistence, first - layout.stride + end
        mean, sd = (1 - persistence) * mean, jump_prior.level_factor * sd
        log_normalizer += add_normal_prior(
            system, shared_count, level, previous_end, persistence, mean, sd
        )
    if is_sloped:
        length = boundaries[segment + 1].location - boundaries[segment].location
        mean, sd = priors.means[response, kind, end], priors.sds[response, kind, end]
        sd *= jump_prior.slope_factor if priors.scales_first_slope or not is_first else 1.0
        log_normalizer += add_normal_prior(
            system, shared_count, first + end, first, 1.0, length * mean, length * sd
        )
    elif end:
        system.band[first, 0] += 1.0  # a flat segment does not use this coefficient
    for c in range(1, end if end else layout.local_count):
        mean, sd = priors.means[response, kind, c], priors.sds[response, kind, c]
        log_normalizer += add_normal_prior(system, shared_count, first + c, 0, 0.0, mean, sd)
    return log_normalizer


@inline
def _add_moments(
    sampler: Sampler,
    layout: Layout,
    segmentation: Segmentation,
    segment: int,
    shared_count: int,
    precision: float,
) -> None:
    moments, system = sampler.workspace.moments, sampler.workspace.system
    local_count, first, end = layout.local_count, segment * layout.stride, layout.end_offset
    if end:  # change the basis from (1, x) to the levels at the start and the end
        constant, slope = get_end_basis(layout, segmentation, segment)
        for c in range(local_count + shared_count + 1):
            moments[c, end] = constant * moments[c, 0] + slope * moments[c, end]
            moments[c, 0] -= moments[c, end]
        for c in range(local_count):
            moments[end, c] = constant * moments[0, c] + slope * moments[end, c]
            moments[0, c] -= moments[end, c]
    for a in range(local_count):
        for b in range(a + 1):
            system.band[first + a, a - b] += precision * moments[a, b]
    for c in range(shared_count + 1):
        for a in range(local_count):
            system.border[c, first + a] += precision * moments[local_count + c, a]
        for other in range(c + 1):
            system.corner[c, other] += precision * moments[local_count + c, local_count + other]


@inline
def _add_lagged_row(
    sampler: Sampler,
    layout: Layout,
    response: int,
    segmentation: Segmentation,
    segment: int,
    row: int,
    shared_count: int,
    precision: float,
) -> None:
    """Add a row whose lags lie in earlier segments."""
    workspace, columns = sampler.workspace, sampler.series.columns
    system, form, border_form = workspace.system, workspace.band_form, workspace.border_form
    local_count, end = layout.local_count, layout.end_offset
    order = min(sampler.chain.noise[response].order, row)
    first = find_lagged_segment(segmentation, segment, row - order) * layout.stride
    length = segment * layout.stride + local_count - first
    for a in range(length):
        form[a] = 0.0
    for lag in range(order + 1):
        source = find_lagged_segment(segmentation, segment, row - lag)
        offset = source * layout.stride - first
        weight = workspace.filters[response, min(row, MAX_LAG), lag]
        for c in range(end if end else local_count):
            form[offset + c] += weight * columns[response, c, row - lag]
        if end:
            constant, slope = get_end_basis(layout, segmentation, source)
            basis = constant * columns[response, 0, row - lag]
            basis += slope * columns[response, end, row - lag]
            form[offset + end] += weight * basis
            form[offset] -= weight * basis
    for c in range(shared_count):
        border_form[c] = workspace.filtered[response, local_count + c, row]
    border_form[shared_count] = workspace.filtered[response, columns.shape[1], row]
    precision *= workspace.weights[response, row]
    for a in range(length):
        for b in range(a + 1):
            system.band[first + a, a - b] += precision * form[a] * form[b]
    for c in range(shared_count + 1):
        for a in range(length):
            system.border[c, first + a] += precision * border_form[c] * form[a]
        for other in range(c + 1):
            system.corner[c, other] += precision * border_form[c] * border_form[other]


@inline
def _integrate_layout(
    sampler: Sampler, layout: Layout, response: int, segmentation: Segmentation, block: Block
) -> tuple[float, int]:
    priors, system = sampler.priors, sampler.workspace.system
    order, shared_count = sampler.chain.noise[response].order, block.shared_count
    boundaries, size = segmentation.boundaries, count_coefficients(layout, block.segment_count)
    span = _compute_lag_span(segmentation, block.segment_count, order)
    if span > MAX_LAG_SPAN:
        return np.nan, 0
    bandwidth, log_integral = span * layout.stride + layout.local_count, 0.0
    clear_system(system, size, bandwidth, shared_count)
    for segment in range(block.segment_count):
        if layout.local_count and (segment > 0 or boundaries[0].position == 0):
            log_integral += _add_segment_prior(
                sampler, layout, response, segmentation, segment, shared_count
            )
        start = max(boundaries[segment].row, block.row_start)
        stop = min(boundaries[segment + 1].row, block.row_stop)
        if stop <= start:
            continue
        precision = 1.0
        if layout.has_segment_sigma:
            log_sigma = segmentation.log_sigmas[response, segment]
            log_sigma = max(log_sigma, log(priors.sigma_floors[response]))
            totals = sampler.series.cumulative_frequencies
            log_integral -= log_sigma * (totals[response, stop] - totals[response, start])
            precision = exp(-2 * log_sigma)
        interior = max(min(boundaries[segment].row + order, stop), start)
        for row in range(start, interior):
            _add_lagged_row(
                sampler, layout, response, segmentation, segment, row, shared_count, precision
            )
        if interior < stop:
            compute_moments(sampler, response, layout.local_count, shared_count, interior, stop)
            _add_moments(sampler, layout, segmentation, segment, shared_count, precision)
    for c in range(shared_count):
        precision = 1 / priors.sds[response, 0, layout.local_count + c] ** 2
        system.corner[c, c] += precision
        system.corner[shared_count, c] += (
            precision * priors.means[response, 0, layout.local_count + c]
        )
    condition_system(system, size, bandwidth, block, segmentation.coefficients[response])
    return log_integral + factorize_banded(system, bandwidth, block), bandwidth


@kernel
def integrate_coefficients(
    sampler: Sampler, response: int, segmentation: Segmentation, block: Block
) -> tuple[float, int]:
    """Factorize the normal equations of `block` in the workspace.

    Return their bandwidth after the log of prior times likelihood, integrated over the free
    coefficients. That is NaN on failure, and omits terms that no proposal changes.
    """
    layout = sampler.layout
    if block.shared_count == 0 and not layout.has_segment_sigma:
        count, free_start, free_stop, row_start, row_stop, _ = block
        local_block = Block(count, free_start, free_stop, row_start, row_stop, 0)
        if layout.local_count == 1:
            return _integrate_layout(sampler, _STEP_LAYOUT, response, segmentation, local_block)
        is_sloped = layout.first_has_slope and layout.later_has_slope
        if is_sloped and layout.local_count == layout.stride == 2:
            return _integrate_layout(sampler, _LINE_LAYOUT, response, segmentation, local_block)
    return _integrate_layout(sampler, layout, response, segmentation, block)
