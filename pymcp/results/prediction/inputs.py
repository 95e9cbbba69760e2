"""The rows and draws that a prediction is computed for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

import numpy as np
import pandas as pd

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.errors import McpError, format_unknown_name
from pymcp.model.data import ModelData
from pymcp.model.draws import ParameterValues, split_by_parameter
from pymcp.model.locations import compute_row_locations, find_location_cells
from pymcp.model.spec import Model
from pymcp.priors.sampling import draw_deviations
from pymcp.results.state import FitState
from pymcp.typing import FloatArray
from pymcp.validation import check_array_size, check_choice, check_count, check_name

type GroupEffects = bool | str | Sequence[str]
type NewGroups = Literal["error", "sample"]


@dataclass(frozen=True, eq=False)
class PredictionInputs:
    """Encoded rows with the parameter draws that apply to them.

    Attributes:
        frame: The data frame behind `rows`.
        values: Draws without the excluded group effects, and with the effects of new groups.
        fitted_values: Draws with every effect, as they apply to the fitted rows.
        imputed: `Model.latent_rows` by draws; NaN under the prior.
        without: The first change point that never happens, in a counterfactual.
    """

    compiled: CompiledModel
    frame: pd.DataFrame
    rows: ModelData
    values: ParameterValues
    fitted_values: ParameterValues
    imputed: FloatArray
    without: str | None = None

    @property
    def model(self) -> Model:
        return self.compiled.model

    @property
    def draw_count(self) -> int:
        return self.imputed.shape[1]

    @property
    def is_as_fitted(self) -> bool:
        """Whether the rows and their predictors are those of the fit."""
        has_all_effects = len(self.values) == len(self.fitted_values)
        return self.rows is self.model.rows and has_all_effects and self.without is None

    def split_responses(self) -> list[PredictionInputs]:
        """Return a view per response. All share the draws, so new groups have one location."""
        response_indices = self.model.latent_rows // len(self.model.rows)
        views = []
        for index, compiled in enumerate(self.compiled.split_responses()):
            rows = compiled.model.rows
            if self.rows is not self.model.rows:
                rows = replace(self.rows, responses=self.rows.responses[index : index + 1])
            imputed = self.imputed[response_indices == index]
            views.append(replace(self, compiled=compiled, rows=rows, imputed=imputed))
        return views


def build_inputs(
    fit: FitState,
    newdata: Any = None,
    *,
    prior: bool = False,
    ndraws: int | None = None,
    group_effects: GroupEffects = True,
    new_groups: NewGroups = "error",
    rng: np.random.Generator | None = None,
    dpars: Collection[str] | None = None,
    unused: Collection[str | None] = (),
    reads_response: bool = False,
    without: str | None = None,
) -> PredictionInputs:
    """Select draws and encode `newdata`, which needs only the columns that `dpars` use.

    `unused` names the addition and series columns that the caller does not need.
    """
    compiled, model, draws = fit.compiled, fit.model, fit.get_draws(prior)
    check_choice("new_groups", new_groups, ("error", "sample"))
    count_change_points_before(model, without)
    effects = _select_group_effects(model, group_effects)
    draw_indices = _select_draw_indices(len(draws.pooled), ndraws)
    fitted_values = split_by_parameter(model, draws.pooled[draw_indices])
    imputed = draws.imputed.reshape(len(draws.pooled), len(model.latent_rows))[draw_indices].T
    dpars = model.dpars if dpars is None else dpars
    if newdata is not None:
        effects = {name for name in effects if model.parameter[name].dpar in (None, *dpars)}
    values = {
        name: drawn
        for name, drawn in fitted_values.items()
        if name in effects or model.parameter[name].role != "group_deviation"
    }
    frame, rows = compiled.data, model.rows
    if newdata is not None:
        frame = compiled.encoder.convert_newdata(newdata)
        group_cols = sorted({str(model.parameter[name].group_col) for name in effects})
        new_level_counts = _count_new_levels(compiled, frame, group_cols, new_groups)
        optional = _find_optional_columns(compiled, dpars, effects, unused) - set(group_cols)
        rows = compiled.encode_data(frame, optional=optional, response=reads_response)
        if new_level_counts:
            rng = rng or np.random.default_rng()
            deviations = _draw_new_groups(model, rows, fitted_values, new_level_counts, rng)
            for name in effects & deviations.keys():
                values[name] = np.vstack([values[name], deviations[name]])
    return PredictionInputs(compiled, frame, rows, values, fitted_values, imputed, without)


def count_change_points_before(model: Model, name: str | None) -> int:
    """Return how many change points precede the one called `name`; all of them for None."""
    names = [point.name for point in model.change_points]
    if name is None:
        return len(names)
    check_name("change point", name, names)
    return names.index(name)


def compute_locations(
    model: Model, rows: ModelData, values: ParameterValues, without: str | None = None
) -> list[FloatArray | float]:
    """Return each change point's location by row; infinity from `without` on."""
    kept = compute_row_locations(model, rows, values)[: count_change_points_before(model, without)]
    return [*kept, *[np.inf] * (len(model.change_points) - len(kept))]


