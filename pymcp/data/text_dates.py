"""Dates stored as text."""

import datetime
import re
from typing import Literal

import numpy as np
import pandas as pd

from pymcp.errors import McpError

type DateOrder = Literal["mdy", "dmy", "ymd"]

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_CLOCK = r"\d\d?(?::\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?| ?[ap]m)"
_ZONE = r"Z|UTC|GMT|[-+]\d\d(?::?\d\d)?"
_TIME = rf"(?:(?:T|,? ){_CLOCK}(?: ?(?:{_ZONE}))?)?"
_VERSION = r"\d[-/.]\d\d?[-/.]\d(?!\d)"  # as in 1.2.3, where no field can be a year
_NUMERIC_DATE = rf"(?!{_VERSION})(\d{{4}}|\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{{4}}|\d\d?)\.?({_TIME})"
_NAMED_DATE = (
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}[-./ ]*{_MONTH}[-,/ ]*|{_MONTH}[-/ ]+{_DAY}[-,/ ]+)"
    rf"(?:\d{{4}}|\d\d){_TIME}|{_MONTH}[-,/ ]+\d{{4}}|\d{{4}}[-/ ]{_MONTH}(?:[-/ ]{_DAY}{_TIME})?"
)
_YEAR_MONTH = r"\d{4}[-/](?:0?[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])/\d{4}"
_QUARTER = r"\d{4}[- ]?q[1-4]"
# By pattern: the replacement that gives the same date in one of the formats above.
_REWRITES = {
    r"(0?[1-9]|1[0-2])-(\d{4})": r"\1/\2",
    r"(\d{4})m(0?[1-9]|1[0-2])": r"\1-\2",
    rf"({_MONTH})((?:19|20)\d\d)": r"\1 \2",
    r"(q[1-4])[-/ ](\d{4})": r"\2\1",
    rf"(\d{{4}})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)({_ZONE}|)": r"\1-\2-\3T\4:\5:\6\7",
    rf"[a-z]{{3}} ({_MONTH} \d\d?) ({_CLOCK}(?: (?:{_ZONE}))?) (\d{{4}})": r"\1 \3 \2",
}
_REWRITTEN_DATE = "|".join(_REWRITES)
DATE_TEXT = re.compile(
    f"{_NUMERIC_DATE}|{_NAMED_DATE}|{_YEAR_MONTH}|{_QUARTER}|{_REWRITTEN_DATE}", re.IGNORECASE
)

_UTC_OFFSET = rf"(?i)[T ]{_CLOCK} ?({_ZONE})$"
_MAX_YEARS_AHEAD = 10  # of a date with a two-digit year


def parse_dates(
    texts: pd.Series, fitted_order: DateOrder | None
) -> tuple[pd.Series, DateOrder | None]:
    """Parse distinct strings that match `DATE_TEXT`. An invalid date becomes NaT.

    Returns:
        The dates, and the order of their fields if it had to be inferred.
    """
    if texts.str.fullmatch(_REWRITTEN_DATE, case=False).any():
        for pattern, replacement in _REWRITES.items():
            texts = texts.str.replace(f"^{pattern}$", replacement, case=False, regex=True)
    is_quarter = texts.str.fullmatch(_QUARTER, case=False)
    if is_quarter.all():
        return pd.Series(pd.PeriodIndex(texts.str.replace(" ", ""), freq="Q")), None
    if len(texts) > 1 and all(text[5:] == _format_next_year(text) for text in texts):
        raise McpError(
            f"{texts.iloc[0]!r} may be a month or a span of two years. Convert the column with "
            "pandas.to_datetime, or take the first year with .str[:4].astype(int)."
        )
    iso_texts, order = _rewrite_numeric_dates(texts.mask(is_quarter), fitted_order)
    offsets = iso_texts.str.extract(_UTC_OFFSET)[0]
    is_naive = offsets.isna() & iso_texts.notna()
    if offsets.notna().any() and is_naive.any():
        raise McpError(
            f"{texts[offsets.notna()].iloc[0]!r} has a UTC offset, but "
            f"{texts[is_naive].iloc[0]!r} has none. Give all times an offset, or none."
        )
    # Every field is now unambiguous, so "mixed" cannot read two rows in different orders.
    dates = pd.to_datetime(iso_texts, format="mixed", utc=offsets.nunique() > 1, errors="coerce")
    max_year = datetime.date.today().year + _MAX_YEARS_AHEAD
    has_full_year = texts.str.contains(r"(?<![-+.:\d])\d{4}|[-.]\d{4}(?![\d:])")
    if (is_unclear := (dates.dt.year > max_year) & ~has_full_year).any():
        raise McpError(
            f"The century of {texts[is_unclear].iloc[0]!r} is ambiguous. Use four-digit years."
        )
    return dates, order


