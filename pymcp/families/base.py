"""What a response distribution must define."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from pymcp.families.support import REAL, Support

# By name: `mu` after the inverse link, the family's other dpars, and `trials`. All broadcast.
type Arguments = Mapping[str, Any]


@dataclass(frozen=True)
class DparSpec:
    """A positive distributional parameter of a family, beside `mu`.

    Attributes:
        name: Its name in formulas and parameter names.
        kind: "scale" can have a linear predictor, with a log link. "tail" is always constant.
        has_response_units: Whether it is an SD of the response, on the scale of `transform`.
    """

    name: str
    kind: Literal["scale", "tail"]
    has_response_units: bool = False


SIGMA = DparSpec("sigma", "scale", has_response_units=True)
SHAPE = DparSpec("shape", "scale")
NU = DparSpec("nu", "tail")


@dataclass(frozen=True)
class CodeTemplates:
    """A family in generated code. Fields in braces are its `Arguments`, and the response `y`.

    Attributes:
        pymc_class: The distribution's name in PyMC.
        pymc_arguments: Its keyword arguments.
        jags_name: What follows `d`, `p` and `logdensity.` in JAGS.
        jags_arguments: Its positional arguments.
        numpy_draw: One draw from `rng`, given the linear predictor `eta` under the default link.
            It must stay finite in an explosive time series.
        lag_transform: `Family.transform_lagged`, in the syntax of priors.
        jags_cdf: P(Y <= y), if JAGS has no `p` function under `jags_name`.
        jags_glm_links: The links under which JAGS's `glm` module speeds sampling up.
    """

    pymc_class: str
    pymc_arguments: str
    jags_name: str
    jags_arguments: str
    numpy_draw: str
    lag_transform: str = "{y}"
    jags_cdf: str | None = None
    jags_glm_links: tuple[str, ...] = ()


class Family(ABC):
    """A response distribution.

    Attributes:
        name: The value of `family=`.
        links: The links that `mu` can have, the default first.
        dpars: The distributional parameters beside `mu`.
        support: The values of the response. With trials, those are a further upper bound.
        mean_support: The values of `mu` after the inverse link.
        additions: The response additions that it accepts.
        required_additions: The response additions that it needs.
        transform_label: `transform` as the default priors' rules show it.
        templates: Its form in generated PyMC and JAGS code.
    """

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    dpars: ClassVar[tuple[DparSpec, ...]] = ()
    support: ClassVar[Support] = REAL
    mean_support: ClassVar[Support] = REAL
    additions: ClassVar[frozenset[str]] = frozenset({"weights", "cens"})
    required_additions: ClassVar[frozenset[str]] = frozenset()
    transform_label: ClassVar[str] = "y"
    templates: ClassVar[CodeTemplates]

    @property
    def dpar_names(self) -> tuple[str, ...]:
        return tuple(dpar.name for dpar in self.dpars)

    @abstractmethod
    def compute_log_density(self, y: Any, arguments: Arguments) -> Any:
        """Return the log density or mass; -inf where `mu` is outside `mean_support`."""

    @abstractmethod
    def compute_log_cdf(self, y: Any, arguments: Arguments) -> Any:
        """Return log P(Y <= y)."""

    @abstractmethod
    def compute_log_survival(self, y: Any, arguments: Arguments) -> Any:
        """Return log P(Y > y)."""

    @abstractmethod
    def draw_responses(self, rng: np.random.Generator, arguments: Arguments) -> Any:
        """Return floats in the broadcast shape. `mu` must lie in `mean_support`."""

    def compute_mean(self, arguments: Arguments) -> Any:
        """Return E[Y], per trial if there are trials. It reads `mean_dpars` alone."""
        return arguments["mu"]

    @property
    def mean_dpars(self) -> tuple[str, ...]:
        """The dpars that E[Y] depends on."""
        return ("mu",)

    def transform(self, y: Any) -> Any:
        """Return the response on the scale of which `mu` is the mean, trials apart."""
        return y

    def transform_lagged(self, y: Any, trials: Any, threshold: float) -> Any:
        """Return the response as `ar()` and `ma()` use it: where the default link is finite."""
        return self.transform(y)
