"""A whole JAGS model: the priors, the linear predictors and the likelihood."""

from collections.abc import Iterable

import numpy as np

from pymcp.backends.codegen.context import CodeContext
from pymcp.backends.codegen.locations import LocationRenderer
from pymcp.backends.codegen.predictors import PredictorRenderer
from pymcp.backends.jags.group_codegen import generate_group_priors
from pymcp.backends.jags.likelihood_codegen import generate_likelihood, generate_predictors
from pymcp.backends.jags.prior_codegen import generate_constraints, generate_scalar_priors
from pymcp.backends.jags.syntax import JAGS, RESOLUTION, Fragment, join_fragments
from pymcp.errors import McpError
from pymcp.model.draws import split_by_parameter
from pymcp.model.group_centering import apply_shifts, collect_shifts
from pymcp.model.spec import Model
from pymcp.typing import FloatArray

MAX_COEFFICIENT = 1e12


def generate_code(model: Model) -> str:
    return JagsProgram(model).render_code()


def generate_data(model: Model) -> dict[str, int | np.ndarray]:
    """Return the data that the code reads, by name. NaN stands for a missing response."""
    return JagsProgram(model).data


class JagsProgram:
    def __init__(self, model: Model) -> None:
        self.context = context = CodeContext(model, JAGS)
        _check_resolution(context)
        locations = LocationRenderer(context)
        comments = [
            f"# {identifier} is {name!a}"
            for name in model.parameter
            if (identifier := context.identifiers.get_parameter(name)) != name
        ]
        comments.append("# Priors. JAGS takes a precision, sd^-2, in place of an SD.")
        self._body = join_fragments(
            [
                Fragment(comments),
                generate_scalar_priors(context),
                generate_constraints(context, locations),
                generate_group_priors(context, locations),
                generate_predictors(context, PredictorRenderer(context, locations)),
                *(generate_likelihood(context, response) for response in context.responses),
            ]
        )
        self.data: dict[str, int | np.ndarray] = {
            "n_rows": len(context.rows),
            **context.build_series_arrays(),
            **context.build_row_arrays(),
            **locations.arrays,
            **self._body.data,
        }

    def render_code(self, extra_lines: Iterable[str] = ()) -> str:
        body = "\n".join(f"  {line}".rstrip() for line in [*self._body.lines, *extra_lines])
        return f"model {{\n{body}\n}}\n"

    def compute_nodes(self, pooled: FloatArray) -> dict[str, FloatArray]:
        """Return the stochastic nodes of the priors, with the draws on the last axis."""
        model = self.context.model
        values = split_by_parameter(model, apply_shifts(model, collect_shifts(model), pooled))
        return {node: compute(values) for node, compute in self._body.nodes.items()}

    def compute_inits(self, values: FloatArray, imputed: FloatArray) -> dict[str, FloatArray]:
        """Return the unobserved stochastic nodes at one draw."""
        inits = {node: draws[..., 0] for node, draws in self.compute_nodes(values[None]).items()}
        for response in self.context.responses:
            if len(response.latent_indices):
                y = inits[response.get_identifier("y")] = np.full(len(response.values), np.nan)
                y[~response.is_observed] = imputed[response.latent_indices]
        return inits


def _check_resolution(context: CodeContext) -> None:
    """Raise for scales at which JAGS silently gives wrong draws."""
    model, rows = context.model, context.rows
    remedy = "Rescale it, or use the default sampler='native'."
    terms = [*model.terms, *(term for point in model.change_points for term in point.terms)]
    ranges = {
        context.identifiers.get_column(term.column): np.ptp(rows.columns[term.column])
        for term in terms
        if term.column is not None
    }
    for power in {term.power for term in terms} | {model.segment_count > 1}:
        ranges["x" if power == 1 else f"x^{power:d}"] = np.ptp(rows.x) ** power
    responses = {r.get_identifier("y"): r.values[r.is_observed] for r in context.responses}
    responses = {name: model.family.transform(y) for name, y in responses.items() if len(y)}
    for name, value_range in (ranges | {name: np.ptp(y) for name, y in responses.items()}).items():
        if 0 < value_range < RESOLUTION:
            raise McpError(
                f"In the JAGS model, {name} varies by only {value_range:.2g}, and JAGS treats "
                f"such close numbers as equal. {remedy}"
            )
    # JAGS finds a coefficient's effect by adding 1 to it, which must show in the mean's digits.
    max_response = max((np.abs(y).max() for y in responses.values()), default=0)
    min_range = min(filter(None, ranges.values()), default=1)
    if model.links["mu"] == "identity" and max_response > MAX_COEFFICIENT * min_range:
        raise McpError(
            f"The response reaches {max_response:.2g}, which is too large relative to the "
            f"predictors for the precision of JAGS. {remedy}"
        )
