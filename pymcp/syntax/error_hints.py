"""Messages for parse errors: the unexpected token, and what to write instead."""

import re

from pymcp.syntax.ast import Span
from pymcp.syntax.messages import format_source_marker

_EXAMPLES = {
    "segments": "Formulas look like 'y ~ 1 + x' and, after the first, '~ 0 + x'.",
    "prior": "Priors look like '5', 'x_1 / 2', 'dnorm(0, 1)' or 'dnorm(0, 1) T(0, )'.",
    "hypothesis": "Hypotheses look like 'cp_1 > 30', 'x_2 = 0' or 'x_1 > 0 & x_2 < x_1'.",
    "expression": "Expressions look like 'x_2 - x_1' or 'Intercept_1 + x_1 * cp_1'.",
}
_QUOTE_OR_COMMENT = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|#[^\n]*""")
# Word processors and PDF files substitute these.
_ASCII_REPLACEMENTS = dict(
    zip("\u201c\u201d\u2018\u2019\u2212\u2013\u223c\u02dc", "\"\"''--~~", strict=True)
)
_LIST_CALL = re.compile(r"\blist\s*\(")


def format_parse_error(language: str, span: Span) -> str:
    """Describe the unexpected token at `span`, which is empty at the end of the text."""
    text, token = span.source, span.source[span.start : span.end]
    prefix = _mask_quotes(text[: span.start])
    open_indices = _find_open_parentheses(prefix)
    if not token and open_indices:
        marker = format_source_marker(text, open_indices[-1], open_indices[-1] + 1)
        return f"This parenthesis is never closed. Add ')'.\n{marker}"
    problem = f"Did not expect {token[:40]!r} here." if token else "The text ends too soon."
    hint = _select_hint(language, prefix.rstrip(), token, bool(open_indices))
    return f"{problem} {hint}\n{format_source_marker(text, span.start, span.end)}"


def find_segment_number(text: str, index: int) -> int:
    """Return which of the comma-separated formulas contains `index`, counting from 1."""
    depth, segment = 0, 1
    for char in _LIST_CALL.sub("", _mask_quotes(text[:index]), count=1):
        depth += (char == "(") - (char == ")")
        segment += char == "," and depth == 0
    return segment


def _mask_quotes(text: str) -> str:
    """Overwrite comments and quoted text, so that they contain no punctuation."""
    return _QUOTE_OR_COMMENT.sub(lambda m: (" " if m[0][0] == "#" else "_") * len(m[0]), text)


def _find_open_parentheses(text: str) -> list[int]:
    indices = []
    for index, char in enumerate(text):
        if char == "(":
            indices.append(index)
        elif char == ")" and indices:
            indices.pop()
    return indices


def _select_hint(language: str, prefix: str, token: str, is_in_parentheses: bool) -> str:
    if token in ("`", "'", '"'):
        return "The quote is empty or never closed."
    if token in _ASCII_REPLACEMENTS:
        return f"Replace it by the ASCII character {_ASCII_REPLACEMENTS[token]}"
    if token == ")" and not is_in_parentheses:
        return "No parenthesis is open."
    if prefix.endswith(("+", "-", "*", "/", ":", "^", "~")):
        return f"Something must follow '{prefix[-1]}', such as a name or a number."
    if language != "segments":
        return _EXAMPLES[language]
    if token == "~":
        return (
            "A formula has one '~', and commas go between formulas. What mcp 0.3 wrote as "
            "'y ~ 1 + (1|id) ~ 0 + x' is now '~ cp((1|id)) + 0 + x'."
        )
    if token in ("|", "||"):
        return "A group term needs parentheses of its own, as in (1|id) and cp((1|id))."
    if token == "&":
        return "To combine comparisons, multiply them, as in I((z > 0) * (w > 1))."
    if token in ("<", "<=", ">", ">=", "==", "!="):
        return "A comparison of two values goes in I(), as in I(z > 0)."
    if token not in ("", ",", ")", "=") and re.search(r"[\w.)]$", prefix[-1:]):
        return "Put '+' between terms, and backticks around an unusual column name: `dose (mg)`."
    return _EXAMPLES[language]
