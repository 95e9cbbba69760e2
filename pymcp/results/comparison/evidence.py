"""The marginal likelihood of a fitted model."""

from typing import NamedTuple

import numpy as np

from pymcp.errors import McpError
from pymcp.model.draws import SamplerConfig
from pymcp.model.spec import Model
from pymcp.results.state import FitState
from pymcp.runtime import create_generator, create_seed_sequence
from pymcp.typing import Seed

CHAIN_COUNT, WARMUP_COUNT = 4, 1000
INITIAL_DRAW_COUNT, MAX_DRAW_COUNT = 400, 10_000  # per chain and temperature
TARGET_MCSE = 0.08


class LogEvidence(NamedTuple):
    """A log marginal likelihood and its Monte Carlo standard error."""

    log_evidence: float
    mcse: float


def estimate_log_evidence(fit: FitState, *, seed: Seed = 0) -> LogEvidence:
    """Estimate the log marginal likelihood of the model, under the priors of `prior_summary`.

    It runs the native sampler on tempered posteriors, whichever sampler made the fit.

    Args:
        seed: An integer or a NumPy Generator. The default gives the same result on each call.

    Returns:
        A named tuple of `log_evidence` and its Monte Carlo standard error `mcse`.

    Example:
        >>> log_evidence, mcse = fit.estimate_log_evidence()
    """
    rng = create_generator(seed)
    if np.isnan(fit.model.rows.responses).all():
        raise McpError("Cannot estimate the evidence: the data have no observed response.")
    fit.compiled.require_priors()
    return estimate_model_evidence(fit.model, rng, fit.thread_count)


def create_sampler_config(
    draw_count: int, rng: np.random.Generator, core_count: int
) -> SamplerConfig:
    seed, cores = create_seed_sequence(rng), min(core_count, CHAIN_COUNT)
    return SamplerConfig(CHAIN_COUNT, draw_count, WARMUP_COUNT, seed, cores)


def estimate_model_evidence(model: Model, rng: np.random.Generator, core_count: int) -> LogEvidence:
    """Estimate the evidence with more draws each time, until it reaches `TARGET_MCSE`."""
    from pymcp.backends import native

    draw_count = INITIAL_DRAW_COUNT
    while True:
        config = create_sampler_config(draw_count, rng, core_count)
        estimate = LogEvidence(*map(float, native.estimate_log_evidence(model, config)))
        if not estimate.mcse > TARGET_MCSE or draw_count == MAX_DRAW_COUNT:
            return estimate
        draw_count = int(min(MAX_DRAW_COUNT, 1.5 * draw_count * (estimate.mcse / TARGET_MCSE) ** 2))
