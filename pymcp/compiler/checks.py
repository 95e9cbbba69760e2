"""Check that the formulas, the family and the data are consistent."""

from collections.abc import Iterator

import numpy as np

from pymcp.data import frames, text
from pymcp.data.encoder import Encoder
from pymcp.data.variables import VariableEvaluator
from pymcp.errors import McpError, format_unknown_name
from pymcp.families.base import Family
from pymcp.families.registry import FAMILIES
from pymcp.formula.model_formula import ModelFormula
from pymcp.formula.term_algebra import find_column_nodes
from pymcp.model.data import ModelData
from pymcp.model.spec import Arma
from pymcp.syntax.ast import Comparison, Name, Node, Text, is_call
from pymcp.typing import FloatArray

_MAX_MAGNITUDE = 1e100  # beyond it, and below its inverse, sums of squares overflow or underflow


def select_link(formula: ModelFormula, family: object, link: object) -> str:
    """Return the link of `mu`, after checking that the family supports the formulas."""
    if not isinstance(family, str) or family not in FAMILIES:
        raise McpError(format_unknown_name("family", family, FAMILIES))
    links = FAMILIES[family].links
    link = links[0] if link is None else link
    if not isinstance(link, str) or link not in links:
        raise McpError(format_unknown_name(f"{family} link", link, links))
    _check_additions(formula, FAMILIES[family])
    for index, segment in enumerate(formula.segments, start=1):
        for name, call in segment.wrappers.items():
            owners = [other for other in FAMILIES if name in FAMILIES[other].dpar_names]
            if owners and family not in owners:
                raise call.create_error(
                    f"Segment {index}: The {family} family has no {name}(). It is for "
                    f"{', '.join(owners)}."
                )
            if name in ("ar", "ma") and link != links[0]:
                raise call.create_error(
                    f"Segment {index}: {name}() requires the default link, '{links[0]}'."
                )
    return link


def _check_additions(formula: ModelFormula, family: Family) -> None:
    for name in sorted(family.required_additions - formula.additions.keys()):
        hint = "For a response of 0 and 1, use family='bernoulli'."
        if len(formula.responses) > 1:
            hint = "cbind() lists separate responses, not successes and failures as in R's glm()."
        raise McpError(
            f"The {family.name} family requires {name}(), as in "
            f"'{formula.responses[0]} | {name}(n) ~ ...'. {hint}"
        )
    for name in sorted(formula.additions.keys() - family.additions):
        owners = " or ".join(repr(f.name) for f in FAMILIES.values() if name in f.additions)
        raise McpError(f"{name}() requires family={owners}, not '{family.name}'.")
    if "cens" in formula.additions and formula.has_lags:
        raise McpError(
            "cens() cannot be combined with ar() or ma(), because a lag requires the uncensored "
            "response. Remove one of them."
        )


def check_columns(formula: ModelFormula, evaluator: VariableEvaluator) -> None:
    """Check that every column exists and none is a response, and parse predictors held as text."""
    for index, segment in enumerate(formula.segments, start=1):
        for node in (name for part in segment.column_nodes for name in find_column_nodes(part)):
            if node.name in formula.responses:
                raise node.create_error(
                    f"Segment {index}: The response cannot also be a predictor."
                )
            try:
                for column in evaluator.find_columns(node):
                    evaluator.get_series(column)
            except McpError as error:
                raise node.create_error(f"Segment {index}: {error}") from None
    for column in filter(None, (*formula.additions.values(), formula.series)):
        evaluator.get_series(column)
    if formula.series in formula.responses:
        raise McpError("The response cannot also be the series column.")
    if evaluator.coding.saved_format is None:
        parse_text_predictors(formula, evaluator)


