"""Directional hypotheses and expressions, on draws whose distribution is known."""

import numpy as np
import pandas as pd
import pytest
from fixed_draws import build_fit_with_draws, build_normal_mean_fit
from scipy import stats

import pymcp
from pymcp.results.comparison.hypotheses import compute_posterior_probability

Y = np.array([0.9, -0.2, 0.7, 1.4, 0.1, 0.6])


@pytest.fixture(scope="module")
def conjugate():
    """A fit of exact draws, and their distribution."""
    fit, mean, sd = build_normal_mean_fit(Y, prior_sd=2)
    return fit, stats.norm(mean, sd)


def test_directional_bayes_factor_is_the_odds_ratio(conjugate):
    fit, posterior = conjugate
    row = fit.hypothesis("Intercept_1 > 0.5").iloc[0]
    expected = [posterior.mean() - 0.5, posterior.std(), posterior.sf(0.5)]
    assert list(row.index) == ["hypothesis", "mean", "sd", "lower", "upper", "prob", "BF"]
    assert row[["mean", "sd", "prob"]].tolist() == pytest.approx(expected, abs=0.015)
    posterior_odds, prior_odds = (d.sf(0.5) / d.cdf(0.5) for d in (posterior, stats.norm(0, 2)))
    assert row["BF"] == pytest.approx(posterior_odds / prior_odds, rel=0.07)
    assert compute_posterior_probability(fit._state, "Intercept_1 > 0.5") == row["prob"]


@pytest.mark.parametrize(
    "complement",
    ["Intercept_1 < 0 | exp(Intercept_1) > exp(1)", "!(Intercept_1 > 0 & !(Intercept_1 > 1))"],
)
def test_logical_operators_combine_statements(conjugate, complement):
    fit, posterior = conjugate
    table = fit.hypothesis(["Intercept_1 > 0 & Intercept_1 < 1", complement])
    expected = posterior.cdf(1) - posterior.cdf(0)
    assert table["prob"].tolist() == pytest.approx([expected, 1 - expected], abs=0.015)
    assert table["BF"].prod() == pytest.approx(1)
    assert table["mean"].isna().all()


@pytest.mark.parametrize("value", [0, 0.6, -0.4, 6])
def test_equality_bayes_factor_is_the_ratio_of_evidences(conjugate, value):
    null = stats.norm.pdf(Y, value).prod()
    alternative = stats.multivariate_normal(np.zeros(6), np.eye(6) + 4).pdf(Y)
    row = conjugate[0].hypothesis(f"2 * Intercept_1 = {2 * value}").iloc[0]
    assert row["BF"] / (null / alternative) == pytest.approx(1, rel=0.15)
    assert row["prob"] == pytest.approx(row["BF"] / (1 + row["BF"]))


def test_tautology_has_no_bayes_factor(conjugate):
    with pytest.warns(pymcp.McpWarning, match="undefined"):
        assert np.isnan(conjugate[0].hypothesis("Intercept_1^2 >= 0")["BF"].item())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Intercept_2 > 0", "Did you mean 'Intercept_1'"),
        ("Intercept_1^2 = 1", "sum of parameters"),
        ("Intercept_1 = 0 & Intercept_1 > 1", "equality|'='"),
        ("!(Intercept_1 = 0)", "equality|'='"),
        ("Intercept_1 = Inf", "nothing to test"),
        ("1 > 0", "no parameter"),
        ("log(Intercept_1) > 0", "undefined"),
        ([], "hypotheses must be a string"),
    ],
)
def test_invalid_hypotheses_are_rejected(conjugate, text, message):
    with pytest.raises(pymcp.McpError, match=message):
        conjugate[0].hypothesis(text)


def test_expressions_are_evaluated_by_draw(conjugate):
    fit, texts = conjugate[0], ["exp(Intercept_1) / 2", "max(Intercept_1, sigma_1)", "3"]
    table, draws = fit.evaluate_expression(texts, width=0.5), fit.draws()["Intercept_1"]
    assert list(table.index) == texts
    for text, values in zip(texts, (np.exp(draws) / 2, draws.clip(1), 0 * draws + 3), strict=True):
        expected = [values.mean(), values.std(), *values.quantile([0.25, 0.75])]
        assert table.loc[text].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Intercept_2", "Did you mean 'Intercept_1'"),
        ("log(Intercept_1)", r"undefined \(NaN\) in [\d,]+ of 10,000 draws"),
        ("Intercept_1 > 0", "Expression"),
        (3, "expressions must be a string"),
    ],
)
def test_invalid_expressions_are_rejected(conjugate, text, message):
    with pytest.raises(pymcp.McpError, match=message):
        conjugate[0].evaluate_expression(text)


def test_locations_on_dates_are_reported_as_dates():
    data = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=20), "id": ["a", "b"] * 10})
    data[["u", "v"]] = np.random.default_rng(0).normal(size=(20, 2))
    values = {"cp_1": [9, 11], "cp_1_id_sd": 1, "cp_1_id[a]": 2, "cp_1_id[b]": -1}
    for response, level in ("u", 1), ("v", 4):
        values |= {
            f"{response}_{name}": level for name in ("Intercept_1", "Intercept_2", "sigma_1")
        }
    fit = build_fit_with_draws("cbind(u, v) ~ 1, ~ cp((1|id)) + 1", data, values, par_x="day")
    texts = ["cp_1 + cp_1_id[a] + '1 day'", "cp_1 - '2020-01-05'", "v_Intercept_2 - u_Intercept_2"]
    assert fit.evaluate_expression(texts)["mean"].tolist() == [pd.Timestamp("2020-01-14"), 6, 3]
    assert compute_posterior_probability(fit._state, "cp_1 + cp_1_id[b] > '2020-01-10'") == 0.5
