"""The probability of a change, by interval of x."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pymcp.data.time_axis import Axis
from pymcp.errors import McpError
from pymcp.expressions.nodes import evaluate_expression
from pymcp.model.locations import build_mean_center
from pymcp.results.state import FitState
from pymcp.typing import FloatArray
from pymcp.validation import check_count

MAX_DEFAULT_BIN_COUNT = 1000
MAX_BIN_COUNT = 10**6


def compute_change_probability(
    state: FitState, bins: Any = None, *, prior: bool = False
) -> pd.DataFrame:
    """Return the probability that a change point lies in each interval of x.

    With groups or covariates, this is the population's change point at the mean of every column.

    Args:
        bins: The number of equal intervals, or their edges in x's own type. By default, the gaps
            between observed x, merged to at most 1,000.
        prior: Use prior draws.

    Returns:
        A row per interval, with `start`, `end` and `prob`. An interval includes its `end`, the
        first x of the later segment.

    Example:
        >>> fit.compute_change_probability().nlargest(3, "prob")
    """
    model, pooled = state.model, state.get_draws(prior).pooled
    if state.compiled.par_x is None:
        raise McpError("This model has no x for a change point to lie on. Name one with par_x=.")
    edges = build_bin_edges(model.rows.x, state.compiled.axis, bins)
    values = dict(zip(model.scalar_names, pooled.T, strict=True))
    counts, previous = np.zeros(len(edges) + 1), np.full(len(pooled), -1)
    for point in model.change_points:
        indices = np.searchsorted(
            edges, evaluate_expression(build_mean_center(model, point), values)
        )
        # Change points are ordered, so a draw's repeats in one interval are consecutive.
        counts += np.bincount(indices[indices != previous], minlength=len(counts))
        previous = indices
    return tabulate_bins(edges, counts[1:-1] / len(pooled), state.compiled.axis)


def build_bin_edges(x: FloatArray, axis: Axis, bins: Any) -> FloatArray:
    """Return the ascending edges that `bins` stands for, as numbers on the axis."""
    if bins is None:
        distinct = np.unique(x)
        edge_count = min(len(distinct), MAX_DEFAULT_BIN_COUNT + 1)
        return distinct[np.rint(np.linspace(0, len(distinct) - 1, edge_count)).astype(int)]
    if isinstance(bins, Real):
        return np.linspace(x.min(), x.max(), check_count("bins", bins, 1, MAX_BIN_COUNT) + 1)
    edges = np.atleast_1d(axis.to_number(bins))
    if len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise McpError(f"bins must be a count, or two or more ascending edges, not {bins!r}.")
    return edges


def tabulate_bins(edges: FloatArray, probabilities: FloatArray, axis: Axis) -> pd.DataFrame:
    ends = axis.to_own_type(edges)
    return pd.DataFrame({"start": ends[:-1], "end": ends[1:], "prob": probabilities})
