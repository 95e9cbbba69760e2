"""Columns of text that stand for numbers or dates."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd

from pymcp.data.digit_dates import ISO_DIGIT_FORMAT, find_digit_format
from pymcp.data.frames import is_text_column, raise_for_invalid_rows
from pymcp.data.levels import factorize_column, format_level
from pymcp.data.text_dates import DATE_TEXT, DateOrder, parse_dates
from pymcp.errors import McpError, prefix_errors

_NUMERAL = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)", re.IGNORECASE | re.ASCII)
_INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_MISSING = re.compile(r"|#?n/a|na|<na>|nan|nat|null", re.IGNORECASE)  # as read_csv has it
_DIGITS = r"[<>(]?[-+]?[$€£]? ?[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+)?"
_FORMATTED_NUMBER = re.compile(rf"{_DIGITS}[ %€)-]{{0,3}}", re.IGNORECASE)
_AMOUNT = re.compile(rf"{_DIGITS}\D{{0,12}}", re.IGNORECASE)  # with any unit, as in "5 mg"
_PARTIAL_DATE = re.compile(
    r".*\d:\d\d.*|\d{4}[- ]?[wm]\d\d?|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(r?uary|ch|il|e|y|ust|t|t?ember|ober)?[\W_]{0,2}(19|20)?\d\d",
    re.IGNORECASE,
)
_MAX_CODE_COUNT = 12  # up to this many repeated integers are a factor's codes
_SAMPLE_SIZE = 500  # of distinct values, to classify a column


def parse_text(column: pd.Series) -> pd.Series:
    """Return a column of text as numbers or dates, and any other column unchanged."""
    return parse_ordered_text(column, None)[0]


def parse_ordered_text(
    column: pd.Series, fitted_order: DateOrder | None, allow_digit_dates: bool = False
) -> tuple[pd.Series, DateOrder | None]:
    """As `parse_text`, and also return the order of the fields of dates if it was inferred.

    Args:
        fitted_order: The order to use where these dates allow several.
        allow_digit_dates: Whether "20200131" is a date.
    """
    if not is_text_column(column):
        return column, None
    codes, uniques = pd.factorize(column if column.dtype != object else column.map(str, "ignore"))
    texts = pd.Series([_normalize_text(value) for value in uniques.tolist()], dtype=object)
    texts = texts[~texts.str.fullmatch(_MISSING).to_numpy(bool)]
    subject, order = f"Column '{column.name}'", None
    is_date = texts.str.fullmatch(DATE_TEXT).to_numpy(bool)
    holds_dates = 2 * int(is_date.sum()) > len(texts)
    is_valid = is_date if holds_dates else texts.str.fullmatch(_NUMERAL).to_numpy(bool)
    _raise_for_invalid_text(column, np.isin(codes, texts.index[~is_valid]), holds_dates)
    if holds_dates:
        with prefix_errors(subject):
            values, order = parse_dates(texts.reset_index(drop=True), fitted_order)
        values.index = texts.index
        is_invalid = np.isin(codes, texts.index[values.isna()])
        remedy = "Correct it, or convert the column with pandas.to_datetime(..., format=)."
        raise_for_invalid_rows(is_invalid, column, f"{subject} has an invalid date", remedy)
    elif len(texts) and texts.str.fullmatch(_INTEGER).all():
        values = texts.astype(np.int64)
        digit_format = allow_digit_dates and find_digit_format(np.asarray(values, float))
        if digit_format and digit_format.startswith(ISO_DIGIT_FORMAT):
            values = pd.to_datetime(texts, format=digit_format)
    else:
        values = texts.astype(float)
    return pd.Series(values.reindex(codes).array, column.index, name=column.name), order


def _normalize_text(value: object) -> str:
    return " ".join(str(value).split()).replace("\u2212", "-")


def _raise_for_invalid_text(column: pd.Series, is_invalid: np.ndarray, holds_dates: bool) -> None:
    if not is_invalid.any():
        return
    first = _normalize_text(column.iloc[int(np.argmax(is_invalid))])
    if holds_dates or DATE_TEXT.fullmatch(first) or _PARTIAL_DATE.fullmatch(first):
        remedy = "Convert the column with pandas.to_datetime(..., format=) or pandas.to_timedelta."
    elif _AMOUNT.fullmatch(first):
        remedy = "Remove any units or symbols, and give read_csv the decimal= or thousands= mark."
    else:
        remedy = "Recode it as numbers; if that value means missing, see na_values= in read_csv."
    problem = f"Column '{column.name}' holds text, not numbers or dates"
    raise_for_invalid_rows(is_invalid, column, problem, remedy)


def _sample_labels(column: pd.Series) -> tuple[list[str], int]:
    """Return a sample of the distinct values that are not missing, and the count of all."""
    _, levels = factorize_column(column, sort=False)  # sorting a million would take seconds
    sample = levels[:: 1 + len(levels) // _SAMPLE_SIZE]
    labels = [_normalize_text(format_level(level)) for level in sample]
    return [label for label in labels if not _MISSING.fullmatch(label)], len(levels)


def is_numeral_column(column: pd.Series) -> bool:
    """Return whether `column` is text that holds more than two numerals, and nothing else."""
    if not is_text_column(column):
        return False
    labels, _ = _sample_labels(column)
    return len(labels) > 2 and all(map(_NUMERAL.fullmatch, labels))


def is_measurement_column(column: pd.Series) -> bool:
    """Return whether `column` is text that cannot be meant as a factor.

    That is so for dates, for numerals with fractions, and for integers that hardly repeat.
    """
    if not is_text_column(column):
        return False
    labels, level_count = _sample_labels(column)
    if labels and all(map(_INTEGER.fullmatch, labels)):
        return level_count > len(column) // 2
    return bool(labels) and any(all(map(p.fullmatch, labels)) for p in (_NUMERAL, DATE_TEXT))


def check_text_is_factor(column: pd.Series) -> None:
    """Reject text that mostly looks like numbers or dates, or that has hardly any repeats."""
    if not is_text_column(column):
        return
    labels, level_count = _sample_labels(column)
    has_few_levels = level_count <= min(_MAX_CODE_COUNT, len(column) // 2)
    if has_few_levels and all(map(_INTEGER.fullmatch, labels)):
        return
    patterns = (_FORMATTED_NUMBER if has_few_levels else _AMOUNT, DATE_TEXT, _PARTIAL_DATE)
    is_measured = [any(pattern.fullmatch(label) for pattern in patterns) for label in labels]
    if 2 * sum(is_measured) > len(labels):
        with suggest_factor(column.name):
            parse_text(column)
    elif level_count <= max(_MAX_CODE_COUNT, len(column) // 2):
        return
    with suggest_factor(column.name):
        raise McpError(
            f"Column '{column.name}' is text with {level_count:,} different values in "
            f"{len(column):,} rows: row {column.index[0]} has {column.iloc[0]!r}. Convert it with "
            "pandas.to_numeric or pandas.to_datetime, or use it as a group."
        )


@contextmanager
def suggest_factor(column_name: object) -> Iterator[None]:
    """Append `factor(column_name)` as a remedy to an `McpError` that the block raises."""
    try:
        yield
    except McpError as error:
        raise McpError(f"{error} If it is a factor, write factor({column_name}).") from None
