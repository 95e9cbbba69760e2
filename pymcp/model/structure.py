"""Which conjugate updates a model admits.

Every condition lists what is allowed, so a new family, addition, transition or dpar is ineligible
until it is added here. Several updates have no Metropolis step that would correct a mistake.
"""

from dataclasses import dataclass

from pymcp.model.spec import Model
from pymcp.model.transitions import ABRUPT

_NORMAL_FAMILIES = frozenset({"gaussian", "lognormal"})
_ADDITIONS_PROPORTIONAL_TO_SIGMA = frozenset({"weights", "precision"})
_ADDITIONS_WITH_NORMAL_DENSITY = _ADDITIONS_PROPORTIONAL_TO_SIGMA | {"se"}


@dataclass(frozen=True)
class ModelStructure:
    """Positive capabilities of a model. `y` stands for `family.transform` of the response.

    Attributes:
        has_normal_likelihood: Every row contributes a weighted normal density of `y`.
        is_conditionally_gaussian: Also, the link is the identity, so the log-likelihood is
            quadratic in the coefficients and deviations of `mu`.
        has_proportional_scale: The likelihood is normal, and each row's SD is a known multiple
            of sigma.
        has_constant_scale: Also, sigma is one parameter per response.
        has_segmentwise_scale: Also or instead, sigma is one parameter within each segment.
        has_abrupt_transitions: Every change point is a step.
        has_shared_locations: Every change point has one location for all rows.
        has_independent_rows: No dpar is a lag.
        has_population_coefficients_only: No linear predictor of a dpar has a group term.
    """

    has_normal_likelihood: bool
    is_conditionally_gaussian: bool
    has_proportional_scale: bool
    has_constant_scale: bool
    has_segmentwise_scale: bool
    has_abrupt_transitions: bool
    has_shared_locations: bool
    has_independent_rows: bool
    has_population_coefficients_only: bool


def _has_one_sigma_per_segment(model: Model) -> bool:
    if any(offset.dpar == "sigma" for offset in model.offsets):
        return False
    for response in model.responses:
        terms = [term for term in response.terms if term.dpar == "sigma"]
        segments = [k for term in terms for k in range(term.first_segment, term.last_segment + 1)]
        are_intercepts = all(
            term.column is None and term.power == 0 and term.group_col is None for term in terms
        )
        if not (are_intercepts and sorted(segments) == list(range(1, model.segment_count + 1))):
            return False
    return True


def analyze_structure(model: Model) -> ModelStructure:
    additions = model.rows.additions.keys()
    is_normal = (
        model.family.name in _NORMAL_FAMILIES and additions <= _ADDITIONS_WITH_NORMAL_DENSITY
    )
    is_proportional = is_normal and additions <= _ADDITIONS_PROPORTIONAL_TO_SIGMA
    is_constant = is_proportional and not model.dpars["sigma"].is_modeled
    return ModelStructure(
        has_normal_likelihood=is_normal,
        is_conditionally_gaussian=is_normal and model.links["mu"] == "identity",
        has_proportional_scale=is_proportional,
        has_constant_scale=is_constant,
        has_segmentwise_scale=is_constant
        or (is_proportional and _has_one_sigma_per_segment(model)),
        has_abrupt_transitions=all(point.transition == ABRUPT for point in model.change_points),
        has_shared_locations=all(len(point.terms) == 1 for point in model.change_points),
        has_independent_rows=all(
            dpar.kind in ("mean", "scale", "tail") for dpar in model.dpars.values()
        ),
        has_population_coefficients_only=all(term.group_col is None for term in model.terms),
    )
