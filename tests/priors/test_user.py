"""User-specified priors, and the constraints that they put on change points."""

import numpy as np
import pandas as pd
import pytest

from pymcp.compiler.pipeline import compile_model
from pymcp.errors import McpError
from pymcp.expressions.analysis import compute_affine_form
from pymcp.model.change_points import MinDistanceConstraint
from pymcp.model.parameters import Distribution
from pymcp.syntax import parse_expression

MODEL = "y ~ x + (x | id), ~ x, ~ 0 + x"


@pytest.mark.parametrize(
    ("name", "value", "expected", "kind"),
    [
        ("x_2", np.int64(3), "3", "constant"),
        ("x_2", "2^3 - n_cp() * n_segments()", "2", "constant"),
        ("x_2", "x_1", "x_1", "alias"),
        ("x_2", "x_1+5-cp_1/10", "x_1 + 5 - cp_1 / 10", "expression"),
        ("x_2", "dt(median(x), max(x) - min(x), 3)", "dt(50.5, 99, 3)", "distribution"),
        ("x_2", "dnorm(0,1)T(x_1,Inf)", "dnorm(0, 1) T(x_1, )", "distribution"),
        ("x_2", "dnorm(0, 2 * sigma_1)", "dnorm(0, 2 * sigma_1)", "distribution"),
        ("sigma_1", "dnorm(0, 2)", "dnorm(0, 2) T(0, )", "distribution"),
        ("sigma_1", "dexp(1)", "dexp(1)", "distribution"),
        ("sigma_1", "exp(x_1)", "exp(x_1)", "expression"),
        ("cp_1", "dnorm(30, 10)", "dnorm(30, 10) T(1, 100)", "distribution"),
        ("cp_1", "dnorm(30, 10) T(-5, )", "dnorm(30, 10) T(-5, 100)", "distribution"),
        ("cp_1", "dnorm(30, 10) T(, 200)", "dnorm(30, 10) T(1, 200)", "distribution"),
        ("cp_1", "dnorm(30, 10) T(5, Inf)", "dnorm(30, 10) T(5, Inf)", "distribution"),
        ("cp_1", "dt(30, 9, 3) T(-Inf, Inf)", "dt(30, 9, 3) T(-Inf, Inf)", "distribution"),
        ("cp_2", "dexp(0.1) T(cp_1 + 20, )", "dexp(0.1) T(cp_1 + 20, 100)", "distribution"),
        ("x_2", "max(x_1, 0) + min(1, 2, max(x))", "max(x_1, 0) + 1", "expression"),
        ("x_2", "log1p(sigma_1) + max(log10(x))", "log(1 + sigma_1) + 2", "expression"),
        ("cp_1", "dunif(-10, 200)", "dunif(-10, 200)", "distribution"),
        ("cp_2", "dnorm(cp_1 + 30, 10)", "dnorm(cp_1 + 30, 10) T(1, 100)", "distribution"),
        ("cp_2", "dunif(cp_1 + 20, max(x))", "dunif(cp_1 + 20, 100)", "distribution"),
        ("cp_2", "cp_1 + 20", "cp_1 + 20", "expression"),
        ("cp_1", "dirichlet(2)", "dirichlet(2)", "distribution"),
        ("cor_1_id", "lkj(2)", "lkj(2)", "distribution"),
    ],
)
def test_prior_round_trip(build, name, value, expected, kind):
    compiled = build(MODEL, prior={name: value})
    row = compiled.prior_summary_rows[name]
    assert (compiled.prior_strings[name], row.kind, row.source) == (expected, kind, "user")
    first, second = compiled.model, build(MODEL, prior=compiled.prior_strings).model
    for field in ("parameters", "constraints", "blocks", "dirichlet"):
        assert getattr(first, field) == getattr(second, field)


def test_long_shift_round_trip(build):
    compiled = build("y ~ x:many", {"many": [f"level {i % 60}" for i in range(240)]})
    recompiled = build("y ~ x:many", {"many": compiled.data.many}, prior=compiled.prior_strings)
    assert recompiled.model.parameters == compiled.model.parameters


