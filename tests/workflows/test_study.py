"""Simulation studies, against the theory of a normal mean."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pymcp
from pymcp.workflows.performance import compute_wilson_interval

OPTIONS = {"par_x": "x", "chains": 2, "iter": 400, "warmup": 100, "diagnostics": False, "seed": 1}
FLAT_PRIOR = {"Intercept_1": "dnorm(0, 100)"}


def generate_data(rng, row_count=16, effect=0.5):
    return {"x": np.arange(row_count), "y": rng.normal(effect, 1, row_count)}


@pytest.fixture(scope="module")
def mean_study():
    """The mean of 16 values with SD 1, which one model knows and the other fixes at 0.5."""
    models = {
        name: {"model": "y ~ 1", "prior": FLAT_PRIOR | {"sigma_1": sigma}}
        for name, sigma in {"correct": 1, "$narrow^$": 0.5}.items()
    }
    return pymcp.study(models, generate_data, 200, truth={"Intercept_1": 0.5}, width=0.9, **OPTIONS)


@pytest.fixture(scope="module")
def grid_study():
    return pymcp.study(
        {"mean": "y ~ 1"},
        generate_data,
        60,
        prior=FLAT_PRIOR | {"sigma_1": 1},
        hypotheses=["Intercept_1 > 0", "Intercept_1 < 1"],
        grid={"row_count": [9, 36], "effect": [0.0, 0.5]},
        truth=lambda row_count, effect: {"Intercept_1": effect},
        **OPTIONS,
    )


@pytest.mark.parametrize(("model", "sd"), [("correct", 0.25), ("$narrow^$", 0.125)])
def test_performance_matches_theory(model, sd, mean_study):
    row = mean_study.table.loc["Intercept_1"].set_index("model").loc[model]
    half_width = stats.norm.ppf(0.95) * sd
    expected = {
        "bias": 0,
        "rmse": 0.25,
        "coverage": 2 * stats.norm.cdf(half_width / 0.25) - 1,
        "power": stats.norm.sf(half_width, 0.5, 0.25) + stats.norm.cdf(-half_width, 0.5, 0.25),
    }
    for measure, value in expected.items():
        assert abs(row[measure] - value) < 3.5 * row[f"{measure}_mcse"], measure
    assert row["sd"] == pytest.approx(sd, rel=0.02)
    assert row["bias_mcse"] == pytest.approx(0.25 / 200**0.5, rel=0.2)
    assert row["rmse_mcse"] == pytest.approx(0.25 / 400**0.5, rel=0.3)


def test_hypothesis_power_matches_theory(grid_study):
    table = grid_study.hypotheses
    assert len(table) == 2 * 4
    distance = table["effect"].where(table.index == "Intercept_1 > 0", 1 - table["effect"])
    expected = stats.norm.cdf(distance * table["row_count"] ** 0.5 - stats.norm.ppf(0.975))
    for power, probability in zip(table["power"], expected, strict=True):
        assert stats.binomtest(round(60 * power), 60, probability).pvalue > 1e-3
    means = grid_study.table.loc["Intercept_1"]
    assert means["truth"].equals(means["effect"])
    assert means["sd"].to_numpy() == pytest.approx(means["row_count"] ** -0.5, rel=0.02)


@given(st.integers(1, 2000), st.floats(0, 1))
def test_wilson_interval_matches_scipy(trial_count, fraction):
    count = round(fraction * trial_count)
    expected = stats.binomtest(count, trial_count).proportion_ci(method="wilson")
    assert compute_wilson_interval(count / trial_count, trial_count) == pytest.approx(expected)


def test_performance_plot_shows_table(mean_study):
    figure, rows = mean_study.plot(), mean_study.table.loc["Intercept_1"]
    figure.draw_without_rendering()
    points, _, (bars,) = figure.axes[2].containers[0].lines
    assert list(points.get_xdata()) == rows["coverage"].tolist()
    ends = np.array(bars.get_segments())[..., 0]
    np.testing.assert_allclose(ends, rows[["coverage_lower", "coverage_upper"]])
    assert len(mean_study.plot(["Intercept_1", "sigma_1"]).axes) == 8


def test_power_plot_has_curve_per_grid_value(grid_study):
    figure = grid_study.plot()
    figure.draw_without_rendering()
    assert [ax.get_title() for ax in figure.axes] == ["Intercept_1 > 0", "Intercept_1 < 1"]
    rows = grid_study.hypotheses.loc["Intercept_1 > 0"].query("effect == 0.5")
    np.testing.assert_array_equal(
        figure.axes[0].lines[-1].get_xydata(), rows[["row_count", "power"]]
    )
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert (figure.legends[0].get_title().get_text(), labels) == ("Effect", ["0", "0.5"])
    assert len(grid_study.plot("Intercept_1", type="power").axes) == 1


def test_undefined_measures_are_nan():
    model = "y ~ 1 + (1|id), ~ 1"
    empty = pymcp.mcp(model, {"x": range(24), "id": [0, 1, 2] * 8}, par_x="x", sample=False)
    values = {"cp_1": 11.5, "Intercept_1": 0, "Intercept_2": 9, "sigma_1": 1}
    table = pymcp.study(
        {"m": model}, lambda rng: empty.simulate(seed=rng, **values), 3, **OPTIONS
    ).table
    assert table["power"].dropna().index.tolist() == ["Intercept_1", "Intercept_2"]
    assert table["truth"].dropna().to_dict() == values
    assert table.loc["Intercept_1_id_sd", ["bias", "rmse", "coverage"]].isna().all()


def test_truth_defaults_to_simulated_values():
    empty = pymcp.mcp("y ~ x", {"x": np.arange(30)}, sample=False)

    def generate_line(rng):
        return empty.simulate(seed=rng, Intercept_1=0, x_1=rng.uniform(1, 9), sigma_1=0.1)

    slopes = pymcp.study({"line": "y ~ x"}, generate_line, 5, **OPTIONS).replicates.loc["x_1"]
    assert slopes["truth"].nunique() == 5
    assert slopes["mean"].to_numpy() == pytest.approx(slopes["truth"].to_numpy(), abs=0.02)


def test_hypothesis_applies_to_models_that_have_its_parameters():
    models = {
        "line": "y ~ x",
        "mean": "y ~ 1",
        "own": {"model": "y ~ 1", "hypotheses": "sigma_1 > 0"},
    }
    result = pymcp.study(models, generate_data, 2, hypotheses="x_1 < 9", **OPTIONS)
    assert result.hypotheses.index.tolist() == ["x_1 < 9", "x_1 < 9", "sigma_1 > 0"]
    np.testing.assert_array_equal(result.hypotheses["power"], [1, np.nan, 1])
    assert [t.get_text() for t in result.plot().axes[-1].get_xticklabels()] == ["line", "own"]


def test_failed_replicates_are_counted_and_omitted():
    def generate_sometimes_constant(rng):
        return generate_data(rng) | ({"y": np.ones(16)} if rng.random() < 0.5 else {})

    with pytest.warns(pymcp.McpWarning, match="fits failed"):
        result = pymcp.study({"mean": "y ~ 1"}, generate_sometimes_constant, 24, **OPTIONS)
    success_count = len(result.replicates.loc["Intercept_1"])
    assert result.replicates["replicate"].nunique() == 24
    assert result.table.loc["Intercept_1", "failed"] == (24 - success_count) / 24


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": {"m": "y ~ z"}}, "failed on every replicate.*'z'"),
        ({"models": {"m": {"prior": {}}}}, "no formulas"),
        ({"models": {"m": {"model": "y ~ x", "priors": {}}}}, "'m'.*'prior'"),
        ({"models": "y ~ x"}, "models must"),
        ({"truth": {"x_2": 1}}, "truth.*x_1"),
        ({"truth": 3}, "truth must be a dict"),
        ({"hypotheses": ["x_2 > 0"]}, "hypothesis 'x_2 > 0' failed.*x_1"),
        ({"hypotheses": ["x_1 = 0"]}, "hypothesis 'x_1 = 0' failed"),
        ({"grid": {"rows": [9]}}, r"generate\(rng, rows\)"),
        ({"grid": {"row_count": 9}}, "non-empty list"),
        ({"grid": {"sd": [1]}}, "not columns of the result"),
        ({"grid": {"row_count": range(10**9)}}, "limit"),
        ({"threshold": 97.5}, "threshold"),
    ],
)
def test_invalid_study_stops_early(arguments, message):
    with pytest.raises(pymcp.McpError, match=message):
        pymcp.study(
            **{"models": {"m": "y ~ x"}} | arguments, generate=generate_data, n=10**6, **OPTIONS
        )
