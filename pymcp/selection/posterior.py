"""What `Selection` needs from a posterior, whichever method computed it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd

from pymcp.model.spec import Response
from pymcp.typing import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class ChangePointDraws:
    """The change points of all draws, concatenated. Each draw's are in order.

    Attributes:
        counts: By draw.
        effects: By column name, such as "jump": what changes at each change point.
    """

    counts: IntArray
    locations: FloatArray
    effects: dict[str, FloatArray]

    @property
    def draw_indices(self) -> IntArray:
        return np.repeat(np.arange(len(self.counts)), self.counts)


@dataclass(frozen=True)
class RowQuery:
    """A quantity by row. The fields are the arguments of `fitted` and `predict`."""

    newdata: Any
    dpar: Literal["epred", "sigma", "prediction"]
    scale: Literal["response", "linear"]
    rate: bool
    draw_count: int


class Posterior(Protocol):
    @property
    def count_probabilities(self) -> FloatArray:
        """From 0 change points to the largest number that the table lists."""

    @property
    def change_points(self) -> ChangePointDraws: ...

    @property
    def warnings(self) -> tuple[str, ...]: ...

    def tabulate_noise(self) -> pd.DataFrame:
        """Return `prob` by noise model."""

    def tabulate_evidence(self) -> pd.DataFrame:
        """Return `log_evidence` and `log_evidence_mcse` by count."""

    def iterate_draws(
        self, query: RowQuery, rng: np.random.Generator
    ) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield row indices with their rows by draws. Responses' rows follow one another."""


def name_effects(response: Response, effects: dict[str, FloatArray]) -> dict[str, FloatArray]:
    return {f"{response.prefix}{name}": values for name, values in effects.items()}


def select_draw_indices(available_count: int, draw_count: int) -> IntArray:
    """Return evenly spaced indices."""
    return np.arange(draw_count) * available_count // draw_count
