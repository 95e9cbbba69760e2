"""The default priors: weakly informative on the scale of the data, and centered on the data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pymcp.expressions.analysis import build_sum
from pymcp.expressions.nodes import Expression, Operation, Reference
from pymcp.families.base import Family
from pymcp.families.links import LINKS
from pymcp.formula.centering import compute_sample_sd
from pymcp.formula.parameter_table import PriorScaling
from pymcp.model.data import ModelData
from pymcp.model.parameters import Distribution, Dpar, Parameter
from pymcp.typing import FloatArray

_MU_SCALES = {"log": 2.5, "logit": 1.5, "probit": 1.0, "identity": 1.0}  # by link


@dataclass(frozen=True)
class Prior:
    """A prior as it is stated and displayed.

    Attributes:
        rule: The formula of a default, or the user's text.
        uses_response: Whether it is a default that depends on the values of the response.
    """

    value: Distribution | Expression
    rule: str
    description: str
    is_default: bool = True
    uses_response: bool = False


class _Scale(NamedTuple):
    """The scale of a zero-centered distribution."""

    distribution: str  # "dnorm", or "dt" with 3 degrees of freedom
    value: float
    rule: str
    uses_response: bool = False


def compute_mad(values: FloatArray) -> float:
    """Return R's `mad`. SciPy's has the same logic, but `scipy.stats` is slow to import."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


def build_change_point_prior(
    parameter: Parameter,
    scaling: PriorScaling | None,
    x_range: tuple[float, float],
    segment_count: int,
) -> Prior:
    """Return the default prior of a parameter that a change point owns."""
    value = (x_range[1] - x_range[0]) / (2 * segment_count)
    scale = _Scale("dnorm", value, "(max(x) - min(x)) / (2 * n_segments())")
    if parameter.role == "change_point":
        uniform = Distribution("dunif", x_range)
        prior = Prior(uniform, "dunif(min(x), max(x))", "Anywhere in the data, in order")
    elif parameter.role == "transition_width":
        prior = _build_half_prior(scale, "The length of the transition along x")
    elif scaling is None:
        prior = _build_half_prior(scale, "How far groups' change points lie from the population's")
    elif scaling.effect.is_numeric:
        description = "Shift of the change point per SD, s, of its column"
        prior = _build_centered_prior(_divide_by_sd(scale, scaling), description)
    else:
        prior = _build_centered_prior(scale, "Shift of the change point between levels")
    return _apply_shift(prior, scaling, "at the covariates' means")


