"""Parameter names, derived from R's names for the columns of a model matrix."""

import re
import unicodedata
from functools import lru_cache

from pymcp.data.transforms import ARGUMENTS, Harmonics, Transform
from pymcp.model.parameters import Dpar
from pymcp.syntax.ast import (
    Binary,
    Call,
    Comparison,
    Keyword,
    Name,
    Negative,
    Node,
    Number,
    Sum,
    Text,
)

_REPLACEMENTS = {"^": "E", "-": "M", "+": "P", "*": "MU", "/": "D", ":": ".", ".": "."}
_DROPPED_CHARACTERS = "()`"
_COMPARISON_NAMES = {"<": "LT", "<=": "LE", ">": "GT", ">=": "GE", "=": "EQ", "!=": "NE"}


def sanitize_name(text: str) -> str:
    """Keep letters, digits and dots, and replace each run of other characters by an underscore."""
    characters = [
        _REPLACEMENTS.get(char) or (char if unicodedata.category(char)[0] in "LMN" else "_")
        if char != "_"
        else "\0"  # the underscores of `text` are not merged
        for char in text.replace("**", "^")
        if not (char.isspace() or char in _DROPPED_CHARACTERS)
    ]
    return re.sub("_+", "_", "".join(characters)).replace("\0", "_")


@lru_cache(maxsize=1024)
def format_variable_name(variable: Node) -> str:
    return sanitize_name(_deparse_node(variable))


def format_basis_names(call: Call, transform: Transform, column_count: int) -> list[str]:
    if isinstance(transform, Harmonics):
        arguments = call.bind_arguments(*ARGUMENTS[call.function])
        stem = sanitize_name(",".join(_deparse_node(arguments[key]) for key in ("x", "period")))
        suffixes = [f"{('sin', 'cos')[i % 2]}{i // 2 + 1}" for i in transform.column_indices]
    else:
        stem = sanitize_name(",".join(map(_deparse_node, call.arguments)))
        suffixes = [f"basis{index + 1}" for index in range(column_count)]
    return [f"{call.function}_{stem}_{suffix}" for suffix in suffixes]


def format_level_name(variable: Node, level: object, label: str) -> str:
    label = label.upper() if isinstance(level, bool) else label
    return format_variable_name(variable) + sanitize_name(label)


def format_coefficient_name(dpar: Dpar, column: str, segment: int) -> str:
    if dpar.kind == "mean":
        return f"{column}_{segment}"
    if column == "Intercept" and dpar.lag:
        return f"{dpar.name}_{segment}"
    return f"{dpar.name}_{column}_{segment}"


def _deparse_node(node: Node) -> str:
    """Return `node` as R prints it, without the spaces, quotes and parentheses that names omit."""
    match node:
        case Number():
            return f"{node.value:.15g}"
        case Name():
            return node.name
        case Text():
            return node.value
        case Negative():
            return f"-{_deparse_node(node.operand)}"
        case Sum(addends=(first, *rest)):
            signed = (("" if isinstance(n, Negative) else "+") + _deparse_node(n) for n in rest)
            return _deparse_node(first) + "".join(signed)
        case Binary():
            return node.operator.join(map(_deparse_node, node.children))
        case Comparison():
            return _COMPARISON_NAMES[node.operator].join(map(_deparse_node, node.children))
        case Keyword():
            return f"{node.name}={_deparse_node(node.value)}"
    function = node.function if isinstance(node, Call) and node.function != "I" else ""
    return function + ",".join(map(_deparse_node, node.children))
