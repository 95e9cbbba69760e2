"""Sample with `pm.sample`: NUTS, and the step method for change points."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdapt, QuadPotentialFull
from tqdm import tqdm

from pymcp.backends.codegen.context import CodeContext
from pymcp.backends.codegen.group_effects import compute_partial_correlations
from pymcp.backends.initialization import run_pilot_chains, select_initial_values, thin_draws
from pymcp.backends.pymc.codegen import PymcScript
from pymcp.backends.pymc.group_codegen import get_sampled_name
from pymcp.backends.pymc.likelihood_codegen import has_bounded_mean
from pymcp.backends.pymc.step import create_change_point_steps
from pymcp.model.draws import Draws, ParameterValues, SamplerConfig, split_by_parameter
from pymcp.model.group_centering import apply_shifts, collect_shifts
from pymcp.model.parameters import GroupBlock
from pymcp.model.spec import Model
from pymcp.typing import FloatArray

MAX_DIVERGENCE_RATE = 0.01
METRIC_DRAW_COUNT = 1000
MAX_DENSE_METRIC_SIZE = 50  # `METRIC_DRAW_COUNT` is too small for a larger covariance matrix

type Point = dict[str, Any]


def sample(model: Model, config: SamplerConfig) -> Draws:
    pilot = run_pilot_chains(model, config)
    pilot_values = _split_shifted(model, pilot.pooled)
    script = PymcScript(model, [b for b in model.blocks if _prefers_centering(b, pilot_values)])
    context, pymc_model = script.context, script.build_model()
    initial_arrays = select_initial_values(model, config, pilot)
    if not pymc_model.free_RVs:
        values, imputed = (array[:, None].repeat(config.iter, 1) for array in initial_arrays)
        return Draws(values, imputed)
    points = compute_transformed_points(context, pymc_model, *thin_draws(pilot, METRIC_DRAW_COUNT))
    steps = create_change_point_steps(pymc_model, points) if model.change_points else []
    steps += _create_nuts(pymc_model, points, {var for step in steps for var in step.vars})
    latent = {
        response.get_identifier("y_missing"): response.latent_indices
        for response in context.responses
        if len(response.latent_indices)
    }
    with _ProgressBar(config) as progress:
        idata = pm.sample(
            config.iter,
            tune=config.warmup,
            chains=config.chains,
            cores=min(config.cores, config.chains),
            step=steps,
            initvals=compute_free_values(context, pymc_model, *initial_arrays),
            random_seed=np.random.default_rng(config.seed.generate_state(4)),
            var_names=[*model.parameter, *latent],
            callback=progress.record_draw,
            discard_tuned_samples=False,
            compute_convergence_checks=False,
            quiet=True,
            model=pymc_model,
        )
    if progress.draw_count < config.chains * progress.draws_per_chain:
        raise KeyboardInterrupt
    posterior, shape = idata.posterior, (config.chains, config.iter)
    arrays = [posterior[name].values.reshape(*shape, -1) for name in model.parameter]
    imputed = np.empty((*shape, len(model.latent_rows)))
    for name, indices in latent.items():
        imputed[..., indices] = posterior[name].values
    warnings = _check_divergences(model, progress.divergence_count / (config.chains * config.iter))
    return Draws(np.concatenate(arrays, -1, dtype=float), imputed, warnings)


def compute_free_values(
    context: CodeContext, pymc_model: pm.Model, values: FloatArray, imputed: FloatArray
) -> list[Point]:
    """Convert each draw of `scalar_names` and `latent_rows` to the free variables by name."""
    model = context.model
    arrays = _split_shifted(model, values)
    for response in context.responses:
        arrays[response.get_identifier("y_missing")] = imputed[:, response.latent_indices].T
    for block in model.blocks:
        arrays |= {get_sampled_name(context, name): arrays[name] for name in block.deviations}
        if block.correlation is not None:
            name = context.identifiers.get_parameter(block.correlation, "share")
            arrays[name] = compute_partial_correlations(block, arrays) / 2 + 0.5
    return [
        {rv.name: arrays[rv.name][..., index].astype(rv.dtype) for rv in pymc_model.free_RVs}
        for index in range(len(values))
    ]


def compute_transformed_points(
    context: CodeContext, pymc_model: pm.Model, values: FloatArray, imputed: FloatArray
) -> list[Point]:
    """Convert the same draws to the value variables that step methods and `compile_logp` take."""
    outputs = [
        rv
        if (transform := pymc_model.rvs_to_transforms[rv]) is None
        else transform.forward(rv, *rv.owner.inputs)
        for rv in pymc_model.free_RVs
    ]
    apply_transforms = pm.compile(pymc_model.free_RVs, outputs, mode="FAST_COMPILE")
    names = [pymc_model.rvs_to_values[rv].name for rv in pymc_model.free_RVs]
    return [
        dict(zip(names, apply_transforms(*point.values()), strict=True))
        for point in compute_free_values(context, pymc_model, values, imputed)
    ]


def _split_shifted(model: Model, pooled: FloatArray) -> dict[str, FloatArray]:
    return split_by_parameter(model, apply_shifts(model, collect_shifts(model), pooled))


def _check_divergences(model: Model, rate: float) -> tuple[str, ...]:
    # A trajectory that leaves the mean's range counts as divergent too, and causes no bias.
    if rate <= MAX_DIVERGENCE_RATE or has_bounded_mean(model):
        return ()
    return (
        f"NUTS diverged in {rate:.0%} of its draws, so it may have missed part of the "
        "posterior. Compare with the default sampler='native'.",
    )


def _prefers_centering(block: GroupBlock, values: ParameterValues) -> bool:
    """Return whether the deviations' size varies less in their own units than in units of SD."""
    for deviation, sd in zip(block.deviations, block.sds, strict=True):
        log_size, log_sd = np.log((values[deviation] ** 2).mean(axis=0)) / 2, np.log(values[sd])
        if np.std(log_size) >= np.std(log_size - log_sd):
            return False
    return True


