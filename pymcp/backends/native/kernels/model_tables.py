"""A model as the arrays that all chains share. One set of types serves every model.

`values` is a vector in the order of `Model.scalar_names`. Segments count from 0 here.
"""

from typing import NamedTuple

from pymcp.backends.native.kernels.priors.tables import Priors
from pymcp.backends.native.kernels.records import IndexArray, RecordArray, define_record
from pymcp.typing import FloatArray, IntArray

IDENTITY, LOG, LOGIT, PROBIT = range(4)
LINK_CODES = {"identity": IDENTITY, "log": LOG, "logit": LOGIT, "probit": PROBIT}
ABRUPT, LOGISTIC, LINEAR = range(3)
TRANSITION_CODES = {"abrupt": ABRUPT, "logistic": LOGISTIC, "linear": LINEAR}

# Rows of `State.predictors`. SCALE is log sigma or log shape; ar lags precede ma lags.
MU, SCALE, FIRST_LAG = range(3)
ALL_RESPONSES = ALL_SLOTS = -1

RESPONSE = define_record(
    row_start=int,
    row_stop=int,
    run_start=int,
    run_stop=int,
    term_start=int,
    term_stop=int,
    censored_start=int,
    censored_stop=int,
    scale_index=int,  # of a constant sigma or shape
    tail_index=int,  # of nu
    log_sigma_floor=float,
    # The Laplace pseudo-prior of missing responses, which replaces a tempered likelihood.
    latent_center=float,
    latent_scale=float,
)
# An offset has no `value_index`. A sparse term has a range of `Data.sparse_rows`.
TERM = define_record(
    response=int,
    predictor=int,
    value_index=int,
    grouping=int,
    column=int,
    power=int,
    first_segment=int,
    last_segment=int,
    is_sparse=bool,
    sparse_start=int,
    sparse_stop=int,
)
# Rows whose log-likelihoods are summed together. With a `value_index`, the sum omits a normal
# likelihood's sigma, which is that value or its exponential, and which moves at no cost per row.
SCALE_BLOCK = define_record(
    response=int,
    value_index=int,
    is_log=bool,
    sigma_floor=float,
    is_drawn=bool,  # sigma is free, and no other value is derived from it
    prior_index=int,  # into `Priors.scalars`, if no other prior depends on sigma
    # For proposals of log sigma: the slots that the block's rows determine, and a surrogate prior.
    slot_count=int,
    prior_mean=float,
    prior_scale=float,
    reference_sigma=float,
)
# One vector of deviations. A batch is all such vectors of one predictor and grouping, or the
# deviations of one change point. Levels of one color do not share any row's likelihood.
EFFECT = define_record(value_index=int, sd_index=int, lkj_shape=float)
BATCH = define_record(
    effect_start=int,
    effect_count=int,
    level_count=int,
    color_count=int,
    grouping=int,
    response=int,
    predictor=int,
    change_point=int,
    is_conjugate=bool,
)
HYPERPARAMETER = define_record(value_index=int, batch=int, is_sd=bool)
# An element of a sparse vector.
ENTRY = define_record(index=int, weight=float)
# Ranges are of `Coefficients.entries`. A dense slot has a row of `Scratch.design`; a sparse one
# has a range of `Scratch.sparse_design`, and lists the sparse slots up to it that share a row.
SLOT = define_record(
    response=int,
    predictor=int,
    mean=float,
    scale=float,
    df=float,
    coordinate_start=int,
    coordinate_stop=int,
    direction_start=int,
    direction_stop=int,
    loading_start=int,
    loading_stop=int,
    overlap_start=int,
    overlap_stop=int,
    is_sparse=bool,
    sparse_start=int,
    sparse_stop=int,
    design_index=int,
    prior_index=int,  # into `Priors.scalars`, if it is sparse and no other prior depends on it
)
# A free change point, or a coefficient or width of one. A coefficient's `covariate_mean` moves the
# change point at `intercept_index` to its mean center.
LOCATION_PARAMETER = define_record(
    value_index=int,
    change_point=int,
    intercept_index=int,
    covariate_mean=float,
    is_positive=bool,
    scale=float,
)
# The moments of one product of columns, and one addend of a Gram matrix.
MOMENT_RANGE = define_record(start=int, degree=int)
PRODUCT = define_record(
    row=int, column=int, moment=int, first_factor=int, second_factor=int, weight=float
)

