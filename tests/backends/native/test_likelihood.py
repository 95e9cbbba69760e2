"""The kernels' log-likelihood, constants included, against the NumPy definition."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import pymcp
from pymcp.backends.native.chains import ChainGroup, compute_log_density
from pymcp.backends.native.encoding.groups import color_levels
from pymcp.backends.native.encoding.plan import build_plan
from pymcp.backends.native.kernels.likelihoods.normal_tail import compute_log_smaller_tail
from pymcp.backends.native.kernels.likelihoods.registry import LIKELIHOODS
from pymcp.backends.native.kernels.model_tables import LINK_CODES, MU, SCALE, TRANSITION_CODES
from pymcp.backends.native.kernels.priors.expressions import OPCODES
from pymcp.expressions.nodes import OPERATORS
from pymcp.families.additions import compute_log_likelihood
from pymcp.families.links import LINKS
from pymcp.families.registry import FAMILIES
from pymcp.model.draws import split_by_parameter
from pymcp.model.linear_predictor import compute_linear_predictors
from pymcp.model.transitions import TRANSITIONS
from pymcp.numerics.log_gamma import compute_log_gamma_remainder
from pymcp.numerics.numba_compat import entry_point
from pymcp.priors.sampling import draw_prior

# The NumPy tails are evaluated on uncensored rows too, where they can be 0.
pytestmark = pytest.mark.filterwarnings("ignore:divide by zero")

ROW_COUNT = 96
FORMULAS = {
    "steps": "y | {trials} weights(w) ~ 1 + x + offset(z / 9), ~ 0 + I(x^2) + offset(w / 9)",
    "censored": "y | {trials} cens(c) + weights(w) ~ 1 + z, ~ 0 + x {scale}",
    "gradual": (
        "y | {trials} weights(w) ~ 1 + x + z, ~ cp(1 + (1|id), transition = 'linear') + 0 + I(x^2)"
        "{scale}, ~ cp(1 + arm, transition = 'logistic') + 1 + x"
    ),
    "responses": "cbind(y, v) | {trials} weights(w) ~ 1 + (1|id), ~ cp(1 + z) + 0 + x {scale}",
    "factor": "y | {trials} weights(w) ~ 1 + id, ~ cp(1 + arm) + 0 + x:id + same(id)",
    "lags": "cbind(y, v) | {trials} weights(w) ~ 1 + ar(2, series = arm) + ma(1), ~ 1 + ar(1)",
}
NORMAL_FORMULAS = [
    "y | precision(w) ~ 1 + x, ~ cp(1 + arm) + 0 + x",
    "cbind(y, v) | precision(w) ~ 1 + sigma(1), ~ 1 + x + sigma(1), ~ 0",
    "y | se(w) ~ 1, ~ 0 + x + sigma(1 + x)",
    "y | precision(w) + cens(c) ~ 1, ~ 1",
]


def build_model(formula, family, link=None):
    rng = np.random.default_rng(1)
    draw = {
        "binomial": lambda: rng.binomial(7, 0.4, ROW_COUNT),
        "bernoulli": lambda: rng.binomial(1, 0.4, ROW_COUNT),
        "poisson": lambda: rng.poisson(3, ROW_COUNT),
        "negbinomial": lambda: rng.poisson(3, ROW_COUNT),
    }.get(family, lambda: rng.beta(3, 4, ROW_COUNT))
    data = pd.DataFrame(
        {
            "x": rng.permutation(np.linspace(1, 9, ROW_COUNT)),
            "y": draw().astype(float),
            "v": draw().astype(float),
            "z": rng.normal(size=ROW_COUNT),
            "w": rng.uniform(0.5, 1.5, ROW_COUNT),
            "n": 7,
            "id": np.resize(list("abcdefgh"), ROW_COUNT),
            "arm": np.resize(list("AB"), ROW_COUNT),
        }
    )
    data["c"] = np.where(data["y"] < data["y"].max(), rng.integers(-1, 2, ROW_COUNT), 0)
    if "ar(" not in formula:
        data.loc[[3, 40], "y"] = data.loc[[5, 40, 41], "v"] = np.nan
    scale = next((dpar.name for dpar in FAMILIES[family].dpars if dpar.kind == "scale"), None)
    formula = formula.format(
        trials="trials(n) +" * (family == "binomial"), scale=f"+ {scale}(1 + z)" if scale else ""
    )
    fit = pymcp.mcp(formula, data, family=family, link=link, par_x="x", sample=False)
    return fit._state.model


def add_lags(model, predictors, y):
    rows, arma = model.rows, model.arma
    trials = rows.get_addition("trials")
    linked = LINKS[model.links["mu"]].forward(
        model.family.transform_lagged(y, trials, arma.threshold)
    )
    lagged = predictors["mu"].copy()
    for series in np.unique(rows.series):
        order = [row for row in np.argsort(rows.x) if rows.series[row] == series]
        for index, row in enumerate(order):
            for dpar in model.dpars.values():
                if 0 < dpar.lag <= index:
                    previous = order[index - dpar.lag]
                    expected = (predictors["mu"] if dpar.kind == "ar" else lagged)[previous]
                    lagged[row] += predictors[dpar.name][row] * (linked[previous] - expected)
    return lagged


def compute_expected_log_likelihood(model, values):
    total = 0.0
    for view in model.split_responses():
        rows, y = view.rows, view.rows.response
        predictors = compute_linear_predictors(view, rows, split_by_parameter(view, values[None]))
        predictors = {name: np.resize(value, len(rows)) for name, value in predictors.items()}
        if model.arma:
            predictors["mu"] = add_lags(view, predictors, y)
        dpars = {name: LINKS[view.links[name]].inverse(value) for name, value in predictors.items()}
        if "sigma" in dpars:
            dpars["sigma"] = np.maximum(dpars["sigma"], view.response.sigma_floor)
        total += compute_log_likelihood(view.family, y, dpars, rows.additions)[~np.isnan(y)].sum()
    return total


def draw_moderate_values(model):
    """Return prior draws with the coefficients shrunk, so that no tail probability underflows."""
    values = draw_prior(model, 4, np.random.default_rng(2))
    for parameter in model.parameters:
        if parameter.is_constant_dpar:
            values[:, model.slices[parameter.name]] = np.linspace(1.2, 9, 4)[:, None]
        elif parameter.dpar and not parameter.is_positive:
            values[:, model.slices[parameter.name]] = (
                np.tanh(values[:, model.slices[parameter.name]]) / 20
            )
    return values


def assert_log_likelihoods_match(model, allows_prefix_sums=True):
    values = draw_moderate_values(model)
    plan = build_plan(model, allows_prefix_sums=allows_prefix_sums)
    group = ChainGroup(plan, values[:1], [np.random.default_rng(0)])
    expected = [compute_expected_log_likelihood(model, draw) for draw in values]
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(group.evaluate_draws(values).log_likelihoods, expected, rtol=1e-9)
    return plan


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", FORMULAS)
def test_log_likelihood_matches_numpy(name, family):
    plan = assert_log_likelihoods_match(
        build_model(FORMULAS[name], family), allows_prefix_sums=False
    )
    assert plan.tables.coefficients.slots["is_sparse"].any() == (name == "factor")


@pytest.mark.parametrize(("family", "link"), [("gaussian", "log"), ("binomial", "probit")])
def test_censored_log_likelihood_matches_numpy_under_other_links(family, link):
    assert_log_likelihoods_match(build_model(FORMULAS["censored"], family, link))


@pytest.mark.parametrize("family", ["gaussian", "student"])
@pytest.mark.parametrize("formula", NORMAL_FORMULAS)
def test_row_scales_match_numpy(formula, family):
    assert_log_likelihoods_match(build_model(formula, family), allows_prefix_sums=False)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        (FORMULAS["steps"], "lognormal"),
        (FORMULAS["factor"], "gaussian"),
        (NORMAL_FORMULAS[0], "gaussian"),
        (NORMAL_FORMULAS[1], "gaussian"),
    ],
)
def test_prefix_sums_match_numpy(formula, family):
    assert assert_log_likelihoods_match(build_model(formula, family)).uses_prefix_sums


@pytest.mark.parametrize("formula", [*NORMAL_FORMULAS[2:], FORMULAS["gradual"], FORMULAS["lags"]])
def test_prefix_sums_are_not_used_without_conjugacy(formula):
    assert not build_plan(build_model(formula, "gaussian")).uses_prefix_sums


@pytest.mark.parametrize("family", FAMILIES)
def test_gradients_match_finite_differences(family):
    model = build_model(FORMULAS["censored"], family)
    values = draw_moderate_values(model)[0]
    group = ChainGroup(build_plan(model), values[None], [np.random.default_rng(0)])
    gradients = group.evaluate_position(0).gradients.copy()
    names = [name for name in model.slices if name.endswith(("Intercept_1", "_Intercept_2"))]
    for predictor, name in zip((MU, SCALE), [names[0], *names[1:][-1:]], strict=False):
        step = 1e-5 * np.eye(len(values))[model.slices[name].start]
        rows = []
        for shifted in (values + step, values - step):
            group.evaluate_draws(shifted[None])
            rows.append(group.chains[0].current.log_likelihoods.copy())
        expected = (rows[0] - rows[1]) / 2e-5
        assert np.count_nonzero(expected) > 0
        np.testing.assert_allclose(
            gradients[predictor][expected != 0], expected[expected != 0], atol=0.01, rtol=0.01
        )


@pytest.mark.parametrize("family", ["lognormal", "gamma", "beta", "poisson"])
def test_density_at_imputed_responses_equals_that_of_complete_data(family):
    complete = build_model("cbind(y, v) ~ 1 + ar(1) + ma(1), ~ 1", family)
    responses = complete.rows.responses.copy()
    responses[0, [50, 7]] = responses[1, 20] = np.nan
    partial = replace(complete, rows=replace(complete.rows, responses=responses))
    imputed = complete.rows.responses.ravel()[partial.latent_rows]
    values = draw_moderate_values(complete)[0]
    assert compute_log_density(partial, values, imputed) == pytest.approx(
        compute_log_density(complete, values)
    )


def test_every_registered_name_has_a_kernel_code():
    assert LIKELIHOODS.keys() == FAMILIES.keys()
    assert LINK_CODES.keys() == LINKS.keys()
    assert TRANSITION_CODES.keys() == TRANSITIONS.keys()
    # In priors, the resolver rewrites these two in terms of log.
    assert OPCODES.keys() == OPERATORS.keys() - {"log10", "log1p"}


@entry_point
def call_log_gamma_remainder(x):
    return compute_log_gamma_remainder(x)


@settings(deadline=None, derandomize=True)
@given(st.floats(-200, 8).map(np.exp))
def test_log_gamma_remainder_matches_scipy(x):
    expected = special.gammaln(x) - x * np.log(x) + x
    assert call_log_gamma_remainder(x) == pytest.approx(expected, abs=1e-10)


@settings(deadline=None, derandomize=True, max_examples=30)
@given(st.lists(st.integers(0, 11), min_size=ROW_COUNT, max_size=ROW_COUNT), st.integers(1, 3))
def test_levels_within_a_lag_of_each_other_differ_in_color(levels, ar_order):
    levels = np.array(levels)
    data = SimpleNamespace(ar_order=ar_order, ma_order=0, series_indices=np.arange(ROW_COUNT))
    colors = color_levels(data, levels, 12)[levels]
    for lag in range(1, ar_order + 1):
        np.testing.assert_array_equal(colors[lag:] == colors[:-lag], levels[lag:] == levels[:-lag])


@entry_point
def call_log_smaller_tail(z):
    return compute_log_smaller_tail(z)


@given(st.floats(-12, 12) | st.floats(-1e6, 1e6))
def test_log_normal_tail_matches_scipy(z):
    assert call_log_smaller_tail(z) == pytest.approx(special.log_ndtr(-abs(z)), rel=1e-12)
