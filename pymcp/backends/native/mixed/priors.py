"""The traced log priors of the Metropolis coordinates, up to constants."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, pairwise

import numpy as np

from pymcp.backends.native.encoding.prior_tables import rewrite_as_gamma
from pymcp.backends.native.kernels.priors.distributions import DISTRIBUTION_CODES
from pymcp.backends.native.mixed.kernels.types import LOG_KERNEL, NORMAL_LOG_MASS
from pymcp.backends.native.mixed.tracing.elimination import Triangle, invert_matrix
from pymcp.backends.native.mixed.tracing.graph import Graph, Value, select_if_less
from pymcp.expressions.nodes import evaluate_expression
from pymcp.model.locations import build_mean_center
from pymcp.model.parameters import Distribution, GroupBlock, Parameter
from pymcp.model.spec import Model

# Of the trace of an inverse correlation matrix. Nearer to singular, rounding in the elimination
# can raise the likelihood far above its true value, and a chain would never leave.
_MAX_VARIANCE_INFLATION = 1e10


def is_infinite(value: Value) -> bool:
    return isinstance(value, float) and math.isinf(value)


def restrict_to_interval(log_density: Value, value: Value, lower: Value, upper: Value) -> Value:
    """Return `log_density` where `lower <= value <= upper`, else -inf."""
    if not is_infinite(lower):
        log_density = select_if_less(value, lower, -np.inf, log_density)
    if not is_infinite(upper):
        log_density = select_if_less(upper, value, -np.inf, log_density)
    return log_density


def trace_truncated_normal(
    graph: Graph, value: Value, mean: Value, sd: Value, lower: Value, upper: Value
) -> Value:
    """Return the renormalized log density."""
    log_normalizer = np.log(sd)
    if not (is_infinite(lower) and is_infinite(upper)):
        bounds = (bound if is_infinite(bound) else (bound - mean) / sd for bound in (lower, upper))
        log_normalizer = log_normalizer + graph.emit(NORMAL_LOG_MASS, *bounds)
    z = (value - mean) / sd
    return restrict_to_interval(-0.5 * z * z - log_normalizer, value, lower, upper)


def trace_scalar_log_prior(
    graph: Graph, parameter: Parameter, values: Mapping[str, Value]
) -> Value:
    assert isinstance(parameter.prior, Distribution)
    prior, value = rewrite_as_gamma(parameter.prior), values[parameter.name]
    *arguments, lower, upper = (evaluate_expression(part, values) for part in prior.expressions)
    if prior.name == "dunif":
        lower = arguments[0] if is_infinite(lower) else np.maximum(lower, arguments[0])
        upper = arguments[1] if is_infinite(upper) else np.minimum(upper, arguments[1])
        return restrict_to_interval(-np.log(upper - lower), value, lower, upper)
    if prior.name == "dnorm" and parameter.parents:
        return trace_truncated_normal(graph, value, arguments[0], arguments[1], lower, upper)
    # Eligibility leaves only priors whose normalizing constant has no parameters.
    arguments += [0.0] * (3 - len(arguments))
    kernel = graph.emit(LOG_KERNEL, value, *arguments, immediate=DISTRIBUTION_CODES[prior.name])
    return restrict_to_interval(kernel, value, lower, upper)


def trace_constraints(
    graph: Graph, model: Model, values: Mapping[str, Value], centers: Sequence[Value]
) -> Iterator[Value]:
    """Yield the log indicators of the constraints, and the Dirichlet terms."""
    x_min, x_max = map(float, model.x_range)
    expressions = (build_mean_center(model, point) for point in model.change_points)
    means = [x_min, *(evaluate_expression(item, values) for item in expressions), x_max]
    for constraint in model.constraints:
        is_per_lane = constraint.earlier > 0 and constraint.later < model.segment_count
        ends = [x_min, *centers] if is_per_lane else means
        length = ends[constraint.later] - ends[constraint.earlier]
        yield graph.sum_lanes(select_if_less(length, constraint.length, -np.inf, 0.0))
    if model.dirichlet != 1:
        yield from ((model.dirichlet - 1) * np.log(stop - start) for start, stop in pairwise(means))


def _invert_correlations(block: GroupBlock, values: Mapping[str, Value]) -> tuple[Triangle, Value]:
    size = len(block.sds)
    matrix: Triangle = [[float(i == j) for j in range(i + 1)] for i in range(size)]
    if block.correlation is not None:
        for (j, i), value in zip(
            combinations(range(size), 2), values[block.correlation], strict=True
        ):
            matrix[i][j] = value
    return invert_matrix(matrix)


def trace_lkj_log_prior(block: GroupBlock, values: Mapping[str, Value]) -> Value:
    inverse, log_determinant = _invert_correlations(block, values)
    log_density = (block.lkj_shape - 1) * log_determinant
    inflation = sum(row[-1] for row in inverse)
    return restrict_to_interval(log_density, inflation, -math.inf, _MAX_VARIANCE_INFLATION)


def invert_covariance(block: GroupBlock, values: Mapping[str, Value]) -> tuple[Triangle, Value]:
    """Return the precision matrix, and the log determinant of the covariance or NaN."""
    inverse, log_determinant = _invert_correlations(block, values)
    sds = [values[name] for name in block.sds]
    precision = [
        [entry / (sds[i] * sds[j]) for j, entry in enumerate(row)] for i, row in enumerate(inverse)
    ]
    return precision, log_determinant + 2.0 * sum(map(np.log, sds))
