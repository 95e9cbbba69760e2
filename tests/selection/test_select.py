"""`select` as users call it."""

import pickle
import signal
import threading

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special
from scipy.signal import lfilter

import pymcp
from pymcp.selection.enumerated import EnumeratedPosterior

OPTIONS = {"par_x": "x", "seed": 1, "cores": 1, "quiet": True}
SHORT = {"iter": 400, "warmup": 200, "diagnostics": False}


def make_frame(y, **columns):
    return pd.DataFrame({"x": np.arange(len(y)), "y": y, **columns})


def draw_noise(row_count=200, seed=1):
    return np.random.default_rng(seed).normal(size=row_count)


def make_steps(*levels, length=30):
    return make_frame(np.repeat(levels, length) + draw_noise(length * len(levels)))


def select_steps(data, first="y ~ 1", repeat="~ 1", **options):
    return pymcp.select(first, repeat, data, **OPTIONS | options)


def assert_changes(selection, starts, tolerance=2.5):
    medians = selection.find_change_points()["median"]
    assert medians.tolist() == pytest.approx(np.subtract(starts, 0.5), abs=tolerance)


@pytest.fixture(scope="module")
def two_steps():
    return select_steps(make_steps(0, 5, 1), max_cps=3, **SHORT)


def test_changes_have_their_locations_and_jumps(two_steps):
    changes = two_steps.find_change_points()
    assert list(changes)[:7] == [
        "median",
        "lower",
        "upper",
        "prob",
        "jump",
        "jump_lower",
        "jump_upper",
    ]
    assert ((changes["lower"] <= [29, 59]) & (changes["upper"] >= [30, 60])).all()
    assert ((changes["jump_lower"] < [5, -4]) & (changes["jump_upper"] > [5, -4])).all()
    assert (changes["prob"] > 0.99).all()
    assert (changes["slope_change"] == 0).all()
    assert repr(two_steps).startswith("2 changes")
    assert "<table" in two_steps._repr_html_()


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_released_members_agree(two_steps):
    table = two_steps.table
    assert list(table) == ["log_evidence", "log_evidence_mcse", "prob", "elpd"]
    expected = special.softmax(table["log_evidence"] + np.log([3, 1, 1, 1]))
    np.testing.assert_allclose(table["prob"], expected)
    np.testing.assert_allclose(table["prob"], two_steps.prob_count)
    assert list(two_steps.fits) == [0, 1, 2, 3]
    assert two_steps.best is two_steps.fits[2]
    assert table.loc[2, "elpd"] == pytest.approx(two_steps.best.loo().elpd)
    assert two_steps.prob_change > 0.999


