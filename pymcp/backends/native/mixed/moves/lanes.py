"""Updates of the groups' locations given the population, accepted or rejected lane by lane."""

from collections.abc import Sequence

import numpy as np

from pymcp.backends.native.mixed.kernels.types import DRAW_NORMAL, DRAW_UNIFORM
from pymcp.backends.native.mixed.posterior import Posterior
from pymcp.backends.native.mixed.tracing.assembler import Assignments, Step
from pymcp.backends.native.mixed.tracing.graph import Graph, Node, Value, select_if_less

_WALK_LOG_SCALE_RANGE = 10.0
# The probability that a proposal includes each of a group's locations, if it has several.
_WALK_INCLUSION, _REDRAW_INCLUSION = 0.55, 0.85
# Heavy tails let a group enter and leave a minor mode far from its site.
_TAIL_WEIGHT, _TAIL_SCALE = 0.15, 4.0


def draw_uniforms(graph: Graph) -> Node:
    return graph.emit_draw(DRAW_UNIFORM, is_vector=True)


def draw_odds(graph: Graph) -> Node:
    uniform = draw_uniforms(graph)
    return uniform / (1.0 - uniform)


def _select_subset(
    graph: Graph, probability: float, updated: Sequence[Value], current: Sequence[Value]
) -> list[Value]:
    """Return a random subset of `updated`, with `current` elsewhere."""
    if len(current) == 1:
        return list(updated)
    pairs = zip(updated, current, strict=True)
    return [select_if_less(draw_uniforms(graph), probability, *pair) for pair in pairs]


def _accept_by_lane(graph: Graph, log_ratio: Value, proposals: Assignments) -> Assignments:
    log_uniform = np.log(draw_uniforms(graph))
    return {old: select_if_less(log_uniform, log_ratio, new, old) for old, new in proposals.items()}


def build_location_walk(posterior: Posterior) -> Step:
    """Shift each group's locations by a distance on any scale up to that of their prior."""
    graph, locations, current = posterior.graph, posterior.locations, posterior.current
    x_min, x_max = posterior.layout.model.x_range
    uniform = draw_uniforms(graph)
    square = uniform * uniform
    distance = np.exp(0.7 - _WALK_LOG_SCALE_RANGE * square * square)
    distance *= graph.emit_draw(DRAW_NORMAL, is_vector=True)
    scales = (np.minimum(sd, (x_max - x_min) / 4) for sd in current.location_prior.sds)
    shifted = [old + scale * distance for old, scale in zip(locations, scales, strict=True)]
    proposed = _select_subset(graph, _WALK_INCLUSION, shifted, locations)
    log_density = graph.create_variable(0.0, is_vector=True)
    proposed_density = posterior.trace_lane_log_density(current, proposed)
    proposals = {log_density: proposed_density, **dict(zip(locations, proposed, strict=True))}
    return Step(
        setup={log_density: posterior.current_lane_log_density},
        body=_accept_by_lane(graph, proposed_density - log_density, proposals),
    )


def _draw_heavy_tailed_odds(graph: Graph) -> Node:
    """Mix uniform probabilities with log odds from a symmetric Pareto distribution."""
    odds = draw_odds(graph)
    distance = 0.5 * _TAIL_SCALE * (odds - 1.0)
    tail_odds = np.exp(select_if_less(odds, 1.0, distance / odds, distance))
    return select_if_less(draw_uniforms(graph), _TAIL_WEIGHT, tail_odds, odds)


def _trace_log_proposal_density(all_odds: Sequence[Value]) -> Value:
    """Return that of `_draw_heavy_tailed_odds`, in probability coordinates."""
    density = 1.0
    for odds in all_odds:
        distance = _TAIL_SCALE + np.abs(np.log(odds))
        tail_density = 0.5 * _TAIL_SCALE * (odds + 2.0 + 1.0 / odds) / (distance * distance)
        density = density * (1 - _TAIL_WEIGHT + _TAIL_WEIGHT * tail_density)
    return np.log(density)


def build_location_redraw(posterior: Posterior) -> Step:
    """Propose each group's locations independently from the sites' approximation.

    It leaves `posterior.odds` and `posterior.log_weights` up to date for the next step.
    """
    graph, current, prior = posterior.graph, posterior.current, posterior.current.location_prior
    sites, log_importance = posterior.trace_sites(current), graph.create_variable(0.0, True)

    def list_assignments(odds: Sequence[Value], log_weights: Value) -> Assignments:
        importance = {log_importance: log_weights - _trace_log_proposal_density(odds)}
        return {posterior.log_weights: log_weights, **importance} | dict(
            zip(posterior.odds, odds, strict=True)
        )

    odds, log_jacobian = prior.compute_odds(sites, posterior.locations)
    setup = list_assignments(odds, posterior.current_lane_log_density + log_jacobian)
    fresh_odds = [_draw_heavy_tailed_odds(graph) for _ in odds]
    odds = _select_subset(graph, _REDRAW_INCLUSION, fresh_odds, posterior.odds)
    locations, log_jacobian = prior.compute_locations(sites, odds)
    log_weights = posterior.trace_lane_log_density(current, locations) + log_jacobian
    proposals = list_assignments(odds, log_weights)
    proposals |= zip(posterior.locations, locations, strict=True)
    body = _accept_by_lane(graph, proposals[log_importance] - log_importance, proposals)
    return Step(setup, body, is_mandatory=True)
