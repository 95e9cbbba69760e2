"""Which models the mixed-model sampler takes, and how it handles difficult ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

import pymcp
from pymcp.backends.native.mixed import adaptation
from pymcp.backends.native.mixed.chains import ChainSet
from pymcp.backends.native.mixed.layout import build_layout
from pymcp.backends.native.mixed.plan import Plan
from pymcp.backends.native.mixed.sampling import sample_mixed_model
from pymcp.backends.native.mixed.windows import Window, find_abandoned_modes
from pymcp.compiler.pipeline import compile_model
from pymcp.model.draws import SamplerConfig
from pymcp.results.diagnostics.rhat_ess import compute_rhat_ess

HINGE = "y ~ 1, ~ cp((1|id)) + 0 + x"
CONFIG = SamplerConfig(4, 1000, 1000, np.random.SeedSequence(1), 1)


def simulate_hinges(group_count=8, row_count=15, sigma=1.0):
    rng, groups = np.random.default_rng(1), np.repeat(np.arange(group_count), row_count)
    x, locations = rng.uniform(0, 100, len(groups)), rng.normal(50, 8, group_count)
    y = 0.5 * np.maximum(x - locations[groups], 0) + rng.normal(0, sigma, len(x))
    return pd.DataFrame({"x": x, "y": y, "id": groups, "location": locations[groups]})


def sample_by_name(formulas, data, config=CONFIG, **options):
    model = compile_model(formulas, data, par_x="x", **options).model
    values = sample_mixed_model(model, config).values
    return dict(zip(model.scalar_names, values.transpose(2, 0, 1), strict=True))


def assert_converged(draws):
    rhat, bulk_ess, tail_ess = compute_rhat_ess(np.stack(list(draws.values()), axis=2)).T
    assert np.nanmax(rhat) < 1.02
    assert min(np.nanmin(bulk_ess), np.nanmin(tail_ess)) > 200


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("y ~ 1, ~ 0 + x", {}),
        ("y ~ 1 + state, ~ 0 + x", {}),
        (HINGE, {"family": "student"}),
        ("w ~ 1, ~ cp((1|id)) + 1", {"link": "log"}),
        ("y | se(w) ~ 1 + (1|id)", {}),
        ("y | cens(ok) ~ 1 + (1|id)", {}),
        ('y ~ 1, ~ cp((1|id), transition = "logistic") + 0 + x', {}),
        ("y ~ 1, ~ cp(1 + z + (1|id)) + 0 + x", {}),
        ("y ~ 1 + (1|id) + sigma(1 + x)", {}),
        ("y ~ 1 + sigma(1 + z) + (1|id)", {}),
        ("y ~ 1 + sigma(1 + (1|id))", {}),
        ("y ~ 1 + (1|id) + ar(1)", {}),
        ("y ~ 1 + (1|id) + ar(1, series = site)", {}),
        ("y ~ 1 + (1|id) + ma(1, series = id)", {}),
        ("y ~ 1 + (1|id), ~ 1, ~ 1", {"min_segment": "8 rows"}),
        (HINGE, {"prior": {"sigma_1": "dgamma(2, cp_1_id_sd)"}}),
        (HINGE, {"prior": {"x_2": "sin(Intercept_1)"}}),
    ],
)
def test_other_models_are_left_to_the_general_sampler(build, model, options):
    assert build_layout(build(model, **options).model) is None


def test_the_program_does_not_grow_with_rows_groups_or_levels():
    def count_instructions(formulas, *shape):
        data = simulate_hinges(*shape).astype({"id": "category"})
        return len(Plan(build_layout(compile_model(formulas, data).model)).program.instructions)

    for formulas in (HINGE, "y ~ 1 + id, ~ 0 + x + same(id)"):
        assert count_instructions(formulas, 200, 30) == count_instructions(formulas, 20, 10)


def test_origins_and_units_do_not_matter():
    data, prior = simulate_hinges(), {"sigma_1": "dnorm(0, 5) T(0, )"}
    expected = sample_by_name(HINGE, data, prior=prior)
    actual = sample_by_name(HINGE, data.assign(x=1e9 + 1e4 * data.x, y=data.y + 1e9), prior=prior)
    assert_converged(actual)
    actual |= {"cp_1": (actual["cp_1"] - 1e9) / 1e4, "x_2": actual["x_2"] * 1e4}
    for name in ("cp_1", "x_2", "sigma_1"):
        tolerance = 0.15 * expected[name].std()
        assert actual[name].mean() == pytest.approx(expected[name].mean(), abs=tolerance)


def test_sharp_locations_are_found():
    data = simulate_hinges(sigma=0.002)
    draws = sample_by_name(HINGE, data)
    assert_converged(draws)
    locations = [np.mean(draws["cp_1"] + draws[f"cp_1_id[{level}]"]) for level in range(8)]
    np.testing.assert_allclose(locations, data.groupby("id").location.first(), atol=0.02)


def test_noise_below_the_rounding_error_of_the_sums_goes_to_the_general_sampler():
    data = simulate_hinges(sigma=1e-6)
    data["y"] += 0.5 * (np.maximum(data.x - 50, 0) - np.maximum(data.x - data.location, 0))
    formulas = "y ~ 1 + (1|id), ~ 0 + x + same((1|id))"
    assert sample_mixed_model(compile_model(formulas, data).model, CONFIG) is None
    fit = pymcp.mcp(formulas, data, iter=300, diagnostics=False, seed=1)
    assert fit.draws()["sigma_1"].median() == pytest.approx(1e-6, rel=0.25)


def test_a_short_segment_among_many_rows_is_found():
    rng, x = np.random.default_rng(2), np.tile(np.arange(4000.0), 3)
    y = np.repeat([0.0, 2, -1], 4000) + 5 * ((x >= 2700) & (x < 2703)) + rng.normal(size=len(x))
    data = {"x": x, "y": y, "id": np.repeat(list("abc"), 4000)}
    draws = sample_by_name(["y ~ 1 + (1|id)", *["~ 1 + same((1|id))"] * 2], data)
    assert np.all((draws["cp_1"] > 2699) & (draws["cp_2"] <= 2703))


def test_inits_of_change_points_survive_warmup():
    x = np.tile(np.arange(300.0), 4)
    y = 3.0 * ((x >= 100) & (x < 101)) + np.random.default_rng(3).normal(0, 0.4, len(x))
    data, inits = (
        {"x": x, "y": y, "id": np.repeat(list("abcd"), 300)},
        {"cp_1": 99.5, "cp_2": 100.5},
    )
    config = replace(CONFIG, warmup=0, iter=20, inits=(inits,))
    draws = sample_by_name("y ~ 1, ~ cp((1|id)) + 1, ~ cp((1|id)) + 1", data, config)
    assert np.all(np.abs(draws["cp_1"] + draws["cp_1_id[a]"] - 99.5) <= 0.5)


def test_impossible_inits_raise():
    with pytest.raises(pymcp.McpError, match="inits"):
        pymcp.mcp(HINGE, simulate_hinges(), inits={"cp_1": 90, "cp_1_id": {0: 50}})


@pytest.mark.parametrize("uses_lattice", [False, True])
def test_modes_have_their_exact_weights(uses_lattice, monkeypatch):
    """With everything else fixed, the locations can be summed out on a grid."""
    if uses_lattice:
        monkeypatch.setattr(adaptation, "_MAX_TOLERATED_TIME", 0.0)
        monkeypatch.setattr(adaptation, "_MAX_TIME_WITHOUT_LATTICE", 0.0)
    x = np.arange(21.0)
    y = np.random.default_rng(4).normal(((x >= 5) & (x < 10) | (x >= 15)) * 1.0, 0.3, (6, 21))
    data = {"x": np.tile(x, 6), "y": y.ravel(), "id": np.repeat(np.arange(6), 21)}
    prior = {"Intercept_1": 0, "Intercept_2": 1, "sigma_1": 0.7, "cp_1_id_sd": 1.5}
    draws = sample_by_name("y ~ 1, ~ cp((1|id)) + 1", data, prior=prior)["cp_1"]

    centers = np.linspace(0.025, 19.975, 400)
    masses = np.diff(special.ndtr((x - centers[:, None]) / 1.5), axis=1)
    likelihoods = np.exp(-0.5 * np.sum((y[:, None] - (x > x[:-1, None])) ** 2, axis=2) / 0.7**2)
    density = np.prod(masses / masses.sum(axis=1, keepdims=True) @ likelihoods.T, axis=1)
    expected = density[centers < 10].sum() / density.sum()
    assert 0.1 < expected < 0.9
    assert np.mean(draws < 10, axis=1) == pytest.approx(np.full(4, expected), abs=0.1)


def test_an_abandoned_mode_is_reported_only_if_it_is_distant_and_plausible():
    def build_window(means, log_likelihoods):
        noise = np.random.default_rng(0).normal(size=(3, 40, 1))
        locations, zeros = np.zeros((3, 40, 0, 2)), np.zeros((3, 40))
        positions = noise + np.reshape(means, (3, 1, 1))
        return Window(zeros + np.c_[log_likelihoods], zeros, positions, locations, locations)

    search, final = build_window([1, 20, -20], [0, -3, -30]), build_window([0] * 3, [0] * 3)
    np.testing.assert_array_equal(find_abandoned_modes(search, final), search.positions[1:2, 30:])


def test_two_varying_jumps_converge():
    rng, groups = np.random.default_rng(5), np.repeat(np.arange(30), 12)
    x, (first, second) = np.tile(np.linspace(0, 100, 12), 30), rng.normal([[30], [68]], 6, (2, 30))
    y = rng.normal(3.0 * (x > first[groups]) - 2.0 * (x > second[groups]))
    formulas = "y ~ 1, ~ cp((1|id)) + 1, ~ cp((1|id)) + 1"
    draws = sample_by_name(formulas, {"x": x, "y": y, "id": groups})
    assert_converged(draws)
    assert [draws["cp_1"].mean(), draws["cp_2"].mean()] == pytest.approx([30, 68], abs=4)


@pytest.mark.parametrize(("chains", "iterations", "warmup"), [(1, 1, 0), (1, 600, 0), (3, 7, 3)])
def test_any_schedule_gives_finite_draws(chains, iterations, warmup):
    config = replace(CONFIG, chains=chains, iter=iterations, warmup=warmup)
    draws = sample_by_name(HINGE, simulate_hinges(), config)["cp_1"]
    assert draws.shape == (chains, iterations)
    assert np.all((draws > 0) & (draws < 100))


def test_a_model_with_only_deviations_free_has_their_normal_posterior():
    data, prior = simulate_hinges(3, 4), {"Intercept_1": 1, "Intercept_1_id_sd": 2, "sigma_1": 4}
    draws = sample_by_name("y ~ 1 + (1|id)", data, prior=prior)["Intercept_1_id[0]"]
    expected_mean = (data.y[:4].mean() - 1) / 2
    assert [draws.mean(), draws.std()] == pytest.approx([expected_mean, 2**0.5], abs=0.08)


@pytest.mark.parametrize(("distance", "has_density"), [(1e-6, True), (1e-14, False)])
def test_a_correlation_within_rounding_of_one_has_no_density(distance, has_density):
    model = compile_model("y ~ 1 + x + (1 + x|id)", simulate_hinges(), par_x="x").model
    (name,) = model.parameter["cor_1_id"].scalar_names
    plan, config = Plan(build_layout(model)), replace(CONFIG, inits=({name: 1 - distance},))
    chains = ChainSet(plan, config, adaptation.create_search_tuning(plan))
    assert chains.initialize() == has_density


def test_a_chain_that_converges_late_in_the_search_has_abandoned_no_mode():
    rng, zeros, no_locations = (
        np.random.default_rng(1),
        np.zeros((2, 100)),
        np.zeros((2, 100, 0, 1)),
    )
    positions = rng.normal(size=(2, 2, 100, 1))
    positions[0, 0, :70] += 40
    search, final = (Window(zeros, zeros, own, no_locations, no_locations) for own in positions)
    assert not len(find_abandoned_modes(search, final))