def parse_text_predictors(formula: ModelFormula, evaluator: VariableEvaluator) -> None:
    """Convert the text columns that the formulas use as numbers or dates."""
    offsets = [node for predictor in formula.predictors for node in predictor.offsets]
    variables = [*formula.variables, *formula.cp_variables]
    for variable in (*variables, *offsets):
        is_bare = isinstance(variable, Name) and variable not in offsets
        for node in _find_numeric_operands(variable, evaluator):
            for column in evaluator.find_columns(node):
                if not is_bare:
                    evaluator.parse_text(column, allow_digit_dates=True)
                elif text.is_measurement_column(evaluator.get_series(column)):
                    with text.suggest_factor(column):
                        evaluator.parse_text(column, allow_digit_dates=True)


def _find_numeric_operands(node: Node, evaluator: VariableEvaluator) -> Iterator[Node]:
    """Yield the parts of `node` that are neither in `factor()` nor compared with a level."""
    if isinstance(node, Comparison) and any(isinstance(side, Text) for side in node.children):
        for column in evaluator.find_columns(node):
            if text.is_measurement_column(evaluator.get_series(column)):
                yield Name(node.span, column)
    elif any(isinstance(part, Text) for part in node.iter_nodes()):
        for child in node.children:
            yield from _find_numeric_operands(child, evaluator)
    elif not is_call(node, "factor"):
        yield node


def check_magnitude(column: str, value_range: float) -> None:
    if not 1 / _MAX_MAGNITUDE < value_range < _MAX_MAGNITUDE:
        raise McpError(
            f"Column '{column}' has a range of {value_range:g}, outside the limits of "
            f"{1 / _MAX_MAGNITUDE:g} to {_MAX_MAGNITUDE:g}. Rescale it."
        )


def find_response_problem(
    encoder: Encoder, evaluator: VariableEvaluator, rows: ModelData, link: str, offset: FloatArray
) -> str | None:
    """Return the reason that a response cannot be fitted, or None if all can."""
    for name, response in zip(encoder.response_cols, rows.responses, strict=True):
        try:
            series = evaluator.get_series(name)
        except McpError as error:
            return f"The response is absent. {error}"
        is_observed = ~np.isnan(response)
        y = response[is_observed]
        if not len(y):
            return f"The response '{name}' is missing in every row."
        if y.min() == y.max():
            return (
                f"The response '{name}' is constant: row {series.index[is_observed][0]} and all "
                f"other observed rows have {y[0]:g}."
            )
        if "trials" in rows.additions and (y == rows.additions["trials"][is_observed]).all():
            return f"The response '{name}' is constant: it equals its trials in every row."
        if link == "identity" and not np.ptp(encoder.family.transform(y) - offset[is_observed]):
            return f"The response '{name}' is constant after subtracting the offset."
        check_magnitude(name, float(y.max()) - float(y.min()))
    return None


def check_series(
    arma: Arma, family: Family, rows: ModelData, evaluator: VariableEvaluator, par_x: str | None
) -> None:
    """Check the threshold of the lags, and that x does not repeat within a series."""
    max_threshold = rows.get_addition("trials").min() / 2
    is_proportion = family.support.is_discrete and family.mean_support.upper == 1
    if is_proportion and arma.threshold >= max_threshold:
        raise McpError(
            f"The threshold of ar() and ma() must be below {max_threshold:g}, half the smallest "
            f"number of trials; got {arma.threshold:g}."
        )
    if par_x is None or (np.diff(rows.x) > 0).all():
        return
    order = np.lexsort((rows.x, rows.series))
    is_repeated = np.zeros(len(rows), bool)
    is_repeated[order[1:]] = (np.diff(rows.x[order]) == 0) & (np.diff(rows.series[order]) == 0)
    scope = f" within a series of '{arma.series_col}'" if arma.series_col else ""
    frames.raise_for_invalid_rows(
        is_repeated,
        evaluator.get_series(par_x),
        f"Lags follow '{par_x}', but it repeats a value{scope}",
        "Name the column that identifies the series, as in ar(1, series = id), "
        "or aggregate the repeated rows.",
    )
