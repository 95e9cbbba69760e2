"""Conjugate updates apply only to what `ModelStructure` lists."""

from dataclasses import replace

import numpy as np
import pytest

from pymcp.model.structure import analyze_structure


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("y | precision(w) ~ 1, ~ 1", {}, (True, True, True)),
        ("w ~ 1, ~ 1", {"family": "lognormal"}, (True, True, True)),
        ("y ~ 1 + sigma(1), ~ 1, ~ 1 + sigma(1)", {}, (True, False, True)),
        ("y ~ 1 + sigma(1 + z), ~ 1", {}, (True, False, False)),
        ("y | se(w) ~ 1, ~ 1", {}, (True, False, False)),
        ("y | cens(ok) ~ 1, ~ 1", {}, (False, False, False)),
        ("w ~ 1, ~ 1", {"link": "log"}, (False, True, True)),
        ("y ~ 1, ~ 1", {"family": "student"}, (False, False, False)),
    ],
)
def test_gaussian_capabilities(formula, options, expected, build):
    structure = analyze_structure(build(formula, **options).model)
    actual = (
        structure.is_conditionally_gaussian,
        structure.has_constant_scale,
        structure.has_segmentwise_scale,
    )
    assert actual == expected


def test_unknown_addition_is_ineligible(build):
    model = build("y ~ 1, ~ 1").model
    rows = replace(model.rows, additions={"truncation": np.zeros(len(model.rows))})
    assert not analyze_structure(replace(model, rows=rows)).has_normal_likelihood
