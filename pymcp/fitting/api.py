"""`mcp`, and the validation of its arguments."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from inspect import unwrap
from typing import Any, Literal, get_args

import numpy as np

from pymcp.compiler.pipeline import compile_model
from pymcp.errors import warn
from pymcp.fit import Fit
from pymcp.fitting.initial_values import Inits, read_inits
from pymcp.fitting.posterior import sample_posterior
from pymcp.model.draws import Draws, SamplerConfig
from pymcp.priors.sampling import draw_prior
from pymcp.results.diagnostics.thresholds import Diagnostics, read_thresholds
from pymcp.results.prediction.true_values import read_true_values
from pymcp.results.state import FitState
from pymcp.runtime import count_available_cores, create_generator, create_seed_sequence
from pymcp.typing import FamilyName, LinkName, SamplerName, Seed
from pymcp.validation import check_array_size, check_choice, check_count

MAX_CHAINS = 1000


def _issue_warnings[**Arguments](function: Callable[Arguments, Fit]) -> Callable[Arguments, Fit]:
    @wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Fit:
        fit = function(*args, **kwargs)
        for message in fit.warnings:
            warn(message)
        return fit

    return wrapper


@_issue_warnings
def mcp(
    model: str | Sequence[str],
    data: Any,
    prior: Mapping[str, Any] | None = None,
    family: FamilyName = "gaussian",
    par_x: str | None = None,
    *,
    link: LinkName | None = None,
    sample: Literal["post", "prior", "both", "none", False] = "post",
    chains: int = 4,
    iter: int = 2500,
    warmup: int = 1000,
    sampler: SamplerName = "native",
    seed: Seed = None,
    cores: int | None = None,
    inits: Inits = None,
    min_segment: Any = None,
    diagnostics: Diagnostics = None,
    quiet: bool = False,
) -> Fit:
    """Fit a regression with a change point between each pair of segments.

    Args:
        model: One formula per segment, as a list or in one string: `"y ~ 1, ~ 0 + x"`.
        data: A pandas or Polars frame, or a dict of columns.
        prior: By parameter, a number, an expression, or a distribution such as `"dnorm(0, 5)"`.
        family: The distribution of the response.
        par_x: The column that change points lie on, if the formulas leave it open. It may be
            transformed, as in `"log(dose)"`.
        link: The link of the mean, if not the family's default.
        sample: Which distribution to draw from. "none" and False only build the model.
        chains: The number of chains.
        iter: Draws kept from each chain.
        warmup: Draws that each chain makes and discards first.
        sampler: The backend. All three sample the same model.
        seed: An integer or a NumPy Generator. The draws do not depend on `cores`.
        cores: The number of cores to use; by default, all that are available.
        inits: Initial values by parameter for every chain, or a list with a dict per chain.
        min_segment: The minimum length of a segment: a number in x's units, a duration such as
            `"2 years"`, or `"8 rows"`.
        diagnostics: Thresholds for the warnings after sampling (`rhat`, `ess_bulk`, `ess_tail`,
            `ar`, `ma`; None disables one), or False to skip all diagnostics.
        quiet: Show no progress.

    Returns:
        The model with its data and draws.

    Raises:
        McpError: The formulas, data, priors or arguments are invalid.

    Example:
        >>> fit = pymcp.mcp("y ~ 1, ~ 0 + x", data, seed=1)
        >>> fit.change_points()
    """
    check_choice("sample", sample, ("post", "prior", "both", "none", False))
    check_choice("sampler", sampler, get_args(SamplerName))
    check_choice("quiet", quiet, (False, True))
    chains, iter = check_count("chains", chains, 1, MAX_CHAINS), check_count("iter", iter)
    warmup = check_count("warmup", warmup, 0)
    cores = None if cores is None else check_count("cores", cores)
    thresholds, rng = read_thresholds(diagnostics), create_generator(seed)
    needs_posterior, needs_prior = sample in ("post", "both"), sample in ("prior", "both")

    with np.errstate(all="ignore"):  # results must not depend on the caller's error state
        compiled = compile_model(
            model,
            data,
            prior=prior,
            family=family,
            link=link,
            par_x=par_x,
            min_segment=min_segment,
            needs_response=needs_posterior,
        )
        initial_values = read_inits(compiled, inits, chains)
        state = FitState(
            compiled, sampler=sampler, warmup=warmup, cores=cores, thresholds=thresholds
        )
        state.truth = read_true_values(compiled)
        if needs_posterior or needs_prior:
            _check_memory(state, chains, iter + warmup * needs_posterior)
        if needs_posterior:
            thread_count = min(cores or count_available_cores(), chains)
            seeds = create_seed_sequence(rng)
            config = SamplerConfig(chains, iter, warmup, seeds, thread_count, quiet, initial_values)
            sample_posterior(state, config, diagnoses=diagnostics is not False)
        if needs_prior:
            state.prior_draws = _sample_prior(state, chains, iter, rng)
    return Fit(state)


# `mcp`, with its warnings only recorded in `fit.warnings`. Warning filters are not thread-safe.
fit_model: Callable[..., Fit] = unwrap(mcp)


def _check_memory(state: FitState, chain_count: int, iteration_count: int) -> None:
    value_count = len(state.model.scalar_names) + len(state.model.latent_rows)
    check_array_size(
        chain_count * iteration_count * value_count,
        f"{chain_count} chains of {iteration_count:,} draws of {value_count:,} values",
        "Lower iter, warmup or chains.",
    )


def _sample_prior(
    state: FitState, chain_count: int, iteration_count: int, rng: np.random.Generator
) -> Draws:
    state.compiled.require_priors()
    shape = chain_count, iteration_count
    values = draw_prior(state.model, chain_count * iteration_count, rng).reshape(*shape, -1)
    return Draws(values, np.broadcast_to(np.nan, (*shape, len(state.model.latent_rows))))
