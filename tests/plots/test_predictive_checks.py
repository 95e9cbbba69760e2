import numpy as np
import pytest
from figures import draw_noise, find_artist, fit_prior, get_band, get_legend_labels, get_lines
from fixed_draws import build_normal_mean_fit
from scipy import signal, stats

import pymcp
from pymcp.plots.residual_checks import compute_autocorrelations, compute_ecdf_band

NORMAL = draw_noise(10_000)


def test_replicated_count_proportions_match_the_model():
    data = {"y": np.resize([0, 1, 1, 4, np.nan], 500)}
    fit = pymcp.mcp("y ~ 1", data, {"Intercept_1": np.log(2)}, "poisson", sample="prior", seed=1)
    (ax,) = fit.pp_check(prior=True, seed=1).axes
    counts, proportions = find_artist(ax, "data").get_data()
    replicated = np.mean(find_artist(ax, "replicated").get_segments(), axis=0)[:, 1]
    assert proportions[:5].tolist() == [0.25, 0.5, 0, 0, 0.25]
    assert replicated == pytest.approx(stats.poisson.pmf(counts, 2), abs=0.01)


def test_misspecified_model_is_visible_in_the_overlays():
    prior = {"Intercept_1": 5, "sigma_1": 1}
    fit = pymcp.mcp("y ~ 1", {"y": NORMAL[:500]}, prior, sample="prior", seed=1)
    (ax,) = fit.pp_check(ndraws=7, prior=True, seed=1).axes
    curves = [find_artist(ax, "data").get_xydata(), *find_artist(ax, "replicated").get_segments()]
    assert [x @ y / y.sum() for x, y in map(np.transpose, curves)] == pytest.approx(
        [0] + [5] * 7, abs=0.2
    )

    (ax,) = fit.pp_check(type="ecdf_overlay", ndraws=1, prior=True, seed=1).axes
    curves = [find_artist(ax, "data").get_xydata(), *find_artist(ax, "replicated").get_segments()]
    assert [np.interp(0.5, y, x) for x, y in map(np.transpose, curves)] == pytest.approx(
        [0, 5], abs=0.2
    )


def test_series_are_replicated_without_their_history():
    prior = {"Intercept_1": 0, "ar1_1": 0.8, "sigma_1": 0.6}
    data = {"x": np.arange(50), "y": 30 + NORMAL[:50]}
    fit = pymcp.mcp("y ~ 1 + ar(1)", data, prior, par_x="x", sample="prior", seed=1)
    (ax,) = fit.pp_check(type="ribbon", prior=True, seed=1).axes
    assert np.abs(find_artist(ax, "replicated").get_paths()[0].vertices[:, 1]).max() < 2.4


@pytest.mark.parametrize(
    "type", ["dens_overlay", "ecdf_overlay", "ribbon", "intervals", "acf", "loo_pit"]
)
def test_facets_share_their_scales(type, example_fit):
    axes = example_fit("group_mu").pp_check("id", type, seed=1).axes
    assert [ax.get_title() for ax in axes] == [f"id = {level}" for level in "ABCDEF"]
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in axes}) == 1


def test_ribbon_omits_missing_responses(example_fit):
    (ax,) = example_fit("missing").pp_check(type="ribbon", seed=1).axes
    assert len(find_artist(ax, "data").get_offsets()) == 80


def test_intervals_are_predictive_quantiles_and_separate_tied_rows():
    data = {"x": np.repeat([1, 2, 3], 2), "y": NORMAL[:6]}
    fit = fit_prior("y ~ 1 + x", data, {"Intercept_1": 0, "x_1": 10, "sigma_1": 2})
    (ax,) = fit.pp_check(type="intervals", width=0.9, prior=True, seed=1).axes
    for gid, width in (("replicated", 0.9), ("inner interval", 0.5)):
        bars = np.array(get_lines(ax, gid))
        expected = np.transpose(stats.norm.interval(width, 10 * data["x"], 2))
        assert bars[:, :, 1] == pytest.approx(expected, abs=0.4)
        assert np.all(np.diff(bars[:, 0, 0]) > 0)


