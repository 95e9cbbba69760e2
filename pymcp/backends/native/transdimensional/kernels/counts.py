"""Count and binomial responses: a Laplace approximation proposes, and the likelihood decides."""

import math

import numpy as np

from pymcp.backends.native.transdimensional.kernels.banded import draw_from_banded
from pymcp.backends.native.transdimensional.kernels.regression import (
    count_coefficients,
    integrate_coefficients,
)
from pymcp.backends.native.transdimensional.kernels.rows import apply_filter, compute_curve
from pymcp.backends.native.transdimensional.kernels.types import (
    BINOMIAL,
    MAX_LAG,
    Block,
    Sampler,
    Segmentation,
)
from pymcp.numerics.elementary import exp, log1p
from pymcp.numerics.linalg import add_scaled
from pymcp.numerics.numba_compat import kernel, reduction, unsigned_range
from pymcp.typing import FloatArray

_MAX_NEWTON_STEPS = 12
_MAX_STEP = 2.0  # in a row's linear predictor
_MAX_CUBIC_ERROR = 0.5  # of the quadratic expansion, summed over rows
_MIN_CURVATURE = 1e-9


@reduction
def expand_likelihood(
    sampler: Sampler, response: int, fitted: FloatArray, start: int, stop: int
) -> float:
    """Return the log-likelihood at the baseline plus `fitted`, without terms that lack it.

    Write its quadratic expansion there as the workspace's weights and target.
    """
    series, workspace = sampler.series, sampler.workspace
    counts, frequencies = series.counts[response], series.frequencies[response]
    baselines, weights = workspace.baselines[response], workspace.weights[response]
    target, trials = workspace.filtered[response, series.columns.shape[1]], series.trials
    is_binomial, shape = series.likelihood == BINOMIAL, sampler.chain.noise[response].tail
    total = 0.0
    if shape == np.inf and not is_binomial:
        for i in unsigned_range(start, stop):
            predictor = baselines[i] + fitted[i]
            mean = exp(predictor)
            total += frequencies[i] * (counts[i] * predictor - mean)
            curvature = mean + _MIN_CURVATURE
            weights[i] = frequencies[i] * curvature
            target[i] = fitted[i] + (counts[i] - mean) / curvature
        return total
    # A negative binomial is a binomial of count + shape trials, with the odds mean / shape.
    inverse_shape = 1.0 if is_binomial else 1 / shape
    trial_weight = 1.0 if is_binomial else 0.0
    count_weight, extra_trials = 1 - trial_weight, 0.0 if is_binomial else shape
    for i in unsigned_range(start, stop):
        predictor = baselines[i] + fitted[i]
        odds = exp(predictor) * inverse_shape
        trial_count = trial_weight * trials[i] + count_weight * counts[i] + extra_trials
        total += frequencies[i] * (counts[i] * predictor - trial_count * log1p(odds))
        failure_probability = 1 / (1 + odds)
        mean = trial_count * odds * failure_probability
        curvature = mean * failure_probability + _MIN_CURVATURE
        weights[i] = frequencies[i] * curvature
        target[i] = fitted[i] + (counts[i] - mean) / curvature
    return total


@kernel
def _compute_predictions(
    sampler: Sampler, response: int, segmentation: Segmentation, block: Block
) -> None:
    workspace, start, stop = sampler.workspace, block.row_start, block.row_stop
    first_lagged = max(start - MAX_LAG, 0)
    compute_curve(sampler, response, segmentation, block.segment_count, first_lagged, stop)
    apply_filter(workspace.filters[response], workspace.curve, workspace.predictions, start, stop)
    for c in range(block.shared_count):
        column = workspace.filtered[response, sampler.layout.local_count + c]
        add_scaled(workspace.predictions, column, segmentation.shared[response, c])


