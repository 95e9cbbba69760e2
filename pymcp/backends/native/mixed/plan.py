"""A model traced and assembled for the kernels, and the conversions from and to its values."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pymcp.backends.native.kernels.records import ABSENT
from pymcp.backends.native.mixed.kernels import types
from pymcp.backends.native.mixed.layout import Layout
from pymcp.backends.native.mixed.locations import LocationPrior
from pymcp.backends.native.mixed.moves.sweep import Move, build_steps
from pymcp.backends.native.mixed.posterior import Posterior
from pymcp.backends.native.mixed.tracing.assembler import assemble_steps
from pymcp.backends.native.mixed.tracing.graph import Node, Value
from pymcp.expressions.nodes import evaluate_expression
from pymcp.typing import FloatArray, IntArray


class Plan:
    """What all chains share.

    Attributes:
        steps: By move, in the order of `program.steps`.
        row_coordinates: The coordinate of each row of `types.Tuning`.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self.posterior = layout, Posterior(layout)
        self.steps = build_steps(self.posterior)
        self.row_coordinates = np.array(
            [index for step in self.steps.values() for index in step.coordinates], np.int64
        )
        self.program = self.assemble_program()

    def assemble_program(self) -> types.Program:
        table, (x_min, x_max) = self.posterior.gram_tracer.table, self.layout.model.x_range
        instructions, steps = assemble_steps(self.posterior.graph, self.steps.values())
        return types.Program(
            instructions=instructions,
            steps=steps,
            sorted_x=table.sorted_x,
            lane_starts=table.lane_starts,
            suffix_sums=table.stack_suffix_sums(),
            x_min=float(x_min),
            x_width=float(x_max - x_min) or 1.0,
        )

    def get_step_index(self, move: Move) -> int:
        return list(self.steps).index(move)

    def create_memory(self) -> FloatArray:
        memory = np.zeros(self.posterior.graph.memory_size)
        self.write_variables(memory, self.posterior.graph.initial_values)
        return memory

    def write_variables(self, memory: FloatArray, pairs: Iterable[tuple[Node, Value]]) -> None:
        for node, value in pairs:
            if node.is_vector:
                memory[node.address : node.address + self.layout.lane_count] = value
            else:
                memory[node.address] = value

    def list_addresses(self, variables: Sequence[Node]) -> IntArray:
        """Return the address of every element of `variables`."""
        lengths = (self.layout.lane_count if node.is_vector else 1 for node in variables)
        ranges = [node.address + np.arange(n) for node, n in zip(variables, lengths, strict=True)]
        return np.concatenate([np.zeros(0, np.int64), *ranges])

    def write_initial_state(self, memory: FloatArray, values: Mapping[str, float]) -> None:
        """Groups whose deviation is not in `values` start at the median of their location."""
        posterior, model = self.posterior, self.layout.model
        position = posterior.coordinate_system.compute_position(values)
        self.write_variables(memory, zip(posterior.position, position, strict=False))
        prior = LocationPrior(model, posterior.gram_tracer.table, values)
        locations: list[Value] = []
        for point, center in zip(prior.varying_points, prior.varying_centers, strict=True):
            names = model.parameter[str(point.deviation)].scalar_names
            deviations = np.array([values.get(name, np.nan) for name in names])
            median = prior.compute_next_median(locations)
            locations.append(np.where(np.isnan(deviations), median, center + deviations))
        self.write_variables(memory, zip(posterior.locations, locations, strict=True))

    def list_value_addresses(self) -> IntArray:
        """Return an address for each of `Model.scalar_names`, as `convert_draws` expects."""
        posterior, model = self.posterior, self.layout.model
        addresses = np.full(len(model.scalar_names), posterior.graph.zero.address)
        for coordinate, variable in zip(posterior.coordinates, posterior.position, strict=False):
            addresses[coordinate.value_index] = variable.address
        for column, variable in zip(self.layout.columns, posterior.column_values, strict=True):
            is_present = column.value_indices != ABSENT
            addresses[column.value_indices[is_present]] = self.list_addresses([variable])[
                is_present
            ]
        points = posterior.current.location_prior.varying_points
        for point, variable in zip(points, posterior.deviations, strict=True):
            addresses[model.slices[str(point.deviation)]] = self.list_addresses([variable])
        return addresses

    def split_draws(self, draws: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the positions and the change points' deviations in unconverted draws."""
        model, dense_columns = self.layout.model, self.layout.columns[self.layout.local_count :]
        position_indices = [coordinate.value_index for coordinate in self.posterior.coordinates]
        position_indices += [column.value_indices[0] for column in dense_columns]
        slices = [model.slices[point.deviation] for point in model.change_points if point.deviation]
        deviations = np.concatenate([draws[..., :0], *(draws[..., s] for s in slices)], axis=2)
        return draws[..., position_indices], deviations

    def convert_draws(self, draws: FloatArray) -> None:
        """Turn coordinates and departures into parameter values, in place."""
        posterior, model = self.posterior, self.layout.model
        indices = {name: index for index, name in enumerate(model.scalar_names)}
        position = [draws[..., item.value_index].copy() for item in posterior.coordinates]
        values = posterior.coordinate_system.compute_values(position)
        for name in values.keys() & indices.keys():
            draws[..., indices[name]] = values[name]
        for name, location in self.layout.linear_model.locations.items():
            values[name] = draws[..., indices[name]]
            if location != 0:
                values[name] += evaluate_expression(location, values)
