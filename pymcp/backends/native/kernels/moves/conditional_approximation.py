"""A normal approximation to the slots' conditional posterior, from one step of Fisher scoring.

The likelihood is expanded about the linear predictors of one state, the *expansion*. The step
starts from the coefficients and change points of another, the *anchor*. The expansion does not
depend on how segments are numbered, so the approximation follows any jump of the change points.
"""

from typing import Any

from pymcp.backends.native.kernels.density.lags import has_lags
from pymcp.backends.native.kernels.density.posterior import get_likelihood_scale
from pymcp.backends.native.kernels.density.predictor import (
    add_group_term,
    add_population_term,
    add_sparse_term,
)
from pymcp.backends.native.kernels.density.slots import (
    compute_offset_from_prior_mean,
    get_slot_count,
    is_slot_fixed,
)
from pymcp.backends.native.kernels.model_tables import MU, SCALE
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.linalg import dot_range, factorize_system, fill_range
from pymcp.numerics.numba_compat import call_kernel, inline, kernel, unsigned_range
from pymcp.typing import FloatArray


@inline
def _get_derivative_row(predictor: int) -> int:
    """Lags act through the mean, and the mean and the scale are treated as orthogonal."""
    return SCALE if predictor == SCALE else MU


@kernel
def compute_working_gradient(
    sampler: Sampler, expansion: State, anchor: State, response: int, predictor: int
) -> None:
    """Extrapolate the expansion's gradient to the anchor, into `scratch.working_gradients`."""
    rows, out = sampler.data.responses[response], sampler.scratch.working_gradients[predictor]
    gradients, curvatures = expansion.gradients[predictor], expansion.curvatures[predictor]
    start, stop = rows.row_start, rows.row_stop
    if anchor.values.ctypes.data == expansion.values.ctypes.data:
        for i in unsigned_range(start, stop):
            out[i] = gradients[i]
        return
    minuend, subtrahend = expansion.predictors[predictor], anchor.predictors[predictor]
    for i in unsigned_range(start, stop):
        out[i] = minuend[i] - subtrahend[i]
    if predictor == MU and has_lags(sampler):
        call_kernel(
            sampler.kernels.compute_lagged_difference, (sampler, expansion, anchor, response, out)
        )
    for i in unsigned_range(start, stop):
        out[i] = gradients[i] + curvatures[i] * out[i]


@inline
def _fill_dense_column(
    sampler: Sampler, expansion: State, anchor: State, response: int, index: int, is_marginal: bool
) -> None:
    """Set a slot's row of `scratch.design` to the derivative of its predictor."""
    data = sampler.data
    slot = sampler.coefficients.slots[index]
    ranges = sampler.scratch.design_ranges
    rows, column = data.responses[response], sampler.scratch.design[slot.design_index]
    fill_range(column, 0.0, ranges[index, 0], ranges[index, 1])
    start, stop = rows.row_stop, rows.row_start
    for j in range(slot.loading_start, slot.loading_stop):
        loading = sampler.coefficients.entries[j]
        term = data.terms[loading.index]
        add_population_term(sampler, anchor, loading.index, loading.weight, column)
        start = min(start, anchor.segment_starts[rows.run_start, term.first_segment])
        stop = max(stop, anchor.segment_starts[rows.run_stop - 1, term.last_segment + 1])
    for term_index in range(rows.term_start, rows.term_stop if is_marginal else 0):
        term = data.terms[term_index]
        if term.grouping != ABSENT and term.predictor == slot.predictor:
            add_group_term(
                sampler, anchor, term_index, sampler.tuning.group_directions[index], column
            )
    if is_marginal or data.has_dense_basis:
        start, stop = rows.row_start, rows.row_stop
    if has_lags(sampler) and slot.predictor != SCALE:
        call_kernel(
            sampler.kernels.apply_lag_jacobian,
            (sampler, expansion, response, slot.predictor, column),
        )
        stop = rows.row_stop if data.ma_order else min(stop + data.ar_order, rows.row_stop)
    ranges[index, 0], ranges[index, 1] = start, stop


@kernel
def _dot_sparse(sampler: Sampler, slot: Any, vector: FloatArray) -> float:
    """Return the product of a sparse slot's column with a vector by row."""
    rows, total = sampler.data.sparse_rows[slot.sparse_start :], 0.0
    column = sampler.scratch.sparse_design[slot.design_index :]
    for j in range(slot.sparse_stop - slot.sparse_start):
        total += column[j] * vector[rows[j]]
    return total


@kernel
def fill_sparse_column(sampler: Sampler, state: State, slot: Any) -> None:
    """Set a sparse slot's range of `scratch.sparse_design` to the derivative of its predictor."""
    entries = sampler.coefficients.entries
    column = sampler.scratch.sparse_design[slot.design_index :]
    fill_range(column, 0.0, 0, slot.sparse_stop - slot.sparse_start)
    for j in range(slot.loading_start, slot.loading_stop):
        add_sparse_term(sampler, state, entries[j].index, entries[j].weight, True, column)


