"""The marginal likelihood, by bridge sampling between ever lower inverse temperatures.

With Z(b) the prior mean of the likelihood to the power b, Z(0) is 1 and Z(1) is the evidence.
Draws at two values of b whose distributions overlap give the ratio of their Z (Meng and Wong 1996).
Chains cross between modes at each temperature, and no prior's normalizing constant is needed.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pymcp.backends.native.adaptation import schedule
from pymcp.backends.native.chains import ChainGroup, Trace
from pymcp.backends.native.encoding.plan import SamplingPlan
from pymcp.backends.native.executor import ChainExecutor
from pymcp.backends.native.warmup import adapt_chains, warm_up_chains
from pymcp.errors import McpError
from pymcp.families.links import LINKS
from pymcp.model.draws import SamplerConfig
from pymcp.model.spec import Model
from pymcp.priors.sampling import draw_prior
from pymcp.typing import FloatArray

_PRIOR_DRAWS_PER_CHAIN = 500
_TEMPERATURE_STEP = 0.9  # in SDs of the tempered log-likelihood
_MIN_OVERLAP, _MAX_RETRY_COUNT, _MAX_LEVEL_COUNT = 0.55, 4, 2000
_BURN_IN_LENGTH, _BATCH_COUNT = 50, 5
_ITERATIONS_PER_LEVEL_DRAW = 4  # `config.iter` over the draws per chain at each temperature


@dataclass(frozen=True, eq=False)
class _TemperatureLevel:
    inverse_temperature: float
    log_likelihoods: FloatArray  # chain, iteration


def draw_pseudo_prior(
    plan: SamplingPlan, count: int, rng: np.random.Generator
) -> tuple[FloatArray, float]:
    """Return draws of the latent responses, and the log normalizer of their pseudo-prior."""
    data = plan.tables.data
    responses, shape = data.responses[data.latent_responses], (count, len(data.latent_rows))
    centers, scales = responses["latent_center"], responses["latent_scale"]
    if not data.is_discrete:
        draws = LINKS[plan.model.links["mu"]].inverse(rng.laplace(centers, scales, shape))
        return draws, float(np.log(2 * scales).sum())
    # The support is cut into two geometric pieces: down from `peaks`, and up from `peaks + 1`.
    uppers = data.trials[data.latent_rows] if data.has_trials else np.inf
    peaks = np.minimum(centers, uppers)
    below, above = -np.expm1(-(peaks + 1) / scales), -np.expm1(-(uppers - peaks) / scales)
    totals = below + above * np.exp(-1 / scales)
    is_below = rng.random(shape) * totals < below
    distances = np.floor(-scales * np.log1p(-rng.random(shape) * np.where(is_below, below, above)))
    log_normalizers = np.log(totals / -np.expm1(-1 / scales)) - (centers - peaks) / scales
    return np.where(is_below, peaks - distances, peaks + 1 + distances), float(
        log_normalizers.sum()
    )


def _evaluate_prior_level(group: ChainGroup) -> tuple[_TemperatureLevel, float]:
    """Return the level of exact prior draws, and the log normalizer that its likelihoods omit."""
    plan, rng, count = group.plan, group.rngs[0], len(group.chains) * _PRIOR_DRAWS_PER_CHAIN
    values = draw_prior(plan.model, count, rng)
    imputed, log_normalizer = draw_pseudo_prior(plan, count, rng)
    log_likelihoods = (
        ChainGroup(plan, values[:1], [rng]).evaluate_draws(values, imputed).log_likelihoods
    )
    if not np.isfinite(log_likelihoods).any():
        raise McpError(
            f"Cannot estimate the marginal likelihood: all {count} prior draws have zero "
            "likelihood. Use narrower distributions in `prior`."
        )
    return _TemperatureLevel(0.0, log_likelihoods.reshape(len(group.chains), -1)), log_normalizer


def _compute_bridge_weights(
    level: _TemperatureLevel, other: _TemperatureLevel
) -> tuple[float, FloatArray]:
    """Return the log mean of the weights that lead halfway to `other`, and each over that mean."""
    exponents = (other.inverse_temperature - level.inverse_temperature) / 2 * level.log_likelihoods
    weights = np.exp(exponents - exponents.max())
    return float(exponents.max() + np.log(weights.mean())), weights / weights.mean()


def _compute_overlap(upper: _TemperatureLevel, lower: _TemperatureLevel) -> float:
    """Return the squared Bhattacharyya coefficient, among values of positive likelihood."""
    log_overlap = (
        _compute_bridge_weights(upper, lower)[0] + _compute_bridge_weights(lower, upper)[0]
    )
    return math.exp(min(log_overlap, 0.0)) / np.isfinite(lower.log_likelihoods).mean()


def _combine_levels(levels: list[_TemperatureLevel]) -> tuple[float, float]:
    log_evidence, influences = 0.0, [np.zeros_like(level.log_likelihoods) for level in levels]
    for index, (upper, lower) in enumerate(pairwise(levels)):
        log_numerator, lower_weights = _compute_bridge_weights(lower, upper)
        log_denominator, upper_weights = _compute_bridge_weights(upper, lower)
        log_evidence += log_numerator - log_denominator
        influences[index + 1] += lower_weights
        influences[index] -= upper_weights
    batch_means = np.array(
        [own.reshape(len(own) * _BATCH_COUNT, -1).mean(axis=1) for own in influences]
    )
    return log_evidence, math.sqrt(batch_means.var(axis=1, ddof=1).sum() / batch_means.shape[1])


def _sample_level(
    group: ChainGroup, executor: ChainExecutor, inverse_temperature: float, previous: Trace
) -> Trace:
    adapt_chains(group, previous.values, 0.1)
    group.tuning = schedule.slice_scales_always(group.plan, group.tuning)
    if len(group.tuning.windows) and not group.plan.uses_prefix_sums:
        group.tuning = schedule.replace_schedule(
            group.tuning, mode_jump_rate=schedule.MODE_JUMP_RATE
        )
    group.advance(executor, np.full(_BURN_IN_LENGTH, inverse_temperature))
    group.tuning = group.tuning._replace(adaptation_rate=0.0)
    return group.advance(executor, np.full(previous.values.shape[1], inverse_temperature))


def estimate_log_evidence(model: Model, config: SamplerConfig) -> tuple[float, float]:
    """Return the log marginal likelihood and its Monte Carlo standard error."""
    length = _BATCH_COUNT * max(config.iter // (_ITERATIONS_PER_LEVEL_DRAW * _BATCH_COUNT), 40)
    with ChainExecutor(min(config.cores, config.chains), 0, quiet=True) as executor:
        group = warm_up_chains(model, config, executor)
        tuning = group.tuning._replace(sweep_count=min(group.tuning.sweep_count, 3))
        group.tuning = schedule.replace_schedule(tuning, local_rate=1.0)
        prior_level, log_normalizer = _evaluate_prior_level(group)
        trace = group.advance(executor, np.ones(length))
        levels = [_TemperatureLevel(1.0, trace.log_likelihoods)]
        while _compute_overlap(upper := levels[-1], prior_level) < _MIN_OVERLAP:
            if len(levels) > _MAX_LEVEL_COUNT:
                raise McpError(
                    f"Cannot estimate the marginal likelihood: {_MAX_LEVEL_COUNT} temperatures did "
                    "not reach the prior. Use narrower distributions in `prior`."
                )
            step = min(
                _TEMPERATURE_STEP / upper.log_likelihoods.std(), 0.8 * upper.inverse_temperature
            )
            for _ in range(_MAX_RETRY_COUNT):
                trace = _sample_level(group, executor, upper.inverse_temperature - step, trace)
                level = _TemperatureLevel(upper.inverse_temperature - step, trace.log_likelihoods)
                if _compute_overlap(upper, level) >= _MIN_OVERLAP:
                    break
                step /= 2.5
            levels.append(level)
    log_evidence, standard_error = _combine_levels([*levels, prior_level])
    return log_evidence + log_normalizer, standard_error
