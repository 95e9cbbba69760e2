"""Several responses, and the queries and serialization of `CompiledModel`."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from pymcp.compiler.pipeline import compile_model
from pymcp.errors import McpError


def test_each_response_has_the_priors_of_its_own_model(build, frame):
    terms = "x + (1 + x | id) + ar(1), ~ cp(state) + 0 + x + sigma(1)"
    columns = {"area": (50 * frame.z).mask(frame.index < 30)}
    compiled = build(f"cbind(y, area) ~ {terms}", columns)
    for view in compiled.split_responses():
        response = view.model.response
        single = build(f"{response.name} ~ {terms}", columns)
        actual = {
            name.removeprefix(response.prefix): text.replace(response.prefix, "")
            for name, text in compiled.prior_strings.items()
            if compiled.model.parameter[name].response in (None, response.name)
        }
        assert actual == single.prior_strings
        assert response.sigma_floor == single.model.response.sigma_floor
        np.testing.assert_array_equal(view.model.rows.response, single.model.rows.response)


def test_y_alias_in_prior_refers_to_own_response(frame):
    prior = {"z_sigma_1": "max(y)", "w_sigma_1": "max(y)"}
    model = compile_model("cbind(z, w) ~ 1", frame[["z", "w"]], prior=prior).model
    assert [model.parameter[name].prior for name in prior] == [frame.z.max(), frame.w.max()]


def test_name_collision_between_responses_raises(build, frame):
    with pytest.raises(McpError, match="both be named 'y_sigma_Intercept_1'"):
        build("cbind(y, y_sigma) ~ sigma(1)", {"y_sigma": frame.z})


def test_term_queries(build):
    formula = "y ~ x + z:w + poly(x, 2):ok + weekday(day) + fourier(x, 12, 1) + (1|id)"
    compiled = build(formula, {"day": pd.date_range("2020-01-01", periods=240)})
    terms = [term for term in compiled.model.terms if term.dpar == "mu"]

    def select_labels(predicate):
        return {compiled.term_labels[term.parameter] for term in terms if predicate(term)}

    assert select_labels(compiled.is_seasonal) == {"weekday(day)", "fourier(x, 12, 1)"}
    assert select_labels(compiled.is_function_of_x) == {"poly(x, 2):ok", "fourier(x, 12, 1)"}
    assert select_labels(lambda term: term.group_col) == {"(1|id)"}
    assert compiled.find_used_columns(terms) == {"x", "z", "w", "ok", "day"}


def test_factor_levels_include_compared_columns_and_covariates_of_change_points(build):
    compiled = build("y ~ I(state == 'B') + I(z > 0) + (1|id), ~ cp(site)")
    assert compiled.factor_levels == {"site": tuple("pqrs"), "state": tuple("ABC")}


def test_pickling_and_recompilation_give_equal_models(build, frame):
    compiled = build(
        "cbind(y, n) ~ poly(z, 2) + ns(w, 2) + state, ~ cp(site + (1|id)) + 0 + log(x)",
        prior={"cp_1": "dnorm(3, 1)", "y_Intercept_1": 2},
        par_x="log(x)",
        min_segment=0.5,
    )
    compiled = compiled.with_wide_slopes(["n_logx_2"]).without_truncation()
    recompiled = compile_model(data=compiled.data, **json.loads(json.dumps(compiled.arguments)))
    for other in (recompiled, pickle.loads(pickle.dumps(compiled))):
        assert other.prior_summary_rows == compiled.prior_summary_rows
        for field in ("parameters", "constraints", "change_points", "responses"):
            assert getattr(other.model, field) == getattr(compiled.model, field)
        expected = np.array(compiled.model.rows.columns)[:, :3]
        np.testing.assert_allclose(other.encode_data(frame[:3]).columns, expected)
