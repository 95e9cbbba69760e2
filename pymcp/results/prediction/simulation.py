"""Data simulated from given parameter values."""

from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.compiler.parameter_values import read_scalar_values
from pymcp.errors import McpError
from pymcp.expressions.nodes import evaluate_expression
from pymcp.model.draws import ParameterValues, split_by_parameter
from pymcp.model.locations import compute_center, compute_location
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Model
from pymcp.priors.sampling import build_correlation_matrices, draw_deviations
from pymcp.results.prediction import true_values
from pymcp.results.prediction.arma import iterate_arma_chunks
from pymcp.results.prediction.chunks import Chunk, fill_from_chunks, iterate_chunks
from pymcp.results.prediction.inputs import PredictionInputs
from pymcp.results.state import FitState
from pymcp.runtime import create_generator
from pymcp.typing import FloatArray, Seed
from pymcp.validation import check_choice


def simulate(
    fit: FitState,
    /,
    newdata: Any = None,
    *,
    seed: Seed = None,
    type: Literal["predict", "fitted"] = "predict",
    **values: Any,
) -> pd.DataFrame:
    """Simulate every response from the given parameter values.

    Args:
        newdata: The design, which needs no response; None for the fitted rows.
        seed: An integer or a NumPy Generator.
        type: "fitted" gives the expected response, without noise.
        values: A value for each parameter, except those that the prior fixes or derives. An
            omitted group SD or correlation acts as 0. Group deviations are drawn, except those
            given as a dict by level.

    Returns:
        A copy of the frame with uncensored responses. A later fit of it shows the given values
        as `sim`.

    Example:
        fit.simulate({"x": range(100)}, cp_1=40, Intercept_1=10, x_2=0.5, sigma_1=2, seed=1)
    """
    check_choice("type", type, ("predict", "fitted"))
    rng, has_noise = create_generator(seed), type == "predict"
    frame = fit.data if newdata is None else fit.compiled.encoder.convert_newdata(newdata)
    _mark_uncensored(fit.compiled, frame)
    model = _build_design_model(fit.compiled, frame, is_fitted=newdata is None)
    dpars = list(model.dpars if has_noise else model.family.mean_dpars)
    given = _derive_values(model, read_scalar_values(fit.compiled, values, model.parameter))
    completed = _complete_values(model, given, dpars)
    scalars = np.array([[completed.get(name, np.nan) for name in model.scalar_names]])
    draws = split_by_parameter(model, scalars)
    _check_values(model, draws)
    draws |= _draw_group_effects(model, draws, rng)

    imputed = np.full((len(model.latent_rows), 1), np.nan)
    compiled = replace(fit.compiled, model=model)
    inputs = PredictionInputs(compiled, frame, model.rows, draws, draws, imputed)
    responses = [
        _simulate_response(view, dpars, has_noise, rng) for view in inputs.split_responses()
    ]
    for response, y in zip(model.responses, responses, strict=True):
        frame[response.name] = y
    frame.attrs[true_values.ATTRIBUTE] = true_values.record_true_values(
        compiled, np.array(responses, float), given | _collect_drawn_deviations(model, given, draws)
    )
    return frame


def _mark_uncensored(compiled: CompiledModel, frame: pd.DataFrame) -> None:
    """Reset the censoring column, whose codes would misdescribe the simulated responses."""
    if (column := compiled.encoder.addition_cols.get("cens")) is not None:
        frame[column] = 0 if column in frame and frame[column].dtype.kind in "biuf" else "none"


def _build_design_model(compiled: CompiledModel, frame: pd.DataFrame, is_fitted: bool) -> Model:
    """Return the model with the rows and groups of `frame`, and no floor under sigma."""
    model = compiled.model
    rows, levels = model.rows, model.levels
    if not is_fitted:
        rows = compiled.encode_data(frame, response=False)
        levels = {column: tuple(compiled.read_group_labels(frame, column)) for column in levels}
    parameters = tuple(
        replace(p, labels=levels[str(p.group_col)]) if p.role == "group_deviation" else p
        for p in model.parameters
    )
    x = np.append(rows.x, model.x_range)
    return replace(
        model,
        rows=rows,
        levels=levels,
        parameters=parameters,
        x_range=(float(x.min()), float(x.max())),
        responses=tuple(replace(response, sigma_floor=0.0) for response in model.responses),
    )


def _derive_values(model: Model, values: dict[str, float]) -> dict[str, float]:
    """Add the parameters that the prior fixes, or derives from `values`."""
    values = dict(values)
    for p in model.sorted_scalars:
        is_derived = not isinstance(p.prior, Distribution | None) and p.parents <= values.keys()
        if is_derived and p.name not in values:
            values[p.name] = float(evaluate_expression(p.prior, values))  # type: ignore[arg-type]
    return values


