"""Convert the arithmetic of a prior or a hypothesis to an expression in parameters."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from pymcp.data.frames import get_column, read_numbers
from pymcp.data.text import parse_text
from pymcp.data.time_axis import Axis
from pymcp.distributions.registry import DISTRIBUTIONS, JOINT_DISTRIBUTIONS
from pymcp.errors import McpError, format_list, format_unknown_name
from pymcp.expressions.analysis import apply_operator, build_sum, compute_depth
from pymcp.expressions.nodes import OPERATORS, Expression, Reference
from pymcp.formula.centering import compute_sample_sd
from pymcp.formula.term_algebra import ELEMENTWISE
from pymcp.limits import MAX_NESTING
from pymcp.model.parameters import Parameter
from pymcp.priors.defaults import compute_mad
from pymcp.syntax.ast import Binary, Call, Name, Negative, Node, Number, Sum, Text
from pymcp.typing import FloatArray

STATISTICS: dict[str, Callable[[FloatArray], Any]] = {
    "min": np.min,
    "max": np.max,
    "mean": np.mean,
    "median": np.median,
    "sd": compute_sample_sd,
    "mad": compute_mad,
}
_CONSTANTS = {"pi": math.pi, "Inf": math.inf}


@dataclass(frozen=True, eq=False)
class Resolver:
    """The names that an expression can use.

    Attributes:
        par_x: The column that `x` stands for in a statistic, unless `frame` has a column "x".
        response_col: Likewise for `y`.
        element_names: The scalars such as `cp_1_id[Jane]`, where they are allowed.
    """

    parameters: Mapping[str, Parameter]
    frame: pd.DataFrame
    axis: Axis
    par_x: str | None
    response_col: str
    element_names: Collection[str] = ()

    def resolve_expression(self, node: Node) -> Expression:
        value = self._resolve_defined(node)
        if compute_depth(value) > 2 * MAX_NESTING:
            raise node.create_error(
                f"This has more than {2 * MAX_NESTING} nested operations, the limit."
            )
        return value

    def format_unknown_parameter(self, name: object) -> str:
        if isinstance(name, str) and (current_name := self._translate_legacy_name(name)):
            return f"'{name}' is mcp 0.3's spelling. Write {current_name}."
        is_element = "[" in str(name) and self.element_names
        choices = self.element_names if is_element else self.parameters
        return format_unknown_name("parameter", name, choices)

    def _resolve_defined(self, node: Node) -> Expression:
        value = self._resolve_node(node)
        if isinstance(value, float) and math.isnan(value):
            raise node.create_error("This is not a number.")
        return value

    def _resolve_finite(self, node: Node) -> Expression:
        value = self._resolve_defined(node)
        if value in (-math.inf, math.inf):
            raise node.create_error("This is infinite, so it cannot be used in arithmetic.")
        return value

    def _resolve_node(self, node: Node) -> Expression:
        match node:
            case Number():
                return node.value
            case Name():
                return self._resolve_name(node)
            case Text():
                try:
                    return float(self.axis.parse_quantity(node.value))
                except McpError as error:
                    raise node.create_error(str(error)) from None
            case Negative():
                return apply_operator("negate", self._resolve_defined(node.operand))
            case Sum(addends=(first, *rest)):
                if self.axis.is_date and re.fullmatch(r"\d{4}-\d\d-\d\d", node.source):
                    raise node.create_error(f"A date needs quotes: '{node.source}'.")
                signed = [("-", n.operand) if isinstance(n, Negative) else ("+", n) for n in rest]
                start = self._resolve_finite(first)
                return build_sum(start, [(sign, self._resolve_finite(n)) for sign, n in signed])
            case Binary() if node.operator in OPERATORS:
                right = self._resolve_finite(node.right)
                if node.operator == "/" and right == 0:
                    raise node.create_error("This divides by zero.")
                return apply_operator(node.operator, self._resolve_finite(node.left), right)
            case Call():
                return self._resolve_call(node)
        raise node.create_error(
            "Only numbers, parameters, functions and + - * / ^ can be used here."
        )

    def _resolve_name(self, node: Name) -> Expression:
        name = node.name
        parameter = self.parameters.get(name)
        if name in self.element_names or (parameter and parameter.labels is None):
            return Reference(name)
        if parameter and self.element_names:
            example = parameter.scalar_names[0]
            raise node.create_error(f"'{name}' is a vector. Select an element: {example}.")
        if parameter:
            raise node.create_error(f"'{name}' is a vector, and a prior can only use scalars.")
        if name in _CONSTANTS:
            return _CONSTANTS[name]
        if name in self.frame.columns:
            raise node.create_error(
                f"'{name}' is a column, not a parameter. Use a statistic such as "
                f"mean({node.source}), or one of {format_list(self.parameters)}."
            )
        raise node.create_error(self.format_unknown_parameter(name))

    def _resolve_call(self, call: Call) -> Expression:
        function = call.function
        if function in ELEMENTWISE:
            return _apply_function(function, self._resolve_finite(call.get_only_argument()))
        if function in ("min", "max") and len(call.arguments) > 1:
            operands = map(self._resolve_finite, call.arguments)
            return reduce(partial(apply_operator, function), operands)
        if function in STATISTICS:
            values = self._read_values(call.get_only_argument("column"), function)
            return float(STATISTICS[function](values))
        if function in ("n_cp", "n_segments"):
            call.bind_arguments(required_count=0)
            count = sum(parameter.role == "change_point" for parameter in self.parameters.values())
            return float(count + (function == "n_segments"))
        distributions = (*DISTRIBUTIONS, *JOINT_DISTRIBUTIONS)
        if function in distributions:
            raise call.create_error(
                "A distribution can only be a whole prior, not a part of arithmetic."
            )
        choices = (*distributions, *ELEMENTWISE, *STATISTICS, "n_cp", "n_segments")
        raise call.create_error(format_unknown_name("distribution or function", function, choices))

    def _read_values(self, node: Node, statistic: str) -> FloatArray:
        """Return the non-missing values of a column, or of a function such as `log(dose)`."""
        if isinstance(node, Call) and node.function in ELEMENTWISE:
            values = self._read_values(node.get_only_argument(), statistic)
            with np.errstate(all="ignore"):
                values = OPERATORS[node.function](values)
            if not np.isfinite(values).all():
                raise node.create_error("This is not a finite number in every row.")
            return values
        is_column = isinstance(node, Name) and node.name in self.frame.columns
        if not isinstance(node, Name) or (node.name in self.parameters and not is_column):
            raise node.create_error(f"{statistic}() takes the name of a column.")
        # The aliases are those of the rules in `prior_summary`.
        aliases = {} if is_column else {"x": self.par_x or "x", "y": self.response_col}
        name = aliases.get(node.name, node.name)
        series = parse_text(get_column(self.frame, name))
        axis = Axis.from_column(series)
        if (axis.is_date and self.axis.is_date) or (node.name == "x" and not is_column):
            axis = self.axis  # on the scale of the change points, as quoted dates are
        values = read_numbers(series, axis, allow_missing=True)
        if np.isnan(values).all():
            raise node.create_error(f"Column '{name}' has no values.")
        return values[~np.isnan(values)]

    def _translate_legacy_name(self, name: str) -> str | None:
        """Return the replacement for a name of mcp 0.3, or None if it is not one."""
        if match := re.fullmatch(r"(MIN|MAX|MEAN|SD)([XY])", name):
            column = (self.par_x or "x") if match[2] == "X" else self.response_col
            return f"{match[1].lower()}({column})"
        if match := re.fullmatch(r"int_(\d+)", name):
            return f"Intercept_{match[1]}"
        if match := re.fullmatch(r"(.+)_(\d+)_E(\d+)", name):
            return f"{match[1]}E{match[3]}_{match[2]}"
        if (match := re.fullmatch(r"sigma_(\d+)", name)) and "sigma_1" not in self.parameters:
            renamed = f"sigma_Intercept_{match[1]}"
            return f"{renamed}, which is on the log scale" if renamed in self.parameters else None
        if re.fullmatch(r"cp_\d+_sd", name):
            sds = (p.name for p in self.parameters.values() if p.role == "group_sd")
            return next((sd for sd in sds if sd.startswith(name[:-2])), None)
        return "n_cp()" if name == "N_CP" else None


def _apply_function(function: str, operand: Expression) -> Expression:
    """Apply an elementwise function with the operators that every backend has."""
    if function == "log1p" and not isinstance(operand, float):
        return apply_operator("log", apply_operator("+", 1.0, operand))
    if function == "log10" and not isinstance(operand, float):
        return apply_operator("/", apply_operator("log", operand), math.log(10))
    return apply_operator(function, operand)