@reduction
def _advance_expansion(sampler: Sampler, response: int, block: Block) -> float:
    """Move the expansion points toward the predictions. Return a bound on the cubic term."""
    points, predictions = sampler.workspace.expansion_points, sampler.workspace.predictions
    weights, error = sampler.workspace.weights[response], 0.0
    for i in unsigned_range(block.row_start, block.row_stop):
        step = predictions[i] - points[i]
        error += weights[i] * abs(step) * step * step
        points[i] += min(max(step, -_MAX_STEP), _MAX_STEP)
    return error


@reduction
def _sum_working_squares(sampler: Sampler, response: int, block: Block) -> float:
    workspace, total = sampler.workspace, 0.0
    target = workspace.filtered[response, sampler.series.columns.shape[1]]
    weights, predictions = workspace.weights[response], workspace.predictions
    for i in unsigned_range(block.row_start, block.row_stop):
        total += weights[i] * (target[i] - predictions[i]) ** 2
    return total


@kernel
def _approximate_posterior(
    sampler: Sampler, response: int, segmentation: Segmentation, block: Block
) -> tuple[float, float, int]:
    """Run Newton's method for `segmentation`, from the workspace's predictions.

    Return the log-likelihood at the starting point, then as `integrate_coefficients` does.
    """
    workspace, solution = sampler.workspace, sampler.workspace.solution
    points, start, stop = workspace.expansion_points, block.row_start, block.row_stop
    for i in unsigned_range(start, stop):
        points[i] = workspace.predictions[i]
    for j in range(block.segment_count + 1):
        solution.boundaries[j] = segmentation.boundaries[j]
    for i in range(count_coefficients(sampler.layout, block.segment_count)):
        solution.coefficients[response, i] = segmentation.coefficients[response, i]
    log_likelihood = expand_likelihood(sampler, response, points, start, stop)
    log_integral, bandwidth = np.nan, 0
    for step in range(_MAX_NEWTON_STEPS):
        if step:
            expand_likelihood(sampler, response, points, start, stop)
        log_integral, bandwidth = integrate_coefficients(sampler, response, segmentation, block)
        if math.isnan(log_integral):
            break
        values, shared = solution.coefficients[response], solution.shared[response]
        draw_from_banded(sampler, bandwidth, block, 0.0, values, shared)
        _compute_predictions(sampler, response, solution, block)
        if _advance_expansion(sampler, response, block) < _MAX_CUBIC_ERROR:
            break
    return log_likelihood, log_integral, bandwidth


@kernel
def integrate_working_likelihood(
    sampler: Sampler, response: int, segmentation: Segmentation, block: Block
) -> float:
    """Return the log of the prior over the Laplace approximation, at the coefficients."""
    _compute_predictions(sampler, response, segmentation, block)
    log_integral = _approximate_posterior(sampler, response, segmentation, block)[1]
    _compute_predictions(sampler, response, segmentation, block)
    return log_integral + 0.5 * _sum_working_squares(sampler, response, block)


@kernel
def propose_count_coefficients(
    sampler: Sampler, response: int, current_block: Block, proposed_block: Block
) -> float:
    """Draw the proposed coefficients. Return their part of the log acceptance ratio.

    A prior over the proposal density equals the integral over the working likelihood.
    """
    current, proposed = sampler.workspace.current, sampler.workspace.proposed
    _compute_predictions(sampler, response, current, current_block)
    current_log_likelihood, forward, bandwidth = _approximate_posterior(
        sampler, response, proposed, proposed_block
    )
    if math.isnan(forward):
        return np.nan
    values, shared = proposed.coefficients[response], proposed.shared[response]
    draw_from_banded(sampler, bandwidth, proposed_block, 1.0, values, shared)
    _compute_predictions(sampler, response, proposed, proposed_block)
    forward += 0.5 * _sum_working_squares(sampler, response, proposed_block)
    proposed_log_likelihood, reverse, _ = _approximate_posterior(
        sampler, response, current, current_block
    )
    _compute_predictions(sampler, response, current, current_block)
    reverse += 0.5 * _sum_working_squares(sampler, response, current_block)
    return proposed_log_likelihood + forward - current_log_likelihood - reverse
