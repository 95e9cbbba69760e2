"""Draws in ArviZ's layout."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from pymcp.model.spec import Model
from pymcp.results.comparison.information_criteria import get_observed_indices
from pymcp.results.prediction.api import log_lik, predict
from pymcp.results.state import FitState
from pymcp.runtime import create_generator
from pymcp.typing import FloatArray, Seed

if TYPE_CHECKING:
    from xarray import Dataset, DataTree

SAMPLE_DIMS = ("chain", "draw")


def to_idata(
    fit: FitState, *, log_likelihood: bool = False, predictive: bool = False, seed: Seed = None
) -> DataTree:
    """Build an ArviZ DataTree, optionally with the large groups that `idata` omits.

    Args:
        log_likelihood: Add the pointwise log-likelihood, for ArviZ's `loo`.
        predictive: Add replicated responses, for the posterior and the prior if they were sampled.
        seed: For the replicated responses.

    Returns:
        A new DataTree with a variable per response. The coordinate `row` holds the positions of
        the observed rows; with several responses, each has its own, such as `flow_row`.

    Example:
        >>> arviz.loo(fit.to_idata(log_likelihood=True))
    """
    import xarray as xr

    if fit.prior_draws is None or log_likelihood:
        fit.get_draws()
    all_draws = {"posterior": fit.posterior_draws, "prior": fit.prior_draws}
    groups = {
        group: build_dataset(fit.model, draws.values.copy())
        for group, draws in all_draws.items()
        if draws is not None
    }
    views, rng, names = fit.split_responses(), create_generator(seed), {*SAMPLE_DIMS, "row"}
    variables: dict[str, dict[str, xr.DataArray]] = defaultdict(dict)
    for view in views:
        name, observed = _claim_name(view.model.response.name, names), get_observed_indices(view)
        dim = "row" if len(views) == 1 else _claim_name(f"{name}_row", names)
        arrays = {"observed_data": view.model.rows.response[observed]}
        for group in groups if predictive else ():
            is_prior = group == "prior"
            replicated = predict(view, summary=False, prior=is_prior, arma="replicate", seed=rng)
            shape = (*view.get_draws(is_prior).values.shape[:2], len(observed))
            arrays[f"{group}_predictive"] = np.take(replicated, observed, axis=1).reshape(shape)
        if log_likelihood:
            arrays["log_likelihood"] = log_lik(view).reshape(*view.get_draws().values.shape[:2], -1)
        for group, values in arrays.items():
            coords = (_build_sample_coords(values) if values.ndim > 1 else {}) | {dim: observed}
            variables[group][name] = xr.DataArray(values, coords, list(coords))
    groups |= {group: xr.Dataset(contents) for group, contents in variables.items()}
    if fit.compiled.par_x is not None:
        rows = np.flatnonzero(~np.isnan(fit.model.rows.responses).all(axis=0))
        name = _claim_name(fit.compiled.axis.format_name(fit.compiled.par_x), {"row"})
        groups["constant_data"] = xr.Dataset({name: ("row", fit.model.rows.x[rows])}, {"row": rows})
    return xr.DataTree.from_dict(groups)


def build_dataset(model: Model, values: FloatArray) -> Dataset:
    """Return a variable per parameter. A vector's dimension is named after its grouping column."""
    import xarray as xr

    variables: dict[str, Any] = {}
    coords, names = _build_sample_coords(values), {*SAMPLE_DIMS, *model.parameter}
    dims: dict[str, str] = {}
    for parameter in model.parameters:
        name, draws = parameter.name, values[..., model.slices[parameter.name]]
        if parameter.labels is None:
            variables[name] = (SAMPLE_DIMS, draws[..., 0])
            continue
        key = f"{name}_pair" if parameter.role == "correlation" else str(parameter.group_col)
        if key not in dims:
            dims[key] = _claim_name(key, names)
            # HDF5 strings cannot hold NUL or a lone surrogate.
            coords[dims[key]] = [re.sub("[\0\ud800-\udfff]", "\ufffd", s) for s in parameter.labels]
        variables[name] = ((*SAMPLE_DIMS, dims[key]), draws)
    return xr.Dataset(variables, coords, {"inference_library": "pymcp"})


def _build_sample_coords(values: FloatArray) -> dict[str, Any]:
    return {dim: np.arange(size) for dim, size in zip(SAMPLE_DIMS, values.shape, strict=False)}


def _claim_name(name: str, used_names: set[str]) -> str:
    """Return a variant of `name` that netCDF accepts and `used_names` lacks, and add it there."""
    name = re.sub(r"^\W|[/\x00-\x1f]| $", "_", name)
    while name in used_names:
        name += "_"
    used_names.add(name)
    return name
