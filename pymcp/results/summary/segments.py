"""The table of segments: their ends, levels, slopes and jumps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.data.time_axis import Axis
from pymcp.errors import McpError
from pymcp.model.draws import ParameterValues, split_by_parameter
from pymcp.model.linear_predictor import SegmentBasis
from pymcp.model.locations import compute_coefficient, compute_row_locations
from pymcp.model.terms import Offset, Term
from pymcp.model.transitions import ABRUPT
from pymcp.results.prediction.chunks import apply_inverse_link
from pymcp.results.state import FitState
from pymcp.results.summary.intervals import compute_median_interval
from pymcp.results.summary.reference_rows import build_reference_rows, encode_reference_rows
from pymcp.typing import FloatArray
from pymcp.validation import check_choice, check_name, check_width

type Scale = Literal["response", "linear"]


def segments(
    state: FitState,
    dpar: str = "mu",
    width: float = 0.95,
    *,
    scale: Scale = "response",
    at: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    per: Literal["year", "month", "week", "day", "hour"] | None = None,
    prior: bool = False,
) -> pd.DataFrame:
    """Summarize each segment of the curve, draw by draw.

    A gradual transition is left out, so that the table describes the lines that it connects.

    Args:
        dpar: The distributional parameter whose curve it is.
        width: The probability within each central interval.
        scale: "linear" gives levels and slopes on the link scale. A binomial level is a
            probability on the response scale.
        at: One value for a covariate, by column. By default, numeric covariates are at their mean
            and factors at their reference level.
        by: Factors or grouping columns, for a table per level. A group's includes its own effects.
        per: The unit of time for slopes, if x holds dates or durations; by default, a day.
        prior: Use prior draws.

    Returns:
        A row per segment. `start`, `end`, `length`, `start_level`, `end_level`, `slope`,
        `slope_change` and `jump` are medians, each followed by its `_lower` and `_upper`. The slope
        is the rise from the x-terms alone, over the length. The last two columns compare with the
        previous segment.

    Example:
        >>> fit.segments(by="arm", per="year")[["slope", "slope_lower", "slope_upper"]]
    """
    compiled, width = state.compiled, check_width(width)
    check_name("dpar", dpar, state.model.dpars)
    check_choice("scale", scale, ("response", "linear"))
    if compiled.par_x is None:
        raise McpError("This model has no x for a segment to lie along. Name one with par_x=.")
    slope_unit = _read_slope_unit(compiled.axis, per)
    by = [] if by is None else [by] if isinstance(by, str) else list(by)
    for column in by:
        check_name(
            "factor or grouping column", column, [*compiled.factor_levels, *state.model.levels]
        )
    frame = build_reference_rows(compiled, by, at)
    for column in at or {}:
        if column not in by and frame[column].nunique() > 1:
            raise McpError(f"segments() takes one value for {column!r}. Call it once for each.")
    values = {
        name: draws
        for name, draws in split_by_parameter(state.model, state.get_draws(prior).pooled).items()
        if draws.ndim == 1 or state.model.parameter[name].group_col in by
    }
    tables = []
    for view in compiled.split_responses():
        for index in range(len(frame)):
            curve = _Curve(view, values, frame.iloc[[index]], by, dpar, scale)
            table = _tabulate_quantities(curve.compute_quantities(slope_unit), compiled.axis, width)
            keys = {"response": view.model.response.name} if view is not compiled else {}
            keys |= {column: frame[column].iloc[index] for column in by}
            tables.append(pd.concat([pd.DataFrame(keys, table.index), table], axis=1))
    return pd.concat(tables)


def _read_slope_unit(axis: Axis, per: str | None) -> float:
    check_choice("per", per, (None, "year", "month", "week", "day", "hour"))
    if per is None:
        return 1.0
    if not (axis.is_date or axis.is_duration):
        raise McpError(f"per={per!r} needs an x of dates or durations, but x holds numbers.")
    return axis.parse_duration(f"1 {per}")


def _tabulate_quantities(
    quantities: Mapping[str, FloatArray], axis: Axis, width: float
) -> pd.DataFrame:
    converters = {"start": axis.to_own_type, "end": axis.to_own_type, "length": axis.to_duration}
    columns = {
        name + suffix: converters.get(name, np.asarray)(column)
        for name, draws in quantities.items()
        for suffix, column in zip(
            ("", "_lower", "_upper"), compute_median_interval(draws, width), strict=True
        )
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(quantities["start"]) + 1, name="segment"))


class _Curve:
    """One dpar along x, for one response and one row of covariates."""

    def __init__(
        self,
        compiled: CompiledModel,
        values: ParameterValues,
        row: pd.DataFrame,
        groups: Sequence[str],
        dpar: str,
        scale: Scale,
    ) -> None:
        model = compiled.model
        points = tuple(replace(p, transition=ABRUPT, width=None) for p in model.change_points)
        self._model, self._compiled = replace(model, change_points=points), compiled
        self._values, self._row, self._groups = values, row, groups
        self._dpar, self._scale = dpar, scale
        self._encoded = encode_reference_rows(compiled, row, groups=groups)
        self._locations = [
            location[0] for location in compute_row_locations(model, self._encoded, values)
        ]
        self._draw_count = next(iter(values.values())).shape[-1]
        self._terms: list[Term | Offset] = [*model.offsets]
        self._terms += [term for term in model.terms if term.parameter in values]
        # Such as seasons: functions of x that are not x-terms.
        self._x_columns = {t.column for t in self._terms if compiled.is_function_of_x(t)}

    def compute_quantities(self, slope_unit: float) -> dict[str, FloatArray]:
        """Return each column of the table as segments by draws."""
        inner, axis = self._locations, self._compiled.axis
        x_min, x_max = (np.full(self._draw_count, end) for end in self._model.x_range)
        edges = np.array([np.min([x_min, *inner], 0), *inner, np.max([x_max, *inner], 0)])
        starts, ends = edges[:-1], edges[1:]
        (start_levels, start_trends), (end_levels, end_trends) = (
            np.stack([self._compute_levels(k, x) for k, x in enumerate(bounds, start=1)], axis=1)
            for bounds in (starts, ends)
        )
        slopes = slope_unit * (end_trends - start_trends) / (ends - starts)
        undefined = np.full((1, self._draw_count), np.nan)
        return {
            "start": starts,
            "end": ends,
            "length": np.diff(axis.from_number(edges) if axis.transform else edges, axis=0),
            "start_level": start_levels,
            "end_level": end_levels,
            "slope": slopes,
            "slope_change": np.diff(slopes, axis=0, prepend=undefined),
            "jump": start_levels - np.vstack([undefined, end_levels[:-1]]),
        }

    def _compute_levels(self, segment: int, x: FloatArray) -> FloatArray:
        """Return the segment's level and its trend at each draw's own x, which may be its end."""
        model, rows = self._model, self._encoded
        if self._x_columns:
            frame = self._row.iloc[np.zeros(len(x), int)]
            rows = encode_reference_rows(self._compiled, frame, x, self._groups)
        # Each draw is a row, and later change points never happen.
        locations: list[FloatArray | float] = [c[:, None] for c in self._locations[: segment - 1]]
        locations += [np.inf] * (model.segment_count - segment)
        basis = SegmentBasis(model, replace(rows, x=x), {}, locations)
        is_mean = self._dpar == "mu" and self._scale == "response"
        linear = {
            name: np.zeros((2, len(x)))
            for name in (model.family.mean_dpars if is_mean else [self._dpar])
        }
        for term in self._terms:
            if term.dpar in linear and term.first_segment <= segment <= term.last_segment:
                addend = basis.compute_column(term)[:, 0]
                if isinstance(term, Term):
                    addend = addend * compute_coefficient(term, self._encoded, self._values)[0]
                linear[term.dpar][: 1 if term.column in self._x_columns else 2] += addend
        if self._scale == "linear":
            return linear[self._dpar]
        natural = {name: apply_inverse_link(model, name, value) for name, value in linear.items()}
        return model.family.compute_mean(natural) if is_mean else natural[self._dpar]
