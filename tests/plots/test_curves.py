import io
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from figures import (
    draw_noise,
    find_artist,
    find_artists,
    fit_prior,
    get_band_limits,
    get_legend_labels,
    get_lines,
    get_points,
)
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from scipy import special, stats

import pymcp
from pymcp.examples import NAMES

X = np.linspace(0, 10, 41)
BEND_AND_JUMP = "y ~ 1, ~ 0 + x, ~ 1"
FIXED_VALUES = {
    "cp_1": 3.01,
    "cp_2": 7.03,
    "Intercept_1": 1,
    "x_2": 2,
    "Intercept_3": -4,
    "sigma_1": 0.5,
}


@pytest.mark.parametrize("name", NAMES)
def test_each_example_shows_its_data_curves_and_change_points(name, example_fit):
    fit = example_fit(name)
    figure = fit.plot(interval=["fitted", "predict"], seed=1)
    (ax,) = figure.axes
    assert len(get_points(ax)) == fit.data[fit._state.compiled.response_col].count()
    assert len(get_lines(ax)) == 25 * (3 if name == "multiple" else 1)
    assert ax.get_xlabel().startswith(fit._state.compiled.par_x)
    assert ax.get_ylabel().startswith(fit._state.compiled.response_col)
    densities = [find_artist(ax, point.name) for point in fit._state.model.change_points]
    assert len({str(density.get_linestyle()) for density in densities}) == len(densities)
    assert len({str(density.get_edgecolor()) for density in densities}) == len(densities)


def test_corners_are_sharp_and_jumps_vertical():
    fit = fit_prior(BEND_AND_JUMP, {"x": X, "y": draw_noise(41)}, FIXED_VALUES)
    x, y = get_lines(fit.plot(prior=True).axes[0])[0].T
    probes = np.array([3.0, 3.01, 3.02, 7.0299, 7.0301])
    assert np.interp(probes, x, y) == pytest.approx([1, 1, 1.02, 9.0398, -4], abs=1e-5)


def test_each_line_jumps_at_its_draw_of_the_group_location():
    data = {"x": np.tile(X, 2), "id": np.repeat(["a", "b"], 41), "y": draw_noise(82)}
    fit = fit_prior(
        "y ~ 1, ~ cp((1|id)) + 1", data, {"Intercept_1": 0, "Intercept_2": 1}, par_x="x"
    )
    draws = fit.draws(prior=True)[::400]
    for ax, level in zip(fit.plot("id", lines=5, prior=True).axes, "ab", strict=True):
        jumps = [line[np.argmax(line[:, 1]), 0] for line in get_lines(ax)]
        assert jumps == pytest.approx(list(draws["cp_1"] + draws[f"cp_1_id[{level}]"]), abs=1e-5)


def test_bands_contain_their_probability():
    prior = {"Intercept_1": "dnorm(0, 3)", "x_1": 1, "sigma_1": 4}
    fit = fit_prior("y ~ 1 + x", {"x": X, "y": draw_noise(41)}, prior)
    (ax,) = fit.plot(interval=["fitted", "predict"], width=0.8, prior=True, seed=1).axes
    assert get_band_limits(ax, "fitted", 10) == pytest.approx(
        stats.norm.interval(0.8, 10, 3), abs=0.3
    )
    assert get_band_limits(ax, "predict", 10) == pytest.approx(
        stats.norm.interval(0.8, 10, 5), abs=0.5
    )


def test_pooled_prediction_band_includes_variance_between_groups():
    data = {"x": X, "id": np.arange(41) % 4, "y": draw_noise(41)}
    prior = {"Intercept_1": 0, "x_1": 0, "Intercept_1_id_sd": 3, "sigma_1": 4}
    (ax,) = (
        fit_prior("y ~ x + (1|id)", data, prior).plot(interval="predict", prior=True, seed=1).axes
    )
    assert get_band_limits(ax, "predict", 5) == pytest.approx((-9.8, 9.8), abs=0.8)
    assert np.concatenate(get_lines(ax))[:, 1] == pytest.approx(0)


