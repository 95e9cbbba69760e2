"""Rewrite `repeat` so that the terms of `first` beside its intercept and x-terms continue."""

from collections.abc import Sequence

from pymcp.errors import McpError
from pymcp.formula.model_formula import Segment, read_model_formula
from pymcp.formula.predictors import JOINED, Predictor
from pymcp.formula.term_algebra import format_product, split_power
from pymcp.syntax.ast import Node
from pymcp.syntax.parser import get_model_texts, parse_model

_LAG_WRAPPERS = ("ar", "ma")


def read_segment_texts(first: str | Sequence[str], repeat: str | Sequence[str]) -> tuple[str, str]:
    formulas = [parse_model(get_model_texts(model)) for model in (first, repeat)]
    if any(len(segments) != 1 for segments in formulas):
        raise McpError("first and repeat must be one segment each, such as 'y ~ 1' and '~ 1'.")
    return formulas[0][0].source, formulas[1][0].source


def continue_terms(first: str, repeat: str, x_variable: Node | None) -> str:
    """Return `repeat` with `same()` for each term of `first` that it does not list itself.

    Without `x_variable`, no term counts as an x-term, which is enough to infer x from the result.
    """
    first_segment, later_segment = read_model_formula((first, repeat)).segments
    (formula,) = parse_model(repeat)
    insertions = {formula.terms.span.end: ""}  # by index into `repeat`
    for wrapper in dict.fromkeys(["mu", *first_segment.wrappers]):
        call = later_segment.wrappers.get(wrapper)
        if wrapper in _LAG_WRAPPERS and call:
            continue
        dpar = f"{wrapper}1" if wrapper in _LAG_WRAPPERS else wrapper
        if (predictor := first_segment.predictors.get(dpar)) is None:
            continue
        addends = _list_addends(predictor, later_segment.predictors.get(dpar, JOINED), x_variable)
        index = (call.get_only_argument("terms") if call else formula.terms).span.end
        if call or wrapper == "mu":
            text = addends
        elif wrapper in _LAG_WRAPPERS:  # a lag ends unless it is listed
            text = f" + {wrapper}({_get_order(first_segment, wrapper)}, 0{addends})"
        else:
            text = f" + {wrapper}(0{addends})" if addends else ""
        insertions[index] = insertions.get(index, "") + text
    for index in sorted(insertions, reverse=True):
        repeat = repeat[:index] + insertions[index] + repeat[index:]
    return repeat


def add_autocorrelation(first: str, repeat: str) -> tuple[str, str]:
    return f"{first} + ar(1)", f"{repeat} + ar(1, 0)"


def _get_order(segment: Segment, wrapper: str) -> str:
    arguments = segment.wrappers[wrapper].bind_arguments("order", "terms", "series", "threshold")
    return arguments["order"].source


def _list_addends(first: Predictor, later: Predictor, x_variable: Node | None) -> str:
    """Return the text that continues the terms of `first` which `later` omits."""
    listed = [later.terms, *(reuse.terms for reuse in later.reuses)]
    products = {frozenset(product) for terms in listed for product in terms.products}
    groups = [*later.groups, *(group for reuse in later.reuses for group in reuse.groups)]
    labels = [
        format_product(product)
        for product in first.terms.products
        if frozenset(product) not in products
        and all(split_power(variable, x_variable)[0] != x_variable for variable in product)
    ]
    columns = {group.column.name for group in groups}
    labels += [group.node.source for group in first.groups if group.column.name not in columns]
    offsets = () if later.offsets else first.offsets
    return "".join(f" + same({label})" for label in labels) + "".join(
        f" + offset({node.source})" for node in offsets
    )
