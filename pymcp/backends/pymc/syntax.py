"""The Python dialect, and the layout of its statements."""

from pymcp.backends.codegen.context import CodeContext, Dialect

PYMC = Dialect(
    forbidden_pattern=r"\W",
    first_index=0,
    power_operator=" ** ",
    function_prefix="pt.",
    function_names={
        "max": "pt.maximum",
        "min": "pt.minimum",
        "ilogit": "pt.sigmoid",
        "step": "unit_step",
    },
    row_subscript="",
    level_subscript="",
    cell_subscript="",
    cell_axis=", axis=0",
)
MAX_LINE_LENGTH = 92  # inside `build_model`
RESERVED_DIMS = frozenset({"chain", "draw", "row"})
# Of the variables and dimensions that each response can have.
RESPONSE_SUFFIXES = ("y", "y_missing", "observed_row", "missing_row")


def render_call(target: str, function: str, *arguments: str) -> list[str]:
    """Render a statement on one line if it fits, else with a line per argument."""
    head = f"{target} = {function}(" if target else f"{function}("
    if len(line := f"{head}{', '.join(arguments)})") <= MAX_LINE_LENGTH:
        return [line]
    return [head, *(f"    {argument}," for argument in arguments), ")"]


def get_group_dim(context: CodeContext, group_col: str | None) -> str:
    """Return a grouping column's own name, unless PyMC or xarray cannot use that as a dimension."""
    assert group_col is not None
    names = RESERVED_DIMS | context.model.parameter.keys() | context.build_row_arrays().keys()
    names |= {r.get_identifier(suffix) for r in context.responses for suffix in RESPONSE_SUFFIXES}
    is_generated = group_col.endswith(("_level", "_pair", "_shifted", "_share"))
    is_usable = group_col.isidentifier() and group_col not in names and not is_generated
    return group_col if is_usable else context.identifiers.get_group(group_col, "level")
