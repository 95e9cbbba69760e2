"""The link functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Link:
    """A link in NumPy, and as templates for generated code.

    Attributes:
        forward_template: In the syntax of priors. Only lags need it, and they need a default link.
    """

    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    pymc_inverse: str
    jags_inverse: str
    forward_template: str | None = None


LINKS: dict[str, Link] = {
    "identity": Link(np.positive, np.positive, "{}", "{}", "{}"),
    "log": Link(np.log, np.exp, "pt.exp({})", "exp({})", "log({})"),
    "logit": Link(
        special.logit, special.expit, "pt.sigmoid({})", "ilogit({})", "-log(1 / ({}) - 1)"
    ),
    "probit": Link(special.ndtri, special.ndtr, "pt.erfc(-{} / np.sqrt(2)) / 2", "phi({})"),
}
