"""Random numbers and the Metropolis decision. `sampler` is any record with an `rng` field."""

import math
from typing import Any

from pymcp.numerics.numba_compat import inline, kernel

_MIN_LOG_UNIFORM = -37.0  # below the log of the smallest positive uniform draw


@kernel
def draw_uniform(sampler: Any) -> float:
    return sampler.rng.random()


@kernel
def draw_normal(sampler: Any) -> float:
    return sampler.rng.standard_normal()


@kernel
def draw_log_uniform(sampler: Any) -> float:
    return -sampler.rng.standard_exponential()


@kernel
def draw_gamma(sampler: Any, shape: float) -> float:
    return sampler.rng.standard_gamma(shape)


@inline
def draw_index(sampler: Any, count: int) -> int:
    return int(draw_uniform(sampler) * count)


@inline
def round_stochastically(sampler: Any, rate: float) -> int:
    """Return one of the two integers nearest to `rate`, with the mean `rate`."""
    count = int(rate)
    return count + (rate > count and draw_uniform(sampler) < rate - count)


@kernel
def accept_proposal(sampler: Any, log_ratio: float) -> bool:
    """Return True with probability min(1, exp(log_ratio)). NaN is rejected."""
    return log_ratio >= 0 or (
        log_ratio > _MIN_LOG_UNIFORM and draw_uniform(sampler) < math.exp(log_ratio)
    )
