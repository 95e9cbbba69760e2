"""How a PyMC model keeps its change points in order, in prior predictive draws too."""

import math
from dataclasses import dataclass
from itertools import pairwise

from pymcp.backends.codegen.locations import LocationRenderer
from pymcp.distributions.truncated import get_untruncated_support
from pymcp.expressions.analysis import compute_interval
from pymcp.model.change_points import MinDistanceConstraint
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Model
from pymcp.priors.ordered_sampling import find_center_prior


@dataclass(frozen=True)
class Ordering:
    """The constraints on change points, split by how they are imposed.

    Attributes:
        sequence: The change points whose mean centers are uniform over x, and are drawn in order.
        min_distance: The minimum segment length, if `sequence` includes it in its own bounds.
        conditions: The comparisons that the priors do not guarantee, and that restrict them.
    """

    sequence: list[str]
    min_distance: float
    conditions: list[str]


def plan_ordering(locations: LocationRenderer) -> Ordering:
    model = locations.model
    points, uniform = model.change_points, Distribution("dunif", tuple(map(float, model.x_range)))
    sequence = [
        point.name
        for point in points
        if find_center_prior(model, point) == uniform
        # A coefficient's prior could name a later change point, which would make a cycle.
        and (
            model.dirichlet != 1
            or not any(model.parameter[t.parameter].parents for t in point.covariate_terms)
        )
    ]
    is_complete = len(sequence) == len(points) and model.dirichlet == 1
    min_distance = model.min_segment if is_complete else 0.0
    x_min, x_max = model.x_range
    ranges = [
        (-math.inf, math.inf) if point.covariate_terms else _compute_range(model, point.name)
        for point in points
    ]
    ranges = [(x_min, x_min), *ranges, (x_max, x_max)]
    is_in_sequence = [True, *(point.name in sequence for point in points), True]

    def is_guaranteed(constraint: MinDistanceConstraint) -> bool:
        earlier, later, length = constraint.earlier, constraint.later, constraint.length
        is_sequential = is_in_sequence[earlier] and is_in_sequence[later] and length <= min_distance
        if earlier > 0 and later < model.segment_count:  # it applies to every row
            is_sequential &= not any(points[k - 1].covariate_terms for k in (earlier, later))
        return is_sequential or ranges[later][0] - ranges[earlier][1] >= length

    conditions = [locations.render_constraint(c) for c in model.constraints if not is_guaranteed(c)]
    conditions += locations.render_row_constraints()
    # Each run of varying change points needs a non-empty interval for its groups' locations.
    boundaries = [0, *(point.index for point in points if point.sd is None), model.segment_count]
    has_covariates = any(point.covariate_terms for point in points)
    for earlier, later in pairwise(boundaries):
        if later > earlier + 1:
            length = (later - earlier) * model.min_segment
            is_nonempty = ranges[later][0] - ranges[earlier][1] >= length or (
                is_complete and is_in_sequence[earlier] and is_in_sequence[later]
            )
            lower, upper = locations.render_base_bounds(points[earlier])
            if lower and upper and (has_covariates or not is_nonempty):
                conditions.append(f"pt.all(pt.le({lower}, {upper}))")
    return Ordering(sequence, min_distance, conditions)


def _compute_range(model: Model, name: str) -> tuple[float, float]:
    """Return an interval that contains every value of the scalar `name`."""
    prior = model.parameter[name].prior
    assert prior is not None

    def get_range(parent: str) -> tuple[float, float]:
        return _compute_range(model, parent)

    if not isinstance(prior, Distribution):
        return compute_interval(prior, get_range)
    lower, upper = get_untruncated_support(prior)
    return (
        max(compute_interval(bound, get_range)[0] for bound in (lower, prior.lower)),
        min(compute_interval(bound, get_range)[1] for bound in (upper, prior.upper)),
    )
