"""Updates of the population with all columns integrated out, and the draws of the columns."""

from collections.abc import Sequence

from pymcp.backends.native.mixed.kernels.types import DRAW_GAMMA
from pymcp.backends.native.mixed.locations import Sites
from pymcp.backends.native.mixed.moves.metropolis import build_metropolis_step, trace_proposal
from pymcp.backends.native.mixed.posterior import Posterior
from pymcp.backends.native.mixed.tracing.assembler import Step
from pymcp.backends.native.mixed.tracing.graph import Node


def build_centered_step(posterior: Posterior, indices: Sequence[int]) -> Step:
    """With the locations fixed, the likelihood must not depend on the coordinates `indices`."""
    terms = posterior.list_log_prior_terms(trace_proposal(posterior, indices), posterior.locations)
    return build_metropolis_step(posterior, indices, terms, {})


def build_collapsed_step(posterior: Posterior, indices: Sequence[int], sites: Sites | None) -> Step:
    """Each location keeps its quantile under `sites`, or under its prior if there are none."""
    graph, population = posterior.graph, trace_proposal(posterior, indices)
    odds, _ = posterior.current.location_prior.compute_odds(sites, posterior.locations)
    locations, log_jacobian = population.location_prior.compute_locations(sites, odds)
    equations = posterior.trace_equations(population, locations)
    terms = [
        *posterior.list_log_prior_terms(population, locations),
        graph.sum_lanes(log_jacobian),
        equations.trace_log_likelihood(graph, equations.eliminate_dense(graph)),
    ]
    finish = dict(zip(posterior.locations, locations, strict=True))
    return build_metropolis_step(posterior, indices, terms, finish)


def build_variance_step(posterior: Posterior, indices: Sequence[int]) -> Step:
    """Update the coordinates `indices` with the locations fixed, and then draw all columns."""
    graph, population = posterior.graph, trace_proposal(posterior, indices)
    equations = posterior.trace_equations(population, posterior.locations)
    dense = equations.eliminate_dense(graph)
    finish = dict(zip(posterior.column_values, equations.trace_draws(graph, dense), strict=True))
    pairs = zip(posterior.locations, population.location_prior.varying_centers, strict=True)
    finish |= zip(
        posterior.deviations, (location - center for location, center in pairs), strict=True
    )
    terms = posterior.list_log_prior_terms(population, posterior.locations)
    terms.append(equations.trace_log_likelihood(graph, dense))
    return build_metropolis_step(posterior, indices, terms, finish, is_mandatory=True)


def build_precision_step(posterior: Posterior) -> Step:
    """A Student-t prior is a normal one whose precision has a gamma distribution."""
    columns, draws = posterior.layout.columns, {}
    for column, precision, value in zip(
        columns, posterior.precisions, posterior.column_values, strict=True
    ):
        if isinstance(precision, Node):
            gamma = posterior.graph.emit_draw(DRAW_GAMMA, value.is_vector, 0.5 * (column.df + 1))
            draws[precision] = 2.0 * gamma / (column.df / column.precision + value * value)
    return Step(body=draws)
