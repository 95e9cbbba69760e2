"""Fitted values and predictions from draws with different numbers of segments."""

from collections.abc import Iterator

import numpy as np

from pymcp.backends.native.transdimensional.sampling import SamplerResult
from pymcp.backends.native.transdimensional.template import SegmentTemplate
from pymcp.families.additions import build_arguments
from pymcp.families.links import LINKS
from pymcp.families.registry import FAMILIES
from pymcp.model.data import ModelData
from pymcp.selection.enumerated import HEAVY_TAILED_FAMILIES
from pymcp.selection.posterior import RowQuery, select_draw_indices
from pymcp.typing import FloatArray, IntArray

_CHUNK_CELL_COUNT = 2**17
_PLAIN_TAIL = 1e12  # a nu or shape at which the family is Gaussian or Poisson, for drawing
_MAX_MEAN = 1e300
_MIN_INNOVATION_FRACTION = 1e-12


class CurveEvaluator:
    """Evaluates rows in chunks along x. Its arrays are rows by draws."""

    def __init__(self, template: SegmentTemplate, result: SamplerResult, query: RowQuery) -> None:
        self._template, self._result, self._query = template, result, query
        self._draws = result.draws
        self._draw_indices = select_draw_indices(len(result.draws.segment_counts), query.draw_count)

    def iterate_chunks(
        self, rows: ModelData, rng: np.random.Generator
    ) -> Iterator[tuple[IntArray, FloatArray]]:
        order, draw_count = np.argsort(rows.x, kind="stable"), len(self._draw_indices)
        first_rows, owners = self._list_boundaries(self._template.scale_x(rows.x[order]))
        current = self._draws.first_segments[self._draw_indices]
        chunk_size = max(_CHUNK_CELL_COUNT // draw_count, 1)
        for start in range(0, len(rows), chunk_size):
            indices = order[start : start + chunk_size]
            crossed = slice(*np.searchsorted(first_rows, [start, start + len(indices)]))
            steps = np.zeros((len(indices), draw_count), np.int64)
            np.add.at(steps, (first_rows[crossed] - start, owners[crossed]), 1)
            segments = current + steps.cumsum(axis=0)
            current, chunk = segments[-1], rows.take_rows(indices)
            for response in range(len(self._template.model.responses)):
                values = self._evaluate_curves(response, chunk, segments, rng)
                yield indices + response * len(rows), np.broadcast_to(values, segments.shape)

    def _list_boundaries(self, sorted_x: FloatArray) -> tuple[IntArray, IntArray]:
        """Return the first row after each change point in ascending order, and its draw."""
        counts = self._draws.segment_counts[self._draw_indices] - 1
        owners = np.repeat(np.arange(len(counts)), counts)
        ranks = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        segments = self._draws.first_segments[self._draw_indices][owners] + 1 + ranks
        first_rows = np.searchsorted(sorted_x, self._draws.starts[segments])
        order = np.argsort(first_rows)
        return first_rows[order], owners[order]

    def _evaluate_curves(
        self, response: int, rows: ModelData, segments: IntArray, rng: np.random.Generator
    ) -> FloatArray:
        model, query = self._template.model, self._query
        if query.dpar == "sigma":
            sigmas = self._compute_sigmas(response, rows, segments)
            return np.log(sigmas) if query.scale == "linear" else sigmas
        linear = self._compute_linear_predictor(response, rows, segments)
        if query.scale == "linear":
            return linear
        dpars = {"mu": LINKS[model.links["mu"]].inverse(linear)}
        trials = rows.get_addition("trials")[:, None]
        if "sigma" in (model.dpars if query.dpar == "prediction" else model.family.mean_dpars):
            sigmas = self._compute_sigmas(response, rows, segments)
            dpars["sigma"] = sigmas * self._compute_sd_ratios(response)
        if query.dpar == "epred":
            return model.family.compute_mean(dpars) * (1.0 if query.rate else trials)
        family = FAMILIES[HEAVY_TAILED_FAMILIES.get(model.family.name, model.family.name)]
        tails = np.minimum(self._draws.tails[self._draw_indices, response], _PLAIN_TAIL)
        dpars |= {"mu": np.minimum(dpars["mu"], _MAX_MEAN), "nu": tails, "shape": tails}
        additions = {name: values[:, None] for name, values in rows.additions.items()}
        responses = family.draw_responses(rng, build_arguments(dpars, additions))
        return responses / trials if query.rate else responses

    def _compute_linear_predictor(
        self, response: int, rows: ModelData, segments: IntArray
    ) -> FloatArray:
        template, draws, layout = self._template, self._draws, self._template.layout
        columns = template.build_columns(rows)
        total = columns[layout.local_count :].T @ draws.shared[self._draw_indices, response].T
        total += (self._result.centers[response] + template.compute_offset(rows))[:, None]
        for index in range(layout.local_count):
            column = columns[index][:, None]
            if index == layout.end_offset > 0:
                column = column - draws.starts[segments]
            total += column * draws.coefficients[:, response, index][segments]
        return total

    def _compute_sigmas(self, response: int, rows: ModelData, segments: IntArray) -> FloatArray:
        blocks = np.searchsorted(self._result.block_starts[1:], rows.x, "right")
        sigmas = self._draws.sigmas[self._draw_indices, response, blocks[:, None]]
        if not self._template.layout.has_segment_sigma:
            return sigmas
        factors = np.exp(self._draws.log_sigmas[:, response][segments])
        return sigmas * np.maximum(factors, self._result.sigma_floors[response])

    def _compute_sd_ratios(self, response: int) -> FloatArray:
        """Return the stationary SD of the noise over that of its innovations."""
        first, second = self._draws.ar_coefficients[self._draw_indices, response].T
        fractions = (1 - second**2) * (1 - (first / (1 - second)) ** 2)
        return 1 / np.sqrt(np.maximum(fractions, _MIN_INNOVATION_FRACTION))
