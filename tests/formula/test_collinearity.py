"""The rank check's shortcut for a large factor, against the full check."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pymcp.formula.collinearity import are_independent_of_levels, find_dependent_column


@given(
    seed=st.integers(0, 2**32),
    first_level=st.integers(0, 1),
    kinds=st.lists(st.sampled_from(["intercept", "by level", "by row", "zero"]), max_size=3),
    has_empty_level=st.booleans(),
)
def test_projecting_on_levels_agrees_with_the_full_check(seed, first_level, kinds, has_empty_level):
    rng, codes = np.random.default_rng(seed), np.arange(60) % (6 - has_empty_level)
    levels = list(range(first_level, 6))
    generators = {
        "intercept": lambda: np.ones(60),
        "by level": lambda: rng.uniform(1, 2, 6)[codes],
        "by row": lambda: 1e8 * rng.normal(size=60),
        "zero": lambda: np.zeros(60),
    }
    columns = np.array([generators[kind]() for kind in kinds]).reshape(len(kinds), 60)
    indicators = codes == np.array(levels)[:, None]
    is_independent = find_dependent_column(np.vstack([indicators, columns])) is None
    assert are_independent_of_levels(columns, codes, levels) == is_independent
