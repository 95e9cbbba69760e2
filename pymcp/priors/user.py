"""Parse the user's priors."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymcp.distributions.registry import DISTRIBUTIONS, JOINT_DISTRIBUTIONS
from pymcp.distributions.truncated import get_untruncated_support
from pymcp.errors import McpError, prefix_errors
from pymcp.expressions.nodes import Expression
from pymcp.expressions.rendering import render_number
from pymcp.model.parameters import Distribution, Parameter
from pymcp.priors.defaults import Prior
from pymcp.priors.resolver import Resolver
from pymcp.syntax import ast, parse_prior

type Interval = tuple[float, float]

UNBOUNDED: Interval = (-math.inf, math.inf)
_NUMBER_TYPES = (int, float, np.integer, np.floating)


def convert_priors_to_text(prior: object, resolver: Resolver) -> dict[str, str]:
    """Validate the `prior` argument, and return each of its values as text."""
    if not isinstance(prior, Mapping | None):
        raise McpError("prior must be a dict, such as {'cp_1': 'dunif(20, 50)', 'x_2': 0}.")
    texts = {}
    for name, value in (prior or {}).items():
        if name not in resolver.parameters:
            raise McpError(f"prior: {resolver.format_unknown_parameter(name)}")
        with prefix_errors(f"The prior for {name}"):
            texts[name] = _convert_to_text(value)
    return texts


def _convert_to_text(value: Any) -> str:
    if isinstance(value, str):
        is_bare_date = len(value) == 10 and value[4] == value[7] == "-" and value[:4].isdecimal()
        return f"'{value}'" if is_bare_date else value
    if isinstance(value, pd.Period):
        return f"'{value.to_timestamp()}'"
    if isinstance(value, datetime.date | np.datetime64 | datetime.timedelta | np.timedelta64):
        return f"'{value}'"
    if isinstance(value, _NUMBER_TYPES) and not isinstance(value, bool) and -1e300 < value < 1e300:
        return render_number(float(value))
    raise McpError(f"{value!r} is neither a finite number nor text such as 'dnorm(0, 1)'.")


def read_prior(
    parameter: Parameter,
    text: str,
    resolver: Resolver,
    default_bounds: Interval = UNBOUNDED,
    saved_format: int | None = None,
) -> Prior:
    """Parse the prior of `parameter`. `default_bounds` replace the bounds that `text` omits."""
    parsed = parse_prior(text)
    node = parsed.value
    value: Distribution | Expression
    if isinstance(node, ast.Call) and node.function in DISTRIBUTIONS | JOINT_DISTRIBUTIONS:
        value = _read_distribution(node, parsed.bounds, resolver)
    else:
        value = resolver.resolve_expression(node)
        if parsed.bounds:
            raise parsed.bounds.create_error("T() can only follow a distribution.")
        if value in UNBOUNDED:
            raise node.create_error("A fixed value must be finite.")
    name = value.name if isinstance(value, Distribution) else None
    if (name == "lkj") != (parameter.role == "correlation"):
        raise node.create_error(
            "Correlations take lkj(eta), and nothing else does. For no correlation, use '||'."
        )
    if name == "dirichlet" and parameter.role != "change_point":
        raise node.create_error("dirichlet() is a prior for change points.")
    if isinstance(value, Distribution) and value.name in DISTRIBUTIONS:
        if default_bounds != UNBOUNDED:
            value = _apply_default_bounds(value, parsed.bounds, default_bounds, saved_format)
        lower_bounds = value.lower, get_untruncated_support(value)[0]
        if parameter.is_positive and all(isinstance(b, float) and b < 0 for b in lower_bounds):
            value = replace(value, lower=0.0)
    return Prior(value, text, "Given by the user", is_default=False)


def _apply_default_bounds(
    prior: Distribution, bounds: ast.Bounds | None, defaults: Interval, saved_format: int | None
) -> Distribution:
    if saved_format == 1:
        # The defaults applied to both sides or to neither.
        is_unbounded = prior.name != "dunif" and (prior.lower, prior.upper) == UNBOUNDED
        uses_lower = uses_upper = is_unbounded
    elif bounds is None:
        uses_lower = uses_upper = prior.name != "dunif"
    else:
        uses_lower, uses_upper = bounds.lower is None, bounds.upper is None
    lower = defaults[0] if uses_lower else prior.lower
    upper = defaults[1] if uses_upper else prior.upper
    is_plain_uniform = prior.name == "dunif" and (lower, upper) == UNBOUNDED
    return replace(prior, lower=lower, upper=upper, has_explicit_bounds=not is_plain_uniform)


def _read_distribution(
    call: ast.Call, bounds: ast.Bounds | None, resolver: Resolver
) -> Distribution:
    name = call.function
    expected_names = JOINT_DISTRIBUTIONS.get(name) or DISTRIBUTIONS[name].arguments
    usage = f"{name}({', '.join(expected_names)})"
    if len(call.arguments) != len(expected_names) or any(
        isinstance(argument, ast.Keyword) for argument in call.arguments
    ):
        raise call.create_error(
            f"Write {usage}, with the arguments in that order and without names."
        )
    arguments = tuple(map(resolver.resolve_expression, call.arguments))
    for node, argument in zip(call.arguments, arguments, strict=True):
        if argument in UNBOUNDED:
            raise node.create_error(f"The arguments of {usage} must be finite.")
    if name in JOINT_DISTRIBUTIONS:
        value = arguments[0]
        if bounds or not isinstance(value, float) or value <= 0 or (name != "lkj" and value < 1):
            requirement = "above 0" if name == "lkj" else "of at least 1"
            raise call.create_error(f"{usage} takes a number {requirement}, and no T().")
    lower = resolver.resolve_expression(bounds.lower) if bounds and bounds.lower else -math.inf
    upper = resolver.resolve_expression(bounds.upper) if bounds and bounds.upper else math.inf
    return Distribution(name, arguments, lower, upper)
