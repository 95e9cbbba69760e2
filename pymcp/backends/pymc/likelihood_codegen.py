"""The linear predictors and the likelihood as PyMC statements."""

import math

from pymcp.backends.codegen.context import CodeContext, ResponseContext
from pymcp.backends.codegen.predictors import PredictorRenderer
from pymcp.backends.pymc.syntax import MAX_LINE_LENGTH, render_call
from pymcp.expressions.rendering import render_number
from pymcp.families.additions import UNCENSORED
from pymcp.families.links import LINKS
from pymcp.model.spec import Model


def has_bounded_mean(model: Model) -> bool:
    """Return whether the linear predictor can put the mean outside the family's range."""
    return model.links["mu"] == "identity" and model.family.mean_support.is_bounded


def is_censored(context: CodeContext) -> bool:
    return bool((context.rows.get_addition("cens") != UNCENSORED).any())


def has_own_rows(context: CodeContext, response: ResponseContext) -> bool:
    """Return whether `response` is missing in rows that other responses need."""
    return context.model.arma is None and response.is_observed.any() != response.is_observed.all()


def generate_predictors(context: CodeContext, predictors: PredictorRenderer) -> list[str]:
    lines = [f"{name} = {text}" for name, text in predictors.render_basis().items()]
    for response in context.responses:
        for dpar in context.model.dpars:
            target = response.get_identifier(dpar)
            first, *rest = predictors.render_addends(response.spec, dpar) or ["pt.zeros(())"]
            line = f"{target} = {' + '.join([first, *rest])}"
            if len(line) <= MAX_LINE_LENGTH or not rest:
                lines.append(line)
            else:
                lines += [f"{target} = (", f"    {first}", *(f"    + {part}" for part in rest), ")"]
    return lines


def generate_likelihood(context: CodeContext, response: ResponseContext) -> list[str]:
    model, lines = context.model, []
    # By their names in the lambdas below: what the likelihood reads beside y and its predictor.
    inputs = {dpar: response.get_identifier(dpar) for dpar in model.family.dpar_names}
    for dpar, identifier in inputs.items():
        value = LINKS[model.links[dpar]].pymc_inverse.format(identifier)
        if dpar == "sigma":
            value = context.adjust_sigma(response, value)
            if response.spec.sigma_floor:
                lines.append("# The lower bound keeps tied responses from an infinite density.")
        lines += [f"{identifier} = {value}"] if value != identifier else []
    if "trials" in context.rows.additions:
        inputs["trials"] = "trials"
    if response.weights is not None:
        inputs["weights"] = response.get_identifier("weights")
        lines.append("# Weights multiply the log-likelihood, and do not change predictions.")
    generate = _generate_independent if model.arma is None else _generate_time_series
    return lines + generate(context, response, inputs)


def _generate_independent(
    context: CodeContext, response: ResponseContext, inputs: dict[str, str]
) -> list[str]:
    model, label, lines = context.model, repr(response.get_identifier("y")), []
    inputs, subscript, dim = {"mu": response.get_identifier("mu")} | inputs, "", "row"
    if has_own_rows(context, response):
        rows, dim = map(response.get_identifier, ("observed_rows", "observed_row"))
        lines.append(f"{rows} = np.flatnonzero(~np.isnan(data[{label}]))")
        inputs = {key: f"select_rows({text}, {rows})" for key, text in inputs.items()}
        subscript = f"[{rows}]"
    options = [f"observed=data[{label}]{subscript}"] if response.is_observed.any() else []
    options.append(f"dims={dim!r}")
    class_name = f"pm.{model.family.templates.pymc_class}"
    if response.weights is None and not has_bounded_mean(model) and not is_censored(context):
        arguments = _render_arguments(model, inputs["mu"], inputs)
        return lines + render_call("", class_name, label, arguments, *options)
    predictor = "mu"
    if has_bounded_mean(model):
        lines.append("# A mean out of range has zero likelihood. Predictions clip it to the range.")
        lower, upper = model.family.mean_support.lower, model.family.mean_support.upper
        upper_text = "np.inf" if math.isinf(upper) else render_number(upper)
        predictor = f"pt.clip(mu, {render_number(lower)}, {upper_text})"
    arguments = _render_arguments(model, predictor, {key: key for key in inputs})
    return lines + render_call(
        "",
        "pm.CustomDist",
        *(label, ", ".join(inputs.values())),
        f"dist=lambda {', '.join(inputs)}, size: {class_name}.dist({arguments}, size=size)",
        _render_logp(context, list(inputs), subscript),
        *(_render_dtype(model), *options),
    )


def _generate_time_series(
    context: CodeContext, response: ResponseContext, inputs: dict[str, str]
) -> list[str]:
    model, get_identifier = context.model, response.get_identifier

    def render_coefficients(kind: str) -> str:
        dpars = context.get_lag_dpars(kind)
        lags = range(1, max(dpars, default=0) + 1)
        return ", ".join(get_identifier(dpars[lag]) if lag in dpars else "0" for lag in lags)

    extra_parameters = "".join(f", {key}" for key in inputs)
    lagged_response = context.render_lagged_response("y").replace("pt.", "xp.")
    draw = model.family.templates.numpy_draw.format(**{key: key for key in inputs})
    support, options = model.family.support, [_render_dtype(model)]
    if support.is_bounded and not support.is_discrete and len(response.latent_indices):
        upper = "None" if math.isinf(support.upper) else render_number(support.upper)
        options.append(f"missing_transform=VectorInterval({render_number(support.lower)}, {upper})")
    if len(context.responses) > 1:
        suffixes = "y", "observed_row", "y_missing", "missing_row"
        options.append(f"names={tuple(map(get_identifier, suffixes))}")
    return render_call(
        "",
        "add_time_series",
        f"data[{get_identifier('y')!r}], data['n_earlier']",
        f"trend={get_identifier('mu')}",
        f"ar=[{render_coefficients('ar')}], ma=[{render_coefficients('ma')}]",
        f"extra_inputs=[{', '.join(inputs.values())}]",
        f"transform=lambda xp, y{extra_parameters}: {lagged_response}",
        _render_logp(context, ["eta", *inputs], ""),
        f"draw=lambda rng, eta{extra_parameters}: {draw}",
        *options,
    )


def _render_arguments(model: Model, predictor: str, inputs: dict[str, str]) -> str:
    mean = LINKS[model.links["mu"]].pymc_inverse.format(predictor)
    return model.family.templates.pymc_arguments.format(**inputs | {"mu": mean})


def _render_logp(context: CodeContext, parameters: list[str], subscript: str) -> str:
    """Render the log-likelihood as a function of y and `parameters`: the predictor, then others."""
    model = context.model
    class_name = f"pm.{model.family.templates.pymc_class}"
    arguments = _render_arguments(model, parameters[0], {name: name for name in parameters})
    logp = f"pm.logp({class_name}.dist({arguments}), y)"
    if is_censored(context):
        logp = f"compute_censored_logp({class_name}, y, data['cens']{subscript}, {arguments})"
    weights = "weights * " if "weights" in parameters else ""
    return f"logp=lambda y, {', '.join(parameters)}: {weights}{logp}"


def _render_dtype(model: Model) -> str:
    return "dtype='int64'" if model.family.support.is_discrete else "dtype='float64'"
