"""Checks on the arguments that many functions share."""

from collections.abc import Collection
from numbers import Real

import numpy as np

from pymcp.errors import McpError, format_unknown_name

MAX_ARRAY_SIZE = 10**9  # in one array of draws: 8 GB


def check_count(name: str, value: object, minimum: int = 1, maximum: int = 10**9) -> int:
    """Return `value` as an integer, which may be written as 1e4."""
    if isinstance(value, Real) and not isinstance(value, bool):
        if value > maximum:  # type: ignore[operator]
            raise McpError(f"{name} must be at most {maximum:,}, not {value!r}.")
        if not value < minimum and float(value).is_integer():
            return int(float(value))
    raise McpError(f"{name} must be an integer of at least {minimum}, not {value!r}.")


def check_width(width: object) -> float:
    if not isinstance(width, Real) or not 0 < float(width) < 1:
        raise McpError(f"width must lie between 0 and 1, such as 0.95, not {width!r}.")
    return float(width)


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in choices:
        raise McpError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_name(kind: str, name: object, choices: Collection[str]) -> None:
    if not isinstance(name, str) or name not in choices:
        raise McpError(format_unknown_name(kind, str(name), list(choices)))


def check_array_size(value_count: int, description: str, remedy: str) -> None:
    if value_count > MAX_ARRAY_SIZE:
        raise McpError(
            f"{description} would take {8e-9 * value_count:,.1f} GB, and the limit is "
            f"{8e-9 * MAX_ARRAY_SIZE:.0f} GB. {remedy}"
        )
