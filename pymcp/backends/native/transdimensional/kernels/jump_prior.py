"""The hierarchical prior of later segments.

With m and s the default prior's mean and SD, the level of a step is

    Normal(m + persistence * (previous level - m), level_factor * s)

`persistence` is uniform on (-1, 1). `level_factor` has the density f / (1 + f^2)^1.5, which is
near the default for few changes and has Cauchy tails. With a positive persistence, small factors
would let many steps imitate a random walk, so they are excluded.

The SD of slopes is multiplied by `slope_factor`, which has the density 2 / f^3 from 1 on.
"""

import math

from pymcp.backends.native.kernels.random import accept_proposal
from pymcp.backends.native.transdimensional.kernels.rows import has_slope
from pymcp.backends.native.transdimensional.kernels.scalar_priors import draw_step
from pymcp.backends.native.transdimensional.kernels.types import Sampler
from pymcp.numerics.numba_compat import inline, kernel

_STEP_COUNT = 2


@inline
def _compute_normal_log_ratio(
    sd: float, proposed_sd: float, count: int, square_sum: float
) -> float:
    """Return the change in the log density of `count` normal deviates around zero."""
    return count * math.log(sd / proposed_sd) + 0.5 * square_sum * (1 / sd**2 - 1 / proposed_sd**2)


@kernel
def _propose_factor(sampler: Sampler, factor: float, count: int) -> float:
    scale = 1 / math.sqrt(count + 1)
    return factor * math.exp(draw_step(sampler, scale, 3 * scale))


@kernel
def update_slope_prior(sampler: Sampler, response: int) -> None:
    layout, priors, state = sampler.layout, sampler.priors, sampler.chain.segmentation
    prior, values = sampler.chain.jump_priors[response], state.coefficients[response]
    count, square_sum, end = 0, 0.0, layout.end_offset
    for j in range(0 if priors.scales_first_slope else 1, sampler.chain.segment_count[0]):
        if has_slope(layout, state, j):
            length = state.boundaries[j + 1].location - state.boundaries[j].location
            slope = (values[j * layout.stride + end] - values[j * layout.stride]) / length
            square_sum += (slope / priors.sds[response, min(j, 1), end]) ** 2
            count += 1
    for _ in range(_STEP_COUNT):
        current = prior.slope_factor
        proposed = _propose_factor(sampler, current, count)
        # The prior of the log factor acts as two more deviates of zero.
        log_ratio = _compute_normal_log_ratio(current, proposed, count + 2, square_sum)
        if proposed >= 1 and accept_proposal(sampler, log_ratio):
            prior.slope_factor = proposed


@kernel
def update_level_prior(sampler: Sampler, response: int) -> None:
    priors, stride = sampler.priors, sampler.layout.stride
    prior = sampler.chain.jump_priors[response]
    values, count = (
        sampler.chain.segmentation.coefficients[response],
        sampler.chain.segment_count[0] - 1,
    )
    mean, sd = priors.means[response, 1, 0], priors.sds[response, 1, 0]
    min_factor = priors.min_jump_sds[response] / sd
    before_squares, products, after_squares = 0.0, 0.0, 0.0
    for j in range(count):
        before, after = (values[j * stride] - mean) / sd, (values[(j + 1) * stride] - mean) / sd
        before_squares, after_squares = before_squares + before**2, after_squares + after**2
        products += before * after
    for _ in range(_STEP_COUNT):
        persistence, current = prior.persistence, prior.level_factor
        square_sum = after_squares + persistence * (persistence * before_squares - 2 * products)
        proposed = _propose_factor(sampler, current, count)
        log_ratio = _compute_normal_log_ratio(current, proposed, count - 2, square_sum)
        log_ratio += 1.5 * math.log((1 + current**2) / (1 + proposed**2))
        if proposed >= persistence * min_factor and accept_proposal(sampler, log_ratio):
            prior.level_factor = proposed
        scale = min(prior.level_factor / math.sqrt(before_squares), 0.5)
        proposed = persistence + draw_step(sampler, scale, 3 * scale)
        proposed_sum = after_squares + proposed * (proposed * before_squares - 2 * products)
        is_allowed = abs(proposed) < 1 and prior.level_factor >= proposed * min_factor
        if is_allowed and accept_proposal(
            sampler, 0.5 * (square_sum - proposed_sum) / prior.level_factor**2
        ):
            prior.persistence = proposed