@pytest.mark.parametrize(
    ("model", "prior", "expected"), [("y ~ 1", {}, 0.7), ("y ~ 1 + ar(1)", {"ar1_1": 0.7}, 0)]
)
def test_acf_shows_the_autocorrelation_that_the_model_omits(model, prior, expected):
    order = np.random.default_rng(2).permutation(1000)
    data = {"x": order, "y": signal.lfilter([1], [1, -0.7], NORMAL[:1000])[order]}
    fit = fit_prior(model, data, {"Intercept_1": 0, "sigma_1": 1, **prior}, par_x="x")
    (ax,) = fit.pp_check(type="acf", ndraws=2, prior=True).axes
    assert find_artist(ax, "data").get_ydata()[:2] == pytest.approx(
        [expected, expected**2], abs=0.08
    )


def test_acf_pairs_rows_only_within_a_group():
    data = {"x": np.repeat([1, 2, 3], 2), "id": ["a", "b"] * 3, "y": [1, -1] * 3}
    fit = fit_prior("y ~ 1 + (1|id)", data, {"Intercept_1": 0}, par_x="x")
    (ax,) = fit.pp_check(type="acf", group_effects=False, prior=True).axes
    assert find_artist(ax, "data").get_ydata() == pytest.approx([4 / 6, 2 / 6])


def test_acf_standard_error_holds_with_changing_variance():
    residuals = np.random.default_rng(1).normal(0, np.repeat([1, 10], [300, 100]), (300, 1, 400))
    results = np.array([compute_autocorrelations(row, np.zeros(400, int)) for row in residuals])
    assert np.std(results[:, 0] / results[:, 1]) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("count", [20, 500])
def test_ecdf_band_is_simultaneous(count):
    rng = np.random.default_rng(1)
    grid, lower, upper = compute_ecdf_band(count, 0.9, rng)
    ecdfs = (rng.random((1000, count, 1)) <= grid).mean(axis=1)
    is_inside = ((lower - 1e-9 <= ecdfs) & (ecdfs <= upper + 1e-9)).all(axis=1)
    assert is_inside.mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(("sigma", "is_calibrated"), [(1, True), (3, False)])
def test_loo_pit_leaves_its_band_if_the_model_is_overdispersed(sigma, is_calibrated):
    fit = build_normal_mean_fit(NORMAL[:200], prior_sd=10, sigma=sigma, draw_count=1000)[0]
    (ax,) = fit.pp_check(type="loo_pit", seed=1).axes
    _, lower, upper = get_band(ax, "replicated")
    difference = find_artist(ax, "data").get_ydata()
    assert np.all((lower <= difference) & (difference <= upper)) == is_calibrated


def test_overlay_imputes_censored_rows():
    data = {"y": np.maximum(NORMAL[:2000], 0), "c": np.where(NORMAL[:2000] < 0, "left", "none")}
    fit = fit_prior("y | cens(c) ~ 1", data, {"Intercept_1": 0, "sigma_1": 1})
    figure = fit.pp_check(type="ecdf_overlay", prior=True, seed=1)
    x, ecdf = find_artist(figure.axes[0], "data").get_data()
    assert ecdf == pytest.approx(stats.norm.cdf(x), abs=0.04)
    assert "Observed, censored rows imputed" in get_legend_labels(figure)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"type": "qq"}, "'loo_pit'"),
        ({"type": "loo_pit", "prior": True}, "posterior"),
        ({"type": "ribbon", "ndraws": 1}, "ndraws"),
    ],
)
def test_invalid_checks_are_named(options, message, example_fit):
    with pytest.raises(pymcp.McpError, match=message):
        example_fit("nile").pp_check(**options)


def test_acf_of_single_rows_raises():
    fit = fit_prior("y ~ 1 + (1|id)", {"id": list("abc"), "y": NORMAL[:3]})
    with pytest.raises(pymcp.McpError, match="at least 2 rows"):
        fit.pp_check(type="acf", prior=True)
