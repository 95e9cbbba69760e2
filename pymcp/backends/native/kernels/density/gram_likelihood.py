"""A Gaussian likelihood from prefix sums, at no cost per row."""

import numpy as np

from pymcp.backends.native.kernels.density.posterior import get_inverse_temperature
from pymcp.backends.native.kernels.density.slots import get_slot_count, set_slot_steps_to_offsets
from pymcp.backends.native.kernels.density.step_basis import update_basis
from pymcp.backends.native.kernels.model_tables import STALE_PREDICTORS
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.linalg import factorize_system, fill_range
from pymcp.numerics.numba_compat import inline, kernel, unsigned_range
from pymcp.typing import FloatArray

_MIN_RELATIVE_RESIDUAL = 1e-15  # a smaller sum of squares is rounding error


@inline
def _compute_moments(sampler: Sampler, index: int, start: int, stop: int, origin: float) -> None:
    """Set `scratch.moments` about `origin`, for the segment `index` of `PrefixSums`."""
    sums, moments = sampler.prefix_sums, sampler.scratch.moments
    cumulative, errors, shift = sums.cumulative, sums.rounding_errors, sums.x_center - origin
    for j in range(sums.moment_range_starts[index], sums.moment_range_starts[index + 1]):
        first, degree = sums.moment_ranges[j].start, sums.moment_ranges[j].degree
        for i in range(first, first + degree + 1):
            moment = cumulative[stop, i] - cumulative[start, i]
            moments[i] = moment + (errors[stop, i] - errors[start, i]) if len(errors) else moment
        # The binomial expansion of (x - x_center + shift) ** power, by Pascal's rule.
        for power in range(degree):
            for i in range(first + degree, first + power, -1):
                moments[i] += shift * moments[i - 1]


@kernel
def update_products(sampler: Sampler, state: State) -> None:
    """Recompute the addends of the Gram matrices and the blocks' weights from the locations."""
    sums = sampler.prefix_sums
    moments = sampler.scratch.moments
    powers = sampler.scratch.length_powers
    products, totals, cumulative = sums.products, state.products, sums.cumulative
    segment_count = len(sampler.priors.change_points) + 1
    fill_range(totals, 0.0, 0, len(totals))
    fill_range(state.block_weights, 0.0, 0, len(state.block_weights))
    for response in range(len(sampler.data.responses)):
        update_basis(sampler, state, response)
        runs = sampler.data.responses[response]
        for run in range(runs.run_start, runs.run_stop):
            for k in range(segment_count):
                origin = state.segment_origins[run, k] if k else sampler.priors.x_min
                length, length_power = state.segment_origins[run, k + 1] - origin, 1.0
                for power in range(1, sums.max_power + 1):
                    length_power *= length
                    powers[k * sums.max_power + power] = length_power
                start = state.segment_starts[run, k] + response
                stop = state.segment_starts[run, k + 1] + response
                if start >= stop:
                    continue
                index = response * segment_count + k
                weight = cumulative[stop, -1] - cumulative[start, -1]
                state.block_weights[sums.segment_blocks[index]] += weight
                _compute_moments(sampler, index, start, stop, origin)
                for j in unsigned_range(sums.product_starts[index], sums.product_starts[index + 1]):
                    product = products[j]
                    factor = powers[np.uint64(product.first_factor)] * product.weight
                    factor *= powers[np.uint64(product.second_factor)]
                    totals[j] += factor * moments[np.uint64(product.moment)]


@kernel
def compute_block_totals(sampler: Sampler, state: State, out: FloatArray) -> None:
    """Set `out` to -0.5 times each block's residual sum of squares.

    The slots' offsets from their prior means are read from `scratch.slot_steps`.
    """
    sums, segment_count = sampler.prefix_sums, len(sampler.priors.change_points) + 1
    fill_range(out, 0.0, 0, len(out))
    for response in range(len(sampler.data.responses)):
        size = get_slot_count(sampler, response)
        offsets = sampler.scratch.slot_steps[sampler.coefficients.slot_starts[response] :]
        for index in range(response * segment_count, (response + 1) * segment_count):
            fitted_squares, response_squares = 0.0, 0.0
            for j in range(sums.product_starts[index], sums.product_starts[index + 1]):
                row, column = sums.products[j].row, sums.products[j].column
                if column == size:
                    response_squares += state.products[j]
                else:
                    factor = -2.0 if row == size else offsets[row] * (1 + (row != column))
                    fitted_squares += state.products[j] * factor * offsets[column]
            squares = max(
                response_squares + fitted_squares, _MIN_RELATIVE_RESIDUAL * response_squares
            )
            out[sums.segment_blocks[index]] -= 0.5 * squares


@kernel
def factorize_gram_systems(sampler: Sampler, state: State, block_sigmas: FloatArray) -> float:
    """Factorize the slots' conditional posterior, and return its log integral.

    The integral omits the factors `sigma ** -weight`, and is NaN if a system is singular.
    """
    sums, segment_count = sampler.prefix_sums, len(sampler.priors.change_points) + 1
    products, totals, log_integral = sums.products, state.products, 0.0
    for response in range(len(sampler.data.responses)):
        system, size = state.systems[response], get_slot_count(sampler, response)
        first_slot = sampler.coefficients.slot_starts[response]
        for i in unsigned_range(0, size + 1):
            for j in unsigned_range(0, i):
                system[i, j] = 0.0
        for i in range(size):
            system[i, i] = sampler.scratch.prior_precisions[first_slot + i]
        system[size, size] = 0.0
        for index in range(response * segment_count, (response + 1) * segment_count):
            sigma = block_sigmas[sums.segment_blocks[index]]
            scale = get_inverse_temperature(sampler) / (sigma * sigma)
            for j in unsigned_range(sums.product_starts[index], sums.product_starts[index + 1]):
                system[np.uint64(products[j].row), np.uint64(products[j].column)] += (
                    scale * totals[j]
                )
        log_integral -= factorize_system(system, size, size + 1)
        log_integral -= 0.5 * system[size, size]
    return log_integral


@kernel
def update_likelihood(sampler: Sampler, state: State, staleness: int, response: int) -> None:
    """Recompute every response's likelihood, whichever `response` selects."""
    if staleness == STALE_PREDICTORS:
        update_products(sampler, state)
    set_slot_steps_to_offsets(sampler, state.values)
    compute_block_totals(sampler, state, state.block_totals)
