"""Rendering and analysis of expressions in parameters."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pymcp.expressions.analysis import (
    apply_operator,
    build_sum,
    compute_affine_form,
    compute_interval,
)
from pymcp.expressions.nodes import Operation, Reference, evaluate_expression
from pymcp.expressions.rendering import render_expression
from pymcp.syntax import parse_expression

UNARY_OPERATORS = ["negate", "log", "exp", "sqrt", "abs", "sin", "cos", "tan"]


def generate_operations(operands):
    binary = st.tuples(st.sampled_from([*"+-*/^", "min", "max"]), operands, operands)
    unary = st.tuples(st.sampled_from(UNARY_OPERATORS), operands)
    return (binary | unary).map(lambda parts: apply_operator(*parts))


LEAVES = st.sampled_from([Reference("x_1"), Reference("x_2"), -2.0, -0.5, 0.1, 1.5, 2.0, 3.0])
EXPRESSIONS = st.recursive(LEAVES, generate_operations, max_leaves=6).filter(
    lambda e: not any(word in render_expression(e) for word in ("nan", "Inf", "/ 0"))
)


@given(EXPRESSIONS)
def test_rendered_expression_round_trip(build, expression):
    text = render_expression(expression)
    parsed = build("y ~ x, ~ x").resolve_expression(parse_expression(text))
    values = {"x_1": np.array([0.7, -1.3]), "x_2": np.array([1.9, 0.4])}
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(
            evaluate_expression(parsed, values), evaluate_expression(expression, values)
        )


@given(EXPRESSIONS, st.sampled_from([(-3.0, 2.0), (0.0, 1.0), (-2.0, 0.0), (0.5, 4.0)]))
def test_interval_and_affine_form_match_evaluation(expression, interval):
    draws = np.random.default_rng(0).uniform(*interval, (2, 50))
    values = {"x_1": draws[0], "x_2": draws[1]}
    with np.errstate(all="ignore"):
        actual = np.atleast_1d(evaluate_expression(expression, values))
    lower, upper = compute_interval(expression, lambda _: interval)
    finite = actual[np.isfinite(actual)]
    assert ((lower <= finite) & (finite <= upper)).all()
    if form := compute_affine_form(expression):
        np.testing.assert_allclose(actual, form[0] + sum(w * values[n] for n, w in form[1].items()))


def test_long_sum_is_evaluated_without_recursion_error():
    addends = [
        ("-" if i % 3 else "+", Operation("*", (Reference("a"), float(i)))) for i in range(3000)
    ]
    expected = 1 + sum(-i if i % 3 else i for i in range(3000))
    assert math.isclose(evaluate_expression(build_sum(1.0, addends), {"a": 1.0}), expected)
