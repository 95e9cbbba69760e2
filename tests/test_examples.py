import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import pymcp
from pymcp.examples import NAMES
from pymcp.examples.recipes import RECIPES

SCRIPTS = Path(__file__).parents[1] / "examples"
DOCS = SCRIPTS.parent / "docs"


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    """A function that runs a script in an empty directory, and returns its globals."""
    monkeypatch.chdir(tmp_path)

    def run_path(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(str(SCRIPTS / name), run_name="__main__")

    return run_path


@pytest.mark.parametrize("name", NAMES)
def test_data_are_reproducible_and_not_shared(name):
    first = pymcp.example(name)
    original = first.data.copy()
    first.data.iloc[0, 0] = -1
    assert pymcp.example(name).data.equals(original)
    assert first.credit


@pytest.mark.parametrize("name", RECIPES)
def test_simulated_examples_recover_their_truth(name, example_fit):
    table = example_fit(name).summary()
    assert set(table.index) == set(RECIPES[name].truth)
    assert ((table["mean"] - table["sim"]).abs() < 4 * table["sd"]).all()


@pytest.mark.parametrize(("name", "year"), [("nile", 1898.5), ("coal", 1891)])
def test_real_data_have_their_published_change_points(name, year, example_fit):
    assert example_fit(name).draws()["cp_1"].median() == pytest.approx(year, abs=0.6)


def test_misspelled_name_suggests_the_nearest():
    with pytest.raises(pymcp.McpError, match="binomial"):
        pymcp.example("binomal")


def test_readme_example_recovers_the_group_change_points(run_script):
    table = run_script("group_change_points.py")["fit"].coef()
    assert ((table["mean"] - table["sim"]).abs() < 4 * table["sd"]).all()
    assert Path("group_change_points.png").stat().st_size > 10_000


def test_correlated_effects_agree_with_stan(run_script):
    variables = run_script("correlated_effects.py")
    table, sds = variables["comparison"], variables["effects"]["std"]
    # Both sides have Monte Carlo error: a twentieth of an SD at an ESS of 400.
    assert (np.abs(table["mean"] - table["stan_mean"]) < 0.15 * table["stan_sd"]).all()
    assert table["sd"].to_numpy() == pytest.approx(table["stan_sd"].to_numpy(), rel=0.1)
    assert sds["on average"] < sds.filter(regex="^part").mean() < sds["a new participant"]


def test_prepost_agrees_with_glmmtmb(run_script):
    table = run_script("prepost.py")["comparison"]
    # Posterior means and maximum likelihood differ slightly, especially for variances.
    assert (np.abs(table["mean"] - table["glmmTMB_estimate"]) < 0.5 * table["sd"]).all()
    means = table.loc[["Intercept_1", "time_1", "time.tx_1"]]
    assert means["sd"].to_numpy() == pytest.approx(means["glmmTMB_se"].to_numpy(), rel=0.05)


def test_prepost_study_finds_the_effect_with_each_model(run_script):
    effects = run_script("prepost_study.py", "2")["effects"]
    assert len(effects) == 6
    assert (effects["rmse"] < 3 * effects["sd"]).all()


def test_more_groups_reduce_the_sd_of_the_change_point(run_script):
    table = run_script("plan_groups.py", "2")["result"].table
    sds = table.loc["cp_1"].set_index("group_count")["sd"]
    assert sds[32] < 0.7 * sds[8]


def assert_figures_are_published(count):
    written = {path.name for path in Path().glob("*.png")}
    assert len(written) == count
    assert written <= {path.name for path in (DOCS / "images").iterdir()}


def test_gallery_writes_published_figures(run_script):
    run_script("gallery.py")
    assert_figures_are_published(8)


@pytest.mark.filterwarnings("error::pymcp.McpWarning")
def test_treatment_delay_recovers_the_delay(run_script):
    delay = run_script("treatment_delay.py")["fit"].summary().loc["cp_1_armtreated"]
    assert 0 < delay["lower"] < 5 < delay["upper"] < 10
    assert_figures_are_published(2)


@pytest.mark.filterwarnings("error::pymcp.McpWarning")
def test_interrupted_series_recovers_the_effect(run_script):
    variables = run_script("interrupted_series.py")
    data, (ratio, difference) = variables["data"], variables["effects"].to_dict("records")
    expected = data.loc[data["date"] >= "2019", "admissions"].sum() * (1 - 1 / 0.84)
    assert 0.8 < ratio[".lower"] < 0.84 < ratio[".upper"] < 0.88
    assert difference[".lower"] < expected < difference[".upper"] < 0
    assert_figures_are_published(2)


@pytest.mark.filterwarnings("error::pymcp.McpWarning")
def test_dose_threshold_is_preferred_to_a_line(run_script):
    variables = run_script("dose_threshold.py")
    assert variables["comparison"].loc["threshold", "prob"] > 0.999
    # Mean offspring falls from 28 to 17 between these two concentrations.
    assert 160 < variables["fits"]["threshold"].change_points()["median"].item() < 235
    assert_figures_are_published(1)


def test_power_rises_with_the_sample_size(run_script):
    table = run_script("power_curve.py", "3")["result"].hypotheses
    power = table.groupby("sample_size")["power"].mean()
    assert power[25] < 0.7 < power[200]
    assert_figures_are_published(1)


def test_coverage_study_estimates_each_delay(run_script):
    table = run_script("coverage_study.py", "2")["table"]
    assert table["truth"].tolist() == [0, 1.5]
    assert (table["rmse"] < 3 * table["sd"]).all()
    assert (table["sd"] < 0.7).all()


def test_simulated_data_files_match_their_generator(run_script):
    run_script("data/simulate.py")
    for name in ("trial.csv", "admissions.csv"):
        assert Path(name).read_text() == (SCRIPTS / "data" / name).read_text()


@pytest.mark.parametrize(
    "name", ["treatment-delay", "interrupted-series", "dose-threshold", "power-curve"]
)
def test_analysis_page_shows_its_script(name):
    script = (SCRIPTS / f"{name.replace('-', '_')}.py").read_text(encoding="utf-8")
    page = (DOCS / "analyses" / f"{name}.md").read_text(encoding="utf-8")
    assert page.split("```py\n")[1].split("```")[0] in script
