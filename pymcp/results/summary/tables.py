"""Tables of parameters' posterior summaries."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from pymcp.model.parameters import Parameter
from pymcp.model.spec import Model
from pymcp.results.prediction.true_values import is_jump, overlaps_true_gap
from pymcp.results.state import FitState
from pymcp.results.summary.intervals import STATISTICS, summarize_draws
from pymcp.typing import FloatArray
from pymcp.validation import check_choice, check_count, check_name, check_width

SUMMARY_COLUMNS = [*STATISTICS, "rhat", "ess_bulk", "ess_tail"]


def summary(
    state: FitState, width: float = 0.95, *, digits: int | None = None, prior: bool = False
) -> pd.DataFrame:
    """Summarize the population-level parameters: change points, coefficients, SDs, correlations.

    Args:
        width: The probability within each central interval.
        digits: Round estimates to this many significant digits, but keep their integer part.
        prior: Use prior draws.

    Returns:
        A row per parameter, with `mean`, `sd`, `lower`, `upper`, `rhat`, `ess_bulk` and `ess_tail`.
        Simulated data add the true value `sim`, and whether the interval is a `match`.

    Example:
        >>> fit.summary(width=0.9)
    """
    table = _summarize_parameters(state, _get_population_parameters(state.model), width, prior)
    if digits is not None:
        digit_count = check_count("digits", digits, 1, 17)
        table[STATISTICS] = table[STATISTICS].map(
            lambda value: _round_significant(value, digit_count)
        )
    return table


def confint(
    state: FitState,
    pars: str | Sequence[str] | None = None,
    width: float = 0.95,
    *,
    prior: bool = False,
) -> pd.DataFrame:
    """Return central intervals of population-level parameters.

    Args:
        pars: Their names; by default, all.
        width: The probability within each interval.
        prior: Use prior draws.

    Returns:
        A row per parameter, with `lower` and `upper`.

    Example:
        >>> fit.confint(["cp_1", "x_2"], width=0.9)
    """
    names = _read_names(state.model, "all" if pars is None else pars)
    return summary(state, width, prior=prior).loc[names, ["lower", "upper"]]


def fixef(
    state: FitState, dpar: str = "mu", width: float = 0.95, *, prior: bool = False
) -> pd.DataFrame:
    """Summarize the population coefficients of one distributional parameter.

    Args:
        dpar: "mu", "sigma", "shape", "ar1" and so on.
        width: The probability within each central interval.
        prior: Use prior draws.

    Returns:
        Those rows of `summary`.

    Example:
        >>> fit.fixef("sigma")
    """
    return _summarize_parameters(state, _get_coefficients(state.model, dpar), width, prior)


def vcov(
    state: FitState,
    dpar: str = "mu",
    *,
    pars: str | Sequence[str] | None = None,
    correlation: bool = False,
    prior: bool = False,
) -> pd.DataFrame:
    """Return the covariance matrix of population-level parameters.

    Args:
        dpar: The distributional parameter whose coefficients to use, unless `pars` is given.
        pars: Parameter names, or "all".
        correlation: Return correlations instead.
        prior: Use prior draws.

    Returns:
        A square table, labeled by parameter.

    Example:
        >>> fit.vcov(pars=["cp_1", "x_2"], correlation=True)
    """
    model = state.model
    check_choice("correlation", correlation, (False, True))
    names = (
        [p.name for p in _get_coefficients(model, dpar)]
        if pars is None
        else _read_names(model, pars)
    )
    draws = pd.DataFrame(state.get_draws(prior).pooled, columns=model.scalar_names, copy=False)[
        names
    ]
    matrix = draws.corr(min_periods=2) if correlation else draws.cov(min_periods=2)
    return matrix.rename_axis("parameter")


def ranef(state: FitState, width: float = 0.95, *, prior: bool = False) -> pd.DataFrame:
    """Summarize each group's deviation from the population.

    Args:
        width: The probability within each central interval.
        prior: Use prior draws.

    Returns:
        The columns of `summary`, indexed as `cp_1_id[Jane]`.

    Example:
        >>> fit.ranef()
    """
    return _summarize_parameters(state, _get_deviations(state.model), width, prior)


def coef(state: FitState, width: float = 0.95, *, prior: bool = False) -> pd.DataFrame:
    """Summarize each group's own value: the population's, or 0, plus its deviation.

    With covariates in `cp()` this is the group's intercept. `change_points(by_group=True)` gives
    its location.

    Args:
        width: The probability within each central interval.
        prior: Use prior draws.

    Returns:
        `group_col`, `level` and the columns of `summary`, indexed by the population's parameter.

    Example:
        >>> fit.coef().loc["cp_1"]
    """
    model, values, width = state.model, state.get_draws(prior).values, check_width(width)
    tables = []
    for parameter in _get_deviations(model):
        name, column = str(parameter.population_parameter), str(parameter.group_col)
        totals = values[..., model.slices[parameter.name]]
        truth = _get_true_values(state, parameter.scalar_names)
        if name in model.parameter:
            totals = totals + values[..., model.slices[name]]
            truth = truth + _get_true_values(state, [name])
        table = _build_table([name] * len(truth), totals, state.compute_convergence(totals), width)
        if state.truth:
            x_by_level = _split_x_by_level(model, column) if _locates_jump(model, parameter) else []
            _add_truth(table, truth, dict(enumerate(x_by_level)))
        table.insert(0, "level", list(state.compiled.group_levels[column]))
        table.insert(0, "group_col", column)
        tables.append(table)
    if not tables:
        return ranef(state, prior=prior).reindex(columns=["group_col", "level", *SUMMARY_COLUMNS])
    return pd.concat(tables)


def _round_significant(value: float, digit_count: int) -> float:
    return round(value, 0) if abs(value) >= 10**digit_count else float(f"{value:.{digit_count}g}")


def _get_population_parameters(model: Model) -> list[Parameter]:
    return [p for p in model.parameters if p.role != "group_deviation"]


def _get_coefficients(model: Model, dpar: str) -> list[Parameter]:
    check_name("dpar", dpar, model.dpars)
    return [p for p in model.parameters if p.role == "coefficient" and p.dpar == dpar]


def _get_deviations(model: Model) -> list[Parameter]:
    return [p for p in model.parameters if p.role == "group_deviation"]


def _read_names(model: Model, pars: str | Sequence[str]) -> list[str]:
    available = [name for p in _get_population_parameters(model) for name in p.scalar_names]
    names = list(pars) if isinstance(pars, Iterable) and not isinstance(pars, str) else [pars]
    if names == ["all"]:
        return available
    for name in names:
        check_name("population-level parameter", name, available)
    return names


def _summarize_parameters(
    state: FitState, parameters: list[Parameter], width: float, prior: bool
) -> pd.DataFrame:
    model, all_indices = state.model, range(len(state.model.scalar_names))
    indices = [index for p in parameters for index in all_indices[model.slices[p.name]]]
    names = [model.scalar_names[index] for index in indices]
    values = state.get_draws(prior).values[..., indices]
    table = _build_table(names, values, state.get_convergence(prior)[indices], check_width(width))
    if state.truth:
        jumps = {
            names.index(point.name): model.rows.x
            for point in model.change_points
            if point.name in names
            and point.sd is None
            and _locates_jump(model, model.parameter[point.name])
        }
        _add_truth(table, _get_true_values(state, names), jumps)
    return table


def _locates_jump(model: Model, parameter: Parameter) -> bool:
    """Return whether `parameter` is the x of a discontinuity, which data locate only to a gap."""
    if parameter.change_point is None:
        return False
    point = model.change_points[parameter.change_point - 1]
    return not (point.covariate_terms or point.width) and is_jump(model, point.index)


def _build_table(
    names: list[str], values: FloatArray, convergence: FloatArray, width: float
) -> pd.DataFrame:
    chain_count, iteration_count, value_count = values.shape
    statistics = summarize_draws(
        values.reshape(chain_count * iteration_count, value_count).T, width
    )
    index = pd.Index(names, name="parameter")
    return pd.DataFrame(np.hstack([statistics, convergence]), index, SUMMARY_COLUMNS)


def _get_true_values(state: FitState, names: list[str]) -> FloatArray:
    return np.array([state.truth.get(name, np.nan) for name in names], dtype=float)


def _split_x_by_level(model: Model, column: str) -> list[FloatArray]:
    codes = model.rows.groups[column]
    return np.split(model.rows.x[np.argsort(codes)], np.cumsum(np.bincount(codes))[:-1])


def _add_truth(table: pd.DataFrame, truth: FloatArray, jumps: Mapping[int, FloatArray]) -> None:
    """`jumps` has the observed x for each row of the table that is the location of a jump."""
    lower, upper = table["lower"].to_numpy(), table["upper"].to_numpy()
    is_match = (lower <= truth) & (truth <= upper)
    for row, x in jumps.items():
        is_match[row] = overlaps_true_gap(x, truth[row], lower[row], upper[row])
    table["sim"] = truth
    table["match"] = pd.arrays.BooleanArray(is_match, np.isnan(truth))