@inline
def _fill_sparse_equation(
    sampler: Sampler, expansion: State, anchor: State, index: int, first_slot: int, out: FloatArray
) -> float:
    """As `_fill_dense_equation`, for a sparse slot, which only sparse slots precede."""
    slots = sampler.coefficients.slots
    entries = sampler.coefficients.entries
    scratch = sampler.scratch
    slot, scattered = slots[index], scratch.scattered_column
    derivative_row = _get_derivative_row(slot.predictor)
    length = slot.sparse_stop - slot.sparse_start
    rows = sampler.data.sparse_rows[slot.sparse_start :]
    column = scratch.sparse_design[slot.design_index :]
    fill_sparse_column(sampler, anchor, slot)
    curvatures = expansion.curvatures[derivative_row]
    for j in range(length):
        scattered[rows[j]] = curvatures[rows[j]] * column[j]
    for j in range(slot.overlap_start, slot.overlap_stop):
        out[entries[j].index - first_slot] = _dot_sparse(
            sampler, slots[entries[j].index], scattered
        )
    for j in range(length):
        scattered[rows[j]] = 0.0
    return _dot_sparse(sampler, slot, scratch.working_gradients[derivative_row])


@inline
def _fill_dense_equation(
    sampler: Sampler,
    expansion: State,
    index: int,
    first_slot: int,
    block: int,
    out: FloatArray,
) -> float:
    """Set `out` to the information between a slot and those up to it. Return its gradient."""
    slots, scratch = sampler.coefficients.slots, sampler.scratch
    design, ranges, weighted = scratch.design, scratch.design_ranges, scratch.weighted_column
    derivative_row = _get_derivative_row(slots[index].predictor)
    column = design[slots[index].design_index]
    start = ranges[index, 0]
    stop = ranges[index, 1]
    curvatures = expansion.curvatures[derivative_row]
    if slots[first_slot].is_sparse:  # those read rows outside the range
        rows = sampler.data.responses[slots[index].response]
        start, stop = rows.row_start, rows.row_stop
    for i in unsigned_range(start, stop):
        weighted[i] = curvatures[i] * column[i]
    for other in range(first_slot, index + 1):
        slot = slots[other]
        if _get_derivative_row(slot.predictor) != derivative_row or is_slot_fixed(
            sampler, block, other
        ):
            continue
        if slot.is_sparse:
            out[other - first_slot] = _dot_sparse(sampler, slot, weighted)
        else:
            lower, upper = max(start, ranges[other, 0]), min(stop, ranges[other, 1])
            out[other - first_slot] = dot_range(weighted, design[slot.design_index], lower, upper)
    return dot_range(column, scratch.working_gradients[derivative_row], start, stop)


@inline
def _count_fixed_sparse_slots(sampler: Sampler, block: int, first_slot: int, size: int) -> int:
    """Omitting these leading slots keeps the cost linear in the number of a factor's levels."""
    for index in range(first_slot, first_slot + size):
        if not (
            sampler.coefficients.slots[index].is_sparse and is_slot_fixed(sampler, block, index)
        ):
            return index - first_slot
    return size


@kernel
def approximate_conditional(
    sampler: Sampler, expansion: State, anchor: State, is_marginal: bool, block: int
) -> float:
    """Factorize the distribution of the step in `anchor.systems`. Return the log determinant.

    The slots' priors are normal, with `scratch.prior_precisions`. If `is_marginal`, group
    deviations compensate the step along `tuning.group_directions`. Slots outside `block`
    are omitted, or get independent standard normal steps, which the caller must discard.
    """
    log_determinant = 0.0
    for response in range(len(sampler.data.responses)):
        system, size = anchor.systems[response], get_slot_count(sampler, response)
        first_slot = sampler.coefficients.slot_starts[response]
        omitted_count = _count_fixed_sparse_slots(sampler, block, first_slot, size)
        anchor.omitted_counts[response] = omitted_count
        first_slot, size = first_slot + omitted_count, size - omitted_count
        likelihood_scale = get_likelihood_scale(sampler, expansion, response)
        for predictor in range(1 + sampler.data.is_scale_modeled):
            compute_working_gradient(sampler, expansion, anchor, response, predictor)
        for a in range(size):
            index, equation = first_slot + a, system[a]
            slot = sampler.coefficients.slots[index]
            fill_range(equation, 0.0, 0, a + 1)
            if is_slot_fixed(sampler, block, index):
                equation[a], system[size, a] = 1.0, 0.0
                continue
            if slot.is_sparse:
                gradient = _fill_sparse_equation(
                    sampler, expansion, anchor, index, first_slot, equation
                )
            else:
                _fill_dense_column(sampler, expansion, anchor, response, index, is_marginal)
                gradient = _fill_dense_equation(
                    sampler, expansion, index, first_slot, block, equation
                )
            for b in range(a + 1):
                equation[b] *= likelihood_scale
            precision = sampler.scratch.prior_precisions[index]
            equation[a] += precision
            offset = compute_offset_from_prior_mean(sampler, anchor.values, index)
            system[size, a] = likelihood_scale * gradient - precision * offset
        if is_marginal:
            call_kernel(sampler.kernels.add_group_priors, (sampler, anchor, response, block))
        log_determinant += factorize_system(system, size, size + 1)
    return log_determinant
