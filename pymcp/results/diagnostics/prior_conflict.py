"""Parameters for which the data conflict with the prior."""

import numpy as np
from scipy import special

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.distributions.truncated import TruncatedDistribution
from pymcp.errors import format_list
from pymcp.model.draws import ParameterValues
from pymcp.model.parameters import Distribution, Parameter


def diagnose_prior_conflict(compiled: CompiledModel, values: ParameterValues) -> list[str]:
    conflicts = [
        f"{p.name} (near {np.median(values[p.name]):.4g}, "
        f"under {compiled.prior_summary_rows[p.name].prior})"
        for p in compiled.model.parameters
        if _is_in_conflict(p, values, compiled.is_default(p.name))
    ]
    if not conflicts:
        return []
    return [
        f"The data conflict with the prior of {format_list(conflicts)}, which may be shrinking the "
        "estimate. Check the units, and try a wider prior."
    ]


def _is_in_conflict(parameter: Parameter, values: ParameterValues, is_default: bool) -> bool:
    """Return whether the posterior lies in a tail of the prior, or against its bound."""
    prior, draws = parameter.prior, values[parameter.name]
    if not isinstance(prior, Distribution):
        return False
    is_flat_or_cauchy = prior.name == "dunif" or (prior.name, prior.arguments[-1]) == ("dt", 1)
    if is_flat_or_cauchy and is_default:
        return False
    distribution = TruncatedDistribution(prior, values)
    probabilities = distribution.compute_cdf(draws).clip(1e-15, 1 - 1e-15)
    scores = special.ndtri(probabilities)
    # With a normal prior and likelihood, this is standard normal if the data come from the prior.
    conflict_score = scores.mean() / np.sqrt(max(1 - scores.var(), 0.1))
    if not abs(conflict_score) > 2:
        return False
    bound = distribution.lower if conflict_score < 0 else distribution.upper
    if not is_default and parameter.role != "group_sd" and np.isfinite(bound).all():
        # Where the likelihood peaks beyond a bound, the distance from it is near exponential.
        distances = np.abs(draws - bound)
        if distances.mean() < 1.12 * distances.std():
            return True
    # A wide prior's density is as high near a bound, such as sigma's 0, as it is anywhere.
    if not abs(conflict_score) > 3:
        return False
    step = 1e-4 * distribution.compute_interquartile_range()
    masses = distribution.compute_cdf(draws + step) - distribution.compute_cdf(draws - step)
    return bool(np.median(masses) / 2e-4 < 0.05)  # the density, per interquartile range
