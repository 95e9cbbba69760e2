import pickle
import re

import arviz
import numpy as np
import pandas as pd
import pytest
from fixed_draws import DATA, build_fit_with_draws, make_noise_data
from matplotlib import pyplot

import pymcp

SUMMARY = ["mean", "sd", "lower", "upper", "rhat", "ess_bulk", "ess_tail"]


@pytest.fixture(scope="module")
def group_cp():
    data = pd.read_csv(DATA / "group_cp.csv")
    return pymcp.mcp("y ~ 1, ~ cp((1|id)) + 0 + x", data, sample="both", seed=1)


def test_mcps_published_priors(group_cp):
    table = group_cp.prior_summary().astype(object).fillna("")
    deviation = "0.02389 - cp_1, 98.889 - cp_1"
    assert table.reset_index().to_numpy().tolist() == [
        ["cp_1", 2, "", "dunif(0.02389, 98.889)", "[0.02389, 98.889], ordered"],
        ["cp_1_id_sd", 2, "", "dnorm(0, 24.716) T(0, )", "[0, Inf]"],
        ["cp_1_id", 2, "", f"dnorm(0, cp_1_id_sd) T({deviation})", f"[{deviation}]"],
        ["Intercept_1", 1, "mu", "dnorm(25.186, 18.621)", "none"],
        ["x_2", 2, "mu", "dnorm(0, 0.64588)", "none"],
        ["sigma_1", 1, "sigma", "dt(0, 5.3, 3) T(0, )", "[0, Inf]"],
    ]
    assert list(group_cp.prior_summary(True))[4:] == ["rule", "description", "source", "kind"]


def test_mcps_published_group_effects(group_cp):
    ranef, coef = group_cp.ranef(), group_cp.coef()
    levels = ["Batgirl", "Batman", "Clark", "Jane", "Louis", "Spiderman"]
    assert ranef.index.tolist() == [f"cp_1_id[{level}]" for level in levels]
    assert coef[["group_col", "level"]].to_numpy().tolist() == [["id", name] for name in levels]
    assert set(coef.index) == {"cp_1"}
    # The published figures are rounded, and have Monte Carlo error too: a tenth of an SD in all.
    np.testing.assert_allclose(ranef["mean"], [-18.1, -14.9, 13.2, 1.04, 9.47, 0.834], atol=1.03)
    np.testing.assert_allclose(ranef["sd"], 10.3, rtol=0.1)
    np.testing.assert_allclose(coef["mean"], [40.5, 43.7, 71.8, 59.6, 68.1, 59.4], atol=0.14)
    np.testing.assert_allclose(coef["sd"], [1.40, 1.41, 1.27, 1.31, 1.28, 1.24], rtol=0.1)


def test_stans_published_correlated_effects():
    prior = {"cor_1_id": "lkj(1)", "sigma_1": "dexp(1)"}
    for arm in ("groupctl", "grouptrt"):
        prior |= {f"{arm}_1": "dnorm(0, 10)", f"{arm}_1_id_sd": "dexp(1)"}
    data = pd.read_csv(DATA / "correlated.csv")
    table = pymcp.mcp("y ~ 0 + group + (0 + group | id)", data, prior, seed=1).summary()
    published = {
        "groupctl_1": (-0.974, 0.058),
        "grouptrt_1": (0.943, 0.055),
        "groupctl_1_id_sd": (0.357, 0.078),
        "grouptrt_1_id_sd": (0.295, 0.082),
        "sigma_1": (0.633, 0.032),
        "cor_1_id[groupctl,grouptrt]": (0.553, 0.261),
    }
    for name, (mean, sd) in published.items():
        assert table.loc[name, "mean"] == pytest.approx(mean, abs=0.15 * sd)
        assert table.loc[name, "sd"] == pytest.approx(sd, rel=0.1)


