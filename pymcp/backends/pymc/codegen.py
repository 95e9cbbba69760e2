"""The PyMC script of a model. Running its definitions is the only way that a model is built."""

import ast
import textwrap
from collections.abc import Collection
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numpy as np

from pymcp.backends.codegen.context import CodeContext
from pymcp.backends.codegen.locations import LocationRenderer
from pymcp.backends.codegen.predictors import PredictorRenderer
from pymcp.backends.pymc import likelihood_codegen
from pymcp.backends.pymc.group_codegen import generate_group_priors
from pymcp.backends.pymc.ordering import plan_ordering
from pymcp.backends.pymc.prior_codegen import generate_scalar_priors, is_free
from pymcp.backends.pymc.syntax import PYMC, get_group_dim
from pymcp.model.parameters import GroupBlock
from pymcp.model.spec import Model

if TYPE_CHECKING:
    import pymc as pm

HEADER = '''"""A regression with change points, as a PyMC model.

`build_model` takes a dict of arrays; the fitted data are at the end of this file. Factors are
coded as columns, groups as indices into `coords`, and dates as days since the first.
"""
'''
FOOTER = """
model = build_model(data, coords)

if __name__ == "__main__":
    with model:{comment}
        idata = pm.sample({step})
"""
STEP_COMMENT = """
        # A jump has no gradient, so NUTS cannot move its change point. With pymcp
        # installed, step=pymcp.pymc_step(model) mixes faster than this."""
VALUES_PER_LINE = 8


def generate_code(model: Model) -> str:
    """Return a script that contains its own data and does not import pymcp."""
    script = PymcScript(model)
    parts = [HEADER, script.definitions, ""]
    parts += [_render_dict("coords", script.coords), _render_dict("data", script.data)]
    terms = [term for point in model.change_points for term in point.terms]
    names = [t.parameter for t in terms if t.group_col or is_free(model.parameter[t.parameter])]
    variables = ", ".join(f"model[{name!r}]" for name in names)
    step = f"step=pm.Slice([{variables}])" if names else ""
    return "\n".join(parts) + FOOTER.format(comment=STEP_COMMENT if names else "", step=step)


def build_model(model: Model) -> pm.Model:
    return PymcScript(model).build_model()


class PymcScript:
    """The source of `build_model` with its helpers, and the arguments to call it with."""

    def __init__(self, model: Model, centered_blocks: Collection[GroupBlock] = ()) -> None:
        """NUTS moves the deviations of `centered_blocks` as they are, and others in units of SD."""
        self.context = context = CodeContext(model, PYMC)
        locations, row_arrays = LocationRenderer(context), context.build_row_arrays()
        self.coords = _build_coords(context)
        self.data = context.build_series_arrays() | row_arrays | locations.arrays
        if likelihood_codegen.is_censored(context):
            self.data["cens"] = context.rows.additions["cens"]
        lines = [
            *(f"{name} = pm.Data({name!r}, data[{name!r}], dims='row')" for name in row_arrays),
            *(f"{name} = data[{name!r}]" for name in locations.arrays),
            "\n# Priors",
            *generate_scalar_priors(context, plan_ordering(locations)),
            *generate_group_priors(context, locations, centered_blocks),
            "\n# Linear predictors, on their link scales",
            *likelihood_codegen.generate_predictors(context, PredictorRenderer(context, locations)),
            "\n# Likelihood",
        ]
        for response in context.responses:
            lines += likelihood_codegen.generate_likelihood(context, response)
        self.definitions = _prepend_helpers(
            "def build_model(data, coords):\n    with pm.Model(coords=coords) as model:\n"
            + textwrap.indent("\n".join(lines).strip(), " " * 8)
            + "\n    return model\n"
        )

    def build_model(self) -> pm.Model:
        namespace: dict[str, Any] = {"__name__": "pymc_code"}
        exec(compile(self.definitions, "<pymc_code>", "exec"), namespace)
        return namespace["build_model"](self.data, self.coords)


def _build_coords(context: CodeContext) -> dict[str, Any]:
    coords: dict[str, Any] = {"row": context.row_indices}
    for response in context.responses:
        if likelihood_codegen.has_own_rows(context, response):
            coords[response.get_identifier("observed_row")] = coords["row"][response.is_observed]
    for group_col, levels in context.model.levels.items():
        coords[get_group_dim(context, group_col)] = list(levels)
    for parameter in context.model.parameters:
        if parameter.role == "correlation" and parameter.labels is not None:
            dim = context.identifiers.get_parameter(parameter.name, "pair")
            coords[dim] = list(parameter.labels)
    return coords


@cache
def _read_helpers() -> list[tuple[set[str], str]]:
    """Return each statement of runtime_helpers.py, with the names that it binds."""
    text = files(__package__).joinpath("runtime_helpers.py").read_text(encoding="utf-8")
    helpers = []
    for node in ast.parse(text).body:
        source = ast.get_source_segment(text, node)
        if isinstance(node, ast.Import | ast.ImportFrom):
            helpers.append(({alias.asname or alias.name for alias in node.names}, f"{source}\n"))
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            helpers.append(({node.name}, f"\n\n{source}\n"))
    return helpers


def _prepend_helpers(function_source: str) -> str:
    text, required_names = f"\n\n{function_source}", {"np"} | _collect_names(function_source)
    for names, source in reversed(_read_helpers()):
        if names & required_names:
            text, required_names = source + text, required_names | _collect_names(source)
    return text


def _collect_names(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def _render_dict(name: str, values: dict[str, Any]) -> str:
    lines = [f"{name} = {{"]
    for key, value in values.items():
        if not isinstance(value, np.ndarray):
            lines.append(f"    {key!r}: {value!r},")
        elif value.dtype.kind == "i" and np.array_equal(value, np.arange(len(value))):
            lines.append(f"    {key!r}: np.arange({len(value)}),")
        else:
            numbers = [repr(number).replace("nan", "np.nan") for number in value.ravel().tolist()]
            lines.append(f"    {key!r}: np.array([")
            for start in range(0, len(numbers), VALUES_PER_LINE):
                lines.append(f"        {', '.join(numbers[start : start + VALUES_PER_LINE])},")
            lines.append("    ])," if value.ndim == 1 else f"    ]).reshape{value.shape},")
    return "\n".join([*lines, "}"])
