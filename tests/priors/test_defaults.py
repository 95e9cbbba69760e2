"""Default priors against the published table, and against independently computed values."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from pymcp.compiler.pipeline import compile_model
from pymcp.errors import McpError
from pymcp.expressions.analysis import compute_affine_form
from pymcp.expressions.nodes import evaluate_expression


def test_group_change_point_priors_match_published_table(data_directory):
    data = pd.read_csv(data_directory / "group_cp.csv")
    rows = compile_model("y ~ 1, ~ cp((1|id)) + 0 + x", data).prior_summary_rows
    truncation = "0.02389 - cp_1, 98.889 - cp_1"
    assert [(name, n.segment, n.dpar, n.prior, n.bounds) for name, n in rows.items()] == [
        ("cp_1", 2, None, "dunif(0.02389, 98.889)", "[0.02389, 98.889], ordered"),
        ("cp_1_id_sd", 2, None, "dnorm(0, 24.716) T(0, )", "[0, Inf]"),
        ("cp_1_id", 2, None, f"dnorm(0, cp_1_id_sd) T({truncation})", f"[{truncation}]"),
        ("Intercept_1", 1, "mu", "dnorm(25.186, 18.621)", "none"),
        ("x_2", 2, "mu", "dnorm(0, 0.64588)", "none"),
        ("sigma_1", 1, "sigma", "dt(0, 5.3, 3) T(0, )", "[0, Inf]"),
    ]


def get_prior_values(compiled, name):
    prior = compiled.model.parameter[name].prior
    return (prior.name, *prior.arguments, prior.lower)


def test_gaussian_scales(build, frame):
    y = (10 * frame.y).mask(frame.index < 20)
    model = "y ~ offset(w), ~ 0 + z + state + I(x^2):w + x:ok + (z || id) + offset(w)"
    compiled, residuals = build(model, {"y": y}), (y - frame.w).dropna()
    scale, noise = 2.5 * residuals.std(), round(stats.median_abs_deviation(residuals) * 1.4826, 1)
    expected = {
        "Intercept_1": ("dnorm", residuals.mean(), scale, -np.inf),
        "z_2": ("dnorm", 0, scale / frame.z.std(), -np.inf),
        "xE2.w_2": ("dnorm", 0, scale / ((frame.x - 1) ** 2).std() / frame.w.std(), -np.inf),
        "x.ok_2": ("dnorm", 0, scale / frame.x.std(), -np.inf),
        "Intercept_2_id_sd": ("dt", 0, noise, 3, 0),
        "z_2_id_sd": ("dt", 0, noise / frame.z.std(), 3, 0),
        "sigma_1": ("dt", 0, noise, 3, 0),
    }
    assert get_prior_values(compiled, "stateB_2")[2] == pytest.approx(
        scale / (frame.state == "B").std()
    )
    for name, values in expected.items():
        assert get_prior_values(compiled, name) == pytest.approx(values), name


def test_sigma_prior_scales_with_small_response(build, frame):
    scale = get_prior_values(build("y ~ 1", {"y": frame.y * 1e-9}), "sigma_1")[2]
    assert scale == pytest.approx(25e-9 * frame.y.std())


def test_lognormal_priors_equal_gaussian_priors_of_log_response(build, frame):
    model = "w ~ x + (1|id) + offset(z), ~ 1 + offset(z) + sigma(1)"
    lognormal = build(model, family="lognormal")
    gaussian = build(model, {"w": np.log(frame.w)})
    assert lognormal.model.parameters == gaussian.model.parameters
    assert lognormal.model.response.sigma_floor == gaussian.model.response.sigma_floor
    assert lognormal.prior_summary_rows["x_1"].rule == "dnorm(0, 2.5 * sd(log(y)) / s)"


def test_gamma_and_beta_intercepts(build, frame):
    gamma = build("w ~ 1", {"w": 100 * frame.w}, family="gamma")
    assert get_prior_values(gamma, "Intercept_1")[1:3] == (
        round(np.log(100 * frame.w).median(), 1),
        2.5,
    )
    beta = build("w ~ 1", {"w": frame.w / 1000}, family="beta")
    pooled = round(special.logit(frame.w.mean() / 1000), 1)
    assert get_prior_values(beta, "Intercept_1")[1:3] == (pooled, 1.5)
    assert beta.prior_strings["shape_1"] == gamma.prior_strings["shape_1"] == "dinvgamma(0.4, 0.3)"


def test_sigma_prior_scales_with_root_mean_precision(build, frame):
    columns, factor = {"w": 1e4 * frame.w}, np.sqrt(1e4 * frame.w.mean())
    constant = build("y | precision(w) ~ (1|id)", columns)
    assert get_prior_values(constant, "sigma_1")[2] == pytest.approx(2.5 * factor)
    assert get_prior_values(constant, "Intercept_1_id_sd")[2] == 2.5
    modeled = build("y | precision(w) ~ sigma(1)", columns)
    expected = round(np.log(frame.y.std() * factor), 1)
    assert get_prior_values(modeled, "sigma_Intercept_1")[1] == expected


def test_intercept_prior_uses_offset_of_its_segment(build, frame):
    compiled = build("y ~ offset(100 * w), ~ offset(0)")
    means = [get_prior_values(compiled, f"Intercept_{segment}")[1] for segment in (1, 2)]
    assert means == pytest.approx([(frame.y - 100 * frame.w).mean(), frame.y.mean()])


@pytest.mark.parametrize(("link", "forward"), [("logit", special.logit), ("probit", special.ndtri)])
def test_binomial_intercept_is_centered_on_pooled_rate(build, frame, link, forward):
    model = "count | trials(big) ~ offset(w)"
    compiled = build(model, {"big": 10_000}, family="binomial", link=link)
    pooled = forward((frame["count"].sum() + 0.5) / (240 * 10_000 + 1)) - frame.w.mean()
    assert get_prior_values(compiled, "Intercept_1")[1] == round(pooled, 1)


@pytest.mark.parametrize(
    ("model", "options", "name", "expected"),
    [
        ("count ~ offset(log(k))", "poisson", "Intercept_1", "dnorm(-5.1, 2.5)"),
        ("count ~ (1|id)", "poisson", "Intercept_1_id_sd", "dnorm(0, 2.5) T(0, )"),
        ("count ~ 1", "poisson identity", "Intercept_1", "dnorm(7, 7.5157) T(0, )"),
        ("count ~ 1", "negbinomial", "shape_1", "dinvgamma(0.4, 0.3)"),
        ("count ~ shape(state)", "negbinomial", "shape_stateB_1", "dnorm(0, 2.5)"),
        ("count ~ sigma(state)", "gaussian", "sigma_Intercept_1", "dt(1.1, 2.5, 3)"),
        ("count ~ sigma(state)", "gaussian", "sigma_stateB_1", "dt(0, 2.5, 3)"),
        ("count ~ 0 + state", "gaussian", "stateC_1", "dnorm(7, 7.5157)"),
        ("count ~ 0, ~ 0 + state", "gaussian", "stateC_2", "dnorm(7, 7.5157)"),
        ("ok ~ (1|id)", "bernoulli", "Intercept_1_id_sd", "dt(0, 1.5, 3) T(0, )"),
        ("ok ~ state", "bernoulli identity", "stateB_1", "dunif(-1, 1)"),
        ("ok ~ x", "bernoulli identity", "Intercept_1", "dunif(0 - x_1 * 1, 1 - x_1 * 1)"),
        ("y ~ 1", "student", "nu_1", "dgamma(2, 0.1) T(1, )"),
        ("y ~ ma(1, state)", "gaussian", "ma1_stateB_1", "dnorm(0, 0.25)"),
        (
            "y ~ ar(1, x)",
            "gaussian",
            "ar1_1",
            "dnorm(0 - ar1_x_1 * 1, 0.5) T(-1 - ar1_x_1 * 1, 1 - ar1_x_1 * 1)",
        ),
    ],
)
def test_default_prior_table(build, model, options, name, expected):
    family, link = [*options.split(), None][:2]
    columns = {"count": np.tile([4, 10], 120), "k": 1000 - np.arange(240) % 3}
    assert (
        build(model, columns, family=family, link=link).prior_summary_rows[name].prior == expected
    )


def build_design_matrix(model):
    terms = [term for term in model.terms if term.dpar == "mu"]
    columns = [1 if term.column is None else model.rows.columns[term.column] for term in terms]
    matrix = [c * model.rows.x**term.power for c, term in zip(columns, terms, strict=True)]
    return [term.parameter for term in terms], np.transpose(matrix)


@pytest.mark.parametrize(
    "terms",
    [
        "x + z",
        "state * x",
        "x * z",
        "x + I(x^2) + I(x^3)",
        "z + I(z^2)",
        "x * z * state",
        "state * z",
        "0 + state + x",
        "state + state:x",
        "0 + state + x + x:state",
        "(x + I(x^2)) * z",
    ],
)
def test_shifted_priors_equal_priors_of_centered_data(build, frame, terms):
    """The least-squares coefficients have the same prior z-scores on raw and centered data."""
    raw = build(f"y ~ {terms}", {"x": frame.x + 50, "z": frame.z + 20}).model
    centered = build(f"y ~ {terms}", {"x": frame.x - 1, "z": frame.z - frame.z.mean()}).model
    z_scores = []
    for model in (raw, centered):
        names, matrix = build_design_matrix(model)
        values = dict(zip(names, np.linalg.lstsq(matrix, frame.y)[0], strict=True))
        arguments = (model.parameter[name].prior.arguments for name in names)
        z_scores.append(
            [
                (values[n] - evaluate_expression(mean, values)) / sd
                for n, (mean, sd) in zip(names, arguments, strict=True)
            ]
        )
    np.testing.assert_allclose(*z_scores, atol=1e-6)


def test_uncenterable_column_keeps_raw_scale(build, frame):
    compiled = build("y ~ w:state, ~ w + w:z")
    for name, column in {"w.stateB_1": frame.state == "B", "w.z_2": frame.z}.items():
        expected = 2.5 * frame.y.std() / (frame.w * column).std()
        assert get_prior_values(compiled, name)[2] == pytest.approx(expected)


def get_shift(compiled, name):
    return compute_affine_form(compiled.model.parameter[name].prior.arguments[0])[1]


def test_shifts_are_limited_to_listed_terms(build, frame):
    fractions = frame.state.value_counts(normalize=True)
    averaged = {f"x.state{level}_1": -51 * fraction for level, fraction in fractions.items()}
    assert get_shift(build("y ~ x:state", {"x": frame.x + 50}), "Intercept_1") == pytest.approx(
        averaged
    )
    compiled = build("y ~ w + w:z, ~ x + same(w), ~ 0 + x + x:z + z")
    means = {"w_1": -frame.w.mean(), "w.z_1": -(frame.w * frame.z).mean()}
    assert get_shift(compiled, "Intercept_1") == pytest.approx(means)
    assert get_shift(compiled, "w_1") == get_shift(compiled, "z_3") == {}
    assert get_shift(compiled, "Intercept_2") == pytest.approx({"w_1": -frame.w.mean()})
    assert get_shift(compiled, "x_3") == pytest.approx({"x.z_3": -frame.z.mean()})


@pytest.mark.parametrize(("scale", "origin"), [(1, 1.7e9), (1e-9, 0), (1e9, 0), (1, 1950)])
def test_scales_and_collinearity_are_invariant_to_units(build, frame, scale, origin):
    model = "y ~ state * x + I(x^2) + x * z, ~ 0 + x + I(x^2) + (x || id)"
    columns = {"x": frame.x * scale + origin, "z": frame.z * scale + origin}
    original, rescaled = build(model), build(model, columns)
    for name, power in {"x_1": 1, "xE2_1": 2, "x.z_1": 2, "xE2_2": 2, "x_2_id_sd": 1}.items():
        assert get_prior_values(rescaled, name)[2] * scale**power == pytest.approx(
            get_prior_values(original, name)[2]
        )
    with pytest.raises(McpError, match="collinear"):
        build("y ~ x + I(x / 3)", columns)


def test_close_bounds_are_shown_with_more_digits(build, frame):
    row = build("y ~ 1, ~ 1", {"x": frame.x + 1.7e9}).prior_summary_rows["cp_1"]
    assert row.prior == "dunif(1700000000, 1700000100)"


def test_widening_preserves_location_and_scale(build):
    compiled = build("y ~ x * z")
    wide = compiled.with_wide_slopes(["x_1"])
    assert get_prior_values(wide, "x_1") == (
        "dt",
        *get_prior_values(compiled, "x_1")[1:3],
        1,
        -np.inf,
    )
    assert wide.prior_summary_rows["x_1"].rule == "dt(0, 2.5 * sd(y) / s, 1)"
    assert wide.is_default("x_1")
    with pytest.raises(McpError, match="no default normal prior"):
        build("y ~ x", prior={"x_1": "dnorm(0, 1)"}).with_wide_slopes(["x_1"])


def test_saved_priors_override_current_defaults(build, frame):
    saved = build("y ~ x, ~ 0 + x").with_wide_slopes(["x_2"])
    other = frame.assign(y=frame.y * 3)
    loaded = compile_model(data=other, **saved.arguments, saved_priors=saved.prior_strings)
    assert loaded.model.parameters == saved.model.parameters
    assert loaded.prior_summary_rows == saved.prior_summary_rows


@pytest.mark.parametrize("placeholder", [{}, {"v": 1}, {"v": np.nan}, {"v": None}])
def test_rule_is_shown_without_response(build, placeholder):
    compiled = build("v ~ 1, ~ 1", placeholder, needs_response=False, prior={"sigma_1": 2})
    assert compiled.prior_strings["Intercept_1"] == "dnorm(mean(y), 2.5 * sd(y))"
    assert compiled.prior_summary_rows["cp_1"].prior == "dunif(1, 100)"
    with pytest.raises(McpError, match="Intercept_1, Intercept_2 take"):
        compiled.require_priors()
    user_priors = {"sigma_1": 2, "Intercept_1": "dnorm(0, 1)"}
    build("v ~ 1", placeholder, needs_response=False, prior=user_priors).require_priors()
