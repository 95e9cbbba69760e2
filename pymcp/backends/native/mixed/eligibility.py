"""The conditions under which the mixed-model sampler applies. Each lists what is allowed."""

import numpy as np

from pymcp.backends.native.encoding.prior_tables import is_truncated
from pymcp.backends.native.mixed.tracing.graph import UFUNCS
from pymcp.distributions.registry import DISTRIBUTIONS
from pymcp.expressions.nodes import OPERATORS, Expression, Operation, collect_references
from pymcp.model.locations import find_location_cells
from pymcp.model.parameters import Distribution, Parameter
from pymcp.model.spec import Model
from pymcp.model.structure import analyze_structure
from pymcp.typing import FloatArray, IntArray

MAX_AR_ORDER = 3
MAX_SIGMA_PATTERN_COUNT = 4


def _is_traceable(expression: Expression) -> bool:
    if not isinstance(expression, Operation):
        return True
    return OPERATORS[expression.operator] in UFUNCS and all(map(_is_traceable, expression.operands))


def _has_traceable_prior(parameter: Parameter) -> bool:
    prior = parameter.prior
    if not isinstance(prior, Distribution):
        if prior is None:
            return True
        if not parameter.parents:
            return not parameter.is_positive or prior != 0
        return _is_traceable(prior) and parameter.role != "change_point_coefficient"
    is_translated = (
        DISTRIBUTIONS[prior.name].is_symmetric
        and not is_truncated(prior)
        and not any(map(collect_references, prior.arguments[1:]))
    )
    has_simple_normalizer = is_translated or prior.name in ("dnorm", "dunif")
    return not parameter.parents or (
        has_simple_normalizer and all(map(_is_traceable, prior.expressions))
    )


def find_sigma_patterns(model: Model) -> tuple[list[int], FloatArray, IntArray]:
    """Return the columns that sigma uses, their distinct rows, and the pattern of each row."""
    used = {term.column for term in model.terms if term.dpar == "sigma"}
    columns = sorted(column for column in used if column is not None)
    if not columns:
        return [], np.zeros((1, 0)), np.zeros(len(model.rows), np.int64)
    design = np.column_stack([model.rows.columns[column] for column in columns])
    return columns, *np.unique(design, axis=0, return_inverse=True)


def _has_piecewise_constant_sigma(model: Model) -> bool:
    terms = [term for term in model.terms if term.dpar == "sigma"]
    return (
        all(term.power == 0 and term.group_col is None for term in terms)
        and len(find_sigma_patterns(model)[1]) <= MAX_SIGMA_PATTERN_COUNT
    )


def _has_short_observed_history(model: Model) -> bool:
    lag_kinds = [dpar.kind for dpar in model.dpars.values() if dpar.kind not in ("mean", "scale")]
    return lag_kinds in [["ar"] * order for order in range(MAX_AR_ORDER + 1)] and not len(
        model.latent_rows
    )


def is_supported_model(model: Model) -> bool:
    """Return whether the posterior can be traced, given suitable lanes."""
    structure = analyze_structure(model)
    return (
        structure.is_conditionally_gaussian
        and structure.has_proportional_scale
        and structure.has_abrupt_transitions
        and model.row_constraint is None
        and all(offset.dpar == "mu" for offset in model.offsets)
        and _has_piecewise_constant_sigma(model)
        and _has_short_observed_history(model)
        and all(map(_has_traceable_prior, model.parameters))
    )


def are_supported_lanes(model: Model, lanes: IntArray) -> bool:
    """Return whether each lane has one set of locations and, with lags, is one whole series."""
    lane_count = lanes.max() + 1

    def count_pairs(codes: IntArray) -> int:
        return len(np.unique(codes * lane_count + lanes))

    series = model.rows.series
    return count_pairs(find_location_cells(model, model.rows).indices) == lane_count and (
        model.arma is None or count_pairs(series) == len(np.unique(series)) == lane_count
    )
