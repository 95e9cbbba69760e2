"""Detect dates that are stored as integers, such as 20200131."""

import numpy as np
import pandas as pd

from pymcp.typing import FloatArray, IntArray

ISO_DIGIT_FORMAT = "%Y%m%d"
_TIME_FORMATS = {8: "", 10: "%H", 12: "%H%M", 14: "%H%M%S"}  # by the digit count with the date
_YEARS = range(1700, 2200)


def find_digit_format(values: FloatArray) -> str | None:
    """Return the date format that the digits of all `values` follow, such as "%Y%m%d", if any."""
    if not (values.min() >= 1e5 and values.max() < 1e14 and (values == np.floor(values)).all()):
        return None
    integers = np.unique(values).astype(np.int64)
    digit_count = len(str(integers[-1]))
    if digit_count == 6:
        if _is_year_and_index(integers, 100, max_index=12, max_step=3):
            return "%Y%m"
        has_several_months = len(integers) > 2 and integers[0] // 100 < integers[-1] // 100
        if has_several_months and _matches_format(integers, "%y%m%d", 6):
            return "%y%m%d"
        return "%G%V" if _is_year_and_index(integers, 100, max_index=53, max_step=3) else None
    if digit_count == 7 and _is_year_and_index(integers, 1000, max_index=366, max_step=31):
        return "%Y%j"
    formats = ["%m%d%Y", "%d%m%Y"] if digit_count <= 8 and len(integers) > 2 else []
    if digit_count in _TIME_FORMATS:
        formats.insert(0, ISO_DIGIT_FORMAT + _TIME_FORMATS[digit_count])
    return next((f for f in formats if _matches_format(integers, f, max(digit_count, 8))), None)


def _is_year_and_index(integers: IntArray, base: int, max_index: int, max_step: int) -> bool:
    """Return whether sorted `integers` are `year * base + index`, over several years.

    Within one year, the numbers of months, weeks or days are evenly spaced and so are valid as x.
    """
    years, indices = np.divmod(integers, base)
    return bool(
        _YEARS.start <= years[0] < years[-1] < _YEARS.stop
        and 1 <= indices.min() <= indices.max() <= max_index
        and np.diff(integers).min() <= max_step
    )


def _matches_format(integers: IntArray, date_format: str, digit_count: int) -> bool:
    for sample in (integers[:10], integers):  # most columns fail on their first values
        texts = np.strings.zfill(sample.astype(str), digit_count)
        if not pd.to_datetime(texts, format=date_format, errors="coerce").year.isin(_YEARS).all():
            return False
    return True