def _find_optional_columns(
    compiled: CompiledModel,
    dpars: Collection[str],
    effects: set[str],
    unused: Collection[str | None],
) -> set[str]:
    """Return the columns that no term of `dpars`, change point or required addition reads."""
    model = compiled.model
    terms = [
        term
        for term in model.terms
        if term.dpar in dpars and (not term.group_col or term.parameter in effects)
    ]
    terms += [term for point in model.change_points for term in point.covariate_terms]
    offsets = [offset for offset in model.offsets if offset.dpar in dpars]
    special = {*compiled.encoder.addition_cols.values(), compiled.encoder.series_col}
    required = {
        compiled.par_x,
        *compiled.find_used_columns([*terms, *offsets]),
        *special - set(unused),
    }
    candidates = {*compiled.predictor_cols, *model.levels, *unused}
    return {column for column in candidates - required if column is not None}


def _select_draw_indices(draw_count: int, ndraws: int | None) -> slice | np.ndarray:
    """Select evenly spaced draws across all chains, the same on every call."""
    if ndraws is None:
        return slice(None)
    selected_count = check_count("ndraws", ndraws)
    if selected_count > draw_count:
        raise McpError(
            f"ndraws is {selected_count}, but the fit has {draw_count} draws. Omit it to use all."
        )
    return np.arange(selected_count) * draw_count // selected_count


def _select_group_effects(model: Model, group_effects: GroupEffects) -> set[str]:
    deviations = [p for p in model.parameters if p.role == "group_deviation"]
    names = [p.name for p in deviations]
    if isinstance(group_effects, bool | np.bool_):
        return set(names) if group_effects else set()
    patterns = [group_effects] if isinstance(group_effects, str) else group_effects
    if not isinstance(patterns, Collection) or not all(isinstance(p, str) for p in patterns):
        raise McpError(
            'group_effects must be True, False, "cp", "predictor", or names such as "cp_1_id" '
            f'and "*_id", not {group_effects!r}.'
        )
    selected = set()
    for pattern in patterns:
        if pattern in ("cp", "predictor"):
            selected |= {p.name for p in deviations if bool(p.change_point) == (pattern == "cp")}
        elif matches := {name for name in names if name == pattern or fnmatchcase(name, pattern)}:
            selected |= matches
        else:
            raise McpError(format_unknown_name("group effect", pattern, names))
    return selected


def _count_new_levels(
    compiled: CompiledModel, frame: pd.DataFrame, group_cols: list[str], new_groups: NewGroups
) -> dict[str, int]:
    counts = {}
    for column in group_cols:
        if column not in frame.columns:
            raise McpError(
                f"{format_unknown_name('column', column, frame.columns)} Add it to newdata, or "
                "pass group_effects=False to predict for the population."
            )
        new_labels = compiled.read_group_labels(frame, column)[len(compiled.model.levels[column]) :]
        if new_labels and new_groups == "error":
            raise McpError(
                f"The group {new_labels[0]!r} in column {column!r} is not in the fitted data. Pass "
                'new_groups="sample" to draw its effects from the hierarchy, or '
                "group_effects=False to predict for the population."
            )
        if new_labels:
            counts[column] = len(new_labels)
    return counts


def _draw_new_groups(
    model: Model,
    rows: ModelData,
    values: ParameterValues,
    level_counts: dict[str, int],
    rng: np.random.Generator,
) -> dict[str, FloatArray]:
    """Draw the deviations of the levels of `rows` that the fit does not have."""
    vector_count = sum(
        level_counts.get(str(p.group_col), 0)
        for p in model.parameters
        if p.role == "group_deviation"
    )
    if (column := model.cp_group_col) is not None and column in level_counts:
        # A group's own covariates bound its deviations.
        codes = rows.groups[column] - len(model.levels[column])
        new_rows = replace(rows, groups={column: codes}).take_rows(np.flatnonzero(codes >= 0))
        model = replace(model, rows=find_location_cells(model, new_rows).rows)
        vector_count += len(model.rows)
    draw_count = next(iter(values.values())).shape[-1]
    remedy = "Lower ndraws, or split newdata."
    check_array_size(vector_count * draw_count, "The new groups' effects", remedy)
    return draw_deviations(model, values, level_counts, rng)
