"""Each move, run alone, must leave a known posterior invariant.

Importance resampling from the prior gives posterior draws on a few rows. A move then runs from
each draw, and paired tests compare the distribution before and after.
"""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pytest
from scipy import special

import pymcp
from pymcp.backends.native.adaptation.schedule import build_slot_blocks, replace_schedule
from pymcp.backends.native.chains import ChainGroup
from pymcp.backends.native.encoding.plan import build_plan
from pymcp.backends.native.kernels.records import create_record
from pymcp.backends.native.kernels.sweep import run_chain
from pymcp.backends.native.kernels.types import WINDOW, Output
from pymcp.backends.native.marginal_likelihood import draw_pseudo_prior
from pymcp.backends.native.warmup import adapt_chains
from pymcp.priors.sampling import draw_prior

DRAW_COUNT, PRIOR_DRAW_COUNT, SWEEP_COUNT = 1500, 30_000, 8
MIN_EFFECTIVE_SAMPLE_SIZE = 300
Z_LIMIT = 4.5
WINDOWS = np.array(
    [
        create_record(WINDOW, start_lower=2.0, start_upper=4.0, end_lower=5.0, end_upper=8.0),
        create_record(WINDOW, start_lower=0.5, start_upper=1.5, end_lower=1.0, end_upper=3.0),
    ],
    WINDOW,
)
PRIORS_BY_ROLE = {"group_sd": "dlnorm(-1, 0.4)", "coefficient": "dnorm(0, 0.35)"}
COUNTS = [0, 1, 0, 2, 1, 3, 1, 2, 4, 2, 1, 3]
REALS = [-0.6, 0.3, -1.1, 0.2, 0.9, 0.1, 1.4, 0.6, -0.2, 1.2, 0.8, 0.4]
PROPORTIONS = [0.3, 0.5, 0.2, 0.45, 0.6, 0.35, 0.8, 0.55, 0.4, 0.75, 0.65, 0.5]


@dataclass(frozen=True, eq=False)
class Case:
    formula: str
    family: str = "gaussian"
    prior: dict = field(default_factory=dict)
    missing_rows: tuple = ()
    allows_prefix_sums: bool = False


