"""Quantiles of the predictive distribution that vary smoothly from row to row.

Quantiles of simulated responses have an independent Monte Carlo error in each row. These solve
for the quantile of the family's CDF, averaged over the same parameter draws in every row.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special
from scipy.ndimage import gaussian_filter1d
from scipy.optimize.elementwise import bracket_root, find_root

from pymcp.families.additions import build_arguments
from pymcp.families.base import Arguments, Family
from pymcp.results.prediction.chunks import Chunk, clip_mean, get_family_dpars
from pymcp.results.prediction.inputs import PredictionInputs
from pymcp.typing import FloatArray, IntArray

_PROBIT_TOLERANCE = 2e-3  # for a normal distribution, the error of a quantile in SDs
_LAG_BANDWIDTH = 0.04  # as a fraction of the series' length


def compute_family_arguments(inputs: PredictionInputs, rows: IntArray) -> dict[str, FloatArray]:
    """Return the family's arguments without lags, each as an array of rows by draws."""
    chunk = Chunk(inputs, rows, get_family_dpars(inputs.model))
    dpars = chunk.compute_dpars(chunk.dpars)
    dpars["mu"] = clip_mean(inputs.model, dpars["mu"])
    arguments = build_arguments(dpars, chunk.additions)
    return {name: chunk.materialize(value) for name, value in arguments.items()}


def compute_predictive_band(
    family: Family,
    arguments: Mapping[str, FloatArray],
    width: float,
    rate: bool,
    rng: np.random.Generator,
) -> FloatArray:
    """Return the lower and upper edge for each row of `arguments`, as two rows.

    A count is spread uniformly over the unit interval around it, which gives mid-p limits.
    """
    # The CDF is expensive, and the rows of a plateau are equal.
    differs = [(values[1:] != values[:-1]).any(axis=1) for values in arguments.values()]
    is_distinct = np.r_[True, np.any(differs, axis=0)]
    arguments = {name: values[is_distinct] for name, values in arguments.items()}
    divisors = arguments["trials"] if rate else np.broadcast_to(1.0, arguments["mu"].shape)
    probits = special.ndtri(_compute_tail_probabilities(width))[:, None]

    def compute_error(y: FloatArray, indices: FloatArray, probit: FloatArray) -> FloatArray:
        rows = indices.astype(int)
        selected = {name: value[rows] for name, value in arguments.items()}
        probability = _compute_cdf(family, y[..., None] * divisors[rows], selected).mean(axis=-1)
        return special.ndtri(np.clip(probability, 1e-15, 1 - 1e-15)) - probit

    samples = _jitter_counts(family, family.draw_responses(rng, arguments), rng) / divisors
    left, estimate, right = (
        np.quantile(samples, special.ndtr(probits[:, 0] + shift), axis=1, method="nearest")
        for shift in (-0.4, 0, 0.4)
    )
    parameters = np.arange(len(samples)), probits
    bracket = bracket_root(compute_error, left, right, args=parameters, maxiter=20).bracket
    tolerances: Any = {"fatol": _PROBIT_TOLERANCE}
    root = find_root(compute_error, bracket, args=parameters, tolerances=tolerances, maxiter=30)
    # There is no root where prior draws overflow.
    band = np.where(root.success, root.x, estimate)
    band = _clip_to_support(family, band, arguments["trials"].max(axis=1), rate)
    return band[:, np.cumsum(is_distinct) - 1]


def correct_for_lags(
    family: Family,
    band: FloatArray,
    replicates: FloatArray,
    trials: FloatArray,
    width: float,
    rate: bool,
    rng: np.random.Generator,
) -> FloatArray:
    """Add to `band` its smoothed difference from the quantiles of series that have lags.

    `replicates` has draws by rows in the order of x, in counts if there are trials.
    """
    samples = _jitter_counts(family, replicates, rng) / (trials if rate else 1)
    difference = np.quantile(samples, _compute_tail_probabilities(width), axis=0) - band
    bandwidth = max(_LAG_BANDWIDTH * len(trials), 1)
    corrected = band + gaussian_filter1d(difference, bandwidth, axis=1)
    return _clip_to_support(family, corrected, trials, rate)


def _compute_tail_probabilities(width: float) -> FloatArray:
    return np.array([1 - width, 1 + width]) / 2


def _jitter_counts(family: Family, values: FloatArray, rng: np.random.Generator) -> FloatArray:
    return values + rng.uniform(-0.5, 0.5, values.shape) if family.support.is_discrete else values


def _clip_to_support(
    family: Family, band: FloatArray, trials: FloatArray, rate: bool
) -> FloatArray:
    has_trials = "trials" in family.required_additions
    upper = (1 if rate else trials) if has_trials else family.support.upper
    return np.clip(band, family.support.lower, upper)


def _compute_cdf(family: Family, y: FloatArray, arguments: Arguments) -> FloatArray:
    """Return P(Y <= y) for any real y. It is linear between half-integers for counts."""
    support = family.support

    def evaluate(value: FloatArray) -> FloatArray:
        probability = np.exp(family.compute_log_cdf(value, arguments))
        return np.where(support.excludes(value), value > support.lower, probability)

    if not support.is_discrete:
        return evaluate(y)
    count, fraction = np.divmod(y + 0.5, 1)
    mass = np.nan_to_num(np.exp(family.compute_log_density(count, arguments)))
    return evaluate(count) - (1 - fraction) * np.where(support.excludes(count), 0, mass)