class ResponsePriors:
    """The default priors of the parameters of one response, under one offset."""

    def __init__(
        self, family: Family, dpars: Mapping[str, Dpar], rows: ModelData, offset: FloatArray | None
    ) -> None:
        """`offset` is that of `mu`, or None if `rows.response` is unusable, as when simulating."""
        self._family, self._dpars, self._link = family, dpars, dpars["mu"].link
        self._is_probability = family.mean_support.upper == 1
        self._y_text = family.transform_label
        self._precisions = rows.additions.get("precision")
        if offset is None:
            # These placeholders give valid priors, which `uses_response` marks as unresolved.
            self._response, self._offset, self._trial_count = (
                np.array([0.25, 0.75]),
                np.zeros(2),
                2.0,
            )
        else:
            is_observed = ~np.isnan(rows.response)
            self._response = family.transform(rows.response[is_observed])
            self._offset = offset[is_observed]
            self._trial_count = float(rows.get_addition("trials")[is_observed].sum())
        self._y = self._response - self._offset if self._link == "identity" else self._response

    def build_prior(self, parameter: Parameter, scaling: PriorScaling | None) -> Prior:
        dpar = self._dpars[str(parameter.dpar)]
        if parameter.role == "correlation":
            return Prior(Distribution("lkj", (1.0,)), "lkj(1)", "Any correlation matrix")
        if scaling is None:
            return self._build_constant_prior(dpar)
        if parameter.role == "group_sd":
            scale = self._get_group_scale(dpar)
            scale = _divide_by_sd(scale, scaling) if scaling.effect.is_numeric else scale
            return _build_half_prior(scale, "How much the groups differ")
        if not scaling.is_baseline:
            prior = self._build_coefficient_prior(dpar, scaling)
        elif dpar.kind == "mean":
            prior = self._build_mu_intercept_prior()
        else:
            prior = self._build_intercept_prior(dpar)
        return _apply_shift(prior, scaling, "at the segment's start and the covariates' means")

    @cached_property
    def _sd(self) -> float:
        return compute_sample_sd(self._y)

    @cached_property
    def _noise_scale(self) -> _Scale:
        floor, floor_rule = (
            (25 * self._sd, f"25 * sd({self._y_text})") if self._sd < 0.1 else (2.5, "2.5")
        )
        value = max(floor, round(compute_mad(self._y), 1))
        return _Scale("dt", value, f"max({floor_rule}, round(mad({self._y_text}), 1))", True)

    @cached_property
    def _precision_factor(self) -> tuple[float, str]:
        """The ratio of sigma to a typical row's scale, and its rule."""
        if self._precisions is None:
            return 1.0, ""
        return math.sqrt(self._precisions.mean()), " * sqrt(mean(precision))"

    def _has_response_units(self, dpar: Dpar) -> bool:
        return any(
            spec.name == dpar.name and spec.has_response_units for spec in self._family.dpars
        )

    def _build_constant_prior(self, dpar: Dpar) -> Prior:
        if self._has_response_units(dpar):
            (factor, factor_rule), scale = self._precision_factor, self._noise_scale
            scale = scale._replace(value=scale.value * factor, rule=scale.rule + factor_rule)
            return _build_half_prior(scale, "Noise up to about the SD of the response")
        if dpar.kind == "scale":
            distribution = Distribution("dinvgamma", (0.4, 0.3))
            return Prior(distribution, "dinvgamma(0.4, 0.3)", "From high dispersion to nearly none")
        distribution = Distribution("dgamma", (2.0, 0.1), 1.0)
        return Prior(
            distribution, "dgamma(2, 0.1) T(1, )", "From heavy tails to nearly normal ones"
        )

    def _build_intercept_prior(self, dpar: Dpar) -> Prior:
        if dpar.lag:
            distribution = Distribution("dnorm", (0.0, 0.5), -1.0, 1.0)
            return Prior(
                distribution, "dnorm(0, 0.5) T(-1, 1)", "Moderate dependence of either sign"
            )
        if not self._has_response_units(dpar):
            scale = self._get_coefficient_scale(dpar)
            return _build_centered_prior(scale, f"Log {dpar.name} over a wide range")
        factor, factor_rule = self._precision_factor
        distribution = Distribution("dt", (round(math.log(self._sd * factor), 1), 2.5, 3.0))
        rule = f"dt(round(log(sd({self._y_text}){factor_rule}), 1), 2.5, 3)"
        return Prior(distribution, rule, "Log noise near the response's", uses_response=True)

    def _build_mu_intercept_prior(self) -> Prior:
        if self._link == "log":
            rate = np.log(np.where(self._response > 0, self._response, 0.1)) - self._offset
            arguments = round(float(np.median(rate)), 1), max(2.5, round(compute_mad(rate), 1))
            rule = "dnorm(round(median(rate), 1), max(2.5, round(mad(rate), 1)))"
            description = "A level near the typical rate = log(y) - offset"
            return Prior(Distribution("dnorm", arguments), rule, description, uses_response=True)
        if self._link != "identity":
            return self._build_pooled_prior()
        if self._is_probability:
            return Prior(Distribution("dunif", (0.0, 1.0)), "dunif(0, 1)", "Any probability")
        distribution = Distribution("dnorm", (float(self._y.mean()), 2.5 * self._sd))
        rule = f"dnorm(mean({self._y_text}), 2.5 * sd({self._y_text}))"
        if self._family.mean_support.lower == 0:
            distribution, rule = replace(distribution, lower=0.0), f"{rule} T(0, )"
        return Prior(
            distribution, rule, "A level near the mean of the response", uses_response=True
        )

    def _build_pooled_prior(self) -> Prior:
        mean, mean_rule = self._response.mean(), "mean(y)"
        if self._family.support.is_discrete:
            mean = (self._response.sum() + 0.5) / (self._trial_count + 1)
            mean_rule = "(sum(y) + 0.5) / (sum(trials) + 1)"
        pooled = round(float(LINKS[self._link].forward(mean) - self._offset.mean()), 1)
        sd = _MU_SCALES[self._link]
        rule = f"dnorm(round({self._link}({mean_rule}) - mean(offset), 1), {sd:g})"
        description = "A level near the pooled probability"
        return Prior(Distribution("dnorm", (pooled, sd)), rule, description, uses_response=True)

    def _build_coefficient_prior(self, dpar: Dpar, scaling: PriorScaling) -> Prior:
        is_mean, is_numeric = dpar.kind == "mean", scaling.effect.is_numeric
        if is_mean and self._is_probability and self._link == "identity" and not is_numeric:
            uniform = Distribution("dunif", (-1.0, 1.0))
            return Prior(uniform, "dunif(-1, 1)", "Any difference in probability")
        scale = self._get_coefficient_scale(dpar)
        if is_mean or is_numeric:
            description = "Change per SD, s, of its column"
            return _build_centered_prior(_divide_by_sd(scale, scaling), description)
        return _build_centered_prior(scale, "Difference between levels")

    def _get_coefficient_scale(self, dpar: Dpar) -> _Scale:
        if dpar.kind != "mean":
            value = 0.25 if dpar.lag else 2.5
        elif self._link == "identity" and not self._is_probability:
            return _Scale("dnorm", 2.5 * self._sd, f"2.5 * sd({self._y_text})", True)
        else:
            value = _MU_SCALES[self._link]
        return _Scale("dt" if self._has_response_units(dpar) else "dnorm", value, f"{value:g}")

    def _get_group_scale(self, dpar: Dpar) -> _Scale:
        scale = self._get_coefficient_scale(dpar)
        if dpar.kind != "mean" or self._link == "log":
            return scale
        return scale._replace(distribution="dt") if self._is_probability else self._noise_scale


