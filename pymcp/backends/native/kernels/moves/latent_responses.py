"""Missing responses that the lags of a time series depend on.

Moves act on a *latent value*: the response itself if it is a count, and otherwise its link. Under a
tempered likelihood a latent value would be unbounded, so a Laplace pseudo-prior takes the power
that the likelihood lacks. At an inverse temperature of 1 it has no effect.
"""

import math

import numpy as np

from pymcp.backends.native.kernels.density.posterior import (
    compute_log_posterior,
    get_inverse_temperature,
    get_likelihood_scale,
    update_likelihood,
    update_log_prior,
    update_predictors,
)
from pymcp.backends.native.kernels.density.row_likelihood import update_rows
from pymcp.backends.native.kernels.likelihoods.base import apply_inverse_link
from pymcp.backends.native.kernels.model_tables import ALL_RESPONSES, MU, STALE_ROWS
from pymcp.backends.native.kernels.moves.metropolis import propose_trial_locations
from pymcp.backends.native.kernels.random import accept_proposal, draw_normal
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.linalg import sum_range
from pymcp.numerics.numba_compat import call_kernel, inline, kernel, swap_records

_MA_CHUNK_LENGTH = 24  # rows over which a moving average's effect is followed at a time
_MIN_INFORMATIVE_TEMPERATURE = 0.1
_MAX_COUNT = 2.0**53


@inline
def _get_latent_value(sampler: Sampler, row: int) -> float:
    observations = sampler.observations
    return observations.y[row] if sampler.data.is_discrete else observations.linked[row]


@kernel
def _convert_to_response(sampler: Sampler, row: int, latent_value: float) -> float:
    """Return the response for a latent value, or NaN if it is outside the support."""
    data = sampler.data
    if data.is_discrete:
        upper = data.trials[row] if data.has_trials else _MAX_COUNT
        return latent_value if 0 <= latent_value <= upper else np.nan
    y = apply_inverse_link(data.link, latent_value)
    return y if data.support_lower < y < data.support_upper else np.nan


@inline
def _set_response(sampler: Sampler, row: int, y: float) -> None:
    sampler.observations.y[row] = y
    call_kernel(sampler.kernels.prepare_rows, (sampler, row, row + 1))


@kernel
def _compute_log_weights(sampler: Sampler, index: int) -> tuple[float, float]:
    """Return a latent value's unnormalized log pseudo-prior, and the log of dy / dvalue."""
    data, row = sampler.data, sampler.data.latent_rows[index]
    response = data.responses[data.latent_responses[index]]
    distance = abs(_get_latent_value(sampler, row) - response.latent_center)
    log_jacobian = 0.0 if data.is_discrete else -sampler.observations.constants[row]
    return -distance / response.latent_scale, log_jacobian


@inline
def _compute_log_extra_density(sampler: Sampler, index: int) -> float:
    """Return what the log density of a latent value has beside the tempered likelihood."""
    log_pseudo_prior, log_jacobian = _compute_log_weights(sampler, index)
    inverse_temperature = get_inverse_temperature(sampler)
    return (1 - inverse_temperature) * log_pseudo_prior + inverse_temperature * log_jacobian


@kernel
def compute_latent_log_ratio(sampler: Sampler) -> float:
    """Return minus the unnormalized log pseudo-prior of all latent responses, as a density of y."""
    total = 0.0
    for index in range(len(sampler.data.latent_rows)):
        log_pseudo_prior, log_jacobian = _compute_log_weights(sampler, index)
        total += log_jacobian - log_pseudo_prior
    return total


@kernel
def _replace_response(sampler: Sampler, index: int, y: float) -> float:
    """Set one response and update the rows it affects. Return the change in log-likelihood."""
    data, state = sampler.data, sampler.current
    row, response = data.latent_rows[index], data.latent_responses[index]
    max_lag, row_stop = max(data.ar_order, data.ma_order), data.responses[response].row_stop
    _set_response(sampler, row, y)
    stop = row + 1
    while stop < row_stop:
        start, stop = stop, min(stop + max_lag + _MA_CHUNK_LENGTH * (data.ma_order > 0), row_stop)
        tail_start = max(stop - max_lag, start)
        previous_sum = sum_range(state.lagged_predictor, tail_start, stop)
        call_kernel(sampler.kernels.add_lags, (sampler, state, start, stop))
        if not data.ma_order or sum_range(state.lagged_predictor, tail_start, stop) == previous_sum:
            break
    previous_total = sum_range(state.log_likelihoods, row, stop)
    update_rows(sampler, state, response, row, stop)
    change = sum_range(state.log_likelihoods, row, stop) - previous_total
    return get_likelihood_scale(sampler, state, response) * change


