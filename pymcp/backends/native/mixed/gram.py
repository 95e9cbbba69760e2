"""The weighted cross-products of the design columns and the residual, by lane."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from pymcp.backends.native.mixed.coefficients import Addend
from pymcp.backends.native.mixed.eligibility import find_sigma_patterns
from pymcp.backends.native.mixed.layout import Layout
from pymcp.backends.native.mixed.moments import MomentTable
from pymcp.backends.native.mixed.polynomials import ONE, Monomial, Polynomial, multiply_monomials
from pymcp.backends.native.mixed.tracing.elimination import Triangle
from pymcp.backends.native.mixed.tracing.graph import Graph, Value
from pymcp.expressions.nodes import evaluate_expression
from pymcp.model.terms import Offset, Term, merge_adjacent_terms
from pymcp.model.transitions import X, build_basis, refer_to_ramp, refer_to_step
from pymcp.typing import FloatArray

type MomentFunction = Callable[[Monomial], Value]


class Gram(NamedTuple):
    """The log-likelihood of a lane is `-residual_squares / (2 * variance) - log_scale`.

    Attributes:
        matrix: Over the columns, then the residual at zero coefficients.
    """

    matrix: Triangle
    variance: Value
    log_scale: Value


class _SigmaCell(NamedTuple):
    """The rows with one sigma: those of `pattern` in the range from `start` to `stop`."""

    pattern: Polynomial
    start: Monomial
    stop: Monomial | None
    log_sigma: Value


def _build_step(k: int) -> Monomial:
    return Monomial(((k, 0),) if k else ())


def _sum_product(polynomial: Polynomial, other: Monomial, trace_moment: MomentFunction) -> Value:
    """Return each lane's sum of `polynomial * other`."""
    total = 0.0
    # Monomials without steps come first, because their partial sum is often loop invariant.
    for key in sorted(polynomial.coefficients):
        total = total + polynomial.coefficients[key] * trace_moment(multiply_monomials(key, other))
    return total


def _sum_cell(
    cell: _SigmaCell, weight: Polynomial, monomial: Monomial, trace_moment: MomentFunction
) -> Value:
    """Subtract before weighting by sigma, so that an empty segment contributes exactly zero."""
    weight = weight * cell.pattern
    total = _sum_product(weight, multiply_monomials(monomial, cell.start), trace_moment)
    if cell.stop is None:
        return total
    return total - _sum_product(weight, multiply_monomials(monomial, cell.stop), trace_moment)


def _weight_moments(
    trace_moment: MomentFunction, cells: list[_SigmaCell], weight: Polynomial, reference: Value
) -> MomentFunction:
    """Weight each row by `weight`, and by its precision relative to the log sigma `reference`."""
    factors = [
        1.0 if cell.log_sigma is reference else np.exp(2.0 * (reference - cell.log_sigma))
        for cell in cells
    ]
    return cache(
        lambda monomial: sum(
            factor * _sum_cell(cell, weight, monomial, trace_moment)
            for cell, factor in zip(cells, factors, strict=True)
        )
    )


def _trace_cross_products(columns: list[Polynomial], trace_moment: MomentFunction) -> Triangle:
    @cache
    def project_column(index: int, monomial: Monomial) -> Value:
        return _sum_product(columns[index], monomial, trace_moment)

    def trace_entry(*indices: int) -> Value:
        shorter, longer = sorted(indices, key=lambda index: len(columns[index].coefficients))
        return _sum_product(columns[shorter], ONE, lambda key: project_column(longer, key))

    return [[trace_entry(i, j) for j in range(i + 1)] for i in range(len(columns))]