def _divide_by_sd(scale: _Scale, scaling: PriorScaling) -> _Scale:
    return scale._replace(value=scale.value / scaling.scale, rule=f"{scale.rule} / s")


def _build_centered_prior(scale: _Scale, description: str) -> Prior:
    degrees_of_freedom = (3.0,) if scale.distribution == "dt" else ()
    distribution = Distribution(scale.distribution, (0.0, scale.value, *degrees_of_freedom))
    rule = f"{scale.distribution}(0, {scale.rule}{', 3' if degrees_of_freedom else ''})"
    return Prior(distribution, rule, description, uses_response=scale.uses_response)


def _build_half_prior(scale: _Scale, description: str) -> Prior:
    prior = _build_centered_prior(scale, description)
    assert isinstance(prior.value, Distribution)
    return replace(prior, value=replace(prior.value, lower=0.0), rule=f"{prior.rule} T(0, )")


def _apply_shift(prior: Prior, scaling: PriorScaling | None, suffix: str) -> Prior:
    if scaling is None or not scaling.shift:
        return prior
    assert isinstance(prior.value, Distribution)
    value = shift_distribution(prior.value, scaling.shift)
    return replace(prior, value=value, description=f"{prior.description}, {suffix}")


def shift_distribution(distribution: Distribution, shift: Mapping[str, float]) -> Distribution:
    """Return the distribution of b, given that of `b + sum(weight * other)`."""
    addends: list[tuple[str, Expression]] = [
        ("-" if weight > 0 else "+", Operation("*", (Reference(name), abs(weight))))
        for name, weight in shift.items()
    ]
    return distribution.map_locations(
        lambda value: value if value in (-math.inf, math.inf) else build_sum(value, addends)
    )


def widen_prior(prior: Prior) -> Prior:
    """Return the Cauchy prior with the location and scale of a normal one."""
    assert isinstance(prior.value, Distribution)
    return replace(
        prior,
        value=replace(prior.value, name="dt", arguments=(*prior.value.arguments, 1.0)),
        rule=f"dt{prior.rule.removeprefix('dnorm').removesuffix(')')}, 1)",
        description=f"{prior.description}, with Cauchy tails since the segment is steep",
    )
