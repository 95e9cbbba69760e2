"""The PyMC model as users get it: prior predictive draws, names, and the script."""

import subprocess
import sys
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from probes import compute_pymc_densities, evaluate_jags, run_script
from random_models import make_data
from scipy import stats

import pymcp
from pymcp.model.draws import split_by_parameter
from pymcp.model.locations import compute_location
from pymcp.priors.sampling import draw_prior


@pytest.fixture(autouse=True)
def use_python_linker():
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def sample_prior_predictive(fit, draw_count):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*Potential")
        return pm.sample_prior_predictive(draw_count, model=fit.pymc_model, random_seed=1)


@pytest.mark.parametrize(
    ("formulas", "options"),
    [
        ("y ~ 1, ~ 1, ~ 1, ~ 1", {"min_segment": 0.5}),
        ("y ~ 1, ~ 1, ~ 1", {"prior": {"cp_1": "dirichlet(3)"}, "min_segment": 0.8}),
        ("y ~ 1, ~ 1, ~ 1", {"prior": {"cp_1": "dnorm(3, 1)", "cp_2": "dunif(cp_1 + 0.5, 5)"}}),
        (  # the order also constrains a parameter in a change point's prior
            "y ~ 1, ~ 1, ~ 1",
            {"prior": {"Intercept_1": "dnorm(2, 1)", "cp_1": "dnorm(Intercept_1, 0.2)", "cp_2": 2}},
        ),
        ("y ~ 1, ~ cp(1 + w) + 1, ~ cp(1 + state + (1|id)) + 1", {"min_segment": 0.2}),
        ("y ~ 1, ~ 1, ~ 1", {"min_segment": "4 rows"}),
        ("y ~ 1 + (1 + x + z | site), ~ cp((1|id)) + 1, ~ cp((1|id)) + 1", {}),
    ],
)
def test_prior_draws_follow_the_restricted_prior(formulas, options):
    fit = pymcp.mcp(formulas, make_data("gaussian", 0), par_x="x", sample=False, **options)
    prior = sample_prior_predictive(fit, 500).prior
    actual = np.hstack([prior[name].values.reshape(500, -1) for name in fit._state.model.parameter])
    expected = draw_prior(fit._state.model, 4000, np.random.default_rng(0))
    p_values = [stats.ks_2samp(*pair).pvalue for pair in zip(actual.T, expected.T, strict=True)]
    assert min(p_values) > 0.005 / len(p_values)
    model, values = fit._state.model, split_by_parameter(fit._state.model, actual)
    locations = [compute_location(point, model.rows, values) for point in model.change_points]
    for earlier, later in pairwise(locations):
        assert (later - earlier >= model.min_segment).all()


def test_prior_predictive_series_are_new_and_autocorrelated():
    data = pd.DataFrame({"x": range(6), "y": [50, 51, np.nan, 53, 52, 50]})
    prior = {"Intercept_1": 0, "sigma_1": 1, "ar1_1": 0.5, "ma1_1": 0.25}
    fit = pymcp.mcp("y ~ 1 + ar(1) + ma(1)", data, prior, par_x="x", sample=False)
    y = sample_prior_predictive(fit, 2000).prior_predictive["y"]
    assert list(y["observed_row"]) == [0, 1, 3, 4, 5]
    np.testing.assert_allclose(y.values[0].mean(axis=0), 0, atol=0.15)
    np.testing.assert_allclose(np.cov(y.values[0, :, :2].T), [[1, 0.75], [0.75, 1.5625]], atol=0.15)