def test_result_depends_on_neither_cores_nor_row_order():
    data = make_steps(0, 5, 1).assign(x=lambda d: d.x // 3)
    expected = select_steps(data).find_change_points()
    actual = select_steps(data.sample(frac=1, random_state=1), cores=2).find_change_points()
    pd.testing.assert_frame_equal(actual, expected)


def test_selection_pickles(two_steps):
    copy = pickle.loads(pickle.dumps(two_steps))
    assert copy.find_change_points().equals(two_steps.find_change_points())


def make_growth():
    return np.exp(np.cumsum(0.01 + lfilter([0.002], [1, -0.9], draw_noise())))


@pytest.mark.parametrize(
    ("y", "expected_noise"),
    [
        (lfilter([1], [1, -0.8], draw_noise()), "ar(1)"),
        (np.where(np.arange(200) == 90, 40, draw_noise()), "student"),
        (draw_noise() * np.repeat([0.2, 3], 100), "changing sigma"),
        (make_growth(), "ar(2)"),
        (np.round(np.cumsum(0.3 * draw_noise())), "ar("),
    ],
    ids=["autocorrelated", "outlier", "variance", "growth", "ties"],
)
def test_noise_is_not_a_change(y, expected_noise):
    selection = select_steps(make_frame(y))
    assert selection.prob_change < 0.3
    assert selection.find_change_points().empty
    assert repr(selection).startswith("No changes")
    assert selection.noise["prob"].sum() == pytest.approx(1)
    assert selection.noise["prob"].filter(like=expected_noise).sum() > 0.4


def test_white_noise_has_no_change():
    assert select_steps(make_frame(draw_noise())).prob_change < 0.2


def test_stated_noise_takes_an_outlier_for_changes():
    y = np.where(np.arange(200) == 90, 40, draw_noise())
    selection = select_steps(make_frame(y), noise="stated", iter=200)
    assert_changes(selection, [90, 91], 0.5)
    assert selection.noise["prob"].to_dict() == {"gaussian": 1}


def test_stated_lag_continues_through_the_segments():
    y = np.repeat([0, 6], 60) + lfilter([1], [1, -0.5], draw_noise(120))
    selection = select_steps(make_frame(y), "y ~ 1 + ar(1)")
    assert selection.prob_change > 0.99
    assert_changes(selection, [60])


def test_steps_without_noise_are_found():
    assert_changes(select_steps(make_frame(np.repeat([0.0, 1, 3, 2], 20))), [20, 40, 60], 0.5)


def test_short_segment_in_a_long_series_is_found():
    y = draw_noise(5000)
    y[3000:3004] += 6
    assert_changes(select_steps(make_frame(y)), [3000, 3004], 1)


def test_count_has_no_cap():
    selection = select_steps(make_steps(*np.tile([0, 5, 11], 40), length=20))
    assert_changes(selection, np.arange(20, 2400, 20))


def test_steep_joined_slope_is_not_flattened():
    x = np.arange(300)
    y = 30 * np.clip((x - 140) / 15, 0, 1) + draw_noise(300)
    changes = select_steps(make_frame(y), "y ~ 1 + x", "~ 0 + x").find_change_points()
    assert changes["median"].tolist() == pytest.approx([140, 155], abs=1.5)
    assert changes["slope_change"].tolist() == pytest.approx([2, -2], abs=0.2)
    assert (changes["jump"] == 0).all()


@pytest.mark.parametrize(("repeat", "slope_change"), [("~ 1 + x", -0.3), ("~ 1 + same(x)", 0)])
def test_jump_is_measured_from_the_end_of_the_line(repeat, slope_change):
    x = np.arange(200)
    y = 0.2 * x + (x >= 120) * (8 + slope_change * (x - 119.5)) + draw_noise()
    (change,) = select_steps(make_frame(y), "y ~ 1 + x", repeat).find_change_points().itertuples()
    assert change.median == pytest.approx(119.5, abs=0.5)
    assert change.jump == pytest.approx(8, abs=0.7)
    assert change.slope_change == pytest.approx(slope_change, abs=0.02)


def test_change_in_sigma_alone():
    selection = select_steps(
        make_frame(draw_noise() * np.repeat([1, 5], 100)), repeat="~ 0 + sigma(1)"
    )
    (change,) = selection.find_change_points().itertuples()
    assert change.lower <= 100 <= change.upper + 1
    assert change.sigma_ratio_lower < 5 < change.sigma_ratio_upper + 0.5
    sigmas = selection.fitted({"x": [50, 150]}, "sigma")[".mean"]
    assert sigmas.tolist() == pytest.approx([1, 5], rel=0.25)


def test_seasonal_counts_with_exposure_and_dates():
    rng, dates = np.random.default_rng(1), pd.date_range("2010-01-01", periods=120, freq="MS")
    exposure = rng.uniform(50, 150, 120)
    rates = np.exp(0.5 * np.sin(2 * np.pi * dates.month / 12) - 0.6 * (dates >= "2016-01-01"))
    data = pd.DataFrame({"date": dates, "n": exposure, "y": rng.poisson(exposure * rates)})
    data.loc[[3, 40, 41], "y"] = np.nan
    first = "y ~ 1 + month(date) + offset(log(n))"
    selection = select_steps(data, first, par_x="date", family="poisson")
    (change,) = selection.find_change_points().itertuples()
    assert change.median == pd.Timestamp("2016-01-01")
    assert change.jump_lower < -0.6 < change.jump_upper
    assert selection.noise.index[0] == "poisson"
    np.testing.assert_allclose(selection.fitted()[".mean"], exposure * rates, rtol=0.2)


def test_overdispersed_counts_are_not_changes():
    rng = np.random.default_rng(1)
    y = rng.poisson(rng.gamma(2, np.repeat([10, 40], 100) / 2))
    selection = select_steps(make_frame(y), family="poisson")
    assert_changes(selection, [100], 4)
    assert selection.noise["prob"].filter(like="negbinomial").sum() > 0.99
    predictions = selection.predict(seed=1)
    assert 0.9 < ((predictions[".lower"] <= y) & (y <= predictions[".upper"])).mean() <= 0.995


def test_binomial_fitted_values_are_counts_or_rates():
    y = np.random.default_rng(1).binomial(40, np.repeat([0.1, 0.5], 40))
    selection = select_steps(make_frame(y, n=40), "y | trials(n) ~ 1", family="binomial")
    rates = selection.fitted({"x": [10, 70]}, rate=True)[".mean"]
    assert rates.tolist() == pytest.approx([0.1, 0.5], abs=0.03)
    counts = selection.fitted({"x": [10, 70], "n": [100, 10]})[".mean"]
    np.testing.assert_allclose(counts, rates * [100, 10])


def test_several_responses_share_their_changes():
    data = make_steps(0, 4, 4).assign(b=np.repeat([1, 1, -4], 30) + draw_noise(90, 2))
    selection = select_steps(data, "cbind(y, b) ~ 1")
    changes = selection.find_change_points()
    np.testing.assert_allclose(changes[["y_jump", "b_jump"]], [[4, 0], [0, -5]], atol=0.7)
    fitted = selection.fitted({"x": [80, 10]})
    assert fitted["response"].tolist() == ["y", "y", "b", "b"]
    assert fitted[".mean"].tolist() == pytest.approx([4, 0, -4, 1], abs=0.5)
    assert selection.noise.groupby("response")["prob"].sum().tolist() == pytest.approx([1, 1])


def test_predictions_cover_autocorrelated_noise():
    y = lfilter([1], [1, -0.8], draw_noise(1000))
    draws = select_steps(make_frame(y)).predict({"x": [500]}, summary=False, seed=1)
    assert draws.std() == pytest.approx(y.std(), rel=0.15)


def test_min_segment_holds_in_every_draw():
    selection = select_steps(make_steps(0, 6, 0, 0, 0, 0, length=10), min_segment=15)
    change_points = selection._posterior.change_points
    is_within_draw = np.diff(change_points.draw_indices) == 0
    assert np.diff(change_points.locations)[is_within_draw].min(initial=np.inf) >= 15
    assert 15 <= change_points.locations.min() <= change_points.locations.max() <= 44


def test_formula_beyond_the_sampler_has_the_same_interface():
    x = np.arange(60)
    data = make_frame(np.where(x < 30, 0, 10 + 0.02 * (x - 29.5) ** 2) + draw_noise(60))
    selection = select_steps(data, repeat="~ 1 + I(x^2)", noise="stated", **SHORT)
    assert isinstance(selection._posterior, EnumeratedPosterior)
    (change,) = selection.find_change_points().itertuples()
    assert (change.lower, change.upper) == (29, 30)
    assert change.jump_lower < 10 < change.jump_upper
    assert selection.fitted({"x": [10, 50]})[".mean"].tolist() == pytest.approx([0, 18.4], abs=1)
    assert selection.predict(seed=1)[".sd"].median() == pytest.approx(1, abs=0.3)
    np.testing.assert_allclose(selection.table["prob"], selection.prob_count)


def test_fits_of_each_count_average_over_noise():
    data = make_frame(lfilter([1], [1, -0.9], draw_noise(60)))
    selection = select_steps(data, max_cps=1, prior={"Intercept_2": "dnorm(0, 10)"}, **SHORT)
    assert isinstance(selection._posterior, EnumeratedPosterior)
    assert selection.noise["prob"].filter(like="ar(1)").sum() > 0.95
    assert selection.prob_change < 0.4


def test_by_gives_one_table():
    parts = {"flat": make_steps(0, 0), "step": make_steps(0, 5), "constant": make_frame([1.0] * 9)}
    data = pd.concat(part.assign(sensor=name) for name, part in parts.items())
    with pytest.warns(pymcp.McpWarning, match="1 failed"):
        table = select_steps(data, by="sensor", cores=2)
    assert table["sensor"].tolist() == ["constant", "step"]
    assert table["error"].notna().tolist() == [True, False]
    assert table["median"].iloc[1] == pytest.approx(29.5, abs=1)


def test_plot_shows_counts_curve_and_changes(two_steps):
    counts, curve, strip = two_steps.plot().axes
    np.testing.assert_allclose([bar.get_height() for bar in counts.patches], two_steps.prob_count)
    mean, *changes = curve.lines
    np.testing.assert_allclose(mean.get_ydata(), two_steps.fitted()[".mean"])
    assert [line.get_xdata()[0] for line in changes] == list(
        two_steps.find_change_points()["median"]
    )
    probabilities = two_steps.compute_change_probability()["prob"]
    np.testing.assert_allclose(strip.patches[0].get_data().values, probabilities)
    ax = Figure().subplots()
    assert two_steps.plot(ax) is ax.figure
    assert len(ax.patches) == 4


def test_reaching_max_cps_is_reported():
    with pytest.warns(pymcp.McpWarning, match="Raise max_cps"):
        select_steps(make_steps(0, 5, 0, 5, 0), max_cps=2, noise="stated", iter=200)


@pytest.mark.usefixtures("sigint_handler")
def test_interrupt_stops_a_long_run(two_steps):
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        select_steps(make_steps(0, 5), warmup=10**9)
    assert not any(thread.name.startswith("pymcp") for thread in threading.enumerate())


@pytest.mark.parametrize(
    ("first", "options", "message"),
    [
        ("y ~ 1, ~ 1", {}, "one segment each"),
        ("y ~ 1", {"max_cps": 0}, "max_cps"),
        ("y ~ 1", {"noise": "ar"}, "noise"),
        ("y ~ 1", {"prior": {"Intercept_9": 1}, "max_cps": 5}, "Intercept_9"),
        ("y ~ 1", {"inits": {"slope": 1}}, "slope"),
        ("y ~ 1", {"sample": False}, "sample"),
        ("y ~ 1", {"by": "site"}, "site"),
        ("y ~ 1", {"min_segment": 20}, "min_segment"),
    ],
)
def test_invalid_arguments_are_named(first, options, message):
    with pytest.raises(pymcp.McpError, match=message):
        select_steps(make_steps(0), first, **options)
