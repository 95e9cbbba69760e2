"""Typical values of the scalar parameters, from their priors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pymcp.backends.native.encoding.prior_tables import is_truncated
from pymcp.distributions.registry import DISTRIBUTIONS, compute_truncated_quantile
from pymcp.expressions.nodes import evaluate_expression
from pymcp.model.parameters import Distribution, Parameter
from pymcp.model.spec import Model


def compute_prior_quantile(prior: Distribution, probability: Any, values: Mapping[str, Any]) -> Any:
    *arguments, lower, upper = (evaluate_expression(part, values) for part in prior.expressions)
    return compute_truncated_quantile(prior.name, probability, arguments, lower, upper)


def _estimate_scale(model: Model, parameter: Parameter) -> float:
    """Return a large but plausible value of a positive parameter."""
    if parameter.dpar is None:
        return (model.x_range[1] - model.x_range[0]) / (5 * model.segment_count)
    if parameter.dpar in ("mu", "sigma") and model.links[parameter.dpar] == "identity":
        index = [response.name for response in model.responses].index(str(parameter.response))
        return float(np.nanstd(model.family.transform(model.rows.responses[index])))
    return 0.5 if parameter.role == "group_sd" else 5.0


def compute_central_values(model: Model, fixed_values: Mapping[str, Any]) -> dict[str, Any]:
    """Return each scalar at its prior median, unless it is in `fixed_values`.

    Scales are large instead, because chains are slow to leave a funnel.
    """
    values: dict[str, Any] = {}
    for parameter in model.sorted_scalars:
        prior, name = parameter.prior, parameter.name
        if not isinstance(prior, Distribution):
            values[name] = evaluate_expression(prior or 0.0, values)
        elif name in fixed_values:
            values[name] = fixed_values[name]
        elif parameter.is_positive:
            lower, upper = (compute_prior_quantile(prior, p, values) for p in (0.02, 0.98))
            values[name] = np.clip(_estimate_scale(model, parameter), lower, upper)
        elif DISTRIBUTIONS[prior.name].is_symmetric and not is_truncated(prior):
            values[name] = evaluate_expression(prior.arguments[0], values)
        else:
            values[name] = compute_prior_quantile(prior, 0.5, values)
    return values
