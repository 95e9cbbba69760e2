"""Allocate the arrays that one chain writes."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pymcp.backends.native.encoding.location_parameters import get_x_width
from pymcp.backends.native.encoding.plan import SamplingPlan
from pymcp.backends.native.kernels import types
from pymcp.backends.native.kernels.model_tables import ENTRY, FIRST_LAG, MU
from pymcp.typing import FloatArray

_PADDING = 16  # elements on each side; a cache line of the smallest dtype that is written often
_GAMMA_CACHE_SIZE = 256  # a power of 2


def allocate_padded(*shape: int, dtype: DTypeLike = np.float64) -> Any:
    """Return zeros with a margin, so that no cache line is shared with another thread's array."""
    size = math.prod(shape)
    return np.zeros(size + 2 * _PADDING, dtype)[_PADDING : _PADDING + size].reshape(shape)


def _copy_padded(values: ArrayLike) -> FloatArray:
    array = allocate_padded(np.size(values))
    array[:] = values
    return array


def _get_max_slot_count(plan: SamplingPlan) -> int:
    return int(np.diff(plan.tables.coefficients.slot_starts).max())


def _allocate_state(plan: SamplingPlan, row_count: int) -> types.State:
    data, system_size = plan.tables.data, _get_max_slot_count(plan) + 1
    response_count, boundary_count = len(data.responses), plan.model.segment_count + 1
    lag_count, block_count = data.ar_order + data.ma_order, len(data.scale_blocks)
    value_count = len(plan.model.scalar_names)
    predictors = allocate_padded(FIRST_LAG + lag_count, row_count)
    basis_shape = boundary_count, row_count if data.has_dense_basis else 0
    state = types.State(
        values=allocate_padded(value_count),
        log_prior=allocate_padded(1),
        block_totals=allocate_padded(block_count),
        block_weights=allocate_padded(block_count),
        segment_origins=allocate_padded(len(data.run_cells), boundary_count),
        segment_starts=allocate_padded(len(data.run_cells), boundary_count, dtype=np.int64),
        basis_values=allocate_padded(response_count * data.has_dense_basis, value_count),
        steps=allocate_padded(*basis_shape),
        ramps=allocate_padded(*basis_shape),
        predictors=predictors,
        lagged_predictor=allocate_padded(row_count) if lag_count else predictors[MU],
        log_likelihoods=allocate_padded(row_count),
        gradients=allocate_padded(2, row_count),
        curvatures=allocate_padded(2, row_count),
        products=allocate_padded(len(plan.tables.prefix_sums.products)),
        reference_totals=allocate_padded(block_count),
        systems=allocate_padded(response_count, system_size, system_size),
        omitted_counts=allocate_padded(response_count, dtype=np.int64),
    )
    if data.has_dense_basis:
        state.steps[0], state.ramps[0], state.basis_values[:] = 1.0, data.x, np.nan
    if row_count:
        state.block_weights[:] = [
            plan.layout.weights[rows].sum() for rows in plan.layout.response_slices
        ]
    return state


def _allocate_observations(plan: SamplingPlan, row_count: int) -> types.Observations:
    """Latent responses start at a linear interpolation of their neighbors."""
    data, y = plan.tables.data, plan.layout.y[:row_count].copy()
    for rows in plan.layout.response_slices if len(data.latent_rows) else ():
        own, is_latent = y[rows], np.isnan(y[rows])
        own[is_latent] = np.interp(
            np.flatnonzero(is_latent), np.flatnonzero(~is_latent), own[~is_latent]
        )
    if data.is_discrete:
        upper = data.trials[data.latent_rows] if data.has_trials else np.inf
        y[data.latent_rows] = np.minimum(np.round(y[data.latent_rows]), upper)
    return types.Observations(
        y=y,
        linked=np.zeros(row_count),
        log_complements=np.zeros(row_count),
        constants=np.zeros(row_count),
    )


