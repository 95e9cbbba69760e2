"""Which coefficients of `mu` are integrated out, and what each contributes to the predictor.

Such a coefficient is the location of its prior, which is affine in other parameters, plus a
*departure* with an independent normal or Student-t prior around zero.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from pymcp.backends.native.encoding.prior_tables import is_truncated
from pymcp.expressions.analysis import compute_affine_form
from pymcp.expressions.nodes import Expression, collect_references, evaluate_expression
from pymcp.model.parameters import Distribution, Parameter
from pymcp.model.spec import Model
from pymcp.model.terms import Offset, Term, merge_adjacent_terms
from pymcp.typing import FloatArray


class Addend(NamedTuple):
    """`weight * values * basis`, with the segment basis of `term`, in one response's `mu`."""

    response_index: int
    term: Term | Offset
    weight: float
    values: FloatArray | None  # by row; None stands for ones


@dataclass(frozen=True, eq=False)
class LinearModel:
    """`mu` as a linear function of departures, deviations and the other parameters.

    Attributes:
        departures: By coefficient: the scale and degrees of freedom, which are inf for a normal.
        locations: By coefficient, parents first: its value, apart from its departure if it has one.
        addends: What each departure, vector of deviations or other scalar multiplies, by name.
            The key None holds the addends with a coefficient of 1.
    """

    departures: dict[str, tuple[float, float]]
    locations: dict[str, Expression]
    addends: dict[str | None, list[Addend]]


def _get_affine_location(parameter: Parameter) -> Expression | None:
    """Return the location of a coefficient of `mu`, or None if it cannot be integrated out."""
    location = parameter.prior
    if isinstance(prior := parameter.prior, Distribution):
        is_conjugate = prior.name in ("dnorm", "dt") and not is_truncated(prior)
        has_constant_shape = not any(map(collect_references, prior.arguments[1:]))
        location = prior.arguments[0] if is_conjugate and has_constant_shape else None
    if parameter.dpar != "mu" or parameter.role != "coefficient" or location is None:
        return None
    assert not isinstance(location, Distribution)
    return None if compute_affine_form(location) is None else location


def _select_locations(model: Model) -> dict[str, Expression]:
    """Exclude the coefficients that any prior uses other than through an affine location."""
    locations, excluded = {}, set[str]()
    for parameter in reversed(model.sorted_scalars):
        if parameter.name in excluded or (location := _get_affine_location(parameter)) is None:
            excluded |= parameter.parents
        else:
            locations[parameter.name] = location
    return dict(reversed(locations.items()))


def build_linear_model(model: Model) -> LinearModel:
    locations, departures = _select_locations(model), {}
    forms: dict[str, dict[str | None, float]] = {}
    for name, location in locations.items():
        affine_form = compute_affine_form(location)
        assert affine_form is not None
        form = defaultdict[str | None, float](float, {None: affine_form[0]})
        for parent, factor in affine_form[1].items():
            for source, weight in forms.get(parent, {parent: 1.0}).items():
                form[source] += factor * weight
        if isinstance(prior := model.parameter[name].prior, Distribution):
            scale, df, *_ = *(evaluate_expression(a, {}) for a in prior.arguments[1:]), math.inf
            form[name], departures[name] = 1.0, (scale, df)
        forms[name] = form

    addends, columns = defaultdict[str | None, list[Addend]](list), model.rows.columns
    for index, response in enumerate(model.responses):
        addends[None] += [Addend(index, item, 1.0, columns[item.column]) for item in model.offsets]
        for term in merge_adjacent_terms(term for term in response.terms if term.dpar == "mu"):
            values = None if term.column is None else columns[term.column]
            for source, weight in forms.get(term.parameter, {term.parameter: 1.0}).items():
                if weight:
                    addends[source].append(Addend(index, term, float(weight), values))
    return LinearModel(departures, locations, {name: [] for name in departures} | addends)
