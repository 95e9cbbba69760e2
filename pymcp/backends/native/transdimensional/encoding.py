"""A `SegmentTemplate`'s rows as the arrays that the kernels read."""

import math
from dataclasses import dataclass

import numpy as np

from pymcp.backends.native.transdimensional.kernels.types import COUNT, GAUSSIAN, Series
from pymcp.backends.native.transdimensional.template import SegmentTemplate
from pymcp.families.links import LINKS
from pymcp.model.data import ModelData
from pymcp.typing import FloatArray, IntArray

_LAG_THRESHOLD = 0.1  # the default of ar()
_SCAN_WIDTHS = (2, 4, 8, 16, 32, 64)  # uniform proposals find longer segments


@dataclass(frozen=True, eq=False)
class EncodedSeries:
    """The rows that are sampled, in order.

    Attributes:
        centers: By response, what has been subtracted from the targets.
        noise_sds: By response, a robust estimate from successive differences.
    """

    series: Series
    rows: ModelData
    targets: FloatArray
    centers: FloatArray
    noise_sds: FloatArray


def encode_series(template: SegmentTemplate) -> EncodedSeries:
    model, is_gaussian = template.model, template.likelihood == GAUSSIAN
    rows = model.rows.take_rows(_order_rows(template))
    is_missing, trials = np.isnan(rows.responses), rows.get_addition("trials")
    threshold = model.arma.threshold if model.arma else _LAG_THRESHOLD
    lagged = model.family.transform_lagged(rows.responses, trials, threshold)
    link_responses = LINKS[model.links["mu"]].forward(lagged)
    targets = link_responses - template.compute_offset(rows)
    centers = np.nanmean(targets, axis=1)
    targets -= centers[:, None]
    noise_sds = np.array([_estimate_noise_sd(values[~np.isnan(values)]) for values in targets])
    targets[is_missing] = link_responses[is_missing] = 0.0
    # A missing Gaussian row has an imputed residual, and a missing count has no likelihood.
    frequencies = np.where(is_missing, float(is_gaussian), rows.get_addition("weights"))
    counts = np.nan_to_num(rows.responses)
    edges = np.unique(model.rows.x)
    edge_rows = np.searchsorted(rows.x, edges)
    distinct_counts, distinct_frequencies = np.zeros((2, len(counts), 0))
    if template.likelihood == COUNT:
        distinct_counts, distinct_frequencies = _tabulate_counts(counts, frequencies)
    scaled_edges = template.scale_x(edges)
    series = Series(
        likelihood=template.likelihood,
        edges=scaled_edges,
        edge_rows=edge_rows,
        columns=np.ascontiguousarray(template.build_columns(rows) * ~is_missing[:, None]),
        is_missing=np.ascontiguousarray(is_missing),
        precisions=np.ascontiguousarray(rows.get_addition("precision"), float),
        frequencies=np.ascontiguousarray(frequencies),
        cumulative_frequencies=np.ascontiguousarray(_accumulate_moments(frequencies)),
        counts=np.ascontiguousarray(counts),
        trials=np.ascontiguousarray(trials, float),
        link_responses=np.ascontiguousarray(link_responses),
        distinct_counts=distinct_counts,
        distinct_frequencies=distinct_frequencies,
        birth_cdf=_build_birth_cdf(targets / noise_sds[:, None], scaled_edges, edge_rows[1:]),
    )
    return EncodedSeries(series, rows, np.ascontiguousarray(targets), centers, noise_sds)


def _accumulate_moments(values: FloatArray) -> FloatArray:
    return np.cumulative_sum(values, axis=-1, include_initial=True)


def _order_rows(template: SegmentTemplate) -> IntArray:
    """Return the rows by x. Those with no response stay only if a stated lag needs them."""
    rows = template.model.rows
    order = np.argsort(rows.x)
    if (np.diff(rows.x[order]) == 0).any():
        # Ties get an arbitrary order that depends neither on the frame's nor on the responses.
        order = np.lexsort((*rows.additions.values(), *rows.columns, *rows.responses, rows.x))
        order = np.random.default_rng(0).permutation(order)
        order = order[np.argsort(rows.x[order], kind="stable")]
    return order if template.model.arma else order[~np.isnan(rows.responses).all(axis=0)[order]]


def _estimate_noise_sd(values: FloatArray) -> float:
    steps = np.abs(np.diff(values))
    return float(1.05 * np.median(steps) or math.sqrt(np.mean(steps**2) / 2) or 1.0)


def _tabulate_counts(counts: FloatArray, frequencies: FloatArray) -> tuple[FloatArray, FloatArray]:
    distinct, codes = np.unique(counts, return_inverse=True)
    totals = [np.bincount(c, f, len(distinct)) for c, f in zip(codes, frequencies, strict=True)]
    return np.tile(distinct, (len(counts), 1)), np.array(totals)


def _build_birth_cdf(standardized: FloatArray, edges: FloatArray, gap_rows: IntArray) -> FloatArray:
    """Mix uniform proposals with ones at large contrasts between adjacent windows of rows."""
    sums, row_count = _accumulate_moments(standardized), standardized.shape[1]
    widths = np.array(_SCAN_WIDTHS)[:, None]
    starts, stops = np.maximum(gap_rows - widths, 0), np.minimum(gap_rows + widths, row_count)
    left_counts, right_counts = gap_rows - starts, stops - gap_rows
    half_squares = np.zeros(starts.shape)
    for totals in sums:
        left, right = totals[gap_rows] - totals[starts], totals[stops] - totals[gap_rows]
        variances = np.maximum(left_counts * right_counts * (stops - starts), 1)
        half_squares += 0.5 * (right * left_counts - left * right_counts) ** 2 / variances
    # The cap keeps the largest changes from taking all proposals.
    scores = np.exp(np.minimum(half_squares, math.log(row_count)))
    informed = (scores / scores.sum(axis=1, keepdims=True)).mean(axis=0)
    return _accumulate_moments(0.5 * informed + 0.25 * np.diff(edges) + 0.25 / len(gap_rows))
