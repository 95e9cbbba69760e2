"""Definitions that a generated script carries when it needs them.

This file is read as text and never imported. A script takes the definitions and imports that it
names, so a definition may use earlier ones, but nothing from pymcp.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


class NonCentered(pm.distributions.transforms.Transform):
    """Makes the sampler move (value - location) / scale, which depends less on other variables."""

    name = "noncentered"
    ndim_supp = 0

    def forward(self, value: Any, *inputs: Any) -> Any:
        location, scale = inputs[-2:]
        return (value - location) / scale

    def backward(self, value: Any, *inputs: Any) -> Any:
        location, scale = inputs[-2:]
        return location + scale * value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros_like(value) + pt.log(inputs[-1])


class VectorInterval(pm.distributions.transforms.Interval):
    """Bounds each element of a multivariate variable."""

    ndim_supp = 1

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return super().log_jac_det(value, *inputs).sum(axis=-1)


def unit_step(distance: Any) -> Any:
    """Return 1 from the change point on, and 0 before it."""
    return pt.ge(distance, 0).astype("float64")


def select_rows(value: Any, rows: np.ndarray) -> Any:
    """Index a vector with an element per row. A scalar applies to all rows."""
    return value[rows] if value.ndim else value


def compute_censored_logp(family: Any, y: Any, censoring: np.ndarray, **arguments: Any) -> Any:
    """Return log P(Y <= y) where `censoring` is -1, log P(Y > y) where it is 1, else the density.

    Each function sees its own rows alone, so that an unused infinite tail cannot spoil gradients.
    """
    result = pt.zeros(len(censoring))
    for code, function in (-1, pm.logcdf), (0, pm.logp), (1, pm.logccdf):
        if len(rows := np.flatnonzero(censoring == code)):
            selected = {
                name: pt.broadcast_to(value, censoring.shape)[rows]
                for name, value in arguments.items()
            }
            result = result[rows].set(function(family.dist(**selected), y[rows]))
    return result


def add_next_change_point(
    name: str, lower: Any, upper: Any, later_count: int, alpha: float = 1
) -> Any:
    """Add the first of `later_count + 1` ordered points whose spacings are Dirichlet(alpha)."""
    shapes = np.array([alpha, alpha * (later_count + 1)], float)

    def build_dist(lower: Any, length: Any, size: Any) -> Any:
        return lower + length * pm.Beta.dist(*shapes, size=size)

    def compute_logp(value: Any, lower: Any, length: Any) -> Any:
        return pm.logp(pm.Beta.dist(*shapes), (value - lower) / length) - pt.log(abs(length))

    return pm.CustomDist(name, lower, upper - lower, dist=build_dist, logp=compute_logp)


def restrict_priors(priors: pm.Model, condition: Any, initial_values: list[float]) -> list[Any]:
    """Add the variables of `priors` to the model, restricted jointly to where `condition` holds.

    A Potential would give the same density, but prior predictive draws would ignore it.
    """
    variables = priors.free_RVs
    samplers: dict[int, Any] = {}  # each draws a variable given the earlier ones, and `condition`

    def draw_variable(index: int, *earlier: Any, rng: Any, size: Any) -> Any:
        if index not in samplers:
            outputs = [variables[index], condition]
            samplers[index] = pm.compile(variables[:index], outputs, on_unused_input="ignore")
        for shared in samplers[index].get_shared():
            if isinstance(shared.get_value(borrow=True), np.random.Generator):
                shared.set_value(np.random.default_rng(rng.integers(2**62)), borrow=True)
        for _ in range(10**7):
            value, is_accepted = samplers[index](*earlier)
            if is_accepted:
                return value
        raise ValueError("None of 10,000,000 prior draws had the change points in order.")

    def compute_logp(index: int, value: Any, *earlier: Any) -> Any:
        logp = pm.logp(variables[index], value, warn_rvs=False)
        if index == len(variables) - 1:
            logp = pt.switch(condition, logp, -np.inf)
        replacements = dict(zip(variables, [*earlier, value], strict=False))
        return pytensor.graph.graph_replace(logp, replacements, strict=False)

    restricted: list[Any] = []
    for index, variable in enumerate(variables):
        point = pt.as_tensor(np.float64(initial_values[index]))
        restricted.append(
            pm.CustomDist(
                variable.name,
                *restricted,
                logp=partial(compute_logp, index),
                random=partial(draw_variable, index),
                support_point=lambda *_, point=point: point,
            )
        )
    return restricted


def build_cholesky_factor(partial_correlations: Any, dimension: int) -> Any:
    """Return the Cholesky factor of the correlation matrix with these partial correlations."""
    columns, rows = np.triu_indices(dimension, 1)
    partials = pt.zeros((dimension, dimension))[rows, columns].set(partial_correlations)
    log_residuals = pt.log1p(-(partials**2))
    log_norms = (log_residuals.cumsum(axis=1) - log_residuals) / 2
    return (partials + pt.eye(dimension)) * pt.exp(log_norms)


def add_correlated_deviations(
    names: list[str], sds: list[Any], cholesky: Any, **options: Any
) -> list[Any]:
    """Add multivariate normal deviations, each conditional on those before it."""
    deviations: list[Any] = []
    noise: list[Any] = []
    for i, (name, sd) in enumerate(zip(names, sds, strict=True)):
        mean = sd * sum(cholesky[i, j] * noise[j] for j in range(i))
        scale = sd * cholesky[i, i]
        deviations.append(pm.Normal(name, mean, scale, **options))
        noise.append((deviations[i] - mean) / scale)
    return deviations


def add_time_series(
    y: np.ndarray,
    n_earlier: np.ndarray,
    trend: Any,
    ar: list[Any],
    ma: list[Any],
    extra_inputs: list[Any],
    transform: Callable[..., Any],
    logp: Callable[..., Any],
    draw: Callable[..., Any],
    dtype: str,
    missing_transform: Any = None,
    names: tuple[str, str, str, str] = ("y", "observed_row", "y_missing", "missing_row"),
) -> None:
    """Add a response with ARMA errors, and a variable for its NaNs.

    Rows are in time order, and `n_earlier` counts those before each in its series. `transform` puts
    a response on the link scale, using NumPy or PyTensor. `logp` and `draw` take the linear
    predictor with its lags. All three also take `extra_inputs`. Forward draws are new series.
    """
    p, q = len(ar), len(ma)
    is_observed = not np.isnan(y).all()  # else `y` is the whole series, unobserved
    is_missing = np.isnan(y) & is_observed
    present_rows, missing_rows = np.flatnonzero(~is_missing), np.flatnonzero(is_missing)
    lags = [c * (n_earlier >= j) for part in (ar, ma) for j, c in enumerate(part, start=1)]
    inputs = [pt.as_tensor(value) for value in (trend + np.zeros(len(y)), *lags, *extra_inputs)]

    def compute_logp(value: Any, rows: Any, imputed: Any, trend: Any, *rest: Any) -> Any:
        series = pt.zeros(len(y))[present_rows].set(value)[missing_rows].set(imputed)
        transformed = transform(pt, series, *rest[p + q :])
        residuals = pt.concatenate([pt.zeros(p), transformed - trend])
        eta = trend + sum(rest[j] * residuals[p - j - 1 : -j - 1] for j in range(p))
        if q:
            innovations = pytensor.scan(
                lambda error, *v: error - sum(v[j] * v[-j - 1] for j in range(q)),
                sequences=[transformed - eta, *rest[p : p + q]],
                outputs_info={"initial": pt.zeros(q).squeeze(), "taps": list(range(-q, 0))},
                return_updates=False,
            )
            eta = transformed - innovations
        return logp(series, eta, *rest[p + q :]).sum()

    def draw_series(rows: Any, _: Any, trend: Any, *rest: Any, rng: Any, size: Any) -> np.ndarray:
        rest = tuple(np.broadcast_to(value, len(y)) for value in rest)
        series, residuals, innovations = np.zeros((3, len(y)))
        for t in range(len(y)):
            eta = trend[t] + sum(rest[j][t] * residuals[t - j - 1] for j in range(min(p, t)))
            eta += sum(rest[p + j][t] * innovations[t - j - 1] for j in range(min(q, t)))
            row_inputs = [value[t] for value in rest[p + q :]]
            series[t] = draw(rng, eta, *row_inputs)
            transformed = transform(np, series[t], *row_inputs)
            residuals[t], innovations[t] = transformed - trend[t], transformed - eta
        return series[rows]

    def add_variable(name: str, dim: str, rows: np.ndarray, imputed: Any, **options: Any) -> Any:
        model = pm.modelcontext(None)
        model.add_coord(dim, np.array(model.coords["row"])[rows])
        shapes = ",".join("(n)" if value.ndim else "()" for value in inputs)
        initial_value = np.full(len(rows), y[present_rows].min() if is_observed else 0.5, dtype)
        return pm.CustomDist(
            name,
            *(rows, imputed, *inputs),
            random=draw_series,
            support_point=lambda *_: pt.as_tensor(initial_value),
            signature=f"(m),(k),{shapes}->(m)",
            dtype=dtype,
            dims=dim,
            **options,
        )

    imputed = pt.zeros(0)
    if len(missing_rows):
        imputed = add_variable(
            *(*names[2:], missing_rows, imputed),
            logp=lambda *_: pt.zeros(()),  # their density is part of that of the series
            default_transform=missing_transform,
        )
    observed = y[present_rows] if is_observed else None
    add_variable(*names[:2], present_rows, imputed, logp=compute_logp, observed=observed)
