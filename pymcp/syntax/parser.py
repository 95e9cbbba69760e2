"""Run the grammars, and convert Lark's trees to syntax nodes."""

import math
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput

from pymcp.errors import McpError, prefix_errors
from pymcp.limits import MAX_CHARACTERS, MAX_NESTING, MAX_SEGMENTS
from pymcp.syntax import ast
from pymcp.syntax.error_hints import find_segment_number, format_parse_error

# A wheel has the grammars inside the package, and a checkout beside it.
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_IS_WHEEL = (_PACKAGE_DIRECTORY / "grammar").is_dir()
GRAMMAR_DIRECTORY = (_PACKAGE_DIRECTORY if _IS_WHEEL else _PACKAGE_DIRECTORY.parent) / "grammar"

_FUNCTION_ALIASES = {"as.factor": "factor"}


def parse_model(model: str | Sequence[str]) -> tuple[ast.Formula, ...]:
    """Return one formula per segment, from a string or a list of strings."""
    texts = get_model_texts(model)
    _check_length(sum(map(len, texts)), "The model")
    formulas: list[ast.Formula] = []
    for text in texts:
        result = _parse_text("segments", text)
        if isinstance(result, ast.Span):
            segment = len(formulas) + find_segment_number(text, result.start)
            raise McpError(f"Segment {segment}: {format_parse_error('segments', result)}")
        with prefix_errors(f"Segment {len(formulas) + 1}"):
            formulas += _convert_tree(result, text)
        if len(formulas) > MAX_SEGMENTS:
            raise McpError(f"The model has more than {MAX_SEGMENTS} segments, which is the limit.")
    return tuple(formulas)


def get_model_texts(model: object) -> tuple[str, ...]:
    texts = [model] if isinstance(model, str) else model
    if not (isinstance(texts, list | tuple) and texts and all(isinstance(t, str) for t in texts)):
        raise McpError(
            "model must be a list of formulas as text, such as ['y ~ 1', '~ 0 + x'], "
            "or one string with commas between them."
        )
    return tuple(texts)


def parse_prior(text: str) -> ast.PriorExpression:
    return _parse_node("prior", text)


def parse_hypothesis(text: str) -> ast.Comparison | ast.Logical:
    if not isinstance(text, str):
        raise McpError(f"A hypothesis must be text, such as 'cp_1 > 30', not {text!r}.")
    with prefix_errors("Hypothesis"):
        return _parse_node("hypothesis", text)


def parse_expression(text: str) -> ast.Node:
    """Parse arithmetic as in one side of a hypothesis."""
    if not isinstance(text, str):
        raise McpError(f"An expression must be text, such as 'x_2 - x_1', not {text!r}.")
    with prefix_errors("Expression"):
        return _parse_node("expression", text)


def _check_length(length: int, subject: str) -> None:
    if length > MAX_CHARACTERS:
        raise McpError(f"{subject} has {length:,} characters; the limit is {MAX_CHARACTERS:,}.")


@cache
def _load_parser(language: str) -> Lark:
    grammar, start = ("hypothesis", "sum") if language == "expression" else (language, "start")
    path = str(GRAMMAR_DIRECTORY / f"{grammar}.lark")
    return Lark.open(path, parser="lalr", start=start, propagate_positions=True)


def _parse_text(language: str, text: str) -> Tree | ast.Span:
    """Return the tree, or the span of the unexpected token. Lark's exceptions do not pickle."""
    try:
        return _load_parser(language).parse(text)
    except UnexpectedInput as error:
        token = getattr(error, "token", None)
        if token is not None and token.type == "$END":
            return ast.Span(text, len(text.rstrip()), len(text.rstrip()))
        start = error.pos_in_stream or 0
        return ast.Span(text, start, start + (1 if token is None else len(token)))


@lru_cache(maxsize=1024)
def _parse_node(language: str, text: str) -> Any:
    _check_length(len(text), "The text")
    result = _parse_text(language, text)
    if isinstance(result, ast.Span):
        raise McpError(format_parse_error(language, result))
    return _convert_tree(result, text)


def _convert_tree(tree: Tree | Token | None, text: str, depth: int = 0) -> Any:
    if not isinstance(tree, Tree):
        return None if tree is None else str(tree)
    span = ast.Span(text, tree.meta.start_pos, tree.meta.end_pos)
    if depth > MAX_NESTING:
        raise ast.Node(span).create_error(
            f"This is nested more than {MAX_NESTING} deep, the limit."
        )
    children = [_convert_tree(child, text, depth + 1) for child in tree.children]
    return _create_node(str(tree.data), span, children)


def _create_node(rule: str, span: ast.Span, children: list[Any]) -> Any:
    match rule, children:
        case "number", [digits]:
            if math.isinf(float(digits)):
                raise ast.Node(span).create_error("This number is too large.")
            return ast.Number(span, float(digits))
        case "name", [name]:
            return ast.Name(span, _unquote_name(name))
        case "element", [name, label]:
            return ast.Name(span, _unquote_name(name) + label)
        case "text", [quoted]:
            return ast.Text(span, quoted[1:-1])
        case "signed", [sign, operand]:
            return operand if sign == "+" else ast.Negative(span, operand)
        case "sum", [first, *rest]:
            later = (
                addend if sign == "+" else ast.Negative(addend.span, addend)
                for sign, addend in zip(rest[::2], rest[1::2], strict=True)
            )
            return ast.Sum(span, (first, *later))
        case "product" | "interaction" | "power", [left, operator, right]:
            return ast.Binary(span, operator.replace("**", "^"), left, right)
        case "call", [function, *arguments]:
            return ast.Call(span, _FUNCTION_ALIASES.get(function, function), tuple(arguments))
        case "keyword", [name, value]:
            return ast.Keyword(span, name, value)
        case "qualified_call", [_, call]:
            return call
        case "group", [terms, bars, by]:
            return ast.Group(span, terms, by, bars == "|")
        case "formula", [response, _, additions, terms]:
            return ast.Formula(span, response, additions, terms)
        case "bounds", [lower, upper]:
            return ast.Bounds(span, lower, upper)
        case "prior", [value, bounds]:
            return ast.PriorExpression(span, value, bounds)
        case "comparison", [left, operator, right]:
            operands = map(_convert_boolean, (left, right))
            return ast.Comparison(span, operator.replace("==", "="), *operands)
        case "disjunction" | "conjunction" | "negation", _:
            operator = {"disjunction": "|", "conjunction": "&", "negation": "!"}[rule]
            return ast.Logical(span, operator, tuple(children))
    return tuple(children)  # the formulas of a model


def _convert_boolean(node: ast.Node) -> ast.Node:
    """Replace an unquoted TRUE or FALSE by its number. `T` and `F` may be columns."""
    is_boolean = node.source in ast.BOOLEANS and len(node.source) > 1
    return ast.Number(node.span, float(ast.BOOLEANS[node.source])) if is_boolean else node


def _unquote_name(name: str) -> str:
    return re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] == "`" else name
