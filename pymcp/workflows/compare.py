"""Rank fits of the same data."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from pymcp.errors import McpError, prefix_errors
from pymcp.fit import Fit
from pymcp.results.comparison.evidence import estimate_log_evidence
from pymcp.results.comparison.information_criteria import (
    compute_loo,
    compute_standard_error,
    warn_about_loo,
)
from pymcp.results.state import FitState
from pymcp.runtime import create_generator
from pymcp.typing import Seed
from pymcp.validation import check_choice


def compare(
    fits: Mapping[str, Fit], method: Literal["loo", "evidence"] = "loo", *, seed: Seed = 0
) -> pd.DataFrame:
    """Rank fits of the same data, best first.

    Args:
        fits: Two or more fits, by name.
        method: "loo" ranks by leave-one-out prediction, and "evidence" by marginal likelihood.
        seed: For the sampling that "evidence" needs.

    Returns:
        A row per fit, with its `rank`. With "loo": `elpd`, `se`, `p`, the difference from the best
        `elpd_diff` with its standard error `dse`, the stacking `weight`, and `warning`. With
        "evidence": `log_evidence`, its `mcse`, the log Bayes factor against the best `log_BF`, and
        the model's posterior probability `prob` under equal prior probabilities.

    Example:
        >>> pymcp.compare({"line": line, "threshold": threshold}, method="evidence")
    """
    check_choice("method", method, ("loo", "evidence"))
    rng = create_generator(seed)
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise McpError('fits must be a dict of two or more fits, as in {"a": fit_a, "b": fit_b}.')
    first_name = next(iter(fits))
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise McpError(f"fits[{name!r}] is a {type(fit).__name__}, not a fit from mcp().")
        _check_same_data(fit._state, fits[first_name]._state, f"{name!r} and {first_name!r}")
    states = {name: fit._state for name, fit in fits.items()}
    with np.errstate(all="ignore"):
        table = _compare_loo(states) if method == "loo" else _compare_evidence(states, rng)
    table.insert(0, "rank", range(len(table)))
    return table.rename_axis("model")


def _compare_loo(fits: Mapping[str, FitState]) -> pd.DataFrame:
    import arviz_stats

    results = {}
    for name, fit in fits.items():
        with prefix_errors(repr(name)):
            results[name] = compute_loo(fit)
        warn_about_loo(fit, results[name], f"{name!r}: ")
    ranked_names = sorted(results, key=lambda name: -results[name].elpd)
    weights, rows = arviz_stats.compare(results)["weight"], []
    for name in ranked_names:
        result = results[name]
        differences = result.elpd_i.to_numpy() - results[ranked_names[0]].elpd_i.to_numpy()
        difference = differences.sum(), compute_standard_error(differences)
        rows.append([result.elpd, result.se, result.p, *difference, weights[name], result.warning])
    columns = ["elpd", "se", "p", "elpd_diff", "dse", "weight", "warning"]
    return pd.DataFrame(rows, ranked_names, columns)


def _compare_evidence(fits: Mapping[str, FitState], rng: np.random.Generator) -> pd.DataFrame:
    estimates = []
    for name, fit in fits.items():
        with prefix_errors(repr(name)):
            estimates.append(estimate_log_evidence(fit, seed=rng))
    table = pd.DataFrame(estimates, list(fits)).sort_values("log_evidence", ascending=False)
    log_factors = table["log_evidence"] - table["log_evidence"].max()
    return table.assign(log_BF=log_factors, prob=special.softmax(log_factors.to_numpy()))


def _check_same_data(fit: FitState, other: FitState, names: str) -> None:
    rows, other_rows = fit.model.rows, other.model.rows
    pairs = {"response": (rows.responses, other_rows.responses)}
    for column, addition in {"weights": "weights", "censoring": "cens"}.items():
        pairs[column] = rows.get_addition(addition), other_rows.get_addition(addition)
    for column, (values, other_values) in pairs.items():
        if not np.array_equal(values, other_values, equal_nan=True):
            raise McpError(
                f"{names} were fitted to different data: they differ in their {column}. Only fits "
                "of the same responses, in the same rows and order, can be compared."
            )
    if fit.model.family.support.is_discrete != other.model.family.support.is_discrete:
        raise McpError(
            f"{names} cannot be compared: one gives the response a density and the other a "
            "probability. Use continuous families for both, or discrete ones."
        )
