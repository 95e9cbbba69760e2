import numpy as np
import pandas as pd
import pytest
from figures import draw_noise, find_artist, fit_prior, get_lines, get_points, get_visible_ticks
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from pymcp.data.time_axis import Axis
from pymcp.plots.axes import AxisTransform

DOSES = np.geomspace(0.1, 100, 40)


@pytest.mark.filterwarnings("error")
@settings(max_examples=40)
@given(st.floats(-3, 5), st.sampled_from([3, 4, 8]))
def test_any_span_of_dates_gets_a_few_ticks(log_days, tick_count):
    ax = Figure().subplots()
    AxisTransform(Axis("datetime", pd.Timestamp("2000"))).configure_axis(ax.xaxis, tick_count)
    ax.set_xlim(100, 100 + 10**log_days)
    assert 1 <= len(ax.get_xticks()) <= tick_count + 2


@settings(max_examples=40)
@given(st.floats(-6, 6), st.floats(0.05, 12), st.sampled_from([4, 8]))
def test_any_log_range_gets_a_few_ticks(log_lower, decade_count, tick_count):
    ax = Figure().subplots()
    AxisTransform(Axis(transform="log")).configure_axis(ax.xaxis, tick_count)
    ax.set_xlim(10**log_lower, 10 ** (log_lower + decade_count))
    assert 2 <= len(get_visible_ticks(ax.xaxis)) <= 12


@settings(max_examples=40)
@given(st.integers(-2000, 2000), st.integers(1, 300), st.sampled_from([3, 4, 8]))
def test_integer_values_get_integer_ticks(first, span, tick_count):
    ax, values = Figure().subplots(), np.array([first, first + span], float)
    AxisTransform.from_axis(Axis(), values).configure_axis(ax.xaxis, tick_count)
    ax.set_xlim(first - 0.02 * span, first + 1.02 * span)
    ticks = get_visible_ticks(ax.xaxis)
    assert len(ticks) >= 2
    assert all(tick % 1 == 0 for tick in ticks)


def test_integer_weeks_get_integer_ticks_in_every_plot():
    fit = fit_prior("y ~ week", {"week": np.arange(1, 20), "y": draw_noise(19)})
    for figure in (fit.plot(prior=True), fit.pp_check(type="ribbon", prior=True, seed=1)):
        assert {tick % 1 for tick in get_visible_ticks(figure.axes[0].xaxis)} == {0}


def test_facets_have_at_least_four_y_ticks(example_fit):
    assert len(get_visible_ticks(example_fit("multiple").plot("state").axes[0].yaxis)) >= 4


def test_densities_change_neither_the_y_limits_nor_the_y_ticks(example_fit):
    (with_densities,), (without,) = (
        example_fit("coal").plot(cp_dens=c).axes for c in (True, False)
    )
    assert with_densities.get_ylim() == without.get_ylim()
    assert get_visible_ticks(with_densities.yaxis) == list(range(7))


def test_log_scales_can_be_set_afterwards():
    data = {"x": DOSES, "y": DOSES**2}
    fit = fit_prior("y ~ 1, ~ 1", data, {"Intercept_1": 1, "Intercept_2": 100}, par_x="x")
    (ax,) = fit.plot(interval="fitted", prior=True).axes
    ax.set(xscale="log", yscale="log")
    assert np.log10(ax.get_xlim()) == pytest.approx([-1.06, 2.06])
    assert np.log10(ax.get_ylim()) == pytest.approx([-2.3, 4.3])
    assert np.diff(np.log10(get_lines(ax)[0][:, 0])).max() < 0.1


@pytest.mark.parametrize(
    ("function", "location", "scale"),
    [("log", np.log(4), "log"), ("log10", np.log10(4), "log"), ("sqrt", 2, "function")],
)
def test_transformed_x_is_shown_in_the_units_of_its_column(function, location, scale):
    prior = {"cp_1": location, "Intercept_1": 0, "Intercept_2": 1}
    data = {"dose": DOSES, "y": draw_noise(40)}
    fit = fit_prior("y ~ 1, ~ 1", data, prior, par_x=f"{function}(dose)")
    (ax,) = fit.plot(prior=True).axes
    line = get_lines(ax)[0]
    assert (ax.get_xscale(), ax.get_xlabel()) == (scale, "dose")
    assert get_points(ax)[:, 0].tolist() == pytest.approx(DOSES)
    assert line[np.argmax(line[:, 1]), 0] == pytest.approx(4, rel=1e-5)
    assert find_artist(ax, "cp_1 interval").get_xdata() == pytest.approx(4)
    assert get_lines(fit.plot(at={"dose": [1, 50]}, prior=True).axes[0])[0][
        [0, -1], 0
    ] == pytest.approx([1, 50])
    assert fit.plot_pars("cp_1", type="trace", prior=True).axes[0].lines[
        0
    ].get_ydata() == pytest.approx(4)


def test_x_label_stays_inside_a_figure_without_a_layout_engine(example_fit):
    figure = Figure()
    example_fit("coal").plot(ax=figure.subplots())
    figure.draw_without_rendering()
    assert figure.axes[0].xaxis.label.get_window_extent().y0 > 0
