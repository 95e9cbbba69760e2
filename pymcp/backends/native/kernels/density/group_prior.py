"""The priors of group deviations and their correlations."""

import math

import numpy as np

from pymcp.backends.native.kernels.priors.locations import compute_location_log_prior
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import Sampler
from pymcp.numerics.linalg import dot_range, factorize_system
from pymcp.numerics.numba_compat import kernel
from pymcp.typing import FloatArray


@kernel
def factorize_covariance(sampler: Sampler, values: FloatArray, batch_index: int) -> float:
    """Set `scratch.covariance_factor` for a batch. Return its log determinant, or NaN."""
    batch, effects = sampler.groups.batches[batch_index], sampler.groups.effects
    factor, first = sampler.scratch.covariance_factor, batch.effect_start
    for a in range(batch.effect_count):
        sd = values[effects[first + a].sd_index]
        if not sd > 0:
            return np.nan
        factor[a, a] = sd * sd
        for b in range(a):
            index = sampler.groups.correlation_indices[first + a, b]
            correlation = 0.0 if index == ABSENT else values[index]
            factor[a, b] = correlation * sd * values[effects[first + b].sd_index]
    return factorize_system(factor, batch.effect_count, batch.effect_count)


@kernel
def whiten_deviations(
    sampler: Sampler, vector: FloatArray, batch_index: int, out: FloatArray
) -> int:
    """Solve `scratch.covariance_factor` for a batch's part of `vector`. Return the length."""
    batch, factor = sampler.groups.batches[batch_index], sampler.scratch.covariance_factor
    level_count = batch.level_count
    for a in range(batch.effect_count):
        source = vector[sampler.groups.effects[batch.effect_start + a].value_index :]
        target, inverse_pivot = out[a * level_count :], 1 / factor[a, a]
        for level in range(level_count):
            target[level] = source[level] * inverse_pivot
        for b in range(a):
            weight, earlier = factor[a, b] * inverse_pivot, out[b * level_count :]
            for level in range(level_count):
                target[level] -= weight * earlier[level]
    return batch.effect_count * level_count


@kernel
def compute_group_log_prior(sampler: Sampler, values: FloatArray) -> float:
    factor, whitened = sampler.scratch.covariance_factor, sampler.scratch.whitened_deviations
    total = compute_location_log_prior(sampler, values, values, 0.0)
    for batch_index in range(sampler.groups.predictor_batch_count):
        batch = sampler.groups.batches[batch_index]
        total -= batch.level_count * factorize_covariance(sampler, values, batch_index)
        length = whiten_deviations(sampler, values, batch_index, whitened)
        total -= 0.5 * dot_range(whitened, whitened, 0, length)
        for a in range(batch.effect_count):
            effect = sampler.groups.effects[batch.effect_start + a]
            if effect.lkj_shape != 1:
                pivot = factor[a, a] / values[effect.sd_index]
                total += 2 * (effect.lkj_shape - 1) * math.log(pivot)
    return total
