"""The parameter names, columns and segment scope of terms."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pymcp.compiler.pipeline import compile_model
from pymcp.errors import McpError
from pymcp.model.group_centering import collect_shifts
from pymcp.model.parameters import GroupBlock
from pymcp.model.spec import Arma

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"
CASES = json.loads((FIXTURE_DIRECTORY / "formulas.json").read_text())
R_MATRICES = pd.read_csv(FIXTURE_DIRECTORY / "r_model_matrices.csv").groupby("formula")


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case["model"]))
def test_reference_names_and_errors(build, case):
    if "error" in case:
        with pytest.raises(McpError, match=re.escape(case["message"])):
            build(case["model"], family=case["family"], needs_response=False)
        return
    compiled = build(case["model"], family=case["family"])
    assert list(compiled.model.parameter) == case["parameters"]
    recompiled = build(case["model"], family=case["family"], prior=compiled.prior_strings)
    assert recompiled.model.parameters == compiled.model.parameters


@pytest.mark.parametrize("formula", R_MATRICES.groups)
def test_columns_match_r_on_fitted_and_new_rows(formula):
    data = pd.read_csv(FIXTURE_DIRECTORY / "r_model_inputs.csv").assign(
        x=range(28), y=np.arange(28) % 5
    )
    compiled = compile_model(f"y ~ {formula}", data[:24], par_x="x")
    columns = compiled.encode_data(data).columns
    terms = [term for term in compiled.model.terms if term.dpar == "mu"]
    actual = [np.ones(28) if term.column is None else columns[term.column] for term in terms]
    expected = R_MATRICES.get_group(formula)
    np.testing.assert_allclose(actual, expected.iloc[:, 2:].to_numpy(float), rtol=1e-8, atol=1e-10)
    if "(" not in formula:
        names = expected["column"].str.replace(":", ".").str.strip("()") + "_1"
        assert [term.parameter for term in terms] == list(names)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("y ~ x + z, ~ 0 + x, ~ 1", "Intercept_1:1-2 x_1:1-2 z_1:1-1 x_2:2-2 Intercept_3:3-3"),
        ("y ~ 0 + x:z + sin(x), ~ 0", "sinx_1:1-1 x.z_1:1-2"),
        (
            "y ~ x, ~ 0 + same(x), ~ same(1, as = 1)",
            "Intercept_1:1-2 x_1:1-2 x_1:2-2 Intercept_1:3-3",
        ),
        ("y ~ 0 + (x || id), ~ 0, ~ 1", "Intercept_1_id:1-1 x_1_id:1-2 Intercept_3:3-3"),
        ("y ~ 0 + (0 + x|id), ~ 0 + (1|site), ~ 0 + (0|id)", "x_1_id:1-2 Intercept_2_site:2-2"),
        ("y ~ 0 + (0 + x|id), ~ 0 + (1|id), ~ 0", "x_1_id:1-1 Intercept_2_id:2-2"),
        (
            "y ~ 0 + (x|id), ~ 0 + same((x|id)), ~ 0",
            "Intercept_1_id:1-1 x_1_id:1-1 Intercept_1_id:2-2 x_1_id:2-3",
        ),
        (
            "y ~ 0, ~ 0 + sigma(0 + x), ~ 0, ~ 0 + sigma(1)",
            "sigma_Intercept_1:1-3 sigma_x_2:2-3 sigma_Intercept_4:4-4",
        ),
        (
            "y ~ 0 + ar(2), ~ 0 + ar(1, 0), ~ 0, ~ 0 + ar(1, 0 + x)",
            "ar1_1:1-2 ar1_x_4:4-4 ar2_1:1-1",
        ),
        ("y ~ 0 + z + w:z, ~ 0 + same(w:z)", "z_1:1-1 z.w_1:1-1 z.w_1:2-2"),
    ],
)
def test_segment_scope_of_terms(build, model, expected):
    terms = [term for term in build(model).model.terms if term.parameter != "sigma_1"]
    assert " ".join(f"{t.parameter}:{t.first_segment}-{t.last_segment}" for t in terms) == expected


def test_x_term_column_excludes_x(build, frame):
    model = build("y ~ 0 + x:I(x^2):z + I(x * z)").model
    raw, local = model.terms[:2]
    assert (raw.power, local.power) == (0, 3)
    np.testing.assert_array_equal(model.rows.columns[raw.column], frame.x * frame.z)
    np.testing.assert_array_equal(model.rows.columns[local.column], frame.z)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("y ~ 0 + w:z + z", "z_1 z.w_1"),
        ("y ~ 0 + scale(z) + I(z * w + 1)", "scalez_1 zMUwP1_1"),
        ("y ~ 0 + ns(z, df = 2)", "ns_z_df_2_basis1_1 ns_z_df_2_basis2_1"),
        ("y ~ factor(ok)", "Intercept_1 factorok1_1"),
        ("y ~ as.factor(ok)", "Intercept_1 factorok1_1"),
        ("y ~ state/z", "Intercept_1 stateB_1 stateC_1 stateA.z_1 stateB.z_1 stateC.z_1"),
        ("y ~ 0 + (z + w)/n", "z_1 w_1 z.w.n_1"),
        ("y ~ 0 + I(z > 0) + I(z <= -1) + I(state == 'B')", "zGT0_1 zLEM1_1 stateEQB_1"),
        ("y ~ 0 + log10(w) + log1p(n)", "log10w_1 log1pn_1"),
        ("y ~ 0 + fourier(x, 12, 1)", "fourier_x_12_sin1_1 fourier_x_12_cos1_1"),
        ("y ~ 0 + x + x:state", "x_1 x.stateB_1 x.stateC_1"),
        ("y ~ 0 + x, ~ 0 + same(x) + x:state", "cp_1 x_1 x.stateB_2 x.stateC_2"),
        ("y ~ 0 + `dose (mg/l)` + größe + `a$'b`", "dosemgDl_1 größe_1 a_b_1"),
        ("y ~ 0 + T + lambda + cp_1 + pi", "T_1 lambda_1 cp_1_1 pi_1"),
        ("y ~ 0 + sigma + cp, ~ 0 + sigma", "cp_1 mu_sigma_1 mu_cp_1 sigma_2"),
    ],
)
def test_parameter_names(build, model, expected):
    column_names = ["dose (mg/l)", "größe", "a$'b", "T", "lambda", "cp_1", "pi", "sigma", "cp"]
    columns = dict(zip(column_names, np.random.default_rng(1).normal(size=(9, 240)), strict=True))
    assert list(build(model, columns).model.parameter) == [*expected.split(), "sigma_1"]


def test_group_blocks(build):
    model = build("y ~ x, ~ same(x) + (x + z | id) + sigma(1 + (z || site))").model
    deviations = ("Intercept_2_id", "x_2_id", "z_2_id")
    sds = tuple(f"{name}_sd" for name in deviations)
    assert model.blocks[0] == GroupBlock("mu", "id", deviations, sds, "cor_2_id")
    assert [len(block.sds) for block in model.blocks] == [3, 1, 1]
    assert model.parameter["cor_2_id"].labels == ("Intercept,x", "Intercept,z", "x,z")
    populations = [model.parameter[name].population_parameter for name in deviations]
    assert populations == ["Intercept_2", "x_1", "z_2"]


def test_links_lags_and_sigma_floor(build):
    plain = build("y ~ 1 + ma(1) + ar(2, series = id)", family="student").model
    assert list(plain.links) == ["mu", "sigma", "nu", "ar1", "ar2", "ma1"]
    assert (set(plain.links.values()), plain.response.sigma_floor) == ({"identity"}, 0)
    assert plain.arma == Arma(2, 1, 0.1, "id")
    modeled = build("y ~ sigma(1) + ar(0)", {"y": np.tile([0, 0.5, 2, np.nan], 60)}).model
    assert (modeled.links["sigma"], modeled.arma) == ("log", None)
    assert modeled.response.sigma_floor == pytest.approx(0.5 / 12**0.5)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("y ~ ok + state, ~ 0 + I(x^2)", "x"),
        ("y ~ z + (1|n) + offset(w), ~ factor(count) + offset(w)", "z"),
        ("y ~ 1, ~ 0 + sigma(w)", "w"),
        ("y ~ x + z", None),
        ("y ~ 1", None),
    ],
)
def test_x_inference(build, model, expected):
    assert build(model, par_x=None).par_x == expected


def test_transformed_x_gives_x_terms(build, frame):
    model = build("y ~ log(w) + I(log(w)^2) + w, ~ 0 + log(w):z", par_x="log(w)").model
    powers = {term.parameter: term.power for term in model.terms if term.power}
    assert powers == {"logw_1": 1, "logwE2_1": 2, "logw.z_2": 1}
    np.testing.assert_allclose(model.rows.x, np.log(frame.w))


def test_fourier_names_skip_sine_at_nyquist_frequency(build):
    model = build("y ~ 0 + fourier(t, 4, K = 2)", {"t": np.arange(240)}).model
    suffixes = [name.removeprefix("fourier_t_4_") for name in model.parameter]
    assert suffixes == ["sin1_1", "cos1_1", "cos2_1", "sigma_1"]


def test_series_accepts_quoted_column(build):
    assert build('y ~ ar(1, series = "id")').model.arma.series_col == "id"


@pytest.mark.parametrize(
    ("offsets", "expected"),
    [
        (["offset(w)"] * 3, [("w", 1, 3)]),
        (["offset(w)", "offset(0)", "offset(w)"], [("w", 1, 1), ("w", 3, 3)]),
        (["offset(0)", "offset(z) + offset(w)", "offset(w) + offset(z)"], [("z + w", 2, 3)]),
        (["offset(w)", "offset(z)", "offset(z)"], [("w", 1, 1), ("z", 2, 3)]),
        (["offset(0)"] * 3, []),
    ],
)
def test_equal_adjacent_offsets_are_merged(build, frame, offsets, expected):
    model = build("y ~ " + ", ~ ".join(offsets)).model
    assert len(model.offsets) == len(expected)
    for offset, (expression, *segments) in zip(model.offsets, expected, strict=True):
        assert [offset.first_segment, offset.last_segment] == segments
        np.testing.assert_allclose(model.rows.columns[offset.column], frame.eval(expression))


@pytest.mark.parametrize(
    ("term", "expected_names"),
    [
        ("(1 + x | id)", ["x_1_id"]),
        ("(1 + x + w + z || id)", ["x_1_id", "w_1_id"]),
        ("(x * w || id)", ["x_1_id", "w_1_id", "x.w_1_id"]),
        ("(1 + z + ok | id)", []),
        ("(0 + x | id)", []),
    ],
)
def test_group_intercept_is_centered_where_range_excludes_zero(build, frame, term, expected_names):
    shifts = collect_shifts(build(f"y ~ 1 + {term}", {"x": frame.x + 2000}).model)
    weights = {"x_1_id": 2001, "w_1_id": frame.w.mean(), "x.w_1_id": 2001 * frame.w.mean()}
    expected = {name: weights[name] for name in expected_names}
    assert shifts.get("Intercept_1_id", {}) == pytest.approx(expected)


def test_group_slopes_of_later_segments_and_of_format_1_are_not_shifted(build):
    assert collect_shifts(build("y ~ 1, ~ (1 + x | id)").model) == {}
    assert collect_shifts(build("y ~ (1 + x | id)", saved_format=1).model) == {}


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("y ~ x, ~ z", {"par_x": None}, "any of x, z"),
        ("y ~ 1, ~ 1", {"par_x": None}, "par_x=. The candidates are x, z, w"),
        ("y ~ 1, ~ 1", {"par_x": "y"}, "cannot be the response"),
        ("y ~ 1, ~ 1", {"par_x": "state"}, "holds text"),
        ("y ~ State", {}, "Did you mean 'state'"),
        ("y ~ sqr(w)", {}, "Did you mean 'sqrt'"),
        ("y ~ 1", {"family": "gausian"}, "Did you mean 'gaussian'"),
        ("y ~ 1", {"link": "logit"}, "choices are identity, log"),
        ("y ~ ar(1)", {"link": "log"}, "default link"),
        ("y ~ 1, 1 + (1|id) ~ 0 + x", {}, r"Write '~ cp\(\(1\|id\)\) \+ 0 \+ x'"),
        ("y ~ 1, y ~ x", {}, "Write '~ x'"),
        ("log(y) ~ 1", {}, "family='lognormal'"),
        ("sqrt(y) ~ 1", {}, "name of one column"),
        ("cbind(count, n - count) ~ 1", {}, r"successes \| trials\(n\)"),
        ("cbind(y, z) ~ z", {}, "response cannot also be a predictor"),
        ("y | weights(w, scale = 2) ~ 1", {}, "TRUE or FALSE"),
        ("y | se(w, scale = TRUE) ~ 1", {}, "no argument 'scale'"),
        ("y ~ x/2", {}, r"Write I\(x/2\)"),
        ("y ~ (z > 0)", {}, r"I\(z > 0\)"),
        ("y ~ log('w')", {}, "backticks"),
        ("y ~ x^2", {}, r"Write I\(x\^2\)"),
        ("y ~ 2 * x", {}, "use I"),
        ("y ~ x - z", {}, "not there"),
        ("y ~ 0 + 1", {}, "both 0 and 1"),
        ("y ~ x + log(y)", {}, "response cannot also be a predictor"),
        ("y ~ 0 + mu(x)", {}, "go inside it"),
        ("y ~ cp(1)", {}, "first segment has no change point"),
        ("y ~ (1|id:site)", {}, "one grouping column"),
        ("y ~ (1|id) + (z||id)", {}, "both be named 'Intercept_1_id_sd'"),
        ("y ~ (id|id)", {}, "its own groups"),
        ("y ~ (z|id), ~ same((z||id))", {}, "as it was written"),
        ("y ~ x:state, ~ same(state:x)", {}, "does not list the term state:x"),
        ("y ~ 0 + state, ~ 0 + x", {}, r"same\(state\)"),
        ("y ~ offset(w), ~ 1", {}, r"or offset\(0\)"),
        ("y ~ state:site", {}, "collinear"),
        ("y ~ z + scale(z)", {}, "scalez_1 is collinear"),
        ("y ~ ok + I(ok^2)", {}, "collinear"),
        ("y ~ I(2 * pi)", {}, "in every row"),
        ("y ~ log(z)", {}, r"log\(z\) is not a finite number: row \d"),
        ("y ~ log(poly(z, 2))", {}, "one number per row"),
        ("y ~ poly(ok, 2)", {}, "distinct values"),
        ("y ~ bs(z, df = 2)", {}, "from 3"),
        ("y ~ ns(z, knots = 50)", {}, "strictly between"),
        ("y ~ ar(1)", {"par_x": "n"}, "series = id"),
    ],
)
def test_invalid_formula_message(build, model, options, message):
    with pytest.raises(McpError, match=message):
        build(model, **options)
