"""The vertices of posterior curves and bands, with x on the model's scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from pymcp.model.locations import compute_row_locations
from pymcp.plots.layout import Layout, Stratum
from pymcp.plots.predictive_bands import (
    compute_family_arguments,
    compute_predictive_band,
    correct_for_lags,
)
from pymcp.plots.vertices import Vertices, place_on_grid, place_on_rows
from pymcp.results.prediction.api import predict
from pymcp.results.prediction.chunks import Chunk
from pymcp.results.prediction.inputs import (
    GroupEffects,
    PredictionInputs,
    build_inputs,
)
from pymcp.results.state import FitState
from pymcp.results.summary.intervals import summarize_draws
from pymcp.typing import FloatArray

EXPECTED_RESPONSE = "epred"

_MAX_BAND_CELLS = 10**7  # rows times draws, over all strata
_MIN_BAND_DRAWS = 400
_MAX_PREDICTIVE_CELLS = 3 * 10**5
_MIN_PREDICTIVE_DRAWS = 100
_MAX_LOCATION_CELLS = 10**6
_MAX_SERIES_LENGTH = 1000
_NEW_GROUP = "\0new"  # no level of real data


@dataclass(frozen=True)
class Band:
    x: FloatArray
    mean: FloatArray
    lower: FloatArray
    upper: FloatArray


@dataclass(frozen=True, eq=False)
class PosteriorCurves:
    """One quantity of a one-response fit. Results have an element per `layout.distinct_strata`.

    Attributes:
        dpar: A dpar, or `EXPECTED_RESPONSE`.
        rate: Whether a binomial response is divided by its trials.
    """

    fit: FitState
    layout: Layout
    dpar: str
    scale: str
    rate: bool
    prior: bool
    group_effects: GroupEffects

    @cached_property
    def draw_count(self) -> int:
        return len(self.fit.get_draws(self.prior).pooled)

    @cached_property
    def locations(self) -> FloatArray:
        """Strata by change points by draws."""
        return self._compute_locations(self._limit_draws(_MAX_LOCATION_CELLS, len(self._strata)))

    def compute_lines(self, line_count: int) -> list[list[FloatArray]]:
        """Return a polyline per draw, with a vertex on either side of that draw's change points."""
        corners = []
        for stratum, values in zip(self._strata, self._compute_locations(line_count), strict=True):
            left, right = stratum.extent
            epsilon = max(1e-7 * (right - left), 4 * np.spacing(max(abs(left), abs(right))))
            corners.append(np.clip(np.vstack([values - epsilon, values + epsilon]), left, right))
        vertices = self._place_vertices(corners)
        inputs, result = self._build_inputs(vertices.frame, line_count), []
        for index, (x, y) in enumerate(self._iterate_values(vertices, inputs)):
            is_shared = self.layout.is_observed | np.isin(x, self._base_grids[index])
            is_used = is_shared | (x == corners[index].T[:, :, None]).any(axis=1)
            lines = zip(is_used, y.T, strict=True)
            result.append([np.column_stack([x[mask], heights[mask]]) for mask, heights in lines])
        return result

    def compute_credible_bands(self, width: float, without: str | None = None) -> list[Band]:
        """Return the mean and central interval; with `without`, those of the counterfactual."""
        vertices = self._band_vertices
        draw_count = self._limit_draws(_MAX_BAND_CELLS, len(vertices.frame), _MIN_BAND_DRAWS)
        inputs = self._build_inputs(vertices.frame, draw_count, without=without)
        return [
            Band(x, *summarize_draws(y, width)[:, [0, 2, 3]].T)
            for x, y in self._iterate_values(vertices, inputs)
        ]

    def compute_predictive_bands(self, width: float, rng: np.random.Generator) -> list[FloatArray]:
        """Return rows of x, lower and upper edges. A pooled band is that of a new group."""
        vertices, model = self._band_vertices, self.fit.model
        vertex_count = sum(map(len, vertices.x))
        draw_count = self._limit_draws(_MAX_PREDICTIVE_CELLS, vertex_count, _MIN_PREDICTIVE_DRAWS)
        # Noise dominates the band, unless the prior or the variation between groups adds to it.
        draw_count = min(draw_count, 2000 if self.prior or self._pooled_groups else 300)
        inputs, bands = self._build_predictive_inputs(vertices.frame, draw_count, rng), []
        for index, x in enumerate(vertices.x):
            rows, starts = vertices.select_rows(index)
            arguments = compute_family_arguments(inputs, rows)
            # The draws cycle through the rows at one x, which gives the mixture of those rows.
            draws = np.arange(draw_count)
            cells = starts[:, None] + draws % np.diff(starts, append=len(rows))[:, None], draws
            arguments = {name: values[cells] for name, values in arguments.items()}
            band = compute_predictive_band(model.family, arguments, width, self.rate, rng)
            if model.arma is not None:
                band += self._compute_lag_correction(index, width, rng)
            bands.append(np.vstack([x, band]))
        return bands

    @property
    def _strata(self) -> list[Stratum]:
        return self.layout.distinct_strata

    @cached_property
    def _pooled_groups(self) -> list[str]:
        """The grouping columns that the plot is not split by. Curves omit their effects."""
        return [c for c in self.fit.model.levels if c not in self.layout.matched_columns]

    @cached_property
    def _dpars(self) -> tuple[str, ...]:
        if self.dpar != EXPECTED_RESPONSE:
            return (self.dpar,)
        return ("mu",) if self.scale == "linear" else self.fit.model.family.mean_dpars

    @cached_property
    def _base_grids(self) -> list[FloatArray]:
        count = 2 if self.layout.axis is None else 100 if len(self._strata) <= 25 else 50
        grids = {}
        for left, right in {stratum.extent for stratum in self._strata}:
            grids[left, right] = np.linspace(left, right, count)
            if self.layout.axis is not None and 0 < 20 * left < right:  # for a log axis set later
                extra = np.geomspace(left, right, count // 2)[1:-1]
                grids[left, right] = np.union1d(grids[left, right], extra)
        return [grids[stratum.extent] for stratum in self._strata]

    @cached_property
    def _band_vertices(self) -> Vertices:
        """A band bends where the change points lie, however narrow that range is."""
        probabilities = np.linspace(0, 1, 1 + len(self._base_grids[0]) // 4)
        quantiles = np.quantile(self.locations, probabilities, axis=2).swapaxes(0, 1)
        # A fixed change point needs a vertex on its left too, to give a vertical edge.
        epsilon = 1e-7 * np.ptp(self.fit.model.x_range)
        quantiles[:, 0] -= epsilon
        quantiles[:, -1] += epsilon
        return self._place_vertices(
            [np.clip(q, *s.extent) for q, s in zip(quantiles, self._strata, strict=True)]
        )

    @cached_property
    def _included_effects(self) -> list[str]:
        values = build_inputs(
            self.fit, prior=self.prior, ndraws=1, group_effects=self.group_effects
        ).values
        return [
            parameter.name
            for parameter in self.fit.model.parameters
            if parameter.role == "group_deviation"
            and parameter.name in values
            and parameter.group_col not in self._pooled_groups
        ]

    def _limit_draws(self, cell_count: int, row_count: int, min_count: int = 1) -> int:
        return min(max(cell_count // row_count, min_count), self.draw_count)

    def _place_vertices(self, extra_x: Sequence[FloatArray]) -> Vertices:
        if self.layout.is_observed:
            return place_on_rows(self.fit.compiled, self.layout)
        x = [np.union1d(*pair) for pair in zip(self._base_grids, extra_x, strict=True)]
        return place_on_grid(self.layout, self._strata, x)

    def _build_inputs(
        self, frame: pd.DataFrame, draw_count: int, **overrides: Any
    ) -> PredictionInputs:
        arma = self.fit.model.arma
        options: dict[str, Any] = {"group_effects": self._included_effects, "dpars": self._dpars}
        options |= overrides
        unused = [arma.series_col] if arma else []
        return build_inputs(
            self.fit, frame, prior=self.prior, ndraws=draw_count, unused=unused, **options
        )

    def _build_predictive_inputs(
        self, frame: pd.DataFrame, draw_count: int, rng: np.random.Generator
    ) -> PredictionInputs:
        frame = frame.assign(**dict.fromkeys(self._pooled_groups, _NEW_GROUP))
        options = {"group_effects": self.group_effects, "new_groups": "sample", "rng": rng}
        return self._build_inputs(frame, draw_count, dpars=None, **options)

    def _compute_locations(self, draw_count: int) -> FloatArray:
        model = self.fit.model
        if not model.change_points or self.layout.axis is None:
            return np.empty((len(self._strata), 0, draw_count))
        frame = self.layout.grid.iloc[[stratum.index for stratum in self._strata]]
        inputs = self._build_inputs(frame, draw_count)
        locations = compute_row_locations(model, inputs.rows, inputs.values)
        return np.stack([np.broadcast_to(v, (len(frame), draw_count)) for v in locations], axis=1)

    def _iterate_values(
        self, vertices: Vertices, inputs: PredictionInputs
    ) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield x, and vertices by draws. A vertex with several rows gets their mean."""
        for index, x in enumerate(vertices.x):
            rows, starts = vertices.select_rows(index)
            chunk = Chunk(inputs, rows, self._dpars)
            values = chunk.materialize(self._evaluate_chunk(chunk))
            if len(starts) < len(rows):
                row_counts = np.diff(starts, append=len(rows))
                values = np.add.reduceat(values, starts) / row_counts[:, None]
            yield x, values

    def _evaluate_chunk(self, chunk: Chunk) -> FloatArray:
        if self.scale == "linear":
            return chunk.linear_predictors[self._dpars[0]]
        if self.dpar == EXPECTED_RESPONSE:
            return chunk.compute_mean(rate=self.rate)
        return chunk.compute_dpars(self._dpars)[self.dpar]

    def _compute_lag_correction(
        self, index: int, width: float, rng: np.random.Generator
    ) -> FloatArray:
        """Return how far `ar()` and `ma()` move the predictive band of one stratum."""
        model, stratum, vertices = self.fit.model, self._strata[index], self._band_vertices
        if self.layout.is_observed:
            x, frame = vertices.x[index], vertices.frame.iloc[vertices.starts[index]]
        else:
            # Lags count rows, so the grid must be about as dense as the data.
            length = np.clip(np.bincount(model.rows.series).max(), 2, _MAX_SERIES_LENGTH)
            x = np.linspace(*stratum.extent, length)
            frame = place_on_grid(self.layout, [stratum], [x]).frame
        series = [model.arma.series_col] if model.arma and model.arma.series_col else []
        unmatched = {*self._pooled_groups, *series}.difference(self.layout.matched_columns)
        frame = frame.assign(**dict.fromkeys(unmatched, _NEW_GROUP))
        draw_count = self._limit_draws(_MAX_BAND_CELLS, len(self._strata) * len(x), _MIN_BAND_DRAWS)
        inputs = self._build_predictive_inputs(frame, min(draw_count, _MIN_BAND_DRAWS), rng)
        arguments = compute_family_arguments(inputs, np.arange(len(x)))
        band = compute_predictive_band(model.family, arguments, width, self.rate, rng)
        replicates = predict(
            self.fit,
            frame,
            summary=False,
            prior=self.prior,
            ndraws=draw_count,
            group_effects=self.group_effects,
            new_groups="sample",
            arma="replicate",
            seed=rng,
        )
        trials = inputs.rows.get_addition("trials")
        corrected = correct_for_lags(
            model.family, band, cast(FloatArray, replicates), trials, width, self.rate, rng
        )
        return np.array([np.interp(vertices.x[index], x, edge) for edge in corrected - band])
