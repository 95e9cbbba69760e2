"""The Bayes factor of `contrast = 0`: the posterior density of the contrast over its prior density.

Where enough draws lie near zero, they give both densities. Elsewhere they say nothing: without a
slope, for example, a change point can lie anywhere, and no posterior draw shows that. Further
sampling then follows the tail to zero or, if it is rough or too long, compares the marginal
likelihoods of the model with and without the constraint.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pymcp.distributions.truncated import TruncatedDistribution
from pymcp.errors import McpError
from pymcp.expressions.analysis import apply_operator, build_sum
from pymcp.expressions.nodes import Expression, Reference, collect_references
from pymcp.model.change_points import ChangePoint
from pymcp.model.draws import ParameterValues, split_by_parameter
from pymcp.model.parameters import Distribution, Parameter
from pymcp.model.spec import Model
from pymcp.model.terms import Offset, Term, merge_adjacent_terms
from pymcp.model.transitions import ABRUPT, build_weight, refer_to_step
from pymcp.priors.sampling import draw_prior
from pymcp.results.comparison.evidence import (
    LogEvidence,
    create_sampler_config,
    estimate_model_evidence,
)
from pymcp.results.comparison.savage_dickey_density import (
    MAX_LOG_ERROR,
    LogEstimate,
    estimate_log_density,
    estimate_log_mean,
)
from pymcp.results.comparison.savage_dickey_path import estimate_tail_density
from pymcp.typing import FloatArray

MAX_TOTAL_ERROR = 0.16  # a factor of 1.5 is then 2.5 standard errors
CONSTRAINED_DRAW_COUNT = 2500  # per chain
ZERO_SCALE_FRACTION = 1e-4  # of its posterior median, in place of a scale parameter of 0


class InestimableError(Exception):
    """The Bayes factor exists, but cannot be estimated within a factor of 1.5."""


class ZeroPriorDensityError(Exception):
    """The prior excludes the tested value."""


@dataclass(frozen=True)
class Contrast:
    """The sum of `constant` and each scalar times its weight."""

    constant: float
    weights: Mapping[str, float]

    def evaluate(self, values: ParameterValues) -> FloatArray:
        addends = [weight * values[name] for name, weight in self.weights.items()]
        return self.constant + np.sum(addends, axis=0)

    def solve_for(self, name: str) -> Expression:
        """Return the value of the scalar `name` at which the contrast is zero."""
        divisor = -self.weights[name]
        addends = [
            ("+", apply_operator("*", weight / divisor, Reference(other)))
            for other, weight in self.weights.items()
            if other != name
        ]
        return build_sum(self.constant / divisor, addends)


def estimate_from_densities(
    model: Model,
    contrast: Contrast,
    posterior: ParameterValues,
    prior: ParameterValues,
    rng: np.random.Generator,
    core_count: int,
) -> float | None:
    """Return the log Bayes factor, or None if either density cannot be estimated."""
    prior_density = _estimate_prior_density(model, contrast, prior)
    interval = _find_smooth_interval(model, contrast)
    if prior_density is None or interval is None:
        return None
    draws = contrast.evaluate(posterior)
    # Together, the two samples come close to any bound that matters to the posterior.
    pooled = np.concatenate([draws, contrast.evaluate(prior)])
    lower, upper = max(interval[0], pooled.min()), min(interval[1], pooled.max())
    if (density := estimate_log_density(draws, lower, upper)) is not None:
        return density.value - prior_density.value
    pivot = _select_pivot(model, contrast)
    if np.isfinite(interval).any() or (pivot.role == "change_point" and model.dirichlet != 1):
        return None
    weight, solution = contrast.weights[pivot.name], contrast.solve_for(pivot.name)
    lower, upper = sorted([lower / weight, upper / weight])
    try:
        density = estimate_tail_density(
            model, pivot, solution, posterior, (lower, upper), rng, core_count
        )
    except McpError:
        return None
    if density is None or not np.hypot(density.error, prior_density.error) <= MAX_TOTAL_ERROR:
        return None
    return density.value - np.log(abs(weight)) - prior_density.value


def estimate_from_evidence(
    model: Model,
    contrast: Contrast,
    posterior: ParameterValues,
    get_evidence: Callable[[], LogEvidence],
    rng: np.random.Generator,
    core_count: int,
) -> float:
    """Return the log Bayes factor from a model in which one scalar makes the contrast zero.

    That model omits the scalar's prior density. Its posterior mean over its prior mean corrects
    the ratio of marginal likelihoods for that (Verdinelli and Wasserman 1995).
    """
    from pymcp.backends import native

    pivot = _select_pivot(model, contrast)
    solution = contrast.solve_for(pivot.name)
    if pivot.is_positive and solution == 0.0:
        solution = ZERO_SCALE_FRACTION * float(np.median(posterior[pivot.name]))
    parameters = (replace(p, prior=solution) if p is pivot else p for p in model.parameters)
    constrained = replace(model, parameters=tuple(parameters))

    def average_pivot_density(pooled: FloatArray) -> LogEstimate:
        values = split_by_parameter(constrained, pooled)
        return estimate_log_mean(
            _get_conditional_prior(pivot, values).compute_density(values[pivot.name])
        )

    try:
        prior_mean = average_pivot_density(draw_prior(constrained, 4 * CONSTRAINED_DRAW_COUNT, rng))
    except McpError:
        raise ZeroPriorDensityError from None
    if prior_mean.value == -np.inf:
        raise ZeroPriorDensityError
    try:
        posterior_mean = prior_mean
        if pivot.parents or collect_references(solution):
            config = create_sampler_config(CONSTRAINED_DRAW_COUNT, rng, core_count)
            posterior_mean = average_pivot_density(native.sample(constrained, config).pooled)
        null, alternative = estimate_model_evidence(constrained, rng, core_count), get_evidence()
    except McpError as error:
        raise InestimableError(f"estimating the marginal likelihood failed: {error}") from None
    log_error = np.linalg.norm(
        [null.mcse, alternative.mcse, prior_mean.error, posterior_mean.error]
    )
    if not log_error <= MAX_TOTAL_ERROR:
        raise InestimableError(
            f"the ratio of marginal likelihoods has a Monte Carlo error of {log_error:.2g} on "
            f"the log scale, above the limit of {MAX_TOTAL_ERROR}."
        )
    return null.log_evidence - alternative.log_evidence + posterior_mean.value - prior_mean.value


def _select_pivot(model: Model, contrast: Contrast) -> Parameter:
    """Return the scalar to solve for: the last in prior order, so that no cycle arises."""
    if elements := sorted(contrast.weights.keys() - model.parameter.keys()):
        raise InestimableError(
            f"the model cannot be refitted with {elements[0]} constrained. Test a direction or an "
            "interval with < and >."
        )
    pivot = next(p for p in reversed(model.sorted_scalars) if p.name in contrast.weights)
    if pivot.role == "change_point" and len(contrast.weights) > 1 and model.dirichlet != 1:
        raise InestimableError(f"a Dirichlet prior does not allow constraining {pivot.name}.")
    return pivot


def _get_conditional_prior(parameter: Parameter, values: ParameterValues) -> TruncatedDistribution:
    assert isinstance(parameter.prior, Distribution)
    return TruncatedDistribution(parameter.prior, values)


def _estimate_prior_density(
    model: Model, contrast: Contrast, values: ParameterValues
) -> LogEstimate | None:
    """Estimate the log prior density of the contrast at zero, or return None.

    Where one of its scalars has a known density given the others, that is averaged over the draws.
    This is exact for a single scalar, and keeps its accuracy far out in the tails.
    """
    draws, names = contrast.evaluate(values), contrast.weights.keys()
    locations = [term.parameter for point in model.change_points for term in point.terms]
    restricted = _find_ancestors(model, model.parameter.keys() & locations)
    estimates = [estimate_log_density(draws, draws.min(), draws.max())]
    for name in sorted(names & model.parameter.keys() - restricted):
        if name not in _find_ancestors(model, names - {name}):
            weight = contrast.weights[name]
            distribution = _get_conditional_prior(model.parameter[name], values)
            # For a single scalar, this is exact even where it lies on a bound.
            solution = contrast.solve_for(name) if len(names) == 1 else None
            point = values[name] - draws / weight if solution is None else solution
            densities = np.broadcast_to(distribution.compute_density(point), len(draws))
            estimates.append(estimate_log_mean(densities / abs(weight)))
    usable = [estimate for estimate in estimates if estimate and estimate.error <= MAX_LOG_ERROR]
    return min(usable, key=lambda estimate: estimate.error, default=None)


def _find_ancestors(model: Model, names: Iterable[str]) -> set[str]:
    """Return `names` and all the scalars that their priors depend on."""
    ancestors = set(names)
    if ancestors - model.parameter.keys():  # an element of a vector
        ancestors |= {p.name for p in model.parameters if p.role == "group_sd" or p.change_point}
    for parameter in reversed(model.sorted_scalars):
        if parameter.name in ancestors:
            ancestors |= parameter.parents
    return ancestors


def _has_jump(model: Model, point: ChangePoint) -> bool:
    """Return whether the likelihood is discontinuous in the location of `point`."""
    terms: list[Term | Offset] = [*merge_adjacent_terms(model.terms), *model.offsets]
    step = refer_to_step(point.index).name
    return point.transition == ABRUPT and any(
        step in collect_references(build_weight(term, model.segment_count)) for term in terms
    )


def _find_smooth_interval(model: Model, contrast: Contrast) -> tuple[float, float] | None:
    """Return the contrast's values around zero in which its posterior density is smooth.

    The density of a jump's location is discontinuous at every observed x. Returns None for other
    contrasts of such locations, which have no simple interval.
    """
    names = [name.partition("[")[0] for name in contrast.weights]
    for point in model.change_points:
        location_names = {term.parameter for term in point.terms}
        is_rough = not location_names.isdisjoint(names)
        if point.deviation is not None:
            # The data see `cp_k` and a deviation only in their sum, so each alone is smooth.
            is_rough = point.deviation in names and len(names) > 1
        if is_rough and _has_jump(model, point):
            weight, *other_weights = set(contrast.weights.values())
            is_location = point.name in names and len(location_names & set(names)) == len(names)
            if other_weights or not is_location:
                return None
            x, location = model.rows.x, -contrast.constant / weight
            ends = x[x < location].max(initial=-np.inf), x[x >= location].min(initial=np.inf)
            lower, upper = sorted(weight * (end - location) for end in ends)
            return lower, upper
    return -np.inf, np.inf
