"""`select`: its arguments, and the choice between the sampler and a fit for each count."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from pymcp.backends.native.transdimensional.sampling import SelectionConfig, sample_segments
from pymcp.backends.native.transdimensional.template import (
    UnsupportedModelError,
    build_template,
    require,
)
from pymcp.compiler.compiled_model import CompiledModel
from pymcp.compiler.pipeline import compile_model
from pymcp.compiler.x_selection import XVariable
from pymcp.errors import McpError, warn
from pymcp.fitting.api import MAX_CHAINS
from pymcp.fitting.initial_values import Inits, read_inits
from pymcp.limits import MAX_SEGMENTS
from pymcp.model.change_points import MinRowCountConstraint
from pymcp.results.diagnostics.thresholds import Diagnostics, read_thresholds
from pymcp.runtime import create_generator, create_seed_sequence
from pymcp.selection.batch import select_by_series
from pymcp.selection.count_models import MODEL_ARGUMENTS, CountModels
from pymcp.selection.enumerated import enumerate_counts
from pymcp.selection.formulas import continue_terms, read_segment_texts
from pymcp.selection.posterior import Posterior
from pymcp.selection.result import Selection
from pymcp.selection.sampled import MAX_FITTED_COUNT, SampledPosterior
from pymcp.typing import FamilyName, LinkName, SamplerName, Seed
from pymcp.validation import check_array_size, check_choice, check_count


def select(
    first: str | Sequence[str],
    repeat: str | Sequence[str],
    data: Any,
    max_cps: int | None = None,
    *,
    noise: Literal["auto", "stated"] = "auto",
    by: str | Sequence[str] | None = None,
    prior: Mapping[str, Any] | None = None,
    family: FamilyName = "gaussian",
    link: LinkName | None = None,
    par_x: str | None = None,
    min_segment: Any = None,
    chains: int = 4,
    iter: int | None = None,
    warmup: int | None = None,
    seed: Seed = None,
    cores: int | None = None,
    quiet: bool = False,
    sample: Literal["post", "both"] = "post",
    sampler: SamplerName = "native",
    inits: Inits = None,
    diagnostics: Diagnostics = None,
) -> Selection | pd.DataFrame:
    """Find the changes in a series when their number is unknown.

    The model is `first` followed by any number of copies of `repeat`. The terms of `first` beside
    its intercept and x-terms continue through all segments, unless `repeat` lists them.

    Args:
        first: The formula of the first segment, such as `"y ~ 1"`.
        repeat: The formula of each later segment, such as `"~ 1"`.
        data: A pandas or Polars frame, or a dict of columns.
        max_cps: The largest number of change points, or None for no limit.
        noise: "auto" averages over autocorrelation, heavy tails and changes in the noise scale,
            where the formulas and `family` leave those open. "stated" uses the model as written.
        by: The column or columns that identify separate series.
        prior: As in `mcp`. Each entry applies to the counts that have its parameter.
        family: As in `mcp`.
        link: As in `mcp`.
        par_x: As in `mcp`.
        min_segment: As in `mcp`. With `noise="auto"`, the default is 3 rows, or 4 for `~ 1 + x`.
        chains: The number of chains.
        iter: Draws kept from each chain. By default, as many as the precision requires.
        warmup: Draws that each chain makes and discards first.
        seed: An integer or a NumPy Generator. Results do not depend on `cores`.
        cores: The number of cores to use; by default, all that are available.
        quiet: Show no progress.
        sample: As in `mcp`, for `Selection.fits`.
        sampler: As in `mcp`, for `Selection.fits`.
        inits: As in `mcp`, for the entries of `Selection.fits` that have each parameter.
        diagnostics: As in `mcp`, for `Selection.fits`. False also skips the convergence warning.

    Returns:
        A `Selection`. With `by`, one table of the changes in all series instead.

    Raises:
        McpError: The formulas, data, priors or arguments are invalid.

    Example:
        >>> selection = pymcp.select("flow ~ 1", "~ 1", nile, par_x="year", seed=1)
        >>> selection.find_change_points()
    """
    check_choice("noise", noise, ("auto", "stated"))
    check_choice("sample", sample, ("post", "both"))
    check_choice("sampler", sampler, get_args(SamplerName))
    check_choice("quiet", quiet, (False, True))
    read_thresholds(diagnostics)
    arguments = {
        "prior": prior,
        "family": family,
        "link": link,
        "par_x": par_x,
        "min_segment": min_segment,
        "chains": check_count("chains", chains, 1, MAX_CHAINS),
        "iter": None if iter is None else check_count("iter", iter),
        "warmup": None if warmup is None else check_count("warmup", warmup, 0),
        "cores": None if cores is None else check_count("cores", cores),
        "quiet": quiet,
        "sample": sample,
        "sampler": sampler,
        "inits": inits,
        "diagnostics": diagnostics,
    }
    max_count = None if max_cps is None else check_count("max_cps", max_cps)
    formulas = read_segment_texts(first, repeat)
    run = partial(_select_series, *formulas, max_count, noise == "auto")
    if by is not None:
        task = partial(run, arguments | {"cores": 1, "quiet": True})
        return select_by_series(task, data, by, formulas, par_x, seed, cores, quiet)
    selection = run(arguments, data, create_generator(seed))
    for message in selection.warnings:
        warn(message)
    return selection


@np.errstate(all="ignore")
def _select_series(
    first: str,
    repeat: str,
    max_count: int | None,
    averages_noise: bool,
    arguments: Mapping[str, Any],
    data: Any,
    rng: np.random.Generator,
) -> Selection:
    compiled = _compile_one_change(first, repeat, data, arguments)
    arguments = {**arguments, "par_x": compiled.arguments["par_x"]}
    entropy, repeat = int(rng.integers(2**63)), compiled.formulas[1]
    models = CountModels(first, repeat, compiled.data, arguments, averages_noise, entropy)
    if arguments["prior"] is not None or arguments["inits"] is not None:
        _check_parameter_names(models, max_count)
        compiled = models.compile_count(1)
    posterior: Posterior
    try:
        posterior = _sample_counts(compiled, models, max_count, rng)
    except UnsupportedModelError as error:
        if max_count is not None and max_count >= MAX_SEGMENTS:
            raise McpError(
                f"With {error}, each count is fitted in turn, so max_cps must be None or below "
                f"{MAX_SEGMENTS}, not {max_count}."
            ) from None
        posterior = enumerate_counts(models, compiled, max_count)
    warnings = () if arguments["diagnostics"] is False else posterior.warnings
    if max_count is not None and posterior.count_probabilities.argmax() == max_count > 1:
        warnings += (
            "The most probable number of change points is the largest tried. Raise max_cps.",
        )
    return Selection(compiled, posterior, models, max_count, warnings)


def _compile_one_change(
    first: str, repeat: str, data: Any, arguments: Mapping[str, Any]
) -> CompiledModel:
    """Compile the model with one change point. x must be known to continue the terms."""
    options = {name: arguments[name] for name in MODEL_ARGUMENTS}
    provisional = continue_terms(first, repeat, None)
    compiled = compile_model([first, provisional], data, **options)
    x = XVariable(str(compiled.par_x), compiled.axis, compiled.model.rows.x)
    if (final := continue_terms(first, repeat, x.node)) == provisional:
        return compiled
    options["par_x"] = x.text
    return compile_model([first, final], compiled.data, **options)


def _check_parameter_names(models: CountModels, max_count: int | None) -> None:
    """Check `prior` and `inits` against a model that has the parameters of all smaller ones."""
    arguments = models.arguments
    formulas = [
        models.first,
        *[models.repeat] * min(max_count or MAX_FITTED_COUNT, MAX_SEGMENTS - 1),
    ]
    options = {
        name: arguments[name] for name in (*MODEL_ARGUMENTS, "prior") if name != "min_segment"
    }
    read_inits(
        compile_model(formulas, models.data, **options), arguments["inits"], arguments["chains"]
    )


def _find_row_constraint(
    compiled: CompiledModel, models: CountModels
) -> MinRowCountConstraint | None:
    if compiled.model.min_segment or not compiled.min_segment_label:
        return None
    try:  # with one change point, the restriction is expressed as lengths
        return models.compile_count(2).model.row_constraint
    except McpError as error:
        raise UnsupportedModelError("this min_segment") from error


def _sample_counts(
    compiled: CompiledModel, models: CountModels, max_count: int | None, rng: np.random.Generator
) -> SampledPosterior:
    arguments, user_parameters = models.arguments, list(models.arguments["prior"] or ())
    require(all(name in compiled.model.parameter for name in user_parameters), "these priors")
    row_constraint = _find_row_constraint(compiled, models)
    template = build_template(
        compiled.model, user_parameters, row_constraint, max_count, models.averages_noise
    )
    draw_count = arguments["chains"] * (arguments["iter"] or 0)
    check_array_size(200 * draw_count, f"{draw_count:,} draws", "Lower iter or chains.")
    config = SelectionConfig(
        chains=arguments["chains"],
        iter=arguments["iter"],
        warmup=arguments["warmup"],
        seed=create_seed_sequence(rng),
        cores=models.core_count,
        quiet=arguments["quiet"],
    )
    return SampledPosterior(compiled, template, sample_segments(template, config), models)
