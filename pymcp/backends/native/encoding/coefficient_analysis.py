"""Find the coefficients that can be updated as one normal vector, and their coordinates.

A default prior is centered on an expression in other coefficients. Subtracting that expression
makes the priors independent and the normal equations well conditioned. Each such coordinate is a
*slot*, with a normal or Student-t *surrogate* for its prior.
"""

import math
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymcp.backends.native.encoding.central_values import (
    compute_central_values,
    compute_prior_quantile,
)
from pymcp.backends.native.encoding.prior_tables import (
    LOCATION_ROLES,
    get_value_index,
    is_truncated,
)
from pymcp.distributions.registry import DISTRIBUTIONS
from pymcp.expressions.analysis import AffineForm, apply_operator, compute_affine_form
from pymcp.expressions.nodes import Expression, collect_references, evaluate_expression
from pymcp.model.parameters import Distribution, Parameter
from pymcp.model.spec import Model
from pymcp.typing import FloatArray


@dataclass(frozen=True)
class Slot:
    """A coefficient, with the surrogate prior of its coordinate. `df` is inf for a normal."""

    parameter: Parameter
    mean: float
    scale: float
    df: float


@dataclass(frozen=True, eq=False)
class CoefficientAnalysis:
    """The slots, parents first.

    Attributes:
        coordinates: Slots by values. `coordinates @ values` gives the slots' coordinates.
        directions: Slots by values: how the values, derived ones included, change with one
            coordinate.
        center: By value: the coefficients when each coordinate is at its surrogate's mean.
        is_exact: Every surrogate equals the real prior, and apart from the slots and the location
            parameters no prior has parents.
        spans_mu: Every population coefficient of `mu` is an affine function of the coordinates.
        derivation_roots: The free parameters that derived ones depend on.
    """

    slots: list[Slot]
    coordinates: FloatArray
    directions: FloatArray
    center: FloatArray
    is_exact: bool
    spans_mu: bool
    derivation_roots: set[str]


class _DependencyGraph:
    """Each scalar in terms of the free ones: the roots, and an affine form if there is one."""

    def __init__(self, model: Model) -> None:
        self.forms: dict[str, AffineForm | None] = {}
        self.roots: dict[str, set[str]] = {}
        for parameter in model.sorted_scalars:
            name, prior = parameter.name, parameter.prior
            if isinstance(prior, Distribution) or prior is None:
                self.forms[name], self.roots[name] = (0.0, {name: 1.0}), {name}
            else:
                self.forms[name] = self.expand_form(prior)
                self.roots[name] = self.collect_parent_roots(parameter)

    def collect_parent_roots(self, parameter: Parameter) -> set[str]:
        return set().union(*(self.roots[name] for name in parameter.parents))

    def expand_form(self, expression: Expression) -> AffineForm | None:
        if (outer := compute_affine_form(expression)) is None:
            return None
        constant, weights = outer[0], dict[str, float]()
        for name, factor in outer[1].items():
            if (inner := self.forms[name]) is None:
                return None
            constant += factor * inner[0]
            for root, weight in inner[1].items():
                weights[root] = weights.get(root, 0.0) + factor * weight
        return constant, weights


def _share_predictor(first: Parameter, second: Parameter) -> bool:
    return (first.response, first.dpar) == (second.response, second.dpar)


def _select_linear_coefficients(
    model: Model, graph: _DependencyGraph, dpars: Container[str | None]
) -> dict[str, Parameter]:
    """Return the free coefficients that move one predictor linearly, and no change point."""
    coefficients = {
        parameter.name: parameter
        for parameter in model.sorted_scalars
        if parameter.role == "coefficient" and not parameter.is_positive and parameter.dpar in dpars
    }
    excluded: set[str] = set()
    for parameter in model.sorted_scalars:
        if isinstance(parameter.prior, Distribution) and parameter.role not in LOCATION_ROLES:
            continue
        is_linear = parameter.name in coefficients and graph.forms[parameter.name]
        for name in graph.collect_parent_roots(parameter):
            if not (is_linear and _share_predictor(model.parameter[name], parameter)):
                excluded.add(name)
    return {
        name: parameter
        for name, parameter in coefficients.items()
        if isinstance(parameter.prior, Distribution) and name not in excluded
    }


def fit_surrogate(
    prior: Distribution, central_values: dict[str, Any]
) -> tuple[Expression, float, float]:
    """Return the center, scale and degrees of freedom of a normal or t that resembles `prior`."""
    if prior.name in ("dnorm", "dt"):
        scale, *df = (evaluate_expression(part, central_values) for part in prior.arguments[1:])
        return prior.arguments[0], scale, df[0] if df else math.inf
    lower, median, upper = compute_prior_quantile(
        prior, np.array([0.05, 0.5, 0.95]), central_values
    )
    center: Expression = float(median)
    if prior.name == "dunif":
        center = apply_operator("/", apply_operator("+", *prior.arguments), 2.0)
    elif DISTRIBUTIONS[prior.name].is_symmetric:
        center = prior.arguments[0]
    return center, (upper - lower) / 2, math.inf if prior.name in ("dunif", "dbeta") else 4.0


def analyze_coefficients(
    model: Model, dpars: Container[str | None] | None = None
) -> CoefficientAnalysis:
    """Find the slots among the coefficients of `dpars`; by default, of all dpars."""
    graph, central_values = _DependencyGraph(model), compute_central_values(model, {})
    coefficients = _select_linear_coefficients(model, graph, dpars or model.dpars)
    shape = len(coefficients), len(model.scalar_names)
    coordinates, directions, center = np.zeros(shape), np.zeros(shape), np.zeros(shape[1])
    slots, is_exact = [], True

    def propagate_form(index: int, form: AffineForm) -> None:
        center[index] = form[0]
        for name, weight in form[1].items():
            directions[:, index] += weight * directions[:, get_value_index(model, name)]
            center[index] += weight * center[get_value_index(model, name)]

    for slot_index, (name, parameter) in enumerate(coefficients.items()):
        prior, index = parameter.prior, get_value_index(model, name)
        assert isinstance(prior, Distribution)
        prior_center, scale, df = fit_surrogate(prior, central_values)
        form = graph.expand_form(prior_center)
        if form is None or not all(
            other in coefficients and _share_predictor(coefficients[other], parameter)
            for other in form[1]
        ):
            form, is_exact = (evaluate_expression(prior_center, central_values), {}), False
        is_exact &= prior.name in ("dnorm", "dt") and not is_truncated(prior)
        is_exact &= not any(map(collect_references, prior.arguments[1:]))
        coordinates[slot_index, index] = directions[slot_index, index] = 1.0
        for other, weight in form[1].items():
            coordinates[slot_index, get_value_index(model, other)] = -weight
        propagate_form(index, form)
        slots.append(Slot(parameter, float(form[0]), float(scale), float(df)))

    spans_mu, derivation_roots = True, set[str]()
    for parameter in model.sorted_scalars:
        if parameter.name in coefficients:
            continue
        form, roots = graph.forms[parameter.name], graph.roots[parameter.name]
        if isinstance(parameter.prior, Distribution):
            is_exact &= parameter.role in LOCATION_ROLES or not parameter.parents
        else:
            derivation_roots |= roots
            if form is not None:
                propagate_form(get_value_index(model, parameter.name), form)
        if parameter.dpar == "mu" and parameter.role == "coefficient":
            spans_mu &= form is not None and roots <= coefficients.keys()
    return CoefficientAnalysis(
        slots, coordinates, directions, center, bool(is_exact), spans_mu, derivation_roots
    )
