"""The copula from which both samplers propose, and its fit to draws."""

from typing import NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pymcp.backends.native.adaptation.copula import fit_knots_and_factor
from pymcp.backends.native.kernels import copula


class RandomSource(NamedTuple):
    rng: np.random.Generator


@numba.njit
def convert_both_ways(knots, factor, deviates):
    coordinates, recovered = np.empty_like(deviates), np.empty_like(deviates)
    forward = copula.convert_from_deviates(knots, factor, deviates, coordinates)
    backward = copula.convert_to_deviates(knots, factor, coordinates, recovered)
    return recovered, forward, backward


@numba.njit
def compute_log_densities(knots, factor, points):
    deviates = np.empty(len(knots))
    return np.array([copula.convert_to_deviates(knots, factor, row, deviates) for row in points])


@numba.njit
def draw_steps(source, before, after):
    for index in range(len(before)):
        copula.draw_deviates(source, before[index], before.shape[1])
        after[index] = before[index]
        copula.step_deviates(source, after[index], before.shape[1])


@given(st.integers(0, 2**32), st.integers(1, 24), st.integers(-20, 20))
def test_conversions_are_inverses_at_any_scale(seed, size, exponent):
    rng = np.random.default_rng(seed)
    draws = np.cumsum(rng.gamma(2, size=(size, 300)), axis=0) * 10.0**exponent
    deviates = rng.standard_t(3, size)
    recovered, forward, backward = convert_both_ways(*fit_knots_and_factor(draws), deviates)
    np.testing.assert_allclose(recovered, deviates, atol=1e-4)
    assert forward == pytest.approx(backward, abs=1e-3)


def test_the_normalizing_constant_does_not_depend_on_the_fit():
    rng, grid = np.random.default_rng(1), np.linspace(-60, 60, 400_001)[:, None]
    integrals = [
        np.exp(compute_log_densities(*fit_knots_and_factor(draws[None]), grid)).sum()
        for draws in (rng.normal(size=2000), rng.exponential(0.3, 2000))
    ]
    assert integrals[0] == pytest.approx(integrals[1], rel=2e-3, abs=0)


def test_a_step_is_antithetic_and_preserves_the_t_distribution():
    before, after = np.empty((2, 40_000, 3))
    draw_steps(RandomSource(np.random.default_rng(1)), before, after)
    assert stats.kstest((after**2).mean(axis=1), stats.f(3, 16).cdf).pvalue > 1e-3
    assert np.corrcoef(before[:, 0], after[:, 0])[0, 1] == pytest.approx(-0.5, abs=0.02)


def test_smoothing_removes_the_noise_of_normal_quantiles():
    knots, _ = fit_knots_and_factor(np.random.default_rng(1).normal(size=(1, 1000)))
    np.testing.assert_allclose(np.diff(knots[0, 6:-6]), 0.2, rtol=0.1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("sign", [-1, 1])
def test_the_edge_of_a_dense_interval_is_not_underweighted(seed, sign):
    rng = np.random.default_rng(seed)
    draws = sign * np.where(rng.random(3000) < 0.97, rng.random(3000), rng.uniform(3, 4, 3000))
    points = sign * np.array([[0.5], [0.9999]])
    center, edge = compute_log_densities(*fit_knots_and_factor(draws[None]), points)
    assert center - edge < np.log(8)


@given(st.lists(st.sampled_from([0.0, 1.0, 1.5, 1e6]), min_size=20, max_size=200))
def test_knots_ascend_for_tied_draws(values):
    knots, _ = fit_knots_and_factor(np.array([values]) + 1.0)
    assert (np.diff(knots) > 0).all()
