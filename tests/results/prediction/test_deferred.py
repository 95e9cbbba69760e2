"""Compiled evaluation must give NumPy's results, and exact random variates."""

import numpy as np
import pytest
from fixed_draws import build_fit_with_draws, make_noise_data
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import pymcp
from pymcp.results.prediction import chunks
from pymcp.results.prediction.deferred.array import defer_array
from pymcp.results.prediction.deferred.generator import DeferredGenerator
from pymcp.results.prediction.deferred.variates import BLOCK_LENGTH
from pymcp.results.prediction.order_statistics import allocate_buffers, summarize_finite_rows

pytestmark = pytest.mark.filterwarnings("ignore::pymcp.McpWarning")

EDGE_VALUES = np.array([-np.inf, -800, -2.5, -1, 0, 1e-20, 0.3, 1, 800, np.inf, np.nan])
UNARY = [np.exp, np.log, np.log1p, np.sqrt, np.abs, np.negative, np.square, np.tanh, np.sin]
BINARY = [np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum, np.power]
BINARY += [np.greater_equal, np.less, special.betaln]


@pytest.mark.parametrize("function", [*UNARY, special.expit, *BINARY], ids=lambda f: f.__name__)
def test_operations_match_numpy_on_edge_values(function):
    draws, column = np.resize(EDGE_VALUES, 400), EDGE_VALUES[:, None]
    operands = [column, draws] if function.nin == 2 else [np.tile(draws, (2, 1))]
    with np.errstate(all="ignore"):
        actual = np.asarray(function(*operands[:-1], defer_array(operands[-1])))
        expected = function(*operands)
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(
        actual, expected, rtol=1e-14, atol=1e-15 * (function is np.tanh) + 1e-300
    )


def test_gamma_functions_match_scipy():
    a, b = np.exp(np.random.default_rng(0).uniform(-20, 8, (2, 5, 400)))
    for function, operands in (
        (special.gammaln, [a]),
        (special.betaln, [a, b]),
        (special.betaln, [a, b[:, :1]]),
    ):
        actual = function(defer_array(operands[0]), *operands[1:])
        np.testing.assert_allclose(actual, function(*operands), rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize(
    "values", [EDGE_VALUES, [np.finfo(float).tiny, 1, 2, 7.999, 1e300, np.inf], [8, 1e5, np.inf]]
)
def test_log_gamma_matches_scipy_on_edge_values(values):
    matrix = np.resize(np.array(values), (2, 400))
    actual = special.gammaln(defer_array(matrix))
    np.testing.assert_allclose(actual, special.gammaln(matrix), rtol=1e-14, atol=1e-14)


def test_long_sums_exceed_no_limit_of_the_interpreter():
    rng = np.random.default_rng(0)
    design, coefficients = rng.normal(size=(3, 600)), rng.normal(size=(600, 400))
    total = sum(defer_array(coefficients[j]) * design[:, [j]] for j in range(600))
    for _ in range(600):
        total = total + 1.0
    np.testing.assert_allclose(np.asarray(total), design @ coefficients + 600)


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("y ~ 1 + z, ~ 0 + x + I(x^2) + sigma(1 + x), ~ 1 + state * x", "gaussian"),
        ("y | se(n) + cens(c) ~ 1 + (1 + x | id), ~ cp(1 + z + (1|id)) + 0 + x", "student"),
        ('cbind(y, n) ~ 1, ~ cp(1, transition = "logistic") + 1 + x', "lognormal"),
        ('y ~ 1 + offset(z), ~ cp(1, transition = "linear") + 0 + x + offset(0)', "gamma"),
        ("y | weights(n) ~ 1, ~ 0 + x", "negbinomial"),
        ("y | trials(n) ~ 1 + state, ~ 1", "binomial"),
        ("y ~ 1 + ar(2) + ma(1), ~ 0 + x + ar(1)", "poisson"),
        ("share ~ 1, ~ 0 + x", "beta"),
    ],
)
def test_deferred_results_match_numpy(model, family, monkeypatch):
    rng = np.random.default_rng(0)
    data = make_noise_data(
        60, x=np.arange(60) / 30, y=rng.integers(1, 4, 60), n=rng.integers(4, 6, 60)
    )
    data = data.assign(z=rng.normal(size=60), c=rng.integers(-1, 2, 60), share=rng.random(60))
    data = data.assign(id=rng.choice(list("abc"), 60), state=rng.choice(list("AB"), 60))
    if "ar(" not in model:
        data = data.iloc[rng.integers(0, 60, 80)]  # with duplicates, out of order
    options = {"family": family, "par_x": "x"}
    names = pymcp.mcp(model, data, sample=False, **options)._state.model.scalar_names
    values = {name: rng.uniform(0.1, 0.3, 400) + 0.5 * (name in ("cp_1", "cp_2")) for name in names}
    values |= {name: values[name] + 1 for name in ("cp_2", "nu_1") if name in names}
    fit = build_fit_with_draws(model, data, values, **options)

    def compute_results():
        tables = [fit.fitted(), fit.fitted(without="cp_1"), fit.residuals(width=0.5)]
        tables += [
            fit.estimate_effect("cp_1", type="ratio", aggregate=a) for a in ("rows", "total")
        ]
        tables += [fit.estimate_effect("cp_1", aggregate="cumulative")]
        summaries = [table[[".mean", ".sd", ".lower", ".upper"]] for table in tables]
        return [*summaries, fit.log_lik(), fit.loo().elpd_i, fit.waic().elpd_i]

    expected = compute_results()
    monkeypatch.setattr(chunks, "MIN_DEFERRED_CELL_COUNT", 1)
    monkeypatch.setattr(chunks, "DEFERRED_CHUNK_CELL_COUNT", 400 * 9)
    for actual_values, expected_values in zip(compute_results(), expected, strict=True):
        np.testing.assert_allclose(actual_values, expected_values, rtol=1e-9, atol=1e-11)
    errors = fit.predict(summary=False, seed=1) - fit.fitted(summary=False)
    assert abs((errors / errors.std(axis=0)).mean()) < 4 / np.sqrt(errors.size)


