"""The likelihood with the columns' parameters integrated out, and their conditional draws."""

from collections.abc import Mapping, Sequence

import numpy as np

from pymcp.backends.native.mixed.gram import Gram
from pymcp.backends.native.mixed.kernels.types import DRAW_NORMAL
from pymcp.backends.native.mixed.layout import Layout
from pymcp.backends.native.mixed.priors import invert_covariance
from pymcp.backends.native.mixed.tracing.elimination import (
    Triangle,
    compute_conditional_mean,
    compute_log_determinant,
    eliminate_leading,
)
from pymcp.backends.native.mixed.tracing.graph import Graph, Value


class ColumnPrior:
    """The normal prior of the columns' parameters, up to a constant in `precisions`."""

    def __init__(
        self, layout: Layout, values: Mapping[str, Value], precisions: Sequence[Value]
    ) -> None:
        self._layout, self._log_determinant = layout, 0.0
        self._precisions = {(i, i): precision for i, precision in enumerate(precisions)}
        for block, copies in layout.block_columns:
            inverse, log_determinant = invert_covariance(block, values)
            self._log_determinant += len(layout.model.levels[block.group_col]) * log_determinant
            for indices in copies:
                for i, row in zip(indices, inverse, strict=True):
                    self._precisions |= {(i, j): row[j - indices[0]] for j in indices if j <= i}

    def add_precisions(self, matrix: Triangle, start: int, factor: Value) -> Triangle:
        """Add `factor` times the precision matrix to a diagonal block from column `start`."""
        precisions = self._precisions
        return [
            [entry + factor * precisions.get((i, j), 0.0) for j, entry in enumerate(row, start)]
            for i, row in enumerate(matrix, start)
        ]

    def trace_dense_exponent(self, dense_values: Sequence[Value]) -> Value:
        start = self._layout.local_count
        return sum(
            (-0.5 if i == j else -1.0)
            * precision
            * dense_values[i - start]
            * dense_values[j - start]
            for (i, j), precision in self._precisions.items()
            if i >= start
        )

    def trace_log_normalizer(self, variance: Value, dense_count: int) -> Value:
        """Also undo the factor `variance` in the pivots of the local and `dense_count` columns."""
        dimension = self._layout.local_count * self._layout.lane_count + dense_count
        return 0.5 * dimension * np.log(variance) - 0.5 * self._log_determinant


class NormalEquations:
    """The conditional posterior of the columns' parameters, with the local ones eliminated.

    All entries are multiplied by `gram.variance`.
    """

    def __init__(self, layout: Layout, gram: Gram, prior: ColumnPrior) -> None:
        self._gram, self._prior, self._local_count = gram, prior, layout.local_count
        matrix = prior.add_precisions(gram.matrix[: layout.local_count], 0, gram.variance)
        self._local = eliminate_leading(matrix + gram.matrix[len(matrix) :], len(matrix))

    def _trace_lane_log_factor(self) -> Value:
        return -0.5 * compute_log_determinant(self._local, self._local_count) - self._gram.log_scale

    def trace_lane_log_likelihood(self) -> Value:
        """Return the terms that differ by lane, for a `Gram` without dense columns."""
        return self._trace_lane_log_factor() + self._local[-1][-1] * (-0.5 / self._gram.variance)

    def eliminate_dense(self, graph: Graph) -> Triangle:
        start = self._local_count
        sums = [[graph.sum_lanes(entry) for entry in row[start:]] for row in self._local[start:]]
        matrix = self._prior.add_precisions(sums, start, self._gram.variance)
        return eliminate_leading(matrix, len(matrix) - 1)

    def trace_log_likelihood(self, graph: Graph, dense: Triangle) -> Value:
        """Return the marginal log-likelihood. `dense` is the result of `eliminate_dense`."""
        variance, dense_count = self._gram.variance, len(dense) - 1
        deviance = dense[-1][-1] / variance + compute_log_determinant(dense, dense_count)
        log_normalizer = self._prior.trace_log_normalizer(variance, dense_count)
        return graph.sum_lanes(self._trace_lane_log_factor()) + log_normalizer - 0.5 * deviance

    def trace_draws(self, graph: Graph, dense: Triangle) -> list[Value]:
        """Return a joint draw of every column's parameters, by back substitution."""
        draws: list[Value] = []
        stages = (dense, len(dense) - 1, False), (self._local, self._local_count, True)
        for matrix, count, is_vector in stages:
            for k in reversed(range(count)):
                sd = np.sqrt(self._gram.variance / matrix[k][k])
                noise = sd * graph.emit_draw(DRAW_NORMAL, is_vector)
                draws.insert(0, compute_conditional_mean(matrix, k, draws) + noise)
        return draws
