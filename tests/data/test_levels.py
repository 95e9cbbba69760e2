"""The levels of factors and grouping columns."""

import numpy as np
import pandas as pd
import pytest

from pymcp.errors import McpError


def test_levels_follow_declared_order(build, frame):
    compiled = build("y ~ state", {"state": pd.Categorical(frame.state, list("CAB"))})
    assert list(compiled.model.parameter)[1:3] == ["stateA_1", "stateB_1"]
    assert compiled.factor_levels == {"state": ("C", "A", "B")}


def test_labels_keep_special_characters(build):
    levels = ['a"b', "c $d$", "e]f", "Åsa", "李"]
    model = build("y ~ g + (1|h)", {"g": levels * 48, "h": np.repeat(levels, 48)}).model
    assert list(model.parameter)[1:5] == ["gc_d__1", "ge_f_1", "gÅsa_1", "g李_1"]
    assert model.levels["h"] == tuple(levels)


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_float32_levels_match_float64_levels(build, dtype):
    doses = pd.Series([0, 0.1, 0.2] * 80)
    compiled = build("y ~ (1|dose)", {"dose": doses.astype(dtype)})
    assert compiled.model.levels["dose"] == ("0", "0.1", "0.2")
    assert list(compiled.encode_data({"x": 1, "dose": [0.2, 0.1]}).groups["dose"]) == [2, 1]


@pytest.mark.parametrize(
    "model", ["y ~ arm", "y ~ factor(arm)", "y ~ (1|arm)", "y ~ 1, ~ cp(1 + arm) + 1"]
)
@pytest.mark.parametrize(
    "stray",
    [
        "Trt A",
        "trt a ",
        "trta",
        "trt a.",
        "trt a\u200b",
        "\uff54rt a",
        "NA",
        "n/a",
        "Missing",
        "(blank)",
        "-",
        "?",
        "#N/A",
    ],
)
def test_stray_level_is_rejected(build, model, stray):
    arms = ["ctl", "trt a"] * 120
    arms[7] = stray
    with pytest.raises(McpError, match=r"'arm'.*row 7 has.*category"):
        build(model, {"arm": arms})


@pytest.mark.parametrize(
    "levels",
    [
        pd.Categorical(["AA", "Aa", "NA"]),
        pd.Series(["+", "-", "0"]),
        pd.Series(["K", "Na", "None"]),
    ],
)
def test_intended_levels_are_accepted(build, levels):
    compiled = build("y ~ (1|g)", {"g": pd.Series(levels).repeat(80).array})
    assert compiled.model.levels["g"] == tuple(levels)
    assert list(compiled.encode_data({"x": 1, "g": list(levels)}).groups["g"]) == [0, 1, 2]


def test_new_data_keep_fitted_levels(build):
    compiled = build("y | weights(w) ~ state + z + (1|id)")
    new = {"x": [1, 2, 3], "state": "C", "id": ["new", "b", "also new"]}
    rows = compiled.encode_data(new, optional=["z"])
    np.testing.assert_array_equal(rows.columns, [[0] * 3, [1] * 3, [np.nan] * 3])
    assert list(rows.groups["id"]) == [9, 1, 8]
    assert len(compiled.group_levels["id"]) == 8
    with pytest.raises(McpError, match="no column 'z'"):
        compiled.encode_data(new)
    with pytest.raises(McpError, match=r"row 1 has 'D'.*fitted levels are A, B, C"):
        compiled.encode_data(new | {"z": 0, "state": list("ADB")})


def test_misspelled_group_in_new_data_is_not_a_new_group(build):
    with pytest.raises(McpError, match="'b' and a lookalike, 'B'"):
        build("y ~ (1|id)").encode_data({"x": [1], "id": ["B"]})
