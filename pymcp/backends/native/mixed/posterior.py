"""The variables that hold a chain's state, and the densities that the moves trace from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pymcp.backends.native.mixed.coordinates import CoordinateSystem
from pymcp.backends.native.mixed.gram import GramTracer
from pymcp.backends.native.mixed.kernels import types
from pymcp.backends.native.mixed.layout import Layout
from pymcp.backends.native.mixed.likelihood import ColumnPrior, NormalEquations
from pymcp.backends.native.mixed.locations import LocationPrior, Sites
from pymcp.backends.native.mixed.priors import (
    trace_constraints,
    trace_lkj_log_prior,
    trace_scalar_log_prior,
)
from pymcp.backends.native.mixed.tracing.graph import Graph, Node, Value

MAX_CONDITIONAL_COLUMN_COUNT = 12  # beyond this, joint proposals for the dense columns fail


@dataclass(frozen=True, eq=False)
class Population:
    """What follows from one `Posterior.position`."""

    values: dict[str, Value]
    dense_values: Sequence[Value]
    location_prior: LocationPrior
    column_prior: ColumnPrior
    log_prior_terms: list[Value]


class Posterior:
    """The traced model.

    Attributes:
        position: The `coordinates`, then the values of the dense columns.
        column_values: The departures and deviations of each of `Layout.columns`.
        precisions: Of each column's prior. That of a Student-t prior is a latent variable.
        locations: Of each varying change point, by lane.
        deviations: The locations less their centers, as of the end of a sweep.
        odds: The locations' quantiles, between two steps of a sweep.
        log_weights: Each lane's log density at `odds`, in probability coordinates.
        has_conditional_sites: Whether the sites depend on the dense columns' values.
        site_precisions: By location and earlier location. Warm-up sets the sites.
        site_coefficients: By location: the intercept and slopes of its weighted mean.
        log_prior: Recorded in warm-up, as are `log_likelihood` and `approximate_locations`.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self.coordinate_system = layout, CoordinateSystem(layout)
        self.coordinates = self.coordinate_system.coordinates
        dense_columns = layout.columns[layout.local_count :]
        dimension = len(self.coordinates) + len(dense_columns)
        self.graph = graph = Graph(layout.lane_count, types.PROPOSAL_ADDRESS + dimension)
        self.log_target = graph.reserved_variables[types.LOG_TARGET_ADDRESS]
        self.proposal = graph.reserved_variables[types.PROPOSAL_ADDRESS :]
        inverse_temperature = graph.reserved_variables[types.INVERSE_TEMPERATURE_ADDRESS]
        self.gram_tracer = GramTracer(layout, graph, inverse_temperature)

        self.position = [graph.create_variable(0.0) for _ in range(dimension)]
        self.column_values = self._create_vectors(layout.local_count)
        self.column_values += self.position[len(self.coordinates) :]
        self.precisions = [
            graph.create_variable(column.precision, value.is_vector)
            if column.df < math.inf
            else column.precision
            for column, value in zip(layout.columns, self.column_values, strict=True)
        ]
        count = sum(point.sd is not None for point in layout.model.change_points)
        self.locations, self.deviations, self.odds, self.approximate_locations = (
            self._create_vectors(count) for _ in range(4)
        )
        self.log_weights = graph.create_variable(0.0, is_vector=True)
        self.log_prior, self.log_likelihood = graph.create_variable(0.0), graph.create_variable(0.0)
        self.has_conditional_sites = (
            count > 0
            and dimension > 0
            and len(dense_columns) <= MAX_CONDITIONAL_COLUMN_COUNT
            and not any(column.is_deviation for column in dense_columns)
        )
        regressor_count = len(dense_columns) * self.has_conditional_sites
        self.site_precisions = [self._create_vectors(index + 1) for index in range(count)]
        self.site_coefficients = [self._create_vectors(1 + regressor_count) for _ in range(count)]
        self.current = self.trace_population(self.position)

    def _create_vectors(self, count: int) -> list[Node]:
        return [self.graph.create_variable(0.0, is_vector=True) for _ in range(count)]

    def trace_population(self, position: Sequence[Value]) -> Population:
        graph, model, count = self.graph, self.layout.model, len(self.coordinates)
        values = self.coordinate_system.compute_values(position[:count])
        location_prior = LocationPrior(model, self.gram_tracer.table, values)
        terms = [
            *self.coordinate_system.trace_log_jacobians(position[:count], values),
            *trace_constraints(graph, model, values, location_prior.centers),
            *(trace_lkj_log_prior(block, values) for block in model.blocks if block.correlation),
            *(
                trace_scalar_log_prior(graph, coordinate.parameter, values)
                for coordinate in self.coordinates
                if coordinate.parameter.role != "correlation"
            ),
        ]
        column_prior = ColumnPrior(self.layout, values, self.precisions)
        return Population(values, position[count:], location_prior, column_prior, terms)

    def trace_sites(self, population: Population) -> Sites:
        weighted_means = [
            sum(map(Node.__mul__, slopes, population.dense_values, strict=False), intercept)
            for intercept, *slopes in self.site_coefficients
        ]
        return Sites(self.site_precisions, weighted_means)

    def list_log_prior_terms(
        self, population: Population, locations: Sequence[Value]
    ) -> list[Value]:
        """Return the terms of the log prior of the coordinates and the locations."""
        lane_terms = population.location_prior.trace_log_density(self.graph, locations)
        return [*population.log_prior_terms, self.graph.sum_lanes(lane_terms)]

    def trace_equations(
        self,
        population: Population,
        locations: Sequence[Value],
        dense_values: Sequence[Value] | None = None,
    ) -> NormalEquations:
        all_locations = population.location_prior.merge_locations(locations)
        gram = self.gram_tracer.trace_gram(population.values, all_locations, dense_values)
        return NormalEquations(self.layout, gram, population.column_prior)

    def trace_lane_log_density(self, population: Population, locations: Sequence[Value]) -> Value:
        """Return each lane's terms of the log posterior, with the local columns integrated out."""
        equations = self.trace_equations(population, locations, population.dense_values)
        log_prior = population.location_prior.trace_log_density(self.graph, locations)
        return equations.trace_lane_log_likelihood() + log_prior

    def trace_shared_log_density(self, population: Population) -> Value:
        """Return the terms that are in neither the lanes' densities nor `log_prior_terms`."""
        prior, variance = (
            population.column_prior,
            self.gram_tracer.trace_variance(population.values),
        )
        log_density = prior.trace_dense_exponent(population.dense_values)
        return log_density + prior.trace_log_normalizer(variance, dense_count=0)

    @cached_property
    def current_lane_log_density(self) -> Value:
        return self.trace_lane_log_density(self.current, self.locations)
