"""Default priors that `mcp` changes when they would distort the posterior."""

import numpy as np
import pytest
from fixed_draws import make_noise_data
from threshold_data import THRESHOLD_MODEL, make_ramp_data, make_threshold_data

import pymcp
from pymcp.fitting import fit_model


def test_steep_default_slope_is_widened_and_saved(tmp_path):
    with pytest.warns(pymcp.McpWarning, match=r"widened.*x_2 ~ dt\(0, .*, 1\)"):
        fit = pymcp.mcp("y ~ 1, ~ 0 + x, ~ 0", make_ramp_data(), seed=1, sample="both")
    assert len(fit.warnings) == 1
    row = fit.segments().loc[2]
    assert row["length_lower"] < 5 < row["length_upper"]
    assert fit.draws(prior=True)["x_2"].abs().max() > 100
    fit.save(tmp_path / "fit.nc")
    assert pymcp.load(tmp_path / "fit.nc").prior == fit.prior
    assert fit.prior["x_2"].startswith("dt(")


def test_curvature_that_normal_prior_shrinks_to_zero_is_recovered():
    x = np.linspace(0, 6, 120)
    y = np.sin(x * np.pi / 2) + np.random.default_rng(4).normal(0, 0.1, len(x))
    fit = fit_model(["y ~ 0 + x + I(x^2)", *["~ 0 + x + I(x^2)"] * 2], {"x": x, "y": y}, seed=1)
    assert fit.change_points()["median"].tolist() == pytest.approx([2, 4], abs=0.3)


def test_slope_that_is_shrunk_below_two_prior_sds_is_widened():
    data = make_noise_data(100, seed=3)
    data["y"] += 0.3 * (data["x"] - 45).clip(0, 10)
    model = "y ~ 1, ~ 0 + x, ~ 0"
    normal = pymcp.mcp(model, data, sample=False).prior["x_2"]
    shrunk = fit_model(model, data, {"x_2": normal}, seed=1).summary().loc["x_2"]
    assert shrunk["mean"] < 2 * 2.5 * data["y"].std() / data["x"].std()
    fit = fit_model(model, data, seed=1)
    assert fit.prior["x_2"].startswith("dt(")
    assert fit.summary().loc["x_2", "upper"] > 1.2 * shrunk["upper"]


def test_moderate_slope_keeps_normal_prior():
    assert (
        fit_model(THRESHOLD_MODEL, make_threshold_data(), seed=1).prior["x_2"].startswith("dnorm(")
    )


def make_jump_panel(center, sd):
    rng = np.random.default_rng(1)
    x, group = np.tile(np.linspace(0, 100, 10), 30), np.repeat(np.arange(30), 10)
    return {"x": x, "id": group, "y": rng.normal(3.0 * (x >= rng.normal(center, sd, 30)[group]))}


@pytest.mark.parametrize(
    ("center", "level", "expected"), [(90, "Intercept_2", 3), (10, "Intercept_1", 0)]
)
def test_groups_that_do_not_change_drop_the_bounds(center, level, expected, tmp_path):
    fit = fit_model("y ~ 1, ~ cp((1|id)) + 1", make_jump_panel(center, 25), par_x="x", seed=1)
    assert any("truncate = FALSE" in text for text in fit.warnings)
    assert fit.summary().loc[level, "mean"] == pytest.approx(expected, abs=0.35)
    fit.save(tmp_path / "fit.nc")
    assert pymcp.load(tmp_path / "fit.nc").jags_code == fit.jags_code


@pytest.mark.parametrize(
    ("option", "center", "sd"), [(", truncate = TRUE", 90, 25), ("", 50, 15), ("", 85, 5)]
)
def test_bounds_stay_if_stated_or_not_contradicted(option, center, sd):
    fit = fit_model(
        f"y ~ 1, ~ cp((1|id){option}) + 1", make_jump_panel(center, sd), par_x="x", seed=1
    )
    assert not any("truncate" in text for text in fit.warnings)
    assert fit.change_points(by_group=True)["upper"].max() <= 100
