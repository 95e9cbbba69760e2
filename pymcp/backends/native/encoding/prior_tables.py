"""A model's priors as tables and postfix programs."""

import math
from dataclasses import replace

import numpy as np

from pymcp.backends.native.kernels.priors import tables
from pymcp.backends.native.kernels.priors.distributions import (
    DISTRIBUTION_CODES,
    UNIFORM,
    compute_general_log_normalizer,
)
from pymcp.backends.native.kernels.priors.expressions import CONSTANT, OPCODES, VALUE
from pymcp.backends.native.kernels.records import ABSENT, UNLINKED, RecordArray, create_record
from pymcp.distributions.registry import DISTRIBUTIONS
from pymcp.expressions.analysis import apply_operator
from pymcp.expressions.nodes import Expression, Operation, Reference, collect_references
from pymcp.model.locations import LocationCells, find_location_cells
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Model
from pymcp.numerics.numba_compat import link_kernel

LOCATION_ROLES = ("change_point", "change_point_coefficient", "transition_width")


def get_value_index(model: Model, name: str | None) -> int:
    """Return the index at which a parameter starts in a vector of values, or ABSENT for None."""
    return ABSENT if name is None else model.slices[name].start


def list_location_parameters(model: Model) -> list[str]:
    """Return the free change points in order, then their free coefficients and widths."""
    return [
        parameter.name
        for role in LOCATION_ROLES
        for parameter in model.parameters
        if parameter.role == role and isinstance(parameter.prior, Distribution)
    ]


def is_truncated(prior: Distribution) -> bool:
    return prior.lower != -math.inf or prior.upper != math.inf


class _ProgramBuilder:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.instructions: list[tuple] = []

    def append_expression(self, expression: Expression) -> tuple[int, int]:
        """Return the range of the instructions that compute `expression`."""
        start, operand_count, operand = len(self.instructions), 0, 0.0
        if isinstance(expression, Operation):
            for child in expression.operands:
                self.append_expression(child)
            opcode, operand_count = OPCODES[expression.operator], len(expression.operands)
        elif isinstance(expression, Reference):
            opcode, operand = VALUE, get_value_index(self._model, expression.name)
        else:
            opcode, operand = CONSTANT, expression
        self.instructions.append(
            create_record(
                tables.INSTRUCTION, opcode=opcode, operand_count=operand_count, operand=operand
            )
        )
        return start, len(self.instructions)


def rewrite_as_gamma(prior: Distribution) -> Distribution:
    if prior.name == "dexp":
        return replace(prior, name="dgamma", arguments=(1.0, *prior.arguments))
    if prior.name == "dchisqr":
        shape = apply_operator("/", *prior.arguments, 2.0)
        return replace(prior, name="dgamma", arguments=(shape, 0.5))
    return prior


def _encode_scalar_prior(value_index: int, prior: Distribution, program: _ProgramBuilder) -> tuple:
    padding = (0.0,) * (tables.ARGUMENT_COUNT - len(prior.expressions))
    arguments = (*prior.arguments, *padding, prior.lower, prior.upper)
    is_variable = [bool(collect_references(argument)) for argument in arguments]
    is_translation_only = (
        DISTRIBUTIONS[prior.name].is_symmetric
        and not is_truncated(prior)
        and not any(is_variable[1:])
    )
    pairs = list(zip(arguments, is_variable, strict=True))
    ranges = [program.append_expression(item) if varies else (0, 0) for item, varies in pairs]
    return create_record(
        tables.SCALAR_PRIOR,
        value_index=value_index,
        distribution=DISTRIBUTION_CODES[prior.name],
        has_parents=any(is_variable),
        needs_normalizer=any(is_variable) and not is_translation_only,
        constants=[0.0 if varies else item for item, varies in pairs],
        program_starts=[start for start, _ in ranges],
        program_stops=[stop for _, stop in ranges],
    )


