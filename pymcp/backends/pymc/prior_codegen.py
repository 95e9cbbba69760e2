"""The priors of scalars as PyMC statements. Each parameter is a variable of the same name."""

import numpy as np

from pymcp.backends.codegen.context import CodeContext
from pymcp.backends.pymc.ordering import Ordering
from pymcp.backends.pymc.syntax import render_call
from pymcp.expressions.analysis import apply_operator
from pymcp.expressions.nodes import Reference, collect_references
from pymcp.expressions.rendering import render_number
from pymcp.model.locations import build_mean_center
from pymcp.model.parameters import Distribution, Parameter
from pymcp.model.spec import Model
from pymcp.priors.sampling import draw_prior

# PyMC's class, and its arguments in terms of ours; `o` has them as operands. PyTensor would store
# a short literal rate in single precision, and so lose digits in its reciprocal.
PRIOR_TEMPLATES = {
    "dnorm": ("Normal", "mu={0}, sigma={1}"),
    "dt": ("StudentT", "nu={2}, mu={0}, sigma={1}"),
    "ddexp": ("Laplace", "mu={0}, b={1}"),
    "dlogis": ("Logistic", "mu={0}, s={1}"),
    "dlnorm": ("LogNormal", "mu={0}, sigma={1}"),
    "dbeta": ("Beta", "alpha={0}, beta={1}"),
    "dgamma": ("Gamma", "alpha={0}, beta={o[1]} * np.float64(1)"),
    "dinvgamma": ("InverseGamma", "alpha={0}, beta={1}"),
    "dexp": ("Exponential", "scale=1 / {o[0]}"),
    "dweib": ("Weibull", "alpha={0}, beta={o[1]} ** (-1 / {o[0]})"),
    "dchisqr": ("ChiSquared", "nu={0}"),
    "dpar": ("Pareto", "alpha={0}, m={1}"),
}
HALF_TEMPLATES = {
    "dnorm": ("HalfNormal", "sigma={1}"),
    "dt": ("HalfStudentT", "nu={2}, sigma={1}"),
}
INITIAL_CANDIDATE_COUNT = 100


def is_free(parameter: Parameter) -> bool:
    return isinstance(parameter.prior, Distribution)


def generate_scalar_priors(context: CodeContext, ordering: Ordering) -> list[str]:
    scalars = _sort_scalars(context.model, ordering)
    restricted = _find_restricted(context.model, scalars) if ordering.conditions else []
    lines = _generate_restricted(context, ordering, restricted)
    for parameter in scalars:
        if not (parameter in restricted and is_free(parameter)):
            lines += _generate_scalar(context, ordering, parameter)
    return lines


def _sort_scalars(model: Model, ordering: Ordering) -> list[Parameter]:
    """Return the scalars in the model's order, except that each follows those that it needs."""
    visited: dict[str, Parameter] = {}
    points = {point.name: point for point in model.change_points}

    def visit(name: str) -> None:
        if name not in visited:
            parents = sorted(model.parameter[name].parents)
            if name in ordering.sequence:
                parents += [term.parameter for term in points[name].covariate_terms]
                parents += ordering.sequence[: ordering.sequence.index(name)]
            for parent in parents:
                visit(parent)
            visited[name] = model.parameter[name]

    for parameter in model.parameters:
        if parameter.labels is None:
            visit(parameter.name)
    return list(visited.values())


def _find_restricted(model: Model, scalars: list[Parameter]) -> list[Parameter]:
    """Return the scalars of the change points' centers, and all that their priors use."""
    names = {term.parameter for point in model.change_points for term in point.terms}
    for parameter in reversed(scalars):
        if parameter.name in names:
            names |= parameter.parents
    return [parameter for parameter in scalars if parameter.name in names]


