"""The segment basis and the linear predictors as text, from the expressions of `transitions`."""

from collections import defaultdict

from pymcp.backends.codegen.context import CodeContext
from pymcp.backends.codegen.locations import LocationRenderer
from pymcp.expressions.nodes import Expression, Operation, Reference, collect_references
from pymcp.model.spec import Response
from pymcp.model.terms import Offset, Term, merge_adjacent_terms
from pymcp.model.transitions import (
    TRANSITIONS,
    X,
    build_distance,
    build_weight,
    refer_to_ramp,
    refer_to_step,
)

LOCATION, WIDTH = Reference("location"), Reference("width")


class PredictorRenderer:
    def __init__(self, context: CodeContext, locations: LocationRenderer) -> None:
        self.context, self.model, self.locations = context, context.model, locations
        self.row = context.dialect.row_subscript
        self._basis_identifiers = {X.name: "x"}
        for point in self.model.change_points:
            for suffix, refer in ("step", refer_to_step), ("ramp", refer_to_ramp):
                identifier = context.identifiers.get_parameter(point.name, suffix)
                self._basis_identifiers[refer(point.index).name] = identifier

    def render_basis(self) -> dict[str, str]:
        """Return the definitions that the predictors use, by identifier and in dependency order."""
        model, identifiers = self.model, self.context.identifiers
        segments = sorted({term.first_segment for term in model.terms if term.power})
        distances = {segment: build_distance(segment, model.segment_count) for segment in segments}
        terms: list[Term | Offset] = [*merge_adjacent_terms(model.terms), *model.offsets]
        weights = [build_weight(term, model.segment_count) for term in terms]
        used = set().union(*map(collect_references, [*weights, *distances.values()]))
        definitions = {}
        for point in model.change_points:
            location = self.locations.render_row_location(point)
            if point.covariate_terms:
                identifier = identifiers.get_parameter(point.name, "location")
                definitions[identifier], location = location, identifier + self.row
            texts = {X.name: f"x{self.row}", LOCATION.name: location}
            texts[WIDTH.name] = identifiers.get_parameter(point.width) if point.width else ""
            transition, distance = TRANSITIONS[point.transition], Operation("-", (X, LOCATION))
            for name, expression in (
                (refer_to_step(point.index).name, transition.build_step(distance, WIDTH)),
                (refer_to_ramp(point.index).name, transition.build_ramp(distance, WIDTH)),
            ):
                if name in used:
                    text = self.context.render(expression, texts.__getitem__)
                    definitions[self._basis_identifiers[name]] = text
        return definitions | {
            identifiers.get_distance(segment): self._render_basis_expression(distance)
            for segment, distance in distances.items()
            if isinstance(distance, Operation)
        }

    def render_addends(self, response: Response, dpar: str) -> list[str]:
        """Render a linear predictor, with one addend for the terms that share their segments."""
        terms: list[Term | Offset] = [*self.model.offsets, *merge_adjacent_terms(response.terms)]
        products_by_weight: dict[Expression, list[str]] = defaultdict(list)
        for term in terms:
            if term.dpar == dpar:
                weight = build_weight(term, self.model.segment_count)
                products_by_weight[weight].append(self._render_product(term))
        addends = []
        for weight, products in products_by_weight.items():
            if weight == 1.0:
                addends += products
                continue
            factor, total = self._render_basis_expression(weight), " + ".join(products)
            factor = f"({factor})" if isinstance(weight, Operation) else factor
            addends.append(f"{factor} * ({total})" if len(products) > 1 else f"{factor} * {total}")
        return addends

    def _render_basis_expression(self, expression: Expression) -> str:
        return self.context.render(
            expression, lambda name: self._basis_identifiers[name] + self.row
        )

    def _render_product(self, term: Term | Offset) -> str:
        identifiers, factors = self.context.identifiers, []
        if isinstance(term, Term):
            level = (
                term.group_col and f"[{identifiers.get_group(term.group_col, 'index')}{self.row}]"
            )
            factors.append(identifiers.get_parameter(term.parameter) + (level or ""))
        if term.column is not None:
            factors.append(identifiers.get_column(term.column) + self.row)
        if term.power:
            distance = build_distance(term.first_segment, self.model.segment_count)
            base = self._render_basis_expression(distance)
            if isinstance(distance, Operation):
                base = identifiers.get_distance(term.first_segment) + self.row
            power = f"{self.context.dialect.power_operator}{term.power}" if term.power > 1 else ""
            factors.append(base + power)
        return " * ".join(factors)
