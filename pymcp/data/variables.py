"""Evaluate a formula's variables on a frame, in the same way for fitted and for new data."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymcp.data import frames, text
from pymcp.data.comparisons import evaluate_comparison
from pymcp.data.levels import check_levels, format_level, read_levels
from pymcp.data.text_dates import DateOrder
from pymcp.data.time_axis import Axis
from pymcp.data.transforms import ARGUMENTS, Transform, fit_transform
from pymcp.errors import McpError, format_list, prefix_errors
from pymcp.expressions.nodes import OPERATORS
from pymcp.formula.term_algebra import BASES, ELEMENTWISE, find_column_nodes
from pymcp.limits import MAX_CELLS
from pymcp.syntax.ast import (
    Binary,
    Call,
    Comparison,
    Name,
    Negative,
    Node,
    Number,
    Sum,
    is_call,
)
from pymcp.typing import FloatArray, IntArray

# By function: its levels, which do not depend on the locale, and each date's index into them.
CALENDAR_FACTORS = {
    "month": ("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec", lambda dates: dates.month - 1),
    "weekday": ("Mon Tue Wed Thu Fri Sat Sun", lambda dates: dates.day_of_week),
}


class Part(NamedTuple):
    """One multiplicand of a model column: a variable, or one column of a basis or a factor."""

    variable: Node
    column_index: int | None = None
    is_level: bool = False


Column = tuple[Part, ...]  # multiplied together


class Factor(NamedTuple):
    """Each row's index into `labels`: the fitted levels, then any that only this frame has."""

    codes: IntArray
    labels: list[str]
    levels: list[Any]  # the fitted ones, as the data's own values


@dataclass
class EncodingState:
    """What is estimated from the fitted data and reused for new data.

    Attributes:
        levels: By column, or for `month()` and `weekday()` by call.
        date_orders: The order of day and month in each column of text dates.
        weight_scale: What `weights(w, scale = TRUE)` divides by.
        saved_format: The format of the file that the model is loaded from, if any.
    """

    axes: dict[str, Axis] = field(default_factory=dict)
    levels: dict[str | Node, list[Any]] = field(default_factory=dict)
    transforms: dict[Node, Transform] = field(default_factory=dict)
    date_orders: dict[str, DateOrder] = field(default_factory=dict)
    weight_scale: float | None = None
    pi_is_column: bool = False
    saved_format: int | None = None

    def copy(self) -> EncodingState:
        return replace(
            self,
            axes=dict(self.axes),
            levels=dict(self.levels),
            transforms=dict(self.transforms),
            date_orders=dict(self.date_orders),
        )


