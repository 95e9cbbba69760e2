"""Input past a limit raises an `McpError`, and input at the limit compiles."""

import numpy as np
import pytest

from pymcp.compiler.pipeline import compile_model
from pymcp.errors import McpError

pytestmark = pytest.mark.filterwarnings("error")

COLUMN_NAMES = [f"v{i}" for i in range(40)]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("y ~ " + "x + " * 10_000 + "x", "characters"),
        ("y ~ " + "abs(" * 3000 + "x" + ")" * 3000, "nested"),
        ("y ~ " + "-" * 15_000 + "x", "nested"),
        ("y ~ " + "x:" * 9000 + "x", "nested"),
        ("y ~ 1" + ", ~ 1" * 100, "100 segments"),
        ("y ~ ar(1000000000)", "0 to 50"),
        ("y ~ I(x^1000)", "1 to 20"),
        ("y ~ poly(z, 1000000)", "1 to 20"),
        ("y ~ bs(z, df = 1000000000)", "to 500"),
        ("y ~ " + " * ".join(COLUMN_NAMES), "500 terms"),
        (f"y ~ ({' + '.join(COLUMN_NAMES)})^20", "500 terms"),
        ("y ~ ar(50)" + ", ~ ar(50)" * 99, "2,000 coefficients"),
        ("y ~ factor(z)" + ", ~ same(factor(z))" * 50, "each use of same"),
        (f"cbind({', '.join(f'v{i}' for i in range(201))}) ~ 1", "200 response"),
        ("y ~ factor(x):factor(z):factor(w)", "2,000 coefficients"),
    ],
    ids=lambda value: value[:24],
)
def test_limit_message(build, model, message):
    with pytest.raises(McpError, match=message):
        build(model)


def test_overflowing_power_raises(build, frame):
    with pytest.raises(McpError, match="too large"):
        build("y ~ x + I(x^20)", {"x": frame.x * 1e30})


@pytest.mark.parametrize(
    "terms",
    ["factor(g)", "bs(g, 500)", "+".join(map("sin({}*g)".format, range(450)))],
    ids=["factor", "spline", "variables"],
)
def test_cell_limit(terms):
    rows = np.arange(250_000)
    with pytest.raises(McpError, match="cells"):
        compile_model(f"y ~ {terms}", {"y": rows, "g": rows % 1000})


def test_models_at_limits_compile(build):
    assert build("y ~ 1" + ", ~ x" * 99, min_segment=0.5).model.segment_count == 100
    assert build("y ~ " + "abs(" * 45 + "z" + ")" * 45).model.terms[1].column == 0
    assert build("y ~ I(" + " + ".join(["z"] * 4000) + ")").model.terms[1].column == 0
