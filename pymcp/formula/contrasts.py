"""The columns of a list of terms, by R's rules for contrasts."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from pymcp.data.variables import Column, Part, VariableEvaluator, check_cell_count
from pymcp.formula.model_formula import check_coefficient_count
from pymcp.formula.parameter_names import (
    format_basis_names,
    format_level_name,
    format_variable_name,
)
from pymcp.formula.term_algebra import BASES, Product, split_power
from pymcp.syntax.ast import Call, Node


@dataclass(frozen=True)
class Effect:
    """One column of a model matrix: `d**power` times the product of `parts`."""

    name: str
    power: int = 0
    parts: Column = ()

    @property
    def cell(self) -> frozenset[Part]:
        """The factor levels outside which the column is zero."""
        return frozenset(part for part in self.parts if part.is_level)

    @property
    def is_numeric(self) -> bool:
        """False for intercepts and contrasts."""
        return self.power > 0 or not all(part.is_level for part in self.parts)


INTERCEPT = Effect("Intercept")
type EncodedTerms = dict[Product, list[Effect]]


def encode_terms(
    products: Sequence[Product],
    has_intercept: bool,
    reused: EncodedTerms,
    evaluator: VariableEvaluator,
    x_variable: Node | None,
) -> EncodedTerms:
    """Return the effects of `products`, given the terms that keep an earlier segment's coding."""
    has_baseline = has_intercept or any(is_cell_means_term(e, evaluator) for e in reused.values())
    earlier_terms = [frozenset(product) for product in reused]
    encoded: EncodedTerms = {}
    effect_count = 0
    for product in products:
        variables, factors = frozenset(product), []
        for variable in product:
            if not evaluator.is_factor(variable):
                factors.append(_encode_numeric(variable, evaluator, x_variable))
                continue
            # A factor gets contrasts if the rest of the term is already in the model.
            margin = variables - {variable}
            uses_contrasts = not margin or any(margin <= other for other in earlier_terms)
            # Without an intercept, R gives all levels to the first such factor. That would be
            # collinear where the margin is itself a term, so there the contrasts stay.
            if uses_contrasts and not has_baseline and not (margin and margin in earlier_terms):
                uses_contrasts, has_baseline = False, True
            factors.append(_encode_factor(variable, uses_contrasts, evaluator))
        effect_count += math.prod(map(len, factors))
        check_coefficient_count(effect_count)
        check_cell_count(len(evaluator), effect_count)
        # The first variable changes fastest, as in R.
        combinations = itertools.product(*factors[::-1])
        encoded[product] = [_multiply_effects(effects[::-1]) for effects in combinations]
        earlier_terms.append(variables)
    return encoded


def is_cell_means_term(effects: list[Effect], evaluator: VariableEvaluator) -> bool:
    """Return whether a term has a column for each cell of its factors, like an intercept."""
    if effects[0].is_numeric:
        return False
    factors = (evaluator.read_factor(part.variable) for part in effects[0].parts)
    return len(effects) == math.prod(len(factor.levels) for factor in factors)


def _multiply_effects(effects: Sequence[Effect]) -> Effect:
    name = ".".join(effect.name for effect in effects)
    parts = tuple(part for effect in effects for part in effect.parts)
    return Effect(name, sum(effect.power for effect in effects), parts)


def _encode_numeric(
    variable: Node, evaluator: VariableEvaluator, x_variable: Node | None
) -> list[Effect]:
    base, power = split_power(variable, x_variable)
    if base == x_variable:
        return [Effect(format_variable_name(variable), power)]
    values = evaluator.evaluate(variable)
    if isinstance(variable, Call) and variable.function in BASES:
        transform = evaluator.coding.transforms[variable]
        names = format_basis_names(variable, transform, values.shape[1])
        return [Effect(name, 0, (Part(variable, index),)) for index, name in enumerate(names)]
    return [Effect(format_variable_name(variable), 0, (Part(variable),))]


def _encode_factor(
    variable: Node, uses_contrasts: bool, evaluator: VariableEvaluator
) -> list[Effect]:
    _, labels, levels = evaluator.read_factor(variable)
    if len(levels) < 2:
        raise variable.create_error(
            f"The factor '{variable.source}' has one level, {labels[0]!r}. Drop the term."
        )
    check_coefficient_count(len(levels) - 1)
    return [
        Effect(format_level_name(variable, levels[i], labels[i]), 0, (Part(variable, i, True),))
        for i in range(1 if uses_contrasts else 0, len(levels))
    ]
