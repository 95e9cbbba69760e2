"""A model's rows and terms as tables."""

import math

import numpy as np

from pymcp.backends.native.encoding.prior_tables import get_value_index
from pymcp.backends.native.encoding.row_layout import RowLayout, find_run_starts
from pymcp.backends.native.kernels import model_tables as tables
from pymcp.backends.native.kernels.likelihoods.registry import LIKELIHOODS
from pymcp.backends.native.kernels.model_tables import FIRST_LAG, MU, SCALE
from pymcp.backends.native.kernels.records import ABSENT, RecordArray, create_record
from pymcp.families.additions import ADDITIONS, UNCENSORED
from pymcp.families.links import LINKS
from pymcp.model.spec import Model, Response
from pymcp.model.structure import ModelStructure
from pymcp.model.terms import Offset, Term, merge_adjacent_terms
from pymcp.typing import FloatArray, IntArray

_MIN_MEAN_RUN_LENGTH = 4  # of the step basis; shorter runs use the dense one
_MAX_SPARSE_FRACTION, _MIN_SPARSE_COLUMN_COUNT = 1 / 6, 5


def get_predictor_indices(model: Model) -> dict[str, int]:
    """Return the row of `State.predictors` for each dpar that has a linear predictor."""
    ar_order = model.arma.ar_order if model.arma else 0
    first_rows = {"mean": MU, "scale": SCALE, "ar": FIRST_LAG - 1, "ma": FIRST_LAG + ar_order - 1}
    return {
        name: first_rows[dpar.kind] + dpar.lag
        for name, dpar in model.dpars.items()
        if dpar.is_modeled
    }


def _get_constant_dpar_index(model: Model, response: Response, kind: str) -> int:
    dpars = {
        name for name, dpar in model.dpars.items() if dpar.kind == kind and not dpar.is_modeled
    }
    return get_value_index(
        model, next((t.parameter for t in response.terms if t.dpar in dpars), None)
    )


def _find_sparse_columns(columns: FloatArray, rows: slice) -> dict[int, IntArray]:
    """Return the nonzero rows of the sparse columns, if there are enough to be worth it."""
    counts = np.count_nonzero(columns[:, rows], axis=1)
    sparse = np.flatnonzero(counts <= _MAX_SPARSE_FRACTION * (rows.stop - rows.start)).tolist()
    if len(sparse) < _MIN_SPARSE_COLUMN_COUNT:
        return {}
    return {column: rows.start + np.flatnonzero(columns[column, rows]) for column in sparse}


def _encode_terms(
    model: Model, layout: RowLayout, columns: FloatArray, allows_sparse: bool
) -> tuple[RecordArray, IntArray, FloatArray]:
    """Return the terms, and the rows and values of the sparse columns' nonzeros."""
    predictors, groupings = get_predictor_indices(model), list(model.levels)
    records, sparse_rows, sparse_values = [], [np.zeros(0, np.int64)], [np.zeros(0)]
    nonzero_count = 0
    for index, (response, rows) in enumerate(
        zip(model.responses, layout.response_slices, strict=True)
    ):
        sparse_ranges = {}
        for column, nonzeros in (
            _find_sparse_columns(columns, rows) if allows_sparse else {}
        ).items():
            sparse_ranges[column] = nonzero_count, (nonzero_count := nonzero_count + len(nonzeros))
            sparse_rows.append(nonzeros)
            sparse_values.append(columns[column, nonzeros])
        addends: list[Term | Offset] = [*model.offsets, *merge_adjacent_terms(response.terms)]
        for term in addends:
            if term.dpar not in predictors:
                continue
            name, group_col = (
                (term.parameter, term.group_col) if isinstance(term, Term) else (None, None)
            )
            column = 0 if term.column is None else term.column + 1
            sparse_start, sparse_stop = sparse_ranges.get(column, (0, 0))
            records.append(
                create_record(
                    tables.TERM,
                    response=index,
                    predictor=predictors[term.dpar],
                    value_index=get_value_index(model, name),
                    grouping=ABSENT if group_col is None else groupings.index(group_col),
                    column=column,
                    power=term.power,
                    first_segment=term.first_segment - 1,
                    last_segment=term.last_segment - 1,
                    is_sparse=column in sparse_ranges and group_col is None,
                    sparse_start=sparse_start,
                    sparse_stop=sparse_stop,
                )
            )
    return (
        np.array(records, tables.TERM),
        np.concatenate(sparse_rows),
        np.concatenate(sparse_values),
    )


def _fit_latent_pseudo_prior(model: Model, y: FloatArray) -> tuple[float, float]:
    """Return the center and scale of one response's latent values."""
    observed = y[~np.isnan(y)]
    if len(observed) == len(y):
        return 0.0, 1.0
    if model.family.support.is_discrete:
        return float(np.rint(observed.mean())), float(observed.std()) or 1.0
    linked = LINKS[model.links["mu"]].forward(observed)
    return float(linked.mean()), float(linked.std()) or 1.0


