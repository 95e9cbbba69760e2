"""Choose the kernels that a model and its schedule need. Each is compiled and cached separately."""

from collections.abc import Callable
from functools import cache
from typing import Any, get_type_hints

import numpy as np

from pymcp.backends.native.encoding.plan import SamplingPlan
from pymcp.backends.native.kernels.density import (
    dense_basis,
    gram_likelihood,
    group_prior,
    lags,
    predictor,
    prior,
    row_likelihood,
    step_basis,
)
from pymcp.backends.native.kernels.likelihoods.registry import LIKELIHOODS
from pymcp.backends.native.kernels.moves import (
    collapsed_gibbs,
    conditional_approximation,
    copula_proposals,
    factor_levels,
    fisher_scoring,
    group_effects,
    group_systems,
    latent_responses,
    location_proposals,
    mode_jump,
    noncentered,
    noncentered_locations,
    segment_sigmas,
    sigma,
    slice_sampling,
    window_proposals,
)
from pymcp.backends.native.kernels.types import Kernels, Sampler, State, Tuning
from pymcp.numerics.numba_compat import link_kernel
from pymcp.typing import FloatArray

type _Kernel = Callable[..., Any]


def _select_density_kernels(plan: SamplingPlan) -> list[_Kernel]:
    data, likelihood = plan.tables.data, LIKELIHOODS[plan.model.family.name]
    kernels: list[_Kernel] = [prior.update_log_prior]
    if plan.uses_prefix_sums:
        return [*kernels, gram_likelihood.update_likelihood]
    basis = dense_basis if data.has_dense_basis else step_basis
    kernels += [row_likelihood.update_likelihood, predictor.update_predictors]
    kernels += [
        basis.update_basis,
        basis.add_term,
        likelihood.prepare_rows,
        likelihood.compute_rows,
    ]
    if len(plan.tables.groups.batches):
        kernels += [group_prior.compute_group_log_prior]
    if len(data.censored_rows):
        kernels += filter(None, [likelihood.apply_censoring, likelihood.compute_log_tail])
    if plan.model.arma:
        kernels += [lags.add_lags]
    if len(data.latent_rows):
        kernels += [latent_responses.compute_latent_log_ratio]
    return kernels


def _select_row_move_kernels(plan: SamplingPlan, tuning: Tuning) -> list[_Kernel]:
    groups = plan.tables.groups
    kernels: list[_Kernel] = [conditional_approximation.approximate_conditional]
    kernels += [fisher_scoring.run_fisher_move, fisher_scoring.find_conditional_mode]
    if plan.model.arma:
        kernels += [lags.apply_lag_jacobian, lags.compute_lagged_difference]
    if len(plan.tables.data.latent_rows):
        kernels += [latent_responses.run_latent_moves, latent_responses.run_latent_shift_move]
    if len(groups.batches):
        kernels += [group_effects.run_group_move, noncentered.run_noncentered_move]
    if groups.predictor_batch_count:
        kernels += [
            group_systems.fit_levels,
            group_systems.draw_levels,
            group_systems.add_group_priors,
        ]
    if plan.model.cp_group_col:
        kernels += [noncentered_locations.transport_locations]
    if tuning.schedule.separates_levels:
        kernels += [factor_levels.run_factor_level_move]
    if tuning.schedule.mode_jump_rate:
        kernels += [mode_jump.run_mode_jump]
    return kernels


def _select_move_kernels(plan: SamplingPlan, tuning: Tuning) -> list[_Kernel]:
    kernels: list[_Kernel] = [slice_sampling.run_slice_move]
    if plan.uses_prefix_sums:
        # These are small. Compiling one in a later process would cost more than all of them now.
        kernels += [collapsed_gibbs.run_collapsed_move, window_proposals.propose_window]
        kernels += [segment_sigmas.update_reference_totals, segment_sigmas.propose_segment_sigmas]
    else:
        kernels += _select_row_move_kernels(plan, tuning)
    if len(plan.tables.location_parameters):
        kernels += [location_proposals.propose_locations]
    if len(tuning.windows):
        kernels += [window_proposals.propose_window]
    if tuning.schedule.copula_move_count:
        kernels += [copula_proposals.run_copula_move]
    if tuning.schedule.draws_sigma:
        kernels += [sigma.run_sigma_moves]
    return kernels


@cache
def _list_parameter_types(kernel: _Kernel) -> list[Any]:
    return [hint for name, hint in get_type_hints(kernel).items() if name != "return"]


def link_kernels(plan: SamplingPlan, sampler: Sampler) -> Kernels:
    """Return the addresses that a call with `sampler.tuning` needs, compiling any that are new.

    A kernel's name is its field of `Kernels`, and its annotations give its argument types.
    """
    kernels = _select_density_kernels(plan)
    if sampler.tuning.sweep_count:
        kernels += _select_move_kernels(plan, sampler.tuning)
    examples = {
        Sampler: sampler,
        State: sampler.current,
        FloatArray: np.zeros(0),
        int: 0,
        float: 0.0,
        bool: False,
    }
    return Kernels(
        **{
            kernel.__name__: link_kernel(
                kernel, *(examples[hint] for hint in _list_parameter_types(kernel))
            )
            for kernel in kernels
        }
    )
