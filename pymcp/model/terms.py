"""The addends of linear predictors."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar


@dataclass(frozen=True)
class Term:
    """One addend of a linear predictor: `coefficient * column * basis`.

    `transitions.build_basis` defines the basis from `power` and the segments.

    Attributes:
        dpar: The dpar, or for a term of a location the change point's name.
        parameter: A scalar or, with `group_col`, the deviation of the row's level.
        column: An index into `ModelData.columns`; None stands for ones.
        power: The exponent of the distance along `first_segment`; 0 unless it is an x-term.
    """

    dpar: str
    parameter: str
    column: int | None
    power: int
    first_segment: int
    last_segment: int
    group_col: str | None = None


@dataclass(frozen=True)
class Offset:
    """An addend whose coefficient is 1."""

    dpar: str
    column: int
    first_segment: int
    last_segment: int
    power: ClassVar[int] = 0


def merge_adjacent_terms(terms: Iterable[Term]) -> list[Term]:
    """Join each term without x to the same term in the next segment. The sum is unchanged."""
    merged: list[Term] = []
    index_by_end: dict[tuple[str, int | None, int], int] = {}
    for term in sorted(terms, key=lambda term: term.first_segment):
        if term.power:
            merged.append(term)
            continue
        index = index_by_end.pop((term.parameter, term.column, term.first_segment - 1), len(merged))
        if index == len(merged):
            merged.append(term)
        else:
            merged[index] = replace(merged[index], last_segment=term.last_segment)
        index_by_end[term.parameter, term.column, term.last_segment] = index
    return merged