def test_prediction_band_of_a_series_has_the_stationary_variance():
    data = {"x": np.tile(X, 2), "s": np.repeat([1, 2], 41), "y": draw_noise(82)}
    prior = {"Intercept_1": 0, "ar1_1": 0.8, "sigma_1": 0.6}
    fit = fit_prior("y ~ 1 + ar(1, series = s)", data, prior, par_x="x")
    (ax,) = fit.plot(interval="predict", prior=True, seed=1).axes
    assert get_band_limits(ax, "predict", 8) == pytest.approx((-1.96, 1.96), abs=0.2)


@pytest.mark.parametrize(
    ("model", "family", "options", "height", "point"),
    [
        ("y ~ 1", "student", {}, 0.5, 1),
        ("y ~ 1", "poisson", {}, np.exp(0.5), 1),
        ("y ~ 1", "negbinomial", {}, np.exp(0.5), 1),
        ("y ~ 1", "bernoulli", {}, special.expit(0.5), 1),
        ("y | trials(n) ~ 1", "binomial", {}, special.expit(0.5), 0.25),
        ("y | trials(n) ~ 1", "binomial", {"rate": False}, 4 * special.expit(0.5), 1),
    ],
)
def test_curves_and_points_have_the_same_scale(model, family, options, height, point):
    data = {"x": X, "n": 4, "y": np.arange(41) % 2}
    fit = fit_prior(model, data, {"Intercept_1": 0.5}, family=family, par_x="x")
    (ax,) = fit.plot(interval="predict", prior=True, seed=1, **options).axes
    assert get_lines(ax)[0][:, 1] == pytest.approx(height)
    assert get_points(ax)[:, 1].max() == point


def test_at_fixes_covariates_and_selects_levels(example_fit):
    fit = example_fit("multiple")
    figure = fit.plot(color_by="z", at={"z": [-2, 2], "state": "B"}, lines=1)
    low, high = get_lines(figure.axes[0])
    assert high[:, 1] - low[:, 1] == pytest.approx(4 * fit.draws()["z_1"].iloc[0])
    assert len(get_points(figure.axes[0])) == (fit.data["state"] == "B").sum()
    assert get_legend_labels(figure) == ["z = -2", "z = 2", "cp_1", "Median, 95% interval"]
    assert "at z = 1.5" in fit.plot(at={"z": 1.5}).axes[0].get_xlabel()
    assert get_lines(fit.plot(at={"x": [-10, 150]}).axes[0])[0][[0, -1], 0].tolist() == [-10, 150]


def test_unused_column_colors_only_the_points():
    fit = fit_prior("y ~ x", {"x": X, "batch": np.arange(41) % 3, "y": draw_noise(41)})
    (ax,) = fit.plot(color_by="batch", prior=True).axes
    assert len(np.unique(find_artist(ax, "data").get_facecolor(), axis=0)) == 3
    assert len(get_lines(ax)) == 25


@pytest.mark.parametrize(("effects", "levels"), [(True, 6), ("predictor", 6), (False, 1)])
def test_group_effects_can_be_omitted(effects, levels, example_fit):
    plot = example_fit("group_mu").plot
    (by_group,) = plot(color_by="id", lines=1, group_effects=effects).axes
    (pooled,) = plot(lines=1, group_effects=effects).axes
    assert len({line[0, 1] for line in get_lines(by_group)}) == levels
    assert get_lines(pooled)[0][0, 1] == example_fit("group_mu").draws()["Intercept_1"].iloc[0]


