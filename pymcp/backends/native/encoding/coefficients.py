"""The slots of a `CoefficientAnalysis` as sparse tables."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pymcp.backends.native.encoding.coefficient_analysis import CoefficientAnalysis
from pymcp.backends.native.encoding.data import get_predictor_indices
from pymcp.backends.native.kernels import model_tables as tables
from pymcp.backends.native.kernels.records import ABSENT, RecordArray, create_record
from pymcp.model.parameters import Parameter
from pymcp.model.spec import Model
from pymcp.model.structure import ModelStructure
from pymcp.typing import FloatArray


class EntryList:
    """Sparse vectors, stored one after another."""

    def __init__(self) -> None:
        self._indices: list[int] = []
        self._weights: list[float] = []

    def append_pairs(self, pairs: Iterable[tuple[int, float]]) -> tuple[int, int]:
        """Append a vector of (index, weight) pairs, and return its range."""
        start = len(self._indices)
        for index, weight in pairs:
            self._indices.append(index)
            self._weights.append(weight)
        return start, len(self._indices)

    def build_array(self) -> RecordArray:
        entries = np.zeros(len(self._indices), tables.ENTRY)
        entries["index"], entries["weight"] = self._indices, self._weights
        return entries


def list_nonzeros(vector: FloatArray) -> list[tuple[int, float]]:
    (indices,) = vector.nonzero()
    return list(zip(indices.tolist(), vector[indices].tolist(), strict=True))


def get_response_index(model: Model, parameter: Parameter) -> int:
    """Return the index of the response that owns `parameter`, or ALL_RESPONSES."""
    if parameter.response is None:
        return tables.ALL_RESPONSES
    return [response.name for response in model.responses].index(parameter.response)


def _find_sparse_range(terms: RecordArray, loadings: FloatArray) -> tuple[int, int] | None:
    """Return the range of nonzeros, if all terms with a loading have one sparse column."""
    loaded = terms[loadings != 0]
    if not (len(loaded) and loaded["is_sparse"].all() and np.ptp(loaded["column"]) == 0):
        return None
    return int(loaded["sparse_start"][0]), int(loaded["sparse_stop"][0])


def encode_coefficients(
    model: Model,
    structure: ModelStructure,
    data: tables.Data,
    analysis: CoefficientAnalysis,
    leaf_priors: dict[str, int],
) -> tuple[tables.Coefficients, CoefficientAnalysis]:
    """Return the tables, and `analysis` with its slots in their order."""
    terms, predictors = data.terms, get_predictor_indices(model)
    is_population = (terms["value_index"] != ABSENT) & (terms["grouping"] == ABSENT)
    loadings = analysis.directions[:, terms["value_index"]] * is_population
    allows_sparse = structure.has_independent_rows and structure.has_population_coefficients_only
    allows_sparse &= len(data.sparse_rows) > 0
    ranges = [_find_sparse_range(terms, row) if allows_sparse else None for row in loadings]
    responses = [get_response_index(model, slot.parameter) for slot in analysis.slots]
    # With the sparse slots first, the Cholesky factor of a factor's levels has no fill-in.
    order = sorted(
        range(len(responses)), key=lambda index: (responses[index], ranges[index] is None)
    )
    entries, records = EntryList(), []
    dense_counts, nonzero_count = [0] * len(model.responses), 0
    slots_by_row: dict[tuple[int, int], list[int]] = {}
    for new_index, index in enumerate(order):
        slot, response = analysis.slots[index], responses[index]
        predictor, overlaps = predictors[str(slot.parameter.dpar)], set[int]()
        start, stop = ranges[index] or (0, 0)
        if ranges[index] is None:
            design_index = dense_counts[response]
            dense_counts[response] += 1
        else:
            design_index, nonzero_count = nonzero_count, nonzero_count + stop - start
            for row in data.sparse_rows[start:stop].tolist():
                slots_by_row.setdefault((predictor, row), []).append(new_index)
                overlaps.update(slots_by_row[predictor, row])
        coordinate_start, coordinate_stop = entries.append_pairs(
            list_nonzeros(analysis.coordinates[index])
        )
        direction_start, direction_stop = entries.append_pairs(
            list_nonzeros(analysis.directions[index])
        )
        loading_start, loading_stop = entries.append_pairs(list_nonzeros(loadings[index]))
        overlap_start, overlap_stop = entries.append_pairs(
            (other, 1.0) for other in sorted(overlaps)
        )
        is_separable = ranges[index] is not None and not slot.parameter.parents
        records.append(
            create_record(
                tables.SLOT,
                response=response,
                predictor=predictor,
                mean=slot.mean,
                scale=slot.scale,
                df=slot.df,
                coordinate_start=coordinate_start,
                coordinate_stop=coordinate_stop,
                direction_start=direction_start,
                direction_stop=direction_stop,
                loading_start=loading_start,
                loading_stop=loading_stop,
                overlap_start=overlap_start,
                overlap_stop=overlap_stop,
                is_sparse=ranges[index] is not None,
                sparse_start=start,
                sparse_stop=stop,
                design_index=design_index,
                prior_index=leaf_priors.get(slot.parameter.name, ABSENT)
                if is_separable
                else ABSENT,
            )
        )
    coefficients = tables.Coefficients(
        slots=np.array(records, tables.SLOT),
        slot_starts=np.searchsorted(sorted(responses), np.arange(len(model.responses) + 1)),
        entries=entries.build_array(),
        is_exact=analysis.is_exact,
    )
    return coefficients, replace(
        analysis,
        slots=[analysis.slots[index] for index in order],
        coordinates=analysis.coordinates[order],
        directions=analysis.directions[order],
    )
