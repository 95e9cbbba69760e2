"""The coarsest regular grid that holds a column's dates, and rounding to it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

_DAY = np.timedelta64(1, "D")
_MICROSECOND = np.timedelta64(1, "us")


@dataclass(frozen=True)
class Resolution:
    """The step of a grid that starts at the first date.

    Attributes:
        step: In months, in calendar days, or in microseconds of elapsed time.
        month_offset: For months, the distance of each date from the start of a month.
    """

    step: np.timedelta64 = _DAY
    month_offset: np.timedelta64 | None = None

    @classmethod
    def from_timestamps(cls, timestamps: pd.DatetimeIndex) -> Resolution:
        timestamps = timestamps.dropna()
        local = timestamps.tz_localize(None).to_numpy()
        if not len(local) or local.min() == local.max():
            return cls()
        for month_shift in (0, 1):  # from the month's start, or back from its end
            months = local.astype("datetime64[M]") + np.timedelta64(month_shift, "M")
            offsets = local - months
            if (offsets == offsets[0]).all():
                return cls(_compute_common_step(months), offsets[0])
        step = _compute_common_step(local)
        if step % _DAY == np.timedelta64(0, "D"):
            return cls(step.astype("timedelta64[D]"))
        return cls(_compute_common_step((timestamps - timestamps[0]).to_numpy()))

    @property
    def is_calendar(self) -> bool:
        """Whether steps follow local time, in which a day is not always 24 hours."""
        return self.step.dtype != _MICROSECOND.dtype

    def round_up(self, times: np.ndarray, origin: np.datetime64) -> np.ndarray:
        """Return the first point of the grid from `origin` that is at or after each of `times`."""
        if self.month_offset is not None:
            origin = (origin - self.month_offset).astype("datetime64[M]")
            before = (times - self.month_offset - _MICROSECOND).astype("datetime64[M]")
            times = before + np.timedelta64(1, "M")
        with np.errstate(invalid="ignore"):  # NaT stays NaT
            rounded = (times + (origin - times) % self.step).astype("datetime64[us]")
        return rounded if self.month_offset is None else rounded + self.month_offset


def _compute_common_step(times: np.ndarray) -> np.timedelta64:
    differences = np.diff(times)
    return np.gcd.reduce(differences.view(np.int64)).astype(differences.dtype)
