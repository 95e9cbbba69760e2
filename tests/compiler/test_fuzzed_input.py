"""Generated input either compiles to a consistent model or raises an `McpError`.

Each strategy produces mostly valid input, and each test asserts that fraction.
"""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymcp.compiler.pipeline import compile_model
from pymcp.errors import McpError
from pymcp.expressions.nodes import Operation, Reference
from pymcp.priors.sampling import draw_prior
from pymcp.syntax import parse_expression, parse_hypothesis, parse_model, parse_prior

pytestmark = pytest.mark.filterwarnings("error")

MODEL = "y ~ x, ~ cp(z + (1|id), transition = 'linear') + 0 + x, ~ 1"
INVALID_ATOMS = ["y", "TRUE", "'x'", "1e300", "0", "Inf", "c()", "rel(1)", "cp_1_id", "(1|w)", "pi"]


def generate_mostly(valid, invalid, ratio=30):
    """Hypothesis favors the ends of a range, so the invalid case has an inner value."""
    return st.integers(0, ratio).flatmap(lambda index: invalid if index == ratio // 2 else valid)


def generate_atoms(*texts):
    return generate_mostly(st.sampled_from(texts), st.sampled_from(INVALID_ATOMS))


def generate_text(templates, *parts):
    return st.builds(str.format, st.sampled_from(templates), *parts)


def generate_sums(*addends):
    """Each addend is optional. They use different columns, so they are not collinear."""
    return st.tuples(*(st.just("") | addend for addend in addends)).map(
        lambda texts: "".join(f" + {text}" for text in texts if text)
    )


COVARIATES = generate_text(
    ["{}", "log({})", "I({}^2)", "scale({})", "poly({}, 2)", "ns({}, 3)", "I({} > 2)", "{}*site"],
    generate_atoms("w", "w", "(w)"),
)
FACTORS = generate_atoms("state", "factor(ok)", "state/z", "state:z", "(ok + z + state)^2")
X_TERMS = generate_atoms("x", "x + I(x^2)", "x * n", "sin(x)", "fourier(x, 20, 2)")
GROUPS = generate_atoms("(1|id)", "(1 + x|id)", "(w || id)", "(0 + x|id)", "(0|id)")
WRAPPERS = generate_atoms("sigma(1)", "sigma(w + (1|id))", "ar(2)", "ma(1, 1 + z)")
TERMS = generate_sums(X_TERMS, COVARIATES, FACTORS, GROUPS, WRAPPERS)
CHANGE_POINTS = generate_text(
    ["cp(1{})", "cp(1{}, transition = 'logistic')", "cp((1|id){}, truncate = FALSE)"],
    generate_sums(COVARIATES, generate_atoms("state", "z")),
)
FORMULAS = generate_text(
    ["{0} ~ 1{1}", "{0} ~ 1{1}, ~ {2}{3}", "{0} ~ 1{1}, ~ 0 + {2}{3}, ~ same(1, as = 1)"],
    generate_atoms("y", "cbind(y, count)", "y | weights(count, scale = TRUE)", "y | se(count)"),
    TERMS,
    CHANGE_POINTS,
    TERMS,
)

EXPRESSIONS = st.recursive(
    generate_atoms("x_2", "Intercept_3", "sigma_1", "2", "0.5", "mean(y)", "sd(z)", "n_cp()"),
    lambda operand: generate_text(
        ["{} + {}", "{} - {}", "({}) * {}", "({}) / 4", "-{}", "max({}, {})", "sqrt(abs({}))"],
        operand,
        operand,
    ),
    max_leaves=4,
)
SCALES = generate_atoms("1", "2.5", "sd(y)", "sigma_1")
REAL_PRIORS = generate_text(
    ["{0}", "dnorm({0}, {1})", "dt({0}, {1}, 3) T(0, )", "dunif({0}, {0} + {1})", "dexp({1})"],
    EXPRESSIONS,
    SCALES,
)
PRIORS = st.fixed_dictionaries(
    {"x_1": REAL_PRIORS},
    optional={
        "Intercept_1": REAL_PRIORS,
        "cp_1_width": generate_text(["{}", "dnorm(0, {})", "dgamma(2, {})"], SCALES),
        "cp_1": generate_atoms("30", "dnorm(30, 10)", "dunif(min(x), 50)", "dexp(0.1) T(5, )"),
        "cp_2": generate_atoms("dunif(cp_1 + 5, max(x))", "dnorm(cp_1 + 30, 9) T(, Inf)", "90"),
    },
)
PUNCTUATION = st.sampled_from([*"~,()|`'\"[]#\n\\=<>!&+-*^:. 1x", "list(", "T(", "||", "y ~"])
NOISE = st.text() | st.lists(PUNCTUATION).map("".join)


def measure_valid_fraction(strategy, parse, assert_valid, example_count=120):
    """Check each result of `parse` with `assert_valid`, in which an `McpError` is a failure."""
    outcomes = []

    @settings(max_examples=example_count)
    @given(strategy)
    def check_example(example):
        try:
            result = parse(example)
        except McpError as error:
            result, restored = None, pickle.loads(pickle.dumps(error))
            assert restored.args == error.args  # noqa: PT017
        outcomes.append(result is not None)
        if result is not None:
            assert_valid(result)

    check_example()
    return np.mean(outcomes)


def assert_finite(expression):
    if isinstance(expression, Operation):
        for operand in expression.operands:
            assert_finite(operand)
    elif not isinstance(expression, Reference):
        assert np.isfinite(expression)


def assert_priors_round_trip(compiled):
    model = compiled.model
    assert np.isfinite(model.rows.columns).all()
    assert not any("nan" in row.prior for row in compiled.prior_summary_rows.values())
    arguments = {**compiled.arguments, "prior": compiled.prior_strings}
    recompiled = compile_model(data=compiled.data, **arguments).model
    assert (recompiled.parameters, recompiled.constraints) == (model.parameters, model.constraints)


def test_generated_formulas(build):
    def assert_valid(compiled):
        assert_priors_round_trip(compiled)
        assert np.isfinite(draw_prior(compiled.model, 3, np.random.default_rng(0))).all()

    assert 0.6 < measure_valid_fraction(FORMULAS, build, assert_valid) < 1


@pytest.mark.parametrize("columns", [{}, {"x": pd.date_range("2019-12-01", periods=240)}])
def test_generated_priors(build, columns):
    def compile_prior(prior):
        return build(MODEL, columns, prior=prior)

    assert 0.6 < measure_valid_fraction(PRIORS, compile_prior, assert_priors_round_trip) < 1


def test_generated_expressions(build):
    def resolve_text(text):
        return compiled.resolve_expression(parse_expression(f"1 * ({text})"))

    compiled = build(MODEL)
    assert 0.6 < measure_valid_fraction(EXPRESSIONS, resolve_text, assert_finite) < 1


@pytest.mark.parametrize(
    ("parse", "texts"),
    [
        (lambda text: parse_model(text)[-1], FORMULAS),
        (parse_prior, REAL_PRIORS),
        (
            parse_hypothesis,
            generate_text(["{} > {}", "!({} = 0) & {} < 1"], EXPRESSIONS, EXPRESSIONS),
        ),
    ],
    ids=["model", "prior", "hypothesis"],
)
def test_source_span_parses_to_equal_node(parse, texts):
    def assert_valid(node):
        assert parse(node.source) == node

    assert 0.6 < measure_valid_fraction(generate_mostly(texts, NOISE, 4), parse, assert_valid) < 1
