"""The arrays that the kernels of the mixed-model sampler read and write."""

from typing import NamedTuple

import numpy as np

from pymcp.backends.native.kernels.records import RecordArray, define_record
from pymcp.typing import FloatArray, IntArray

# `out = immediate * a * b + c`. The suffix says whether a, b and c are scalars or vectors.
MULTIPLY_ADD_SSS, MULTIPLY_ADD_VSS, MULTIPLY_ADD_VSV, MULTIPLY_ADD_VVS, MULTIPLY_ADD_VVV = range(5)
# Elementwise functions. SELECT is `c if a < b else d`.
SELECT, RECIPROCAL, SQRT, EXP, LOG, NORMAL_LOG_MASS = _VECTOR_OPCODES = range(5, 11)
SCALAR_SELECT, SCALAR_RECIPROCAL, SCALAR_SQRT = range(11, 14)
SCALAR_EXP, SCALAR_LOG, SCALAR_NORMAL_LOG_MASS = range(14, 17)
SCALAR_OPCODES = dict(zip(_VECTOR_OPCODES, range(11, 17), strict=True))
BROADCAST = 17  # the scalar a in every lane
DOT = 18  # the sum of a * b over the lanes; c is 1 in each lane and 0 in the padding
SEARCH = 19  # the index in `sorted_x` of the lane's first x >= a; `immediate` is the padding
GATHER = 20  # `suffix_sums[a, immediate]`
LOG_KERNEL = 21  # of the prior distribution `immediate` at a, with the arguments b, c and d
DRAW_UNIFORM, DRAW_NORMAL, DRAW_GAMMA = range(22, 25)  # `immediate` is the gamma's shape

# `out` and `a` to `d` are addresses in `Chain.memory`.
INSTRUCTION = define_record(
    opcode=np.uint32,
    length=np.uint32,
    out=np.uint32,
    a=np.uint32,
    b=np.uint32,
    c=np.uint32,
    d=np.uint32,
    immediate=float,
)
# A step runs its setup once, and its body repeatedly. If it has coordinates, it is a Metropolis
# step: the body computes the log target at the proposal, and the finish runs after an acceptance.
# Its coordinates have consecutive rows in the arrays of `Tuning`, with the change points first.
STEP = define_record(
    setup_start=int,
    body_start=int,
    finish_start=int,
    stop=int,
    first_row=int,
    coordinate_count=int,
    change_point_count=int,
    is_mandatory=bool,  # setup and finish run even if the step is skipped
    setup_computes_target=bool,
)
LOG_TARGET_ADDRESS, INVERSE_TEMPERATURE_ADDRESS, PROPOSAL_ADDRESS = range(3)

# The kinds of Metropolis proposal. A step without coordinates adds up their rates.
RELOCATE, REDRAW, COPULA, MULTISCALE, WALK = range(5)
PROPOSAL_KIND_COUNT = 5


class Program(NamedTuple):
    """What all chains share and never change."""

    instructions: RecordArray  # INSTRUCTION
    steps: RecordArray  # STEP
    sorted_x: FloatArray  # by lane, then ascending
    lane_starts: IntArray  # by lane, and one more: its first index in `sorted_x`
    suffix_sums: FloatArray  # index in `sorted_x`, moment
    x_min: float
    x_width: float


class Tuning(NamedTuple):
    """What the chains adapt together between the windows of warm-up."""

    sweep_count: int  # per iteration
    adaptation_rate: float  # of `Chain.walk_factors`; 0 after warm-up
    step_probabilities: FloatArray  # by step: that it runs in a sweep
    proposal_rates: FloatArray  # step, proposal kind: the mean count when the step runs
    max_distances: FloatArray  # by row: the range of a multiscale proposal
    component_count: int  # of the copula's mixture; each repeats the rows of the next two
    knots: FloatArray  # row, knot: posterior quantiles
    score_factors: FloatArray  # row, coordinate: the Cholesky factor of the scores' covariance


class Chain(NamedTuple):
    memory: FloatArray
    proposal: FloatArray  # a view of `memory` from `PROPOSAL_ADDRESS`
    position: FloatArray  # of the running step, before the proposal
    deviates: FloatArray  # scratch, by coordinate
    walk_factors: FloatArray  # row, coordinate: maps standard normal deviates to a random walk
    proposal_counts: FloatArray  # step, proposal kind
    acceptance_counts: FloatArray


class Output(NamedTuple):
    addresses: IntArray  # by column of `values`
    values: FloatArray  # iteration, column
    completed_count: IntArray  # one element, which the waiting thread reads
    stop: IntArray  # one element, which the waiting thread sets


class Sampler(NamedTuple):
    """The one argument that the kernels share."""

    program: Program
    tuning: Tuning
    chain: Chain
    rng: np.random.Generator
