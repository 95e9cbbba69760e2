"""The blocks of rows that share one sigma."""

import math

import numpy as np

from pymcp.backends.native.encoding.central_values import compute_central_values
from pymcp.backends.native.encoding.coefficient_analysis import CoefficientAnalysis, fit_surrogate
from pymcp.backends.native.encoding.prior_tables import get_value_index
from pymcp.backends.native.encoding.row_layout import RowLayout
from pymcp.backends.native.kernels import model_tables as tables
from pymcp.backends.native.kernels.priors.tables import Priors
from pymcp.backends.native.kernels.records import ABSENT, RecordArray, create_record
from pymcp.expressions.nodes import evaluate_expression
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Model
from pymcp.typing import FloatArray, IntArray

# Below this fraction of the response's range, a short segment's sum of squares from prefix sums
# is rounding error beside sigma squared.
_MIN_RELATIVE_SIGMA = 1e-6


def find_leaf_priors(model: Model, priors: Priors) -> dict[str, int]:
    """Return the index in `priors.scalars` of each free coefficient that no other prior uses."""
    parents = set().union(*(parameter.parents for parameter in model.parameters))
    indices = {
        value_index: index
        for index, value_index in enumerate(priors.scalars["value_index"].tolist())
    }
    return {
        parameter.name: indices[get_value_index(model, parameter.name)]
        for parameter in model.parameters
        if parameter.role == "coefficient"
        and isinstance(parameter.prior, Distribution)
        and parameter.name not in parents
    }


def _estimate_noise(y: FloatArray) -> float:
    """Return about the residual SD, from the differences of neighboring rows."""
    differences = np.abs(np.diff(y))
    return float(np.median(differences[differences > 0])) if differences.any() else 1.0


def _compute_numerical_floor(y: FloatArray) -> float:
    return _MIN_RELATIVE_SIGMA * float(np.ptp(y))


def is_numerical_floor_reachable(model: Model, layout: RowLayout) -> bool:
    """Return whether the floor of sigma that prefix sums need could affect a very short segment.

    It cannot if the model's own floor is higher, or no two neighboring responses are expected to
    be that close.
    """
    return any(
        _compute_numerical_floor(y := layout.y[rows])
        > max(response.sigma_floor, 0.3 * _estimate_noise(y) / len(y))
        for response, rows in zip(model.responses, layout.response_slices, strict=True)
    )


def can_factor_segment_sigmas(model: Model, leaf_priors: dict[str, int]) -> bool:
    """Return whether prefix sums can serve a model whose sigma differs by segment."""
    return all(
        parameter.name in leaf_priors or not isinstance(parameter.prior, Distribution)
        for parameter in model.parameters
        if parameter.dpar == "sigma"
    )


def encode_response_blocks(
    model: Model, data: tables.Data, analysis: CoefficientAnalysis, leaf_priors: dict[str, int]
) -> RecordArray:
    """Return one block per response."""
    records = []
    for response, value_index in enumerate(data.responses["scale_index"].tolist()):
        is_drawn, name = False, None
        if data.is_sigma_factored:
            name = model.scalar_names[value_index]
            is_free = isinstance(model.parameter[name].prior, Distribution)
            is_drawn = is_free and name not in analysis.derivation_roots
        records.append(
            create_record(
                tables.SCALE_BLOCK,
                response=response,
                value_index=get_value_index(model, name),
                is_log=False,
                sigma_floor=0.0,
                is_drawn=is_drawn,
                prior_index=leaf_priors.get(str(name), ABSENT),
                slot_count=0,
                prior_mean=math.nan,
                prior_scale=math.nan,
                reference_sigma=math.nan,
            )
        )
    return np.array(records, tables.SCALE_BLOCK)


def encode_segment_blocks(
    model: Model, layout: RowLayout, analysis: CoefficientAnalysis, leaf_priors: dict[str, int]
) -> tuple[RecordArray, IntArray]:
    """Return one block per log sigma, and the block of each response and segment."""
    central_values, records = compute_central_values(model, {}), list[tuple]()
    segment_blocks = np.zeros((len(model.responses), model.segment_count), np.int64)
    for index, (response, rows) in enumerate(
        zip(model.responses, layout.response_slices, strict=True)
    ):
        segments_by_name: dict[str, list[int]] = {}
        for term in response.terms:
            if term.dpar == "sigma":
                segments = range(term.first_segment - 1, term.last_segment)
                segments_by_name.setdefault(term.parameter, []).extend(segments)
        for name, own_segments in segments_by_name.items():
            segment_blocks[index, own_segments] = len(records)
            prior, prior_mean, prior_scale = model.parameter[name].prior, math.nan, math.nan
            if isinstance(prior, Distribution):
                center, prior_scale, _ = fit_surrogate(prior, central_values)
                prior_mean = evaluate_expression(center, central_values)
            records.append(
                create_record(
                    tables.SCALE_BLOCK,
                    response=index,
                    value_index=get_value_index(model, name),
                    is_log=True,
                    sigma_floor=max(response.sigma_floor, _compute_numerical_floor(layout.y[rows])),
                    is_drawn=name in leaf_priors,
                    prior_index=leaf_priors.get(name, ABSENT),
                    slot_count=sum(
                        slot.parameter.response == response.name
                        and slot.parameter.segment - 1 in own_segments
                        for slot in analysis.slots
                    ),
                    prior_mean=prior_mean,
                    prior_scale=prior_scale,
                    reference_sigma=_estimate_noise(layout.y[rows]),
                )
            )
    return np.array(records, tables.SCALE_BLOCK), segment_blocks.ravel()
