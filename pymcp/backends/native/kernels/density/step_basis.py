"""The segment basis of abrupt change points, as ranges of rows within each run."""

from pymcp.backends.native.kernels.priors.locations import compute_location
from pymcp.backends.native.kernels.search import search_sorted
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.numba_compat import kernel, unsigned_range
from pymcp.typing import FloatArray


@kernel
def update_basis(sampler: Sampler, state: State, response: int) -> None:
    """Find the location and the first row of each segment in each run of a response."""
    data, origins, starts = sampler.data, state.segment_origins, state.segment_starts
    segment_count = len(sampler.priors.change_points) + 1
    for run in range(data.responses[response].run_start, data.responses[response].run_stop):
        start, stop = data.run_starts[run], data.run_starts[run + 1]
        starts[run, 0], starts[run, segment_count] = start, stop
        for k in range(1, segment_count):
            location = compute_location(sampler, state.values, k, data.run_cells[run])
            origins[run, k], starts[run, k] = location, search_sorted(data.x, start, stop, location)


@kernel
def add_term(
    sampler: Sampler,
    state: State,
    term_index: int,
    column: FloatArray,
    weight: float,
    out: FloatArray,
) -> None:
    """Add `weight * column` times the basis of a term to `out`."""
    term, x = sampler.data.terms[term_index], sampler.data.x
    response = sampler.data.responses[term.response]
    origins, starts = state.segment_origins, state.segment_starts
    first, last, power = term.first_segment, term.last_segment, term.power
    if power == 0 and first == 0 and last == len(sampler.priors.change_points):
        for i in unsigned_range(response.row_start, response.row_stop):
            out[i] += weight * column[i]
        return
    for run in range(response.run_start, response.run_stop):
        start, stop, final_weight = starts[run, first], starts[run, last + 1], weight
        if power:
            origin, segment_stop = origins[run, first], starts[run, first + 1]
            if power == 1:
                for i in unsigned_range(start, segment_stop):
                    out[i] += weight * column[i] * (x[i] - origin)
            else:
                for i in unsigned_range(start, segment_stop):
                    addend = weight * column[i]
                    for _ in range(power):
                        addend *= x[i] - origin
                    out[i] += addend
            start = segment_stop
            for _ in range(power):
                final_weight *= origins[run, first + 1] - origin
        for i in unsigned_range(start, stop):
            out[i] += final_weight * column[i]
