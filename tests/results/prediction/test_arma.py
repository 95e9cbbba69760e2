"""Predictions of models with ar() and ma()."""

import numpy as np
import pandas as pd
import pytest
from fixed_draws import build_fit_with_draws
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import stats

import pymcp
from pymcp.results.prediction import chunks

SERIES = pd.DataFrame({"x": [1, 2, 3, 4], "y": [12.0, 9, 14, 18]})
AR = {"Intercept_1": 10, "sigma_1": 2, "ar1_1": 0.5}


@pytest.fixture(params=[1, chunks.CHUNK_CELL_COUNT], autouse=True, ids=["one_row", "all_rows"])
def _set_chunk_size(request, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CELL_COUNT", request.param)


def build_ar_fit(data=SERIES, **arguments):
    return build_fit_with_draws("y ~ 1 + ar(1)", data, AR, par_x="x", **arguments)


def test_lags_follow_x_whatever_the_order_of_rows():
    fit = build_ar_fit(SERIES.iloc[[2, 0, 3, 1]])
    assert fit.fitted()[".mean"].tolist() == [9.5, 10, 12, 11]
    assert fit.fitted(arma=False)[".mean"].tolist() == [10] * 4
    assert fit.fitted(dpar="ar1")[".mean"].tolist() == [0.5] * 4
    np.testing.assert_allclose(fit.log_lik()[0], stats.norm.logpdf([4.5, 2, 6, -2], 0, 2))


def test_new_rows_condition_on_earlier_fitted_rows():
    table = build_ar_fit().fitted({"x": [5, 3.5, 0, 3, 3.5]})
    assert table[".mean"].tolist() == [14, 12, 10, 9.5, 12]


def test_arma_of_counts_restarts_with_each_series():
    data = pd.DataFrame({"x": [1, 1, 2, 2, 3], "s": list("ababa"), "y": [0, 5, 3, 1, 2]})
    values = {"Intercept_1": 1, "ar1_1": 0.5, "ar2_1": 0.1, "ma1_1": 0.25}
    fit = build_fit_with_draws(
        "y ~ 1 + ar(2, series = s) + ma(1)", data, values, family="poisson", par_x="x"
    )
    second = 1 + 0.75 * (np.log(0.1) - 1)
    third = 1 + 0.5 * (np.log(3) - 1) + 0.1 * (np.log(0.1) - 1) + 0.25 * (np.log(3) - second)
    expected = [1, 1, second, 1 + 0.75 * (np.log(5) - 1), third]
    np.testing.assert_allclose(fit.fitted(scale="linear")[".mean"], expected)
    np.testing.assert_allclose(fit.fitted(data, scale="linear")[".mean"], expected)
    assert fit.fitted({"x": [9], "s": ["new"]}, scale="linear")[".mean"].item() == 1
    assert fit.fitted({"x": [9]}, scale="linear", arma=False)[".mean"].item() == 1


def test_forecast_moments_match_ar1_theory():
    fit, steps = build_ar_fit(draw_count=20_000), np.arange(1, 7)
    paths = fit.predict({"x": 4 + steps, "y": 1e6}, summary=False, seed=1)
    np.testing.assert_allclose(paths.mean(axis=0), 10 + 8 * 0.5**steps, atol=0.06)
    np.testing.assert_allclose(paths.std(axis=0), 2 * np.sqrt((1 - 0.25**steps) / 0.75), rtol=0.02)
    assert np.corrcoef(paths[:, -2:].T)[0, 1] == pytest.approx(0.5, abs=0.02)


def test_moving_average_has_no_effect_beyond_its_order():
    values = {"Intercept_1": 10, "sigma_1": 2, "ma1_1": 0.5}
    fit = build_fit_with_draws("y ~ 1 + ma(1)", SERIES, values, draw_count=20_000, par_x="x")
    table = fit.predict({"x": [5, 6]}, seed=1)
    np.testing.assert_allclose(table[".mean"], [10 + 0.5 * 5.5, 10], atol=0.06)
    np.testing.assert_allclose(table[".sd"], [2, 2 * np.sqrt(1.25)], rtol=0.02)


def test_held_out_rows_are_evaluated_one_step_ahead():
    held_out = {"x": [5, 6], "y": [16, 11]}
    assert build_ar_fit().residuals(held_out)[".mean"].tolist() == [2, -2]
    np.testing.assert_allclose(
        build_ar_fit().log_lik(held_out)[0], stats.norm.logpdf([2, -2], 0, 2)
    )


def test_imputed_responses_are_predicted_and_enter_the_history():
    fit = build_ar_fit(SERIES.assign(y=[12, np.nan, 14, 18]), imputed=[[20, 30]])
    assert fit.predict(summary=False)[:, 1].tolist() == [20, 30]
    assert fit.fitted(summary=False)[:, 2].tolist() == [15, 20]
    assert fit.fitted({"x": [3]}, summary=False)[:, 0].tolist() == [15, 20]
    assert fit.log_lik().shape == (2, 3)


def test_replicates_ignore_the_observed_series():
    series = build_ar_fit(draw_count=20_000).predict(summary=False, arma="replicate", seed=1)
    np.testing.assert_allclose(series.mean(axis=0), 10, atol=0.06)
    assert np.corrcoef(series[:, -2:].T)[0, 1] == pytest.approx(0.5, abs=0.02)


def test_excluded_group_effects_do_not_return_through_the_history():
    data = pd.DataFrame({"x": [1, 2, 1, 2], "id": list("aabb"), "y": [17.0, 0, 5, 0]})
    values = AR | {"Intercept_1_id_sd": 1, "Intercept_1_id[a]": 5, "Intercept_1_id[b]": -5}
    fit = build_fit_with_draws("y ~ 1 + (1|id) + ar(1, series = id)", data, values, par_x="x")
    assert fit.fitted()[".mean"].tolist() == [15, 16, 5, 5]
    assert fit.fitted(group_effects=False)[".mean"].tolist() == [10, 11, 10, 10]


def test_without_an_x_new_rows_continue_the_series():
    fit = build_fit_with_draws("y ~ 1 + ar(1)", SERIES[["y"]], AR)
    assert fit.fitted()[".mean"].tolist() == [10, 11, 9.5, 12]
    assert fit.fitted({"step": [1, 2]})[".mean"].iloc[0] == 14


@pytest.mark.parametrize(
    ("x", "message"), [([5, 5], "repeats an x"), ([1e9], "steps past the end")]
)
def test_invalid_forecast_rows_raise(x, message):
    with pytest.raises(pymcp.McpError, match=message):
        build_ar_fit().predict({"x": x})


def infer_horizons(x, new_x, **arguments):
    """Read each horizon from a noise-free forecast, in which the last error halves every step."""
    data = pd.DataFrame({"x": x, "y": 1.0})
    values = {"Intercept_1": 0, "sigma_1": 0, "ar1_1": 0.5}
    fit = build_fit_with_draws("y ~ 1 + ar(1)", data, values, **{"par_x": "x"} | arguments)
    return (-np.log2(fit.fitted({"x": new_x})[".mean"])).tolist()


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0.01, 100), st.lists(st.integers(1, 40), min_size=1, max_size=4, unique=True))
def test_horizon_is_the_distance_in_usual_steps(step, horizons):
    x = step * np.array([0, 1, 2, 5, 6, 7])
    assert infer_horizons(x, x[-1] + step * np.array(horizons)) == horizons


