"""Fitted values, predictions, residuals and log-likelihoods."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from pymcp.results.prediction.arma import ArmaMode
from pymcp.results.prediction.chunks import Chunk, get_family_dpars
from pymcp.results.prediction.evaluation import Prediction
from pymcp.results.prediction.inputs import GroupEffects, NewGroups
from pymcp.results.state import FitState
from pymcp.typing import FloatArray, Seed
from pymcp.validation import check_choice, check_name


def fitted(
    fit: FitState,
    newdata: Any = None,
    dpar: str = "epred",
    scale: Literal["response", "linear"] = "response",
    *,
    summary: bool = True,
    width: float = 0.95,
    rate: bool = False,
    without: str | None = None,
    prior: bool = False,
    ndraws: int | None = None,
    group_effects: GroupEffects = True,
    new_groups: NewGroups = "error",
    arma: ArmaMode = True,
    seed: Seed = None,
) -> pd.DataFrame | FloatArray:
    """Compute the expected response, or a dpar, for each row.

    Args:
        newdata: A data frame or a dict of columns; None for the fitted rows. With `ar()` or
            `ma()`, responses in it condition the later rows.
        dpar: "epred" for E[y], or a dpar such as "sigma". "mu" equals "epred" except for the
            lognormal family, where it is the mean of log y.
        scale: "linear" gives the linear predictor, before the inverse link.
        summary: Whether to summarize the draws.
        width: The probability of the central interval.
        rate: Whether to divide binomial counts by the trials.
        without: A change point, such as "cp_1". It and all later ones never happen, so the
            segment before it continues.
        prior: Whether to use prior draws.
        ndraws: The number of evenly spaced draws to use; None for all.
        group_effects: True, False, "cp", "predictor", or names with `*` wildcards.
        new_groups: "sample" draws the effects of unseen groups from the hierarchy.
        arma: True conditions on the observed history and forecasts past its end. False omits
            the lags, and "replicate" draws new series.
        seed: An integer or a NumPy Generator.

    Returns:
        The rows with the columns `.mean`, `.sd`, `.lower` and `.upper` or, with `summary=False`,
        an array of draws by rows. With several responses the rows are repeated for each, and
        the table has a `response` column.

    Example:
        fit.fitted({"x": [10, 50]}, without="cp_1")
    """
    check_name("dpar", dpar, ["epred", *fit.model.dpars])
    check_choice("scale", scale, ("response", "linear"))
    check_choice("rate", rate, (False, True))
    is_mean = dpar == "epred" and scale == "response"
    dpar = "mu" if dpar == "epred" else dpar
    is_count = dpar == "mu" and scale == "response" and not rate

    def compute_fitted(chunk: Chunk, _: np.random.Generator) -> FloatArray:
        if is_mean:
            return chunk.compute_mean(rate=rate)
        if scale == "linear":
            return chunk.linear_predictors[dpar]
        value = chunk.compute_dpars([dpar])[dpar]
        return value * chunk.additions.get("trials", 1.0) if is_count else value

    return Prediction(
        fit,
        newdata,
        fit.model.family.mean_dpars if is_mean else [dpar],
        additions=["trials"] if is_count else [],
        without=without,
        prior=prior,
        ndraws=ndraws,
        group_effects=group_effects,
        new_groups=new_groups,
        arma=arma,
        seed=seed,
    ).compute_result(compute_fitted, summary, width)


def predict(
    fit: FitState,
    newdata: Any = None,
    *,
    summary: bool = True,
    width: float = 0.95,
    rate: bool = False,
    without: str | None = None,
    prior: bool = False,
    ndraws: int | None = None,
    group_effects: GroupEffects = True,
    new_groups: NewGroups = "error",
    arma: ArmaMode = True,
    seed: Seed = None,
) -> pd.DataFrame | FloatArray:
    """Draw new, uncensored responses for each row.

    With `ar()` or `ma()`, a fitted row whose response is missing gets its imputed values.

    Args:
        newdata: A data frame or a dict of columns; None for the fitted rows. A response in it
            is not read.
        summary: As in `fitted`.
        width: As in `fitted`.
        rate: As in `fitted`.
        without: As in `fitted`.
        prior: As in `fitted`.
        ndraws: As in `fitted`.
        group_effects: As in `fitted`.
        new_groups: As in `fitted`.
        arma: As in `fitted`.
        seed: As in `fitted`.

    Returns:
        A table or an array of draws by rows, as `fitted` does.

    Example:
        fit.predict({"x": [10, 50]}, width=0.8, seed=1)
    """
    check_choice("rate", rate, (False, True))

    def draw_responses(chunk: Chunk, rng: np.random.Generator) -> FloatArray:
        responses = chunk.draw_responses(rng)
        return responses / chunk.additions.get("trials", 1.0) if rate else responses

    return Prediction(
        fit,
        newdata,
        get_family_dpars(fit.model),
        is_random=True,
        without=without,
        prior=prior,
        ndraws=ndraws,
        group_effects=group_effects,
        new_groups=new_groups,
        arma=arma,
        seed=seed,
    ).compute_result(draw_responses, summary, width)


def residuals(
    fit: FitState,
    newdata: Any = None,
    *,
    summary: bool = True,
    width: float = 0.95,
    rate: bool = False,
    prior: bool = False,
    ndraws: int | None = None,
    group_effects: GroupEffects = True,
    new_groups: NewGroups = "error",
    arma: ArmaMode = True,
    seed: Seed = None,
) -> pd.DataFrame | FloatArray:
    """Compute the recorded response minus the expected one; NaN where it is missing.

    Args:
        newdata: A data frame or a dict of columns, with the response; None for the fitted rows.
        summary: As in `fitted`.
        width: As in `fitted`.
        rate: As in `fitted`.
        prior: As in `fitted`.
        ndraws: As in `fitted`.
        group_effects: As in `fitted`.
        new_groups: As in `fitted`.
        arma: As in `fitted`.
        seed: As in `fitted`.

    Returns:
        A table or an array of draws by rows, as `fitted` does.

    Example:
        fit.residuals()[".mean"]
    """
    check_choice("rate", rate, (False, True))

    def compute_residuals(chunk: Chunk, _: np.random.Generator) -> FloatArray:
        y = chunk.rows.response[:, None]
        return (y / chunk.additions.get("trials", 1.0) if rate else y) - chunk.compute_mean(
            rate=rate
        )

    return Prediction(
        fit,
        newdata,
        fit.model.family.mean_dpars,
        additions=["trials"],
        requires_response=True,
        prior=prior,
        ndraws=ndraws,
        group_effects=group_effects,
        new_groups=new_groups,
        arma=arma,
        seed=seed,
    ).compute_result(compute_residuals, summary, width)


def log_lik(
    fit: FitState,
    newdata: Any = None,
    *,
    prior: bool = False,
    ndraws: int | None = None,
    group_effects: GroupEffects = True,
    new_groups: NewGroups = "error",
    arma: ArmaMode = True,
    seed: Seed = None,
) -> FloatArray:
    """Compute the pointwise log-likelihood, times any weights.

    A censored row has its log tail probability. With `ar()` or `ma()`, each row is conditional on
    the earlier ones.

    Args:
        newdata: A data frame or a dict of columns, with the response; None for the fitted rows.
        prior: As in `fitted`.
        ndraws: As in `fitted`.
        group_effects: As in `fitted`.
        new_groups: As in `fitted`.
        arma: As in `fitted`.
        seed: As in `fitted`.

    Returns:
        An array of draws by observed rows, response by response if there are several.

    Example:
        fit.log_lik({"x": [10, 50], "y": [9.5, 21.0]})
    """
    prediction = Prediction(
        fit,
        newdata,
        get_family_dpars(fit.model),
        requires_response=True,
        prior=prior,
        ndraws=ndraws,
        group_effects=group_effects,
        new_groups=new_groups,
        arma=arma,
        seed=seed,
    )
    values = prediction.compute_draws(lambda chunk, _: chunk.compute_log_likelihood())
    return values if prediction.is_observed.all() else values[:, prediction.is_observed]
