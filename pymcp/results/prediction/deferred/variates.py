"""Random variates for one block of draws, each a function of a row's key and a counter."""

import math

import numpy as np

from pymcp.numerics.elementary import exp, log
from pymcp.numerics.numba_compat import inline, kernel, reinterpret_bits
from pymcp.typing import FloatArray

BLOCK_LENGTH = 384  # the minimum number of draws

_SUBSTREAM_LENGTH = 2**40  # above any number of draws
_HALF_BLOCK_LENGTH = BLOCK_LENGTH // 2
_MAX_COUNT, _COUNTS_PER_PASS = 2000, 4
_RADIUS_BIT_COUNT = 38  # of a pair's 64 random bits; the rest are its angle
_ONE_BITS = int(np.float64(1).view(np.int64))
_SPLITMIX = tuple(map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)))
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(7, -1, -1))
_COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(7, -1, -1))


@inline
def has_value_below(block: FloatArray, limit: float) -> bool:
    count = 0
    for j in range(BLOCK_LENGTH):
        count += block[j] < limit
    return count > 0


@inline
def _draw_bits(key: float, counter: int) -> np.uint64:
    """Return output `counter` of the SplitMix64 stream that starts at `key`."""
    bits = np.uint64(reinterpret_bits(key)) + np.uint64(counter) * _SPLITMIX[0]
    bits = (bits ^ (bits >> np.uint64(30))) * _SPLITMIX[1]
    bits = (bits ^ (bits >> np.uint64(27))) * _SPLITMIX[2]
    return bits ^ (bits >> np.uint64(31))


@inline
def _convert_to_uniform(bits: np.uint64) -> float:
    """Map the leading bits to (0, 1]."""
    return 2.0 - reinterpret_bits(np.int64(bits >> np.uint64(12)) | _ONE_BITS)


@inline
def _draw_uniform(key: float, counter: int) -> float:
    return _convert_to_uniform(_draw_bits(key, counter))


@kernel
def draw_uniforms(key: float, counter: int, output: FloatArray) -> None:
    for j in range(BLOCK_LENGTH):
        output[j] = _draw_uniform(key, counter + j)


@kernel
def draw_normals(key: float, counter: int, output: FloatArray) -> None:
    """Apply the Box-Muller transform. Separate loops keep more iterations in flight."""
    for j in range(_HALF_BLOCK_LENGTH):
        bits = _draw_bits(key, counter + j)
        output[j] = _convert_to_uniform(bits)
        output[j + _HALF_BLOCK_LENGTH] = _convert_to_uniform(bits << np.uint64(_RADIUS_BIT_COUNT))
    for j in range(_HALF_BLOCK_LENGTH):
        output[j] = math.sqrt(-2 * log(output[j]))
    for j in range(_HALF_BLOCK_LENGTH):
        radius, half_angle = output[j], math.pi * (output[j + _HALF_BLOCK_LENGTH] - 0.5)
        sine, cosine = 0.0, 0.0
        for coefficient in _SINE_SERIES:
            sine = sine * (half_angle * half_angle) + coefficient
        for coefficient in _COSINE_SERIES:
            cosine = cosine * (half_angle * half_angle) + coefficient
        output[j] = radius * 2 * half_angle * sine * cosine
        output[j + _HALF_BLOCK_LENGTH] = radius * (2 * cosine * cosine - 1)


@inline
def _compute_gamma_offset(shape: float) -> float:
    return shape + (2 / 3 if shape < 1 else -1 / 3)


@inline
def _propose_cube_root(offset: float, normal: float) -> float:
    return 1 + normal / math.sqrt(9 * offset)


@kernel
def _accept_or_redraw_gamma(
    key: float, counter: int, offset: float, normal: float, uniform: float
) -> float:
    """Apply the exact acceptance test, and propose again until it passes. NaN passes."""
    while True:
        cube = _propose_cube_root(offset, normal) ** 3
        log_acceptance = 0.5 * normal * normal + offset * (1 - cube + log(cube))
        if not (cube <= 0 or log(uniform) > log_acceptance):
            return offset * cube
        counter += 3 * _SUBSTREAM_LENGTH
        radius = math.sqrt(-2 * log(_draw_uniform(key, counter)))
        normal = radius * math.cos(math.pi * _draw_uniform(key, counter + _SUBSTREAM_LENGTH))
        uniform = _draw_uniform(key, counter + 2 * _SUBSTREAM_LENGTH)


@kernel
def draw_gammas(
    key: float, counter: int, shapes: FloatArray, output: FloatArray, scratch: FloatArray
) -> None:
    """Use the method of Marsaglia and Tsang (2000), with a squeeze that tightens with the shape.

    With `t = root - 1`, the log acceptance is `3 * offset` times the terms of log1p(t) from t**4
    on, so it is at least `-normal**4 / (108 * offset * min(root, 1))`. And log(u) <= u - 1.
    """
    normals, uniforms = scratch[0], scratch[1]
    draw_normals(key, counter, normals)
    draw_uniforms(key, counter + _SUBSTREAM_LENGTH, uniforms)
    for j in range(BLOCK_LENGTH):
        offset, square = _compute_gamma_offset(shapes[j]), normals[j] * normals[j]
        root = _propose_cube_root(offset, normals[j])
        is_accepted = 108 * offset * (1 - uniforms[j]) * min(root, 1.0) > square * square
        output[j] = offset * (root * root * root) if is_accepted else 0.0
    for j in range(BLOCK_LENGTH):
        if output[j] == 0:
            offset = _compute_gamma_offset(shapes[j])
            output[j] = _accept_or_redraw_gamma(key, counter + j, offset, normals[j], uniforms[j])
    if has_value_below(shapes, 1.0):  # those were drawn with `shape + 1`
        draw_uniforms(key, counter + 2 * _SUBSTREAM_LENGTH, uniforms)
        for j in range(BLOCK_LENGTH):
            factor = exp(log(uniforms[j]) / shapes[j])
            output[j] *= factor if shapes[j] < 1 else 1.0


@kernel
def invert_count_cdf(
    target: FloatArray, rate: FloatArray, slope: FloatArray, output: FloatArray, scratch: FloatArray
) -> None:
    """Find the first k at which the sum of `mass[0..k]` reaches `target`.

    `mass[0]` is 1, and `mass[k + 1] / mass[k]` is `(rate + slope * k) / (k + 1)`.
    """
    mass, remainder = scratch[0], scratch[1]
    for j in range(BLOCK_LENGTH):
        mass[j], remainder[j], output[j] = 1.0, target[j] - 1, 0.0
    for first_k in range(0, _MAX_COUNT, _COUNTS_PER_PASS):
        active_count = 0
        for j in range(BLOCK_LENGTH):
            lane_mass, lane_remainder, count = mass[j], remainder[j], output[j]
            for offset in range(_COUNTS_PER_PASS):
                k = first_k + offset
                count += 1.0 if lane_remainder > 0 else 0.0
                lane_mass *= (rate[j] + slope[j] * k) * (1 / (k + 1))
                lane_remainder -= lane_mass
            mass[j], remainder[j], output[j] = lane_mass, lane_remainder, count
            active_count += (lane_remainder > 0) & (lane_mass > 0)
        if not active_count:
            return
