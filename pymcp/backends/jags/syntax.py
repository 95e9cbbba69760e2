"""The JAGS dialect, and the fragments that a model is assembled from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pymcp.backends.codegen.context import Dialect
from pymcp.model.draws import ParameterValues
from pymcp.typing import FloatArray

JAGS = Dialect(
    forbidden_pattern=r"[^A-Za-z0-9_]",
    first_index=1,
    power_operator="^",
    function_prefix="",
    function_names={},
    row_subscript="[i]",
    level_subscript="[g]",
    cell_subscript="[, g]",
    cell_axis="",
)
# JAGS silently merges calculations whose constant inputs differ by less than 4e-15. So precisions
# are written sd^-2, as 1 / sd^2 would confuse any two SDs below 1e-8, and no input may be tiny.
RESOLUTION = 1e-10

# Computes a stochastic node from the parameters, with draws on the last axis.
type NodeFunction = Callable[[ParameterValues], FloatArray]


@dataclass(frozen=True)
class Fragment:
    """Lines of a model, with the data that they read and the stochastic nodes that they define."""

    lines: Sequence[str] = ()
    data: Mapping[str, int | np.ndarray] = field(default_factory=dict)
    nodes: Mapping[str, NodeFunction] = field(default_factory=dict)


def join_fragments(fragments: Iterable[Fragment]) -> Fragment:
    parts = list(fragments)
    return Fragment(
        [line for part in parts for line in part.lines],
        {name: value for part in parts for name, value in part.data.items()},
        {name: function for part in parts for name, function in part.nodes.items()},
    )


def render_loop(counter: str, indices: str, lines: Iterable[str]) -> list[str]:
    return [f"for ({counter} in {indices}) {{", *(f"  {line}" for line in lines), "}"]
