"""The one Metropolis-Hastings step behind every move: replace a run of boundaries.

The segments around the run are copied to the workspace, so a step's cost does not depend on the
number of segments. The coefficients of the nearest ones are drawn anew.
"""

import math

import numpy as np

from pymcp.backends.native.kernels.random import accept_proposal, draw_gamma, draw_normal
from pymcp.backends.native.transdimensional.kernels.banded import draw_from_banded
from pymcp.backends.native.transdimensional.kernels.counts import propose_count_coefficients
from pymcp.backends.native.transdimensional.kernels.regression import (
    count_coefficients,
    find_lagged_segment,
    integrate_coefficients,
)
from pymcp.backends.native.transdimensional.kernels.rows import compute_moments
from pymcp.backends.native.transdimensional.kernels.scalar_priors import compute_log_prior
from pymcp.backends.native.transdimensional.kernels.spacing import (
    compute_spacing_log_normalizer,
    compute_spacing_log_weight,
)
from pymcp.backends.native.transdimensional.kernels.types import (
    GAUSSIAN,
    Block,
    Sampler,
    Segmentation,
)
from pymcp.numerics.linalg import factorize_system
from pymcp.numerics.numba_compat import inline, kernel

_SIGMA_PROPOSAL_DF = 3.0  # as in the default prior, whose normalizing constant it must cancel


@kernel
def _copy_segments(
    sampler: Sampler,
    source: Segmentation,
    source_start: int,
    target: Segmentation,
    target_start: int,
    count: int,
) -> None:
    """Copy `count` segments with both outer boundaries. `source` may be `target`."""
    if count == 0:
        return
    is_backward = target_start > source_start
    layout = sampler.layout
    for step in range(count + 1):
        j = count - step if is_backward else step
        target.boundaries[target_start + j] = source.boundaries[source_start + j]
    size = count_coefficients(layout, count)
    source_first, target_first = source_start * layout.stride, target_start * layout.stride
    for r in range(len(source.coefficients)):
        for step in range(size):
            i = size - 1 - step if is_backward else step
            target.coefficients[r, target_first + i] = source.coefficients[r, source_first + i]
        for step in range(count if layout.has_segment_sigma else 0):
            j = count - 1 - step if is_backward else step
            target.log_sigmas[r, target_start + j] = source.log_sigmas[r, source_start + j]


@inline
def _copy_shared(source: Segmentation, target: Segmentation) -> None:
    for r in range(source.shared.shape[0]):
        for c in range(source.shared.shape[1]):
            target.shared[r, c] = source.shared[r, c]


@kernel
def _weigh_segment_sigma(
    sampler: Sampler, response: int, segmentation: Segmentation, segment: int, is_drawn: bool
) -> float:
    """Return the log prior over the proposal density of a log sigma, drawn first if `is_drawn`."""
    prior, moments = sampler.priors.sigmas[response], sampler.workspace.moments
    local_count, totals = sampler.layout.local_count, sampler.series.cumulative_frequencies
    stop = segmentation.boundaries[segment + 1].row
    start = min(segmentation.boundaries[segment].row + sampler.chain.noise[response].order, stop)
    df = totals[response, stop] - totals[response, start] - local_count
    center, scale = prior.arguments[0], prior.arguments[1]
    if df >= 1 and stop - start > local_count:
        compute_moments(sampler, response, local_count, 0, start, stop)
        for c in range(local_count):
            moments[c, c] = moments[c, c] * (1 + 1e-12) + 1e-12  # a column may be constant here
        is_valid = not math.isnan(factorize_system(moments, local_count, local_count + 1))
        variance, floor = (
            moments[local_count, local_count] / df,
            sampler.priors.sigma_floors[response],
        )
        if is_valid and variance > floor * floor:
            center, scale = 0.5 * math.log(variance), 1 / math.sqrt(2 * df)
        elif is_valid:
            center = math.log(floor) - scale
    if is_drawn:
        precision = 2 * draw_gamma(sampler, _SIGMA_PROPOSAL_DF / 2) / _SIGMA_PROPOSAL_DF
        deviate = draw_normal(sampler) / math.sqrt(precision)
        segmentation.log_sigmas[response, segment] = center + scale * deviate
    log_sigma = segmentation.log_sigmas[response, segment]
    z = (log_sigma - center) / scale
    log_proposal = -(_SIGMA_PROPOSAL_DF + 1) / 2 * math.log1p(z * z / _SIGMA_PROPOSAL_DF)
    return compute_log_prior(prior, log_sigma) - log_proposal + math.log(scale / prior.arguments[1])