def _encode_change_points(model: Model) -> RecordArray:
    records, covariate_start = [], 0
    for point in model.change_points:
        lower, upper = model.get_location_bounds(point.index)
        records.append(
            create_record(
                tables.CHANGE_POINT,
                value_index=get_value_index(model, point.name),
                sd_index=get_value_index(model, point.sd),
                deviation_index=get_value_index(model, point.deviation),
                width_index=get_value_index(model, point.width),
                covariate_start=covariate_start,
                covariate_stop=(covariate_start := covariate_start + len(point.covariate_terms)),
                lower_change_point=lower.change_point or ABSENT,
                lower_offset=lower.offset,
                upper_change_point=upper.change_point or ABSENT,
                upper_offset=upper.offset,
            )
        )
    return np.array(records, tables.CHANGE_POINT)


def _encode_constraints(model: Model) -> RecordArray:
    has_covariates = {point.index: bool(point.covariate_terms) for point in model.change_points}
    records = []
    for constraint in model.constraints:
        ends = {constraint.earlier, constraint.later}
        records.append(
            create_record(
                tables.CONSTRAINT,
                earlier=constraint.earlier,
                later=constraint.later,
                length=constraint.length,
                is_per_cell=ends <= has_covariates.keys() and any(map(has_covariates.get, ends)),
            )
        )
    return np.array(records, tables.CONSTRAINT)


def encode_priors(model: Model, cells: LocationCells | None = None) -> tables.Priors:
    """Encode the priors. `cells` are the location cells of `model.rows`, if already known."""
    cells = cells or find_location_cells(model, model.rows)
    program, location_parameters = _ProgramBuilder(model), list_location_parameters(model)
    priors_by_name, derived_values, positive_indices = {}, [], []
    for parameter in model.sorted_scalars:
        index, prior = get_value_index(model, parameter.name), parameter.prior
        if isinstance(prior, Distribution):
            priors_by_name[parameter.name] = _encode_scalar_prior(
                index, rewrite_as_gamma(prior), program
            )
        elif prior is not None and parameter.parents:
            start, stop = program.append_expression(prior)
            derived_values.append(
                create_record(
                    tables.DERIVED_VALUE, value_index=index, program_start=start, program_stop=stop
                )
            )
        else:
            continue
        if parameter.is_positive:
            positive_indices.append(index)
    leading = [priors_by_name.pop(name) for name in location_parameters]
    scalars = np.array([*leading, *priors_by_name.values()], tables.SCALAR_PRIOR)
    normalizer = UNLINKED
    if np.any(scalars["needs_normalizer"] & (scalars["distribution"] != UNIFORM)):
        normalizer = link_kernel(compute_general_log_normalizer, UNIFORM, *[0.0] * 5)

    columns = [
        (get_value_index(model, term.parameter), term.column)
        for point in model.change_points
        for term in point.terms
        if term.column is not None
    ]
    covariates = [
        create_record(
            tables.COVARIATE,
            value_index=index,
            mean=model.rows.columns[column].mean(),
            minimum=model.rows.columns[column].min(),
            maximum=model.rows.columns[column].max(),
        )
        for index, column in columns
    ]
    cell_covariates = np.empty((len(cells.rows), len(columns)))
    for index, (_, column) in enumerate(columns):
        cell_covariates[:, index] = cells.rows.columns[column]
    cell_levels, level_count = np.zeros(len(cells.rows), np.int64), 1
    if model.cp_group_col:
        cell_levels[:] = cells.rows.groups[model.cp_group_col]
        level_count = len(model.levels[model.cp_group_col])
    row_constraint = model.row_constraint
    return tables.Priors(
        program=np.array(program.instructions, tables.INSTRUCTION),
        derived_values=np.array(derived_values, tables.DERIVED_VALUE),
        scalars=scalars,
        free_change_point_count=sum(
            model.parameter[name].role == "change_point" for name in location_parameters
        ),
        location_parameter_count=len(location_parameters),
        positive_indices=np.array(positive_indices, np.int64),
        general_normalizer=normalizer,
        change_points=_encode_change_points(model),
        constraints=_encode_constraints(model),
        min_row_count=int(row_constraint.row_count) if row_constraint else 0,
        sorted_x=np.array(row_constraint.sorted_x if row_constraint else [], float),
        covariates=np.array(covariates, tables.COVARIATE),
        cell_covariates=cell_covariates,
        cell_levels=cell_levels,
        level_cell_starts=np.searchsorted(cell_levels, np.arange(level_count + 1)),
        dirichlet=float(model.dirichlet),
        x_min=float(model.x_range[0]),
        x_max=float(model.x_range[1]),
    )
