"""A data frame as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pymcp.families.additions import ADDITIONS
from pymcp.typing import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class ModelData:
    """Rows in the frame's own order.

    Attributes:
        x: Zeros if the model has no x. Dates are days since the first fitted date.
        responses: Responses by rows; NaN where missing or absent.
        additions: The response additions that the formula lists, by their key in `ADDITIONS`.
        columns: What terms and offsets multiply.
        groups: Indices into `Model.levels`. Unseen levels count on from there.
        series: Zeros if there is one series. Unseen series count on from the fitted ones.
    """

    x: FloatArray
    responses: FloatArray
    additions: Mapping[str, FloatArray]
    columns: tuple[FloatArray, ...]
    groups: Mapping[str, IntArray]
    series: IntArray

    def __len__(self) -> int:
        return len(self.x)

    @property
    def response(self) -> FloatArray:
        """The only response. Use `Model.split_responses` if there can be several."""
        (response,) = self.responses
        return response

    def get_addition(self, name: str) -> FloatArray:
        """Return an addition's values, which are neutral if the formula does not list it."""
        if name in self.additions:
            return self.additions[name]
        return np.full(len(self), ADDITIONS[name].neutral_value)

    def take_rows(self, indices: IntArray | slice) -> ModelData:
        return ModelData(
            self.x[indices],
            self.responses[:, indices],
            {name: values[indices] for name, values in self.additions.items()},
            tuple(column[indices] for column in self.columns),
            {name: codes[indices] for name, codes in self.groups.items()},
            self.series[indices],
        )
