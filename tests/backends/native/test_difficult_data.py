"""Data on which samplers get stuck, under default settings and with no initial values."""

import numpy as np
import pytest
from scipy.signal import lfilter

import pymcp
from pymcp.backends.native import warmup
from pymcp.backends.native.adaptation import window_scan
from pymcp.backends.native.chains import create_chain_generators, start_chains
from pymcp.backends.native.encoding.plan import build_plan
from pymcp.backends.native.executor import ChainExecutor
from pymcp.model.draws import SamplerConfig

pytestmark = pytest.mark.filterwarnings("ignore::pymcp.McpWarning")

X = np.arange(100.0)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def fit_to_convergence(model, x, y, **options):
    data = {"x": x, "y": y} | options.pop("columns", {})
    fit = pymcp.mcp(model, data, par_x="x", seed=1, quiet=True, **options)
    assert fit.converged, fit.warnings
    return fit


def interval_contains(table, name, value):
    return table.loc[name, "lower"] <= value <= table.loc[name, "upper"]


def test_x_with_ninety_percent_ties(rng):
    x = np.r_[np.zeros(90), np.arange(1, 11)]
    table = fit_to_convergence(
        "y ~ 1, ~ 0 + x", x, rng.normal(2 * np.maximum(x - 4, 0), 0.5)
    ).summary()
    assert interval_contains(table, "cp_1", 4)
    assert table.loc["cp_1", "sd"] < 0.5


def test_three_change_points_fit_one_slope_change(rng):
    mean = 0.3 * np.maximum(X - 50, 0)
    fit = fit_to_convergence("y ~ 1" + 3 * ", ~ 0 + x", X, rng.normal(mean))
    fitted = fit.fitted()
    assert np.mean((fitted[".mean"] - mean) ** 2) < 0.25  # 8 parameters cost about 8 / 100


def test_six_level_shifts_on_a_shared_slope(rng):
    x, lengths = np.arange(125.0), [30, 5, 25, 20, 5, 25, 15]
    y = rng.normal(np.repeat([0, 6, 0, 7, 1, 8, 2], lengths) + 0.05 * x)
    fit = fit_to_convergence("y ~ 1 + x" + 6 * ", ~ 1 + same(x)", x, y)
    medians = fit.draws().filter(regex="^cp_").median()
    np.testing.assert_array_equal(np.ceil(medians), np.cumsum(lengths)[:-1])


def fit_group_locations(rng, locations, row_filter=None):
    x, level = (
        np.tile(np.linspace(0, 100, 30), len(locations)),
        np.repeat(range(len(locations)), 30),
    )
    y = rng.normal(0.5 * np.maximum(x - np.array(locations)[level], 0), 1.5)
    rows = slice(None) if row_filter is None else row_filter(x, level)
    return fit_to_convergence(
        "y ~ 1, ~ cp((1|id)) + 0 + x", x[rows], y[rows], columns={"id": level[rows]}
    )


def test_groups_with_one_row_or_none_past_their_change_point(rng):
    fit = fit_group_locations(
        rng, [45, 55, 40, 60, 50], lambda x, level: x <= np.array([0, 25, *[100] * 3])[level]
    )
    lower, mean, sd = (fit.coef().loc["cp_1", key].to_numpy() for key in ("lower", "mean", "sd"))
    np.testing.assert_allclose(mean[2:], [40, 60, 50], atol=4)
    assert sd[:2].min() > 3 * sd[2:].max()
    assert lower[1] > lower[0]  # flat rows rule out an early change


def test_two_groups(rng):
    np.testing.assert_allclose(
        fit_group_locations(rng, [35, 65]).coef().loc["cp_1", "mean"], [35, 65], atol=4
    )


@pytest.mark.parametrize("model", ["y ~ 1, ~ 1", "y ~ 1 + ar(1), ~ 1 + ar(1)"])
def test_segment_of_zero_counts(model, rng):
    fit = fit_to_convergence(model, X, rng.poisson(6.0 * (X >= 40)), family="poisson")
    assert np.ceil(fit.draws()["cp_1"].median()) == 40
    assert interval_contains(fit.summary(), "Intercept_2", np.log(6))


@pytest.mark.parametrize("later", ["~ 1", "~ 0 + x"])
def test_separated_binary_data(later):
    fit = fit_to_convergence(["y ~ 1", later], X, X >= 40, family="bernoulli")
    np.testing.assert_array_equal(fit.fitted()[".mean"] > 0.5, X >= 40)