def test_dpar_on_either_scale():
    prior = {"cp_1": 5, "sigma_Intercept_1": 0, "sigma_Intercept_2": 1}
    fit = fit_prior("y ~ 1, ~ 0 + sigma(1)", {"x": X, "y": draw_noise(41)}, prior, par_x="x")
    (natural,), (linear,) = (
        fit.plot_dpar("sigma", scale=scale, prior=True).axes for scale in ("response", "linear")
    )
    assert get_lines(natural)[0][[0, -1], 1] == pytest.approx([1, np.e])
    assert get_lines(linear)[0][[0, -1], 1] == pytest.approx([0, 1])
    assert linear.get_ylabel().startswith("log(sigma)")


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_have_matplotlib_coordinates(zone):
    days = pd.date_range("1851-01-05", periods=104, freq="W", tz=zone and "UTC")
    days = days.tz_convert(zone) if zone else days
    prior = {"cp_1": "'1852-03-01'", "Intercept_1": 0, "Intercept_2": 1}
    fit = fit_prior("y ~ 1, ~ 1", {"day": days, "y": draw_noise(104)}, prior, par_x="day")
    figure = fit.plot(prior=True)
    (ax,) = figure.axes
    line, change = get_lines(ax)[0], pd.Timestamp("1852-03-01", tz=zone)
    assert get_points(ax)[:, 0].tolist() == pytest.approx(date2num(days), abs=1e-6)
    assert line[np.argmax(line[:, 1]), 0] == pytest.approx(date2num(change), abs=1e-3)
    figure.draw_without_rendering()
    assert "1852" in [label.get_text() for label in ax.get_xticklabels()]


def test_models_without_x_put_levels_side_by_side():
    data = {"arm": ["b", "a"] * 10, "post": [0, 0, 1, 1] * 5, "y": draw_noise(20)}
    prior = {"Intercept_1": 1, "armb_1": 2, "post_1": 10}
    figure = fit_prior("y ~ arm + post", data, prior).plot(lines=1, prior=True)
    (ax,) = figure.axes
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b"]
    assert [line[0, 1] for line in sorted(get_lines(ax), key=lambda line: line[0, 0])] == [
        1,
        11,
        3,
        13,
    ]
    assert get_legend_labels(figure) == ["post = 0", "post = 1"]

    intercept_only = fit_prior("y ~ 1", data, {"Intercept_1": 7}).plot(
        interval="predict", prior=True
    )
    assert get_lines(intercept_only.axes[0])[0][:, 1].tolist() == [7, 7]


def test_a_hundred_groups_get_a_panel_each_on_one_scale():
    data = {"x": np.tile(X[::10], 100), "id": np.repeat(range(100), 5), "y": draw_noise(500)}
    fit = fit_prior("y ~ 1, ~ cp((1|id)) + 0 + x", data)
    axes = fit.plot("id", lines=2, prior=True).axes
    assert [ax.get_title() for ax in axes] == [f"id = {level}" for level in range(100)]
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in axes}) == 1
    assert len(fit.plot("id", at={"id": 7}, prior=True).axes) == 1


def test_many_points_are_rasterized():
    fit = fit_prior("y ~ x", {"x": np.arange(50_000), "y": draw_noise(50_000)})
    figure, file = fit.plot(prior=True), io.BytesIO()
    figure.savefig(file, format="svg")
    assert len(get_points(figure.axes[0])) == 50_000
    assert len(file.getvalue()) < 1e6


def test_user_text_is_not_parsed_as_mathtext():
    levels = [r"$\oops$", "_a$^$"]
    data = {"$x^$": X, "$_$": draw_noise(41), "$g^$": np.resize(levels, 41)}
    fit = fit_prior("`$_$` ~ `$x^$` + `$g^$`", data)
    for figure in (
        fit.plot(prior=True),
        fit.plot("$g^$", prior=True),
        fit.pp_check("$g^$", "ribbon", prior=True),
    ):
        file = io.StringIO()
        with mpl.rc_context({"svg.fonttype": "none"}):
            figure.savefig(file, format="svg")
        assert all(f"{text}</text>" in file.getvalue() for text in ["$x^$", *levels])


def test_draws_in_the_users_axes(example_fit):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert example_fit("demo").plot(ax=right) is figure
    assert (len(get_lines(left)), len(get_lines(right))) == (0, 25)


