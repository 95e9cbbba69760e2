"""Traced programs against the same arithmetic in NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pymcp.backends.native.mixed.kernels import types
from pymcp.backends.native.mixed.kernels.sweep import advance_chain
from pymcp.backends.native.mixed.tracing import elimination
from pymcp.backends.native.mixed.tracing.assembler import Step, assemble_steps
from pymcp.backends.native.mixed.tracing.graph import Graph, select_if_less

OPERATIONS = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b / 4,
    lambda a, b: -2.0 * a - b * 0.5,
    lambda a, b: a / (1.0 + b * b),
    lambda a, b: np.log(1.0 + a * a) - np.sqrt(0.1 + np.abs(b)),
    lambda a, b: np.exp(np.minimum(a, 1.0)) * 0.0 + np.exp(-np.abs(b)),
    lambda a, b: np.maximum(a, b),
    lambda a, b: select_if_less(a, 0.123, b, 3.0),
]


def run_step(graph, step, variables, repetition_count=1):
    """Return the final value of each of `variables`, and the step's record."""
    instructions, steps = assemble_steps(graph, [step])
    memory = np.full(graph.memory_size, np.nan)
    for node, value in graph.initial_values:
        memory[node.address :][: (graph.lane_count + 3) // 4 * 4 if node.is_vector else 1] = 0.0
        memory[node.address :][: graph.lane_count if node.is_vector else 1] = value
    vector, matrix, indices = np.zeros(0), np.zeros((0, 0)), np.zeros(0, np.int64)
    rates = np.zeros((1, types.PROPOSAL_KIND_COUNT))
    rates[0, 0] = repetition_count
    advance_chain(
        types.Program(instructions, steps, vector, indices, matrix, 0.0, 1.0),
        types.Tuning(1, 0.0, np.ones(1), rates, vector, 1, matrix, matrix),
        types.Chain(memory, vector, vector, vector, matrix, matrix, matrix),
        np.random.default_rng(0),
        np.ones(1),
        types.Output(indices, np.zeros((1, 0)), *np.zeros((2, 1), np.int64)),
    )
    results = [memory[v.address :][: graph.lane_count if v.is_vector else 1] for v in variables]
    return results, steps[0]


def evaluate_traced(graph, values):
    variables = [graph.create_variable(0.0, is_vector=True) for _ in values]
    return run_step(graph, Step(body=dict(zip(variables, values, strict=True))), variables)[0]


def create_graph(lane_count):
    return Graph(lane_count, types.PROPOSAL_ADDRESS)


INDICES = st.integers(0, 99)


@settings(max_examples=150)
@given(st.integers(1, 11), st.lists(st.tuples(INDICES, INDICES, INDICES), min_size=1, max_size=25))
def test_traced_expressions_equal_numpy(lane_count, operations):
    graph, rng = create_graph(lane_count), np.random.default_rng(lane_count)
    expected = [*rng.normal(size=(3, lane_count)), *rng.normal(size=2).tolist(), 0.0, 1.0]
    traced = [graph.create_variable(value, True) for value in expected[:2]] + expected[2:]
    traced[3] = graph.create_variable(expected[3])
    for code, *operands in operations:
        for values, sum_lanes in (
            (traced, graph.sum_lanes),
            (expected, lambda value: np.broadcast_to(value, lane_count).sum()),
        ):
            first, second = (values[-1 - index % len(values)] for index in operands)
            if code % 10 == len(OPERATIONS):
                values.append(sum_lanes(first) / lane_count)
            else:
                values.append(OPERATIONS[code % 10](first, second))
    for actual, value in zip(evaluate_traced(graph, traced), expected, strict=True):
        np.testing.assert_allclose(actual, np.broadcast_to(value, lane_count), 1e-9, 1e-11)


def test_loop_invariants_run_once_and_survive_the_loop():
    graph = create_graph(5)
    rate, total = graph.create_variable(np.arange(5.0), True), graph.create_variable(0.0, True)
    invariant = np.exp(np.sqrt(rate + 1.0))
    (actual,), step = run_step(graph, Step(body={total: np.sqrt(total + invariant)}), [total], 3)
    expected = np.zeros(5)
    for _ in range(3):
        expected = np.sqrt(expected + np.exp(np.sqrt(np.arange(5) + 1)))
    np.testing.assert_allclose(actual, expected)
    assert step["body_start"] - step["setup_start"] == 3


def test_equal_expressions_are_one_node_and_zeros_are_none():
    graph = create_graph(3)
    a, b = graph.create_variable(1.0, True), graph.create_variable(2.0)
    assert np.log(a * b + 1.0) is np.log(1.0 + b * a)
    assert a * np.zeros(3) == 0.0


def test_elimination_gives_inverse_determinant_and_mean():
    graph, rng = create_graph(6), np.random.default_rng(1)
    factors, vectors = rng.normal(size=(6, 3, 5)), rng.normal(size=(6, 3))
    matrices = factors @ factors.mT
    rows = [
        [graph.create_variable(matrices[:, i, j], True) for j in range(i + 1)] for i in range(3)
    ]
    inverse, log_determinant = elimination.invert_matrix(rows)
    eliminated, means = elimination.eliminate_leading([*rows, [*vectors.T, 0.0]], 3), []
    for k in (2, 1, 0):
        means.insert(0, elimination.compute_conditional_mean(eliminated, k, means))
    actual = evaluate_traced(graph, [log_determinant, *inverse[2], *means])
    expected_inverse = np.linalg.inv(matrices)
    expected_means = np.einsum("gij,gj->ig", expected_inverse, vectors)
    expected = [np.linalg.slogdet(matrices)[1], *expected_inverse[:, 2].T, *expected_means]
    np.testing.assert_allclose(actual, expected)


def test_a_matrix_that_is_not_positive_definite_has_no_log_determinant():
    graph = create_graph(2)
    correlation = graph.create_variable(np.array([0.6, 1.2]), True)
    (actual,) = evaluate_traced(graph, [elimination.invert_matrix([[1.0], [correlation, 1.0]])[1]])
    assert actual == pytest.approx([np.log(0.64), np.nan], nan_ok=True)


def test_normal_log_mass_of_vectors_is_accurate_in_both_tails():
    rng = np.random.default_rng(2)
    lower = np.r_[rng.normal(size=300) * rng.choice([1, 10, 100], 300), -np.inf, 2, -np.inf]
    upper = np.r_[lower[:300] + rng.lognormal(0, 1.5, 300), -7, np.inf, np.inf]
    graph = create_graph(len(lower) + 1)
    bounds = (graph.create_variable(np.r_[v, end], True) for v, end in ((lower, 1), (upper, 0.5)))
    (actual,) = evaluate_traced(graph, [graph.emit(types.NORMAL_LOG_MASS, *bounds)])
    inside = np.clip(0, lower, upper)
    expected = stats.norm.logpdf(inside) - stats.truncnorm.logpdf(inside, lower, upper)
    np.testing.assert_allclose(actual, [*expected, np.nan], rtol=1e-11, atol=1e-10)
