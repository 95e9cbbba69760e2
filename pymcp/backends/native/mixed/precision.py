"""Detect cancellation in the sums of squares, which occurs if the noise is tiny."""

import numpy as np

from pymcp.model.draws import split_by_parameter
from pymcp.model.linear_predictor import compute_linear_predictors
from pymcp.model.spec import Model
from pymcp.typing import FloatArray

_MAX_LOG_LIKELIHOOD_ERROR = 1e-3


class PrecisionError(ArithmeticError):
    """The model needs a sampler that evaluates the likelihood row by row."""


def _estimate_rounding_errors(model: Model, draws: FloatArray) -> FloatArray:
    """Return a bound on the error of the log-likelihood of one response, by draw."""
    rows, values = model.rows, split_by_parameter(model, draws)
    amplitudes = np.full(len(draws), np.nanstd(model.family.transform(rows.response)))
    for term in model.terms:
        if term.dpar == "mu" and term.power:  # its sums extend over the whole range of x
            size = 1.0 if term.column is None else np.abs(rows.columns[term.column]).mean()
            slopes = np.atleast_2d(np.abs(values[term.parameter])).mean(axis=0)
            amplitudes += slopes * size * np.ptp(model.x_range) ** term.power
    sigmas = compute_linear_predictors(model, rows, values, ["sigma"])["sigma"]
    sigmas = np.exp(sigmas) if model.dpars["sigma"].is_modeled else sigmas
    weights = rows.get_addition("weights") * rows.get_addition("precision")
    return np.finfo(float).eps * amplitudes**2 * np.sum(weights[:, None] / sigmas**2, axis=0)


def check_precision(model: Model, draws: FloatArray) -> None:
    """Raise `PrecisionError` if rounding matters at the median of `draws`, which are by row."""
    for view in model.split_responses():
        if not np.median(_estimate_rounding_errors(view, draws)) < _MAX_LOG_LIKELIHOOD_ERROR:
            raise PrecisionError


def check_finite(values: FloatArray) -> None:
    if not np.isfinite(values).all():
        raise PrecisionError
