"""What a fit contains, unsummarized: its parameters, priors, rows and draws."""

from dataclasses import asdict
from typing import Literal, get_args

import numpy as np
import pandas as pd

from pymcp.model.parameters import Role
from pymcp.results.state import FitState
from pymcp.validation import check_choice


def pars(
    state: FitState, scope: Literal["population", "group"] | None = None, role: Role | None = None
) -> pd.DataFrame:
    """Describe each parameter. A vector of group deviations is one row.

    Args:
        scope: Keep only population-level parameters, or only group deviations.
        role: Keep only the parameters with this role.

    Returns:
        `part`, `scope`, `role`, `segment`, `dpar`, `group_col` and `population_parameter`, and
        `response` if the model has several.

    Example:
        >>> fit.pars(role="group_sd")
    """
    check_choice("scope", scope, (None, "population", "group"))
    check_choice("role", role, (None, *get_args(Role.__value__)))
    records = [
        {
            "parameter": p.name,
            "part": "predictor" if p.change_point is None else "cp",
            "scope": "group" if p.role == "group_deviation" else "population",
            "role": p.role,
            "segment": p.segment,
            "dpar": p.dpar,
            "group_col": p.group_col,
            "population_parameter": p.population_parameter,
        }
        | ({"response": p.response} if len(state.model.responses) > 1 else {})
        for p in state.model.parameters
    ]
    table = pd.DataFrame(records).set_index("parameter")
    return table[[scope in (None, row["scope"]) and role in (None, row["role"]) for row in records]]


def prior_summary(state: FitState, verbose: bool = False) -> pd.DataFrame:
    """Describe each parameter's prior, as it was used.

    Args:
        verbose: Add each prior's `rule`, `description`, `source` and `kind`.

    Returns:
        A row per parameter, with `segment`, `dpar`, `prior` and `bounds`.

    Example:
        >>> fit.prior_summary(verbose=True)
    """
    notes = state.compiled.prior_summary_rows
    index = pd.Index(list(notes), name="parameter")
    table = pd.DataFrame([asdict(note) for note in notes.values()], index=index)
    return table if verbose else table[["segment", "dpar", "prior", "bounds"]]


def nobs(state: FitState) -> int:
    """Count the observations.

    Returns:
        The number of response values that are not missing.

    Example:
        >>> fit.nobs()
    """
    return int(np.count_nonzero(~np.isnan(state.model.rows.responses)))


def draws(state: FitState, prior: bool = False) -> pd.DataFrame:
    """Return all draws as a table.

    Args:
        prior: Use prior draws.

    Returns:
        A row per draw: `.chain`, `.iteration` and `.draw`, from 1, and a column per scalar.

    Example:
        >>> fit.draws()["cp_1"].quantile([0.1, 0.9])
    """
    table = state.get_draw_table(prior)
    chain_count, iteration_count, _ = state.get_draws(prior).values.shape
    counters = np.empty((3, chain_count, iteration_count), int)
    counters[0], counters[1] = np.ogrid[1 : chain_count + 1, 1 : iteration_count + 1]
    counters[2] = (counters[0] - 1) * iteration_count + counters[1]
    names = [".chain", ".iteration", ".draw"]
    return pd.concat(
        [pd.DataFrame(counters.reshape(3, -1).T, columns=names, copy=False), table], axis=1
    )
