"""`scale()`, `poly()`, `bs()` and `ns()`, with R's arguments and R's columns, and `fourier()`.

Each is fitted once, and then gives the same columns for new data.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymcp.data.time_axis import Axis
from pymcp.errors import McpError
from pymcp.limits import MAX_POWER, MAX_TERMS
from pymcp.syntax.ast import Call, Node, Text, parse_boolean, parse_integer
from pymcp.typing import FloatArray

ARGUMENTS = {
    "scale": ("x", "center", "scale"),
    "poly": ("x", "degree", "raw"),
    "bs": ("x", "df", "knots", "degree", "intercept", "Boundary.knots"),
    "ns": ("x", "df", "knots", "intercept", "Boundary.knots"),
    "fourier": ("x", "period", "K"),
}
_MAX_STEP_RATIO = 1.1  # of the mean month to February
_MIN_AMPLITUDE = 0.4

Transform = Callable[[FloatArray], FloatArray]
ConstantEvaluator = Callable[[Node], list[float]]


@dataclass(frozen=True)
class Scale:
    center: float
    sd: float

    def __call__(self, values: FloatArray) -> FloatArray:
        return (values - self.center) / self.sd


@dataclass(frozen=True)
class Polynomials:
    degree: int
    raw: bool
    scale: Scale
    state: dict[str, Any]

    def __call__(self, values: FloatArray) -> FloatArray:
        from formulaic.transforms import poly

        return np.asarray(poly(self.scale(values), self.degree, raw=self.raw, _state=self.state))


@dataclass(frozen=True)
class Splines:
    spline: Any  # SciPy's, with one output for each column
    linear_beyond: tuple[float, float] | None  # the boundary knots of a natural spline

    def __call__(self, values: FloatArray) -> FloatArray:
        if self.linear_beyond is None:
            return self.spline(values)
        inside = np.clip(values, *self.linear_beyond)
        return self.spline(inside) + (values - inside)[:, None] * self.spline(inside, nu=1)


@dataclass(frozen=True)
class Harmonics:
    period: float
    column_indices: tuple[int, ...]  # into sin 1, cos 1, sin 2, cos 2, ...

    def __call__(self, values: FloatArray) -> FloatArray:
        orders, is_cosine = np.divmod(self.column_indices, 2)
        angles = 2 * np.pi * (orders + 1) * (values[:, None] % self.period / self.period)
        return np.sin(angles + is_cosine * np.pi / 2)


def fit_transform(
    call: Call, values: FloatArray, axis: Axis, evaluate_constants: ConstantEvaluator
) -> Transform:
    """Fit `call` to `values`, its first argument, whose units are those of `axis`."""
    options = call.bind_arguments(*ARGUMENTS[call.function])
    if values.min() == values.max():
        raise call.create_error(f"{call.function}() requires a column that is not constant.")
    if call.function == "scale":
        center = values.mean() if _parse_flag(options, "center", True) else 0.0
        sd = np.sqrt(((values - center) ** 2).sum() / (len(values) - 1))
        return Scale(center, sd if _parse_flag(options, "scale", True) else 1.0)
    if call.function == "poly":
        return _fit_polynomials(call, options, values)
    if call.function == "fourier":
        return _fit_harmonics(call, values, axis, evaluate_constants)
    return _fit_splines(call, options, values, evaluate_constants)


def _parse_flag(options: dict[str, Node], name: str, default: bool = False) -> bool:
    node = options.get(name)
    return default if node is None else parse_boolean(node, name)


def _parse_degree(options: dict[str, Node], default: int) -> int:
    node = options.get("degree")
    return default if node is None else parse_integer(node, "The degree", 1, MAX_POWER)


def _fit_polynomials(call: Call, options: dict[str, Node], values: FloatArray) -> Transform:
    degree, raw = _parse_degree(options, 1), _parse_flag(options, "raw")
    if degree >= len(np.unique(values)):
        raise call.create_error("The degree must be less than the number of distinct values.")
    # Orthogonal polynomials do not depend on the units, but their rounding errors do.
    scale = Scale(0.0, 1.0) if raw else Scale(values.mean(), values.std())
    polynomials = Polynomials(degree, raw, scale, {})
    polynomials(values)  # formulaic fills the state at the first call
    return polynomials


def _fit_splines(
    call: Call, options: dict[str, Node], values: FloatArray, evaluate_constants: ConstantEvaluator
) -> Transform:
    from scipy.interpolate import BSpline

    is_natural, intercept = call.function == "ns", _parse_flag(options, "intercept")
    degree = _parse_degree(options, 3)
    boundaries = [float(values.min()), float(values.max())]
    if node := options.get("Boundary.knots"):
        boundaries = sorted(evaluate_constants(node))
        if len(boundaries) != 2 or boundaries[0] == boundaries[1]:
            raise node.create_error("Boundary.knots must be two different numbers, as in c(0, 10).")
    knots: Any = []
    if "knots" in options and "df" in options:
        raise call.create_error("Give either df or knots.")
    if node := options.get("knots"):
        knots = sorted(evaluate_constants(node))[: MAX_TERMS + 1]
    elif node := options.get("df"):
        min_df = (1 if is_natural else degree) + intercept
        knot_count = parse_integer(node, "df", min_df, MAX_TERMS) - min_df
        inside = values[(values >= boundaries[0]) & (values <= boundaries[1])]
        knots = np.quantile(
            inside if len(inside) else boundaries, np.linspace(0, 1, knot_count + 2)[1:-1]
        )
    if len(knots) > MAX_TERMS or (
        len(knots) and not boundaries[0] < knots[0] <= knots[-1] < boundaries[1]
    ):
        raise call.create_error(
            f"The knots, at most {MAX_TERMS}, must lie strictly between {boundaries[0]:g} and "
            f"{boundaries[1]:g}. If many values are tied at a boundary, lower df or give the knots."
        )
    padded = np.r_[[boundaries[0]] * (degree + 1), knots, [boundaries[1]] * (degree + 1)]
    weights = np.eye(len(padded) - degree - 1)[:, 0 if intercept else 1 :]
    if is_natural:
        # Keep the combinations that have no curvature at either boundary.
        curvature = BSpline(padded, weights, degree)(boundaries, nu=2)
        weights = weights @ np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    return Splines(
        BSpline(padded, weights, degree), (boundaries[0], boundaries[1]) if is_natural else None
    )


def _fit_harmonics(
    call: Call, values: FloatArray, axis: Axis, evaluate_constants: ConstantEvaluator
) -> Transform:
    options = call.bind_arguments(*ARGUMENTS["fourier"], required_count=2)
    node = options["period"]
    if isinstance(node, Text):
        try:
            period = axis.parse_duration(node.value)
        except McpError as error:
            raise node.create_error(str(error)) from None
    else:
        period, *others = evaluate_constants(node) or [0.0]
        if others:
            raise node.create_error("The period must be one number.")
        period = axis.parse_duration(period)
    if not 0 < period < np.inf:
        raise node.create_error(f"The period must be positive and finite; got {period:g}.")
    order = parse_integer(options["K"], "K", 1, MAX_TERMS // 2) if "K" in options else 1
    distinct = np.unique(values)
    min_step = float(np.diff(distinct).min())
    if period / order < 2 * min_step * (1 - 1e-9):
        raise call.create_error(
            f"Harmonic {order} of a period of {axis.format_length(period)} is shorter than two "
            f"steps of the data, each {axis.format_length(min_step)}, so it would be aliased. "
            "Check the unit of the period, or lower K."
        )
    column_indices = list(range(2 * order))
    if period / order < 2 * min_step * _MAX_STEP_RATIO:
        # At the Nyquist frequency, the last sine or cosine is zero but for uneven month lengths.
        amplitudes = np.abs(Harmonics(period, tuple(column_indices[-2:]))(distinct)).max(axis=0)
        if amplitudes.min() < _MIN_AMPLITUDE:
            del column_indices[int(amplitudes.argmin()) - 2]
    return Harmonics(period, tuple(column_indices))
