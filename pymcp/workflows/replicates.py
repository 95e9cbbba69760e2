"""One replicate of a simulation study: generate a frame, and fit each model to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pymcp.compiler.parameter_values import read_scalar_values
from pymcp.data.frames import convert_to_frame
from pymcp.errors import McpError, prefix_errors
from pymcp.fit import Fit
from pymcp.model.parameters import Distribution, Parameter
from pymcp.priors.ordered_sampling import get_constant_support
from pymcp.results.comparison.hypotheses import compute_posterior_probability, read_texts
from pymcp.results.summary.tables import SUMMARY_COLUMNS
from pymcp.syntax.parser import parse_hypothesis
from pymcp.validation import check_name
from pymcp.workflows.parallel import check_arguments, fit_on_one_core
from pymcp.workflows.performance import POINT_COLUMN

type Record = dict[str, Any]
type Truth = Mapping[str, Any] | Callable[..., Mapping[str, Any]]


@dataclass(frozen=True)
class CandidateModel:
    name: Any
    arguments: Mapping[str, Any]  # of `mcp`
    prepare: Callable[[pd.DataFrame], Any] | None
    truth: Truth | None
    hypotheses: list[str]


@dataclass
class ReplicateResult:
    """Records by model and parameter, and by model and hypothesis. A failed fit has one record."""

    estimates: list[Record] = field(default_factory=list)
    probabilities: list[Record] = field(default_factory=list)


def read_candidate(name: Any, model: Any, defaults: Mapping[str, Any]) -> CandidateModel:
    """Validate an entry of the argument `models`, whose keys override `defaults`."""
    arguments = {**defaults, **(model if isinstance(model, Mapping) else {"model": model})}
    prepare, truth = arguments.pop("prepare", None), arguments.pop("truth", None)
    hypotheses = arguments.pop("hypotheses", None)
    with prefix_errors(f"The model '{name}'"):
        check_arguments(arguments)
        if "model" not in arguments:
            raise McpError('There are no formulas. Give them under the key "model".')
        if not (prepare is None or callable(prepare)):
            raise McpError(f"prepare must be a function of a frame; got {prepare!r}.")
        if not (isinstance(truth, Mapping | None) or callable(truth)):
            raise McpError(
                f"truth must be a dict of values by parameter, or a function; got {truth!r}."
            )
        texts = [] if hypotheses is None else read_texts("hypotheses", hypotheses, "x_2 > x_1")
        for text in texts:
            parse_hypothesis(text)
    return CandidateModel(name, arguments, prepare, truth, list(dict.fromkeys(texts)))


def run_replicate(
    candidates: Sequence[CandidateModel],
    generate: Callable[..., Any],
    points: Sequence[Mapping[str, Any]],
    width: float,
    task_index: int,
    rng: np.random.Generator,
) -> ReplicateResult:
    """Run one task. Consecutive tasks cycle through the grid `points`."""
    replicate, point_index = divmod(task_index, len(points))
    generated, result = generate(rng, **points[point_index]), ReplicateResult()
    with prefix_errors("The result of generate"):
        data = convert_to_frame(generated)
    for candidate, fit_rng in zip(candidates, rng.spawn(len(candidates)), strict=True):
        prepared = data if candidate.prepare is None else candidate.prepare(data.copy())
        truth = candidate.truth
        if callable(truth):
            truth = truth(**points[point_index])
        key = {"model": candidate.name, POINT_COLUMN: point_index, "replicate": replicate}
        try:
            fit = fit_on_one_core(candidate.arguments, prepared, fit_rng)
            key["converged"] = fit.converged
            result.estimates += [key | record for record in _collect_estimates(fit, truth, width)]
        except McpError as error:
            failure = {"parameter": "", "converged": False, "error": str(error)}
            result.estimates.append(key | failure)
        else:
            result.probabilities += [key | _test_hypothesis(fit, h) for h in candidate.hypotheses]
    return result


def _collect_estimates(fit: Fit, truth: Mapping[str, Any] | None, width: float) -> list[Record]:
    table, model, true_values = fit.summary(width=width), fit._state.model, fit.truth
    if truth is not None:
        with prefix_errors("truth"):
            for name in truth:
                check_name("population-level parameter", name, table.index)
            true_values = read_scalar_values(fit._state.compiled, truth, model.parameter)
    return [
        {"parameter": name, "truth": true_values.get(name, np.nan), "error": None}
        | dict(zip(SUMMARY_COLUMNS, row, strict=True))
        | {"has_power": name not in model.parameter or _is_zero_testable(model.parameter[name])}
        for name, row in zip(table.index, table[SUMMARY_COLUMNS].to_numpy(), strict=True)
    ]


def _is_zero_testable(parameter: Parameter) -> bool:
    """Return whether an interval that excludes zero is evidence of an effect."""
    prior = parameter.prior
    if parameter.role == "change_point" or parameter.is_positive or isinstance(prior, float):
        return False
    if isinstance(prior, Distribution) and not parameter.parents:
        lower, upper = get_constant_support(prior)
        return lower < 0 < upper
    return True


def _test_hypothesis(fit: Fit, text: str) -> Record:
    try:
        probability, error = compute_posterior_probability(fit._state, text), None
    except McpError as exception:  # this model may lack a parameter that another has
        probability, error = np.nan, str(exception)
    return {"hypothesis": text, "prob": probability, "error": error}