def test_counts_beyond_int32(rng):
    y = rng.poisson(5e9 * np.exp(0.01 * np.maximum(X - 40.5, 0)))
    table = fit_to_convergence("y ~ 1, ~ 0 + x", X, y, family="poisson").summary()
    assert table.loc["cp_1", "mean"] == pytest.approx(40.5, abs=0.002)
    assert table.loc["Intercept_1", "sd"] == pytest.approx((41 * 5e9) ** -0.5, rel=0.1)


def test_one_event_in_a_thousand_trials():
    x = np.arange(1000)
    rates = fit_to_convergence("y ~ 1, ~ 1", x, x == 700, family="bernoulli").fitted()[".mean"]
    assert 0.0005 < rates.mean() < 0.004


def test_tied_responses_with_a_sigma_in_each_of_three_segments():
    nile = pymcp.example("nile").data
    fit = fit_to_convergence(
        "y ~ 1 + sigma(1)" + 2 * ", ~ 1 + sigma(1)", nile["year"], nile["flow"]
    )
    draws = fit.draws()
    nearest = np.minimum(abs(draws["cp_1"] - 1898.5), abs(draws["cp_2"] - 1898.5))
    assert np.mean(nearest < 4) > 0.9


def test_missing_response_at_the_change_point(rng):
    y, coefficient = np.zeros(100), np.where(X < 50, 0.9, -0.7)
    for row in range(1, 100):
        y[row] = coefficient[row] * y[row - 1] + rng.normal()
    y[48:52] = np.nan
    assert interval_contains(
        fit_to_convergence("y ~ 1 + ar(1), ~ 0 + ar(1)", X, y).summary(), "cp_1", 49.5
    )


def test_identity_link_finds_feasible_initial_values(rng):
    y = rng.binomial(20, np.minimum(0.9, 0.05 + 0.02 * X))
    model, trials = "y | trials(n) ~ 1 + x, ~ 0", {"n": np.full(100, 20)}
    fit = fit_to_convergence(model, X, y, family="binomial", link="identity", columns=trials)
    assert interval_contains(fit.summary(), "cp_1", 42.5)


def test_annealing_starts_on_a_fifth_of_many_rows(rng, monkeypatch):
    row_counts = []

    def record_row_count(model, build_plan=warmup.build_plan):
        row_counts.append(len(model.rows))
        return build_plan(model)

    monkeypatch.setattr(warmup, "build_plan", record_row_count)
    x = rng.uniform(0, 100, 12_000)
    data = {"x": x, "y": rng.poisson(np.where(x < 37, 2, 3))}
    fit = pymcp.mcp("y ~ 1, ~ 1", data, family="poisson", par_x="x", iter=200, warmup=200, seed=1)
    assert row_counts == [12_000, 2_400]
    assert fit.summary().loc["cp_1", "mean"] == pytest.approx(37, abs=0.3)


def fit_medians(model, y, **options):
    data = {"x": np.arange(len(y)), "y": y}
    fit = pymcp.mcp(model, data, par_x="x", iter=200, seed=1, quiet=True, **options)
    return fit.draws().filter(regex=r"^cp_\d$").median().to_numpy()


def build_pulse(row_count, start, length):
    return (np.arange(row_count) >= start) & (np.arange(row_count) < start + length)


def test_four_rows_in_5000_under_autocorrelation(rng):
    y = lfilter([1], [1, -0.8], rng.normal(size=5000)) + 8 * build_pulse(5000, 1200, 4)
    medians = fit_medians("y ~ 1 + ar(1)" + 2 * ", ~ 1 + ar(1, same(1))", y, warmup=400)
    np.testing.assert_allclose(medians, [1199.5, 1203.5], atol=0.5)


def test_four_counts_in_12000(rng):
    y = rng.poisson(np.where(build_pulse(12_000, 7001, 4), 25, 3))
    medians = fit_medians("y ~ 1, ~ 1, ~ 1", y, family="poisson", warmup=400)
    np.testing.assert_allclose(medians, [7000.5, 7004.5], atol=0.5)


