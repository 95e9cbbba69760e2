"""Passes over rows: the segments' curve, the lag filter and weighted moments."""

from pymcp.backends.native.transdimensional.kernels.types import (
    GAUSSIAN,
    MAX_LAG,
    Layout,
    Sampler,
    Segmentation,
)
from pymcp.numerics.linalg import add_scaled, fill_range
from pymcp.numerics.numba_compat import inline, kernel, reduction, unsigned_range
from pymcp.typing import FloatArray


@inline
def has_slope(layout: Layout, segmentation: Segmentation, segment: int) -> bool:
    is_first = segmentation.boundaries[segment].position == 0
    return layout.first_has_slope if is_first else layout.later_has_slope


@inline
def get_end_basis(layout: Layout, segmentation: Segmentation, segment: int) -> tuple[float, float]:
    """Return (a, b) such that the level at the segment's end has the weight a + b * x."""
    if not has_slope(layout, segmentation, segment):
        return 1.0, 0.0
    start = segmentation.boundaries[segment].location
    inverse_length = 1 / (segmentation.boundaries[segment + 1].location - start)
    return -start * inverse_length, inverse_length


@kernel
def compute_curve(
    sampler: Sampler,
    response: int,
    segmentation: Segmentation,
    segment_count: int,
    row_start: int,
    row_stop: int,
) -> None:
    """Write the segments' part of the linear predictor to `workspace.curve`."""
    layout, curve = sampler.layout, sampler.workspace.curve
    values, end = segmentation.coefficients[response], layout.end_offset
    fill_range(curve, 0.0, row_start, row_stop)
    for segment in range(segment_count):
        start = max(segmentation.boundaries[segment].row, row_start)
        stop = min(segmentation.boundaries[segment + 1].row, row_stop)
        first = segment * layout.stride
        constant, slope = get_end_basis(layout, segmentation, segment)
        for c in range(layout.local_count):
            weight = values[first + c]
            if end and c == 0:
                weight += constant * (values[first + end] - values[first])
            elif end and c == end:
                weight = slope * (values[first + end] - values[first])
            column = sampler.series.columns[response, c]
            for i in unsigned_range(start, stop):
                curve[i] += weight * column[i]


@kernel
def compute_residuals(sampler: Sampler, response: int) -> None:
    """Write the chain's targets minus its linear predictor, without lags, to the workspace."""
    chain, layout, workspace = sampler.chain, sampler.layout, sampler.workspace
    curve, residuals, targets = workspace.curve, workspace.residuals, chain.targets[response]
    compute_curve(sampler, response, chain.segmentation, chain.segment_count[0], 0, len(curve))
    for i in unsigned_range(0, len(curve)):
        residuals[i] = targets[i] - curve[i]
    for c in range(layout.shared_count):
        column = sampler.series.columns[response, layout.local_count + c]
        add_scaled(residuals, column, -chain.segmentation.shared[response, c])


@kernel
def apply_filter(
    filters: FloatArray, source: FloatArray, target: FloatArray, start: int, stop: int
) -> None:
    """Write the innovations of `source` to `target`, which must be another array."""
    for i in range(start, min(MAX_LAG, stop)):
        target[i] = 0.0
        for lag in range(i + 1):
            target[i] += filters[i, lag] * source[i - lag]
    first = max(start, MAX_LAG)
    first_weight, second_weight = filters[MAX_LAG, 1], filters[MAX_LAG, 2]
    result, present = target[first:], source[first:]
    previous, earlier = source[first - 1 :], source[first - 2 :]
    for i in unsigned_range(0, max(stop - first, 0)):
        result[i] = present[i] + first_weight * previous[i] + second_weight * earlier[i]


@kernel
def compute_squares(sampler: Sampler, response: int, floor: float) -> None:
    """Write the squared innovations of the workspace's residuals, times the rows' precisions.

    Adding `floor` squared, the variance of rounding, bounds the likelihood of tied responses. A
    sigma per segment has the floor as its lower bound instead.
    """
    workspace, precisions = sampler.workspace, sampler.series.precisions
    squares, variance = workspace.squares, 0.0 if sampler.layout.has_segment_sigma else floor**2
    apply_filter(workspace.filters[response], workspace.residuals, squares, 0, len(squares))
    for i in unsigned_range(0, len(squares)):
        squares[i] = precisions[i] * (squares[i] ** 2 + variance)


@reduction
def sum_products(
    weights: FloatArray, first: FloatArray, second: FloatArray, start: int, stop: int
) -> float:
    total = 0.0
    for i in unsigned_range(start, stop):
        total += weights[i] * first[i] * second[i]
    return total


@kernel
def filter_columns(sampler: Sampler, response: int) -> None:
    filters, columns = sampler.workspace.filters[response], sampler.series.columns[response]
    for c in range(len(columns)):
        filtered = sampler.workspace.filtered[response, c]
        apply_filter(filters, columns[c], filtered, 0, len(filtered))


@kernel
def prepare_target(sampler: Sampler, response: int, subtracts_shared: bool) -> None:
    """Filter the target. Then compute the baseline of a count model, or the prefix sums."""
    layout, workspace = sampler.layout, sampler.workspace
    filtered = workspace.filtered[response]
    target, row_count = filtered[len(filtered) - 1], filtered.shape[1]
    apply_filter(workspace.filters[response], sampler.chain.targets[response], target, 0, row_count)
    for c in range(layout.shared_count if subtracts_shared else 0):
        coefficient = sampler.chain.segmentation.shared[response, c]
        add_scaled(target, filtered[layout.local_count + c], -coefficient)
    if sampler.series.likelihood != GAUSSIAN:
        baselines, responses = (
            workspace.baselines[response],
            sampler.series.link_responses[response],
        )
        for i in unsigned_range(0, row_count):
            baselines[i] = responses[i] - target[i]
    elif subtracts_shared:
        weights, pair = workspace.weights[response], 0
        for a in range(layout.local_count + 1):
            first = filtered[a] if a < layout.local_count else target
            for b in range(a + 1):
                second = filtered[b] if b < layout.local_count else target
                sums, total = workspace.prefix_sums[response, pair, 1:], 0.0
                for i in unsigned_range(0, row_count):
                    total += weights[i] * first[i] * second[i]
                    sums[i] = total
                pair += 1


@inline
def compute_moments(
    sampler: Sampler, response: int, local_count: int, shared_count: int, start: int, stop: int
) -> None:
    """Write the weighted cross products of the local and shared columns and the target."""
    workspace, last = sampler.workspace, local_count + shared_count
    moments, pair = workspace.moments, 0
    if sampler.series.likelihood == GAUSSIAN and shared_count == 0:
        sums = workspace.prefix_sums
        for a in range(last + 1):
            for b in range(a + 1):
                moment = sums[response, pair, stop] - sums[response, pair, start]
                moments[a, b], moments[b, a], pair = moment, moment, pair + 1
        return
    filtered, weights = workspace.filtered[response], workspace.weights[response]
    for a in range(last + 1):
        first = filtered[a if a < last else len(filtered) - 1]
        for b in range(a + 1):
            second = filtered[b if b < last else len(filtered) - 1]
            moment = sum_products(weights, first, second, start, stop)
            moments[a, b], moments[b, a] = moment, moment
