"""Each move alone, started from exact posterior draws, must leave their distribution unchanged.

The data are few, so that rejection sampling from the prior gives the exact draws.
"""

import functools
from unittest import mock

import numpy as np
import pytest

from pymcp.backends.native.executor import ChainExecutor
from pymcp.backends.native.mixed import posterior, priors
from pymcp.backends.native.mixed.adaptation import create_search_tuning
from pymcp.backends.native.mixed.chains import ChainSet
from pymcp.backends.native.mixed.kernels import types
from pymcp.backends.native.mixed.layout import build_layout
from pymcp.backends.native.mixed.moves.sweep import Move
from pymcp.backends.native.mixed.plan import Plan
from pymcp.backends.native.mixed.warmup import Warmup
from pymcp.compiler.pipeline import compile_model
from pymcp.families.additions import compute_log_likelihood
from pymcp.model.draws import SamplerConfig, split_by_parameter
from pymcp.model.linear_predictor import compute_linear_predictors
from pymcp.priors.sampling import draw_prior

DRAW_COUNT, MAX_Z_SCORE = 1500, 4.2
MODEL = "y ~ 1 + (1|id), ~ cp((1|id)) + 0 + x + same((1|id)), ~ cp((1|id)) + 1"
DATA = {
    "x": [0.0, 4, 8, 1, 5, 9, 3, 7, 10],
    "y": [0.1, 1.4, -1.0, -0.8, 0.9, 1.7, 0.2, -1.1, -0.6],
    "id": list("aaabbbccc"),
}
PRIOR = {
    "Intercept_1": "dnorm(0, 0.7)",
    "Intercept_3": "dnorm(0, 1)",
    "x_2": "dt(0, 0.25, 3)",
    "Intercept_1_id_sd": "dnorm(0, 0.5) T(0, )",
    "sigma_1": "dlnorm(0.25, 0.12)",
    "cp_1_id_sd": "dnorm(0, 3) T(0, )",
    "cp_2_id_sd": "dgamma(2, 0.7)",
}


@functools.cache
def draw_exact_posterior():
    model, rng = compile_model(MODEL, DATA, prior=PRIOR, par_x="x").model, np.random.default_rng(1)
    draws = draw_prior(model, 500_000, rng)
    dpars = compute_linear_predictors(model, model.rows, split_by_parameter(model, draws))
    log_likelihoods = compute_log_likelihood(model.family, model.rows.response[:, None], dpars, {})
    weights = np.exp(log_likelihoods.sum(axis=0))
    accepted = draws[rng.random(len(draws)) * weights.max() < weights]
    assert len(accepted) >= DRAW_COUNT
    return model, accepted[:DRAW_COUNT]


def warm_up_chains(variant):
    model, config = (
        draw_exact_posterior()[0],
        SamplerConfig(2, 1, 400, np.random.SeedSequence(1), 1),
    )
    with mock.patch.object(
        posterior, "MAX_CONDITIONAL_COLUMN_COUNT", 0 if variant == "collapsed" else 9
    ):
        plan = Plan(build_layout(model))
    chains = ChainSet(plan, config, create_search_tuning(plan))
    assert chains.initialize()
    with ChainExecutor(1, 0, quiet=True) as executor:
        (warmup := Warmup(chains, executor)).run()
        if variant == "lattice":
            for _ in range(2):  # the first adds fallback proposals, and the second the lattice
                warmup.resume(np.zeros((2, 0, len(plan.posterior.position))), 100.0, 100.0)
            assert chains.tuning.component_count > 1
    return chains


get_chains = functools.cache(warm_up_chains)


def apply_move(chains, move, kind):
    """Return the exact draws before and after a few sweeps of one move."""
    (model, before), plan = draw_exact_posterior(), chains.plan
    probabilities, rates = np.zeros(len(plan.steps)), np.zeros_like(chains.tuning.proposal_rates)
    for step, step_kind, count in ((Move.PRECISIONS, 0, 1), (move, kind, 4)):
        probabilities[plan.get_step_index(step)] = 1.0
        rates[plan.get_step_index(step), step_kind] = count
    tuning = chains.tuning._replace(
        sweep_count=4, adaptation_rate=0.0, step_probabilities=probabilities, proposal_rates=rates
    )
    memory, addresses, after = chains.chains[0].memory, plan.list_value_addresses(), before.copy()
    column_indices = np.concatenate([column.value_indices for column in plan.layout.columns])
    values = split_by_parameter(model, before)
    position = plan.posterior.coordinate_system.compute_position(values)
    locations = [values[point.name] + values[point.deviation] for point in model.change_points]
    variables = [*plan.posterior.position[: len(position)], *plan.posterior.locations]
    state_addresses = np.r_[plan.list_addresses(variables), addresses[column_indices]]
    states = np.vstack([*position, *locations, before.T[column_indices]]).T
    for draw, state in zip(after, states, strict=True):
        memory[state_addresses] = state
        draw[:] = chains.run_iteration(0, tuning, addresses)
    plan.convert_draws(after)
    return before, after


def compute_statistics(draws):
    """Return bounded functions of each parameter, and of each pair."""
    reference = draw_exact_posterior()[1]
    scaled = np.tanh((draws - np.median(reference, axis=0)) / reference.std(axis=0))
    first, second = np.triu_indices(draws.shape[1])
    return np.hstack([scaled, scaled[:, first] * scaled[:, second]])


def compute_max_z_score(before, after):
    changes = compute_statistics(after) - compute_statistics(before)
    return np.max(np.abs(changes.mean(axis=0)) / (changes.std(axis=0) + 1e-9)) * len(changes) ** 0.5


KINDS = types.RELOCATE, types.REDRAW, types.COPULA, types.MULTISCALE, types.WALK


@pytest.mark.parametrize(
    ("variant", "move", "kind", "moved_name"),
    [
        ("default", Move.PRECISIONS, 0, "x_2"),
        ("default", Move.LOCATION_WALK, 0, "cp_2_id[a]"),
        ("default", Move.LOCATION_REDRAW, 0, "cp_1_id[b]"),
        ("default", Move.JOINT, types.COPULA, "cp_1"),
        ("default", Move.JOINT, types.WALK, "sigma_1"),
        ("lattice", Move.JOINT, types.COPULA, "cp_2"),
        ("collapsed", Move.JOINT, types.COPULA, "cp_1"),
        ("default", Move.CENTERED, types.REDRAW, "cp_1_id_sd"),
        *(("default", Move.NONCENTERED, kind, "cp_2") for kind in KINDS),
        ("default", Move.VARIANCES, types.COPULA, "Intercept_1_id_sd"),
    ],
)
def test_move_preserves_the_posterior(variant, move, kind, moved_name):
    before, after = apply_move(get_chains(variant), move, kind)
    index = draw_exact_posterior()[0].scalar_names.index(moved_name)
    assert np.mean(~np.isclose(before[:, index], after[:, index])) > 0.5
    assert compute_max_z_score(before, after) < MAX_Z_SCORE


def test_omitting_the_renormalization_is_detected(monkeypatch):
    def trace_unnormalized(graph, value, mean, sd, lower, upper):
        log_density = priors.trace_truncated_normal(graph, value, mean, sd, -np.inf, np.inf)
        return priors.restrict_to_interval(log_density, value, lower, upper)

    monkeypatch.setattr(
        "pymcp.backends.native.mixed.locations.trace_truncated_normal", trace_unnormalized
    )
    before, after = apply_move(warm_up_chains("default"), Move.JOINT, types.COPULA)
    assert compute_max_z_score(before, after) > 2 * MAX_Z_SCORE
