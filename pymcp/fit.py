"""`Fit`: what `mcp` returns. Each method lives, with its documentation, in the module named."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Concatenate

import numpy as np
import pandas as pd

from pymcp.model.spec import Model
from pymcp.plots.methods import PlotMethods
from pymcp.results.comparison import evidence, expressions, hypotheses, information_criteria
from pymcp.results.diagnostics import convergence
from pymcp.results.io import datatree, netcdf
from pymcp.results.prediction import api as predictions
from pymcp.results.prediction import effects, grid, simulation
from pymcp.results.state import FitState
from pymcp.results.summary import change_points as change_point_table
from pymcp.results.summary import change_probability, contents, display, tables
from pymcp.results.summary import segments as geometry

if TYPE_CHECKING:
    import pymc as pm
    from xarray import DataTree


def _as_method[**Arguments, Result](
    function: Callable[Concatenate[FitState, Arguments], Result],
) -> Callable[Concatenate[Fit, Arguments], Result]:
    """Wrap a function of a `FitState` as a method with the same signature and docstring."""

    @wraps(function)
    def method(self: Fit, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with np.errstate(all="ignore"):  # results must not depend on the caller's error state
            return function(self._state, *args, **kwargs)

    return method


class Fit(PlotMethods):
    """A model with its data and draws, as `mcp` and `load` return it."""

    def __init__(self, state: FitState) -> None:
        self._state = state

    summary = _as_method(tables.summary)
    format_summary = _as_method(display.format_summary)
    confint = _as_method(tables.confint)
    fixef = _as_method(tables.fixef)
    vcov = _as_method(tables.vcov)
    ranef = _as_method(tables.ranef)
    coef = _as_method(tables.coef)
    pars = _as_method(contents.pars)
    prior_summary = _as_method(contents.prior_summary)
    draws = _as_method(contents.draws)
    nobs = _as_method(contents.nobs)
    converged = property(_as_method(convergence.has_converged))
    change_points = _as_method(change_point_table.change_points)
    compute_change_probability = _as_method(change_probability.compute_change_probability)
    segments = _as_method(geometry.segments)

    simulate = _as_method(simulation.simulate)
    fitted = _as_method(predictions.fitted)
    predict = _as_method(predictions.predict)
    residuals = _as_method(predictions.residuals)
    estimate_effect = _as_method(effects.estimate_effect)
    log_lik = _as_method(predictions.log_lik)
    interpolate_newdata = _as_method(grid.interpolate_newdata)

    evaluate_expression = _as_method(expressions.evaluate_expression)
    hypothesis = _as_method(hypotheses.hypothesis)
    estimate_log_evidence = _as_method(evidence.estimate_log_evidence)
    loo = _as_method(information_criteria.loo)
    waic = _as_method(information_criteria.waic)
    to_idata = _as_method(datatree.to_idata)
    save = _as_method(netcdf.save)

    __repr__ = _as_method(display.format_text)
    _repr_html_ = _as_method(display.format_html)

    @property
    def data(self) -> pd.DataFrame:
        """A copy of the fitted data."""
        return self._state.data

    @property
    def truth(self) -> Mapping[str, float]:
        """The values that the data were simulated from, by scalar name."""
        return self._state.truth

    @property
    def warnings(self) -> tuple[str, ...]:
        """What `mcp` warned of."""
        return self._state.warnings

    @property
    def prior(self) -> dict[str, str]:
        """Each parameter's prior at full precision. Passed back, they give the same model."""
        return dict(self._state.compiled.prior_strings)

    @cached_property
    def idata(self) -> DataTree:
        """The draws and the response as an ArviZ DataTree. `to_idata` can add further groups."""
        return self.to_idata()

    @cached_property
    def pymc_model(self) -> pm.Model:
        """The model in PyMC. Extending it does not change this fit's results."""
        from pymcp.backends.pymc import build_model

        return build_model(self._model_with_priors)

    @property
    def pymc_code(self) -> str:
        """A script that builds `pymc_model` without pymcp."""
        from pymcp.backends.pymc import generate_code

        return generate_code(self._model_with_priors)

    @property
    def jags_code(self) -> str:
        """The model in the language of JAGS, for use with `jags_data`."""
        from pymcp.backends.jags import generate_code

        return generate_code(self._model_with_priors)

    @property
    def jags_data(self) -> dict[str, Any]:
        """The data that `jags_code` needs."""
        from pymcp.backends.jags import generate_data

        return generate_data(self._model_with_priors)

    @property
    def _model_with_priors(self) -> Model:
        self._state.compiled.require_priors()
        return self._state.model

    def __getstate__(self) -> dict[str, Any]:
        """What goes to another process: all but the objects that can be built again there."""
        return {k: v for k, v in vars(self).items() if k not in ("idata", "pymc_model")}


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote, with this or any earlier release.

    Args:
        path: The file to read.

    Returns:
        The fit, with the model and priors that it was sampled under.

    Example:
        >>> fit = pymcp.load("fit.nc")
    """
    with np.errstate(all="ignore"):
        return Fit(FitState(**netcdf.read_state(path)))
