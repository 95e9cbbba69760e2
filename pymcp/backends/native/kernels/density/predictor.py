"""Linear predictors from the term table."""

from pymcp.backends.native.kernels.density.posterior import get_response_range
from pymcp.backends.native.kernels.model_tables import SCALE
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.linalg import fill_range
from pymcp.numerics.numba_compat import call_kernel, inline, kernel, unsigned_range
from pymcp.typing import FloatArray


@kernel
def add_sparse_term(
    sampler: Sampler, state: State, term_index: int, weight: float, is_packed: bool, out: FloatArray
) -> None:
    """Add `weight` times a sparse term to `out`, which is by nonzero if `is_packed`, else by row.

    Only the step basis has sparse terms.
    """
    data, origins, starts = sampler.data, state.segment_origins, state.segment_starts
    term, rows, nonzeros = data.terms[term_index], data.sparse_rows, data.sparse_values
    first, last, power = term.first_segment, term.last_segment, term.power
    is_constant = power == 0 and first == 0 and last == len(sampler.priors.change_points)
    for j in range(term.sparse_start, term.sparse_stop):
        row, addend = rows[j], weight * nonzeros[j]
        if not is_constant:
            run = data.row_runs[row]
            if not starts[run, first] <= row < starts[run, last + 1]:
                continue
            end = data.x[row] if row < starts[run, first + 1] else origins[run, first + 1]
            for _ in range(power):
                addend *= end - origins[run, first]
        if is_packed:
            out[j - term.sparse_start] += addend
        else:
            out[row] += addend


@inline
def add_population_term(
    sampler: Sampler, state: State, term_index: int, weight: float, out: FloatArray
) -> None:
    term = sampler.data.terms[term_index]
    if term.is_sparse:
        add_sparse_term(sampler, state, term_index, weight, False, out)
    else:
        column = sampler.data.columns[term.column]
        call_kernel(sampler.kernels.add_term, (sampler, state, term_index, column, weight, out))


@kernel
def add_group_term(
    sampler: Sampler, state: State, term_index: int, vector: FloatArray, out: FloatArray
) -> None:
    """Add a group term to `out`, with the deviations in `vector`, which is indexed as values."""
    term, product = sampler.data.terms[term_index], sampler.scratch.group_column
    response, column = sampler.data.responses[term.response], sampler.data.columns[term.column]
    levels, deviations = sampler.groups.row_levels[term.grouping], vector[term.value_index :]
    for i in unsigned_range(response.row_start, response.row_stop):
        product[i] = column[i] * deviations[levels[i]]
    call_kernel(sampler.kernels.add_term, (sampler, state, term_index, product, 1.0, out))


@kernel
def update_predictors(sampler: Sampler, state: State, selected_response: int) -> None:
    """Recompute the basis and `state.predictors`, without lags."""
    data, values = sampler.data, state.values
    for index in get_response_range(sampler, selected_response):
        response = data.responses[index]
        call_kernel(sampler.kernels.update_basis, (sampler, state, index))
        for predictor in range(len(state.predictors)):
            if predictor != SCALE or data.is_scale_modeled:
                fill_range(state.predictors[predictor], 0.0, response.row_start, response.row_stop)
        for term_index in range(response.term_start, response.term_stop):
            term = data.terms[term_index]
            out = state.predictors[term.predictor]
            if term.grouping == ABSENT:
                weight = 1.0 if term.value_index == ABSENT else values[term.value_index]
                add_population_term(sampler, state, term_index, weight, out)
            else:
                add_group_term(sampler, state, term_index, values, out)
