"""Select the change-point variable, x, and reject an inference that could be silently wrong."""

import re
from dataclasses import dataclass, replace

import numpy as np

from pymcp.compiler.checks import check_magnitude
from pymcp.data import frames, text
from pymcp.data.digit_dates import find_digit_format
from pymcp.data.time_axis import AXIS_TRANSFORMS, Axis
from pymcp.data.variables import VariableEvaluator
from pymcp.errors import McpError, format_list, prefix_errors
from pymcp.formula.model_formula import ModelFormula
from pymcp.syntax.ast import Binary, Call, Name, Node, Number, Span, is_call
from pymcp.typing import FloatArray

_TRANSFORMED_COLUMN = re.compile(rf" *({'|'.join(AXIS_TRANSFORMS)}) *\( *(`?)(.+?)\2 *\) *")
_CONCAVE_FUNCTIONS = (*AXIS_TRANSFORMS, "log1p")


@dataclass(frozen=True, eq=False)
class XVariable:
    """The change-point variable: a column, with the transform of `axis` applied."""

    column: str
    axis: Axis
    values: FloatArray

    @property
    def text(self) -> str:
        """The value of `par_x` that selects it."""
        return self.axis.format_name(self.column)

    @property
    def node(self) -> Node:
        """The variable as it stands in a formula."""
        span = Span(self.text, 0, len(self.text))
        name = Name(span, self.column)
        return Call(span, self.axis.transform, (name,)) if self.axis.transform else name


def select_x(
    formula: ModelFormula, evaluator: VariableEvaluator, par_x: object
) -> XVariable | None:
    """Return the variable that `par_x` names, or else infer it. One segment may have none."""
    is_loading = evaluator.coding.saved_format is not None
    if par_x is None and not is_loading:
        par_x = _infer_x(formula, evaluator)
    if par_x is None:
        return None
    if not isinstance(par_x, str):
        raise McpError(f"par_x must be the name of a column, such as 'time', not {par_x!r}.")
    column, transform = split_transform(par_x, list(evaluator.frame.columns))
    if column in formula.responses:
        raise McpError(f"par_x cannot be the response, '{column}'.")
    with prefix_errors("par_x"):
        evaluator.get_series(column)
    series = evaluator.parse_text(column, allow_digit_dates=True)
    x, axis = evaluator.read_numbers(column), evaluator.get_axis(column)
    if series.dtype.kind == "b":
        raise McpError(f"par_x must hold numbers or dates, but '{column}' is boolean.")
    if x.min() == x.max():
        raise McpError(
            f"Column '{column}' is constant: row {series.index[0]} and all others have "
            f"{series.iloc[0]}. Change points and slopes require an x that varies; see par_x."
        )
    if axis.kind == "number" and not is_loading:
        _check_not_date_digits(column, x)
    if transform:
        if axis.kind != "number":
            raise McpError(f"par_x={par_x!r} requires numbers, but '{column}' holds {axis.kind}s.")
        with np.errstate(all="ignore"):
            x = AXIS_TRANSFORMS[transform][0](x)
        problem = f"par_x={par_x!r} is not a finite number"
        remedy = f"Drop such rows, add a constant to '{column}', or use sqrt() if they are zero."
        frames.raise_for_invalid_rows(~np.isfinite(x), series, problem, remedy)
    check_magnitude(column, float(x.max()) - float(x.min()))
    return XVariable(column, replace(axis, transform=transform), x)


def split_transform(par_x: str, columns: list[str]) -> tuple[str, str | None]:
    """Split "log(dose)" into its column and its function, unless a column has that very name."""
    match = None if par_x in columns else _TRANSFORMED_COLUMN.fullmatch(par_x)
    return (match[3], match[1]) if match else (par_x, None)


def _check_not_date_digits(column: str, x: FloatArray) -> None:
    if date_format := find_digit_format(x):
        texts = f"data[{column!r}].astype(int).astype(str)"
        if date_format == "%G%V":  # a week needs a weekday to be a date
            texts, date_format = f"{texts} + '1'", "%G%V%u"
        elif date_format.endswith("%Y"):  # an integer has no leading zero
            texts += ".str.zfill(8)"
        raise McpError(
            f"Column '{column}' holds dates written as integers, such as {x[0]:.0f}, whose "
            f"differences are not elapsed times. Convert it with pandas.to_datetime({texts}, "
            f"format={date_format!r}). If they are plain numbers, subtract a constant from them."
        )