def test_rows_between_steps_take_the_nearest_horizon():
    assert infer_horizons([1, 2, 3], [3.1, 3.9, 4.4, 4.6, 7]) == [1, 1, 1, 2, 4]


@pytest.mark.parametrize("frequency", ["MS", "ME", "QS", "YE", "B", "W", "28D", "h"])
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_horizon_counts_calendar_steps(frequency, zone):
    dates = pd.date_range("2021-06-01", periods=88, freq=frequency, tz=zone)
    assert infer_horizons(dates[:8], dates[[8, 9, 14, 87]]) == [1, 2, 7, 80]


@pytest.mark.parametrize(
    "frequency",
    ["SMS", "SME", "SMS-16", "SME-10", "BMS", "BME", "BQE", "B", "MS"]
    + [pd.offsets.CDay(weekmask=days) for days in ("1010100", "1111110", "1111001", "0100100")],
    ids=str,
)
@pytest.mark.parametrize("start", ["2021-01-01", "2023-06-10 16:00", "2024-02-01 02:30"])
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_horizon_counts_the_dates_of_an_uneven_schedule(frequency, start, zone):
    dates = pd.date_range(start, periods=115, freq=frequency)
    dates = dates.tz_localize(zone, ambiguous=False, nonexistent="shift_forward")
    assert infer_horizons(dates[:15].delete(4), dates[15:]) == list(range(1, 101))


