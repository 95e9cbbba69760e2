"""The parts that all Metropolis steps share. The kernels make and judge their proposals."""

from collections.abc import Iterable, Sequence

from pymcp.backends.native.mixed.posterior import Population, Posterior
from pymcp.backends.native.mixed.tracing.assembler import Assignments, Step
from pymcp.backends.native.mixed.tracing.graph import Node, Value


def trace_proposal(posterior: Posterior, indices: Sequence[int]) -> Population:
    """Return the population with the proposal in place of `posterior.position[indices]`."""
    position = list(posterior.position)
    for index, variable in zip(indices, posterior.proposal, strict=False):
        position[index] = variable
    return posterior.trace_population(position)


def build_metropolis_step(
    posterior: Posterior,
    indices: Sequence[int],
    log_target_terms: Iterable[Value],
    finish: Assignments,
    *,
    current_terms: Iterable[Value] | None = None,
    is_mandatory: bool = False,
) -> Step:
    """Return the step whose log target is the sum of `log_target_terms`.

    Args:
        current_terms: The same terms at the current state, if they are cheaper than a pass of
            the body.
    """
    pairs = list(zip(posterior.proposal, (posterior.position[i] for i in indices), strict=False))
    sources, terms = sum(proposal.sources for proposal, _ in pairs), list(log_target_terms)
    varying = [i for i, term in enumerate(terms) if type(term) is Node and term.sources & sources]
    setup: Assignments = dict(pairs)
    if current_terms is not None:
        current_terms = list(current_terms)
        setup[posterior.log_target] = sum(current_terms[i] for i in varying)
    change_points = [i for i, c in enumerate(posterior.coordinates) if c.transform == "mean_center"]
    return Step(
        setup=setup,
        body={posterior.log_target: sum((terms[i] for i in varying), 0.0)},
        finish=finish | {state: proposal for proposal, state in pairs},
        coordinates=indices,
        # Sorting is reversible only if it includes every change point.
        change_point_count=len(change_points) * ({*change_points} <= {*indices}),
        is_mandatory=is_mandatory,
        setup_computes_target=current_terms is not None,
    )
