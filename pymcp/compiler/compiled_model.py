"""A model, with what relates it to the user's formulas and data."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from pymcp.data.encoder import Encoder
from pymcp.data.frames import convert_to_frame
from pymcp.data.time_axis import Axis
from pymcp.data.variables import VariableEvaluator
from pymcp.errors import McpError, format_list
from pymcp.expressions.nodes import Expression
from pymcp.expressions.rendering import render_prior
from pymcp.formula.term_algebra import PERIODIC_FUNCTIONS
from pymcp.model.data import ModelData
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Model
from pymcp.model.terms import Offset, Term
from pymcp.priors.defaults import Prior, widen_prior
from pymcp.priors.resolver import Resolver
from pymcp.priors.summary import PriorSummaryRow, build_deviation_priors, describe_prior
from pymcp.syntax.ast import Node, is_call


@dataclass(frozen=True, eq=False)
class CompiledModel:
    """The result of `compile_model`.

    Attributes:
        data: A copy of the frame, with its index and attrs, and with numeric text parsed.
        predictor_cols: The columns of x, terms, offsets and `cp()`, but not grouping columns.
        factor_levels: By column, as the data's own values.
        priors: As they are stated, for all parameters but group deviations.
        term_labels: The term of each coefficient and deviation of a dpar, as `same()` takes it.
        min_segment_label: `min_segment` for display, or "" if there is none.
        response_problem: Why default priors cannot be computed from the responses, if so.
        arguments: JSON values for which `compile_model(data=data, **arguments)` gives this model.
    """

    model: Model
    data: pd.DataFrame
    formulas: tuple[str, ...]
    predictor_cols: tuple[str, ...]
    factor_levels: Mapping[str, tuple[Any, ...]]
    encoder: Encoder
    priors: Mapping[str, Prior]
    term_labels: Mapping[str, str]
    min_segment_label: str
    response_problem: str | None
    arguments: Mapping[str, Any]

    @property
    def response_col(self) -> str:
        return self.model.response.name

    @property
    def trials_col(self) -> str | None:
        return self.encoder.addition_cols.get("trials")

    @property
    def weights_col(self) -> str | None:
        return self.encoder.addition_cols.get("weights")

    @property
    def par_x(self) -> str | None:
        """The column of x. `axis` has its transform, if any."""
        return self.encoder.par_x

    @property
    def axis(self) -> Axis:
        return self.encoder.x_axis

    @property
    def group_levels(self) -> dict[str, tuple[Any, ...]]:
        """The data's own values, for each grouping column and the series column."""
        columns = (*self.encoder.group_cols, self.encoder.series_col)
        return {column: tuple(self.encoder.coding.levels[column]) for column in columns if column}

    @cached_property
    def prior_strings(self) -> dict[str, str]:
        """The priors at full precision, so that they give the same model as `prior`."""
        return {
            name: prior.rule if self._is_unresolved(prior) else render_prior(prior.value)
            for name, prior in self._all_priors.items()
        }

    @cached_property
    def prior_summary_rows(self) -> dict[str, PriorSummaryRow]:
        model, rows = self.model, {}
        for name, prior in self._all_priors.items():
            parameter = model.parameter[name]
            row = describe_prior(parameter, prior, model, self.axis, self.min_segment_label)
            rows[name] = replace(row, prior=prior.rule) if self._is_unresolved(prior) else row
        return rows

    def encode_data(
        self, newdata: Any, *, optional: Collection[str] = (), response: bool = True
    ) -> ModelData:
        """Encode `newdata` with the fitted levels and transforms.

        The responses, the additions that predictions ignore, and the `optional` columns may be
        absent. What depends on an absent column is NaN, except that x and group codes are 0.
        """
        return self.encoder.encode(self._create_evaluator(newdata), optional, response)

    def read_group_labels(self, newdata: Any, column: str) -> tuple[str, ...]:
        """Return the label of each code of `encode_data`: the fitted groups, then unseen ones."""
        return tuple(self._create_evaluator(newdata).read_codes(column)[1])

    def find_used_columns(self, terms: Iterable[Term | Offset]) -> set[str]:
        """Return the data columns that `terms` multiply: not their distance along x, or groups."""
        evaluator = VariableEvaluator(self.data, self.encoder.coding)
        variables = {variable for term in terms for variable in self._iter_variables(term)}
        return {name for variable in variables for name in evaluator.find_columns(variable)}

    def is_function_of_x(self, term: Term | Offset) -> bool:
        """Return whether the column of `term` depends on x, as in `sin(x)` or `poly(x, 2)`."""
        return self.par_x in self.find_used_columns([term])

    def is_seasonal(self, term: Term | Offset) -> bool:
        """Return whether `term` has a periodic function, such as `fourier()`, of any column."""
        nodes = (node for variable in self._iter_variables(term) for node in variable.iter_nodes())
        return any(is_call(node, *PERIODIC_FUNCTIONS) for node in nodes)

    def split_responses(self) -> list[CompiledModel]:
        """Return a view per response, as `Model.split_responses` does."""
        if len(self.model.responses) == 1:
            return [self]
        return [
            replace(
                self,
                model=model,
                encoder=replace(self.encoder, response_cols=(model.response.name,)),
            )
            for model in self.model.split_responses()
        ]

    def resolve_expression(self, node: Node) -> Expression:
        """Return one side of a hypothesis as an expression in `Model.scalar_names`."""
        model = self.model
        names, response_col = dict.fromkeys(model.scalar_names), model.responses[0].name
        resolver = Resolver(model.parameter, self.data, self.axis, self.par_x, response_col, names)
        return resolver.resolve_expression(node)

    def is_default(self, name: str) -> bool:
        return name not in self.priors or self.priors[name].is_default

    def require_priors(self) -> None:
        """Raise if `model` has placeholders for default priors that depend on a response."""
        if names := [name for name, prior in self.priors.items() if self._is_unresolved(prior)]:
            raise McpError(
                f"{self.response_problem} The default priors of {format_list(names)} take their "
                "scale from it, so give a response, or priors of your own for those."
            )

    def with_wide_slopes(self, names: Iterable[str]) -> CompiledModel:
        """Return the model with Cauchy priors instead of the default normal priors of `names`."""
        widened = {}
        for name in names:
            match self.priors.get(name):
                case Prior(value=Distribution(name="dnorm"), is_default=True) as prior:
                    widened[name] = widen_prior(prior)
                case _:
                    raise McpError(f"{name} has no default normal prior to widen.")
        arguments = {**self.arguments, "wide_slopes": [*self.arguments["wide_slopes"], *widened]}
        return replace(self.with_default_priors(widened), arguments=arguments)

    def with_default_priors(self, priors: Mapping[str, Prior]) -> CompiledModel:
        """Return the model with `priors` replacing some scalars' default priors."""
        parameters = tuple(
            replace(p, prior=priors[p.name].value) if p.name in priors else p
            for p in self.model.parameters
        )
        model = replace(self.model, parameters=parameters)
        return replace(self, model=model, priors={**self.priors, **priors})

    def without_truncation(self) -> CompiledModel:
        """Apply `Model.without_truncation`, and record that in `arguments`."""
        arguments = {**self.arguments, "untruncated": True}
        return replace(self, model=self.model.without_truncation(), arguments=arguments)

    @cached_property
    def _all_priors(self) -> dict[str, Prior]:
        priors = {**self.priors, **build_deviation_priors(self.model)}
        return {p.name: priors[p.name] for p in self.model.parameters if p.name in priors}

    def _is_unresolved(self, prior: Prior) -> bool:
        return self.response_problem is not None and prior.uses_response

    def _create_evaluator(self, newdata: Any) -> VariableEvaluator:
        return VariableEvaluator(convert_to_frame(newdata), self.encoder.coding.copy())

    def _iter_variables(self, term: Term | Offset) -> Iterator[Node]:
        columns = self.encoder.columns
        if isinstance(term, Offset):
            yield from self.encoder.offsets[term.column - len(columns)]
        elif term.column is not None:
            yield from (part.variable for part in columns[term.column])
