"""Evaluate each backend's translation of a model at given parameter values."""

import tempfile
from pathlib import Path

import numpy as np
import pytensor

from pymcp.backends.codegen.context import CodeContext
from pymcp.backends.codegen.group_effects import compute_partial_correlations
from pymcp.backends.initialization import recompute_derived
from pymcp.backends.jags import process
from pymcp.backends.jags.codegen import JagsProgram
from pymcp.backends.pymc.sampling import compute_transformed_points
from pymcp.backends.pymc.syntax import PYMC
from pymcp.families.additions import compute_log_likelihood
from pymcp.families.links import LINKS
from pymcp.model.draws import split_by_parameter
from pymcp.model.linear_predictor import compute_linear_predictors
from pymcp.model.parameters import Distribution

OUTPUT_SHIFT = 7
JAGS_SCRIPT = """load dic
model in "model"
data in "data"
compile
initialize
monitor output
update 1
coda *
monitor deviance
update 1
coda deviance, stem(deviance)
exit
"""


def run_script(code):
    namespace = {"__name__": "script"}
    exec(code, namespace)
    return namespace["model"]


def compute_numpy_predictors(model, values):
    """Return the linear predictors at one draw: an array of responses by dpars by rows."""
    named = split_by_parameter(model, values[None])
    return np.array(
        [
            [np.resize(predictor, len(view.rows)) for predictor in predictors.values()]
            for view in model.split_responses()
            for predictors in [compute_linear_predictors(view, view.rows, named)]
        ]
    )


def compute_numpy_log_likelihood(model, values):
    """Return the log-likelihood of a model without lags at one draw."""
    total, all_predictors = 0.0, compute_numpy_predictors(model, values)
    for view, predictors in zip(model.split_responses(), all_predictors, strict=True):
        pairs = zip(model.links.items(), predictors, strict=True)
        dpars = {dpar: LINKS[link].inverse(predictor) for (dpar, link), predictor in pairs}
        if "sigma" in dpars:
            dpars["sigma"] = np.maximum(dpars["sigma"], view.response.sigma_floor)
        y = view.rows.response
        with np.errstate(all="ignore"):
            pointwise = compute_log_likelihood(model.family, y, dpars, view.rows.additions)
        total += pointwise[~np.isnan(y)].sum()
    return total


def compute_pymc_densities(pymc_model, model, values, imputed):
    """Return the log posterior as a density of `scalar_names`, and the log-likelihood, by draw."""
    # By default, PyMC rounds the sqrt(2) in its own normal CDF to single precision.
    with pytensor.config.change_flags(cast_policy="numpy+floatX"):
        variables = [*pymc_model.observed_RVs, *pymc_model.free_RVs]
        addends = pymc_model.logp(variables, jacobian=False, sum=False)
    compute_addends = pymc_model.compile_fn(
        addends, inputs=pymc_model.value_vars, on_unused_input="ignore", mode="FAST_COMPILE"
    )
    with np.errstate(all="ignore"):
        points = compute_transformed_points(CodeContext(model, PYMC), pymc_model, values, imputed)
        sums = np.array([[addend.sum() for addend in compute_addends(point)] for point in points])
    posterior, named = sums.sum(axis=1), split_by_parameter(model, values)
    for block in model.blocks:
        if block.correlation:  # the Jacobian is Lewandowski, Kurowicka and Joe's theorem 4
            powers = (len(block.sds) - 2 - np.triu_indices(len(block.sds), 1)[0]) / 2
            posterior -= powers @ np.log1p(-(compute_partial_correlations(block, named) ** 2))
    return posterior, sums[:, : len(pymc_model.observed_RVs)].sum(axis=1)


def evaluate_jags(model, values, imputed):
    """Run JAGS with every node observed.

    Returns the predictors as responses by dpars by `CodeContext.rows`, and the log posterior as a
    density of `scalar_names`.
    """
    program = JagsProgram(model)
    context, data = program.context, program.data | program.compute_inits(values, imputed)
    for response in context.responses:
        name = response.get_identifier("y")
        data[name] = np.where(response.is_observed, response.values, data[name])
    nodes = [r.get_identifier(dpar) for r in context.responses for dpar in model.dpars]
    value_count = len(nodes) * len(context.rows) + len(values)
    nodes += map(context.identifiers.get_parameter, model.parameter)
    # JAGS merges a constant 0 with any tiny constant, whose log may not exist.
    nodes = [f"{node} + {OUTPUT_SHIFT}" for node in nodes]
    code = program.render_code(process.render_output_lines(nodes, value_count))
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "model").write_text(code)
        (directory / "data").write_text(process.format_r_dump(data))
        (directory / "script").write_text(JAGS_SCRIPT)
        process.run_scripts([directory], 1, lambda: None)
        [output] = process.read_output(directory, value_count) - OUTPUT_SHIFT
        deviance = float(
            (directory / "deviancechain1.txt").read_text().split()[1].replace("NA", "nan")
        )
    np.testing.assert_allclose(output[-len(values) :], values, rtol=1e-9, atol=1e-12)
    predictors = output[: -len(values)].reshape(len(model.responses), len(model.dpars), -1)
    return predictors, -deviance / 2 + compute_jags_log_jacobian(program, values)


def compute_jags_log_jacobian(program, values):
    """Differentiate the map from the free parameters to JAGS's nodes by central differences."""
    model = program.context.model
    free_indices = [
        index
        for parameter in model.parameters
        if isinstance(parameter.prior, Distribution | None)
        for index in range(len(values))[model.slices[parameter.name]]
    ]
    steps = 1e-7 * np.eye(len(values))[free_indices]
    nodes = program.compute_nodes(recompute_derived(model, values + np.vstack([steps, -steps])))
    upper, lower = np.hsplit(np.vstack([n.reshape(-1, 2 * len(steps)) for n in nodes.values()]), 2)
    return np.linalg.slogdet((upper - lower) / 2e-7)[1]
