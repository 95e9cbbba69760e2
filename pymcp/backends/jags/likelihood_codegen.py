"""The linear predictors and the likelihood as JAGS relations."""

import numpy as np

from pymcp.backends.codegen.context import CodeContext, ResponseContext
from pymcp.backends.codegen.predictors import PredictorRenderer
from pymcp.backends.jags.syntax import Fragment, join_fragments, render_loop
from pymcp.families.additions import LEFT_CENSORED, RIGHT_CENSORED, UNCENSORED
from pymcp.families.links import LINKS

MAX_LOG_DENSITY = 1000  # e^1000 is beyond the range of a double
# By kind of lag: the errors that it multiplies, and the predictor that they are measured from.
LAG_ERRORS = {"ar": ("residual", "mu"), "ma": ("innovation", "eta")}


def generate_predictors(context: CodeContext, predictors: PredictorRenderer) -> Fragment:
    lines = [f"{name}[i] <- {text}" for name, text in predictors.render_basis().items()]
    initial_lines = []
    for response in context.responses:
        for dpar, link in context.model.links.items():
            first, *rest = predictors.render_addends(response.spec, dpar) or ["0"]
            comment = "" if link == "identity" else f"  # on the {link} scale"
            lines.append(f"{response.get_identifier(dpar)}[i] <- {first}{comment}")
            lines += [f"  + {addend}" for addend in rest]
        if context.model.arma is not None:
            lines += _render_lags(context, response)
            initial_lines += [
                f"{response.get_identifier(errors)}[{index}] <- 0"
                for kind, (errors, _) in LAG_ERRORS.items()
                for index in range(1, max(context.get_lag_dpars(kind), default=0) + 1)
            ]
    return Fragment(["", *render_loop("i", "1:n_rows", lines), *initial_lines])


def generate_likelihood(context: CodeContext, response: ResponseContext) -> Fragment:
    templates, get_identifier = context.model.family.templates, response.get_identifier
    y, fields = f"{get_identifier('y')}[i]", _render_arguments(context, response)
    name, arguments = templates.jags_name, templates.jags_arguments.format(**fields)
    weight = None if response.weights is None else f"{get_identifier('weights')}[i]"
    censoring, row_count = context.rows.get_addition("cens"), len(context.rows)

    def loop_over(mask: np.ndarray, suffix: str, lines: list[str], **constants: int) -> Fragment:
        if not mask.any():
            return Fragment()
        data = {get_identifier(key): np.full(row_count, value) for key, value in constants.items()}
        indices = "1:n_rows" if mask.all() else get_identifier(suffix)
        if not mask.all():
            data[indices] = np.flatnonzero(mask) + 1
        return Fragment(["", *render_loop("i", indices, lines)], data)

    is_exact = response.is_observed & (censoring == UNCENSORED)
    is_sampled = ~response.is_observed & bool(context.model.arma or not response.is_observed.any())
    relation = [f"{y} ~ d{name}({arguments})"]
    fragments = [loop_over(is_exact | is_sampled, "density_rows", relation)]
    if weight:
        cost = f"{MAX_LOG_DENSITY} - logdensity.{name}({y}, {arguments})"
        lines = [
            "# An observed 0 adds minus its Poisson mean to the log-likelihood.",
            f"{get_identifier('zeros')}[i] ~ dpois({weight} * ({cost}))",
        ]
        fragments = [
            loop_over(is_exact, "observed_rows", lines, zeros=0),
            loop_over(is_sampled, "missing_rows", relation),
        ]
    cdf = (
        templates.jags_cdf.format(y=y, **fields)
        if templates.jags_cdf
        else f"p{name}({y}, {arguments})"
    )
    for code, side, tail in (LEFT_CENSORED, "left", cdf), (RIGHT_CENSORED, "right", f"1 - {cdf}"):
        lines = [
            f"# An observed 1 adds the log probability of the {side} tail.",
            f"{get_identifier('ones')}[i] ~ dbern({f'({tail})^{weight}' if weight else tail})",
        ]
        mask = response.is_observed & (censoring == code)
        fragments.append(loop_over(mask, f"{side}_rows", lines, ones=1))
    return join_fragments(fragments)


def _render_arguments(context: CodeContext, response: ResponseContext) -> dict[str, str]:
    """Render the family's arguments in row i, on their natural scales."""
    model, arguments = context.model, {"trials": "trials[i]"}
    for dpar in ("mu", *model.family.dpar_names):
        predictor = response.get_identifier("eta" if dpar == "mu" and model.arma else dpar)
        arguments[dpar] = LINKS[model.links[dpar]].jags_inverse.format(f"{predictor}[i]")
    if "sigma" in arguments:
        arguments["sigma"] = context.adjust_sigma(response, arguments["sigma"])
    return arguments


def _render_lags(context: CodeContext, response: ResponseContext) -> list[str]:
    get_identifier = response.get_identifier
    lagged_response = context.render_lagged_response(f"{get_identifier('y')}[i]")
    lines = ["", "# Rows are in time order. Lags before the start of a series are zero."]
    addends = []
    for kind, suffixes in LAG_ERRORS.items():
        if dpars := context.get_lag_dpars(kind):
            order, (errors, predictor) = max(dpars), map(get_identifier, suffixes)
            lines.append(f"{errors}[i + {order}] <- {lagged_response} - {predictor}[i]")
            for lag, dpar in dpars.items():
                error = f"{errors}[i + {order - lag}]" if lag < order else f"{errors}[i]"
                addends.append(f"  + (n_earlier[i] >= {lag}) * {get_identifier(dpar)}[i] * {error}")
    return [*lines, f"{get_identifier('eta')}[i] <- {get_identifier('mu')}[i]", *addends]