@pytest.mark.parametrize("month_days", [(5, 20), (1, 11, 21), (15, 30), (14, 28)])
def test_horizon_counts_fixed_days_of_the_month(month_days):
    months = pd.date_range("2021-01", periods=40, freq="MS")
    dates = [m.replace(day=min(day, m.days_in_month)) for m in months for day in month_days]
    assert infer_horizons(dates[:9], dates[9:69]) == list(range(1, 61))


@pytest.mark.parametrize("days", [[0, 1, 2, 7, 8], [0, 1, 2, 3, 4, 5, 6, 7, 31, 32, 33, 34]])
def test_missing_days_are_not_a_schedule(days):
    dates = pd.Timestamp("2021-05-01") + pd.to_timedelta(days, "D")
    assert infer_horizons(dates, dates[-1] + pd.to_timedelta([1, 5, 40], "D")) == [1, 5, 40]


def test_horizon_counts_periods_and_transformed_steps():
    months = pd.period_range("2021-01", periods=70, freq="M")
    assert infer_horizons(months[:6], months[[6, 69]]) == [1, 64]
    assert infer_horizons([1, 2, 4, 8], [16, 128], par_x="log(x)") == [1, 4]


@pytest.mark.parametrize("par_x", ["log(x)", "log10(x)", "sqrt(x)"])
@pytest.mark.parametrize("first_x", [1, 2000])
def test_horizon_counts_the_column_units_if_a_transformed_x_is_even_in_them(par_x, first_x):
    x = first_x + np.arange(240)
    assert infer_horizons(x[:40], x[[40, 44, 239]], par_x=par_x) == [1, 5, 200]


def test_each_series_has_its_own_end_and_step():
    data = pd.DataFrame({"x": [1, 2, 3, 0, 2, 4], "s": list("aaabbb"), "y": 1.0})
    values = {"Intercept_1": 0, "sigma_1": 0, "ar1_1": 0.5}
    fit = build_fit_with_draws("y ~ 1 + ar(1, series = s)", data, values, par_x="x")
    assert fit.fitted({"x": 8, "s": ["a", "b"]})[".mean"].tolist() == [0.5**5, 0.5**2]


def test_skipped_steps_use_their_own_dpars():
    values = {"Intercept_1": 0, "sigma_1": 0, "ar1_1": 0, "ar1_sinx_1": 1}
    fit = build_fit_with_draws("y ~ 1 + ar(1, 1 + sin(x))", SERIES, values, par_x="x")
    assert fit.fitted({"x": [7]})[".mean"].item() == pytest.approx(18 * np.sin([5, 6, 7]).prod())


def test_distant_forecast_has_the_stationary_distribution():
    row = build_ar_fit(draw_count=20_000).predict({"x": [30]}, seed=1).iloc[0]
    assert (row[".mean"], row[".sd"]) == pytest.approx((10, 2 / np.sqrt(0.75)), abs=0.05)


def test_fitted_conditions_on_responses_in_newdata():
    fit = build_ar_fit()
    assert fit.fitted({"x": [5, 6, 7], "y": [16, 6, np.nan]})[".mean"].tolist() == [14, 13, 8]
    assert fit.fitted(SERIES.assign(y=[12, 20, 14, 18]))[".mean"].tolist() == [10, 11, 15, 12]
    assert fit.fitted(pd.concat([SERIES, SERIES]))[".mean"].tolist() == [10, 11, 9.5, 12] * 2


def test_counterfactual_keeps_the_errors_that_occurred():
    values = AR | {"cp_1": 2.5, "Intercept_2": 15}
    fit = build_fit_with_draws("y ~ 1 + ar(1), ~ 1 + ar(1, same(1))", SERIES, values, par_x="x")
    assert fit.fitted(without="cp_1")[".mean"].tolist() == [10, 11, 9.5, 9.5]
    held_out = {"x": [5, 6], "y": [19, 0]}
    assert fit.fitted(held_out, without="cp_1")[".mean"].tolist() == [11.5, 12]
    assert fit.estimate_effect("cp_1")[".mean"].tolist() == [0, 0, 5, 5]


def test_each_response_has_its_own_history_and_imputations():
    data = SERIES.assign(z=[2, np.nan, 4, 6])
    values = {f"y_{name}": value for name, value in AR.items()}
    values |= {"z_Intercept_1": 0, "z_sigma_1": 1, "z_ar1_1": -0.5}
    fit = build_fit_with_draws("cbind(y, z) ~ 1 + ar(1)", data, values, imputed=[8], par_x="x")
    assert fit.fitted()[".mean"].tolist() == [10, 11, 9.5, 12, 0, -1, -4, -2]
    assert fit.fitted({"x": [5]})[".mean"].tolist() == [14, -3]