@inline
def _compute_expected_value(sampler: Sampler, state: State, row: int) -> float:
    """Return the expected latent value given the row's past, rounded if it is a count."""
    predictor = state.lagged_predictor[row]
    if not sampler.data.is_discrete:
        return predictor
    return np.rint(sampler.data.trials[row] * apply_inverse_link(sampler.data.link, predictor))


@inline
def _estimate_conditional_sd(sampler: Sampler, index: int) -> float:
    """Return about the latent value's SD given its past. It does not depend on that value."""
    data, state = sampler.data, sampler.current
    row, response = data.latent_rows[index], data.latent_responses[index]
    if get_inverse_temperature(sampler) < _MIN_INFORMATIVE_TEMPERATURE:
        return data.responses[response].latent_scale
    sd = 1 / math.sqrt(state.curvatures[MU, row] * get_likelihood_scale(sampler, state, response))
    if not data.is_discrete:
        return sd
    mean = apply_inverse_link(data.link, state.lagged_predictor[row])
    return sd * (data.trials[row] * mean * (1 - mean) if data.has_trials else mean)


@inline
def _draw_normal_response(sampler: Sampler, index: int) -> None:
    """The log-likelihood is quadratic in the response, so three points give its conditional."""
    center = sampler.observations.y[sampler.data.latent_rows[index]]
    step = _estimate_conditional_sd(sampler, index)
    above = _replace_response(sampler, index, center + step)
    below = above + _replace_response(sampler, index, center - step)
    precision = -(above + below)
    distance = 0.5 * (above - below) / precision + draw_normal(sampler) / math.sqrt(precision)
    _replace_response(
        sampler, index, center + step * distance if abs(distance) < np.inf else center
    )


@inline
def _walk_response(sampler: Sampler, index: int) -> None:
    row = sampler.data.latent_rows[index]
    step = 2 * _estimate_conditional_sd(sampler, index) * draw_normal(sampler)
    if sampler.data.is_discrete:
        step = math.copysign(1 + abs(step) // 1, step)
    previous_y = sampler.observations.y[row]
    y = _convert_to_response(sampler, row, _get_latent_value(sampler, row) + step)
    if math.isnan(y):
        return
    log_ratio = -_compute_log_extra_density(sampler, index)
    log_ratio += _replace_response(sampler, index, y)
    if not accept_proposal(sampler, log_ratio + _compute_log_extra_density(sampler, index)):
        _replace_response(sampler, index, previous_y)


@kernel
def run_latent_moves(sampler: Sampler) -> None:
    data, state = sampler.data, sampler.current
    for index in range(len(data.latent_rows)):
        if data.is_normal and get_inverse_temperature(sampler) == 1:
            _draw_normal_response(sampler, index)
        else:
            for _ in range(2):
                _walk_response(sampler, index)
    for response in range(len(data.responses)):
        start, stop = data.responses[response].row_start, data.responses[response].row_stop
        state.block_totals[response] = sum_range(state.log_likelihoods, start, stop)


@kernel
def run_latent_shift_move(sampler: Sampler, k: int) -> None:
    """Propose location parameter k while each latent value keeps its distance from its mean.

    With the value fixed, one that was imputed under one segment would keep its row there.
    """
    current, trial, rows = sampler.current, sampler.trial, sampler.data.latent_rows
    log_ratio, saved = propose_trial_locations(sampler, k)[0], sampler.scratch.saved_latents
    if not log_ratio + update_log_prior(sampler, trial) > -np.inf:
        return
    update_predictors(sampler, trial, ALL_RESPONSES)
    start = 0
    for index in range(len(rows)):
        row = rows[index]
        call_kernel(sampler.kernels.add_lags, (sampler, trial, start, row + 1))
        start, saved[index] = row + 1, sampler.observations.y[row]
        shift = _compute_expected_value(sampler, trial, row) - _compute_expected_value(
            sampler, current, row
        )
        y = _convert_to_response(sampler, row, _get_latent_value(sampler, row) + shift)
        if math.isnan(y):
            log_ratio = -np.inf
        else:
            log_ratio -= _compute_log_extra_density(sampler, index)
            _set_response(sampler, row, y)
            log_ratio += _compute_log_extra_density(sampler, index)
    call_kernel(sampler.kernels.add_lags, (sampler, trial, start, len(sampler.data.x)))
    update_likelihood(sampler, trial, STALE_ROWS, ALL_RESPONSES)
    log_ratio += compute_log_posterior(sampler, trial) - compute_log_posterior(sampler, current)
    if accept_proposal(sampler, log_ratio):
        swap_records(current, trial)
    else:
        for index in range(len(rows)):
            _set_response(sampler, rows[index], saved[index])