def _create_nuts(pymc_model: pm.Model, points: list[Point], assigned: set[Any]) -> list[Any]:
    """Create NUTS for the variables not in `assigned`, with their conditional covariance as metric.

    PyMC's own tuning starts from unit scales, and would adapt to the wider marginal variances.
    """
    variables = [var for var in pymc_model.continuous_value_vars if var not in assigned]
    if not variables:
        return []

    def stack_points(selected: list[Any]) -> FloatArray:
        return np.array([[x for var in selected for x in np.ravel(p[var.name])] for p in points])

    draws = stack_points(variables)
    mean, predictors = (
        draws.mean(0),
        stack_points([v for v in pymc_model.value_vars if v in assigned]),
    )
    residuals, predictors = draws - mean, predictors - predictors.mean(axis=0)
    if 0 < predictors.shape[1] <= MAX_DENSE_METRIC_SIZE:
        residuals -= predictors @ np.linalg.lstsq(predictors, residuals)[0]
    variances = (residuals**2).mean(axis=0)
    if len(mean) <= MAX_DENSE_METRIC_SIZE and variances.all():
        covariance = residuals.T @ residuals / len(residuals)
        potential: Any = QuadPotentialFull(covariance + 1e-12 * np.diag(variances))
    else:
        potential = QuadPotentialDiagAdapt(len(mean), mean, np.where(variances, variances, 1.0), 10)
    return [pm.NUTS(variables, potential=potential, initial_point=points[0], model=pymc_model)]


class _ProgressBar(tqdm):
    """Counts draws. PyMC catches Ctrl-C and starts the next chain; this detects that and stops."""

    def __init__(self, config: SamplerConfig) -> None:
        self.draws_per_chain = config.warmup + config.iter
        self.is_sequential = min(config.cores, config.chains) == 1
        self.draw_count = self.divergence_count = 0
        total = config.chains * self.draws_per_chain
        super().__init__(total=total, desc="PyMC", delay=1, disable=config.quiet, leave=False)

    def record_draw(self, trace: Any, draw: Any) -> None:
        if self.is_sequential and self.draw_count < draw.chain * self.draws_per_chain:
            raise KeyboardInterrupt
        self.draw_count += 1
        if not draw.tuning:
            self.divergence_count += any(stats.get("diverging") for stats in draw.stats)
        self.update()

    def __exit__(self, error_type: Any, *details: Any) -> None:
        super().__exit__(error_type, *details)
        # After Ctrl-C before the first draw, this message is the only sign that PyMC gives.
        if error_type is ValueError and "Not enough samples" in str(details[0]):
            raise KeyboardInterrupt from None
