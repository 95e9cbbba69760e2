"""Every public method of a fit, on models that combine the features of the language."""

import io

import numpy as np
import pandas as pd
import pytest

import pymcp

pytestmark = pytest.mark.filterwarnings("ignore::pymcp.McpWarning")

TRIAL_CHANGE_POINT = "cp(1 + arm + age + (1|id){})"
LOGISTIC, LINEAR = ', transition = "logistic"', ', transition = "linear"'
CASES = {
    "trial": (["y ~ 1 + (1|id)", f"~ {TRIAL_CHANGE_POINT.format('')} + 0 + x + same((1|id))"], {}),
    "censored gradual lognormal": (
        ["positive | cens(limit) ~ 1", f"~ {TRIAL_CHANGE_POINT.format(LOGISTIC)} + 1"],
        {"family": "lognormal"},
    ),
    "responses with lags": (
        ["cbind(y, gappy) ~ 1 + ar(1, series = id)", f"~ cp(1 + arm{LINEAR}) + 0 + x + ar(1)"],
        {},
    ),
    "seasonal counts on dates": (
        [
            'count ~ 1 + date + fourier(date, "1 year", 1) + offset(log(exposure))',
            '~ 1 + same(date) + same(fourier(date, "1 year", 1)) + offset(0)',
        ],
        {"family": "negbinomial", "par_x": "date", "min_segment": "10 rows"},
    ),
    "beta on a log axis": (
        ["fraction ~ 1", "~ cp((1|id), truncate = FALSE) + 0 + log(dose) + shape(1)"],
        {"family": "beta", "par_x": "log(dose)"},
    ),
    "known errors and centered slopes": (
        ["y | se(error) + precision(exposure) ~ 1 + year + (1 + year | id)", "~ 1"],
        {"family": "student", "par_x": "year"},
    ),
}


def make_data():
    rng, x, subject = np.random.default_rng(0), np.tile(np.arange(12.0), 8), np.repeat(range(8), 12)
    y = np.maximum(x - 5 - subject % 2, 0) + rng.normal(0, 0.5, len(x))
    columns = {
        "x": x,
        "year": 2000 + x,
        "dose": np.exp(x / 2),
        "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(50 * x + subject, "D"),
        "id": np.array(list("abcdefgh"))[subject],
        "arm": np.where(subject % 2, "B", "A"),
        "age": 50.0 + subject**2 % 7,
        "y": y,
        "gappy": np.where(np.arange(len(x)) % 17 == 5, np.nan, rng.normal(-y)),
        "positive": np.exp(y.clip(0) / 2),
        "limit": np.where(y < 0, "left", "none"),
        "count": rng.poisson(5 + 2 * y.clip(0)),
        "fraction": 1 / (1 + np.exp(2 - y / 2)),
        "exposure": rng.uniform(0.5, 2, len(x)),
        "error": rng.uniform(0.1, 0.4, len(x)),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module", params=CASES)
def fit(request):
    model, options = CASES[request.param]
    settings = {"par_x": "x", "sample": "both", "iter": 100, "warmup": 300, "seed": 1, "cores": 1}
    return pymcp.mcp(model, make_data(), **settings | options, quiet=True)


def test_tables_describe_the_draws(fit):
    draws, summary = fit.draws(), fit.summary()
    np.testing.assert_allclose(summary["mean"], draws[summary.index].mean())
    assert fit.prior_summary().index.equals(fit.pars().index)
    assert len(fit.coef()) == len(fit.ranef())
    points, segments = fit.change_points(), fit.segments()
    assert (points["lower"] <= points["upper"]).all()
    assert np.isfinite(segments[["start_level", "end_level"]]).all(axis=None)
    assert fit.compute_change_probability()["prob"].sum() == pytest.approx(1)
    assert "cp_1" in repr(fit)
    expression = fit.evaluate_expression("2 * cp_1")
    assert expression["mean"].item() == pytest.approx(2 * summary.loc["cp_1", "mean"])
    probability = fit.hypothesis(f"cp_1 > {float(draws['cp_1'].median())}")["prob"].item()
    assert probability == pytest.approx(0.5, abs=0.05)


def test_predictions_agree_with_each_other(fit):
    expected = fit.fitted(summary=False, arma=False)
    np.testing.assert_allclose(fit.fitted(fit.data, summary=False, arma=False), expected)
    np.testing.assert_allclose(fit.fitted(arma=False)[".mean"], expected.mean(axis=0))
    difference = expected - fit.fitted(without="cp_1", summary=False, arma=False)
    effects = fit.estimate_effect("cp_1")[".mean"]
    np.testing.assert_allclose(effects, difference.mean(axis=0), atol=1e-9)
    assert np.isfinite(fit.predict(seed=1)[".upper"]).all()
    assert fit.log_lik().shape[1] == fit.nobs() == len(fit.loo().elpd_i)


def test_simulated_means_equal_fitted_values(fit):
    values = fit.draws().iloc[0, 3:].to_dict()
    simulated = fit.simulate(type="fitted", **values)
    responses = [response.name for response in fit._state.model.responses]
    expected = fit.fitted(summary=False, arma=False)[0]
    np.testing.assert_allclose(simulated[responses].to_numpy().T.ravel(), expected)


def test_saved_fit_gives_equal_predictions_and_code(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = pymcp.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(*(f.predict(summary=False, seed=1) for f in (loaded, fit)))
    assert (loaded.jags_code, loaded.pymc_code) == (fit.jags_code, fit.pymc_code)


@pytest.mark.parametrize(("method", "options"), [("plot", {"without": "cp_1"}), ("pp_check", {})])
def test_plots_have_a_panel_per_response(fit, method, options):
    figure = getattr(fit, method)(seed=1, **options)
    figure.savefig(io.BytesIO(), dpi=30)
    assert len(figure.axes) >= len(fit._state.model.responses)
