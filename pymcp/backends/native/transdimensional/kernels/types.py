"""The kernels' data. Rows are sorted by x, and x is scaled to [0, 1].

A segment has `local_count` coefficients: its level at the start, any covariates, and with slopes
its level at the end. A joined segment shares its first coefficient with the last of its
predecessor, so the coefficients of segment j always start at index `j * stride`.
"""

from typing import NamedTuple

import numpy as np

from pymcp.backends.native.kernels.records import BoolArray, RecordArray, define_record
from pymcp.typing import FloatArray, IntArray

GAUSSIAN, COUNT, BINOMIAL = range(3)
MAX_LAG = 2
MAX_LAG_SPAN = 16  # segments, empty ones included, that the lags of one row may cross
MOVES_PER_CHANGE = 3
MAX_ADDED_COUNT = 8  # boundaries that one proposal may write

# `position` is the index of a gap between distinct x, plus the fraction of that gap.
BOUNDARY = define_record(position=float, location=float, row=int)
SCALAR_PRIOR = define_record(
    distribution=int, arguments=(float, 3), lower=float, upper=float, is_fixed=bool
)
# `tail` is the Student-t's nu or the negative binomial's shape; inf is Gaussian or Poisson.
# `lags` are partial autocorrelations if the order is sampled, and AR coefficients otherwise.
NOISE = define_record(sigma=float, tail=float, order=int, lags=(float, MAX_LAG))
# The factors scale the prior SDs of later levels and of slopes.
JUMP_PRIOR = define_record(level_factor=float, slope_factor=float, persistence=float)


class Layout(NamedTuple):
    """Which coefficients a segment has. Columns are local (1, covariates, x), then shared."""

    local_count: int
    shared_count: int
    stride: int
    end_offset: int  # of the level at a segment's end
    first_has_slope: bool
    later_has_slope: bool
    has_segment_sigma: bool


class Series(NamedTuple):
    """The data. Arrays with a response axis have it first."""

    likelihood: int
    edges: FloatArray  # the distinct x
    edge_rows: IntArray  # the first row at or after each edge
    columns: FloatArray  # zero where the response is missing
    is_missing: BoolArray
    precisions: FloatArray
    frequencies: FloatArray  # the powers of the rows' likelihoods
    cumulative_frequencies: FloatArray
    counts: FloatArray
    trials: FloatArray
    link_responses: FloatArray  # the targets with their offsets
    distinct_counts: FloatArray
    distinct_frequencies: FloatArray
    birth_cdf: FloatArray  # the proposal distribution of gaps, at each edge


class Priors(NamedTuple):
    log_count_priors: FloatArray  # with the normalizing constant of the locations' prior
    min_length: float
    min_row_count: int
    means: FloatArray  # response, first or later segment, column
    sds: FloatArray
    sigmas: RecordArray  # by response: of sigma, or of each segment's log sigma
    tails: RecordArray
    lags: RecordArray  # response, lag
    sigma_floors: FloatArray
    samples_tail_model: bool
    max_sampled_order: int  # 0 if the order is fixed
    scale_block_size: int  # rows between possible changes of the noise scale; 0 for no changes
    samples_step_priors: bool  # of the levels and lengths of segments without slopes
    min_jump_sds: FloatArray  # by response, at a persistence of 1
    samples_slope_prior: bool
    scales_first_slope: bool


class Segmentation(NamedTuple):
    """Consecutive segments. Segment j lies between boundaries j and j + 1."""

    boundaries: RecordArray
    coefficients: FloatArray
    log_sigmas: FloatArray
    shared: FloatArray


class Block(NamedTuple):
    """The part of a `Segmentation` that one update draws, given the rest."""

    segment_count: int
    free_start: int  # indices of coefficients
    free_stop: int
    row_start: int
    row_stop: int
    shared_count: int  # 0 if the shared coefficients are fixed


class Chain(NamedTuple):
    segment_count: IntArray  # one element
    segmentation: Segmentation
    noise: RecordArray
    jump_priors: RecordArray
    concentration: FloatArray  # one element: of the prior on the segments' lengths
    targets: FloatArray  # the response on the link scale; a missing one holds its residual
    tail_weights: FloatArray  # precision times frequency, or times the Student-t's latent weight
    is_regime_start: BoolArray  # response, block of rows
    block_sigmas: FloatArray
    log_mass: FloatArray  # one element


class BandedSystem(NamedTuple):
    """Normal equations: a band for segments, bordered by shared columns and the right side."""

    band: FloatArray  # `band[i, k]` is element (i, i - k)
    border: FloatArray
    corner: FloatArray


class Workspace(NamedTuple):
    """Buffers that hold nothing from one sweep to the next."""

    system: BandedSystem
    current: Segmentation
    proposed: Segmentation
    solution: Segmentation
    added_positions: FloatArray
    filters: FloatArray  # response, min(row, MAX_LAG), lag
    filtered: FloatArray  # the columns and, last, the target, with the lags filtered out
    weights: FloatArray
    prefix_sums: FloatArray  # response, pair of columns, row
    baselines: FloatArray  # the linear predictor without the coefficients being drawn
    moments: FloatArray
    band_form: FloatArray
    border_form: FloatArray
    lag_moments: FloatArray
    block_sums: FloatArray
    curve: FloatArray
    residuals: FloatArray
    squares: FloatArray
    scale_precisions: FloatArray
    predictions: FloatArray
    expansion_points: FloatArray


class Schedule(NamedTuple):
    """Warm-up records nothing, and adds `MOVES_PER_CHANGE` to `move_count` for each change point.

    Its first `search_count` sweeps keep the noise at its initial values, unless they reach
    `max_search_segment_count`: it is easier to remove a surplus change point than to find one that
    autocorrelation or heavy tails already explain. Its last `mass_count` sweeps estimate
    `Chain.log_mass`.
    """

    sweep_count: int
    move_count: int
    is_warmup: bool
    search_count: int = 0
    max_search_segment_count: int = 0
    mass_count: int = 0


class Output(NamedTuple):
    """Draws. Segments of all draws are concatenated."""

    completed_count: IntArray  # one element
    stop: IntArray  # one element; another thread sets it to interrupt
    segment_counts: IntArray
    starts: FloatArray
    coefficients: FloatArray  # segment, response, column; a level at the start, and a slope
    log_sigmas: FloatArray
    shared: FloatArray
    sigmas: FloatArray  # draw, response, block of rows
    tails: FloatArray
    ar_coefficients: FloatArray


class Sampler(NamedTuple):
    layout: Layout
    series: Series
    priors: Priors
    chain: Chain
    workspace: Workspace
    rng: np.random.Generator
