"""Sample the posterior, after adapting the default priors that would distort it."""

from dataclasses import replace
from importlib import import_module

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.fitting import heavy_tails, truncation
from pymcp.model.draws import Draws, SamplerConfig
from pymcp.results.diagnostics.warnings import check_noise, collect_warnings
from pymcp.results.state import FitState

_PILOT_CHAINS, _PILOT_WARMUP, _PILOT_ITERATIONS = 4, 300, 500


def sample_posterior(
    state: FitState, config: SamplerConfig, *, adapts_defaults: bool = True, diagnoses: bool = True
) -> None:
    """Set the posterior draws and warnings of `state`. Adapting replaces `state.compiled`."""
    if state.sampler == "native":
        _set_draws(state, config)
    notices: list[str] = []
    if adapts_defaults:
        state.compiled, notices = _adapt_defaults(state, config)
    if notices or state.posterior_draws is None:
        _set_draws(state, config)
    state.warnings += tuple(notices)
    if diagnoses:
        state.warnings += tuple(collect_warnings(state))


def _set_draws(state: FitState, config: SamplerConfig) -> None:
    state.posterior_draws = _run_backend(state.compiled, state.sampler, config)
    check_noise(state)


def _run_backend(compiled: CompiledModel, sampler: str, config: SamplerConfig) -> Draws:
    return import_module(f"pymcp.backends.{sampler}").sample(compiled.model, config)


def _adapt_defaults(state: FitState, config: SamplerConfig) -> tuple[CompiledModel, list[str]]:
    """Decide from native draws, so that the model does not depend on the backend."""
    pilot = replace(config, chains=_PILOT_CHAINS, warmup=_PILOT_WARMUP, iter=_PILOT_ITERATIONS)

    def run_pilot(compiled: CompiledModel) -> FitState:
        return FitState(compiled, _run_backend(compiled, "native", pilot), cores=1)

    compiled, notices = state.compiled, list[str]()
    if not (truncation.is_optional(compiled.model) or heavy_tails.find_default_slopes(compiled)):
        return compiled, notices
    draws = state.posterior_draws
    is_sufficient = draws is not None and len(draws.pooled) >= _PILOT_CHAINS * _PILOT_ITERATIONS
    current = FitState(compiled, draws, cores=1) if is_sufficient else run_pilot(compiled)
    if untruncated := truncation.find_preferred_model(current, run_pilot, config.seed):
        current = untruncated
        notices.append(truncation.format_notice(current.model))
    compiled = current.compiled
    if names := heavy_tails.find_flattened_slopes(current, run_pilot):
        compiled = compiled.with_wide_slopes(names)
        notices.append(heavy_tails.format_notice(compiled, names))
    return compiled, notices
