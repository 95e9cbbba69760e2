"""A model, encoded for the kernels, with what adaptation needs to know about it."""

from dataclasses import dataclass

import numpy as np

from pymcp.backends.native.encoding import scale_blocks
from pymcp.backends.native.encoding.coefficient_analysis import (
    CoefficientAnalysis,
    analyze_coefficients,
)
from pymcp.backends.native.encoding.coefficients import encode_coefficients
from pymcp.backends.native.encoding.data import encode_data, factor_out_sigma
from pymcp.backends.native.encoding.groups import encode_groups
from pymcp.backends.native.encoding.location_parameters import encode_location_parameters
from pymcp.backends.native.encoding.prefix_sums import NO_PREFIX_SUMS, encode_prefix_sums
from pymcp.backends.native.encoding.prior_tables import encode_priors, get_value_index
from pymcp.backends.native.encoding.row_layout import RowLayout, arrange_rows
from pymcp.backends.native.encoding.slices import (
    SliceDirection,
    build_baseline_directions,
    build_slice_directions,
    encode_slices,
)
from pymcp.backends.native.kernels.model_tables import Coefficients, Data, ModelTables, PrefixSums
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Model
from pymcp.model.structure import ModelStructure, analyze_structure
from pymcp.typing import IntArray

_MIN_ROWS_PER_RUN = 8  # for prefix sums, which cost the same for a run of any length

type _Likelihood = tuple[Data, CoefficientAnalysis, Coefficients, PrefixSums]


@dataclass(frozen=True, eq=False)
class SamplingPlan:
    """A model and its tables.

    Attributes:
        analysis: With its slots in the order of `tables.coefficients`.
        archived_indices: The values in `Tuning.archive`.
    """

    model: Model
    layout: RowLayout
    tables: ModelTables
    analysis: CoefficientAnalysis
    slice_directions: list[SliceDirection]
    archived_indices: IntArray

    @property
    def uses_prefix_sums(self) -> bool:
        return len(self.tables.prefix_sums.cumulative) > 0


def _encode_with_prefix_sums(
    model: Model,
    structure: ModelStructure,
    layout: RowLayout,
    data: Data,
    leaf_priors: dict[str, int],
) -> _Likelihood | None:
    run_count = len(data.run_cells)
    is_eligible = (
        structure.is_conditionally_gaussian
        and structure.has_segmentwise_scale
        and structure.has_abrupt_transitions
        and structure.has_independent_rows
        and structure.has_population_coefficients_only
        and model.cp_group_col is None
        and (structure.has_shared_locations or run_count * _MIN_ROWS_PER_RUN <= len(layout))
        and not any(p.dpar == "sigma" and p.parents for p in model.parameters)
        and (
            structure.has_constant_scale
            or scale_blocks.can_factor_segment_sigmas(model, leaf_priors)
        )
    )
    if not is_eligible or not (analysis := analyze_coefficients(model, {"mu"})).spans_mu:
        return None
    data = factor_out_sigma(data)._replace(has_dense_basis=False)
    coefficients, analysis = encode_coefficients(model, structure, data, analysis, leaf_priors)
    if structure.has_constant_scale:
        blocks = scale_blocks.encode_response_blocks(model, data, analysis, leaf_priors)
        segment_blocks = np.repeat(np.arange(len(blocks)), model.segment_count)
    else:
        blocks, segment_blocks = scale_blocks.encode_segment_blocks(
            model, layout, analysis, leaf_priors
        )
    sums = encode_prefix_sums(
        model, layout, data, analysis, coefficients.slot_starts, segment_blocks
    )
    return sums and (data._replace(scale_blocks=blocks), analysis, coefficients, sums)


def _encode_by_row(
    model: Model, structure: ModelStructure, data: Data, leaf_priors: dict[str, int]
) -> _Likelihood:
    if structure.has_constant_scale:
        data = factor_out_sigma(data)
    coefficients, analysis = encode_coefficients(
        model, structure, data, analyze_coefficients(model), leaf_priors
    )
    blocks = scale_blocks.encode_response_blocks(model, data, analysis, leaf_priors)
    return data._replace(scale_blocks=blocks), analysis, coefficients, NO_PREFIX_SUMS


def build_plan(model: Model, *, allows_prefix_sums: bool = True) -> SamplingPlan:
    """Encode a model whose group blocks have no shifts."""
    structure, layout = analyze_structure(model), arrange_rows(model)
    priors, data = encode_priors(model, layout.cells), encode_data(model, structure, layout)
    leaf_priors = scale_blocks.find_leaf_priors(model, priors)
    encoded = allows_prefix_sums and _encode_with_prefix_sums(
        model, structure, layout, data, leaf_priors
    )
    data, analysis, coefficients, prefix_sums = encoded or _encode_by_row(
        model, structure, data, leaf_priors
    )
    location_parameters = encode_location_parameters(model)
    coefficient_indices = [
        get_value_index(model, parameter.name)
        for parameter in model.parameters
        if parameter.role == "coefficient" and isinstance(parameter.prior, Distribution)
    ]
    archived_indices = np.array(
        [*location_parameters["value_index"], *coefficient_indices], np.int64
    )
    directions = build_slice_directions(
        model, data, analysis, location_parameters, leaf_priors, archived_indices, bool(encoded)
    )
    directions += build_baseline_directions(model, analysis, coefficients.slots)
    tables = ModelTables(
        priors=priors,
        location_parameters=location_parameters,
        data=data,
        groups=encode_groups(model, structure, layout, data),
        coefficients=coefficients,
        prefix_sums=prefix_sums,
        slices=encode_slices(directions),
    )
    return SamplingPlan(model, layout, tables, analysis, directions, archived_indices)
