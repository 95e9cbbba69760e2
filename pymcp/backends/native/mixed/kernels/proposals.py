"""Metropolis proposals for the coordinates of one step.

Each `propose_*` function modifies `chain.proposal`, which holds the current position on entry.
Those that are not symmetric return the log Hastings ratio.
"""

import math
from typing import Any

from pymcp.backends.native.kernels import copula
from pymcp.backends.native.kernels.random import draw_index, draw_normal, draw_uniform
from pymcp.backends.native.mixed.kernels.types import Sampler
from pymcp.numerics.numba_compat import inline, kernel
from pymcp.typing import FloatArray

_NORMAL_DENSITY_AT_ZERO = 1 / math.sqrt(2 * math.pi)
_TARGET_WALK_ACCEPTANCE = 0.3
_LOG_DISTANCE_RANGE = 9.0  # of multiscale proposals
_MIN_RELATIVE_DISTANCE = 1 / math.expm1(_LOG_DISTANCE_RANGE)
_UNIFORM_WEIGHT, _PAIR_PROBABILITY = 0.5, 0.3


@kernel
def _draw_from_marginal(sampler: Sampler, row: int) -> float:
    return copula.convert_from_score(sampler.tuning.knots[row], draw_normal(sampler))[0]


@kernel
def _compute_marginal_density(sampler: Sampler, row: int, value: float) -> float:
    score, slope = copula.convert_to_score(sampler.tuning.knots[row], value)
    return _NORMAL_DENSITY_AT_ZERO * math.exp(-0.5 * score * score) / slope


@inline
def propose_redraw(sampler: Sampler, step: Any) -> float:
    """Draw one coordinate from its estimated marginal distribution."""
    j, proposal = draw_index(sampler, step.coordinate_count), sampler.chain.proposal
    row = step.first_row + j
    reverse_density = _compute_marginal_density(sampler, row, proposal[j])
    proposal[j] = _draw_from_marginal(sampler, row)
    return math.log(reverse_density / _compute_marginal_density(sampler, row, proposal[j]))


@inline
def _get_component(sampler: Sampler, step: Any, component: int) -> tuple[FloatArray, FloatArray]:
    """Return the knots and the factor of one copula of the mixture."""
    tuning = sampler.tuning
    start = step.first_row + component * len(tuning.max_distances)
    stop = start + step.coordinate_count
    return tuning.knots[start:stop], tuning.score_factors[start:stop]


@kernel
def compute_copula_log_density(sampler: Sampler, step: Any) -> float:
    """Return that of `chain.proposal`, and set `chain.deviates` under the last component."""
    chain, total = sampler.chain, 0.0
    for component in range(sampler.tuning.component_count):
        knots, factor = _get_component(sampler, step, component)
        term = copula.convert_to_deviates(knots, factor, chain.proposal, chain.deviates)
        total = max(total, term) + math.log1p(math.exp(-abs(total - term))) if component else term
    return total


@inline
def propose_from_copula(sampler: Sampler, step: Any) -> float:
    """Step all coordinates on from `chain.deviates`, and return the copula's log density there.

    From a mixture, the draw is independent.
    """
    chain, count = sampler.chain, sampler.tuning.component_count
    knots, factor = _get_component(sampler, step, draw_index(sampler, count) if count > 1 else 0)
    if count == 1:
        copula.step_deviates(sampler, chain.deviates, len(knots))
        return copula.convert_from_deviates(knots, factor, chain.deviates, chain.proposal)
    copula.draw_deviates(sampler, chain.deviates, len(knots))
    copula.convert_from_deviates(knots, factor, chain.deviates, chain.proposal)
    return compute_copula_log_density(sampler, step)


@kernel
def _draw_relative_distance(sampler: Sampler) -> float:
    """Draw from (-1, 1), with density proportional to 1 / (abs(d) + _MIN_RELATIVE_DISTANCE)."""
    exponent = _LOG_DISTANCE_RANGE * (2 * draw_uniform(sampler) - 1)
    return math.copysign(_MIN_RELATIVE_DISTANCE * (math.exp(abs(exponent)) - 1), exponent)


@inline
def propose_multiscale(sampler: Sampler, step: Any) -> None:
    """Shift one coordinate by a log-uniform distance, which needs no estimate of its scale."""
    j = draw_index(sampler, step.coordinate_count)
    max_distance = sampler.tuning.max_distances[step.first_row + j]
    sampler.chain.proposal[j] += max_distance * _draw_relative_distance(sampler)


@kernel
def _compute_relocation_density(sampler: Sampler, step: Any, value: float) -> float:
    program, density = sampler.program, 0.0
    for j in range(step.change_point_count):
        density += _compute_marginal_density(sampler, step.first_row + j, value)
    is_inside = abs((value - program.x_min) / program.x_width - 0.5) <= 0.5
    density *= (1 - _UNIFORM_WEIGHT) / step.change_point_count
    return density + is_inside * _UNIFORM_WEIGHT / program.x_width


@inline
def propose_relocation(sampler: Sampler, step: Any) -> float:
    """Redraw one change point, or a pair that bounds a short segment, and sort them all."""
    program, proposal, count = sampler.program, sampler.chain.proposal, step.change_point_count
    j = draw_index(sampler, count)
    previous, value = proposal[j], program.x_min + program.x_width * draw_uniform(sampler)
    if draw_uniform(sampler) > _UNIFORM_WEIGHT:
        row = step.first_row + draw_index(sampler, count)
        value = _draw_from_marginal(sampler, row)
    proposal[j] = value
    ratio = _compute_relocation_density(sampler, step, previous)
    ratio /= _compute_relocation_density(sampler, step, value)
    if count > 1 and draw_uniform(sampler) < _PAIR_PROBABILITY:
        partner = (j + 1 + draw_index(sampler, count - 1)) % count
        reverse_distance = abs(proposal[partner] - previous) / program.x_width
        distance = _draw_relative_distance(sampler)
        proposal[partner] = value + program.x_width * distance
        ratio *= (reverse_distance <= 1) * (abs(distance) + _MIN_RELATIVE_DISTANCE)
        ratio /= reverse_distance + _MIN_RELATIVE_DISTANCE
    for j in range(1, count):
        value, i = proposal[j], j
        while i > 0 and proposal[i - 1] > value:
            proposal[i] = proposal[i - 1]
            i -= 1
        proposal[i] = value
    return math.log(ratio)


@inline
def propose_walk(sampler: Sampler, step: Any) -> None:
    chain = sampler.chain
    for i in range(step.coordinate_count):
        deviate = draw_normal(sampler)
        chain.deviates[i] = deviate
        for j in range(step.coordinate_count):
            chain.proposal[j] += chain.walk_factors[step.first_row + j, i] * deviate


@inline
def adapt_walk(sampler: Sampler, step: Any, is_accepted: bool) -> None:
    """Stretch or shrink the walk along its last proposal (robust adaptive Metropolis)."""
    chain, sum_of_squares = sampler.chain, 0.0
    for i in range(step.coordinate_count):
        sum_of_squares += chain.deviates[i] * chain.deviates[i]
    gain = sampler.tuning.adaptation_rate * (is_accepted - _TARGET_WALK_ACCEPTANCE) / sum_of_squares
    for j in range(step.coordinate_count):
        change = gain * (chain.proposal[j] - chain.position[j])
        for i in range(step.coordinate_count):
            chain.walk_factors[step.first_row + j, i] += change * chain.deviates[i]
