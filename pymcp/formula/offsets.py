"""The offsets of each dpar, by segment."""

from collections import Counter
from itertools import groupby

from pymcp.errors import McpError
from pymcp.formula.model_formula import ModelFormula
from pymcp.model.terms import Offset
from pymcp.syntax.ast import Node, Number

type OffsetSum = tuple[Node, ...]


def build_offsets(
    formula: ModelFormula, first_column: int
) -> tuple[tuple[Offset, ...], tuple[OffsetSum, ...]]:
    """Return the offsets, and the distinct sums that are their columns from `first_column` on."""
    offsets: list[Offset] = []
    sums: list[OffsetSum] = []

    def add_column(nodes: OffsetSum) -> int | None:
        nodes = tuple(n for n in nodes if not (isinstance(n, Number) and n.value == 0))
        if not nodes:
            return None
        index = next((i for i, s in enumerate(sums) if Counter(s) == Counter(nodes)), len(sums))
        if index == len(sums):
            sums.append(nodes)
        return first_column + index

    for dpar, segment_sums in _collect_sums(formula).items():
        first_segment = 1
        for column, run in groupby(map(add_column, segment_sums)):
            last_segment = first_segment + len(list(run)) - 1
            if column is not None:
                offsets.append(Offset(dpar, column, first_segment, last_segment))
            first_segment = last_segment + 1
    return tuple(offsets), tuple(sums)


def _collect_sums(formula: ModelFormula) -> dict[str, list[OffsetSum]]:
    """Return each segment's offsets for the dpars that have any. Raise if a segment has none."""
    examples = {
        dpar: predictor.offsets
        for segment in reversed(formula.segments)
        for dpar, predictor in segment.predictors.items()
        if predictor.offsets
    }
    for dpar, nodes in examples.items():
        for index, segment in enumerate(formula.segments, start=1):
            if dpar not in segment.predictors or not segment.predictors[dpar].offsets:
                example = " + ".join(f"offset({node.source})" for node in nodes)
                raise McpError(
                    f"Segment {index}: If one segment has an offset, all must have one. Write "
                    f"{example} in this segment's terms for {dpar}, or offset(0) for none."
                )
    return {dpar: [s.predictors[dpar].offsets for s in formula.segments] for dpar in examples}
