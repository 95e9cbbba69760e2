"""Colors, panels and legends that all plots share. Figures are created without pyplot."""

import io
import math
from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any, cast

from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from pymcp.errors import McpError

# The palette of Okabe and Ito, which stays distinct under each kind of color blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
FOREGROUND_COLOR = "#333333"
LINE_STYLES = ("solid", "dashed", "dotted", "dashdot")
MAX_PANELS = 200

_MAX_LEGEND_COLORS = 16


class NotebookFigure(Figure):
    """A figure that notebooks display even if pyplot has not set up its backend."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def escape_text(text: object) -> str:
    """Return text that Matplotlib does not parse as mathtext."""
    return str(text).replace("$", r"\$")


def build_palette(color_count: int) -> list[str]:
    """Return distinct colors or, for more than `COLORS` has, evenly spaced viridis colors."""
    if color_count <= len(COLORS):
        return list(COLORS[:color_count])
    colormap = colormaps["viridis"]
    return [to_hex(colormap(0.9 * index / (color_count - 1))) for index in range(color_count)]


def create_panels(
    cells: Sequence[tuple[int, int]], panel_size: tuple[float, float], ax: Axes | None = None
) -> tuple[Figure, list[Axes]]:
    """Return a new figure with a panel of `panel_size` inches at each (row, column), or `ax`."""
    if ax is not None:
        if not isinstance(ax, Axes):
            raise McpError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
        if len(cells) != 1:
            raise McpError(f"ax holds one panel, but this plot has {len(cells)}. Omit ax.")
        return cast(Figure, ax.get_figure(root=True)), [ax]
    row_count, column_count = (1 + max(indices) for indices in zip(*cells, strict=True))
    size = column_count * panel_size[0] + 0.6, row_count * panel_size[1] + 0.4
    figure = NotebookFigure(figsize=size, layout=ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.07))
    grid = figure.add_gridspec(row_count, column_count)
    axes = [figure.add_subplot(grid[cell]) for cell in cells]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def compute_grid_cells(panel_count: int, column_count: int) -> list[tuple[int, int]]:
    """Return the (row, column) of each panel, in row-major order."""
    return [divmod(index, column_count) for index in range(panel_count)]


def build_color_legend(
    labels: Sequence[str], colors: Sequence[str]
) -> tuple[dict[str, Artist], str | None]:
    """Return legend entries for evenly spaced levels, and a title if some levels are omitted."""
    step = math.ceil(len(labels) / _MAX_LEGEND_COLORS) or 1
    entries: dict[str, Artist] = {
        labels[index]: Line2D([], [], color=colors[index]) for index in range(0, len(labels), step)
    }
    return entries, f"{len(entries)} of {len(labels):,} colors listed" if step > 1 else None


def add_legend(
    figure: Figure, entries: Mapping[str, Artist], ax: Axes | None = None, title: str | None = None
) -> None:
    """Add a legend to `ax` if given; else above the panels if it fits two rows, or beside them."""
    if not entries:
        return
    handles, labels = list(entries.values()), [escape_text(label) for label in entries]
    style: dict[str, Any] = {"fontsize": "small", "title_fontsize": "small", "frameon": False}
    style |= {"title": title and escape_text(title), "columnspacing": 1.5}
    if ax is not None:
        ax.legend(handles, labels, **style)
        return
    font_size = FontProperties(size="small").get_size_in_points() / 72
    widths = [font_size * (4.3 + 0.57 * len(label)) for label in labels]  # approximate, in inches
    for row_count in () if figure.get_suptitle() else (1, 2):
        columns = list(batched(widths, row_count, strict=False))
        if sum(map(max, columns)) < figure.get_figwidth():
            style |= {"loc": "outside upper center", "ncols": len(columns)}
            break
    else:
        column_count = math.ceil(len(labels) / 4 / figure.get_figheight())
        figure.set_figwidth(figure.get_figwidth() + column_count * max(widths))
        style |= {"loc": "outside right center", "ncols": column_count}
    figure.legend(handles, labels, **style)
