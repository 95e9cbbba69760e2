"""Which steps a sweep has, and their order."""

from enum import Enum, auto

from pymcp.backends.native.mixed.moves import collapsed, conditional, lanes
from pymcp.backends.native.mixed.posterior import Posterior
from pymcp.backends.native.mixed.tracing.assembler import Step


class Move(Enum):
    """In the order of a sweep.

    A step may read a column's values only if no step has integrated them out since their draw in
    `VARIANCES`. The steps from `LOCATION_WALK` on integrate the local columns out, and those from
    `CENTERED` on all columns.
    """

    PRECISIONS = auto()
    LOCATION_WALK = auto()
    LOCATION_REDRAW = auto()
    JOINT = auto()
    CENTERED = auto()
    NONCENTERED = auto()
    VARIANCES = auto()
    MONITOR = auto()


def _build_monitor_step(posterior: Posterior) -> Step:
    """Record what warm-up needs. It does not change the state."""
    graph, current, locations = posterior.graph, posterior.current, posterior.locations
    odds = [lanes.draw_odds(graph) for _ in locations]
    draws, _ = current.location_prior.compute_locations(posterior.trace_sites(current), odds)
    lane_terms = posterior.trace_equations(current, locations, current.dense_values)
    log_likelihood = graph.sum_lanes(lane_terms.trace_lane_log_likelihood())
    return Step(
        body={
            posterior.log_prior: sum(posterior.list_log_prior_terms(current, locations), 0.0),
            posterior.log_likelihood: log_likelihood + posterior.trace_shared_log_density(current),
            **dict(zip(posterior.approximate_locations, draws, strict=True)),
        }
    )


def build_steps(posterior: Posterior) -> dict[Move, Step]:
    model, coordinates = posterior.layout.model, posterior.coordinates
    names = {coordinate.name for coordinate in coordinates}
    # Through a derived parameter or a coefficient's prior, these can reach the likelihood.
    parents = {name for p in model.parameters if p.name not in names for name in p.parents}
    owners = [coordinate.parameter.change_point for coordinate in coordinates]
    varying = {point.index for point in model.change_points if point.sd}
    location_indices = [i for i, owner in enumerate(owners) if owner is not None]
    other_indices = [i for i, owner in enumerate(owners) if owner is None]
    centered_indices = [
        i for i in location_indices if owners[i] in varying and coordinates[i].name not in parents
    ]

    steps = {}
    if (precision_step := collapsed.build_precision_step(posterior)).body:
        steps[Move.PRECISIONS] = precision_step
    if varying:
        steps[Move.LOCATION_WALK] = lanes.build_location_walk(posterior)
        steps[Move.LOCATION_REDRAW] = lanes.build_location_redraw(posterior)
    if posterior.has_conditional_sites:
        steps[Move.JOINT] = conditional.build_transport_step(posterior)
    elif location_indices:
        sites = posterior.trace_sites(posterior.current)
        steps[Move.JOINT] = collapsed.build_collapsed_step(posterior, range(len(owners)), sites)
    if centered_indices:
        steps[Move.CENTERED] = collapsed.build_centered_step(posterior, centered_indices)
    if location_indices:
        steps[Move.NONCENTERED] = collapsed.build_collapsed_step(posterior, location_indices, None)
    steps[Move.VARIANCES] = collapsed.build_variance_step(posterior, other_indices)
    steps[Move.MONITOR] = _build_monitor_step(posterior)
    return steps
