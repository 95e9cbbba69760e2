"""The kernels that a family must provide, and the inverse links."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pymcp.backends.native.kernels.likelihoods import censoring
from pymcp.backends.native.kernels.model_tables import IDENTITY, LOG, LOGIT, PROBIT
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.families.additions import RIGHT_CENSORED
from pymcp.numerics.numba_compat import inline, kernel
from pymcp.numerics.special import ROOT_HALF


@dataclass(frozen=True)
class Likelihood:
    """A family's kernels. Each is compiled only when a model needs it.

    Attributes:
        prepare_rows: `(sampler, start, stop)` fills `sampler.observations` from its `y`.
        compute_rows: `(sampler, state, response, start, stop)` fills the state's log-likelihoods,
            without `observations.constants`, and their gradients and curvatures.
        compute_log_tail: `(sampler, state, response, row, predictor, log_scale)` returns the log
            probability of a censored row.
        apply_censoring: A family with its own needs no `compute_log_tail`.
        has_row_constants: Whether `prepare_rows` sets `observations.constants`.
        has_costly_derivatives: Whether `compute_rows` skips derivatives unless the status needs
            them.
        is_log_scale: Whether the kernels model log y.
    """

    prepare_rows: Callable[[Sampler, int, int], None]
    compute_rows: Callable[[Sampler, State, int, int, int], None]
    compute_log_tail: Callable[[Sampler, State, int, int, float, float], float] | None = None
    apply_censoring: Callable[[Sampler, State, int], None] = censoring.apply_censoring
    has_row_constants: bool = True
    has_costly_derivatives: bool = False
    is_log_scale: bool = False


@kernel
def apply_inverse_link(link: int, predictor: float) -> float:
    if link == IDENTITY:
        return predictor
    if link == LOG:
        return math.exp(predictor)
    if link == LOGIT:
        return 1 / (1 + math.exp(-predictor))
    if link == PROBIT:
        return 0.5 * math.erfc(-predictor * ROOT_HALF)
    return np.nan


@inline
def is_right_censored(sampler: Sampler, row: int) -> bool:
    return sampler.data.censoring_codes[row] == RIGHT_CENSORED


@inline
def multiply_log(count: float, value: float) -> float:
    """Return `count * log(value)`, which is 0 if both are 0 and -inf if `value` is negative."""
    if value > 0:
        return count * math.log(value)
    return 0.0 if value == 0 and count == 0 else -np.inf
