"""The search for windows that hold a change, and the continuation of terms."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymcp.selection.detection import compute_bin_probabilities, find_windows
from pymcp.selection.formulas import continue_terms
from pymcp.selection.posterior import ChangePointDraws
from pymcp.syntax.parser import parse_expression

GAP_COUNT = 12
gaps_by_draw = st.lists(st.lists(st.integers(0, GAP_COUNT - 1), max_size=4), min_size=1, max_size=8)


def count_draws_within(draws, first, last):
    return sum(any(first <= gap <= last for gap in gaps) for gaps in draws)


def build_draws(draws):
    locations = np.array([gap + 0.5 for gaps in draws for gap in sorted(gaps)])
    return ChangePointDraws(np.array(list(map(len, draws))), locations, {})


@settings(derandomize=True, deadline=None)
@given(gaps_by_draw, st.integers(1, 8))
def test_windows_are_disjoint_minimal_and_complete(draws, required_count):
    change_points = build_draws(draws)
    gaps = change_points.locations.astype(int)
    windows = find_windows(gaps, change_points.draw_indices, required_count)
    for first, last in windows:
        assert count_draws_within(draws, first, last) >= required_count
        assert count_draws_within(draws, first + 1, last) < required_count
        assert count_draws_within(draws, first, last - 1) < required_count
    for (_, last), (first, _) in itertools.pairwise([(-1, -1), *windows, (GAP_COUNT, GAP_COUNT)]):
        assert last < first
        assert count_draws_within(draws, last + 1, first - 1) < required_count


@settings(derandomize=True, deadline=None)
@given(gaps_by_draw)
def test_bins_count_each_draw_once(draws):
    probabilities = compute_bin_probabilities(build_draws(draws), np.arange(0, GAP_COUNT + 1, 3.0))
    expected = [count_draws_within(draws, i, i + 2) / len(draws) for i in range(0, GAP_COUNT, 3)]
    assert probabilities.tolist() == expected


@pytest.mark.parametrize(
    ("first", "repeat", "expected"),
    [
        ("y ~ 1 + x + I(x^2) + x:z", "~ 1", "~ 1"),
        ("y ~ 1 + a * b", "~ 1 + b", "~ 1 + b + same(a) + same(a:b)"),
        ("y ~ 1 + sin(x) + offset(log(n))", "~ 0 + x", "~ 0 + x + same(sin(x)) + offset(log(n))"),
        ("y ~ 1 + z + (1|id)", "~ 1 + same(z)", "~ 1 + same(z) + same((1|id))"),
        ("y ~ 1 + ar(2) + sigma(1 + z)", "~ 1", "~ 1 + ar(2, 0) + sigma(0 + same(z))"),
        ("y ~ 1 + ar(1)", "~ 1 + ar(1)", "~ 1 + ar(1)"),
        ("y ~ z + sigma(z)", "~ mu(1) + sigma(1)", "~ mu(1 + same(z)) + sigma(1 + same(z))"),
    ],
)
def test_terms_of_first_continue(first, repeat, expected):
    assert continue_terms(first, repeat, parse_expression("x")) == expected