def _encode_responses(
    model: Model,
    layout: RowLayout,
    run_starts: IntArray,
    terms: RecordArray,
    censored_rows: IntArray,
) -> RecordArray:
    records = []
    for index, (response, rows) in enumerate(
        zip(model.responses, layout.response_slices, strict=True)
    ):
        run_start, run_stop = np.searchsorted(run_starts, [rows.start, rows.stop])
        term_start, term_stop = np.searchsorted(terms["response"], [index, index + 1])
        censored_start, censored_stop = np.searchsorted(censored_rows, [rows.start, rows.stop])
        latent_center, latent_scale = _fit_latent_pseudo_prior(model, layout.y[rows])
        records.append(
            create_record(
                tables.RESPONSE,
                row_start=rows.start,
                row_stop=rows.stop,
                run_start=run_start,
                run_stop=run_stop,
                term_start=term_start,
                term_stop=term_stop,
                censored_start=censored_start,
                censored_stop=censored_stop,
                scale_index=_get_constant_dpar_index(model, response, "scale"),
                tail_index=_get_constant_dpar_index(model, response, "tail"),
                log_sigma_floor=math.log(response.sigma_floor)
                if response.sigma_floor
                else -math.inf,
                latent_center=latent_center,
                latent_scale=latent_scale,
            )
        )
    return np.array(records, tables.RESPONSE)


def _get_addition(layout: RowLayout, name: str) -> FloatArray:
    values = layout.rows.get_addition(name)
    return np.where(np.isnan(values), ADDITIONS[name].neutral_value, values)


def factor_out_sigma(data: tables.Data) -> tables.Data:
    """Move what a normal likelihood has beside its squared residuals out of the rows' terms."""
    log_scales = 0.5 * np.log(2 * math.pi * data.inverse_precisions)
    weights = data.weights / data.inverse_precisions
    return data._replace(
        is_sigma_factored=True,
        log_likelihood_constant=data.log_likelihood_constant - float(data.weights @ log_scales),
        weights=weights,
        is_weighted=bool(np.any(weights != 1)),
    )


def encode_data(model: Model, structure: ModelStructure, layout: RowLayout) -> tables.Data:
    """Encode the rows, with sigma not factored out and with no scale blocks yet."""
    rows, arma, support = layout.rows, model.arma, model.family.support
    likelihood, is_latent = LIKELIHOODS[model.family.name], np.isnan(layout.y)
    row_responses = layout.flat_indices // len(model.rows)
    series_keys = (row_responses, rows.series) if arma else (row_responses,)
    run_starts = find_run_starts(layout.row_cells, *series_keys)
    run_lengths, series_indices = np.diff(run_starts, append=len(layout)), np.zeros(0, np.int64)
    if arma:
        starts = find_run_starts(*series_keys)
        series_indices = np.arange(len(layout)) - np.repeat(
            starts, np.diff(starts, append=len(layout))
        )
    has_dense_basis = not structure.has_abrupt_transitions or bool(
        model.change_points and run_lengths.mean() < _MIN_MEAN_RUN_LENGTH
    )
    columns = np.array([np.ones(len(layout)), *rows.columns])
    terms, sparse_rows, sparse_values = _encode_terms(model, layout, columns, not has_dense_basis)
    censoring_codes = _get_addition(layout, "cens")
    censored_rows = np.flatnonzero(censoring_codes != UNCENSORED)
    log_jacobian = 0.0
    if likelihood.is_log_scale:
        has_density = ~is_latent & (censoring_codes == UNCENSORED)
        log_jacobian = -float(layout.weights[has_density] @ layout.y[has_density])
    return tables.Data(
        responses=_encode_responses(model, layout, run_starts, terms, censored_rows),
        scale_blocks=np.zeros(0, tables.SCALE_BLOCK),
        x=np.array(rows.x, float),
        columns=columns,
        terms=terms,
        sparse_rows=sparse_rows.astype(np.uint32),
        sparse_values=sparse_values,
        run_starts=np.append(run_starts, len(layout)),
        run_cells=layout.row_cells[run_starts],
        row_runs=np.repeat(np.arange(len(run_starts), dtype=np.uint32), run_lengths),
        transitions=np.array(
            [tables.TRANSITION_CODES[p.transition] for p in model.change_points], np.int64
        ),
        has_dense_basis=has_dense_basis,
        has_x_terms=bool(terms["power"].any()),
        link=tables.LINK_CODES[model.links["mu"]],
        is_discrete=support.is_discrete,
        is_normal=structure.is_conditionally_gaussian,
        is_scale_modeled=SCALE in get_predictor_indices(model).values(),
        is_sigma_factored=False,
        has_costly_derivatives=likelihood.has_costly_derivatives or len(censored_rows) > 0,
        has_row_constants=likelihood.has_row_constants,
        log_likelihood_constant=log_jacobian,
        trials=_get_addition(layout, "trials"),
        weights=layout.weights,
        is_weighted=bool(np.any(layout.weights != 1)),
        inverse_precisions=1 / _get_addition(layout, "precision"),
        error_variances=_get_addition(layout, "se") ** 2,
        has_row_variances=not rows.additions.keys().isdisjoint({"precision", "se"}),
        censored_rows=censored_rows,
        censoring_codes=censoring_codes,
        ar_order=arma.ar_order if arma else 0,
        ma_order=arma.ma_order if arma else 0,
        lag_threshold=float(arma.threshold) if arma else math.nan,
        series_indices=series_indices,
        latent_rows=np.flatnonzero(is_latent),
        latent_responses=row_responses[is_latent],
        support_lower=-math.inf if likelihood.is_log_scale else float(support.lower),
        support_upper=float(support.upper),
        has_trials=support.is_discrete and math.isfinite(model.family.mean_support.upper),
    )
