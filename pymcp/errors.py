"""The root of every error and warning that pymcp raises about a user's input."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_PACKAGE_PREFIX = os.path.join(os.path.dirname(__file__), "")


class McpError(ValueError):
    """The formulas, data, priors or arguments cannot be used. The message says why."""


class McpWarning(UserWarning):
    """The result is returned but may be unreliable. The message says what to try."""


def warn(message: str) -> None:
    """Warn at the line of the user's code that called into pymcp."""
    warnings.warn(message, McpWarning, skip_file_prefixes=(_PACKAGE_PREFIX,))


def format_list(items: Iterable[object], max_count: int = 20) -> str:
    words = [str(item) for item in items]
    remainder = f" and {len(words) - max_count} more" if len(words) > max_count else ""
    return ", ".join(words[:max_count]) + remainder


def format_unknown_name(kind: str, name: object, choices: Iterable[str]) -> str:
    """Return a message for an unknown name, with the nearest match and the choices."""
    choices = list(choices)
    folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(str(name)[:100].casefold(), folded, n=1)
    message = f"There is no {kind} {name!r}."
    if nearest:
        message += f" Did you mean {folded[nearest[0]]!r}?"
    return message + (f" The choices are {format_list(choices)}." if choices else "")


@contextmanager
def prefix_errors(context: str) -> Iterator[None]:
    """Start the message of any `McpError` with where it arose, such as "Segment 2"."""
    try:
        yield
    except McpError as error:
        error.args = (f"{context}: {error}",)
        raise