@pytest.mark.parametrize(
    ("family", "link", "model"),
    [
        ("gaussian", None, "y | weights(w) ~ 1, ~ 0 + x + sigma(1)"),
        ("student", None, "y ~ 1 + ma(1), ~ 1"),
        ("binomial", "identity", "y | trials(n) ~ 1 + x, ~ 0"),
        ("binomial", None, "y | trials(n) + weights(w) ~ 1 + ar(1), ~ 1"),
        ("bernoulli", None, "y ~ 1 + ar(1), ~ 1"),
        ("poisson", "identity", "y ~ 1, ~ 0 + x"),
        ("poisson", None, "y ~ 1 + ar(2, series = id), ~ 1"),
        ("negbinomial", None, "y ~ 1 + ar(1), ~ 1"),
        ("lognormal", None, "y ~ 1 + ar(1), ~ 1"),
        ("gamma", None, "y ~ 1 + ar(1), ~ 1"),
        ("beta", None, "y ~ 1 + ma(1), ~ 1"),
        ("student", None, "y | cens(censored) + se(error) ~ 1, ~ cp(1, transition = 'linear') + 1"),
        ("binomial", None, "y | trials(n) + cens(censored) ~ 1, ~ 1"),
    ],
)
def test_likelihoods_have_finite_draws_and_initial_gradients(family, link, model):
    data = make_data(family, 1)
    fit = pymcp.mcp(model, data, family=family, link=link, par_x="x", sample=False)
    y = sample_prior_predictive(fit, 20).prior_predictive["y"]
    assert y.shape == (1, 20, data["y"].count())
    assert np.isfinite(y).all()
    pymc_model = fit.pymc_model
    point = pymc_model.initial_point()
    assert np.isfinite(pymc_model.compile_logp()(point))
    assert np.isfinite(pymc_model.compile_dlogp()(point)).all()


@pytest.mark.parametrize("model", ["y ~ 1", "y ~ 1 + ar(1)"])
def test_model_without_response_draws_one(model):
    prior = {"Intercept_1": "dnorm(7, 0.1)", "sigma_1": 0.1}
    fit = pymcp.mcp(model, {"x": range(5)}, prior, par_x="x", sample=False)
    y = sample_prior_predictive(fit, 20).prior["y"]
    assert y.shape == (1, 20, 5)
    np.testing.assert_allclose(y, 7, atol=1)


SPECIAL_NAMES = [
    *("lambda", "T", "cp_1", "sigma", "pm", "row", "chain", "trials", "a b", "a/b", "温度", "ﬁ"),
    *('it\'s "$x"', "two\nlines", "'''); raise SystemExit #", "back\\slash {0}"),
]


@pytest.mark.parametrize("group", ["row", "cp_1", "n_earlier", "two\nlines/组 $"])
def test_special_names_are_escaped(group):
    rng = np.random.default_rng(0)
    columns = [text for text in SPECIAL_NAMES if text not in (group, "cp_1")] + [
        "fi",
        "湿度",
        "step",
        "ref0",
    ]
    plain = pd.DataFrame(rng.normal(size=(64, len(columns) + 2))).add_prefix("c")
    plain["g"] = pd.Categorical.from_codes(np.arange(64) % 16, list("abcdefghijklmnop"))
    special = plain.set_axis(["y y", "in", *columns, group], axis=1)
    special[group] = special[group].cat.rename_categories(SPECIAL_NAMES)

    def create_fit(data):
        y, x, *others, g = ("`" + column.replace("\\", "\\\\") + "`" for column in data)
        model = [f"{y} ~ 1 + {' + '.join(others)} + (1 + {x} | {g})", f"~ cp((1|{g})) + 0 + {x}"]
        return pymcp.mcp(model, data, par_x=data.columns[1], sample=False)

    fit, plain_fit = create_fit(special), create_fit(plain)
    values, imputed = draw_prior(plain_fit._state.model, 1, rng), np.zeros((1, 0))
    pymc_model = run_script(fit.pymc_code)
    assert set(fit._state.model.parameter) <= set(pymc_model.named_vars)
    assert tuple(SPECIAL_NAMES) in pymc_model.coords.values()
    np.testing.assert_allclose(
        compute_pymc_densities(pymc_model, fit._state.model, values, imputed),
        compute_pymc_densities(plain_fit.pymc_model, plain_fit._state.model, values, imputed),
    )
    assert fit.jags_code.isascii()
    np.testing.assert_allclose(
        *(evaluate_jags(f._state.model, values[0], [])[0] for f in (fit, plain_fit))
    )


def test_code_generation_needs_no_pymc_and_script_needs_no_pymcp():
    program = """
import sys, pymcp
code = pymcp.example("group_cp").fit(sample=False).pymc_code
assert "pymc" not in sys.modules
sys.modules.update(dict.fromkeys(name for name in sys.modules if name.startswith("pymcp")))
script = {"__name__": "script"}
exec(code, script)
print(script["model"].named_vars_to_dims["cp_1_id"])
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "('id',)\n", result.stderr
