"""The priors of a model as arrays."""

from typing import NamedTuple

from pymcp.backends.native.kernels.records import KernelAddress, RecordArray, define_record
from pymcp.typing import FloatArray, IntArray

# One step of a postfix program. `operand` is a constant or an index into `values`.
INSTRUCTION = define_record(opcode=int, operand_count=int, operand=float)
DERIVED_VALUE = define_record(value_index=int, program_start=int, program_stop=int)

# The arguments are three of the distribution, then the lower and the upper bound. Each is a
# constant, or a program if its range is not empty.
ARGUMENT_COUNT = 5
SCALAR_PRIOR = define_record(
    value_index=int,
    distribution=int,
    has_parents=bool,
    needs_normalizer=bool,
    constants=(float, ARGUMENT_COUNT),
    program_starts=(int, ARGUMENT_COUNT),
    program_stops=(int, ARGUMENT_COUNT),
)
# `MinDistanceConstraint`; `is_per_cell` if covariates make it differ between location cells.
CONSTRAINT = define_record(earlier=int, later=int, length=float, is_per_cell=bool)
# The bounds on a group's location are `LocationBound`s, with ABSENT for no change point.
CHANGE_POINT = define_record(
    value_index=int,
    sd_index=int,
    deviation_index=int,
    width_index=int,
    covariate_start=int,
    covariate_stop=int,
    lower_change_point=int,
    lower_offset=float,
    upper_change_point=int,
    upper_offset=float,
)
COVARIATE = define_record(value_index=int, mean=float, minimum=float, maximum=float)


class Priors(NamedTuple):
    """Change point k, counted from 1, is `change_points[k - 1]`."""

    program: RecordArray  # INSTRUCTION
    derived_values: RecordArray  # DERIVED_VALUE, parents first
    scalars: RecordArray  # SCALAR_PRIOR
    free_change_point_count: int  # these come first in `scalars`
    location_parameter_count: int  # also counts the coefficients and widths that follow them
    positive_indices: IntArray  # values that must be positive whatever their priors allow
    general_normalizer: KernelAddress
    change_points: RecordArray  # CHANGE_POINT
    constraints: RecordArray  # CONSTRAINT
    min_row_count: int  # between consecutive change points, or 0
    sorted_x: FloatArray  # the rows that `min_row_count` counts
    covariates: RecordArray  # COVARIATE
    cell_covariates: FloatArray  # location cell, covariate
    cell_levels: IntArray  # by location cell: the level of the change points' grouping, or 0
    level_cell_starts: IntArray  # by level, and one more: its first location cell
    dirichlet: float
    x_min: float
    x_max: float
