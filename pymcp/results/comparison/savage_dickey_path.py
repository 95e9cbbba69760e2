"""The posterior density of a contrast at a zero that lies in its tail, by umbrella sampling.

One scalar's prior is replaced by ever narrower normal priors on the contrast, until the draws reach
zero. Bridges between consecutive posteriors (Meng and Wong 1996) give their relative weights. The
path has one dimension, so it is far shorter than the one from the prior to the posterior.
"""

from dataclasses import replace

import numpy as np

from pymcp.backends.codegen.context import build_support_bounds
from pymcp.distributions.truncated import TruncatedDistribution
from pymcp.expressions.nodes import Expression, evaluate_expression
from pymcp.model.draws import ParameterValues, split_by_parameter
from pymcp.model.parameters import Distribution, Parameter
from pymcp.model.spec import Model
from pymcp.results.comparison.evidence import create_sampler_config
from pymcp.results.comparison.savage_dickey_density import (
    LogEstimate,
    estimate_log_density,
    estimate_log_mean,
)
from pymcp.typing import FloatArray

MAX_Z_SCORE = 20  # of zero in the posterior; the path grows with it
MAX_STEP_COUNT = 40
MIN_OVERLAP = 0.55  # the relative effective sample size of the bridge weights
SCALE_RATIO = 0.95  # between the candidates for the next prior's SD
DRAWS_PER_Z_SCORE, MIN_DRAW_COUNT, WARMUP_COUNT = 150, 750, 400  # per chain and step
MAX_FINAL_ERROR = 0.06
NEIGHBOR_FRACTION = 0.1  # of the draws, which stand for those at zero


def estimate_tail_density(
    model: Model,
    pivot: Parameter,
    solution: Expression,
    posterior: ParameterValues,
    bounds: tuple[float, float],
    rng: np.random.Generator,
    core_count: int,
) -> LogEstimate | None:
    """Estimate the log posterior density of `pivot - solution` at zero, or return None.

    The density must be smooth within `bounds`, and zero outside them.
    """
    from pymcp.backends import native

    def compute_distances(values: ParameterValues) -> FloatArray:
        return values[pivot.name] - evaluate_expression(solution, values)

    def compute_densities(prior: Distribution, values: ParameterValues) -> FloatArray:
        return TruncatedDistribution(prior, values).compute_density(values[pivot.name])

    def compute_ratios(new: Distribution, old: Distribution, values: ParameterValues) -> FloatArray:
        return compute_densities(new, values) / compute_densities(old, values)

    assert isinstance(pivot.prior, Distribution)
    distances = compute_distances(posterior)
    z_score = abs(distances.mean()) / distances.std()
    if z_score > MAX_Z_SCORE:
        return None
    draw_count = max(MIN_DRAW_COUNT, int(DRAWS_PER_Z_SCORE * z_score))
    prior, values, scale = pivot.prior, posterior, 2 * float(np.abs(distances).max())
    support, log_ratio, variance = build_support_bounds(pivot.prior), 0.0, 0.0
    for _ in range(MAX_STEP_COUNT):
        next_prior, densities = None, compute_densities(prior, values)
        while True:
            candidate = Distribution("dnorm", (solution, scale * SCALE_RATIO), *support)
            weights = np.sqrt(compute_densities(candidate, values) / densities)
            if not weights.mean() ** 2 > MIN_OVERLAP * (weights**2).mean():
                break
            next_prior, forward, scale = candidate, estimate_log_mean(weights), scale * SCALE_RATIO
        if next_prior is None:
            return None
        parameters = (replace(p, prior=next_prior) if p is pivot else p for p in model.parameters)
        config = replace(create_sampler_config(draw_count, rng, core_count), warmup=WARMUP_COUNT)
        draws = native.sample(replace(model, parameters=tuple(parameters)), config)
        values = split_by_parameter(model, draws.pooled)
        backward = estimate_log_mean(np.sqrt(compute_ratios(prior, next_prior, values)))
        # Each sample enters two bridges, which at most doubles the variance.
        variance += 2 * (forward.error**2 + backward.error**2)
        log_ratio += forward.value - backward.value
        prior, distances = next_prior, compute_distances(values)
        lower, upper = min(bounds[0], distances.min()), max(bounds[1], distances.max())
        density = estimate_log_density(distances, lower, upper)
        if density is not None and density.error <= MAX_FINAL_ERROR:
            at_zero = {**values, pivot.name: evaluate_expression(solution, values)}
            ratios = np.broadcast_to(compute_ratios(pivot.prior, prior, at_zero), len(distances))
            is_near = np.abs(distances) <= np.quantile(np.abs(distances), NEIGHBOR_FRACTION)
            correction = estimate_log_mean(ratios[is_near])
            variance += density.error**2 + correction.error**2
            return LogEstimate(log_ratio + density.value + correction.value, variance**0.5)
    return None
