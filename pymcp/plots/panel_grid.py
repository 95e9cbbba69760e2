"""A figure with the same facets for each response."""

import math
import textwrap

from matplotlib.axes import Axes

from pymcp.errors import McpError
from pymcp.plots.style import MAX_PANELS, compute_grid_cells, create_panels, escape_text
from pymcp.results.state import FitState
from pymcp.validation import check_count, check_name

_MAX_MEDIUM_PANELS = 16


def select_responses(fit: FitState, response: str | None) -> list[FitState]:
    """Return the one-response view of `response`, or that of each response if it is None."""
    views = {view.compiled.response_col: view for view in fit.split_responses()}
    if response is None:
        return list(views.values())
    check_name("response", response, views)
    return [views[response]]


class PanelGrid:
    """Panels in blocks, one below the other. The panels of a block have the same limits.

    Attributes:
        blocks: For each response, a panel per title.
    """

    def __init__(
        self, titles: list[str], block_count: int, ncol: int | None, ax: Axes | None
    ) -> None:
        facet_count, panel_count = len(titles), len(titles) * block_count
        if panel_count > MAX_PANELS:
            raise McpError(
                f"The plot would have {panel_count:,} panels, and the limit is {MAX_PANELS}. Give "
                "facet_by a column with fewer levels; in plot and plot_dpar, at= selects levels."
            )
        self.is_small = panel_count > _MAX_MEDIUM_PANELS
        default_count = facet_count if facet_count <= 3 else math.ceil(math.sqrt(facet_count))
        if facet_count == 1:
            default_count = math.ceil(math.sqrt(block_count / 4))
        self.column_count = default_count if ncol is None else check_count("ncol", ncol)
        cells = compute_grid_cells(panel_count, self.column_count)
        if facet_count > 1:  # each block starts a new row
            row_count = math.ceil(facet_count / self.column_count)
            cells = [
                (block * row_count + row, column)
                for block in range(block_count)
                for row, column in compute_grid_cells(facet_count, self.column_count)
            ]
        self.is_wide = self.column_count == 1 and not self.is_small and facet_count == 1
        size = (1.5, 1.3) if self.is_small else (2.5, 2.2)
        if panel_count == 1 or self.is_wide:
            size = (6.0, 3.9 if panel_count == 1 else 2.4)
        elif panel_count <= min(self.column_count, 3):  # one row must hold all labels
            size = (2.5 if panel_count == 3 else 3.1, 3.0)
        self.figure, self.axes = create_panels(cells, size, ax)
        self.blocks = [self.axes[i : i + facet_count] for i in range(0, panel_count, facet_count)]
        for panel, title in zip(self.axes, titles * block_count, strict=True):
            if title:
                text = escape_text(textwrap.fill(title, int(14 * size[0])))
                panel.set_title(text, fontsize="small" if self.is_small else "medium", y=1, pad=3)

    @property
    def x_tick_count(self) -> int:
        return 8 if self.is_wide or len(self.axes) == 1 else 3 if self.is_small else 4

    @property
    def y_tick_count(self) -> int:
        return 8 if len(self.axes) == 1 else 5 if self.is_small else 6

    def label_axes(self, x_labels: list[str], y_labels: list[str]) -> None:
        """Give each block its labels, and remove the ticks of its inner panels."""
        is_shared = len(self.blocks) == 1 and len(self.axes) > 1
        if is_shared:
            self.figure.supxlabel(escape_text(x_labels[0]), fontsize="medium")
            self.figure.supylabel(escape_text(y_labels[0]), fontsize="medium")
        for block, x_label, y_label in zip(self.blocks, x_labels, y_labels, strict=True):
            is_repeated = self.is_wide and block is not self.blocks[-1] and x_label == x_labels[-1]
            for index, ax in enumerate(block):
                # Ticks take most of a panel's drawing time.
                ax.xaxis.set_visible(index + self.column_count >= len(block))
                ax.yaxis.set_visible(index % self.column_count == 0)
                if not is_shared:
                    ax.set_xlabel("" if is_repeated else escape_text(x_label))
                    ax.set_ylabel(escape_text(y_label))
