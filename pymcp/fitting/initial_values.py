"""Validation of the `inits` argument."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.compiler.parameter_values import read_scalar_values
from pymcp.errors import McpError, prefix_errors
from pymcp.model.parameters import Distribution
from pymcp.priors.ordered_sampling import compute_min_distances, get_constant_support

type Inits = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


def read_inits(
    compiled: CompiledModel, inits: Inits, chain_count: int
) -> tuple[Mapping[str, float], ...]:
    """Return initial values by scalar name: one dict for all chains, or one for each."""
    if inits is None:
        return ({},)
    by_chain: list[Any] = list(inits) if isinstance(inits, list | tuple) else [inits]
    if not all(isinstance(values, Mapping) for values in by_chain):
        raise McpError(
            f'inits must be a dict such as {{"cp_1": 30}} or a list of dicts, not {inits!r}.'
        )
    if not isinstance(inits, Mapping) and len(by_chain) != chain_count:
        raise McpError(f"inits lists {len(by_chain)} dicts, but chains={chain_count}.")
    with prefix_errors("inits"):
        result = [read_scalar_values(compiled, v, compiled.model.parameter) for v in by_chain]
    for values in result:
        _check_supports(compiled, values)
        _check_order(compiled, values)
    return tuple(result)


def _check_supports(compiled: CompiledModel, values: Mapping[str, float]) -> None:
    for parameter in compiled.model.parameters:
        format_value = (
            compiled.axis.format_location if parameter.role == "change_point" else "{:g}".format
        )
        for name in values.keys() & parameter.scalar_names:
            lower, upper = (-1, 1) if parameter.role == "correlation" else (-np.inf, np.inf)
            if not isinstance(parameter.prior, Distribution | None):
                raise McpError(f"inits has {name}, but its prior fixes it. Omit it.")
            if parameter.prior is not None and not parameter.parents:
                lower, upper = get_constant_support(parameter.prior)
            if not lower < values[name] < upper:
                raise McpError(
                    f"inits has {name} = {format_value(values[name])}, but it must lie strictly "
                    f"between {format_value(lower)} and {format_value(upper)}."
                )


def _check_order(compiled: CompiledModel, values: Mapping[str, float]) -> None:
    model, format_value = compiled.model, compiled.axis.format_location
    fixed = {p.name: p.prior for p in model.parameters if isinstance(p.prior, float)} | dict(values)
    # With covariates, the order also depends on coefficients; the sampler checks that case.
    inner = [
        np.nan if p.covariate_terms else fixed.get(p.name, np.nan) for p in model.change_points
    ]
    names = ["min(x)", *(point.name for point in model.change_points), "max(x)"]
    locations = np.array([model.x_range[0], *inner, model.x_range[1]])
    min_distances = compute_min_distances(model)
    for earlier, later in np.argwhere(locations - locations[:, None] < min_distances):
        raise McpError(
            f"With these inits, {names[later]} must lie at least {min_distances[earlier, later]:g} "
            f"after {names[earlier]}, but they are {format_value(locations[later])} and "
            f"{format_value(locations[earlier])}."
        )
