"""Decide from warm-up draws whether prefix sums are precise enough for a posterior."""

import numpy as np

from pymcp.backends.native.chains import ChainGroup, Trace
from pymcp.backends.native.encoding.plan import SamplingPlan
from pymcp.backends.native.encoding.scale_blocks import is_numerical_floor_reachable

_ROUNDING_TOLERANCE = 1e-4  # in the log-likelihood
_MIN_CHECKED_BLOCK_WEIGHT = 8
_MAX_LOG_SIGMA_RANGE = 1.5  # of the draws; a wider one needs a segment of under about 15 rows


def _do_squares_cancel(group: ChainGroup) -> bool:
    """Return whether the noise is so small beside the signal that squares cancel to rounding."""
    plan, blocks = group.plan, group.plan.tables.data.scale_blocks
    state, sums = group.evaluate_position(0), plan.tables.prefix_sums
    assert state is not None
    sigmas = state.values[blocks["value_index"]]
    if plan.tables.data.is_scale_modeled:
        sigmas = np.where(state.block_weights >= _MIN_CHECKED_BLOCK_WEIGHT, np.exp(sigmas), np.inf)
    for response, rows in enumerate(plan.layout.response_slices):
        start, stop = sums.product_starts[
            np.array([response, response + 1]) * plan.model.segment_count
        ]
        slot_count = np.diff(plan.tables.coefficients.slot_starts)[response]
        squares = state.products[start:stop][
            sums.products["column"][start:stop] == slot_count
        ].sum()
        squares += plan.tables.data.weights[rows].sum() * plan.layout.y[rows].var()
        min_sigma = sigmas[blocks["response"] == response].min()
        if np.finfo(float).eps * squares > _ROUNDING_TOLERANCE * min_sigma**2:
            return True
    return False


def _can_sigma_reach_floor(plan: SamplingPlan, trace: Trace) -> bool:
    """Return whether a segment is at times so short that the raised floor of sigma matters."""
    if not plan.tables.data.is_scale_modeled:
        return False
    blocks = plan.tables.data.scale_blocks
    log_sigmas = trace.values[..., blocks["value_index"]]
    has_short_segment = np.ptp(log_sigmas, axis=(0, 1)).max() > _MAX_LOG_SIGMA_RANGE
    is_near_floor = np.any(np.exp(log_sigmas) < 2 * blocks["sigma_floor"])
    return bool(has_short_segment or is_near_floor) and is_numerical_floor_reachable(
        plan.model, plan.layout
    )


def are_prefix_sums_imprecise(group: ChainGroup, trace: Trace) -> bool:
    return _do_squares_cancel(group) or _can_sigma_reach_floor(group.plan, trace)
