"""Parameter values that a user gives by name: to `simulate`, as `inits` or as true values."""

import sys
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.data.levels import format_level
from pymcp.data.time_axis import Axis
from pymcp.errors import McpError, prefix_errors
from pymcp.model.parameters import Parameter
from pymcp.validation import check_name


def read_scalar_values(
    compiled: CompiledModel, inputs: Mapping[str, Any], parameters: Mapping[str, Parameter]
) -> dict[str, float]:
    """Return finite numbers by scalar name. A vector is given by level, or as `name[level]`."""
    owners = {name: p for p in parameters.values() for name in p.scalar_names}
    values = {}
    for name, value in inputs.items():
        if name in owners:
            values[name] = _convert_to_number(compiled.axis, owners[name], name, value)
            continue
        check_name("parameter", name, parameters)
        parameter = parameters[name]
        for label, element in _read_elements(parameter, value).items():
            scalar_name = f"{name}[{label}]"
            if scalar_name not in owners:
                check_name(f"level of {name}", label, parameter.labels or ())
            values[scalar_name] = _convert_to_number(compiled.axis, parameter, scalar_name, element)
    return values


def _read_elements(parameter: Parameter, value: Any) -> dict[str, Any]:
    labels = parameter.labels or ()
    if isinstance(value, Mapping | pd.Series):
        return {format_level(level): element for level, element in value.items()}
    if parameter.role == "correlation" and isinstance(value, Real):
        return dict.fromkeys(labels, value)
    raise McpError(
        f"{parameter.name} has a value for each level, so give it as a dict, such as "
        f"{{{labels[0]!r}: 0.5}}."
    )


def _convert_to_number(axis: Axis, parameter: Parameter, name: str, value: Any) -> float:
    """A number is on the scale of the draws. A change point's parameters also take times."""
    number = np.nan
    if isinstance(value, Real) and not isinstance(value, np.timedelta64):
        number = float(value) if abs(value) < sys.float_info.max else np.inf  # type: ignore[operator]
    elif parameter.change_point and axis.kind != "number" and pd.api.types.is_scalar(value):
        is_location = parameter.role == "change_point"
        with prefix_errors(name):
            number = axis.to_number(value) if is_location else axis.parse_duration(value)
    if not np.isfinite(number):
        raise McpError(f"{name} must be one finite number, not {value!r}.")
    return float(number)
