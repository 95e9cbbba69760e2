"""Draw change points' densities in a strip between a panel and its x axis.

The strip lies outside the data area, so it changes neither the limits nor the ticks of the y axis.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import Bbox, TransformedBbox

from pymcp.plots.axes import AxisTransform
from pymcp.plots.kde import estimate_density
from pymcp.typing import FloatArray

# In fractions of the panel's height.
_STRIP_HEIGHT = 0.17
_BASELINE = -0.145
_DENSITY_HEIGHT = 0.135
_INTERVAL_SPACING = 0.03

_MAX_STACKED_INTERVALS = 4
_MAX_FILLED_DENSITIES = 8
_TRANSITION_OPACITY = 0.1


@dataclass(frozen=True)
class ChangePointStrip:
    ax: Axes
    transform: AxisTransform
    interval_width: float

    def reserve_space(self) -> None:
        ax = self.ax
        if ax.spines["bottom"].get_position() == ("axes", -_STRIP_HEIGHT):
            return  # an earlier plot on the user's axes did
        ax.spines["bottom"].set_position(("axes", -_STRIP_HEIGHT))
        ax.spines[["top", "right"]].set_visible(False)
        figure = ax.get_figure(root=True)
        if figure is not None and figure.get_layout_engine() is None:
            left, bottom, width, height = ax.get_position().bounds
            reduced = height / (1 + _STRIP_HEIGHT)
            ax.set_position((left, bottom + height - reduced, width, reduced))
            ax.set_in_layout(True)

    def draw_densities(
        self, name: str, locations: list[FloatArray], colors: list[str], line_style: str
    ) -> None:
        """Draw each density at a common height, and mark its median and central interval."""
        crowding = max(len(locations) / _MAX_FILLED_DENSITIES, 1)
        probabilities = (1 - self.interval_width) / 2, 0.5, (1 + self.interval_width) / 2
        quantiles = np.quantile(locations, probabilities, axis=1).T
        ordered = quantiles[np.argsort(quantiles[:, 0])]
        overlaps = np.any(ordered[1:, 0] <= ordered[:-1, 2])
        spacing = _INTERVAL_SPACING if overlaps and len(locations) <= _MAX_STACKED_INTERVALS else 0
        polygons = []
        for index, (draws, color) in enumerate(zip(locations, colors, strict=True)):
            x, density = estimate_density(draws)
            heights = _BASELINE + _DENSITY_HEIGHT * np.r_[0, density / density.max(), 0]
            x = self.transform.to_coordinates(np.r_[x[0], x, x[-1]])
            polygons.append(np.column_stack([x, heights]))
            interval = create_interval_marker(color)
            interval.set(gid=f"{name} interval", alpha=crowding**-0.3, zorder=4)
            interval.set_xdata(self.transform.to_coordinates(quantiles[index]))
            interval.set_ydata(np.full(3, _BASELINE + index * spacing))
            interval.set_markevery([1])
            self._add_artist(interval)
        densities = PolyCollection(
            polygons,
            facecolors=[to_rgba(color, 0.25 / crowding) for color in colors],
            edgecolors=[to_rgba(color, crowding**-0.5) for color in colors],
            linestyles=line_style,
            linewidths=0.8,
            gid=name,
        )
        self._add_artist(densities)

    def draw_transitions(
        self, name: str, locations: list[FloatArray], colors: list[str], widths: FloatArray
    ) -> None:
        """Shade the panel from the median start to the median end of each transition."""
        polygons = []
        for draws in locations:
            ends = np.median([draws - widths / 2, draws + widths / 2], axis=1)
            x = np.repeat(self.transform.to_coordinates(ends), 2)
            polygons.append(np.column_stack([x, [_BASELINE, 1, 1, _BASELINE]]))
        opacity = max(_TRANSITION_OPACITY * min(3 / len(locations), 1), 0.004)
        spans = PolyCollection(polygons, facecolors=colors, alpha=opacity, linewidths=0, zorder=-1)
        spans.set_gid(f"{name} transition")
        self._add_artist(spans)

    def _add_artist(self, artist: Artist) -> None:
        artist.set_transform(self.ax.get_xaxis_transform())
        self.ax.add_artist(artist)
        artist.set_clip_box(TransformedBbox(Bbox([[0, -1], [1, 1]]), self.ax.transAxes))
        artist.set_in_layout(False)


def create_interval_marker(color: str) -> Line2D:
    style: dict[str, Any] = {"marker": "o", "markersize": 4, "solid_capstyle": "butt"}
    return Line2D([], [], color=color, linewidth=1.8, **style)


def create_density_handle(color: str, line_style: Any) -> Patch:
    return Patch(facecolor=to_rgba(color, 0.25), edgecolor=color, linestyle=line_style, lw=0.8)


def create_transition_handle(color: str) -> Patch:
    return Patch(facecolor=color, alpha=_TRANSITION_OPACITY, linewidth=0)