def test_figures_show_in_notebooks_without_pyplot():
    script = """
import sys, matplotlib, pymcp
before = dict(dict.items(matplotlib.rcParams))
fit = pymcp.example("nile").fit(sample="prior", iter=50)
for plot in (fit.plot, fit.plot_dpar, fit.plot_pars, fit.pp_check):
    assert plot(prior=True)._repr_png_().startswith(b"\\x89PNG")
assert "matplotlib.pyplot" not in sys.modules and dict(dict.items(matplotlib.rcParams)) == before
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"facet_by": "ide"}, "'id'"),
        ({"color_by": "x"}, "x axis"),
        ({"interval": "both"}, "'predict'"),
        ({"lines": -1}, "lines"),
        ({"width": 95}, "width"),
        ({"at": {"x": 3}}, "range"),
        ({"at": {"id": "Z"}}, "'Z'"),
        ({"at": "rows"}, "'observed'"),
        ({"without": "cp_2"}, "'cp_2'.*cp_1"),
        ({"geom_data": "bar"}, "geom_data"),
        ({"scale": "log"}, "'linear'"),
        ({"scale": "linear", "interval": "predict"}, 'scale="response"'),
        ({"response": "flow"}, "'flow'"),
        ({"facet_by": "id", "ax": Figure().subplots()}, "one panel"),
    ],
)
def test_invalid_arguments_are_named(options, message, example_fit):
    with pytest.raises(pymcp.McpError, match=message):
        example_fit("group_cp").plot(**options)


def test_too_many_panels_raise():
    fit = fit_prior("y ~ x", {"x": np.arange(300), "row": np.arange(300), "y": draw_noise(300)})
    with pytest.raises(pymcp.McpError, match="300 panels"):
        fit.plot("row", prior=True)


def test_linear_scale_applies_the_link_to_curves_and_data():
    data = {"x": X, "y": np.arange(41) % 3}
    fit = fit_prior("y ~ 1 + x", data, {"Intercept_1": -1, "x_1": 0.2}, family="poisson")
    (ax,) = fit.plot(scale="linear", prior=True).axes
    x, y = get_lines(ax)[0].T
    assert y == pytest.approx(0.2 * x - 1)
    assert set(get_points(ax)[:, 1]) == {0, np.log(2)}
    assert find_artist(ax, "infinite").get_xdata() == pytest.approx(X[::3])
    assert ax.get_ylabel() == "log(y) (prior)"


def test_data_can_be_joined_by_group_or_omitted():
    data = pd.DataFrame({"x": np.tile(X, 3), "id": np.repeat(list("abc"), 41), "y": np.arange(123)})
    fit = fit_prior("y ~ x + (1|id)", data.sample(frac=1, random_state=1))
    (ax,) = fit.plot(geom_data="line", prior=True).axes
    assert np.concatenate(get_lines(ax, "data line")).tolist() == data[["x", "y"]].values.tolist()
    assert (len(get_lines(ax, "data line")), find_artists(ax, "data")) == (3, [])
    (ax,) = fit.plot(geom_data=False, prior=True).axes
    assert find_artists(ax, "data") == find_artists(ax, "data line") == []


def test_shortened_legend_has_a_title_that_says_so():
    data = {"x": np.tile([1, 2, 3], 79), "id": np.repeat(range(79), 3), "y": draw_noise(237)}
    plot = fit_prior("y ~ x + (1|id)", data).plot
    figure = plot(color_by="id", lines=1, prior=True)
    assert figure.legends[0].get_title().get_text() == "16 of 79 colors listed"
    assert len(get_legend_labels(figure)) == 16
    figure = plot(color_by="id", at={"id": [1, 2]}, lines=1, prior=True)
    assert figure.legends[0].get_title().get_text() == ""


def test_counterfactual_continues_the_previous_segment():
    fit = fit_prior(BEND_AND_JUMP, {"x": X, "y": draw_noise(41)}, FIXED_VALUES)
    figure = fit.plot(without="cp_2", prior=True)
    ((x, y),) = map(np.transpose, get_lines(figure.axes[0], "counterfactual mean"))
    assert x[[0, -1]] == pytest.approx([7.03, 10], abs=1e-3)
    assert y == pytest.approx(1 + 2 * (x - 3.01))
    assert "Without cp_2" in get_legend_labels(figure)


def test_effect_plot_shows_the_table_of_estimate_effect(example_fit):
    fit = example_fit("coal")
    table = fit.estimate_effect("cp_1", aggregate="cumulative")
    (ax,) = fit.plot_effect("cp_1", aggregate="cumulative").axes
    assert find_artist(ax, "mean").get_xydata() == pytest.approx(table[["year", ".mean"]].values)
    assert get_band_limits(ax, "fitted", 1962) == pytest.approx(
        table.iloc[-1][[".lower", ".upper"]].tolist()
    )


def test_effect_plot_has_a_curve_per_level(example_fit):
    fit = example_fit("multiple")
    (ax,) = fit.plot_effect("cp_1", "state").axes
    signs = [np.sign(line.get_ydata()[-1]) for line in find_artists(ax, "mean")]
    assert signs == [-1, 1, 1]


def test_effect_plot_pools_groups_unless_they_have_colors(example_fit):
    fit = example_fit("group_cp")
    expected = fit.estimate_effect("cp_1", group_effects=False).sort_values("x")[".mean"]
    pooled = find_artist(fit.plot_effect("cp_1").axes[0], "mean")
    assert pooled.get_ydata() == pytest.approx(expected.to_numpy())
    assert len(find_artists(fit.plot_effect("cp_1", "id").axes[0], "mean")) == 6


@pytest.mark.parametrize(("change_point", "curve_count"), [("cp(1 + arm)", 2), ("cp(1)", 1)])
def test_effect_plot_splits_by_factors_if_the_effect_depends_on_them(change_point, curve_count):
    data = {"x": np.tile(X, 2), "arm": np.repeat(["A", "B"], 41), "y": np.arange(82) % 5}
    model = f"y ~ 1 + arm, ~ {change_point} + 0 + x + same(arm)"
    fit = pymcp.mcp(model, data, sample="prior", iter=50, seed=1)
    curves = find_artists(fit.plot_effect("cp_1", prior=True).axes[0], "mean")
    assert [len(curve.get_xdata()) for curve in curves] == [41] * curve_count


def test_durations_have_their_unit_on_the_x_axis():
    data = {"x": pd.to_timedelta(np.arange(41), "h"), "y": np.arange(41) % 5}
    fit = pymcp.mcp("y ~ 1, ~ 0 + x", data, sample="prior", iter=50, seed=1)
    for figure in (fit.plot_effect("cp_1", prior=True), fit.pp_check(type="ribbon", prior=True)):
        assert figure.axes[0].get_xlabel() == "x (days)"


def test_legend_rounds_long_decimals():
    data = {"x": X, "z": np.cos(X), "y": np.arange(41) % 5}
    fit = pymcp.mcp("y ~ x + z", data, par_x="x", sample="prior", iter=50, seed=1)
    figure = fit.plot(at={"z": [1 / 3, 0.5]}, prior=True)
    assert set(get_legend_labels(figure)) == {"z = 0.333333", "z = 0.5"}


def test_plots_do_not_depend_on_the_error_state():
    data = {"x": X, "id": np.arange(41) % 3, "y": np.arange(41) % 4}
    fit = fit_prior("y ~ 1 + (1|id), ~ 1 + x", data, family="poisson")
    expected = get_band_limits(
        fit.plot(interval="predict", prior=True, seed=1).axes[0], "predict", 5
    )
    with np.errstate(all="raise"):
        (ax,) = fit.plot(interval="predict", prior=True, seed=1).axes
        fit.plot(scale="linear", prior=True)
        fit.pp_check(type="ribbon", prior=True, seed=1)
    assert get_band_limits(ax, "predict", 5) == expected


def test_loaded_fit_gives_the_same_plot(example_fit, tmp_path):
    fit = example_fit("group_cp")
    fit.save(tmp_path / "fit.nc")
    expected, actual = (each.plot(color_by="id") for each in (fit, pymcp.load(tmp_path / "fit.nc")))
    assert actual._repr_png_() == expected._repr_png_()
