"""Prefix sums for a Gaussian model with abrupt change points, no groups and no lags.

Within a segment, each slot's column and the response are sums of *pieces*: a combination of data
columns, times a power of the distance from the segment's start or of an earlier segment's length.
So their cross-products follow from sums, over sorted x, of two combinations times a power of x.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pymcp.backends.native.encoding.coefficient_analysis import CoefficientAnalysis
from pymcp.backends.native.encoding.coefficients import list_nonzeros
from pymcp.backends.native.encoding.row_layout import RowLayout
from pymcp.backends.native.kernels import model_tables as tables
from pymcp.backends.native.kernels.records import ABSENT, create_record
from pymcp.model.spec import Model
from pymcp.typing import FloatArray, IntArray

# Past these sizes, working row by row is cheaper.
_MAX_SUM_COUNT, _MAX_PRODUCT_COUNT = 50_000_000, 500_000
_RESPONSE_COLUMN = -1

type _Combination = tuple[tuple[int, float], ...]  # data columns with their weights
type _Pair = tuple[_Combination, _Combination]

NO_PREFIX_SUMS = tables.PrefixSums(
    cumulative=np.zeros((0, 0)),
    rounding_errors=np.zeros((0, 0)),
    x_center=0.0,
    max_power=0,
    moment_ranges=np.zeros(0, tables.MOMENT_RANGE),
    products=np.zeros(0, tables.PRODUCT),
    moment_range_starts=np.zeros(0, np.int64),
    product_starts=np.zeros(0, np.int64),
    segment_blocks=np.zeros(0, np.int64),
)


class _Piece(NamedTuple):
    slot: int  # within the response, which itself comes after its last slot
    combination: _Combination
    weight: float
    power: int  # of the distance from this segment's start
    length_power: int  # an index into `Scratch.length_powers`, whose element 0 is 1


@dataclass(frozen=True, eq=False)
class _ResponseProducts:
    """By segment, the pairs of pieces whose product is not zero throughout."""

    columns: dict[_Combination, FloatArray]
    segments: list[list[tuple[_Piece, _Piece, _Pair]]]
    degrees: dict[_Pair, int]


def _build_pieces(
    segment: int, terms: list[dict], loadings: FloatArray, x_min: float, max_power: int
) -> list[_Piece]:
    """`loadings` is slots by terms. Its last row has what each term subtracts from the response."""
    weights: dict[tuple[int, int, int], dict[int, float]] = defaultdict(lambda: defaultdict(float))
    weights[len(loadings) - 1, segment, 0][_RESPONSE_COLUMN] = 1.0
    for term, term_loadings in zip(terms, loadings.T, strict=True):
        first, power = term["first_segment"], term["power"]
        if not first <= segment <= term["last_segment"]:
            continue
        # The first segment measures x from zero; here it is from min(x), like any other.
        for piece_power in range(power + 1) if first == 0 else [power]:
            factor = math.comb(power, piece_power) * x_min ** (power - piece_power)
            for slot, loading in list_nonzeros(term_loadings) if factor else ():
                key = slot, first if piece_power else segment, piece_power
                weights[key][term["column"]] += loading * factor
    pieces = []
    for (slot, source_segment, power), column_weights in weights.items():
        combination, weight = tuple(sorted(item for item in column_weights.items() if item[1])), 1.0
        if len(combination) == 1:
            combination, weight = ((combination[0][0], 1.0),), combination[0][1]
        if combination and source_segment == segment:
            pieces.append(_Piece(slot, combination, weight, power, 0))
        elif combination:
            pieces.append(_Piece(slot, combination, weight, 0, source_segment * max_power + power))
    return pieces


def _find_overlapping_pairs(columns: dict[_Combination, FloatArray]) -> set[_Pair]:
    """Return the pairs that are both nonzero in some row, as two levels of a factor never are."""
    combinations = sorted(columns)
    is_nonzero = np.array([columns[combination] != 0 for combination in combinations], np.float32)
    overlaps = np.argwhere(np.triu(is_nonzero @ is_nonzero.T)).tolist()
    return {(combinations[a], combinations[b]) for a, b in overlaps}


def _multiply_pieces(
    segments: list[list[_Piece]], data_columns: FloatArray, y: FloatArray
) -> _ResponseProducts:
    columns = {
        combination: sum(
            (
                weight * (y if c == _RESPONSE_COLUMN else data_columns[c])
                for c, weight in combination
            ),
            np.zeros(len(y)),
        )
        for combination in sorted({piece.combination for pieces in segments for piece in pieces})
    }
    overlapping, degrees = _find_overlapping_pairs(columns), dict[_Pair, int]()
    products = [
        [
            (a, b, pair)
            for a in pieces
            for b in pieces
            if a.slot >= b.slot
            and (pair := (min(a.combination, b.combination), max(a.combination, b.combination)))
            in overlapping
        ]
        for pieces in segments
    ]
    for a, b, pair in (product for segment in products for product in segment):
        degrees[pair] = max(degrees.get(pair, 0), a.power + b.power)
    return _ResponseProducts(columns, products, degrees)


def _accumulate_moments(
    products: _ResponseProducts,
    weights: FloatArray,
    distances: FloatArray,
    sums: FloatArray,
    errors: FloatArray,
) -> None:
    """Fill the columns of `sums`, and of `errors` unless it is empty, after their first row."""
    moment = 0
    for (first, second), degree in products.degrees.items():
        addends = weights * products.columns[first] * products.columns[second]
        for _ in range(degree + 1):
            rounded = np.cumsum(addends)
            error = np.cumsum(addends - np.diff(rounded, prepend=0.0))
            if len(errors):
                sums[1:, moment], errors[1:, moment] = rounded, error
            else:
                sums[1:, moment] = rounded + error
            addends *= distances
            moment += 1


def encode_prefix_sums(
    model: Model,
    layout: RowLayout,
    data: tables.Data,
    analysis: CoefficientAnalysis,
    slot_starts: IntArray,
    segment_blocks: IntArray,
) -> tables.PrefixSums | None:
    """Return the sums, or None if they would be too large. `data` has sigma factored out."""
    (x_min, x_max), responses = model.x_range, []
    mu_terms = data.terms[data.terms["predictor"] == tables.MU]
    max_power, x_center = int(mu_terms["power"].max(initial=0)), float(x_min + x_max) / 2
    for index, rows in enumerate(layout.response_slices):
        terms = mu_terms[mu_terms["response"] == index]
        is_offset, value_indices = terms["value_index"] == ABSENT, terms["value_index"]
        directions = analysis.directions[slot_starts[index] : slot_starts[index + 1], value_indices]
        loadings = np.vstack(
            [directions * ~is_offset, -np.where(is_offset, 1.0, analysis.center[value_indices])]
        )
        fields = [dict(zip(terms.dtype.names or (), term, strict=True)) for term in terms.tolist()]
        segments = [
            _build_pieces(k, fields, loadings, x_min, max_power) for k in range(model.segment_count)
        ]
        if sum(len(pieces) ** 2 for pieces in segments) > _MAX_PRODUCT_COUNT:
            return None
        responses.append(_multiply_pieces(segments, data.columns[:, rows], layout.y[rows]))
    moment_count = max(sum(own.degrees.values()) + len(own.degrees) for own in responses)
    shape = len(layout) + len(responses), moment_count + 1
    if math.prod(shape) > _MAX_SUM_COUNT:
        return None
    cumulative, errors = np.zeros(shape), np.zeros(shape if data.is_scale_modeled else (0, 0))
    moment_ranges, products = [], []
    for index, (own, rows) in enumerate(zip(responses, layout.response_slices, strict=True)):
        target = slice(rows.start + index, rows.stop + index + 1)
        _accumulate_moments(
            own, data.weights[rows], data.x[rows] - x_center, cumulative[target], errors[target]
        )
        cumulative[target][1:, -1] = np.cumsum(layout.weights[rows])
        offsets = accumulate((degree + 1 for degree in own.degrees.values()), initial=0)
        starts = dict(zip(own.degrees, offsets, strict=False))
        for segment in own.segments:
            degrees: dict[_Pair, int] = {}
            for a, b, pair in segment:
                degrees[pair] = max(degrees.get(pair, 0), a.power + b.power)
            moment_ranges.append(
                [
                    create_record(tables.MOMENT_RANGE, start=starts[pair], degree=degree)
                    for pair, degree in degrees.items()
                ]
            )
            products.append(
                [
                    create_record(
                        tables.PRODUCT,
                        row=a.slot,
                        column=b.slot,
                        moment=starts[pair] + a.power + b.power,
                        first_factor=a.length_power,
                        second_factor=b.length_power,
                        weight=a.weight * b.weight,
                    )
                    for a, b, pair in segment
                ]
            )
    return tables.PrefixSums(
        cumulative=cumulative,
        rounding_errors=errors,
        x_center=x_center,
        max_power=max_power,
        moment_ranges=np.array(
            [item for own in moment_ranges for item in own], tables.MOMENT_RANGE
        ),
        products=np.array([item for own in products for item in own], tables.PRODUCT),
        moment_range_starts=np.cumsum([0, *map(len, moment_ranges)]),
        product_starts=np.cumsum([0, *map(len, products)]),
        segment_blocks=segment_blocks,
    )
