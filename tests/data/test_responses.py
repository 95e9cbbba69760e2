"""Responses and their additions."""

import numpy as np
import pytest

from pymcp.errors import McpError


def test_counts_may_be_large_and_binary_responses_boolean(build, frame):
    counts = frame["count"] + 2**40
    assert build("y ~ 1", {"y": counts}, family="poisson").model.rows.response[0] == counts[0]
    model = build("y ~ 1", {"y": frame.ok == 1}, family="bernoulli").model
    np.testing.assert_array_equal(model.rows.response, frame.ok)


@pytest.mark.parametrize("bound", [0.0, 1.0])
def test_beta_response_excludes_bounds(build, bound):
    with pytest.raises(McpError, match="strictly between 0 and 1 for the beta family: row 1"):
        build("y ~ 1", {"y": [0.2, bound, 0.7] * 80}, family="beta")


def test_responses_may_be_missing_in_different_rows(build, frame):
    columns = {"y": frame.y.mask(frame.index == 1), "z": frame.z.mask(frame.index == 2)}
    responses = build("cbind(y, z) ~ x", columns).model.rows.responses
    np.testing.assert_array_equal(responses, list(columns.values()))
    with pytest.raises(McpError, match="'z' is constant"):
        build("cbind(y, z) ~ x", {"z": 1.0})


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["left", "none", "right"], [-1, 0, 1]),
        (["Left ", "NONE", "right"], [-1, 0, 1]),
        (["-1", "0", "1"], [-1, 0, 1]),
        ([-1, 0, 1], [-1, 0, 1]),
    ],
)
def test_censoring_labels(build, values, expected):
    rows = build("y | cens(c) ~ 1", {"c": values * 80}).model.rows
    assert list(rows.additions["cens"][:3]) == expected


def test_boolean_censoring_is_ambiguous(build):
    with pytest.raises(McpError, match="on which side"):
        build("y | cens(c) ~ 1", {"c": [True, False] * 120})


@pytest.mark.parametrize(
    ("model", "family", "message"),
    [
        ("count ~ 1", "binomial", r"requires trials\(\).*bernoulli"),
        ("cbind(count, n) ~ 1", "binomial", "not successes and failures"),
        ("count | trials(n) ~ 1", "poisson", "requires family='binomial'"),
        ("w | se(n) ~ 1", "lognormal", "'gaussian' or 'student'"),
        ("y | cens(ok) ~ 1, ~ 1 + ma(1)", "gaussian", r"cens\(\) cannot be combined"),
        ("n | trials(n2) + cens(ok) ~ 1", "binomial", "right-censored at its largest"),
        ("w ~ sigma(1)", "gamma", r"no sigma\(\)"),
        ("cbind(y, z) ~ z", "gaussian", "cannot also be a predictor"),
    ],
)
def test_invalid_combination_is_rejected(build, frame, model, family, message):
    with pytest.raises(McpError, match=message):
        build(model, {"n2": frame.n}, family=family)


@pytest.mark.parametrize("weights", [[1e-4, 3e-4], [25.5, 4.0]])
def test_fractional_weights_far_from_one_are_ambiguous(build, weights):
    columns = {"w": weights * 120}
    with pytest.raises(McpError, match=r"precision\(w\).*se\(s\).*scale = FALSE"):
        build("y | weights(w) ~ 1", columns)
    unscaled = build("y | weights(w, scale = FALSE) ~ 1", columns)
    assert list(unscaled.model.rows.additions["weights"][:2]) == weights


@pytest.mark.parametrize("weights", [[1, 40], [0.5, 1.7]])
def test_frequency_and_normalized_weights_are_unchanged(build, weights):
    rows = build("y | weights(w) ~ 1", {"w": weights * 120}).model.rows
    assert list(rows.additions["weights"][:2]) == weights


def test_scaled_weights_use_fitted_mean_in_new_data(build):
    compiled = build("y | weights(w, scale = TRUE) ~ 1", {"w": [10, 30] * 120})
    assert list(compiled.model.rows.additions["weights"][:2]) == [0.5, 1.5]
    assert list(compiled.encode_data({"x": [1], "w": [5.0]}).additions["weights"]) == [0.25]