CASES = {
    "steps": Case(
        "y ~ 1, ~ 1, ~ 1, ~ 1", prior={"Intercept_2": "dt(0, 0.4, 2)"}, allows_prefix_sums=True
    ),
    "surrogate priors": Case(
        "y | precision(w) ~ 1, ~ 0 + x",
        prior={"Intercept_1": "ddexp(0, 0.4) T(-0.5, )", "x_2": "dnorm(0, sigma_1 / 5)"},
        allows_prefix_sums=True,
    ),
    "segment sigmas": Case("y ~ 1 + sigma(1)" + 2 * ", ~ 1 + sigma(1)", allows_prefix_sums=True),
    "two responses": Case(
        "cbind(y, v) ~ 1, ~ 1", missing_rows=(1, 2, 8, 9, 10), allows_prefix_sums=True
    ),
    "counts": Case("y ~ 1, ~ 1, ~ 1", "poisson"),
    "factor": Case("y ~ 1 + site, ~ 0 + x + same(site)", "poisson"),
    "gradual": Case("y | cens(c) ~ 1, ~ cp(1 + z, transition = 'logistic') + 1 + sigma(1)"),
    "proportions": Case("y ~ 1, ~ 1", "beta"),
    "group locations": Case("y ~ 1, ~ cp(1 + z + (1|id)) + 1, ~ cp((1|id), truncate = FALSE) + 1"),
    "group effects": Case("y ~ 1 + (1 + z | id), ~ cp((1|id)) + 1 + same((1 + z | id))", "poisson"),
    "vague group sd": Case("y ~ 1 + (1|id)", prior={"Intercept_1_id_sd": "dlnorm(-1, 1.2)"}),
    "gaussian groups": Case("y ~ 1 + (1|id), ~ 1 + same((1|id))"),
    "responses in groups": Case(
        "cbind(y, v) ~ 1 + (1|id), ~ cp((1|id)) + 1 + same((1|id))",
        missing_rows=(1, 2, 3, 8, 9, 10),
    ),
    "lags across groups": Case("y ~ 1 + (1|site) + ar(1), ~ cp((1|site)) + 1 + same((1|site))"),
    "gaussian gaps": Case("y ~ 1 + ar(1) + ma(1), ~ 1 + ar(1)", missing_rows=(4, 5)),
    "count gaps": Case("y ~ 1 + ar(1), ~ 1", "poisson", missing_rows=(5,)),
    "proportion gaps": Case("y ~ 1 + ar(1), ~ 1", "beta", missing_rows=(5,)),
}
# By move: the fields of `Schedule` that are on, and the cases that it runs on.
MOVES = {
    "collapsed": (
        ["location_count"],
        ["steps", "surrogate priors", "segment sigmas", "two responses"],
    ),
    "collapsed windows": (["location_count", "windows"], ["steps"]),
    "sigma": (["draws_sigma"], ["gaussian groups"]),
    "coefficients": (
        ["coefficient_rate"],
        ["counts", "factor", "gradual", "group effects", "gaussian gaps"],
    ),
    "locations": (
        ["location_count"],
        [
            "counts",
            "gradual",
            "proportions",
            "group locations",
            "group effects",
            "count gaps",
            "proportion gaps",
        ],
    ),
    "unscored locations": (
        ["location_count", "unscored"],
        ["counts", "gradual", "group locations"],
    ),
    "blocks of slots": (
        ["location_count", "coefficient_rate", "two blocks"],
        ["counts", "group effects", "gaussian gaps"],
    ),
    "factor levels": (["separates_levels"], ["factor"]),
    "locations without levels": (["location_count", "separates_levels"], ["factor"]),
    "mode jump": (["mode_jump_rate", "windows"], ["counts", "gradual"]),
    "copula": (
        ["copula_move_count"],
        ["steps", "gradual", "group locations", "group effects", "gaussian groups"],
    ),
    "groups": (
        ["batch_count"],
        ["group locations", "group effects", "responses in groups", "lags across groups"],
    ),
    "noncentered": (
        ["noncentered_rates"],
        ["vague group sd", "group locations", "group effects", "responses in groups"],
    ),
    "latent": (["updates_latent_responses"], ["gaussian gaps", "count gaps", "proportion gaps"]),
    "slices": (
        ["slice_rates"],
        ["proportions", "gradual", "group locations", "responses in groups"],
    ),
}


def build_model(case):
    y = np.array({"poisson": COUNTS, "beta": PROPORTIONS}.get(case.family, REALS), float)
    data = {
        "x": np.linspace(0, 10, 12),
        "y": y.copy(),
        "v": np.roll(y, 1),
        "z": np.sin(np.arange(12)),
    }
    data |= {"id": list("abc") * 4, "site": list("abcdef") * 2, "w": np.linspace(0.6, 1.5, 12)}
    data |= {"c": [0, 0, -1, 0, 0, 0, 1, 0, 0, 1, 0, 0]}
    data["y"][list(case.missing_rows)] = np.nan
    options = {"data": data, "family": case.family, "par_x": "x", "sample": False}
    prior = {}
    for parameter in pymcp.mcp(case.formula, **options)._state.model.parameters:
        if parameter.is_constant_dpar:
            prior[parameter.name] = (
                "dlnorm(1.7, 0.3)" if case.family == "beta" else "dlnorm(-0.1, 0.25)"
            )
        elif parameter.name.startswith("x_"):
            prior[parameter.name] = "dnorm(0, 0.08)"
        elif parameter.dpar and parameter.role in PRIORS_BY_ROLE:
            prior[parameter.name] = PRIORS_BY_ROLE[parameter.role]
    return pymcp.mcp(case.formula, prior=prior | case.prior, **options)._state.model


@cache
def draw_posterior(name):
    """Return the plan, draws of the values and latent responses, and each one's prior draw."""
    case, rng = CASES[name], np.random.default_rng(1)
    plan = build_plan(build_model(case), allows_prefix_sums=case.allows_prefix_sums)
    assert plan.uses_prefix_sums == case.allows_prefix_sums
    values = draw_prior(plan.model, PRIOR_DRAW_COUNT, rng)
    imputed, _ = draw_pseudo_prior(plan, PRIOR_DRAW_COUNT, rng)
    output = ChainGroup(plan, values[:1], [rng]).evaluate_draws(values, imputed)
    weights = special.softmax(output.log_likelihoods)
    assert 1 / np.sum(weights**2) > MIN_EFFECTIVE_SAMPLE_SIZE
    sources = np.searchsorted(np.cumsum(weights), (np.arange(DRAW_COUNT) + 0.5) / DRAW_COUNT)
    return plan, values[sources], imputed[sources], sources


