"""Normal equations with a band and a dense border, in time linear in their size.

As in `numerics.linalg`, the right side is the last row of the border. The last diagonal element
of the corner holds the weighted sum of squares of the target.
"""

import math

import numpy as np

from pymcp.backends.native.kernels.random import draw_normal
from pymcp.backends.native.transdimensional.kernels.types import BandedSystem, Block, Sampler
from pymcp.numerics.elementary import log
from pymcp.numerics.linalg import draw_from_system, factorize_system
from pymcp.numerics.numba_compat import inline, kernel, unsigned_range
from pymcp.typing import FloatArray


@inline
def clear_system(system: BandedSystem, size: int, bandwidth: int, shared_count: int) -> None:
    for i in unsigned_range(0, size):
        for k in unsigned_range(0, bandwidth):
            system.band[i, k] = 0.0
    for c in unsigned_range(0, shared_count + 1):
        for i in unsigned_range(0, size):
            system.border[c, i] = 0.0
        for other in unsigned_range(0, shared_count + 1):
            system.corner[c, other] = 0.0


@inline
def add_normal_prior(
    system: BandedSystem,
    shared_count: int,
    index: int,
    earlier_index: int,
    earlier_weight: float,
    mean: float,
    sd: float,
) -> float:
    """Give `b[index] - earlier_weight * b[earlier_index]` a normal prior. Return -log(sd)."""
    precision = 1 / (sd * sd)
    system.band[index, 0] += precision
    system.border[shared_count, index] += precision * mean
    system.corner[shared_count, shared_count] += precision * mean * mean
    if earlier_weight != 0:
        system.band[index, index - earlier_index] -= precision * earlier_weight
        system.band[earlier_index, 0] += precision * earlier_weight * earlier_weight
        system.border[shared_count, earlier_index] -= precision * earlier_weight * mean
    return -log(sd)


@inline
def condition_system(
    system: BandedSystem, size: int, bandwidth: int, block: Block, values: FloatArray
) -> None:
    """Substitute `values` for the band's coefficients that are not free in `block`."""
    band, border, corner, last = system.band, system.border, system.corner, block.shared_count
    for i in range(size):
        if block.free_start <= i < block.free_stop:
            continue
        value = values[i]
        corner[last, last] += value * (band[i, 0] * value - 2 * border[last, i])
        for c in range(last):
            corner[last, c] -= border[c, i] * value
        for k in range(1, bandwidth):
            if i + k < size:
                border[last, i + k] -= band[i + k, k] * value
            if k <= i:
                border[last, i - k] -= band[i, k] * value


@inline
def factorize_banded(system: BandedSystem, bandwidth: int, block: Block) -> float:
    """Factorize the free part in place. Return the log of its Gaussian integral, or NaN.

    The integral omits sqrt(2 pi) per coefficient, as `add_normal_prior` does. The diagonal is
    left as its reciprocal.
    """
    band, border, corner, last = system.band, system.border, system.corner, block.shared_count
    log_integral, product = 0.0, 1.0
    for i in range(block.free_start, block.free_stop):
        reach = min(bandwidth - 1, i - block.free_start)
        pivot = band[i, 0]
        for k in range(reach, 0, -1):
            entry = band[i, k]
            for further in range(k + 1, reach + 1):
                entry -= band[i, further] * band[i - k, further - k]
            entry *= band[i - k, 0]
            band[i, k] = entry
            pivot -= entry * entry
        if not pivot > 0:
            return np.nan
        reciprocal = 1 / math.sqrt(pivot)
        band[i, 0] = reciprocal
        product *= reciprocal
        if not 1e-100 < product < 1e100:
            log_integral, product = log_integral + math.log(product), 1.0
        for c in range(last + 1):
            entry = border[c, i]
            for k in range(1, reach + 1):
                entry -= band[i, k] * border[c, i - k]
            border[c, i] = entry * reciprocal
            for other in range(c + 1):
                corner[c, other] -= border[c, i] * border[other, i]
    if last:
        log_integral -= factorize_system(corner, last, last + 1)
    return log_integral + log(product) - 0.5 * corner[last, last]


@kernel
def draw_from_banded(
    sampler: Sampler,
    bandwidth: int,
    block: Block,
    noise_scale: float,
    values: FloatArray,
    shared: FloatArray,
) -> None:
    """Draw the free coefficients from the factorized system; their mean if `noise_scale` is 0."""
    system, last = sampler.workspace.system, block.shared_count
    if last:
        draw_from_system(system.corner, last, noise_scale, sampler.rng, shared)
    for i in range(block.free_stop - 1, block.free_start - 1, -1):
        entry = system.border[last, i] + noise_scale * draw_normal(sampler)
        for c in range(last):
            entry -= system.border[c, i] * shared[c]
        for k in range(1, min(bandwidth, block.free_stop - i)):
            entry -= system.band[i + k, k] * values[i + k]
        values[i] = entry * system.band[i, 0]
