"""Sums of monomials over the rows of each lane, at no cost per row."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from pymcp.backends.native.mixed.kernels.types import GATHER, SEARCH
from pymcp.backends.native.mixed.layout import Layout
from pymcp.backends.native.mixed.polynomials import ONE, Monomial, Pairs, Polynomial
from pymcp.backends.native.mixed.tracing.graph import Graph, Value, compress_constant
from pymcp.typing import FloatArray


class MomentTable:
    """Suffix sums within lanes, added as tracing needs them.

    Rows are sorted by lane and x. Zero padding follows each lane, so that a lag or a search never
    reaches another lane.
    """

    def __init__(self, layout: Layout, graph: Graph) -> None:
        model, self._lanes, self._graph = layout.model, layout.lanes, graph
        self._padding = 1 + (model.arma.ar_order if model.arma else 0)
        self._lane_sizes = np.bincount(layout.lanes) + self._padding
        self.lane_starts = np.r_[0, np.cumsum(self._lane_sizes)]
        self._order = np.lexsort((model.rows.x, layout.lanes))
        self._positions = np.arange(len(model.rows)) + self._padding * layout.lanes[self._order]
        self._first_rows = self._order[
            self.lane_starts[:-1] - self._padding * np.arange(layout.lane_count)
        ]
        self.sorted_x = self._pad_column(model.rows.x)
        self._row_indicator = self._pad_column(np.ones(len(model.rows)))
        self._columns: list[FloatArray] = []
        self._polynomials: dict[bytes, Polynomial] = {}
        self._suffix_sums: dict[Pairs, FloatArray] = {}
        self._gathered_columns: dict[Pairs, int] = {}

    def _pad_column(self, values: FloatArray) -> FloatArray:
        padded = np.zeros(self.lane_starts[-1])
        padded[self._positions] = values[self._order]
        return padded

    def get_lane_values(self, values: FloatArray) -> Value:
        """Return the value of each lane's first row."""
        return compress_constant(values[self._first_rows])

    def register_column(self, values: FloatArray, center: float = 0.0) -> Polynomial:
        """Return a data column as a polynomial. Sums are taken of `values - center`."""
        lane_values = values[self._first_rows]
        if np.array_equal(values, lane_values[self._lanes]):
            return Polynomial({ONE: lane_values})
        if (key := (values - center).tobytes()) not in self._polynomials:
            self._polynomials[key] = Polynomial({Monomial((), ((len(self._columns), 0),)): 1.0})
            self._columns.append(self._pad_column(values - center))
        return self._polynomials[key] + center

    def _compute_suffix_sums(self, factors: Pairs) -> FloatArray:
        if factors not in self._suffix_sums:
            product = self._row_indicator
            for column, lag in factors:
                product = product * (
                    np.roll(self._columns[column], lag) if lag else self._columns[column]
                )
            totals = np.cumsum(product[::-1], dtype=np.longdouble)[::-1]
            later_lanes = np.repeat(totals[self.lane_starts[1:] - 1], self._lane_sizes)
            self._suffix_sums[factors] = (totals - later_lanes).astype(float)
        return self._suffix_sums[factors]

    def trace_moment(self, monomial: Monomial, locations: Sequence[Value]) -> Value:
        """Return each lane's sum of `monomial`, with the change points at `locations`."""
        graph, sums = self._graph, self._compute_suffix_sums(monomial.factors)
        if not sums.any():
            return 0.0
        lane_starts = self.lane_starts[:-1]
        if all(k == 0 for k, _ in monomial.steps):
            return compress_constant(sums[lane_starts + sum(lag for _, lag in monomial.steps)])
        first_indices: list[Value] = [
            graph.emit(SEARCH, locations[k - 1], immediate=self._padding, is_vector=True) + lag
            if k
            else 1.0 * lane_starts + lag
            for k, lag in monomial.steps
        ]
        column = self._gathered_columns.setdefault(monomial.factors, len(self._gathered_columns))
        return graph.emit(GATHER, reduce(np.maximum, first_indices), immediate=column)

    def stack_suffix_sums(self) -> FloatArray:
        """Return the array that the traced `GATHER` instructions read."""
        table = np.empty((len(self.sorted_x), len(self._gathered_columns)))
        for factors, column in self._gathered_columns.items():
            table[:, column] = self._suffix_sums[factors]
        return table