def test_lkj_and_dirichlet_arguments(build):
    model = build(MODEL, prior={"cor_1_id": "lkj(2)", "cp_1": "dirichlet(3)"}).model
    assert (model.blocks[0].lkj_shape, model.dirichlet) == (2, 3)
    assert model.parameter["cp_1"].prior == Distribution("dunif", (1, 100))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [(1, 2, 0)]),
        ({"min_segment": 33 - 1e-6}, [(0, 1, 33 - 1e-6), (1, 2, 33 - 1e-6), (2, 3, 33 - 1e-6)]),
        ({"prior": {"cp_1": "dirichlet(1)"}}, [(0, 1, 0), (1, 2, 0), (2, 3, 0)]),
        ({"prior": {"cp_2": "dnorm(50, 9) T(20 + cp_1, )"}}, [(1, 2, 20)]),
        ({"prior": {"cp_1": "dunif(1, cp_2 - 5)", "cp_2": "dunif(cp_1 + 2, 90)"}}, [(1, 2, 5)]),
        (
            {"prior": {"cp_1": 20, "cp_2": 30}, "min_segment": 10},
            [(0, 1, 10), (1, 2, 10), (2, 3, 10)],
        ),
    ],
)
def test_minimum_lengths_become_constraints(build, options, expected):
    model = build(MODEL, **options).model
    assert model.constraints == tuple(MinDistanceConstraint(*fields) for fields in expected)
    assert not model.parameter["cp_1"].parents | model.parameter["cp_2"].parents


def test_uniform_prior_extends_to_bound_of_neighbor(build):
    model = build(MODEL, prior={"cp_1": "dunif(-50, 50)", "cp_2": "dunif(cp_1 + 2, 90)"}).model
    assert model.parameter["cp_2"].prior.arguments == (-50, 90)


def test_group_location_bounds_are_shown(build):
    compiled = build("y ~ 1, ~ cp((1|id)), ~ cp((1|id)), ~ 1", min_segment=5)
    assert compiled.prior_summary_rows["cp_1_id"].bounds == "[6 - cp_1, cp_3 - 10 - cp_1]"
    assert (
        compiled.prior_summary_rows["cp_2_id"].bounds
        == "[cp_1 + cp_1_id + 5 - cp_2, cp_3 - 5 - cp_2]"
    )


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("dnorm(0, 1)", "must be a dict"),
        ({"intercept_2": 1}, "Did you mean 'Intercept_2'"),
        ({"int_1": 1}, "Write Intercept_1"),
        ({"cp_1": "dunif(MINX, 50)"}, r"Write min\(x\)"),
        ({"x_2": "dnrom(0, 1)"}, "Did you mean 'dnorm'"),
        ({"x_2": "dnorm(0, sd(yy))"}, "no column 'yy'"),
        ({"x_2": "dnorm(0, sd(state))"}, "holds text"),
        ({"x_2": "z"}, "is a column"),
        ({"x_2": "x_1_id"}, "is a vector"),
        ({"x_2": "dt(0, 1)"}, r"dt\(location, scale, df\)"),
        ({"x_2": "dnorm(mean = 0, sd = 1)"}, "without names"),
        ({"x_2": "2 * dnorm(0, 1)"}, "whole prior"),
        ({"x_2": "dnorm(0, 0)"}, "sd of dnorm.. must be positive"),
        ({"x_2": "dnorm(0, x_1)"}, "can be negative"),
        ({"x_2": "dnorm(0, Inf)"}, "must be finite"),
        ({"x_2": "log(-1)"}, "not a number"),
        ({"x_2": "x_1 / 0"}, "divides by zero"),
        ({"x_2": "3 T(0, )"}, "only follow a distribution"),
        ({"x_2": np.nan}, "neither a finite number"),
        ({"x_2": True}, "neither a finite number"),
        ({"x_2": "dunif(2, 1)"}, "allows no values"),
        ({"x_2": "dbeta(1, 1) T(2, )"}, "allows no values"),
        ({"x_2": "dnorm(0, 1) T(x_1, x_1 - 1)"}, "allows no values"),
        ({"x_2": "x_3", "x_3": "x_2"}, "cycle"),
        ({"x_2": "x_2"}, "cycle"),
        ({"x_2": "(" * 45 + "x_1" + (" + x_1" * 16 + ")") * 45}, "nested"),
        ({"x_1": "Intercept_1"}, "default for Intercept_1"),
        ({"sigma_1": 0}, "must be positive"),
        ({"sigma_1": "x_1"}, "must be positive"),
        ({"x_1_id_sd": "dunif(-2, -1)"}, "allows no values"),
        ({"x_1_id": "dt(0, 1, 3)"}, "set the prior for x_1_id_sd"),
        ({"cor_1_id": 0}, "lkj"),
        ({"x_2": "lkj(1)"}, "lkj"),
        ({"cp_1": "dirichlet(0.5)"}, "at least 1"),
        ({"cp_1": "dirichlet(2)", "cp_2": 50}, "cp_2 cannot have another"),
        ({"cp_1": "dnorm(1898, 5)"}, "underflows"),
        ({"cp_1": "dunif(200, 300)"}, "outside the data"),
        ({"cp_1": "'2020-01-01'"}, "no dates"),
        ({"cp_2": "dunif(2 * cp_1, 100)"}, "not a minimum length"),
        ({"cp_2": "dunif(cp_1, cp_1 + 9)"}, "not a minimum length"),
        ({"cp_2": "dunif(cp_1 + 99, 100)"}, "cannot lie in order"),
        ({"cp_1": 50, "cp_2": 50}, "cannot lie in order"),
        ({"cp_1": "dunif(60, 70)", "cp_2": "dunif(10, 60)"}, "cannot lie in order"),
        ({"cp_2": "cp_1 - 5"}, "cannot lie in order"),
    ],
)
def test_invalid_prior_message(build, prior, message):
    with pytest.raises(McpError, match=message):
        build(MODEL, prior=prior)