class VariableEvaluator:
    """Reads each column of `frame` once, and adds to `coding` whatever that lacks.

    Text that is read as numbers or dates is replaced by them in `frame`.
    """

    def __init__(self, frame: pd.DataFrame, coding: EncodingState) -> None:
        self.frame, self.coding = frame, coding
        self._series: dict[str, pd.Series] = {}
        self._numbers: dict[str, FloatArray] = {}
        self._factors: dict[str | Node, Factor] = {}
        self._values: dict[Node, FloatArray] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def get_series(self, column: str) -> pd.Series:
        if column not in self._series:
            self._series[column] = frames.get_column(self.frame, column)
            if column in self.coding.axes:
                self.parse_text(column)
        return self._series[column]

    def parse_text(self, column: str, allow_digit_dates: bool = False) -> pd.Series:
        """Convert `column` to numbers or dates if it holds text, and return it."""
        series = self.get_series(column)
        if column in self.coding.axes:
            allow_digit_dates = self.coding.axes[column].is_date
        fitted_order = self.coding.date_orders.get(column)
        parsed, order = text.parse_ordered_text(series, fitted_order, allow_digit_dates)
        if parsed is not series:
            self.frame[column], self._series[column] = parsed.array, parsed
        if order is not None:
            self.coding.date_orders[column] = order
        return parsed

    def get_axis(self, column: str) -> Axis:
        if column not in self.coding.axes:
            series = self.parse_text(column)
            with prefix_errors(f"Column '{column}'"):
                self.coding.axes[column] = Axis.from_column(series)
        return self.coding.axes[column]

    def find_axis(self, node: Node) -> Axis:
        """Return the axis of a bare column. Any other expression is a plain number."""
        is_column = isinstance(node, Name) and self.find_columns(node)
        return self.get_axis(self.find_columns(node)[0]) if is_column else Axis()

    def read_numbers(self, column: str) -> FloatArray:
        if column not in self._numbers:
            axis = self.get_axis(column)
            self._numbers[column] = frames.read_numbers(self.get_series(column), axis)
        return self._numbers[column]

    def read_codes(self, column: str) -> tuple[IntArray, list[str]]:
        """Return the `codes` and `labels` of a grouping column, as in `Factor`."""
        if column not in self._factors:
            self._factors[column] = self._encode_levels(column, self.get_series(column))
        return self._factors[column][:2]

    def find_columns(self, variable: Node) -> list[str]:
        names = (node.name for node in find_column_nodes(variable))
        return [name for name in names if name != "pi" or self.coding.pi_is_column]

    def get_factor_column(self, variable: Node) -> str | None:
        """Return the column whose values are the levels of `variable`, if there is one."""
        if isinstance(variable, Name) and self.find_columns(variable):
            is_factor = frames.is_factor_column(self.get_series(variable.name))
            return variable.name if is_factor else None
        return _get_column_argument(variable) if is_call(variable, "factor") else None

    def is_factor(self, variable: Node) -> bool:
        return is_call(variable, *CALENDAR_FACTORS) or self.get_factor_column(variable) is not None

    def read_factor(self, variable: Node) -> Factor:
        if variable in self._factors:
            return self._factors[variable]
        column = _get_column_argument(variable)
        if isinstance(variable, Call) and variable.function in CALENDAR_FACTORS:
            factor = self._encode_levels(variable, self._compute_calendar_factor(variable, column))
        else:
            is_new = column not in self.coding.levels and self.coding.saved_format is None
            if is_new and isinstance(variable, Name):
                text.check_text_is_factor(self.get_series(column))
            self.read_codes(column)
            factor = self._factors[column]
        if len(factor.labels) > len(factor.levels):
            frames.raise_for_invalid_rows(
                factor.codes >= len(factor.levels),
                self.get_series(column),
                f"Column '{column}' has a level that the model was not fitted to",
                f"The fitted levels are {format_list(factor.labels[: len(factor.levels)])}.",
            )
        self._factors[variable] = factor
        return factor

    def evaluate_part(self, part: Part) -> FloatArray:
        if part.is_level:
            return (self.read_factor(part.variable).codes == part.column_index).astype(float)
        values = self.evaluate(part.variable)
        return values if part.column_index is None else values[:, part.column_index]

    def evaluate_column(self, column: Column) -> FloatArray:
        values = self.evaluate_part(column[0])
        for part in column[1:]:
            values = values * self.evaluate_part(part)
        return np.ascontiguousarray(values)

    def evaluate(self, variable: Node) -> FloatArray:
        """Return a numeric variable: a vector, or rows by columns for a basis."""
        if variable not in self._values:
            self._check_date_columns(variable)
            with np.errstate(all="ignore"):
                is_basis = is_call(variable, *BASES)
                values = (self._apply_transform if is_basis else self._evaluate_node)(variable)
            self._values[variable] = self._require_finite(values, variable)
        return self._values[variable]

    def _encode_levels(self, key: str | Node, series: pd.Series) -> Factor:
        codes, levels = read_levels(series)
        labels = list(map(format_level, levels))
        fitted = self.coding.levels.setdefault(key, levels)
        if fitted is levels:
            if self.coding.saved_format is None:
                check_levels(series, codes, labels)
            return Factor(codes, labels, levels)
        indices = {format_level(level): index for index, level in enumerate(fitted)}
        check_levels(series, codes, labels, indices)
        codes = np.array([indices.setdefault(label, len(indices)) for label in labels])[codes]
        return Factor(codes, list(indices), fitted)

    def _compute_calendar_factor(self, call: Call, column: str) -> pd.Series:
        axis = self.get_axis(column)
        if not axis.is_date:
            raise call.create_error(
                f"{call.function}() requires a column of dates, but '{column}' holds "
                f"{axis.kind}s. For numbered months or days, write factor({column})."
            )
        names, compute_codes = CALENDAR_FACTORS[call.function]
        codes = compute_codes(axis.from_number(self.read_numbers(column)))
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names.split())))

    def _check_date_columns(self, variable: Node) -> None:
        """Each column counts days from its own first date, so arithmetic on two is invalid."""
        if isinstance(variable, Comparison):
            return
        if any(isinstance(node, Comparison) for node in variable.iter_nodes()):
            for child in variable.children:
                self._check_date_columns(child)
            return
        columns = dict.fromkeys(self.find_columns(variable))
        dates = [column for column in columns if len(columns) > 1 and self.get_axis(column).is_date]
        if len(dates) > 1:
            raise variable.create_error(
                "A term cannot combine two columns of dates. Put their difference in a column of "
                f"its own, as with data[{dates[0]!r}] - data[{dates[1]!r}], which counts in days."
            )

    def _require_finite(self, values: Any, node: Node) -> FloatArray:
        values = np.full(len(self), values) if np.ndim(values) == 0 else values
        if not np.isfinite(values).all():
            row_sums = values.reshape(len(self), -1).sum(axis=1)
            frames.raise_for_invalid_rows(
                ~np.isfinite(row_sums),
                pd.Series(row_sums, self.frame.index),
                f"{node.source} is not a finite number",
                "Drop such rows, or shift or rescale the column first.",
            )
        return values

    def _evaluate_node(self, node: Node) -> Any:
        match node:
            case Number():
                return node.value
            case Name():
                return self.read_numbers(node.name) if self.find_columns(node) else math.pi
            case Negative():
                return -self._evaluate_node(node.operand)
            case Sum():
                return sum(map(self._evaluate_node, node.addends))
            case Binary() if node.operator in OPERATORS:
                return OPERATORS[node.operator](*map(self._evaluate_node, node.children))
            case Comparison():
                return evaluate_comparison(self, node)
            case Call(function="I"):
                return self._evaluate_node(node.get_only_argument())
            case Call(function="scale"):
                return self._apply_transform(node)
            case Call() if node.function in ELEMENTWISE:
                return OPERATORS[node.function](self._evaluate_node(node.get_only_argument()))
        raise node.create_error("This expression does not give one number per row.")

    def _apply_transform(self, call: Any) -> FloatArray:
        argument = call.bind_arguments(*ARGUMENTS[call.function])["x"]
        values = self._require_finite(self._evaluate_node(argument), argument)
        if call not in self.coding.transforms:
            self.coding.transforms[call] = fit_transform(
                call, values, self.find_axis(argument), self._evaluate_constants
            )
        transform = self.coding.transforms[call]
        cached_column_count = sum(cached[0].size for cached in self._values.values())
        check_cell_count(len(self), cached_column_count + transform(values[:1]).size)
        return transform(values)

    def _evaluate_constants(self, node: Node) -> list[float]:
        values = list(map(self._evaluate_node, node.children if is_call(node, "c") else [node]))
        if any(np.ndim(value) or not math.isfinite(value) for value in values):
            raise node.create_error("Expected a number, or numbers as in c(10, 20).")
        return values


def _get_column_argument(variable: Node) -> str:
    column = variable.get_only_argument("column") if isinstance(variable, Call) else variable
    if not isinstance(column, Name):
        raise column.create_error("A factor takes the name of one column.")
    return column.name


def check_cell_count(row_count: int, column_count: int) -> None:
    if row_count * column_count > MAX_CELLS:
        raise McpError(
            f"{row_count:,} rows by {column_count:,} model columns exceeds the limit of "
            f"{MAX_CELLS:,} cells. Use fewer terms, or a group term such as (1|id) for a factor "
            "with many levels."
        )
