"""The tuning that chains share, and the arrays that each chain writes."""

from typing import NamedTuple

import numpy as np

from pymcp.backends.native.kernels.model_tables import (
    Coefficients,
    Data,
    Groups,
    PrefixSums,
    Slices,
)
from pymcp.backends.native.kernels.priors.tables import Priors
from pymcp.backends.native.kernels.records import (
    UNLINKED,
    BoolArray,
    IndexArray,
    KernelAddress,
    RecordArray,
    define_record,
)
from pymcp.typing import FloatArray, IntArray

# The moves whose acceptance rates adaptation reads.
COUNTED_MOVES = COEFFICIENT_MOVE, SIGMA_MOVE, FIRST_COPULA_PROPOSAL, MODE_JUMP = range(4)

# The intervals of x in which a short segment would start and end.
WINDOW = define_record(start_lower=float, start_upper=float, end_lower=float, end_upper=float)
STATUS = define_record(inverse_temperature=float, needs_derivatives=bool)
GAMMA_CACHE_ENTRY = define_record(
    shape_value=float, count=float, log_rising_ratio=float, digamma_difference=float
)


class Kernels(NamedTuple):
    """The separately compiled kernels that a model needs. `linking.py` names their functions."""

    update_log_prior: KernelAddress = UNLINKED
    compute_group_log_prior: KernelAddress = UNLINKED
    update_likelihood: KernelAddress = UNLINKED
    update_predictors: KernelAddress = UNLINKED
    update_basis: KernelAddress = UNLINKED
    add_term: KernelAddress = UNLINKED
    add_lags: KernelAddress = UNLINKED
    apply_lag_jacobian: KernelAddress = UNLINKED
    compute_lagged_difference: KernelAddress = UNLINKED
    prepare_rows: KernelAddress = UNLINKED
    compute_rows: KernelAddress = UNLINKED
    compute_log_tail: KernelAddress = UNLINKED
    apply_censoring: KernelAddress = UNLINKED
    compute_latent_log_ratio: KernelAddress = UNLINKED
    propose_locations: KernelAddress = UNLINKED
    propose_window: KernelAddress = UNLINKED
    transport_locations: KernelAddress = UNLINKED
    approximate_conditional: KernelAddress = UNLINKED
    add_group_priors: KernelAddress = UNLINKED
    find_conditional_mode: KernelAddress = UNLINKED
    fit_levels: KernelAddress = UNLINKED
    draw_levels: KernelAddress = UNLINKED
    run_collapsed_move: KernelAddress = UNLINKED
    update_reference_totals: KernelAddress = UNLINKED
    propose_segment_sigmas: KernelAddress = UNLINKED
    run_fisher_move: KernelAddress = UNLINKED
    run_factor_level_move: KernelAddress = UNLINKED
    run_mode_jump: KernelAddress = UNLINKED
    run_copula_move: KernelAddress = UNLINKED
    run_group_move: KernelAddress = UNLINKED
    run_noncentered_move: KernelAddress = UNLINKED
    run_latent_moves: KernelAddress = UNLINKED
    run_latent_shift_move: KernelAddress = UNLINKED
    run_sigma_moves: KernelAddress = UNLINKED
    run_slice_move: KernelAddress = UNLINKED


class Copula(NamedTuple):
    """An approximation to the posterior: a piecewise linear map of each coordinate, then a t."""

    value_indices: IntArray
    shifts: RecordArray  # ENTRY: a coordinate is its value plus multiples of earlier ones
    shift_starts: IntArray  # by coordinate, and one more
    knots: FloatArray  # coordinate, knot: the quantiles at `KNOT_SCORES`
    cholesky_factor: FloatArray  # of the scores' covariance
    fitted_batch: int  # the batch whose deviations are fitted to each proposal, or ABSENT


class Schedule(NamedTuple):
    """How often each move runs in a sweep. A rate is a mean count."""

    updates_latent_responses: bool
    copula_move_count: int
    local_rate: float  # the probability that the moves below run at all
    location_count: int  # proposals of location parameters
    coefficient_rate: float
    scoring_probabilities: FloatArray  # by location parameter: that slots are proposed with it
    slot_blocks: BoolArray  # block, slot: what Fisher scoring moves; locations go with block 0
    separates_levels: bool  # sparse slots move one by one, and are in no block
    mode_jump_rate: float
    batch_count: int  # how many of `Groups.batches` are updated
    noncentered_rates: FloatArray  # by hyperparameter
    draws_sigma: bool
    slice_rates: FloatArray  # by direction


class Tuning(NamedTuple):
    """What adaptation sets between windows of warm-up."""

    is_annealing: bool  # no proposal is adapted yet
    starts_at_mode: bool  # of the coefficients, given the other values
    adaptation_rate: float  # of step sizes; 0 after warm-up
    sweep_count: int  # per iteration
    schedule: Schedule
    copula: Copula
    group_directions: FloatArray  # slot, value: the deviations that compensate a unit step
    archive: FloatArray  # earlier draws of the location parameters, then of the coefficients
    is_walk_only: BoolArray  # by location parameter
    # Histogram edges: of each location parameter, of all change points, and of unmatched ones.
    quantiles: FloatArray
    windows: RecordArray  # WINDOW, the most anomalous first
    group_location_means: FloatArray  # by value
    group_location_scales: FloatArray


