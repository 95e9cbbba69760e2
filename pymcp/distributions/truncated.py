"""The support, CDF, density and quantiles of a prior, given values of the parameters in it."""

from typing import Any

import numpy as np

from pymcp.distributions.registry import DISTRIBUTIONS, compute_truncated_quantile
from pymcp.expressions.nodes import Expression, evaluate_expression
from pymcp.model.draws import ParameterValues
from pymcp.model.parameters import Distribution
from pymcp.typing import FloatArray


def get_untruncated_support(prior: Distribution) -> tuple[Expression, Expression]:
    return DISTRIBUTIONS[prior.name].support(*prior.arguments)


class TruncatedDistribution:
    """`prior` with its arguments evaluated. `lower` and `upper` bound its support."""

    def __init__(self, prior: Distribution, values: ParameterValues) -> None:
        self._name, self._spec = prior.name, DISTRIBUTIONS[prior.name]
        *self.arguments, lower, upper = (evaluate_expression(e, values) for e in prior.expressions)
        support_lower, support_upper = self._spec.support(*self.arguments)
        self.lower, self.upper = np.maximum(lower, support_lower), np.minimum(upper, support_upper)

    @property
    def is_valid(self) -> Any:
        """Whether the support is nonempty and the arguments have valid signs."""
        is_valid = self.lower < self.upper
        for _, argument in self._spec.select_positive_arguments(self.arguments):
            is_valid = is_valid & (argument > 0)
        return is_valid

    @property
    def total_mass(self) -> FloatArray:
        """The probability of the support before renormalization."""
        return self._compute_mass_below(self.upper)

    @np.errstate(all="ignore")
    def compute_cdf(self, value: Any) -> FloatArray:
        return self._compute_mass_below(np.clip(value, self.lower, self.upper)) / self.total_mass

    @np.errstate(all="ignore")
    def compute_density(self, value: Any) -> FloatArray:
        from scipy import stats

        density = self._spec.density(stats, value, *self.arguments) / self.total_mass
        return np.where((value >= self.lower) & (value <= self.upper), density, 0.0)

    def compute_quantile(self, p: Any) -> FloatArray:
        return compute_truncated_quantile(self._name, p, self.arguments, self.lower, self.upper)

    def compute_interquartile_range(self) -> FloatArray:
        return self.compute_quantile(0.75) - self.compute_quantile(0.25)

    @np.errstate(all="ignore")
    def _compute_mass_below(self, value: Any) -> FloatArray:
        return self._spec.compute_mass(self.lower, value, self.arguments)
