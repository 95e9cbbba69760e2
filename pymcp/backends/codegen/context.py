"""A model as generated code sees it: its identifiers, its data arrays and its expressions."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymcp.backends.codegen.identifiers import Identifiers
from pymcp.distributions.truncated import get_untruncated_support
from pymcp.expressions.analysis import apply_operator
from pymcp.expressions.nodes import Expression, Operation, Reference, collect_references
from pymcp.expressions.rendering import render_expression, render_number
from pymcp.families.additions import ADDITIONS
from pymcp.families.links import LINKS
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Model, Response
from pymcp.typing import FloatArray, IntArray


@dataclass(frozen=True)
class Dialect:
    """The syntax of a target language.

    Attributes:
        forbidden_pattern: Matches the characters that an identifier cannot contain.
        function_prefix: What precedes the name of a function that is not in `function_names`.
        function_names: The functions of `OPERATORS` that the language names differently.
        row_subscript: What follows a vector to give its value in the current row.
        level_subscript: The same for the current group level.
        cell_subscript: The same for the current level's column of a matrix of cells by levels.
        cell_axis: The further arguments that make `min` or `max` reduce that column.
    """

    forbidden_pattern: str
    first_index: int
    power_operator: str
    function_prefix: str
    function_names: Mapping[str, str]
    row_subscript: str
    level_subscript: str
    cell_subscript: str
    cell_axis: str

    def translate(self, text: str) -> str:
        """Convert arithmetic from the syntax of priors."""
        return re.sub(
            r"\b\w+(?=\()",
            lambda match: self.function_names.get(match[0], self.function_prefix + match[0]),
            text.replace("^", self.power_operator),
        )


@dataclass(frozen=True, eq=False)
class ResponseContext:
    """One response at `CodeContext.rows`.

    Attributes:
        weights: None if they have no effect. Missing responses have weight 1.
        latent_indices: For each missing response in row order, its index in `Model.latent_rows`.
    """

    spec: Response
    identifiers: Identifiers
    values: FloatArray
    weights: FloatArray | None
    latent_indices: IntArray

    @cached_property
    def is_observed(self) -> np.ndarray:
        return ~np.isnan(self.values)

    def get_identifier(self, suffix: str) -> str:
        return self.identifiers.get_response(self.spec.name, suffix)


class CodeContext:
    """What every part of a generator reads. Nothing changes it after construction.

    Attributes:
        row_indices: The rows that the density needs: a time series whole and in time order, or
            else those with an observed response.
    """

    def __init__(self, model: Model, dialect: Dialect) -> None:
        self.model, self.dialect = model, dialect
        self.identifiers = Identifiers(model, dialect.forbidden_pattern)
        self.row_indices = _select_rows(model)
        self.rows = model.rows.take_rows(self.row_indices)
        self.responses = [self._build_response(index) for index in range(len(model.responses))]

    def _build_response(self, index: int) -> ResponseContext:
        model, values = self.model, self.rows.responses[index]
        weights = np.where(np.isnan(values), 1.0, self.rows.get_addition("weights"))
        flat_indices = index * len(model.rows) + self.row_indices[np.isnan(values)]
        return ResponseContext(
            model.responses[index],
            self.identifiers,
            values,
            weights if (weights != 1).any() else None,
            np.searchsorted(model.latent_rows, flat_indices if model.arma else []),
        )

    def build_row_arrays(self) -> dict[str, np.ndarray]:
        """Return the predictors and additions by identifier, each with an element per row."""
        model, rows, identifiers = self.model, self.rows, self.identifiers
        arrays: dict[str, np.ndarray] = {}
        if model.change_points or any(term.power for term in model.terms):
            arrays["x"] = rows.x
        location_terms = [term for point in model.change_points for term in point.terms]
        columns = {term.column for term in (*model.terms, *location_terms)}
        for column in sorted(
            c for c in columns | {o.column for o in model.offsets} if c is not None
        ):
            arrays[identifiers.get_column(column)] = rows.columns[column]
        for group_col in model.levels:
            indices = rows.groups[group_col] + self.dialect.first_index
            arrays[identifiers.get_group(group_col, "index")] = indices
        arrays |= {name: rows.additions[name] for name in self._scale_additions}
        if "trials" in rows.additions:
            arrays["trials"] = rows.additions["trials"].astype(np.int64)
        for response in self.responses:
            if response.weights is not None:
                arrays[response.get_identifier("weights")] = response.weights
        return arrays

    def build_series_arrays(self) -> dict[str, np.ndarray]:
        """Return the responses and, in a time series, each row's number of predecessors."""
        arrays = {response.get_identifier("y"): response.values for response in self.responses}
        series = self.rows.series
        if self.model.arma is None:
            return arrays
        return arrays | {"n_earlier": np.arange(len(series)) - np.searchsorted(series, series)}

    @property
    def _scale_additions(self) -> list[str]:
        return [n for n in ADDITIONS if n in self.rows.additions and ADDITIONS[n].sigma_template]

    def get_lag_dpars(self, kind: str) -> dict[int, str]:
        """Return the dpars of the kind "ar" or "ma", by lag."""
        return {dpar.lag: dpar.name for dpar in self.model.dpars.values() if dpar.kind == kind}

    def render(self, expression: Expression, lookup: Callable[[str], str] | None = None) -> str:
        """Render `expression`. `lookup` gives each reference's text; by default, a parameter's."""
        lookup = lookup or self.identifiers.get_parameter
        names = sorted(collect_references(expression))
        placeholders = {name: f"ref{index}" for index, name in enumerate(names)}
        text = self.dialect.translate(
            render_expression(_rename_references(expression, placeholders))
        )
        return re.sub(r"\bref(\d+)\b", lambda match: lookup(names[int(match[1])]), text)

    def render_operand(self, expression: Expression) -> str:
        """Render `expression` so that it keeps its meaning beside any operator."""
        text = self.render(expression)
        return f"({text})" if isinstance(expression, Operation) or text[0] == "-" else text

    def render_bounds(self, prior: Distribution) -> tuple[str | None, str | None]:
        """Render the bounds of a truncated prior's support, with None for an infinite one."""
        lower, upper = (
            None if bound in (-np.inf, np.inf) else self.render(bound)
            for bound in build_support_bounds(prior)
        )
        return lower, upper

    def adjust_sigma(self, response: ResponseContext, sigma: str) -> str:
        """Apply the lower bound and the additions to the text of sigma on its natural scale."""
        translate = self.dialect.translate
        if response.spec.sigma_floor:
            sigma = translate("max({}, {})").format(sigma, render_number(response.spec.sigma_floor))
        for name in self._scale_additions:
            template = translate(str(ADDITIONS[name].sigma_template))
            sigma = template.format(sigma=sigma, value=name + self.dialect.row_subscript)
        return sigma

    def render_lagged_response(self, y: str) -> str:
        """Render the response `y` on the link scale, as `ar()` and `ma()` use it."""
        model, translate = self.model, self.dialect.translate
        forward_template = LINKS[model.links["mu"]].forward_template
        assert model.arma is not None
        assert forward_template is not None
        return translate(forward_template.format(model.family.templates.lag_transform)).format(
            y=y,
            threshold=render_number(model.arma.threshold),
            trials="trials" + self.dialect.row_subscript,
        )


def build_support_bounds(prior: Distribution) -> tuple[Expression, Expression]:
    """Return the bounds of a prior's support after truncation."""

    def build_tighter(operator: str, bound: Expression, other: Expression) -> Expression:
        if other in (-np.inf, np.inf):
            return bound
        return other if bound in (-np.inf, np.inf) else apply_operator(operator, bound, other)

    lower, upper = get_untruncated_support(prior)
    return build_tighter("max", prior.lower, lower), build_tighter("min", prior.upper, upper)


def _select_rows(model: Model) -> IntArray:
    rows = model.rows
    if model.arma is not None:
        return np.lexsort((rows.x, rows.series))
    observed = np.flatnonzero(~np.isnan(rows.responses).all(axis=0))
    return observed if len(observed) else np.arange(len(rows))


def _rename_references(expression: Expression, names: Mapping[str, str]) -> Expression:
    if isinstance(expression, Reference):
        return Reference(names[expression.name])
    if isinstance(expression, Operation):
        operands = tuple(_rename_references(operand, names) for operand in expression.operands)
        return Operation(expression.operator, operands)
    return expression
