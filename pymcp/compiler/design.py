"""The first stage of compilation: formulas and data to a model without priors."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pymcp.compiler import checks
from pymcp.compiler.x_selection import XVariable
from pymcp.data.encoder import Encoder
from pymcp.data.time_axis import Axis
from pymcp.data.variables import VariableEvaluator
from pymcp.errors import McpError
from pymcp.families.base import Family
from pymcp.formula.centering import ColumnStatistics
from pymcp.formula.change_point_builder import ChangePointBuilder
from pymcp.formula.model_formula import ModelFormula
from pymcp.formula.offsets import build_offsets
from pymcp.formula.parameter_names import sanitize_name
from pymcp.formula.parameter_table import ColumnIndex, ParameterTable
from pymcp.formula.responses import add_response
from pymcp.formula.term_builder import TermBuilder
from pymcp.model.data import ModelData
from pymcp.model.parameters import Dpar
from pymcp.model.spec import Arma, Model
from pymcp.typing import FloatArray

DEFAULT_THRESHOLD = 0.1  # of ar() and ma()


@dataclass(frozen=True, eq=False)
class Design:
    """`model` has no priors and no constraints yet."""

    model: Model
    table: ParameterTable
    encoder: Encoder


def build_design(
    formula: ModelFormula,
    family: Family,
    link: str,
    evaluator: VariableEvaluator,
    x: XVariable | None,
) -> Design:
    x_values = x.values if x else np.zeros(len(evaluator))
    statistics = ColumnStatistics(evaluator, x_values, x.node if x else None)
    columns, dpars = ColumnIndex(len(evaluator)), _build_dpars(formula, family, link)
    locations = ChangePointBuilder(formula, statistics, columns)
    table = locations.table
    template = TermBuilder(formula, dpars, statistics, columns, set(table.parameters))
    if not template.terms:
        raise McpError("The model has nothing to estimate. Give it a term, as in 'y ~ 1'.")
    is_multivariate = len(formula.responses) > 1
    responses = [
        add_response(table, template, name, f"{sanitize_name(name)}_" if is_multivariate else "")
        for name in formula.responses
    ]
    offsets, offset_sums = build_offsets(formula, len(columns))
    group_cols = dict.fromkeys(p.group_col for p in table.parameters.values() if p.group_col)
    encoder = Encoder(
        family=family,
        response_cols=formula.responses,
        addition_cols=formula.additions,
        scale_weights=formula.scale_weights,
        par_x=x.column if x else None,
        series_col=formula.series,
        group_cols=tuple(group_cols),
        columns=tuple(columns),
        offsets=offset_sums,
        coding=evaluator.coding,
        x_axis=x.axis if x else Axis(),
    )
    rows = encoder.encode(evaluator)
    if any(s.has_response_units and formula.has_predictor(s.name) for s in family.dpars):
        responses = [
            replace(response, sigma_floor=_compute_sigma_floor(family.transform(values), rows))
            for response, values in zip(responses, rows.responses, strict=True)
        ]
    used_dpars = {term.dpar for term in template.terms}
    dpars = [dpar for dpar in dpars if not dpar.lag or dpar.name in used_dpars]
    arma = _build_arma(formula, dpars)
    if arma:
        checks.check_series(arma, family, rows, evaluator, encoder.par_x)
    model = Model(
        family=family,
        dpars={dpar.name: dpar for dpar in dpars},
        parameters=tuple(table.parameters.values()),
        responses=tuple(responses),
        offsets=offsets,
        rows=rows,
        levels={column: tuple(evaluator.read_codes(column)[1]) for column in group_cols},
        change_points=tuple(locations.change_points),
        constraints=(),
        dirichlet=1.0,
        min_segment=0.0,
        x_range=statistics.x_range,
        arma=arma,
    )
    return Design(model, table, encoder)


def _build_dpars(formula: ModelFormula, family: Family, link: str) -> list[Dpar]:
    dpars = [Dpar("mu", "mean", link)]
    for spec in family.dpars:
        is_modeled = formula.has_predictor(spec.name)
        dpars.append(Dpar(spec.name, spec.kind, "log" if is_modeled else "identity", is_modeled))
    for kind in ("ar", "ma"):
        lags = range(1, formula.lag_orders[kind] + 1)
        dpars += [Dpar(f"{kind}{lag}", kind, "identity", lag=lag) for lag in lags]
    return dpars


def _build_arma(formula: ModelFormula, dpars: list[Dpar]) -> Arma | None:
    kinds = [dpar.kind for dpar in dpars if dpar.lag]
    if not kinds:
        return None
    threshold = formula.threshold or DEFAULT_THRESHOLD
    return Arma(kinds.count("ar"), kinds.count("ma"), threshold, formula.series)


def _compute_sigma_floor(response: FloatArray, rows: ModelData) -> float:
    """Return the SD of rounding to the smallest gap between responses, in the units of sigma."""
    gaps = np.diff(np.unique(response[~np.isnan(response)]))
    mean_precision = rows.get_addition("precision").mean()
    return float(gaps.min()) * math.sqrt(mean_precision / 12) if len(gaps) else 0.0