def _complete_values(
    model: Model, given: dict[str, float], dpars: Collection[str]
) -> dict[str, float]:
    """Set omitted group SDs and correlations to 0, and raise if `dpars` need any other value."""
    zeros = {
        name: 0.0
        for p in model.parameters
        if p.role == "correlation" or (p.role == "group_sd" and isinstance(p.prior, Distribution))
        for name in p.scalar_names
    }
    values = _derive_values(model, zeros | given)
    missing = [
        p.name
        for p in model.parameters
        if p.labels is None and p.name not in values and (p.change_point or p.dpar in dpars)
    ]
    if missing:
        names = ", ".join(missing)
        raise McpError(f"simulate requires a value for {names}. pars() lists the parameters.")
    return values


def _check_values(model: Model, values: ParameterValues) -> None:
    for p in model.parameters:
        if p.is_positive and values[p.name] < 0:
            raise McpError(f"{p.name} cannot be negative, but is {values[p.name][0]:g}.")
        if p.is_positive and p.role != "group_sd" and p.dpar != "sigma" and values[p.name] == 0:
            raise McpError(f"{p.name} must be above 0.")
    for earlier, later in pairwise(model.change_points):
        earlier_center, later_center = (
            compute_center(p, model.rows, values) for p in (earlier, later)
        )
        if (earlier_center > later_center).any():
            raise McpError(
                f"Change points must be in order in every row, but {earlier.name} lies after "
                f"{later.name}."
            )
    for block in model.blocks:
        if block.correlation is None:
            continue
        if np.linalg.eigvalsh(build_correlation_matrices(block, values)).min() < -1e-9:
            raise McpError(
                f"The values of {block.correlation} are not valid correlations: they must lie "
                "between -1 and 1, and form a positive semi-definite matrix."
            )


def _draw_group_effects(
    model: Model, values: ParameterValues, rng: np.random.Generator
) -> dict[str, FloatArray]:
    """Draw the deviations that are NaN in `values`."""
    level_counts = {column: len(levels) for column, levels in model.levels.items()}
    given = dict(values)
    varying = {p.deviation: values[str(p.sd)] for p in model.change_points if p.deviation}
    if not any(sd.any() or np.nan_to_num(values[name]).any() for name, sd in varying.items()):
        # No location varies, so the bounds on groups' locations do not apply.
        given |= {name: np.zeros_like(values[name]) for name in varying}
    deviations = draw_deviations(model, values, level_counts, rng, given)
    tolerance = 1e-12 * max(np.abs(model.x_range))
    for earlier, later in pairwise(model.change_points if varying else ()):
        earlier_location, later_location = (
            compute_location(point, model.rows, given | deviations) for point in (earlier, later)
        )
        if (is_reversed := earlier_location > later_location + tolerance).any():
            column = str(model.cp_group_col)
            level = model.levels[column][model.rows.groups[column][is_reversed.argmax()]]
            raise McpError(
                f"In the group {level!r}, the deviations put {earlier.name} after {later.name}. "
                "Give deviations for both that keep them in order."
            )
    return deviations


def _collect_drawn_deviations(
    model: Model, given: dict[str, float], draws: ParameterValues
) -> dict[str, float]:
    """Return the deviations whose SD was given. Otherwise their true values are unknown."""
    sds = {point.deviation: point.sd for point in model.change_points if point.deviation}
    for block in model.blocks:
        sds |= zip(block.deviations, block.sds, strict=True)
    return {
        name: value
        for deviation, sd in sds.items()
        if sd in given
        for name, value in zip(
            model.parameter[deviation].scalar_names, draws[deviation][:, 0].tolist(), strict=True
        )
    }


def _simulate_response(
    inputs: PredictionInputs, dpars: Collection[str], has_noise: bool, rng: np.random.Generator
) -> np.ndarray:
    model, row_count = inputs.model, len(inputs.rows)
    support, output = model.family.mean_support, np.empty((row_count, 1))

    def compute_response(chunk: Chunk, rng: np.random.Generator) -> FloatArray:
        if has_noise:
            return chunk.draw_responses(rng)
        chunk.mean_was_clipped = bool(support.excludes(chunk.compute_dpars(["mu"])["mu"]).any())
        return chunk.compute_mean()

    chunks = iterate_chunks(inputs, np.arange(row_count), dpars)
    if model.arma and has_noise:
        chunks = iterate_arma_chunks(inputs, "replicate", rng)
    if fill_from_chunks(output, chunks, compute_response, rng, thread_count=1):
        raise McpError(
            f"These values put the mean outside the range of the {model.family.name} family, "
            f"{support.lower:g} to {support.upper:g}. Change them, or use the default link."
        )
    y, is_integer = output[:, 0], has_noise and model.family.support.is_discrete
    if not (np.abs(y) < (2**63 if is_integer else np.inf)).all():
        raise McpError(
            "These values give responses too large to represent. Coefficients are on the scale of "
            f"the link ({model.links['mu']}), and those in sigma() and shape() on the log scale."
        )
    return y.astype(np.int64) if is_integer else y
