"""The numerical kernels against NumPy, SciPy and ArviZ."""

import numba
import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, special, stats

from pymcp.numerics.elementary import exp, log, log1p
from pymcp.numerics.numba_compat import unsigned_range
from pymcp.numerics.sorting import sort_draws
from pymcp.numerics.special import (
    incomplete_beta,
    incomplete_gamma,
    log_rising_ratio,
    normal_log_mass,
)
from pymcp.results.diagnostics.rhat_ess import compute_rhat_ess

SHAPES = st.floats(0.05, 500)


@numba.njit
def evaluate_elementary(x):
    return exp(x), log(abs(x)), log1p(abs(x))


@numba.njit
def evaluate_incomplete(a, b, p):
    return incomplete_beta(a, b, p), incomplete_gamma(a, b)


@numba.njit
def evaluate_mass_and_ratio(a, b):
    return normal_log_mass(a, b), log_rising_ratio(a, b)


@given(st.floats(1e-300, 700), st.sampled_from([-1, 1]))
def test_exp_and_log_are_accurate_to_a_few_ulp(magnitude, sign):
    expected = np.exp(sign * magnitude), np.log(magnitude), np.log1p(magnitude)
    np.testing.assert_allclose(evaluate_elementary(sign * magnitude), expected, rtol=1e-15)


def test_exp_and_log_propagate_infinity_and_nan():
    assert evaluate_elementary(800.0)[0] == evaluate_elementary(np.inf)[1] == np.inf
    assert 0 <= evaluate_elementary(-np.inf)[0] < 1e-300
    assert np.isnan(evaluate_elementary(np.nan)).all()


@given(SHAPES, SHAPES, st.floats(0, 1))
def test_incomplete_functions(a, b, p):
    beta, gamma = evaluate_incomplete(a, b, p)
    expected = special.betainc(a, b, p), special.gammainc(a, b), special.gammaincc(a, b)
    np.testing.assert_allclose([beta, *gamma], expected, rtol=1e-9, atol=1e-250)


@given(st.floats(-200, 200), st.floats(0.01, 100))
def test_normal_mass_in_either_tail(lower, width):
    midpoint = lower + width / 2
    expected = stats.norm.logpdf(midpoint) - stats.truncnorm.logpdf(midpoint, lower, lower + width)
    assert evaluate_mass_and_ratio(lower, lower + width)[0] == pytest.approx(expected, abs=1e-9)


@given(st.floats(-2, 15), st.integers(0, 300))
def test_rising_ratio_for_any_shape(log10_shape, count):
    expected = np.log1p(np.arange(count) / 10**log10_shape).sum()
    assert evaluate_mass_and_ratio(10**log10_shape, float(count))[1] == pytest.approx(
        expected, abs=1e-10
    )


def draw_autoregressive_chains(correlation, shape):
    noise = np.random.default_rng(1).normal(size=shape)
    return signal.lfilter([1], [1, -correlation], noise, axis=1)


def assert_statistics_equal_arviz(values):
    for actual, draws in zip(compute_rhat_ess(values, 2), values.transpose(2, 0, 1), strict=True):
        tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
        expected = [array_stats.rhat(draws), array_stats.ess(draws), tail]
        np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("correlation", [-0.5, 0, 0.6, 0.99])
@pytest.mark.parametrize(("chains", "iterations"), [(4, 500), (2, 101), (4, 20_000)])
def test_convergence_statistics_equal_those_of_arviz(correlation, chains, iterations):
    values = draw_autoregressive_chains(correlation, (chains, iterations, 3))
    values[0, :, 1] *= 3
    values[:, :, 2] = np.round(values[:, :, 2], 1)
    assert_statistics_equal_arviz(values)


@pytest.mark.parametrize("correlation", [-0.2, -0.5, -0.8, -0.99])
def test_antithetic_chains_have_an_ess_above_the_draw_count_as_in_arviz(correlation):
    values = draw_autoregressive_chains(correlation, (4, 2500, 37))
    assert_statistics_equal_arviz(values)
    assert (compute_rhat_ess(values)[:, 1] > 4 * 2500).all()


def test_convergence_statistics_of_repeated_and_skewed_draws_equal_those_of_arviz():
    rng = np.random.default_rng(1)
    accepted = np.cumsum(rng.random(1000) < 0.4)  # as in a Metropolis chain
    assert_statistics_equal_arviz(rng.lognormal(0, 3, (4, 1001, 5))[:, accepted])


def test_convergence_of_constant_or_too_few_draws_is_nan():
    assert np.isnan(compute_rhat_ess(np.ones((4, 100, 1)))).all()
    assert np.isnan(compute_rhat_ess(np.arange(12.0).reshape(4, 3, 1))).all()


@given(st.lists(st.floats(), min_size=4, max_size=200))
def test_sorting_equals_numpy_on_any_floats(values):
    assert_sorts(np.array(values))


@pytest.mark.parametrize("cluster_sd", [1.0, 1e-9])
@pytest.mark.parametrize("size", [5000, 2**16, 2**16 + 1])
def test_sorting_equals_numpy_on_smooth_and_clustered_draws(cluster_sd, size):
    rng = np.random.default_rng(1)
    assert_sorts(rng.normal(rng.integers(0, 3, size), cluster_sd))


def assert_sorts(draws):
    ascending = np.empty(len(draws))
    order = sort_draws(draws, ascending)
    np.testing.assert_array_equal(ascending, np.sort(draws))
    np.testing.assert_array_equal(ascending, draws[order])
    assert len(set(order)) == len(draws)


@numba.njit
def list_indices(start, stop):
    return [np.int64(index) for index in unsigned_range(start, stop)]


@given(st.integers(0, 20), st.integers(-5, 20))
def test_unsigned_range_equals_range(start, stop):
    assert list_indices(start, stop) == list(range(start, stop))