def test_glmmtmbs_published_pre_post_trial():
    model = "y ~ 1 + time + tx:time + (1 | id) + sigma(1 + time)"
    table = pymcp.mcp(model, pd.read_csv(DATA / "prepost.csv"), seed=1).summary(width=0.5)
    published = {
        "Intercept_1": (24.862, 0.312),
        "time_1": (-3.029, 0.628),
        "time.tx_1": (-5.239, 0.850),
        "sigma_Intercept_1": (1.024, 0.120),
        "sigma_time_1": (0.547, 0.139),
    }
    # These are maximum likelihood estimates, which a posterior mean only approaches. A standard
    # error describes the peak, so it is held to the quartiles: log sigma has a long lower tail.
    sds = (table["upper"] - table["lower"]) / 1.349
    for name, (estimate, error) in published.items():
        assert table.loc[name, "mean"] == pytest.approx(estimate, abs=0.25 * error)
        assert sds[name] == pytest.approx(error, rel=0.1)
    group_sd = table.loc["Intercept_1_id_sd"]
    assert group_sd["mean"] == pytest.approx(2.575, abs=0.25 * group_sd["sd"])


def test_tables_agree_with_the_draws(group_cp):
    draws, table = group_cp.draws(), group_cp.summary(width=0.5)
    assert list(table) == SUMMARY
    assert table.index.tolist() == ["cp_1", "cp_1_id_sd", "Intercept_1", "x_2", "sigma_1"]
    assert draws.iloc[2500, :3].to_dict() == {".chain": 2, ".iteration": 1, ".draw": 2501}
    np.testing.assert_allclose(table["lower"], draws[table.index].quantile(0.25))
    assert group_cp.fixef(width=0.5).equals(table.loc[["Intercept_1", "x_2"]])
    assert group_cp.fixef("sigma").index.tolist() == ["sigma_1"]
    np.testing.assert_allclose(group_cp.vcov(), draws[["Intercept_1", "x_2"]].cov())
    assert group_cp.summary(prior=True).loc["x_2", "sd"] == pytest.approx(0.64588, rel=0.03)


def test_results_are_copies(group_cp):
    before = group_cp.summary()
    draws = group_cp.draws()
    draws.loc[:, "cp_1"] = 0.0
    group_cp.to_idata()["posterior"]["cp_1"].values[:] = 0
    assert group_cp.summary().equals(before)


@pytest.mark.parametrize(
    "statement",
    ["table *= 2", "table['cp_1'] += 1", "table.iloc[0, 3] = 0", "table.clip(0, 1, inplace=True)"],
)
def test_writing_to_the_draws_table_changes_no_other_table(group_cp, statement):
    expected, table = group_cp.draws().copy(), group_cp.draws()
    exec(statement, {"table": table})
    assert not table.equals(expected)
    assert group_cp.draws().equals(expected)


def test_the_draws_table_does_not_enlarge_a_pickled_fit(group_cp):
    fit = pickle.loads(pickle.dumps(group_cp))
    size = len(pickle.dumps(fit))
    assert fit.draws().equals(group_cp.draws())
    assert len(pickle.dumps(fit)) < 1.01 * size


def test_pars_and_priors_describe_the_model(group_cp):
    row = group_cp.pars().loc["cp_1_id"].fillna("")
    assert row.tolist() == ["cp", "group", "group_deviation", 2, "", "id", "cp_1"]
    data = group_cp.data.assign(y=lambda d: 9 * d["y"])
    again = pymcp.mcp(group_cp._state.compiled.formulas, data, group_cp.prior, sample=False)
    assert again._state.model.parameters == group_cp._state.model.parameters


def test_coef_without_population_term_is_deviation():
    values = {"Intercept_1_id_sd": 1, "Intercept_1_id[1]": 3, "Intercept_1_id[2]": 4, "sigma_1": 1}
    table = build_fit_with_draws("y ~ 0 + (1|id)", make_noise_data(id=[1, 2] * 20), values).coef()
    assert table[["level", "mean"]].to_numpy().tolist() == [[1, 3], [2, 4]]


