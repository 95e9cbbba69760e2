"""The set of values that a response, a mean or a parameter can take."""

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Support:
    lower: float = -math.inf
    upper: float = math.inf
    is_discrete: bool = False
    is_open: bool = False  # whether the bounds themselves are excluded

    @property
    def is_bounded(self) -> bool:
        return self.lower > -math.inf or self.upper < math.inf

    def excludes(self, values: Any) -> Any:
        """Return whether each value lies beyond a bound. NaN is not excluded."""
        if self.is_open:
            return (values <= self.lower) | (values >= self.upper)
        return (values < self.lower) | (values > self.upper)


REAL = Support()
POSITIVE = Support(0.0, is_open=True)
NON_NEGATIVE = Support(0.0)
COUNT = Support(0.0, is_discrete=True)
PROBABILITY = Support(0.0, 1.0)
OPEN_UNIT_INTERVAL = Support(0.0, 1.0, is_open=True)
