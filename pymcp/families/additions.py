"""Response additions, such as `y | trials(n)`: a value per row that changes its likelihood."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pymcp.families.base import Arguments, Family

LEFT_CENSORED, UNCENSORED, RIGHT_CENSORED = -1.0, 0.0, 1.0


@dataclass(frozen=True)
class Addition:
    """One kind of addition.

    Attributes:
        neutral_value: The value at which it has no effect.
        affects_predictions: Whether new responses depend on it, so that `newdata` must hold it.
        is_valid: Which of a column's values are allowed.
        requirement: `is_valid` in words, to follow "must be".
        labels: The numbers that text values stand for.
        sigma_template: A row's scale in generated code, from `{sigma}` and `{value}`.
    """

    neutral_value: float
    affects_predictions: bool
    is_valid: Callable[[Any], Any]
    requirement: str
    labels: Mapping[str, float] = field(default_factory=dict)
    sigma_template: str | None = None


ADDITIONS: dict[str, Addition] = {
    "trials": Addition(
        1.0, True, lambda n: (n >= 1) & (n == np.floor(n)), "integers of at least 1"
    ),
    "weights": Addition(1.0, False, lambda weights: weights > 0, "positive"),
    "precision": Addition(
        1.0,
        True,
        lambda precisions: precisions > 0,
        "positive",
        sigma_template="({sigma} / sqrt({value}))",
    ),
    "se": Addition(
        0.0,
        True,
        lambda errors: errors >= 0,
        "at least 0",
        sigma_template="sqrt({sigma}^2 + {value}^2)",
    ),
    "cens": Addition(
        UNCENSORED,
        False,
        lambda codes: np.isin(codes, (LEFT_CENSORED, UNCENSORED, RIGHT_CENSORED)),
        "left, none or right, or -1, 0 or 1",
        {"left": LEFT_CENSORED, "none": UNCENSORED, "right": RIGHT_CENSORED},
    ),
}


def build_arguments(dpars: Mapping[str, Any], additions: Mapping[str, Any]) -> Arguments:
    """Combine dpars on their natural scales with the additions, into a family's arguments."""
    arguments = {**dpars, "trials": additions.get("trials", 1.0)}
    if "precision" in additions and "sigma" in arguments:
        arguments["sigma"] = arguments["sigma"] / np.sqrt(additions["precision"])
    if "se" in additions and "sigma" in arguments:
        arguments["sigma"] = np.sqrt(arguments["sigma"] ** 2 + additions["se"] ** 2)
    return arguments


def compute_log_likelihood(
    family: Family, y: Any, dpars: Mapping[str, Any], additions: Mapping[str, Any]
) -> Any:
    """Return each row's log-likelihood with every addition applied. All inputs broadcast."""
    arguments = build_arguments(dpars, additions)
    result = family.compute_log_density(y, arguments)
    tails = {LEFT_CENSORED: family.compute_log_cdf, RIGHT_CENSORED: family.compute_log_survival}
    for code, compute_tail in tails.items():
        if np.any(is_censored := additions.get("cens", UNCENSORED) == code):
            result = np.where(is_censored, compute_tail(y, arguments), result)
    return result * additions["weights"] if "weights" in additions else result