class State(NamedTuple):
    """A point in parameter space, with all that is computed from it."""

    values: FloatArray
    log_prior: FloatArray  # one element
    block_totals: FloatArray  # by scale block: the sum of `log_likelihoods`
    block_weights: FloatArray
    segment_origins: FloatArray  # run, segment: the x at which it starts
    segment_starts: IntArray  # run, segment: its first row
    basis_values: FloatArray  # response, value: what the dense basis was last computed from
    steps: FloatArray  # segment, row: the dense basis
    ramps: FloatArray
    predictors: FloatArray  # predictor, row
    lagged_predictor: FloatArray  # that of mu, with the lags added
    log_likelihoods: FloatArray  # by row, before `get_likelihood_scale`
    gradients: FloatArray  # MU or SCALE, row
    curvatures: FloatArray
    products: FloatArray  # the value of each of `PrefixSums.products`
    reference_totals: FloatArray  # `block_totals` of a fit with each block's reference sigma
    systems: FloatArray  # by response: the factorized normal equations of its slots
    omitted_counts: IntArray  # by response: the leading slots that `systems` omits as fixed


class Observations(NamedTuple):
    """The response, and what is computed from it alone. Chains differ only at latent rows."""

    y: FloatArray
    linked: FloatArray  # as lags use it
    log_complements: FloatArray  # log(1 - y)
    # The log-likelihood's term in y alone. If y is continuous, the log derivative of the link.
    constants: FloatArray


class StepSizes(NamedTuple):
    walk_scales: FloatArray  # by value
    noncentered_scales: FloatArray  # by hyperparameter
    slice_widths: FloatArray  # by direction
    is_fixed: BoolArray  # by value: annealing must keep it
    proposal_counts: FloatArray  # by `COUNTED_MOVES`
    acceptance_counts: FloatArray
    location_counts: FloatArray  # location parameter, unscored or scored, rejected or accepted


class Scratch(NamedTuple):
    """Temporary arrays. Each is named for its use, and none outlives a move."""

    saved_values: FloatArray
    search_origin: FloatArray
    saved_latents: FloatArray
    slice_entries: RecordArray  # ENTRY
    relocation_weights: FloatArray
    copula_coordinates: FloatArray
    copula_deviates: FloatArray
    # By slot.
    slot_steps: FloatArray
    prior_precisions: FloatArray
    slot_log_ratios: FloatArray
    design: FloatArray  # dense slot, row
    design_ranges: IntArray  # slot, start or stop: where its row of `design` is nonzero
    sparse_design: FloatArray
    # For prefix sums.
    moments: FloatArray
    length_powers: FloatArray
    block_sigmas: FloatArray
    # By row.
    means: FloatArray
    scales: FloatArray
    log_scales: FloatArray
    scale_fractions: FloatArray  # the derivative of the row's log scale in log sigma
    ratios: FloatArray
    gamma_cache: RecordArray  # GAMMA_CACHE_ENTRY
    group_column: FloatArray
    weighted_column: FloatArray
    scattered_column: FloatArray  # all zeros between uses
    unfiltered_column: FloatArray
    lag_difference: FloatArray
    working_gradients: FloatArray  # MU or SCALE, row
    row_owners: IndexArray
    # For one batch of group effects.
    covariance_factor: FloatArray
    inverse_factor: FloatArray
    group_precision: FloatArray
    whitened_deviations: FloatArray
    whitened_directions: FloatArray  # slot of one response, deviation
    level_design: FloatArray  # effect, row
    level_systems: FloatArray  # a system of `linalg`, with the level as a last axis
    level_log_likelihoods: FloatArray
    proposed_level_log_likelihoods: FloatArray
    level_log_ratios: FloatArray


class Output(NamedTuple):
    """Draws by iteration, and the flags shared with the thread that waits for them."""

    values: FloatArray
    imputed: FloatArray
    log_likelihoods: FloatArray  # over the pseudo-prior of latent responses
    log_posteriors: FloatArray
    completed_count: IntArray
    stop_flag: IntArray


class Chain(NamedTuple):
    position: FloatArray  # the values between calls, because a call swaps the two states
    current: State
    trial: State
    observations: Observations
    step_sizes: StepSizes
    status: RecordArray  # one STATUS
    expression_stack: FloatArray
    scratch: Scratch


class Sampler(NamedTuple):
    """The argument that all kernels share: `ModelTables`, the tuning, and one `Chain`."""

    priors: Priors
    location_parameters: RecordArray
    data: Data
    groups: Groups
    coefficients: Coefficients
    prefix_sums: PrefixSums
    slices: Slices
    kernels: Kernels
    tuning: Tuning
    position: FloatArray
    current: State
    trial: State
    observations: Observations
    step_sizes: StepSizes
    status: RecordArray
    expression_stack: FloatArray
    scratch: Scratch
    rng: np.random.Generator