def _allocate_step_sizes(plan: SamplingPlan) -> types.StepSizes:
    model, parameters = plan.model, plan.tables.location_parameters
    walk_scales = np.full(len(model.scalar_names), 0.5 * get_x_width(model))
    walk_scales[parameters["value_index"]] = parameters["scale"]
    return types.StepSizes(
        walk_scales=_copy_padded(walk_scales / (5 * model.segment_count)),
        noncentered_scales=_copy_padded([0.2] * len(plan.tables.groups.hyperparameters)),
        slice_widths=_copy_padded([direction.initial_width for direction in plan.slice_directions]),
        is_fixed=np.zeros(len(model.scalar_names), bool),
        proposal_counts=allocate_padded(len(types.COUNTED_MOVES)),
        acceptance_counts=allocate_padded(len(types.COUNTED_MOVES)),
        location_counts=allocate_padded(len(parameters), 2, 2),
    )


def _allocate_scratch(plan: SamplingPlan, row_count: int) -> types.Scratch:
    tables, value_count = plan.tables, len(plan.model.scalar_names)
    slots, batches = tables.coefficients.slots, tables.groups.batches
    effect_count, level_count = (
        int(batches[name].max(initial=0)) for name in ("effect_count", "level_count")
    )
    dense_count = int(slots["design_index"][~slots["is_sparse"]].max(initial=-1)) + 1
    length_powers = allocate_padded(plan.model.segment_count * tables.prefix_sums.max_power + 1)
    length_powers[0] = 1.0
    return types.Scratch(
        saved_values=allocate_padded(value_count),
        search_origin=allocate_padded(value_count),
        saved_latents=allocate_padded(len(tables.data.latent_rows)),
        slice_entries=allocate_padded(value_count, dtype=ENTRY),
        relocation_weights=allocate_padded(len(tables.location_parameters)),
        copula_coordinates=allocate_padded(value_count),
        copula_deviates=allocate_padded(value_count),
        slot_steps=allocate_padded(len(slots)),
        prior_precisions=allocate_padded(len(slots)),
        slot_log_ratios=allocate_padded(len(slots)),
        design=allocate_padded(dense_count, row_count),
        design_ranges=allocate_padded(len(slots), 2, dtype=np.int64),
        sparse_design=allocate_padded(int(np.sum(slots["sparse_stop"] - slots["sparse_start"]))),
        moments=allocate_padded(tables.prefix_sums.cumulative.shape[1]),
        length_powers=length_powers,
        block_sigmas=allocate_padded(len(tables.data.scale_blocks)),
        means=allocate_padded(row_count),
        scales=allocate_padded(row_count),
        log_scales=allocate_padded(row_count),
        scale_fractions=allocate_padded(row_count),
        ratios=allocate_padded(row_count),
        gamma_cache=allocate_padded(_GAMMA_CACHE_SIZE, dtype=types.GAMMA_CACHE_ENTRY),
        group_column=allocate_padded(row_count),
        weighted_column=allocate_padded(row_count),
        scattered_column=allocate_padded(row_count),
        unfiltered_column=allocate_padded(row_count),
        lag_difference=allocate_padded(row_count),
        working_gradients=allocate_padded(2, row_count),
        row_owners=allocate_padded(row_count, dtype=np.uint32),
        covariance_factor=allocate_padded(effect_count + 1, effect_count + 1),
        inverse_factor=allocate_padded(effect_count, effect_count),
        group_precision=allocate_padded(effect_count, effect_count),
        whitened_deviations=allocate_padded(effect_count * level_count),
        whitened_directions=allocate_padded(_get_max_slot_count(plan), effect_count * level_count),
        level_design=allocate_padded(effect_count, row_count),
        level_systems=allocate_padded(effect_count + 1, effect_count, level_count),
        level_log_likelihoods=allocate_padded(level_count),
        proposed_level_log_likelihoods=allocate_padded(level_count),
        level_log_ratios=allocate_padded(level_count),
    )


def allocate_chain(plan: SamplingPlan, initial_values: FloatArray) -> types.Chain:
    row_count = 0 if plan.uses_prefix_sums else len(plan.layout)
    return types.Chain(
        position=_copy_padded(initial_values),
        current=_allocate_state(plan, row_count),
        trial=_allocate_state(plan, row_count),
        observations=_allocate_observations(plan, row_count),
        step_sizes=_allocate_step_sizes(plan),
        status=allocate_padded(1, dtype=types.STATUS),
        expression_stack=allocate_padded(len(plan.tables.priors.program)),
        scratch=_allocate_scratch(plan, row_count),
    )
