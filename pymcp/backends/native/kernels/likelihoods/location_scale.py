"""What the Gaussian and Student-t families share: residuals and the scale of each row."""

from pymcp.backends.native.kernels.model_tables import SCALE
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.elementary import exp, log
from pymcp.numerics.linalg import fill_range
from pymcp.numerics.numba_compat import kernel, unsigned_range


@kernel
def prepare_rows(sampler: Sampler, start: int, stop: int) -> None:
    for row in range(start, stop):
        sampler.observations.linked[row] = sampler.observations.y[row]


@kernel
def compute_row_scales(
    sampler: Sampler, state: State, response: int, start: int, stop: int
) -> None:
    """Set `scratch.log_scales`, `scratch.scale_fractions`, and precisions in `scratch.scales`."""
    data, scratch, log_sigmas = sampler.data, sampler.scratch, state.predictors[SCALE]
    precisions, log_scales, fractions = scratch.scales, scratch.log_scales, scratch.scale_fractions
    floor = data.responses[response].log_sigma_floor
    for i in unsigned_range(start, stop):
        log_scales[i] = max(log_sigmas[i], floor)
    if not data.has_row_variances:
        for i in unsigned_range(start, stop):
            precisions[i] = exp(-2 * log_scales[i])
        fill_range(fractions, 1.0, start, stop)
        return
    inverse_precisions, error_variances = data.inverse_precisions, data.error_variances
    for i in unsigned_range(start, stop):
        fractions[i] = exp(2 * log_scales[i]) * inverse_precisions[i]
    for i in unsigned_range(start, stop):
        precisions[i] = 1 / (fractions[i] + error_variances[i])
        fractions[i] *= precisions[i]
    for i in unsigned_range(start, stop):
        log_scales[i] = -0.5 * log(precisions[i])