def _infer_x(formula: ModelFormula, evaluator: VariableEvaluator) -> str | None:
    offsets = (node for predictor in formula.predictors for node in predictor.offsets)
    excluded = {*formula.group_cols, formula.series}
    excluded |= {c for v in (*offsets, *formula.cp_variables) for c in evaluator.find_columns(v)}
    columns = dict.fromkeys(
        column
        for variable in formula.variables
        if not is_call(variable, "factor")
        for column in evaluator.find_columns(variable)
        if column not in excluded
    )
    candidates = [column for column in columns if _has_several_values(evaluator, column)]
    has_change_points = len(formula.segments) > 1
    if has_change_points or formula.has_lags:
        numerals = [c for c in columns if text.is_numeral_column(evaluator.get_series(c))]
        if numerals and (candidates or len(numerals) > 1 or not has_change_points):
            raise McpError(
                f"Cannot infer x: column '{numerals[0]}' is text that holds numerals, so it may "
                f"be a factor or x. Name x with par_x=, or write factor({numerals[0]})."
            )
        candidates += numerals
    if len(candidates) == 1:
        evaluator.parse_text(candidates[0], allow_digit_dates=True)
        _check_lag_order(formula, evaluator, candidates[0])
        _check_joined_transforms(formula, candidates[0])
        return candidates[0]
    if not has_change_points:
        return None
    if candidates:
        raise McpError(
            f"Cannot infer x: the change points could lie along any of {format_list(candidates)}. "
            f"Name one, as in par_x={candidates[0]!r}."
        )
    for variable in formula.variables:  # text such as "1,5" is the likelier cause
        if evaluator.is_factor(variable):
            evaluator.read_factor(variable)
    others = [
        name
        for name, series in evaluator.frame.items()
        if name not in (*formula.responses, *excluded) and not frames.is_factor_column(series)
    ]
    raise McpError(
        "Cannot infer x: the formulas have no numeric or date predictor with more than two values "
        "(it is absent, binary or constant). Name the column with par_x=."
        + (f" The candidates are {format_list(others)}." if others else "")
    )


def _has_several_values(evaluator: VariableEvaluator, column: str) -> bool:
    """Return whether `column` holds more than two distinct numbers or dates."""
    if frames.is_factor_column(evaluator.get_series(column)):
        return False
    values = evaluator.read_numbers(column)
    return bool(((values > values.min()) & (values < values.max())).any())


def _check_lag_order(formula: ModelFormula, evaluator: VariableEvaluator, column: str) -> None:
    """Lags follow x, so in `y ~ temperature + ar(1)` they would follow the temperature."""
    if not formula.has_lags:
        return
    series = evaluator.read_codes(formula.series)[0] if formula.series else np.zeros(len(evaluator))
    order = np.argsort(series, kind="stable")
    series, steps = series[order], np.diff(evaluator.read_numbers(column)[order])
    is_within = series[1:] == series[:-1]
    if np.isin(series[1:][is_within & (steps > 0)], series[1:][is_within & (steps < 0)]).any():
        scope = f"within each series of '{formula.series}'" if formula.series else "in the data"
        raise McpError(
            f"Cannot infer x: ar() and ma() follow x, but the only candidate, '{column}', is not "
            f"monotone in row order {scope}. Name the column that holds the time with par_x=. "
            "For several series, also name their column, as in ar(1, series = id)."
        )


def _check_joined_transforms(formula: ModelFormula, column: str) -> None:
    """`0 + log(dose)` is a joined slope only along log(dose). Along dose, the curve would jump."""

    def find_wrapper(variables: list[Node]) -> Node | None:
        """Return a transform of the column, if `variables` use the column only within such."""
        wrappers = [w for variable in variables for w in _find_wrappers(variable, column)]
        return wrappers[0] if wrappers and all(wrappers) else None

    joined = [p for s in formula.segments[1:] for p in s.predictors.values() if p.is_joined]
    scopes = [list(predictor.variables) for predictor in joined]
    for variables in [*scopes, formula.variables] if joined else []:
        if wrapper := find_wrapper(variables):
            raise McpError(
                f"Cannot infer x: '{column}' appears only inside {wrapper.source} beside a joined "
                f"change point, so the curve would jump there. For lines that join on that scale, "
                f"{_format_joining_advice(wrapper, column)}. For the jump, use par_x={column!r}."
            )


def _format_joining_advice(wrapper: Node, column: str) -> str:
    match wrapper:
        case Call(function=function, arguments=(Name(),)) if function in AXIS_TRANSFORMS:
            return f"use par_x='{function}({column})'"
        case Binary(operator="^", left=Name(), right=Number(value=0.5)):
            return f"write the term as sqrt({column}) and use par_x='sqrt({column})'"
    return f"add {wrapper.source} to the data as a column, and use that as x"


def _find_wrappers(node: Node, column: str, wrapper: Node | None = None) -> list[Node | None]:
    """Return the enclosing logarithm, root or reciprocal, or None, for each use of `column`."""
    match node:
        case Name():
            return [wrapper] if node.name == column else []
        case Binary(operator="/"):
            return _find_wrappers(node.left, column, wrapper) + _find_wrappers(
                node.right, column, node
            )
        case Binary(operator="^") if not (
            isinstance(node.right, Number) and node.right.value.is_integer()
        ):
            return _find_wrappers(node.left, column, node) + _find_wrappers(
                node.right, column, wrapper
            )
        case Call() if node.function in _CONCAVE_FUNCTIONS:
            wrapper = node
    return [w for child in node.children for w in _find_wrappers(child, column, wrapper)]