def _format_next_year(text: str) -> str | None:
    """Return the "11" of a season such as "2010-11", from its first four characters."""
    return f"{(int(text[:4]) + 1) % 100:02}" if text[:4].isdecimal() else None


def _rewrite_numeric_dates(
    texts: pd.Series, fitted_order: DateOrder | None
) -> tuple[pd.Series, DateOrder | None]:
    """Rewrite dates such as 31/01/2020 in ISO order, using one order for the whole column."""
    fields = texts.str.extract(f"^{_NUMERIC_DATE}$", flags=re.IGNORECASE).dropna()
    if fields.empty:
        return texts, None
    is_year_first = fields[0].str.len() == 4
    candidates = _build_candidates(fields, is_year_first, fitted_order)
    best_count = max(dates.count() for dates in candidates.values())
    orders = [order for order, dates in candidates.items() if dates.count() == best_count]
    order = fitted_order if fitted_order in orders else orders[0]
    dates = candidates[order]
    if order == "ymd" and not _has_shortest_range(dates, candidates):
        # One mistyped day, as in 31-02-20, must not turn every day into a year.
        orders = [o for o in candidates if 2 * candidates[o].count() > len(fields)]
    for other in (candidates[o] for o in orders if order != fitted_order):
        is_different = other.notna() & (other != dates)
        if is_different.any() and best_count == len(fields):
            index = fields.index[is_different][0]
            raise McpError(
                f"The order of day, month and year is ambiguous: {texts[index]!r} is "
                f"{dates[index]:%d %B %Y} or {other[index]:%d %B %Y}. Convert the column with "
                "pandas.to_datetime(..., format=), such as '%d/%m/%Y', '%m/%d/%Y' or '%y/%m/%d'."
            )
    rewritten = texts.copy()
    rewritten.loc[fields.index] = dates.dt.strftime("%Y-%m-%d") + fields[4].str.lstrip(",")
    is_inferred = len(orders) == 1 and not is_year_first.all()
    return rewritten, order if is_inferred else None


def _build_candidates(
    fields: pd.DataFrame, is_year_first: pd.Series, fitted_order: DateOrder | None
) -> dict[DateOrder, pd.Series]:
    """Return the dates under each plausible order of `fields`."""
    year_first = _assemble_dates(fields, is_year_first, "ymd")
    if is_year_first.all():
        return {"ymd": year_first}
    orders: list[DateOrder] = ["mdy", "dmy"]
    candidates = {order: _assemble_dates(fields, is_year_first, order) for order in orders}
    has_short_year = (fields[3].str.len() < 4) & ~is_year_first
    # 30/04/20 is rarely year-first, but a day that is read as a year spreads dates over decades.
    is_plausible = (
        fitted_order == "ymd"
        or (has_short_year & (fields[1] == "-")).any()
        or (
            (year_first <= pd.Timestamp.now()).all() and _has_shortest_range(year_first, candidates)
        )
    )
    if has_short_year.any() and is_plausible:
        candidates["ymd"] = year_first
    return candidates


def _has_shortest_range(dates: pd.Series, candidates: dict[DateOrder, pd.Series]) -> bool:
    """Return whether `dates` span less time than each other candidate that is mostly valid."""
    return all(
        dates.max() - dates.min() < other.max() - other.min()
        for other in candidates.values()
        if other is not dates and 2 * other.count() > len(other)
    )


def _assemble_dates(fields: pd.DataFrame, is_year_first: pd.Series, order: DateOrder) -> pd.Series:
    numbers = fields[[0, 2, 3]].astype(int).to_numpy()
    reordered = numbers[:, [order.index(field) for field in "ymd"]]
    year, month, day = np.where(is_year_first.to_numpy()[:, None], numbers, reordered).T
    century = np.where(year < 69, 2000, 1900)  # as %y has it
    year = year + np.where((year < 100) & ~is_year_first, century, 0)
    digits = pd.Series(
        np.where((day < 100) & (month < 100), 10_000 * year + 100 * month + day, 0), fields.index
    )
    return pd.to_datetime(digits.astype(str).str.zfill(8), format="%Y%m%d", errors="coerce")