def _generate_restricted(
    context: CodeContext, ordering: Ordering, parameters: list[Parameter]
) -> list[str]:
    model, names = context.model, [parameter.name for parameter in parameters if is_free(parameter)]
    if not names:
        return []
    draws = draw_prior(model, INITIAL_CANDIDATE_COUNT, np.random.default_rng(0))
    draws = draws[:, [model.slices[name].start for name in names]]
    ranks = draws.argsort(axis=0).argsort(axis=0)
    central_draw = draws[np.abs(ranks - len(draws) // 2).max(axis=1).argmin()]
    targets = ", ".join(map(context.identifiers.get_parameter, names))
    return [
        "with pm.Model(model=None) as unrestricted:",
        *(f"    {line}" for p in parameters for line in _generate_scalar(context, ordering, p)),
        *render_call("in_order", "pt.all", f"[{', '.join(ordering.conditions)}]"),
        *render_call(
            f"[{targets}]",
            "restrict_priors",
            *("unrestricted", "in_order", f"initial_values={central_draw.tolist()}"),
        ),
    ]


def _generate_scalar(context: CodeContext, ordering: Ordering, parameter: Parameter) -> list[str]:
    prior, label = parameter.prior, repr(parameter.name)
    assert prior is not None
    identifier = context.identifiers.get_parameter(parameter.name)
    if not isinstance(prior, Distribution):
        value = context.render(prior)
        if not collect_references(prior):
            value = f"pt.constant({value}, dtype='float64')"
        return render_call(identifier, "pm.Deterministic", label, value)
    if parameter.name in ordering.sequence and (
        len(ordering.sequence) > 1 or ordering.min_distance or context.model.dirichlet != 1
    ):
        arguments = _render_sequence_arguments(context, ordering, parameter.name)
        return render_call(identifier, "add_next_change_point", label, *arguments)
    class_name, *arguments = _render_distribution(context, prior)
    if parameter.role in ("change_point", "change_point_coefficient"):
        arguments.append("default_transform=None")
    elif context.render_bounds(prior) == (None, None) and collect_references(prior.arguments[0]):
        arguments.append("default_transform=NonCentered()")
    return render_call(identifier, f"pm.{class_name}", label, *arguments)


def _render_sequence_arguments(context: CodeContext, ordering: Ordering, name: str) -> list[str]:
    model, index, min_distance = context.model, ordering.sequence.index(name), ordering.min_distance
    points = {point.name: point for point in model.change_points}
    later_count = len(ordering.sequence) - index - 1
    x_min, x_max = map(float, model.x_range)
    lower = build_mean_center(model, points[ordering.sequence[index - 1]]) if index else x_min
    lower = apply_operator("+", lower, float(min_distance)) if min_distance else lower
    bounds = [lower, x_max - min_distance * (later_count + 1)]
    for term in points[name].terms:
        if term.column is not None:  # the bounds apply to the center at the mean covariates
            mean = float(model.rows.columns[term.column].mean())
            effect = apply_operator("*", Reference(term.parameter), mean)
            bounds = [apply_operator("-", bound, effect) for bound in bounds]
    arguments = [*map(context.render, bounds), f"later_count={later_count}"]
    alpha = model.dirichlet
    return arguments if alpha == 1 else [*arguments, f"alpha={render_number(alpha)}"]


def _render_distribution(context: CodeContext, prior: Distribution) -> list[str]:
    """Return the name of a PyMC class, then its arguments."""
    lower, upper = context.render_bounds(prior)
    bounds = [f"{side}={text}" for side, text in (("lower", lower), ("upper", upper)) if text]
    if prior.name == "dunif":
        return ["Uniform", *bounds]
    is_half = (prior.arguments[0], prior.lower, prior.upper) == (0.0, 0.0, np.inf)
    is_half &= prior.name in HALF_TEMPLATES
    class_name, template = (HALF_TEMPLATES if is_half else PRIOR_TEMPLATES)[prior.name]
    arguments = template.format(
        *map(context.render, prior.arguments), o=[*map(context.render_operand, prior.arguments)]
    )
    if is_half or (prior.lower, prior.upper) == (-np.inf, np.inf):
        return [class_name, arguments]
    if prior.name == "dnorm":
        return ["TruncatedNormal", arguments, *bounds]
    if lower and upper:  # PyMC's own initial value may lie outside the bounds
        is_constant = not any(map(collect_references, prior.expressions))
        bounds.append(f"initval=({lower} + {upper}) / 2" if is_constant else "initval='prior'")
    return ["Truncated", f"pm.{class_name}.dist({arguments})", *bounds]
