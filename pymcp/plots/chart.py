"""Draw the data, bands, curves and change points of one response into its panels."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pymcp.plots import change_point_strip as strips
from pymcp.plots.axes import AxisTransform
from pymcp.plots.layout import Key, Stratum, group_rows
from pymcp.plots.observations import MAX_VECTOR_POINTS, compute_sparseness, draw_points
from pymcp.plots.posterior_curves import Band, PosteriorCurves
from pymcp.plots.style import COLORS, FOREGROUND_COLOR, LINE_STYLES
from pymcp.results.prediction.inputs import build_inputs, count_change_points_before
from pymcp.typing import FloatArray, IntArray

_BAND_OPACITY = {"predict": 0.12, "fitted": 0.25, "counterfactual": 0.15}
_BAND_NAMES = {"predict": "prediction", "fitted": "credible"}
_COUNTERFACTUAL_COLOR = COLORS[1]


class Chart:
    """Layers of one response. Methods draw a layer each, and add to `legend_entries`."""

    def __init__(
        self,
        curves: PosteriorCurves,
        panels: Mapping[Key, Axes],
        colors: Mapping[Key | None, str],
        transform: AxisTransform,
        width: float,
    ) -> None:
        self.curves, self.layout, self.model = curves, curves.layout, curves.fit.model
        self.panels, self.colors, self.transform, self.width = panels, colors, transform, width
        self.legend_entries: dict[str, Artist] = {}
        self._change_point_colors = [*COLORS[1:5], FOREGROUND_COLOR]
        self._curves_per_panel = len(self.layout.distinct_strata) / len(panels)
        self._crowding = max(self._curves_per_panel / len(COLORS), 1)

    def draw_data(self, y: FloatArray, geometries: Collection[str]) -> None:
        layout, rows = self.layout, self.model.rows
        is_colored = bool(layout.color_by) and set(layout.color_by) <= set(layout.matched_columns)
        x, members = np.array(self.transform.to_coordinates(layout.x)), self._group_data(y)
        total_count = sum(len(indices) for pairs in members.values() for _, indices in pairs)
        weights = rows.get_addition("weights") * rows.get_addition("precision")
        for panel, pairs in members.items():
            ax, indices = self.panels[panel], np.concatenate([indices for _, indices in pairs])
            colors = [self.colors[stratum.color] if is_colored else None for stratum, _ in pairs]
            if layout.axis is None:
                x[indices] = np.concatenate([_spread_points(s, len(i)) for s, i in pairs])
            counts = [len(indices) for _, indices in pairs]
            row_colors = np.repeat(np.array(colors), counts)
            if "line" in geometries:
                strata = np.repeat(np.arange(len(pairs)), counts)
                self._join_points(ax, indices, strata, np.c_[x, y], row_colors, total_count)
            if "point" not in geometries:  # a line cannot show which rows are censored
                is_censored = rows.get_addition("cens")[indices] != 0
                indices, row_colors = indices[is_censored], row_colors[is_censored]
            self.legend_entries |= draw_points(
                ax,
                x[indices],
                y[indices],
                total_count,
                row_colors.tolist() if is_colored else None,
                weights[indices] / weights.mean(),
                rows.get_addition("cens")[indices],
            )

    def draw_predictive_bands(self, rng: np.random.Generator) -> None:
        self._fill_bands(self.curves.compute_predictive_bands(self.width, rng), "predict")

    def draw_credible_bands(self, with_band: bool, with_mean: bool) -> None:
        bands = self.curves.compute_credible_bands(self.width)
        if with_band:
            self._fill_bands([np.array([b.x, b.lower, b.upper]) for b in bands], "fitted")
        if with_mean:
            self._draw_means(bands, gid="mean")
        if with_mean and not self.layout.color_by:
            name = "Prior mean" if self.curves.prior else "Posterior mean"
            self.legend_entries[name] = Line2D([], [], color=COLORS[0])

    def draw_counterfactual(self, without: str) -> None:
        """Draw it from where it can start to differ from the fitted curve."""
        bands = self.curves.compute_credible_bands(self.width, without)
        index = count_change_points_before(self.model, without)
        starts = np.quantile(self.curves.locations[:, index] - self._get_widths(index), 0.01, 1)
        for position, (band, start) in enumerate(zip(bands, starts, strict=True)):
            first = max(np.searchsorted(band.x, start) - 1, 0)
            bands[position] = Band(
                *np.array([band.x, band.mean, band.lower, band.upper])[:, first:]
            )
        color = None if self.layout.color_by else _COUNTERFACTUAL_COLOR
        self._change_point_colors.remove(_COUNTERFACTUAL_COLOR)
        edges = [np.array([band.x, band.lower, band.upper]) for band in bands]
        self._fill_bands(edges, "counterfactual", color)
        self._draw_means(bands, color, gid="counterfactual mean", linestyle="dashed")
        handle = Line2D([], [], color=color or FOREGROUND_COLOR, linestyle="dashed")
        self.legend_entries[f"Without {without}"] = handle

    def draw_lines(self, line_count: int) -> None:
        opacity = float(np.clip(1.5 / (self._crowding * line_count) ** 0.5, 0.02, 1))
        for ax, colors, members in self._group_by_panel(self.curves.compute_lines(line_count)):
            # Ordered by draw, so that the last stratum does not cover all others.
            lines = [
                self._to_coordinates(*m[draw].T) for draw in range(line_count) for m in members
            ]
            collection = LineCollection(
                lines,
                colors=colors,
                linewidths=0.8,
                alpha=opacity,
                zorder=3,
                gid="draws",
            )
            ax.add_collection(collection, autolim=False)
            # A few extreme draws from a vague prior would flatten all the others.
            points = np.concatenate(lines)
            points = points[np.isfinite(points[:, 1])]
            if self.curves.prior and len(points):
                points[:, 1] = np.clip(points[:, 1], *np.quantile(points[:, 1], [0.05, 0.95]))
            ax.update_datalim(points)

    def draw_change_points(self) -> None:
        """Colors identify the change points, unless the strata use them. Line styles always do."""
        locations = self.curves.locations
        if not locations.shape[1]:
            return
        palette = [FOREGROUND_COLOR] if self.layout.color_by else self._change_point_colors
        styles = list(zip(self.model.change_points, cycle(palette), cycle(LINE_STYLES)))
        widths = [self._get_widths(index) for index in range(len(styles))]
        for ax, stratum_colors, members in self._group_by_panel(list(locations)):
            strip = strips.ChangePointStrip(ax, self.transform, self.width)
            strip.reserve_space()
            for index, (point, color, line_style) in enumerate(styles):
                # Strata with the same first draws share the change point, and so one density.
                sharing: dict[bytes, tuple[FloatArray, set[str]]] = {}
                for member, stratum_color in zip(members, stratum_colors, strict=True):
                    key = member[index, :5].tobytes()
                    sharing.setdefault(key, (member[index], set()))[1].add(stratum_color)
                draws = [values for values, _ in sharing.values()]
                colors = [
                    used.pop() if self.layout.color_by and len(used) == 1 else color
                    for _, used in sharing.values()
                ]
                strip.draw_densities(point.name, draws, colors, line_style)
                self.legend_entries[point.name] = strips.create_density_handle(color, line_style)
                if point.width:
                    strip.draw_transitions(point.name, draws, colors, widths[index])
                    handle = strips.create_transition_handle(color)
                    self.legend_entries[f"{point.name} transition"] = handle
        label = f"Median, {100 * self.width:g}% interval"
        self.legend_entries[label] = strips.create_interval_marker(
            styles[0][1] if len(styles) == 1 else FOREGROUND_COLOR
        )

    def _get_widths(self, index: int) -> FloatArray:
        """Return a transition's width for the draws of `curves.locations`; 0 if it is abrupt."""
        name, curves = self.model.change_points[index].width, self.curves
        if name is None:
            return np.zeros(1)
        draw_count = curves.locations.shape[2]
        return build_inputs(curves.fit, prior=curves.prior, ndraws=draw_count).values[name]

    def _group_data(self, y: FloatArray) -> dict[Key, list[tuple[Stratum, IntArray]]]:
        """Return each panel's strata, with their observed rows within the range of x."""
        members: dict[Key, dict[int, tuple[Stratum, IntArray]]] = {}
        for stratum in self.layout.strata:
            x, (left, right) = self.layout.x[stratum.rows], stratum.extent
            is_visible = (self.layout.axis is None) | ((left <= x) & (x <= right))
            rows = stratum.rows[is_visible & ~np.isnan(y[stratum.rows])]
            if len(rows):  # strata that differ in a fixed value alone have the same rows
                members.setdefault(stratum.panel, {}).setdefault(rows[0], (stratum, rows))
        return {panel: list(pairs.values()) for panel, pairs in members.items()}

    def _join_points(
        self,
        ax: Axes,
        rows: IntArray,
        strata: IntArray,
        points: FloatArray,
        colors: np.ndarray,
        total_count: int,
    ) -> None:
        """Draw a line through the rows of each stratum, group and series."""
        series = [self.model.arma.series_col] if self.model.arma else []
        columns = [column for column in (*self.model.levels, *series) if column]
        paths = []
        for indices in group_rows(self.curves.fit.compiled.data.iloc[rows], columns).values():
            ordered = indices[np.lexsort((points[rows[indices], 0], strata[indices]))]
            paths += np.split(ordered, np.flatnonzero(np.diff(strata[ordered])) + 1)
        is_single = len(paths) == 1
        collection = LineCollection(
            [points[rows[path]] for path in paths],
            colors=[colors[path[0]] or FOREGROUND_COLOR for path in paths],
            linewidths=0.8 if is_single else 0.6,
            alpha=0.8 if is_single else max(0.4 * compute_sparseness(ax, total_count) ** 0.5, 0.05),
            zorder=0.5,
            rasterized=total_count > MAX_VECTOR_POINTS,
            gid="data line",
        )
        ax.add_collection(collection, autolim=False)
        ax.update_datalim(points[rows])

    def _group_by_panel[T](self, items: Sequence[T]) -> Iterator[tuple[Axes, list[str], list[T]]]:
        """Yield each panel with the colors and `items` of its distinct strata."""
        members: dict[Key, list[tuple[str, T]]] = {}
        for stratum, item in zip(self.layout.distinct_strata, items, strict=True):
            members.setdefault(stratum.panel, []).append((self.colors[stratum.color], item))
        for panel, pairs in members.items():
            yield self.panels[panel], [color for color, _ in pairs], [item for _, item in pairs]

    def _to_coordinates(self, x: FloatArray, y: FloatArray) -> FloatArray:
        return np.column_stack([self.transform.to_coordinates(x), y])

    def _fill_bands(self, bands: list[FloatArray], kind: str, color: str | None = None) -> None:
        """Each band has the rows x, lower edge and upper edge."""
        opacity = max(_BAND_OPACITY[kind] / self._crowding, 0.01)
        for ax, colors, members in self._group_by_panel(bands):
            polygons = []
            for band in members:
                x, lower, upper = band[:, np.isfinite(band).all(axis=0)]
                polygons.append(self._to_coordinates(np.r_[x, x[::-1]], np.r_[lower, upper[::-1]]))
            collection = PolyCollection(polygons, facecolors=color or colors, linewidths=0)
            collection.set(alpha=opacity, gid=kind)
            ax.add_collection(collection, autolim=False)
            ax.update_datalim(np.concatenate(polygons))
        if kind in _BAND_NAMES:
            color = FOREGROUND_COLOR if self.layout.color_by else COLORS[0]
            handle = Patch(facecolor=color, alpha=_BAND_OPACITY[kind], linewidth=0)
            self.legend_entries[f"{100 * self.width:g}% {_BAND_NAMES[kind]} interval"] = handle

    def _draw_means(self, bands: list[Band], color: str | None = None, **style: Any) -> None:
        line_width = max(1.6 / self._crowding**0.5, 0.4)
        for ax, colors, members in self._group_by_panel(bands):
            lines = [self._to_coordinates(band.x, band.mean) for band in members]
            collection = LineCollection(lines, colors=color or colors, linewidths=line_width)
            collection.set(zorder=3, **style)
            ax.add_collection(collection, autolim=False)
            ax.update_datalim(np.concatenate(lines))


def _spread_points(stratum: Stratum, point_count: int) -> FloatArray:
    """Return x for a category's points. Golden-ratio steps fill it evenly and show no trend."""
    fractions = (0.5 + np.arange(point_count) * (5**0.5 - 1) / 2) % 1
    return np.interp(fractions, [-0.1, 1.1], stratum.extent)
