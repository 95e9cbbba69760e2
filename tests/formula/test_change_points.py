"""Covariates, transitions and truncation in `cp()`."""

import numpy as np
import pytest

from pymcp.errors import McpError
from pymcp.expressions.analysis import compute_affine_form
from pymcp.model.parameters import Distribution
from pymcp.priors.ordered_sampling import find_center_prior


def test_terms_and_parameters(build, frame):
    cp = "cp(1 + state + w + (1|id), transition = 'linear', truncate = TRUE)"
    model = build(f"y ~ w, ~ {cp} + 0 + x", par_x=None).model
    (point,) = model.change_points
    assert (point.transition, point.width, point.truncate) == ("linear", "cp_1_width", True)
    assert (point.sd, point.deviation, point.group_col) == ("cp_1_id_sd", "cp_1_id", "id")
    columns = {term.parameter: model.rows.columns[term.column] for term in point.covariate_terms}
    assert list(columns) == ["cp_1_stateB", "cp_1_stateC", "cp_1_w"]
    np.testing.assert_array_equal(columns["cp_1_stateC"], frame.state == "C")
    np.testing.assert_array_equal(columns["cp_1_w"], frame.w)
    assert [p.role for p in model.parameters if p.change_point == 1] == [
        "change_point",
        *["change_point_coefficient"] * 3,
        "transition_width",
        "group_sd",
        "group_deviation",
    ]


def test_default_priors(build, frame):
    model = build("y ~ 1, ~ cp(state + w, transition = 'logistic'), ~ 1").model
    priors = {parameter.name: parameter.prior for parameter in model.parameters}
    assert priors["cp_1_stateB"] == Distribution("dnorm", (0, 99 / 6))
    assert priors["cp_1_w"].arguments == pytest.approx((0, 99 / 6 / frame.w.std()))
    assert priors["cp_1_width"] == Distribution("dnorm", (0, 99 / 6), 0)
    weights = {f"cp_1_state{level}": -(frame.state == level).mean() for level in "BC"}
    weights["cp_1_w"] = -frame.w.mean()
    for bound, expected in zip(priors["cp_1"].arguments, (1, 100), strict=True):
        assert compute_affine_form(bound) == (expected, pytest.approx(weights))


def test_contrast_prior_applies_at_mean_of_interacting_covariate(build, frame):
    model = build("y ~ 1, ~ cp(state * w)").model
    mean = model.parameter["cp_1_stateB"].prior.arguments[0]
    assert compute_affine_form(mean) == (0, pytest.approx({"cp_1_stateB.w": -frame.w.mean()}))


@pytest.mark.parametrize("prior", [{}, {"cp_1": "dirichlet(2)"}])
def test_mean_center_is_uniform_after_round_trip(build, prior):
    formulas = "y ~ 1, ~ cp(state + w + (1|id)), ~ cp(z)"
    compiled = build(formulas, prior=prior)
    model = build(formulas, prior=compiled.prior_strings).model
    assert model.parameters == compiled.model.parameters
    for point in model.change_points:
        assert find_center_prior(model, point) == Distribution("dunif", (1, 100))


@pytest.mark.parametrize(
    ("covariate", "expected"), [("state", "dnorm(30, 10) T(1, 100)"), ("w", "dnorm(30, 10)")]
)
def test_user_prior_is_truncated_only_without_numeric_covariates(build, covariate, expected):
    compiled = build(f"y ~ 1, ~ cp({covariate})", prior={"cp_1": "dnorm(30, 10)"})
    assert compiled.prior_strings["cp_1"] == expected


def test_intercept_may_lie_outside_data_with_numeric_covariate(build):
    compiled = build("y ~ 1, ~ cp(n)", prior={"cp_1": "dunif(-300, -200)"})
    assert compiled.model.parameter["cp_1"].prior.arguments == (-300, -200)


def test_without_truncation_changes_only_unset_flags(build):
    formulas = "y ~ 1, ~ cp((1|id)), ~ cp((1|id), truncate = TRUE), ~ cp((1|id))"
    compiled = build(formulas).without_truncation()
    assert [point.truncate for point in compiled.model.change_points] == [False, True, False]
    assert compiled.prior_strings["cp_1_id"] == "dnorm(0, cp_1_id_sd)"
    assert compiled.prior_strings["cp_3_id"].endswith("T(cp_2 + cp_2_id - cp_3, )")
    recompiled = build(formulas, prior=compiled.prior_strings)
    assert recompiled.model.parameters == compiled.model.parameters


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("cp()", "requires an argument"),
        ("cp(z - 1)", "cannot be removed"),
        ("cp(log(x))", "cannot be one of their covariates"),
        ("cp(state:x)", "cannot be one of their covariates"),
        ("cp(y)", "response cannot also be a predictor"),
        ("cp(arm)", "no column 'arm'"),
        ("cp(z + scale(z))", "collinear"),
        ("cp(id + (1|id))", "both a covariate and the grouping column"),
        ("cp(same(z))", r"no same\(\)"),
        ("cp(offset(z))", r"no offset\(\)"),
        ("cp(1, transition = 2)", "no transition '2'"),
        ("cp(1, width = 2)", "no argument 'width'"),
        ("cp(1, truncate = FALSE)", "requires a group term"),
        ("cp((1|id), truncate = 0)", "TRUE or FALSE"),
    ],
)
def test_invalid_change_point_message(build, call, message):
    with pytest.raises(McpError, match=f"Segment 2.*{message}"):
        build(f"y ~ 1, ~ {call} + 1")