@pytest.mark.parametrize(
    ("method", "arguments", "distribution"),
    [
        ("normal", (1, 2), stats.norm(1, 2)),
        ("lognormal", (1, 0.5), stats.lognorm(0.5, scale=np.e)),
        ("standard_t", (1.5,), stats.t(1.5)),
        ("standard_t", (1e18,), stats.norm()),
        ("gamma", (1.1, 2), stats.gamma(1.1, scale=2)),
        ("gamma", (0.3, 2), stats.gamma(0.3, scale=2)),
        ("gamma", (1, 1), stats.expon()),
        ("gamma", (1e9, 1), stats.gamma(1e9)),
        ("beta", (0.5, 3), stats.beta(0.5, 3)),
        ("poisson", (0.2,), stats.poisson(0.2)),
        ("poisson", (70,), stats.poisson(70)),
        ("poisson", (2000,), stats.poisson(2000)),
        ("binomial", (1, 0.3), stats.binom(1, 0.3)),
        ("binomial", (20, 0.95), stats.binom(20, 0.95)),
        ("binomial", (5000, 0.01), stats.binom(5000, 0.01)),
        ("binomial", (5000, 0.5), stats.binom(5000, 0.5)),
    ],
)
def test_variates_are_exact_and_independent(method, arguments, distribution):
    rng = DeferredGenerator(np.random.PCG64(1), (100, 1000))
    variates = np.asarray(getattr(rng, method)(*arguments))
    uniform = distribution.cdf(variates)
    if method in ("poisson", "binomial"):
        uniform -= rng.random(uniform.shape) * distribution.pmf(variates)
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 0.001
    for shift in ((1, 0), (0, 1), (0, BLOCK_LENGTH // 2), (0, BLOCK_LENGTH)):
        for values in (uniform, abs(uniform - 0.5)):
            neighbors = np.roll(values, shift, axis=(0, 1))
            assert abs(np.corrcoef(values.ravel(), neighbors.ravel())[0, 1]) < 0.014


def test_gamma_variates_follow_the_shape_of_their_own_draw():
    shapes = np.exp(np.random.default_rng(0).uniform(-3, 3, 1000))
    variates = DeferredGenerator(np.random.PCG64(1), (2000, 1000)).gamma(shapes)
    assert (
        stats.kstest(stats.gamma.cdf(np.asarray(variates), shapes).ravel(), "uniform").pvalue
        > 0.001
    )


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(2, 700), st.floats(1e-6, 1 - 1e-12))
def test_selection_matches_numpy_quantiles(seed, draw_count, width):
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=draw_count)
    draws = [normal, 1e9 + normal, 1e-170 * normal, np.exp(30 * normal), normal > 1, normal.round()]
    draws = rng.permutation([*draws, np.sort(normal), 0 * normal, 0 * normal + 0.1])
    actual = np.full((len(draws), 4), np.nan)
    summarize_finite_rows(draws, width, *allocate_buffers(draw_count), actual)
    bounds = np.quantile(draws, [(1 - width) / 2, (1 + width) / 2], axis=1)
    np.testing.assert_allclose(actual[:, 2:], bounds.T, rtol=1e-9)
    moments = [draws.mean(axis=1), draws.std(axis=1, ddof=1)]
    np.testing.assert_allclose(actual[:, :2].T, moments, rtol=1e-6, atol=1e-12)
