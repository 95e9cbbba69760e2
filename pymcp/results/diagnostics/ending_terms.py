"""Terms that end at a joined change point, and a score test of whether the data continue them."""

from collections.abc import Sequence

import numpy as np

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.model.change_points import ChangePoint
from pymcp.model.draws import ParameterValues
from pymcp.model.locations import compute_coefficient, compute_location
from pymcp.model.terms import Term
from pymcp.results.prediction.api import residuals
from pymcp.results.state import FitState
from pymcp.typing import FloatArray

_MIN_Z_SCORE = 3.5
_MIN_LATER_ROWS = 12  # on fewer, the score is far from normal
_RESIDUAL_DRAW_COUNT = 20


def find_ending_terms(
    compiled: CompiledModel, point: ChangePoint
) -> dict[tuple[str, str], list[Term]]:
    """Return the terms that make a joined segment jump at `point`, by dpar and formula text."""
    terms, index = compiled.model.terms, point.index
    starting = {
        (t.dpar, t.column, t.group_col)
        for t in terms
        if t.first_segment == index + 1 and not t.power
    }
    continuing = {t.dpar for t in terms if t.last_segment > index}
    ending: dict[tuple[str, str], list[Term]] = {}
    for term in terms:
        is_joined = (term.dpar, None, None) not in starting
        is_ended_lag = compiled.model.dpars[term.dpar].lag and term.dpar not in continuing
        is_relisted = (term.dpar, term.column, term.group_col) in starting
        if (
            term.last_segment == index
            and is_joined
            and not (term.power or is_relisted or is_ended_lag)
        ):
            ending.setdefault((term.dpar, compiled.term_labels[term.parameter]), []).append(term)
    return ending


def diagnose_ending_terms(state: FitState, values: ParameterValues) -> list[str]:
    """Check the mean of a fit of one response."""
    model, rows, messages = state.model, state.model.rows, []
    ending = {
        point: {label: terms for (dpar, label), terms in candidates.items() if dpar == "mu"}
        for point in model.change_points
        if (candidates := find_ending_terms(state.compiled, point))
    }
    if not any(ending.values()):
        return []
    draw_count = min(_RESIDUAL_DRAW_COUNT, len(state.get_draws().pooled))
    errors = np.mean(residuals(state, summary=False, ndraws=draw_count, seed=0), axis=0)
    medians = {name: np.median(drawn, axis=-1, keepdims=True) for name, drawn in values.items()}
    is_after = [rows.x >= compute_location(p, rows, medians)[:, 0] for p in model.change_points]
    is_after.append(np.zeros(len(rows), bool))
    for point, by_label in ending.items():
        is_later = is_after[point.index - 1] & ~is_after[point.index] & ~np.isnan(errors)
        # A strong term that ends can also push the change point past all the later rows.
        is_empty = int(is_later.sum()) < min(_MIN_LATER_ROWS, 0.03 * len(rows))
        continued = [
            label
            for label, terms in by_label.items()
            if is_empty
            or _compute_score(_sum_terms(state, terms, medians)[is_later], errors[is_later])
            > _MIN_Z_SCORE
        ]
        if continued:
            messages.append(_format_message(state.compiled, point, continued, is_empty))
    return messages


def _sum_terms(state: FitState, terms: Sequence[Term], values: ParameterValues) -> FloatArray:
    rows = state.model.rows
    total = np.zeros(len(rows))
    for term in terms:
        column = 1.0 if term.column is None else rows.columns[term.column]
        total += compute_coefficient(term, rows, values)[:, 0] * column
    return total


def _compute_score(contribution: FloatArray, errors: FloatArray) -> float:
    """Return the z-score of adding `contribution`, with a sandwich (HC3) error for any family."""
    if len(errors) < _MIN_LATER_ROWS or not np.ptp(contribution):
        return 0.0
    direction, errors = contribution - contribution.mean(), errors - errors.mean()
    direction /= np.linalg.norm(direction)
    score, leverages = direction @ errors, direction**2 + 1 / len(errors)
    deleted_residuals = (errors - score * direction) / (1 - leverages)
    return float(score / np.linalg.norm(direction * deleted_residuals))


def _format_message(
    compiled: CompiledModel, point: ChangePoint, labels: Sequence[str], is_empty: bool
) -> str:
    finding = "that segment has almost no rows" if is_empty else "the data continue it"
    formula = " + ".join([compiled.formulas[point.index], *(f"same({label})" for label in labels)])
    return (
        f"{' + '.join(labels)} ends at {point.name} because segment {point.index + 1} does not "
        f"list it, and {finding}. The estimates, {point.name} included, are likely biased. "
        f"Write that segment as '{formula}'."
    )