class GramTracer:
    """Holds the data as polynomials, and traces the `Gram` at any parameter values."""

    def __init__(self, layout: Layout, graph: Graph, inverse_temperature: Value) -> None:
        self._layout, self._inverse_temperature = layout, inverse_temperature
        self.table = table = MomentTable(layout, graph)
        model, rows = layout.model, layout.model.rows
        self._polynomials: dict[int, tuple[FloatArray, Polynomial]] = {}
        self._x = table.register_column(rows.x, float(np.mean(model.x_range)))
        self._sigma_columns, self._sigma_patterns, codes = find_sigma_patterns(model)
        self._pattern_indicators = [
            table.register_column(1.0 * (codes == code))
            for code in range(len(self._sigma_patterns))
        ]
        self._responses, self._weights, self._precisions = [], [], []
        for values in model.family.transform(rows.responses):
            weights, mean = rows.get_addition("weights") * ~np.isnan(values), np.nanmean(values)
            self._responses.append(table.register_column(np.nan_to_num(values, nan=mean), mean))
            self._weights.append(table.register_column(weights))
            self._precisions.append(table.register_column(weights * rows.get_addition("precision")))

    def _convert_column(self, values: FloatArray) -> Polynomial:
        if id(values) not in self._polynomials:
            is_far_from_zero = values.min() > 0 or values.max() < 0
            polynomial = self.table.register_column(values, is_far_from_zero * values.mean())
            self._polynomials[id(values)] = values, polynomial
        return self._polynomials[id(values)][1]

    def _create_basis_function(
        self, locations: Sequence[Value]
    ) -> Callable[[Term | Offset, FloatArray | None], Polynomial]:
        primitives, segment_count = {X.name: self._x}, self._layout.model.segment_count
        for k, location in enumerate(locations, 1):
            step = primitives[refer_to_step(k).name] = Polynomial({_build_step(k): 1.0})
            primitives[refer_to_ramp(k).name] = step * (self._x - location)

        def trace_basis(term: Term | Offset, values: FloatArray | None) -> Polynomial:
            basis = Polynomial({}) + evaluate_expression(
                build_basis(term, segment_count), primitives
            )
            return basis if values is None else basis * self._convert_column(values)

        return trace_basis

    def _list_sigma_cells(self, index: int, values: Mapping[str, Value]) -> list[_SigmaCell]:
        model = self._layout.model
        response = model.responses[index]
        terms = merge_adjacent_terms(term for term in response.terms if term.dpar == "sigma")
        if not model.dpars["sigma"].is_modeled:
            log_sigma = np.log(values[terms[0].parameter])
            return [_SigmaCell(self._pattern_indicators[0], ONE, None, log_sigma)]
        cells: list[_SigmaCell] = []
        for indicator, row in zip(self._pattern_indicators, self._sigma_patterns, strict=True):
            column_values = {None: 1.0} | dict(zip(self._sigma_columns, row.tolist(), strict=True))
            for k in range(1, model.segment_count + 1):
                log_sigma = sum(
                    values[term.parameter] * column_values[term.column]
                    for term in terms
                    if term.first_segment <= k <= term.last_segment
                )
                if response.sigma_floor:
                    log_sigma = np.maximum(log_sigma, np.log(response.sigma_floor))
                stop = _build_step(k) if k < model.segment_count else None
                if k > 1 and cells[-1].log_sigma is log_sigma:
                    cells[-1] = cells[-1]._replace(stop=stop)
                else:
                    cells.append(_SigmaCell(indicator, _build_step(k - 1), stop, log_sigma))
        return cells

    def _trace_columns(
        self,
        index: int,
        values: Mapping[str, Value],
        locations: Sequence[Value],
        dense_values: Sequence[Value] | None,
    ) -> list[Polynomial]:
        """Return the columns and the residual of one response, as innovations if it has lags."""
        layout, model = self._layout, self._layout.model
        trace_basis = self._create_basis_function(locations)

        def sum_addends(addends: list[Addend]) -> Polynomial:
            own = (addend for addend in addends if addend.response_index == index)
            return sum((trace_basis(a.term, a.values) * a.weight for a in own), Polynomial({}))

        columns = [sum_addends(column.addends) for column in layout.columns]
        residual = self._responses[index]
        for name, addends in layout.linear_model.addends.items():
            if name is None or name in values:
                residual -= sum_addends(addends) * (1.0 if name is None else values[name])
        if dense_values is not None:
            for column, value in zip(columns[layout.local_count :], dense_values, strict=True):
                residual -= column * value
            del columns[layout.local_count :]
        columns = innovations = [*columns, residual]
        for term in merge_adjacent_terms(model.responses[index].terms):
            if lag := model.dpars[term.dpar].lag:
                data = None if term.column is None else model.rows.columns[term.column]
                weight = trace_basis(term, data) * values[term.parameter]
                pairs = zip(innovations, columns, strict=True)
                innovations = [total - column.apply_lag(lag) * weight for total, column in pairs]
        return innovations

    def _trace_reference_log_sigma(self, values: Mapping[str, Value]) -> Value:
        """Relative to a constant sigma, the cross-products do not involve it."""
        first_cell, *other_cells = self._list_sigma_cells(0, values)
        return 0.0 if other_cells else first_cell.log_sigma

    def trace_variance(self, values: Mapping[str, Value]) -> Value:
        return np.exp(2.0 * self._trace_reference_log_sigma(values)) / self._inverse_temperature

    def trace_gram(
        self,
        values: Mapping[str, Value],
        locations: Sequence[Value],
        dense_values: Sequence[Value] | None = None,
    ) -> Gram:
        """With `dense_values`, the dense columns are part of the residual."""
        trace_moment = cache(lambda monomial: self.table.trace_moment(monomial, locations))
        reference, matrices, log_scale = self._trace_reference_log_sigma(values), [], 0.0
        for index, (weight, precision) in enumerate(
            zip(self._weights, self._precisions, strict=True)
        ):
            cells = self._list_sigma_cells(index, values)
            columns = self._trace_columns(index, values, locations, dense_values)
            trace_weighted_moment = _weight_moments(trace_moment, cells, precision, reference)
            matrices.append(_trace_cross_products(columns, trace_weighted_moment))
            for cell in cells:
                total_weight = _sum_cell(cell, weight, ONE, trace_moment)
                log_scale = log_scale + cell.log_sigma * self._inverse_temperature * total_weight
        matrix = [
            [sum(entries, 0.0) for entries in zip(*rows, strict=True)]
            for rows in zip(*matrices, strict=True)
        ]
        return Gram(matrix, self.trace_variance(values), log_scale)
