"""The parameters that Metropolis steps update, on unconstrained scales."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pymcp.backends.native.mixed.layout import Layout
from pymcp.backends.native.mixed.tracing.graph import Value
from pymcp.expressions.nodes import evaluate_expression
from pymcp.model.locations import build_mean_center
from pymcp.model.parameters import Distribution, Parameter


@dataclass(frozen=True)
class Coordinate:
    """One scalar. The transform "mean_center" takes a change point to its mean center."""

    name: str
    parameter: Parameter
    value_index: int
    transform: Literal["identity", "log", "atanh", "mean_center"]


class CoordinateSystem:
    """Converts between coordinates and parameter values, which may be traced or arrays."""

    def __init__(self, layout: Layout) -> None:
        model, integrated = layout.model, layout.linear_model.locations
        self.coordinates: list[Coordinate] = []
        for parameter in sorted(model.parameters, key=lambda p: p.role != "change_point"):
            start = model.slices[parameter.name].start
            if parameter.role == "correlation":
                for index, name in enumerate(parameter.scalar_names, start):
                    self.coordinates.append(Coordinate(name, parameter, index, "atanh"))
            elif isinstance(parameter.prior, Distribution) and parameter.name not in integrated:
                transform: Literal["identity", "log", "mean_center"] = "identity"
                if parameter.is_positive or parameter.role == "change_point":
                    transform = "log" if parameter.is_positive else "mean_center"
                self.coordinates.append(Coordinate(parameter.name, parameter, start, transform))
        self._correlations = {
            p.name: p.scalar_names for p in model.parameters if p.role == "correlation"
        }
        self._mean_centers = {p.name: build_mean_center(model, p) for p in model.change_points}
        self._expressions = {
            parameter.name: parameter.prior
            for parameter in model.sorted_scalars
            if not isinstance(parameter.prior, Distribution | None)
            and parameter.name not in integrated
        }

    def compute_values(self, position: Sequence[Value]) -> dict[str, Value]:
        """Return every scalar that is not integrated out, and correlations also as lists."""
        values: dict[str, Value] = {
            name: item for name, item in self._expressions.items() if isinstance(item, float)
        }
        pairs = list(zip(self.coordinates, position, strict=True))
        for coordinate, value in reversed(pairs):  # change points need their coefficients
            match coordinate.transform:
                case "log":
                    value = np.exp(value)
                case "atanh":
                    value = 1.0 - 2.0 / (np.exp(2.0 * value) + 1.0)
                case "mean_center":
                    mean_center = self._mean_centers[coordinate.name]
                    value = value - evaluate_expression(
                        mean_center, values | {coordinate.name: 0.0}
                    )
            values[coordinate.name] = value
        for name, element_names in self._correlations.items():
            values[name] = [values[element] for element in element_names]
        for name, expression in self._expressions.items():
            values[name] = evaluate_expression(expression, values)
        return values

    def compute_position(self, values: Mapping[str, Value]) -> list[Value]:
        """Invert `compute_values`. Correlations that `values` lacks are zero."""
        transforms = {"identity": np.positive, "log": np.log, "atanh": np.arctanh}
        return [
            evaluate_expression(self._mean_centers[coordinate.name], values)
            if coordinate.transform == "mean_center"
            else transforms[coordinate.transform](values.get(coordinate.name, 0.0))
            for coordinate in self.coordinates
        ]

    def trace_log_jacobians(
        self, position: Sequence[Value], values: Mapping[str, Value]
    ) -> list[Value]:
        return [
            value
            if item.transform == "log"
            else np.log(1.0 - values[item.name] * values[item.name])
            for item, value in zip(self.coordinates, position, strict=True)
            if item.transform in ("log", "atanh")
        ]
