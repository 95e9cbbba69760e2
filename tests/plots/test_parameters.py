"""Plots of parameters and group effects, and the density estimate."""

import numpy as np
import pandas as pd
import pytest
from figures import find_artist, fit_prior, get_lines, get_points
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pymcp
from pymcp.plots.kde import estimate_density

NORMAL = np.random.default_rng(1).normal(size=10_000)


@given(st.floats(-1e3, 1e3), st.sampled_from([1e-9, 1.0, 1e9]))
def test_density_is_that_of_the_draws_at_any_location_and_scale(shift, scale):
    x, heights = estimate_density((NORMAL + shift) * scale)
    assert heights * scale == pytest.approx(stats.norm.pdf(x / scale - shift), abs=0.02)


def test_density_preserves_hard_edges_and_narrow_modes():
    x, heights = estimate_density(stats.norm.cdf(NORMAL))
    assert 0 < x[0] < x[-1] < 1
    assert heights == pytest.approx(1, abs=0.1)

    x, heights = estimate_density(NORMAL + np.tile([0, 200], 5000))
    assert np.interp([0, 8, 200], x, heights) == pytest.approx([0.2, 0, 0.2], abs=0.03)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ["cp_1", "cp_1_id_sd", "Intercept_1", "x_2", "sigma_1"]),
        ({"pars": "group"}, [f"cp_1_id[{level}]" for level in "ABCDEF"]),
        ({"pars": ["x_2", "cp_1_id[B]"]}, ["x_2", "cp_1_id[B]"]),
        ({"regex_pars": "_sd$"}, ["cp_1_id_sd"]),
        ({"pars": "x_2", "regex_pars": ["^x", "^s"]}, ["x_2", "sigma_1"]),
        ({"pars": "cp_1_id", "npars": 2}, ["cp_1_id[A]", "cp_1_id[B]"]),
    ],
)
def test_parameters_are_selected(options, names, example_fit):
    figure = example_fit("group_cp").plot_pars(type="dens_overlay", **options)
    assert [ax.get_xlabel() for ax in figure.axes] == names
    assert ("first 2 of 6" in figure.get_suptitle()) == ("npars" in options)


def test_traces_are_the_chains_and_the_truth_is_marked(example_fit):
    fit = example_fit("demo")
    densities, traces = fit.plot_pars("x_2").axes
    chains = [chain.tolist() for _, chain in fit.draws().groupby(".chain")["x_2"]]
    assert [line.get_ydata().tolist() for line in traces.lines] == chains
    assert densities.lines[-1].get_xdata()[0] == 0.5


def test_pairs_show_each_pair_once(example_fit):
    fit = example_fit("demo")
    axes = fit.plot_pars(["cp_1", "x_2", "sigma_1"], type="pairs").axes
    pairs = [(ax.get_xlabel(), ax.get_ylabel()) for ax in axes]
    assert pairs == [("cp_1", "x_2"), ("cp_1", "sigma_1"), ("x_2", "sigma_1")]
    assert axes[2].lines[0].get_xydata() == pytest.approx(fit.draws()[["x_2", "sigma_1"]].values)


def test_date_change_points_and_fixed_parameters_are_plotted():
    data = {"day": pd.date_range("2001-01-01", periods=10, freq="YS"), "y": NORMAL[:10]}
    fit = pymcp.mcp("y ~ 1, ~ 1", data, {"sigma_1": 2}, par_x="day", sample="prior", seed=1)
    figure = fit.plot_pars(type="dens_overlay", prior=True)
    figure.draw_without_rendering()
    assert "2004" in [label.get_text() for label in figure.axes[0].get_xticklabels()]
    assert set(figure.axes[-1].lines[0].get_xdata()) == {2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pars": "sigma"}, "sigma_1"),
        ({"pars": "group"}, "No parameter"),
        ({"regex_pars": "("}, "regular expression"),
        ({"type": "violin"}, "'pairs'"),
        ({"pars": "x_2", "type": "pairs"}, "not 1"),
        ({"npars": 0}, "npars"),
    ],
)
def test_invalid_parameter_selections_are_named(options, message, example_fit):
    with pytest.raises(pymcp.McpError, match=message):
        example_fit("demo").plot_pars(**options)


def test_hexagons_count_every_draw(example_fit):
    fit = example_fit("demo")
    hexagons = fit.plot_pars(["cp_1", "x_2"], type="hex").axes[0].collections[0]
    assert hexagons.get_array().sum() == len(fit.draws())
    center = np.average(hexagons.get_offsets(), axis=0, weights=hexagons.get_array())
    assert center.tolist() == pytest.approx(fit.draws()[["cp_1", "x_2"]].mean().tolist(), rel=0.01)


def test_intervals_are_those_of_the_summary(example_fit):
    fit = example_fit("demo")
    axes, table = fit.plot_pars(type="intervals", width=0.8).axes, fit.summary(0.8)
    names = [label.get_text() for ax in axes for label in ax.get_yticklabels()]
    limits = [bar[:, 0] for ax in axes for bar in get_lines(ax, "interval")]
    assert sorted(names) == sorted(table.index)
    assert np.array(limits) == pytest.approx(table.loc[names, ["lower", "upper"]].to_numpy())


@pytest.mark.parametrize("pars", [None, "cp_1", ["cp_1_id"]])
def test_group_effects_are_the_sorted_coefficients(pars, example_fit):
    fit = example_fit("group_cp")
    (ax,), table = (
        fit.plot_group_effects(pars).axes,
        fit.coef().sort_values("mean", ascending=False),
    )
    assert [label.get_text() for label in ax.get_yticklabels()] == table["level"].tolist()
    assert get_points(ax, "center")[:, 0].tolist() == table["mean"].tolist()
    assert np.array(get_lines(ax, "interval"))[:, :, 0] == pytest.approx(
        table[["lower", "upper"]].to_numpy()
    )


def test_group_locations_include_their_covariates():
    data = {"x": np.tile([0, 5, 10], 4), "id": np.repeat(list("abcd"), 3), "y": NORMAL[:12]}
    data["arm"] = np.repeat(["A", "B"], 6)
    prior = {"cp_1": 3, "cp_1_armB": 4, "cp_1_id_sd": 0.01}
    fit = fit_prior("y ~ 1, ~ cp(1 + arm + (1|id)) + 1", data, prior, par_x="x")
    (ax,) = fit.plot_group_effects(color_by="arm", prior=True).axes
    colors = find_artist(ax, "center").get_facecolor().tolist()
    assert get_points(ax, "center")[:, 0].tolist() == pytest.approx([7, 7, 3, 3], abs=0.01)
    assert colors[0] == colors[1] != colors[2] == colors[3]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("demo", {}, "group term"),
        ("group_cp", {"pars": "x_2"}, "cp_1_id"),
        ("group_cp", {"color_by": "x"}, "one value per level"),
    ],
)
def test_invalid_group_effect_plots_are_named(name, options, message, example_fit):
    with pytest.raises(pymcp.McpError, match=message):
        example_fit(name).plot_group_effects(**options)