@kernel
def _propose_coefficients(
    sampler: Sampler, current_block: Block, proposed_block: Block, is_gibbs: bool
) -> float:
    """Draw the free coefficients of the proposal. Return their part of the log acceptance ratio."""
    current, proposed = sampler.workspace.current, sampler.workspace.proposed
    log_ratio = 0.0
    for r in range(len(current.coefficients)):
        if sampler.series.likelihood != GAUSSIAN:
            log_ratio += propose_count_coefficients(sampler, r, current_block, proposed_block)
            continue
        reverse = 0.0 if is_gibbs else integrate_coefficients(sampler, r, current, current_block)[0]
        forward, bandwidth = integrate_coefficients(sampler, r, proposed, proposed_block)
        if math.isnan(forward):
            return np.nan
        values, shared = proposed.coefficients[r], proposed.shared[r]
        draw_from_banded(sampler, bandwidth, proposed_block, 1.0, values, shared)
        log_ratio += 0.0 if is_gibbs else forward - reverse
    return log_ratio


@kernel
def update_coefficients(sampler: Sampler, draws_segments: bool, shared_count: int) -> None:
    """Draw the coefficients of all segments, the shared ones, or both together."""
    workspace, state = sampler.workspace, sampler.chain.segmentation
    count = sampler.chain.segment_count[0]
    free_stop = count_coefficients(sampler.layout, count) if draws_segments else 0
    block = Block(count, 0, free_stop, 0, len(workspace.curve), shared_count)
    _copy_segments(sampler, state, 0, workspace.current, 0, count)
    _copy_segments(sampler, state, 0, workspace.proposed, 0, count)
    _copy_shared(state, workspace.current)
    _copy_shared(state, workspace.proposed)
    if accept_proposal(sampler, _propose_coefficients(sampler, block, block, True)):
        _copy_segments(sampler, workspace.proposed, 0, state, 0, count)
        _copy_shared(workspace.proposed, state)


@inline
def _write_added_boundaries(sampler: Sampler, first: int, added_count: int) -> tuple[float, bool]:
    """Return the boundaries' log prior density by position, and whether the lengths are allowed."""
    series, priors, boundaries = (
        sampler.series,
        sampler.priors,
        sampler.workspace.proposed.boundaries,
    )
    density = 1.0
    for j in range(added_count):
        position = sampler.workspace.added_positions[j]
        gap = int(position)
        width = series.edges[gap + 1] - series.edges[gap]
        boundaries[first + j].position = position
        boundaries[first + j].location = series.edges[gap] + (position - gap) * width
        boundaries[first + j].row = series.edge_rows[gap + 1]
        density *= width
    for j in range(first - 1, first + added_count):
        length = boundaries[j + 1].location - boundaries[j].location
        row_count = boundaries[j + 1].row - boundaries[j].row
        if length <= priors.min_length or row_count < priors.min_row_count:
            return 0.0, False
    return math.log(density), True


@kernel
def _compute_spacing_log_ratio(
    sampler: Sampler, first: int, next_kept: int, start: int, kept_start: int
) -> float:
    """`start` is the chain's index of the proposal's first segment, and `kept_start` its own index
    of the chain's boundary `next_kept`."""
    state, proposed = sampler.chain.segmentation, sampler.workspace.proposed
    count, concentration = sampler.chain.segment_count[0], sampler.chain.concentration[0]
    first_row, last_row = state.boundaries[1].row, state.boundaries[count - 1].row
    log_ratio = -compute_spacing_log_normalizer(
        sampler, count - 2, last_row - first_row, concentration
    )
    first_row = proposed.boundaries[1].row if first == 1 else first_row
    last_row = proposed.boundaries[kept_start - 1].row if next_kept == count else last_row
    inner_count = count - 2 + kept_start + start - next_kept
    log_ratio += compute_spacing_log_normalizer(
        sampler, inner_count, last_row - first_row, concentration
    )
    log_ratio -= compute_spacing_log_weight(sampler, state, first - 1, next_kept, concentration)
    return log_ratio + compute_spacing_log_weight(
        sampler, proposed, first - 1 - start, kept_start, concentration
    )