@pytest.mark.parametrize("length", [33, -1, np.nan, np.inf, "30 days", True])
def test_invalid_min_segment(build, length):
    with pytest.raises(McpError, match="min_segment"):
        build(MODEL, min_segment=length)


def test_expression_accepts_vector_elements(build):
    resolve = build(MODEL).resolve_expression
    expression = resolve(parse_expression("x_1 + x_1_id[b] - max(x) / 2"))
    assert compute_affine_form(expression) == (-50, {"x_1": 1, "x_1_id[b]": 1})
    with pytest.raises(McpError, match=r"Did you mean 'x_1_id\[b\]'"):
        resolve(parse_expression("x_1_id[B]"))


def test_format_1_keeps_empty_bound_infinite(build):
    prior = {"cp_1": "dnorm(30, 10) T(5, )", "cp_2": "dnorm(60, 10) T(-Inf, Inf)"}
    loaded = build(MODEL, prior=prior, saved_format=1)
    assert loaded.model.parameter["cp_1"].prior == Distribution("dnorm", (30, 10), 5, np.inf)
    assert loaded.model.parameter["cp_2"].prior == Distribution("dnorm", (60, 10), 1, 100)
    assert loaded.arguments["saved_format"] == 1
    refitted = build(MODEL, prior=loaded.prior_strings)
    assert refitted.model.parameter["cp_1"] == loaded.model.parameter["cp_1"]


def test_sigma_can_be_zero_only_with_positive_standard_errors(build, frame):
    compiled = build("y | se(w) ~ 1", prior={"sigma_1": 0})
    assert compiled.model.parameter["sigma_1"].prior == 0
    with pytest.raises(McpError, match=r"only with se\(\) above 0"):
        build("y | se(w) ~ 1", {"w": frame.w.mask(frame.index == 3, 0)}, prior={"sigma_1": 0})


def test_statistics_under_transformed_x(frame):
    data = frame.rename(columns={"x": "dose"})
    prior = {"cp_1": "dunif(min(x), mean(log(dose)))", "Intercept_1": "max(dose)"}
    model = compile_model("y ~ 1, ~ 1", data, par_x="log(dose)", prior=prior).model
    assert model.parameter["cp_1"].prior.arguments == pytest.approx((0, np.log(frame.x).mean()))
    assert model.parameter["Intercept_1"].prior == 100


def test_summary_shows_dates(build):
    dates = {"x": pd.date_range("2020-01-01", periods=240)}
    compiled = build(MODEL, dates, prior={"cp_2": "dnorm('2020-03-01', '2 weeks')"})
    rows = compiled.prior_summary_rows
    assert rows["cp_1"].bounds == "['2020-01-01', '2020-08-27'], ordered"
    assert rows["cp_2"].prior == "dnorm('2020-03-01', 14) T('2020-01-01', '2020-08-27')"
    recompiled = build(MODEL, dates, prior={"cp_2": rows["cp_2"].prior})
    assert recompiled.model.parameters == compiled.model.parameters


def test_summary_does_not_round_date_to_period(build):
    periods = {"x": pd.period_range("2020-01", periods=240, freq="M")}
    row = build(MODEL, periods, prior={"cp_1": "dnorm('2020-03-15', 9)"}).prior_summary_rows["cp_1"]
    assert row.prior == "dnorm('2020-03-15 00:00:00', 9) T('2020-01', '2039-12')"


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"cp_1": "2021-05-01"}, "'2021-05-01', lies .* from '2020-01-01' to '2020-08-27'"),
        ({"cp_1": "2020-05-01", "cp_2": "2020-04-01"}, "cp_1 = '2020-05-01' and cp_2 = '2020-04"),
        ({"cp_1": "dunif('2020-05-01', '2020-04-01')"}, "above '2020-05-01' and below '2020-04"),
    ],
)
def test_error_shows_dates(build, prior, message):
    with pytest.raises(McpError, match=message):
        build(MODEL, {"x": pd.date_range("2020-01-01", periods=240)}, prior=prior)
