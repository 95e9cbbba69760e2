"""Read and validate responses and their additions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pymcp.data.frames import is_factor_column, raise_for_invalid_rows, read_numbers
from pymcp.data.levels import format_level, read_levels
from pymcp.data.time_axis import Axis, get_time_kind
from pymcp.data.variables import VariableEvaluator
from pymcp.errors import McpError
from pymcp.families.additions import ADDITIONS, RIGHT_CENSORED
from pymcp.families.base import Family
from pymcp.families.support import Support
from pymcp.typing import FloatArray

_FREQUENCY_MEAN_RANGE = (0.5, 2.0)  # within it, fractional weights keep the sample size


def read_response(
    evaluator: VariableEvaluator, column: str, family: Family, additions: Mapping[str, FloatArray]
) -> FloatArray:
    """Return the response, with NaN where it is missing."""
    y = _read_plain_numbers(evaluator, column, allow_missing=True)
    support, series = family.support, evaluator.get_series(column)
    subject = f"The response '{column}'"
    is_invalid = support.excludes(y) | (support.is_discrete & (y > np.floor(y)))
    if is_invalid.any():
        requirement, remedy = _describe_support(support)
        problem = f"{subject} must be {requirement} for the {family.name} family"
        raise_for_invalid_rows(is_invalid, series, problem, remedy)
    if "trials" in additions:
        problem, remedy = f"{subject} exceeds its trials", "Trials count successes and failures."
        raise_for_invalid_rows(y > additions["trials"], series, problem, remedy)
    if "cens" in additions:
        raise_for_invalid_rows(
            (additions["cens"] == RIGHT_CENSORED) & (y >= additions.get("trials", support.upper)),
            series,
            f"{subject} is right-censored at its largest possible value",
            "Right-censoring at y means Y > y; for Y >= y, record y - 1.",
        )
    return y


def _describe_support(support: Support) -> tuple[str, str]:
    """Return the requirement on a response, to follow "must be", and a remedy."""
    lower, upper = f"{support.lower:g}", f"{support.upper:g}"
    if support.is_discrete and support.upper < np.inf:
        return f"{lower} or {upper}", "For counts, use family='binomial' and 'y | trials(n)'."
    if support.is_discrete:
        remedy = "Use NaN for a missing count, and a continuous family for rates or fractions."
        return "non-negative integers", remedy
    if support.upper < np.inf:
        remedy = "Divide percentages by 100. For counts out of a total, use family='binomial'."
        return f"strictly between {lower} and {upper}", remedy
    remedy = "For a value below a detection limit, record the limit and use cens()."
    return "positive" if support.lower == 0 else f"greater than {lower}", remedy


def read_addition(evaluator: VariableEvaluator, name: str, column: str) -> FloatArray:
    addition, series = ADDITIONS[name], evaluator.get_series(column)
    if addition.labels and pd.api.types.infer_dtype(series) == "boolean":
        raise McpError(
            f"The column '{column}' in {name}() is boolean, which does not say on which side a "
            f"row is censored. It must be {addition.requirement}, as from "
            f"numpy.where(data[{column!r}], 'left', 'none') for values below a detection limit."
        )
    if addition.labels and is_factor_column(series):
        values = _read_labels(series, addition.labels)
    else:
        values = _read_plain_numbers(evaluator, column)
    problem = f"The column '{column}' in {name}() must be {addition.requirement}"
    remedy = "Drop such rows or correct them."
    raise_for_invalid_rows(~addition.is_valid(values), series, problem, remedy)
    return values


def _read_labels(series: pd.Series, numbers: Mapping[str, float]) -> FloatArray:
    """Return the number that each label stands for, or NaN if it is unknown."""
    codes, levels = read_levels(series)
    numerals = {f"{number:g}": number for number in numbers.values()}
    lookup = {**numbers, **numerals}
    labels = (format_level(level).strip().casefold() for level in levels)
    return np.array([lookup.get(label, np.nan) for label in labels])[codes]


def compute_weight_scale(
    weights: FloatArray, column: str, scale: bool | None, family: Family
) -> float:
    """Return the divisor of the weights. Without `scale`, their meaning must be clear."""
    mean, (lower, upper) = float(weights.mean()), _FREQUENCY_MEAN_RANGE
    if scale is None and not lower <= mean <= upper and (weights != np.rint(weights)).any():
        scope = "" if "precision" in family.additions else " (gaussian and student families only)"
        raise McpError(
            f"weights({column}) is ambiguous: the weights are fractional with mean {mean:.3g}, so "
            f"{len(weights):,} rows would count as {weights.sum():.3g} observations. For inverse "
            f"variances, write precision({column}), or se(s) with known standard errors{scope}. "
            f"For relative weights, write weights({column}, scale = TRUE), which divides by their "
            f"mean. To use them as they are, write weights({column}, scale = FALSE)."
        )
    return mean if scale else 1.0


def _read_plain_numbers(
    evaluator: VariableEvaluator, column: str, allow_missing: bool = False
) -> FloatArray:
    series = evaluator.parse_text(column)
    if get_time_kind(series) != "number":
        raise McpError(
            f"Column '{column}' holds dates or durations, which only predictors may. Convert it "
            "to numbers, as by dividing a duration by pandas.Timedelta(days=1)."
        )
    return read_numbers(series, Axis(), allow_missing=allow_missing)