@inline
def _choose_margin(sampler: Sampler, order: int) -> int:
    """Return how many unchanged segments on each side get new coefficients too."""
    if sampler.layout.stride < sampler.layout.local_count:
        return 2 if order else 1
    # Under strong autocorrelation, a new jump moves the levels of later segments.
    for r in range(len(sampler.chain.noise)):
        if sampler.chain.noise[r].lags[0] > 0.5:
            return 2
    return 0


@kernel
def replace_boundaries(
    sampler: Sampler, first: int, removed_count: int, added_count: int, log_proposal_ratio: float
) -> None:
    """Propose `workspace.added_positions` for `removed_count` boundaries from index `first`.

    The positions must ascend, and lie strictly between the boundaries around the removed ones.
    """
    layout, chain, workspace = sampler.layout, sampler.chain, sampler.workspace
    state, current, proposed = chain.segmentation, workspace.current, workspace.proposed
    boundaries, count, growth = (
        state.boundaries,
        chain.segment_count[0],
        added_count - removed_count,
    )
    log_count_priors, edges = sampler.priors.log_count_priors, sampler.series.edges
    if count + growth > len(log_count_priors):
        return
    order = 0
    for r in range(len(chain.noise)):
        order = max(order, chain.noise[r].order)
    # The segments from `free_start` to `free_stop` are drawn; those around them enter as fixed.
    margin, next_kept = _choose_margin(sampler, order), first + removed_count
    free_start, free_stop = max(first - 1 - margin, 0), min(next_kept + margin, count)
    row_start = boundaries[free_start].row
    row_stop = min(boundaries[free_stop].row + order, len(workspace.curve))
    start = find_lagged_segment(state, max(free_start - 1, 0), row_start - order)
    stop = min(free_stop + 1, count)
    while boundaries[stop].row < row_stop:
        stop += 1

    _copy_segments(sampler, state, start, proposed, 0, first - start)
    kept_start = next_kept + growth - start
    _copy_segments(sampler, state, next_kept, proposed, kept_start, stop - next_kept)
    proposed.boundaries[kept_start] = boundaries[next_kept]
    log_ratio, is_allowed = _write_added_boundaries(sampler, first - start, added_count)
    if not is_allowed:
        return
    _copy_segments(sampler, state, start, current, 0, stop - start)
    log_ratio += log_proposal_ratio + log_count_priors[count + growth - 1]
    log_ratio -= log_count_priors[count - 1]
    for j in range(first, next_kept):
        gap = int(boundaries[j].position)
        log_ratio -= math.log(edges[gap + 1] - edges[gap])
    if chain.concentration[0] > 1 and max(count, count + growth) > 3:
        log_ratio += _compute_spacing_log_ratio(sampler, first, next_kept, start, kept_start)
    for r in range(len(chain.noise) if layout.has_segment_sigma else 0):
        for j in range(first - 1 - start, next_kept - start):
            log_ratio -= _weigh_segment_sigma(sampler, r, current, j, False)
        for j in range(first - 1 - start, kept_start):
            log_ratio += _weigh_segment_sigma(sampler, r, proposed, j, True)

    overlap = layout.local_count - layout.stride  # 1 if a fixed neighbor shares a coefficient
    free_first = (free_start - start) * layout.stride + (overlap if free_start else 0)
    free_last = (free_stop - start) * layout.stride + (overlap if free_stop == count else 0)
    current_block = Block(stop - start, free_first, free_last, row_start, row_stop, 0)
    free_last += growth * layout.stride
    proposed_block = Block(stop - start + growth, free_first, free_last, row_start, row_stop, 0)
    log_ratio += _propose_coefficients(sampler, current_block, proposed_block, False)
    if accept_proposal(sampler, log_ratio):
        if growth:
            _copy_segments(sampler, state, stop, state, stop + growth, count - stop)
        _copy_segments(sampler, proposed, 0, state, start, stop - start + growth)
        chain.segment_count[0] = count + growth
