"""A joint update of the population and the dense columns, which carries the locations along."""

from functools import reduce

import numpy as np

from pymcp.backends.native.mixed.moves.lanes import draw_uniforms
from pymcp.backends.native.mixed.moves.metropolis import build_metropolis_step, trace_proposal
from pymcp.backends.native.mixed.posterior import Population, Posterior
from pymcp.backends.native.mixed.tracing.assembler import Step
from pymcp.backends.native.mixed.tracing.graph import Value, select_if_less

_LATTICE_MULTIPLIER = 8  # spreads the points evenly in several dimensions


def _trace_weighted_locations(
    posterior: Posterior, population: Population, odds: list[Value]
) -> tuple[list[Value], Value]:
    """Return the locations at `odds`, and each lane's log density in probability coordinates."""
    sites = posterior.trace_sites(population)
    locations, log_jacobian = population.location_prior.compute_locations(sites, odds)
    return locations, posterior.trace_lane_log_density(population, locations) + log_jacobian


def _list_target_terms(
    posterior: Posterior, population: Population, log_weights: Value
) -> list[Value]:
    return [
        *population.log_prior_terms,
        posterior.trace_shared_log_density(population),
        posterior.graph.sum_lanes(log_weights),
    ]


def build_transport_step(posterior: Posterior) -> Step:
    """Each location keeps its quantile. The step must follow `build_location_redraw`."""
    indices = range(len(posterior.position))
    population = trace_proposal(posterior, indices)
    locations, log_weights = _trace_weighted_locations(posterior, population, [*posterior.odds])
    return build_metropolis_step(
        posterior,
        indices,
        _list_target_terms(posterior, population, log_weights),
        dict(zip(posterior.locations, locations, strict=True)),
        current_terms=_list_target_terms(posterior, posterior.current, posterior.log_weights),
    )


def _rotate_odds(odds: Value, distance: float) -> Value:
    """Add `distance` to the probability, modulo 1."""
    if not distance:
        return odds
    probability = odds / (1.0 + odds) + distance
    probability = select_if_less(probability, 1.0, probability, probability - 1.0)
    return probability / (1.0 - probability)


def build_lattice_step(posterior: Posterior, point_count: int) -> Step:
    """Like `build_transport_step`, but with the locations summed out over a lattice.

    Each lane's lattice of quantiles passes through its current ones. After an acceptance, each
    lane takes a point of the lattice in proportion to its weight.
    """
    indices = range(len(posterior.position))
    population = trace_proposal(posterior, indices)
    points, log_weights = [], []
    for index in range(point_count):
        odds = [
            _rotate_odds(value, index * _LATTICE_MULTIPLIER**k % point_count / point_count)
            for k, value in enumerate(posterior.odds)
        ]
        locations, log_weight = _trace_weighted_locations(posterior, population, odds)
        points.append(locations)
        log_weights.append(select_if_less(-np.inf, log_weight, log_weight, -np.inf))  # replaces NaN

    max_log_weight = reduce(np.maximum, log_weights)
    total, selected = 0.0, points[0]
    for locations, log_weight in zip(points, log_weights, strict=True):
        weight = np.exp(log_weight - max_log_weight)
        total = total + weight
        threshold = draw_uniforms(posterior.graph) * total
        pairs = zip(locations, selected, strict=True)
        selected = [select_if_less(threshold, weight, *pair) for pair in pairs]
    terms = _list_target_terms(posterior, population, max_log_weight + np.log(total))
    finish = dict(zip(posterior.locations, selected, strict=True))
    return build_metropolis_step(posterior, indices, terms, finish)