def enable_only(group, fields):
    schedule, tables = group.tuning.schedule, group.plan.tables
    rates = {
        "updates_latent_responses": True,
        "copula_move_count": 1,
        "location_count": 3,
        "coefficient_rate": 1.0,
        "mode_jump_rate": 1.0,
        "batch_count": len(tables.groups.batches),
        "noncentered_rates": np.ones_like(schedule.noncentered_rates),
        "draws_sigma": True,
        "slice_rates": np.ones_like(schedule.slice_rates),
    }
    changes = {name: rate if name in fields else rate * False for name, rate in rates.items()}
    changes |= {
        name: name in fields
        for name in ("updates_latent_responses", "draws_sigma", "separates_levels")
    }
    changes["slot_blocks"] = build_slot_blocks(group.plan, "separates_levels" in fields)
    if "two blocks" in fields:
        is_even = np.arange(len(tables.coefficients.slots)) % 2 == 0
        changes["slot_blocks"] = np.array([is_even, ~is_even])
    changes["scoring_probabilities"] = np.full(
        len(tables.location_parameters), float("unscored" not in fields)
    )
    tuning = group.tuning._replace(
        sweep_count=SWEEP_COUNT, windows=WINDOWS[: 2 * ("windows" in fields)]
    )
    group.tuning = replace_schedule(tuning, local_rate=1.0, **changes)


def compute_z_scores(move, name, inverse_temperature=1.0):
    """Return the paired z-scores of many statistics, and the fraction of draws that moved."""
    plan, values, imputed, sources = draw_posterior(name)
    rng, latent_rows = np.random.default_rng(2), plan.tables.data.latent_rows
    group = ChainGroup(plan, values[:1], [rng])
    for _ in range(2):  # the second adaptation fits the copula
        adapt_chains(group, values[None, ::3], 0.0)
    enable_only(group, MOVES[move][0])
    moved_values, moved_imputed = np.empty_like(values), np.empty_like(imputed)
    chain, kernels = group.chains[0], group.link_kernels(group.tuning)
    for index in range(DRAW_COUNT):
        chain.position[:], chain.observations.y[latent_rows] = values[index], imputed[index]
        output = Output(
            moved_values[index][None],
            moved_imputed[index][None],
            *np.zeros((2, 1)),
            *np.zeros((2, 1), np.int64),
        )
        run_chain(
            plan.tables, kernels, group.tuning, chain, rng, np.full(1, inverse_temperature), output
        )
    before, after = (
        np.column_stack([*draws, group.evaluate_draws(*draws).log_likelihoods])
        for draws in ((values, imputed), (moved_values, moved_imputed))
    )
    quantiles = np.quantile(before, [0.1, 0.3, 0.5, 0.7, 0.9], axis=0)[:, None, :]
    differences = (after > quantiles).astype(float) - (before > quantiles)
    # Copies of one prior draw are dependent, so they count as one cluster.
    clusters = np.add.reduceat(differences, np.unique(sources, return_index=True)[1], axis=1)
    z_scores = clusters.sum(axis=1) / np.sqrt((clusters**2).sum(axis=1) + 1)
    return z_scores, np.mean(np.abs(after - before).max(axis=1) > 1e-9)


@pytest.mark.parametrize(
    ("move", "name"), [(move, name) for move in MOVES for name in MOVES[move][1]]
)
def test_move_leaves_the_posterior_invariant(move, name):
    z_scores, moved_fraction = compute_z_scores(move, name)
    assert moved_fraction > 0.25
    assert np.abs(z_scores).max() < Z_LIMIT


@pytest.mark.parametrize("move", MOVES)
def test_move_with_a_tempered_likelihood_is_detected(move):
    z_scores, _ = compute_z_scores(move, MOVES[move][1][0], inverse_temperature=0.1)
    assert np.abs(z_scores).max() > Z_LIMIT
