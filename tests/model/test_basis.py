"""The NumPy evaluation of locations and linear predictors, against formulas written out."""

import numpy as np
import pytest
from scipy import integrate, special

from pymcp.expressions.nodes import evaluate_expression
from pymcp.model.draws import split_by_parameter
from pymcp.model.group_centering import apply_shifts, center_group_effects, collect_shifts
from pymcp.model.linear_predictor import compute_linear_predictors
from pymcp.model.locations import compute_row_locations
from pymcp.model.transitions import TRANSITIONS
from pymcp.priors.sampling import draw_prior


def compute_mu(model, **values):
    arrays = {name: np.array([value], float) for name, value in values.items()}
    return compute_linear_predictors(model, model.rows, arrays, ["mu"])["mu"][:, 0]


@pytest.mark.parametrize(
    ("name", "compute_step"),
    [("logistic", lambda u: special.expit(4 * u)), ("linear", lambda u: np.clip(u + 0.5, 0, 1))],
)
def test_ramp_is_integral_of_step(name, compute_step):
    distance, transition = np.linspace(-30, 30, 6001), TRANSITIONS[name]
    step = evaluate_expression(transition.build_step(distance, 3.0), {})
    ramp = evaluate_expression(transition.build_ramp(distance, 3.0), {})
    np.testing.assert_allclose(step, compute_step(distance / 3), atol=1e-12)
    expected = integrate.cumulative_trapezoid(step, distance, initial=0)
    np.testing.assert_allclose(ramp, expected, atol=1e-5)


def test_linear_transition_between_joined_lines_is_bent_cable(build, frame):
    model = build("y ~ x, ~ cp(1, transition = 'linear') + 0 + x").model
    actual = compute_mu(model, cp_1=40, cp_1_width=20, Intercept_1=3, x_1=0.5, x_2=-1)
    distance = frame.x - 40
    bend = np.where(abs(distance) <= 10, (distance + 10) ** 2 / 40, np.maximum(distance, 0))
    np.testing.assert_allclose(actual, 3 + 0.5 * frame.x - 1.5 * bend)


def test_covariate_moves_step_and_offset(build, frame):
    model = build("y ~ offset(z), ~ cp(w) + offset(0)").model
    actual = compute_mu(model, cp_1=20, cp_1_w=15, Intercept_1=1, Intercept_2=7)
    np.testing.assert_allclose(actual, np.where(frame.x < 20 + 15 * frame.w, 1 + frame.z, 7))


def test_unordered_locations_take_cumulative_maximum(build, frame):
    model = build("y ~ 1, ~ cp(w), ~ 1").model
    values = {"cp_1": np.array([20.0]), "cp_1_w": np.array([15.0]), "cp_2": np.array([50.0])}
    _, second = compute_row_locations(model, model.rows, values)
    np.testing.assert_allclose(second[:, 0], np.maximum(20 + 15 * frame.w, 50))


def test_centered_group_effects_give_equal_predictor(build):
    model = build("y ~ 1 + (x * w | id), ~ 0 + same((x * w | id))").model
    draws = draw_prior(model, 5, np.random.default_rng(0))
    centered, shifted = (
        center_group_effects(model),
        apply_shifts(model, collect_shifts(model), draws),
    )
    assert not np.allclose(shifted, draws)
    expected, actual = (
        compute_linear_predictors(m, m.rows, split_by_parameter(m, values))["mu"]
        for m, values in ((model, draws), (centered, shifted))
    )
    np.testing.assert_allclose(actual, expected, atol=1e-9)
