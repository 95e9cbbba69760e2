"""The `min_segment` argument: a length, a duration, or a number of rows or periods."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pymcp.data.time_axis import Axis
from pymcp.errors import McpError, prefix_errors
from pymcp.model.change_points import ChangePoint, MinRowCountConstraint
from pymcp.model.data import ModelData
from pymcp.typing import FloatArray

_ROW_COUNT = re.compile(r"\s*(\S+?)\s*(rows?|observations?)\s*", re.IGNORECASE)
_UNEVEN_FREQUENCIES = ("Y", "Q", "M", "B")  # periods whose starts are not equally spaced


@dataclass(frozen=True)
class MinSegment:
    """The restriction on the segments, in the units of x.

    Attributes:
        argument: A value of `min_segment` that gives this restriction, and that JSON can store.
        label: The restriction in messages.
        length: `Model.min_segment`.
        first_length: With `inner_length` and `last_length`, the minimum distances that it implies.
    """

    argument: str | float | None = None
    label: str = ""
    length: float = 0.0
    first_length: float = 0.0
    inner_length: float = 0.0
    last_length: float = 0.0
    row_constraint: MinRowCountConstraint | None = None


def read_min_segment(
    value: Any,
    axis: Axis,
    rows: ModelData,
    change_points: Sequence[ChangePoint],
    saved_format: int | None,
) -> MinSegment:
    if value is None:
        return MinSegment()
    with prefix_errors("min_segment"):
        if isinstance(value, str) and (match := _ROW_COUNT.fullmatch(value)):
            if not match[1].isdecimal() or len(match[1]) > 18:
                raise McpError(f"The number of rows must be an integer, as in '8 rows': {value!r}.")
            return _restrict_row_count(int(match[1]), rows, change_points)
        is_number = isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)
        # Format 1 stored a number of days, also for periods.
        length = float(value if is_number and saved_format == 1 else axis.parse_duration(value))
        if not 0 <= length < math.inf:
            raise McpError(f"A length must be finite and not negative, but this is {value!r}.")
        if length == 0:
            return MinSegment()
        is_period_count = is_number and saved_format != 1 and axis.kind == "period"
        if is_period_count and value % 1 == 0 and str(axis.frequency)[0] in _UNEVEN_FREQUENCIES:
            return _restrict_period_count(int(value), axis, rows, change_points)
    argument: str | float = length
    if axis.kind == "period" and saved_format != 1:
        argument = float(value) if is_number else f"{length:.9f} days"
    return _restrict_length(argument, axis.format_length(length), length)


def _restrict_length(argument: str | float, label: str, length: float) -> MinSegment:
    return MinSegment(argument, label, length, length, length, length)


def _restrict_period_count(
    count: int, axis: Axis, rows: ModelData, change_points: Sequence[ChangePoint]
) -> MinSegment:
    first, last = axis.from_number(np.array([rows.x.min(), rows.x.max()]))
    starts = axis.to_number(pd.period_range(first, last, freq=axis.frequency))
    return _restrict_count(count, f"{count} periods", count, [starts], rows, change_points)


def _restrict_row_count(
    count: int, rows: ModelData, change_points: Sequence[ChangePoint]
) -> MinSegment:
    if count == 0:
        return MinSegment()
    is_observed = ~np.isnan(rows.responses).all(axis=0)
    indices = np.flatnonzero(is_observed) if is_observed.any() else np.arange(len(rows))
    group_col = next((point.group_col for point in change_points if point.group_col), None)
    codes = rows.groups[group_col][indices] if group_col else np.zeros(len(indices), int)
    order = np.lexsort((rows.x[indices], codes))
    groups = np.split(rows.x[indices][order], np.flatnonzero(np.diff(codes[order])) + 1)
    label = f"{count} rows"
    return _restrict_count(label, label, count, groups, rows, change_points)


def _restrict_count(
    argument: str | float,
    label: str,
    count: int,
    groups: list[FloatArray],
    rows: ModelData,
    change_points: Sequence[ChangePoint],
) -> MinSegment:
    """Require `count` of the sorted values of x of each of `groups` in every segment."""
    x_min, x_max = float(rows.x.min()), float(rows.x.max())
    segment_count, available_count = len(change_points) + 1, min(map(len, groups))
    if count * segment_count > available_count:
        holder = "the smallest group has" if len(groups) > 1 else "the data have"
        raise McpError(
            f"{segment_count} segments of {label} need {count * segment_count:,}, but {holder} "
            f"{available_count:,}."
        )
    if any(len(point.terms) > 1 for point in change_points):
        # The bounds of varying locations are lengths, so take one that always holds `count`.
        padded = (np.r_[x_min, x, x_max] for x in groups)
        length = max(float((x[count:] - x[:-count]).max()) for x in padded)
        return _restrict_length(argument, f"{label} (a length of {length:g})", length)
    (x,) = groups
    return MinSegment(
        argument,
        label,
        first_length=math.nextafter(x[count - 1], math.inf) - x_min,
        inner_length=float((x[count - 1 :] - x[: len(x) - count + 1]).min()),
        last_length=x_max - float(x[-count]),
        row_constraint=MinRowCountConstraint(x, count) if segment_count > 2 else None,
    )
