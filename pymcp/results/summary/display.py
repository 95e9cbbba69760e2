"""A fit as text and as HTML."""

import math
from html import escape
from textwrap import fill

import numpy as np
import pandas as pd

from pymcp.results.diagnostics.ending_terms import find_ending_terms
from pymcp.results.state import FitState
from pymcp.results.summary.change_points import change_points
from pymcp.results.summary.intervals import STATISTICS
from pymcp.results.summary.tables import summary

_DIAGNOSTIC_FORMATS = {"rhat": ".3f", "ess_bulk": ".0f", "ess_tail": ".0f"}


def format_summary(state: FitState, width: float = 0.95, *, prior: bool = False) -> pd.DataFrame:
    """Return `summary` as `print` rounds it: each estimate down to its SD's second digit.

    Args:
        width: The probability within each central interval.
        prior: Use prior draws.

    Returns:
        A table of text, ready for `to_latex` or `to_markdown`.

    Example:
        >>> print(fit.format_summary().to_latex(escape=True))
    """
    table = summary(state, width, prior=prior)
    formatted = table.astype(object)
    for column in table.columns.intersection([*STATISTICS, "sim"]):
        formatted[column] = list(map(_format_number, table[column], table["sd"], strict=True))
    for column, style in _DIAGNOSTIC_FORMATS.items():
        formatted[column] = [format(value, style) for value in table[column]]
    return formatted.where(table.notna(), "")


def format_text(state: FitState) -> str:
    lines = _format_heading(state)
    for title, table in _build_tables(state).items():
        lines += ["", f"{title}:", table.to_string(index_names=False)]
    for note in _format_notes(state):
        lines += ["", fill(note, 100)]
    return "\n".join(lines)


def format_html(state: FitState) -> str:
    parts = ["<pre>" + escape("\n".join(_format_heading(state))) + "</pre>"]
    for title, table in _build_tables(state).items():
        parts += [f"<p><b>{escape(title)}</b></p>", table.to_html(index_names=False, border=0)]
    parts += [f"<p>{escape(note)}</p>" for note in _format_notes(state)]
    # The classes keep a notebook from reading dollar signs in names as mathematics.
    return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(parts) + "</div>"


def _format_heading(state: FitState) -> list[str]:
    model, compiled = state.model, state.compiled
    links = ", ".join(f"{dpar} = {link}" for dpar, link in model.links.items())
    data = f"Data: {len(model.rows):,} rows"
    if missing_count := int(np.isnan(model.rows.responses).all(axis=0).sum()):
        data += f" ({missing_count:,} with no response)"
    data += "".join(f", {len(levels):,} levels of {name}" for name, levels in model.levels.items())
    lines = [f"Family: {model.family.name}", f"Links: {links}", data]
    if compiled.par_x is not None:
        lines.append(f"Change-point variable (par_x): {compiled.axis.format_name(compiled.par_x)}")
    lines += ["Segments:", *(f"  {k}: {text}" for k, text in enumerate(compiled.formulas, start=1))]
    for point in model.change_points:
        terms = find_ending_terms(compiled, point)
        if labels := [label if dpar == "mu" else f"{label} in {dpar}" for dpar, label in terms]:
            lines.append(f"Terms that end at {point.name}: {', '.join(labels)}")
    counts = []
    if state.posterior_draws:
        chain_count, iteration_count, _ = state.posterior_draws.values.shape
        chains = f"{chain_count} chain{'s' * (chain_count != 1)}"
        counts.append(f"{chain_count * iteration_count:,} from {chains} ({state.sampler} sampler)")
    if state.prior_draws:
        counts.append(f"{len(state.prior_draws.pooled):,} from the prior")
    return [*lines, f"Draws: {', '.join(counts) or 'none'}"]


def _build_tables(state: FitState) -> dict[str, pd.DataFrame]:
    if not (state.posterior_draws or state.prior_draws):
        return {}
    prior, axis, points = (
        state.posterior_draws is None,
        state.compiled.axis,
        state.model.change_points,
    )
    title = f"Population-level parameters{' under the prior' * prior}, with 95% intervals"
    tables = {title: format_summary(state, prior=prior)}
    if not points:
        return tables
    if axis.kind != "number" or axis.transform or any(point.covariate_terms for point in points):
        tables[f"Change points in {state.compiled.par_x}"] = format_locations(
            change_points(state, prior=prior)
        )
    modes = change_points(state, interval="hdi", prior=prior)
    if len(separate := modes[modes["prob"] < 1]):
        title = "Change points with several modes, which a mean does not describe"
        tables[title] = format_locations(separate.round({"prob": 2}))
    return tables


def format_locations(table: pd.DataFrame) -> pd.DataFrame:
    if table["median"].dtype.kind != "f":
        return table
    sds = (table["upper"] - table["lower"]) / 4
    return table.assign(
        **{
            name: list(map(_format_number, table[name], sds, strict=True))
            for name in ("median", "lower", "upper")
        }
    )


def _format_number(value: float, sd: float) -> str:
    """Round to the SD's second digit, however far the value is from zero."""
    if not (0 < sd < math.inf and 0 < abs(value) < math.inf):
        return f"{value:.10g}"
    last_exponent = math.floor(math.log10(sd)) - 1
    if -7 <= last_exponent <= 5:
        return f"{value:.{max(-last_exponent, 0)}f}"
    digit_count = math.floor(math.log10(abs(value))) - last_exponent
    return f"{value:.{min(max(digit_count, 1), 16)}e}"


def _format_notes(state: FitState) -> list[str]:
    notes, axis, par_x = [], state.compiled.axis, state.compiled.par_x
    if not (state.posterior_draws or state.prior_draws):
        return [f"Parameters: {', '.join(state.model.parameter)}"]
    if axis.is_date:
        notes.append(f"As a number, {par_x} is in days since {axis.format_location(0.0)}.")
    if deviations := [p.name for p in state.model.parameters if p.role == "group_deviation"]:
        notes.append(f"Group-level effects, shown by ranef() and coef(): {', '.join(deviations)}")
    return notes + [f"Warning: {message}" for message in state.warnings]
