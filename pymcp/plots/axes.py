"""Convert model values to plot coordinates, and set the scales, limits and ticks of axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

import matplotlib.axis
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, ScalarFormatter

from pymcp.data.time_axis import Axis
from pymcp.typing import FloatArray

# Both are defined for negative values, which the margin of an axis can reach.
_SQRT_SCALE = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x))


class _DecadeLocator(MaxNLocator):
    """Ticks for a log axis: round numbers within one decade, and logarithmic ones beyond."""

    def __init__(self, tick_count: int) -> None:
        super().__init__(tick_count, steps=[1, 2, 5, 10], min_n_ticks=3)
        self.tick_count = tick_count

    def tick_values(self, vmin: float, vmax: float) -> Any:
        decade_count = abs(np.log10(vmax / vmin))
        if decade_count < 1:
            return super().tick_values(vmin, vmax)
        ticks_per_decade = self.tick_count / decade_count
        subs = (1, 2, 5) if ticks_per_decade > 3 else (1, 3) if ticks_per_decade > 2 else (1,)
        return LogLocator(subs=subs, numticks=self.tick_count + 1).tick_values(vmin, vmax)


class _ThinnedDateLocator(AutoDateLocator):
    """Matplotlib's date ticks, of which a narrow panel keeps only every few."""

    def __init__(self, time_zone: tzinfo | None, tick_count: int) -> None:
        # With a narrower range of counts, some spans would fit none of Matplotlib's intervals.
        min_count, max_count = (3, 9) if tick_count >= 8 else (2, 6)
        super().__init__(time_zone, minticks=min_count, maxticks=max_count)
        self.max_tick_count = tick_count if tick_count < 4 else tick_count + 2

    def __call__(self) -> Any:
        ticks = super().__call__()
        return ticks[:: math.ceil(len(ticks) / self.max_tick_count) or 1]


@dataclass(frozen=True)
class AxisTransform:
    """Maps a model's values to a column's units, in which dates count from Matplotlib's epoch.

    Attributes:
        is_integer: Whether ticks must lie at integers.
    """

    axis: Axis = field(default_factory=Axis)
    is_integer: bool = False

    @classmethod
    def from_axis(cls, axis: Axis, values: FloatArray | None = None) -> AxisTransform:
        """`values` are the data on the model's scale. If all are integers, so are the ticks."""
        is_number = axis.kind == "number" and axis.transform is None
        return cls(axis, is_number and values is not None and bool(np.all(values % 1 == 0)))

    def to_coordinates(self, values: Any) -> Any:
        if self.axis.origin is not None:
            return np.add(values, date2num(self.axis.origin.to_datetime64()))
        return values if self.axis.transform is None else self.axis.from_number(np.asarray(values))

    def configure_axis(self, axis: matplotlib.axis.Axis, tick_count: int) -> None:
        """Give `axis` its scale and about `tick_count` ticks."""
        set_scale = axis.axes.set_xscale if axis is axis.axes.xaxis else axis.axes.set_yscale
        if self.axis.origin is not None:
            time_zone = self.axis.origin.tz
            axis.axis_date(time_zone)
            locator = _ThinnedDateLocator(time_zone, tick_count)
            axis.set_major_locator(locator)
            axis.set_major_formatter(ConciseDateFormatter(locator, time_zone))
        elif self.axis.transform in ("log", "log10"):
            set_scale("log")
            axis.set_major_locator(_DecadeLocator(tick_count))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
        elif self.axis.transform == "sqrt":
            set_scale("function", functions=_SQRT_SCALE)
            axis.set_major_locator(MaxNLocator(tick_count, steps=[1, 2, 5, 10]))
        elif axis.get_scale() == "linear":  # the user's axes may have a scale already
            steps = [1, 2, 5, 10] if self.is_integer else [1, 2, 2.5, 5, 10]
            min_count = 2 if self.is_integer or tick_count < 5 else 4
            axis.set_major_locator(
                MaxNLocator(tick_count, steps=steps, integer=self.is_integer, min_n_ticks=min_count)
            )
            axis.set_major_formatter(ScalarFormatter(useOffset=False))


def format_axis_label(column: str | None, axis: Axis | None) -> str:
    """Return the name of `column`, with the unit in which durations are plotted."""
    return (column or "") + (" (days)" if axis and axis.is_duration else "")


def share_limits(axes: Sequence[Axes], x_margin: float = 0.02) -> None:
    """Give all panels the same limits.

    The limits stay automatic, so that they adapt if the user switches an axis to a log scale.
    """
    corners = np.array([(*ax.dataLim.get_points(), ax.dataLim.minpos) for ax in axes])
    corners = np.where(np.isfinite(corners), corners, np.nan).reshape(-1, 2)
    # A panel with no positive value on one axis must still contribute to the other.
    corners = np.where(np.isnan(corners), np.fmax.reduce(corners), corners)
    for ax in axes:
        ax.update_datalim(corners)
        ax.margins(x_margin, 0.05)
