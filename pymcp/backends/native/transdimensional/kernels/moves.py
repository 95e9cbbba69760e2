"""Proposals for the boundaries: birth and death of one or of a pair, split, merge and shifts."""

import math

from pymcp.backends.native.kernels.random import draw_index, draw_uniform
from pymcp.backends.native.kernels.search import search_sorted
from pymcp.backends.native.transdimensional.kernels.replacement import replace_boundaries
from pymcp.backends.native.transdimensional.kernels.types import MAX_ADDED_COUNT, Sampler
from pymcp.numerics.numba_compat import inline, kernel

# Cumulative probabilities. Each move is as probable as its reverse.
_BIRTH, _DEATH, _PAIR_BIRTH, _PAIR_DEATH = 0.2, 0.4, 0.47, 0.54
_SPLIT, _MERGE, _RELOCATION = 0.58, 0.62, 0.7


@inline
def _get_position(sampler: Sampler, index: int) -> float:
    return sampler.chain.segmentation.boundaries[index].position


@kernel
def _draw_birth_position(sampler: Sampler) -> float:
    cdf = sampler.series.birth_cdf
    gap = search_sorted(cdf, 1, len(cdf) - 1, draw_uniform(sampler)) - 1
    return gap + draw_uniform(sampler)


@inline
def _get_birth_density(sampler: Sampler, position: float) -> float:
    return sampler.series.birth_cdf[int(position) + 1] - sampler.series.birth_cdf[int(position)]


@kernel
def _find_next_boundary(sampler: Sampler, position: float) -> int:
    lower, upper = 0, sampler.chain.segment_count[0]
    while upper - lower > 1:
        middle = (lower + upper) // 2
        if _get_position(sampler, middle) < position:
            lower = middle
        else:
            upper = middle
    return upper


@kernel
def _draw_distance(sampler: Sampler, span: float) -> float:
    """Draw a distance below `span` such that 1 + distance is log-uniform."""
    return math.expm1(draw_uniform(sampler) * math.log1p(span))


@inline
def _compute_distance_density(distance: float, span: float) -> float:
    return 1 / ((1 + distance) * math.log1p(span))


@inline
def _draw_sign(sampler: Sampler) -> float:
    return 1.0 if draw_uniform(sampler) < 0.5 else -1.0


@kernel
def _compute_pair_density(sampler: Sampler, left: float, right: float, span: float) -> float:
    anchor_density = _get_birth_density(sampler, left) + _get_birth_density(sampler, right)
    return 0.5 * anchor_density * _compute_distance_density(right - left, span)


@kernel
def _compute_split_ratio(left: float, middle: float, right: float, span: float) -> float:
    """Return the proposal density of a merge over that of the split that reverses it."""
    left_density = _compute_distance_density(middle - left, span)
    return 1 / ((right - left) * left_density * _compute_distance_density(right - middle, span))


@inline
def _propose_birth(
    sampler: Sampler, point_count: int, is_pair: bool
) -> tuple[int, int, int, float]:
    added, position = sampler.workspace.added_positions, _draw_birth_position(sampler)
    first = _find_next_boundary(sampler, position)
    if not is_pair:
        added[0] = position
        return first, 0, 1, 1 / ((point_count + 1) * _get_birth_density(sampler, position))
    span = _get_position(sampler, first) - _get_position(sampler, first - 1)
    other = position + _draw_sign(sampler) * _draw_distance(sampler, span)
    if not _get_position(sampler, first - 1) < other < _get_position(sampler, first):
        return 0, 0, 0, 0.0
    added[0], added[1] = min(position, other), max(position, other)
    density = _compute_pair_density(sampler, added[0], added[1], span)
    return first, 0, 2, 1 / ((point_count + 1) * density)


@inline
def _propose_for_pair(
    sampler: Sampler, point_count: int, is_merge: bool
) -> tuple[int, int, int, float]:
    first = 1 + draw_index(sampler, point_count - 1)
    left, right = _get_position(sampler, first), _get_position(sampler, first + 1)
    span = _get_position(sampler, first + 2) - _get_position(sampler, first - 1)
    if not is_merge:
        return first, 2, 0, (point_count - 1) * _compute_pair_density(sampler, left, right, span)
    middle = left + draw_uniform(sampler) * (right - left)
    sampler.workspace.added_positions[0] = middle
    return first, 2, 1, 1 / _compute_split_ratio(left, middle, right, span)


@inline
def _propose_relocation(sampler: Sampler, index: int) -> tuple[int, int, int, float]:
    """Remove one boundary and add another, which may lie beyond its neighbors."""
    added, position = sampler.workspace.added_positions, _draw_birth_position(sampler)
    next_index = _find_next_boundary(sampler, position)
    first, stop = min(index, next_index), max(index + 1, next_index)
    if stop - first > MAX_ADDED_COUNT:
        return 0, 0, 0, 0.0
    is_rightward = next_index > index
    for j in range(stop - first - 1):
        source = first + j + 1 if is_rightward else first + j
        added[j if is_rightward else j + 1] = _get_position(sampler, source)
    added[stop - first - 1 if is_rightward else 0] = position
    reverse_density = _get_birth_density(sampler, _get_position(sampler, index))
    return (
        first,
        stop - first,
        stop - first,
        reverse_density / _get_birth_density(sampler, position),
    )


@inline
def _propose_move(sampler: Sampler) -> tuple[int, int, int, float]:
    """Return the first index, the removed and added counts, and the proposal ratio, or zeros."""
    point_count, choice = sampler.chain.segment_count[0] - 1, draw_uniform(sampler)
    if choice < _BIRTH or _DEATH <= choice < _PAIR_BIRTH:
        return _propose_birth(sampler, point_count, choice >= _DEATH)
    if _PAIR_BIRTH <= choice < _PAIR_DEATH or _SPLIT <= choice < _MERGE:
        if point_count < 2:
            return 0, 0, 0, 0.0
        return _propose_for_pair(sampler, point_count, choice >= _SPLIT)
    if point_count == 0:
        return 0, 0, 0, 0.0
    index, added = 1 + draw_index(sampler, point_count), sampler.workspace.added_positions
    position = _get_position(sampler, index)
    lower, upper = _get_position(sampler, index - 1), _get_position(sampler, index + 1)
    if choice < _DEATH:
        return index, 1, 0, point_count * _get_birth_density(sampler, position)
    if _MERGE <= choice < _RELOCATION:
        return _propose_relocation(sampler, index)
    distance = _draw_distance(sampler, upper - lower)
    if choice < _SPLIT:
        added[0], added[1] = position - distance, position + _draw_distance(sampler, upper - lower)
        if not lower < added[0] < added[1] < upper:
            return 0, 0, 0, 0.0
        return index, 1, 2, _compute_split_ratio(added[0], position, added[1], upper - lower)
    added[0] = position + _draw_sign(sampler) * distance
    return index, 1, 1, 1.0 if lower < added[0] < upper else 0.0


@kernel
def update_boundaries(sampler: Sampler) -> None:
    first, removed_count, added_count, proposal_ratio = _propose_move(sampler)
    if proposal_ratio > 0:
        replace_boundaries(sampler, first, removed_count, added_count, math.log(proposal_ratio))