def test_a_model_without_groups_has_empty_tables():
    fit = build_fit_with_draws("y ~ 1", make_noise_data(), {"Intercept_1": 0, "sigma_1": 1})
    assert (fit.ranef().shape, fit.coef().shape, fit.change_points().shape) == (
        (0, 7),
        (0, 9),
        (0, 3),
    )


def test_arviz_accepts_datatree(group_cp):
    tree = group_cp.to_idata(log_likelihood=True, predictive=True, seed=1)
    assert tree["posterior"]["cp_1_id"].dims == ("chain", "draw", "id")
    for group in ("log_likelihood", "posterior_predictive", "prior_predictive"):
        assert tree[group]["y"].shape == (4, 2500, 180)
    expected = arviz.summary(group_cp.idata, round_to="none")
    actual = pd.concat([group_cp.summary(), group_cp.ranef()])
    columns = ["mean", "sd", "ess_bulk"]
    np.testing.assert_allclose(expected.loc[actual.index, columns], actual[columns], rtol=0.01)
    arviz.plot_trace(group_cp.idata, var_names=["cp_1"])
    assert len(pyplot.gcf().axes[-1].lines) == 4
    pyplot.close()
    printed = re.search(r"elpd_loo +(\S+)", str(arviz.loo(tree)))[1]
    assert float(printed) == pytest.approx(group_cp.loo().elpd, abs=0.02)


def test_print_rounds_to_posterior_sd():
    z_scores = np.random.default_rng(0).normal(size=1000)
    values = {"cp_1": 1.7e9 + 50 + z_scores, "x_1": 1e-9 * (3 + z_scores), "sigma_1": 0.25}
    data = make_noise_data().assign(x=lambda d: d["x"] + 1.7e9)
    text = repr(build_fit_with_draws("y ~ 0 + x, ~ 0", data, values))
    assert "Family: gaussian" in text
    assert "2: ~ 0" in text
    assert re.search(r"cp_1 +17000000(49\.9\d|50\.0)", text)
    assert re.search(r"x_1 +2\.95e-09", text)


def test_html_escapes_names():
    data = make_noise_data(**{"<b>z": np.arange(40) % 3})
    fit = pymcp.mcp("y ~ `<b>z`", data, sample="prior", iter=10)
    assert "<table" in fit._repr_html_()
    assert "&lt;b&gt;z" in fit._repr_html_()
    assert "<b>z" not in fit._repr_html_()


def test_confint_and_vcov_select_parameters(group_cp):
    names, draws = ["x_2", "cp_1"], group_cp.draws()
    np.testing.assert_allclose(group_cp.confint(names, 0.5), draws[names].quantile([0.25, 0.75]).T)
    np.testing.assert_allclose(group_cp.vcov(pars=names, correlation=True), draws[names].corr())
    assert group_cp.vcov(pars="all").index.equals(group_cp.summary().index)
    with pytest.raises(pymcp.McpError, match="Did you mean 'cp_1'"):
        group_cp.confint("cp1")


def test_pars_filters_by_scope_and_role(group_cp):
    assert group_cp.pars(scope="group").index.tolist() == ["cp_1_id"]
    assert group_cp.pars("population", "group_sd").index.tolist() == ["cp_1_id_sd"]


def test_nobs_counts_observed_responses():
    assert pymcp.mcp("y ~ 1", {"y": [1, np.nan, 3]}, sample=False).nobs() == 2


def test_summary_rounds_to_significant_digits_but_keeps_integers():
    fit = build_fit_with_draws(
        "y ~ 1", make_noise_data(), {"Intercept_1": 1898.43, "sigma_1": 0.012345}
    )
    assert fit.summary(digits=2)["mean"].tolist() == [1898, 0.012]


def test_format_summary_is_the_printed_table(group_cp):
    assert group_cp.format_summary().to_string(index_names=False) in repr(group_cp)
    assert "(par_x): x" in repr(group_cp)


def test_one_draw_has_no_covariance():
    fit = pymcp.mcp("y ~ x", make_noise_data(), chains=1, iter=1, sample="prior", seed=1)
    assert fit.vcov(prior=True).isna().all(axis=None)