# What a change of values invalidates besides the prior.
STALE_NOTHING, STALE_ROWS, STALE_PREDICTORS = range(3)
LINEAR_SLICE, LOG_SLICE, ARCHIVE_SLICE = range(3)
SLICE_DIRECTION = define_record(
    kind=int,
    value_index=int,
    entry_start=int,
    entry_stop=int,
    staleness=int,
    response=int,
    prior_index=int,  # into `Priors.scalars`, if no other prior changes along the direction
)


class Data(NamedTuple):
    """The rows of each response in turn, in runs. A run has ascending x and one location cell."""

    responses: RecordArray  # RESPONSE
    scale_blocks: RecordArray  # SCALE_BLOCK; one per response, unless prefix sums are in use
    x: FloatArray
    columns: FloatArray  # column, row; the first holds ones
    terms: RecordArray  # TERM
    sparse_rows: IndexArray
    sparse_values: FloatArray
    run_starts: IntArray
    run_cells: IntArray
    row_runs: IndexArray
    transitions: IntArray  # by change point
    has_dense_basis: bool
    has_x_terms: bool
    link: int
    is_discrete: bool
    is_normal: bool
    is_scale_modeled: bool
    is_sigma_factored: bool  # the scale blocks have a `value_index`
    has_costly_derivatives: bool
    has_row_constants: bool
    log_likelihood_constant: float
    trials: FloatArray
    weights: FloatArray  # times the precisions, if sigma is factored out
    is_weighted: bool
    inverse_precisions: FloatArray
    error_variances: FloatArray
    has_row_variances: bool
    censored_rows: IntArray
    censoring_codes: FloatArray  # by row
    ar_order: int
    ma_order: int
    lag_threshold: float
    series_indices: IntArray  # by row: how many rows of its series precede it
    latent_rows: IntArray
    latent_responses: IntArray
    support_lower: float
    support_upper: float
    has_trials: bool


class Groups(NamedTuple):
    row_levels: IndexArray  # grouping, row
    level_colors: IntArray  # grouping, level
    effects: RecordArray  # EFFECT
    correlation_indices: IntArray  # effect, earlier effect of its batch: a value index, or ABSENT
    batches: RecordArray  # BATCH: those of predictors, then those of change points
    predictor_batch_count: int
    hyperparameters: RecordArray  # HYPERPARAMETER


class Coefficients(NamedTuple):
    """The slots of `CoefficientAnalysis`, by response, the sparse ones first."""

    slots: RecordArray  # SLOT
    slot_starts: IntArray  # by response, and one more
    entries: RecordArray  # ENTRY
    is_exact: bool


class PrefixSums(NamedTuple):
    """Sums that give a Gaussian model's Gram matrices at no cost per row.

    A response's rows are shifted down by its index, as each response starts with a row of zeros.
    """

    cumulative: FloatArray  # row, moment; the last moment is the likelihood weight
    rounding_errors: FloatArray  # of `cumulative`; empty unless sigma is modeled
    x_center: float
    max_power: int
    moment_ranges: RecordArray  # MOMENT_RANGE
    products: RecordArray  # PRODUCT
    # By response and segment, flattened; the starts have one more element.
    moment_range_starts: IntArray
    product_starts: IntArray
    segment_blocks: IntArray


class Slices(NamedTuple):
    directions: RecordArray  # SLICE_DIRECTION
    entries: RecordArray  # ENTRY


class ModelTables(NamedTuple):
    priors: Priors
    location_parameters: RecordArray  # LOCATION_PARAMETER, in the order of `priors.scalars`
    data: Data
    groups: Groups
    coefficients: Coefficients
    prefix_sums: PrefixSums
    slices: Slices
