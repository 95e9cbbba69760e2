"""A prior on how evenly the segments between the first and the last change point share their rows.

The rows beyond each segment's minimum are Dirichlet-multinomial. A concentration of 1 is uniform
over all arrangements, as the default prior is, and larger ones suit regimes of similar length.
The concentration is 2^j with probability proportional to 2^-j.
"""

import math

from pymcp.backends.native.kernels.random import accept_proposal, draw_uniform
from pymcp.backends.native.transdimensional.kernels.types import Sampler, Segmentation
from pymcp.numerics.numba_compat import kernel

_MAX_CONCENTRATION = 64.0


@kernel
def compute_spacing_log_weight(
    sampler: Sampler, segmentation: Segmentation, start: int, stop: int, concentration: float
) -> float:
    """Return the factors of the inner segments from `start` to `stop`, over the uniform prior's."""
    boundaries, total = segmentation.boundaries, 0.0
    for j in range(start, stop):
        if (
            boundaries[j].position > 0
            and boundaries[j + 1].position < len(sampler.series.edges) - 1
        ):
            excess = boundaries[j + 1].row - boundaries[j].row - sampler.priors.min_row_count
            total += math.lgamma(excess + concentration) - math.lgamma(excess + 1)
    return total


@kernel
def compute_spacing_log_normalizer(
    sampler: Sampler, inner_count: int, row_count: int, concentration: float
) -> float:
    """Return the factor that all `inner_count` segments share, given their total of rows."""
    if inner_count < 1:
        return 0.0
    excess = row_count - inner_count * sampler.priors.min_row_count
    total = inner_count * concentration
    uniform = math.lgamma(inner_count) - math.lgamma(excess + inner_count)
    general = math.lgamma(total) - math.lgamma(excess + total)
    return general - uniform - inner_count * math.lgamma(concentration)


@kernel
def compute_spacing_log_density(sampler: Sampler, concentration: float) -> float:
    state, count = sampler.chain.segmentation, sampler.chain.segment_count[0]
    if concentration == 1 or count < 4:
        return -math.log(concentration)
    row_count = state.boundaries[count - 1].row - state.boundaries[1].row
    density = compute_spacing_log_normalizer(sampler, count - 2, row_count, concentration)
    density += compute_spacing_log_weight(sampler, state, 0, count, concentration)
    return density - math.log(concentration)


@kernel
def update_concentration(sampler: Sampler) -> None:
    current = sampler.chain.concentration[0]
    proposed = current * (2.0 if draw_uniform(sampler) < 0.5 else 0.5)
    if 1 <= proposed <= _MAX_CONCENTRATION and accept_proposal(
        sampler,
        compute_spacing_log_density(sampler, proposed)
        - compute_spacing_log_density(sampler, current),
    ):
        sampler.chain.concentration[0] = proposed
