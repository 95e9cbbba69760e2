"""Parameters, their prior distributions and their group blocks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from pymcp.expressions.nodes import Expression, collect_references

type Role = Literal[
    "change_point",
    "change_point_coefficient",
    "transition_width",
    "coefficient",
    "group_sd",
    "group_deviation",
    "correlation",
]
type DparKind = Literal["mean", "scale", "tail", "ar", "ma"]


@dataclass(frozen=True)
class Distribution:
    """An entry of `DISTRIBUTIONS`, truncated and renormalized.

    Attributes:
        has_explicit_bounds: Whether its text must state infinite bounds, because an empty side of
            `T()` would stand for a bound of the data.
    """

    name: str
    arguments: tuple[Expression, ...]
    lower: Expression = -np.inf
    upper: Expression = np.inf
    has_explicit_bounds: bool = field(default=False, compare=False)

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (*self.arguments, self.lower, self.upper)

    @property
    def location_argument_count(self) -> int:
        """How many of the first arguments move when a constant is added to the variable."""
        return {"dunif": 2, "dnorm": 1, "dt": 1, "ddexp": 1, "dlogis": 1}.get(self.name, 0)

    def map_locations(self, function: Callable[[Expression], Expression]) -> Distribution:
        """Apply `function` to the location arguments and the bounds."""
        split = self.location_argument_count
        arguments = (*map(function, self.arguments[:split]), *self.arguments[split:])
        lower, upper = function(self.lower), function(self.upper)
        return replace(self, arguments=arguments, lower=lower, upper=upper)


@dataclass(frozen=True)
class Dpar:
    """A distributional parameter as one model uses it. Its name is a key, and is never parsed.

    Attributes:
        link: "identity" for a constant such as `sigma_1`, and for lags.
        is_modeled: False if it is one positive parameter on its natural scale.
        lag: From 1 for the kinds "ar" and "ma", else 0.
    """

    name: str
    kind: DparKind
    link: str
    is_modeled: bool = True
    lag: int = 0


@dataclass(frozen=True)
class Parameter:
    """A scalar, a vector of group deviations, or a vector of correlations.

    Attributes:
        dpar: The dpar that owns it, or None if a change point does.
        prior: For a scalar, a distribution, or an expression that fixes or derives it. A vector's
            prior follows from its `GroupBlock` or `ChangePoint`.
        labels: A vector's elements: "Jane", or "Intercept,x".
        population_parameter: What a deviation adds to, even if the model lacks that parameter.
        change_point: The index, from 1, of the change point that owns it.
        response: The column of the response that owns it, or None if a change point does.
        is_constant_dpar: Whether it is a whole dpar on its natural scale, as `sigma_1` is.
    """

    name: str
    role: Role
    segment: int
    dpar: str | None
    prior: Distribution | Expression | None
    labels: tuple[str, ...] | None = None
    group_col: str | None = None
    population_parameter: str | None = None
    change_point: int | None = None
    response: str | None = None
    is_constant_dpar: bool = False

    @property
    def scalar_names(self) -> list[str]:
        if self.labels is None:
            return [self.name]
        return [f"{self.name}[{label}]" for label in self.labels]

    @property
    def is_positive(self) -> bool:
        return self.is_constant_dpar or self.role in ("group_sd", "transition_width")

    @property
    def parents(self) -> set[str]:
        """The parameters that its prior uses."""
        if isinstance(self.prior, Distribution):
            return set().union(*map(collect_references, self.prior.expressions))
        return set() if self.prior is None else collect_references(self.prior)


@dataclass(frozen=True)
class GroupBlock:
    """Centered deviations that are, for each level, multivariate normal around zero.

    Independent deviations each have a block of their own. Correlations run over the upper
    triangle row by row, (0, 1), (0, 2), ..., (1, 2), ..., and have an LKJ prior.

    Attributes:
        shifts: The centered value of deviation i is `u[i] + sum(shifts[i][j] * u[j])`, where j
            may be in another block of the same group term. Draws hold the unshifted `u`.
    """

    dpar: str
    group_col: str
    deviations: tuple[str, ...]
    sds: tuple[str, ...]
    correlation: str | None = None
    lkj_shape: float = 1.0
    shifts: Mapping[str, Mapping[str, float]] = field(default_factory=dict, hash=False)
