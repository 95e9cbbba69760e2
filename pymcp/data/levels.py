"""The levels of factors and grouping columns."""

import enum
import re
import unicodedata
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from pymcp.data.frames import is_text_column, raise_for_invalid_rows, raise_for_missing_rows
from pymcp.errors import McpError
from pymcp.typing import IntArray

# "None" is a common treatment and "Na" is sodium, so neither counts.
_MISSING_MARKER = re.compile(
    r"NA|na|(?i:#?n/a|n\.a\.?|<na>|nan|nat|null|missing|\(blank\)"
    r"|#(div/0!|value!|ref!|num!|name\?))"
    r"|[-\u2010-\u2015\u2212]+|\?+|\.+|_+"
)


def read_levels(column: pd.Series) -> tuple[IntArray, list[Any]]:
    """Return each row's index into the levels in use, which are in declared order, else sorted."""
    codes, uniques = factorize_column(column, sort=True)
    raise_for_missing_rows(codes < 0, column)
    levels, array = uniques.tolist(), np.asarray(uniques)
    if array.dtype == np.float32:  # so that 0.1 does not become 0.10000000149
        levels = [float(str(level)) for level in array]
    return codes.astype(np.int64, copy=False), levels


def factorize_column(column: pd.Series, sort: bool) -> tuple[Any, pd.Index]:
    try:
        return pd.factorize(column, sort=sort)
    except TypeError, NotImplementedError:
        raise McpError(
            f"Column '{column.name}' holds values that cannot be sorted into levels. "
            "Convert it with .astype(str)."
        ) from None


def format_level(level: Any) -> str:
    """Return a level's label. The number 3 has one label, whether it is an integer or a float."""
    if isinstance(level, enum.Enum):  # pandas often replaces a member by its value
        return format_level(level.value)
    if isinstance(level, float | np.floating) and level.is_integer():
        return str(int(level))
    if isinstance(level, pd.Timestamp):
        return str(level).removesuffix(" 00:00:00")
    return str(level)


def check_levels(
    column: pd.Series, codes: IntArray, labels: list[str], fitted_labels: Collection[str] = ()
) -> None:
    """Reject text levels that are blank, mark a missing value, or differ only in case or spacing.

    A declared categorical is taken as it is, and so is each of `fitted_labels`.
    """
    if column.dtype.kind != "O" and not is_text_column(column):
        return
    name, accepted = column.name, set(fitted_labels)
    if len(set(labels)) < len(labels):
        raise McpError(
            f"Column '{name}' has levels of different types with one label, such as 1 and '1'. "
            "Convert it with .astype(str)."
        )
    if not is_text_column(column):
        return
    alternative = "To keep the levels as they are, use .astype('category')."
    label_by_key = {_normalize_label(label): label for label in fitted_labels}
    is_sign = "+" in labels or "+" in accepted
    # The most frequent spelling comes first, so that the error shows a row with the stray one.
    for code in np.argsort(-np.bincount(codes[codes >= 0]), kind="stable").tolist():
        label = labels[code]
        if label in accepted:
            continue
        key = _normalize_label(label)
        if not key:
            raise_for_missing_rows(codes == code, column)
        if _MISSING_MARKER.fullmatch(label.strip()) and not (is_sign and label == "-"):
            problem = f"Column '{name}' has a level that marks a missing value"
            remedy = f"Correct or drop such rows. {alternative}"
            raise_for_invalid_rows(codes == code, column, problem, remedy)
        if (other := label_by_key.setdefault(key, label)) != label:
            problem = (
                f"Column '{name}' has the level {other!a} and a lookalike, {label!a}, that "
                "differs only in case, spacing or a final period"
            )
            remedy = f"Use one spelling, as with .str.strip().str.lower(). {alternative}"
            raise_for_invalid_rows(codes == code, column, problem, remedy)


def _normalize_label(label: str) -> str:
    """Return one key for labels that differ in case, spacing, a final period or invisibly."""
    key = "".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
    return key if key.isprintable() else "".join(filter(str.isprintable, key))
