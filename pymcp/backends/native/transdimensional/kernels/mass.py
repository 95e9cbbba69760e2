"""A rough log posterior mass of the mode that a chain is in, to compare chains after warm-up.

Many steps and strong autocorrelation can both explain a smooth series, and no move leads directly
from one to the other. The coefficients are integrated out. The locations and the parameters of
the noise get typical Occam factors, so only differences of ten or more mean anything.
"""

import math

import numpy as np

from pymcp.backends.native.transdimensional.kernels.counts import integrate_working_likelihood
from pymcp.backends.native.transdimensional.kernels.regression import (
    count_coefficients,
    integrate_coefficients,
)
from pymcp.backends.native.transdimensional.kernels.rows import compute_residuals, compute_squares
from pymcp.backends.native.transdimensional.kernels.scales import write_scale_precisions
from pymcp.backends.native.transdimensional.kernels.spacing import compute_spacing_log_density
from pymcp.backends.native.transdimensional.kernels.tails import compute_tail_log_likelihood
from pymcp.backends.native.transdimensional.kernels.types import GAUSSIAN, Block, Sampler
from pymcp.numerics.elementary import log
from pymcp.numerics.numba_compat import kernel, reduction, unsigned_range

_PARAMETER_COST = 3.0
_LOCATION_WIDTH = 2.5  # in gaps


@reduction
def _compute_gaussian_correction(sampler: Sampler, response: int) -> float:
    """Return the scales' log Jacobian, minus the exponent that the integral holds."""
    workspace, series, total = sampler.workspace, sampler.series, 0.0
    write_scale_precisions(sampler, response)
    compute_squares(sampler, response, 0.0)
    weights, frequencies = sampler.chain.tail_weights[response], series.frequencies[response]
    jacobian_weight = 0.0 if sampler.layout.has_segment_sigma else 1.0
    for i in unsigned_range(0, len(weights)):
        precision = workspace.scale_precisions[i]
        total += weights[i] * precision * workspace.squares[i] / series.precisions[i]
        total += jacobian_weight * frequencies[i] * log(precision)
    filters = workspace.filters[response]
    return 0.5 * total + math.log(filters[0, 0] * filters[1, 0])


@kernel
def estimate_log_mass(sampler: Sampler) -> float:
    """Call it after the moves of a sweep, and before the noise is updated."""
    chain, layout, count = sampler.chain, sampler.layout, sampler.chain.segment_count[0]
    block = Block(count, 0, count_coefficients(layout, count), 0, len(sampler.workspace.curve), 0)
    total = sampler.priors.log_count_priors[count - 1]
    total += (count - 1) * math.log(_LOCATION_WIDTH / len(sampler.series.edges))
    total += compute_spacing_log_density(sampler, chain.concentration[0])
    for r in range(len(chain.noise)):
        if sampler.series.likelihood == GAUSSIAN:
            total += integrate_coefficients(sampler, r, chain.segmentation, block)[0]
            compute_residuals(sampler, r)
            total += _compute_gaussian_correction(sampler, r)
            compute_squares(sampler, r, sampler.priors.sigma_floors[r])
        else:
            total += integrate_working_likelihood(sampler, r, chain.segmentation, block)
            compute_residuals(sampler, r)
        total += compute_tail_log_likelihood(sampler, r)
        parameter_count = chain.noise[r].order + (1 if chain.noise[r].tail < np.inf else 0)
        parameter_count += count if layout.has_segment_sigma else 0
        for is_start in chain.is_regime_start[r]:
            parameter_count += 2 if is_start else 0
        total -= _PARAMETER_COST * parameter_count
    return total
