"""The package's public surface."""

import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from threshold_data import THRESHOLD_MODEL, make_threshold_data

import pymcp
from pymcp.families.registry import FAMILIES
from pymcp.typing import FamilyName


def test_import_loads_no_heavy_library():
    heavy = {"pymc", "numba", "matplotlib", "xarray", "arviz_stats", "joblib", "scipy.stats"}
    script = f"import sys, pymcp; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_cached_fit_imports_neither_a_compiler_nor_an_unused_sampler():
    unused = {"matplotlib", "numba.np.arraymath", "pymcp.backends.native.sampling"}
    script = f"""
import sys, numpy as np, pymcp
x, groups = np.tile(np.arange(20.0), 4), np.repeat(list("ABCD"), 20)
data = dict(x=x, id=groups, y=np.random.default_rng(1).normal(5 * (x > 9)))
pymcp.mcp("y ~ 1 + (1|id), ~ 1", data, par_x="x", seed=1, quiet=True)
print(sorted({unused} & sys.modules.keys()))
"""
    command = [sys.executable, "-c", script]
    subprocess.run(command, check=True, capture_output=True)  # fills the cache
    assert subprocess.check_output(command, text=True).strip() == "[]"


def list_public_attributes():
    fit = pymcp.mcp(THRESHOLD_MODEL, make_threshold_data(), sample=False)
    return [name for name in dir(fit) if not name.startswith("_")]


def test_reference_page_has_every_public_name():
    page = (Path(__file__).parents[1] / "docs" / "reference.md").read_text(encoding="utf-8")
    names = [f"pymcp.{name}" for name in pymcp.__all__]
    names += [f"fit.{name}" for name in list_public_attributes()]
    assert [name for name in names if not re.search(rf"`{name}\b", page)] == []


def test_public_functions_document_their_parameters():
    members = [getattr(pymcp, name) for name in pymcp.__all__]
    members += [getattr(pymcp.Fit, name) for name in list_public_attributes()]
    missing = [
        (function.__name__, name)
        for function in filter(inspect.isfunction, members)
        for name in ("Example", *inspect.signature(function).parameters)
        if name not in ("self", "state", "fit")
        and not re.search(rf"\b{name}[:,]", function.__doc__)
    ]
    assert missing == []


def test_family_literal_matches_registry():
    assert set(get_args(FamilyName)) == set(FAMILIES)


@pytest.mark.parametrize(
    ("model", "prior"), [("y ~ (1", None), ("y ~ z", None), (THRESHOLD_MODEL, {"x_2": "d("})]
)
def test_errors_pickle_with_their_causes(model, prior):
    with pytest.raises(pymcp.McpError) as caught:
        pymcp.mcp(model, make_threshold_data(), prior)
    for error in filter(None, (caught.value, caught.value.__cause__, caught.value.__context__)):
        assert str(pickle.loads(pickle.dumps(error))) == str(error)