def test_two_short_segments_and_a_step_in_50000_rows(rng):
    mean = 6 * build_pulse(50_000, 9000, 5) - 6 * build_pulse(50_000, 41_000, 3)
    y = rng.normal(mean + 5 * build_pulse(50_000, 25_000, 25_000))
    medians = fit_medians("y ~ 1" + 5 * ", ~ 1", y)
    np.testing.assert_allclose(medians, [8999.5, 9004.5, 24_999.5, 40_999.5, 41_002.5], atol=0.5)


def test_warmup_keeps_change_point_inits(rng, monkeypatch):
    monkeypatch.setattr(window_scan, "MIN_SCANNED_ROW_COUNT", np.inf)
    y = rng.poisson(np.where(build_pulse(12_000, 7001, 3), 25, 3))
    options = {"family": "poisson", "warmup": 200, "chains": 2}
    expected = [7000.5, 7003.5]
    assert np.abs(fit_medians("y ~ 1, ~ 1, ~ 1", y, **options) - expected).max() > 10
    inits = {"cp_1": 7000.2, "cp_2": 7003.8}
    medians = fit_medians("y ~ 1, ~ 1, ~ 1", y, inits=inits, **options)
    np.testing.assert_allclose(medians, expected, atol=0.5)


def test_each_chain_starts_at_its_own_inits(rng):
    model = pymcp.mcp(
        "y ~ 1, ~ 1", {"x": X, "y": rng.normal(X > 50)}, par_x="x", sample=False
    )._state.model
    inits = ({"cp_1": 20.0}, {"cp_1": 70.0, "sigma_1": 3.0})
    config = SamplerConfig(3, 10, 10, np.random.SeedSequence(1), 1, inits=inits)
    group = start_chains(build_plan(model), create_chain_generators(config), config, None)
    np.testing.assert_array_equal(group.positions[:, 0], [20, 70, 20])
    assert group.positions[1, -1] == 3


def test_surplus_change_point_with_a_sigma_per_segment_needs_few_sweeps(rng):
    data = {"x": np.arange(200), "y": rng.normal(np.arange(200) >= 130, 0.5)}
    formula = "y ~ 1 + sigma(1)" + 2 * ", ~ 1 + sigma(1)"
    model = pymcp.mcp(formula, data, par_x="x", sample=False)._state.model
    with ChainExecutor(1, 0, quiet=True) as executor:
        config = SamplerConfig(4, 10, 1000, np.random.SeedSequence(1), 1)
        group = warmup.warm_up_chains(model, config, executor)
    assert group.plan.uses_prefix_sums
    assert group.tuning.sweep_count < 10


@pytest.mark.parametrize(("change_point_count", "uses_prefix_sums"), [(1, True), (2, False)])
def test_only_a_short_segment_needs_the_rows_for_its_sigma(
    change_point_count, uses_prefix_sums, rng
):
    x = np.arange(300)
    data = {"x": x, "y": rng.normal(5000 * (x >= 200), 1)}
    formula = "y ~ 1 + sigma(1)" + change_point_count * ", ~ 1 + sigma(1)"
    model = pymcp.mcp(formula, data, par_x="x", sample=False)._state.model
    with ChainExecutor(1, 0, quiet=True) as executor:
        config = SamplerConfig(4, 10, 500, np.random.SeedSequence(1), 1)
        group = warmup.warm_up_chains(model, config, executor)
    assert group.plan.uses_prefix_sums == uses_prefix_sums


def test_thirty_lags_on_few_rows(rng):
    x = np.arange(500) / 5
    y = 0.1 * np.maximum(x - 50, 0) + lfilter([1], [1, -0.5], rng.normal(size=500))
    table = fit_to_convergence("y ~ 1 + ar(30), ~ 0 + x + ar(30, same(1))", x, y).summary()
    assert interval_contains(table, "ar1_1", 0.5)


def test_four_jumps_that_each_have_a_covariate(rng):
    x, z = rng.uniform(0, 100, 300), rng.normal(size=300)
    y = rng.normal(3 * ((x[:, None] > [20, 40, 60, 80] + 2 * z[:, None]).sum(axis=1) % 2))
    fit = fit_to_convergence("y ~ 1" + 4 * ", ~ cp(1 + z) + 1", x, y, columns={"z": z})
    np.testing.assert_allclose(fit.summary()["mean"].filter(regex=r"^cp_\d_z"), [2] * 4, atol=1.5)
