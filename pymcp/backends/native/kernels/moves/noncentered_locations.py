"""Transport groups' locations when a change point or its SD moves, within their bounds.

Each deviation keeps its quantile in a truncated logistic that resembles its prior. That map has a
closed form and the reverse move inverts it, so the Metropolis ratio needs only its Jacobian.
"""

import math

import numpy as np

from pymcp.backends.native.kernels.priors.expressions import update_derived_values
from pymcp.backends.native.kernels.priors.locations import compute_deviation_bounds
from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.kernels.types import Sampler
from pymcp.numerics.numba_compat import kernel
from pymcp.typing import FloatArray

_LOGISTIC_SCALE_PER_SD = 0.58
_MIN_DENSITY = 1e-6  # below it quantiles lose precision, so the move is rejected both ways


@kernel
def _fit_logistic(
    sampler: Sampler, values: FloatArray, k: int, level: int
) -> tuple[float, float, float]:
    """Return the scale, the probability below the lower bound, and that between the bounds."""
    scale = _LOGISTIC_SCALE_PER_SD * values[sampler.priors.change_points[k - 1].sd_index]
    lower, upper = compute_deviation_bounds(sampler, values, k, level)
    below = 1 / (1 + math.exp(-lower / scale))
    return scale, below, 1 / (1 + math.exp(-upper / scale)) - below


@kernel
def transport_locations(sampler: Sampler, proposed: FloatArray) -> float:
    """Map the current deviations to `proposed`. Return the log Jacobian, or -inf to reject."""
    current, log_jacobian = sampler.current.values, 0.0
    update_derived_values(sampler, proposed)
    for k in range(1, len(sampler.priors.change_points) + 1):
        first_index = sampler.priors.change_points[k - 1].deviation_index
        if first_index == ABSENT:
            continue
        for level in range(len(sampler.priors.level_cell_starts) - 1):
            scale, below, mass = _fit_logistic(sampler, current, k, level)
            new_scale, new_below, new_mass = _fit_logistic(sampler, proposed, k, level)
            cdf = 1 / (1 + math.exp(-current[first_index + level] / scale))
            new_cdf = new_below + (cdf - below) / mass * new_mass
            density, new_density = cdf * (1 - cdf), new_cdf * (1 - new_cdf)
            if not (density > _MIN_DENSITY and new_density > _MIN_DENSITY and new_mass > 0):
                return -np.inf
            proposed[first_index + level] = new_scale * math.log(new_cdf / (1 - new_cdf))
            log_jacobian += math.log(density / (scale * mass) * new_scale * new_mass / new_density)
    return log_jacobian
