"""The thresholds of the diagnostics, and the `diagnostics` argument that changes them."""

from collections.abc import Mapping
from numbers import Real

import numpy as np

from pymcp.errors import McpError
from pymcp.validation import check_name

type Diagnostics = Mapping[str, float | None] | bool | None

DEFAULT_THRESHOLDS = {"rhat": 1.01, "ess_bulk": 400.0, "ess_tail": 400.0, "ar": 0.1, "ma": 0.1}


def read_thresholds(diagnostics: Diagnostics) -> dict[str, float]:
    thresholds = dict(DEFAULT_THRESHOLDS)
    if isinstance(diagnostics, bool | None):
        return thresholds
    if not isinstance(diagnostics, Mapping):
        raise McpError(
            f'diagnostics must be False or a dict such as {{"rhat": 1.05}}, not {diagnostics!r}.'
        )
    for name, value in diagnostics.items():
        check_name("diagnostic", name, DEFAULT_THRESHOLDS)
        if value is None:
            thresholds[name] = -np.inf if name.startswith("ess") else np.inf
        elif isinstance(value, Real) and float(value) >= (1 if name == "rhat" else 0):
            thresholds[name] = float(value)
        else:
            raise McpError(
                f"The threshold for {name} must be None or a number such as "
                f"{DEFAULT_THRESHOLDS[name]:g}, not {value!r}."
            )
    return thresholds
