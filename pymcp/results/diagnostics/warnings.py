"""Run every diagnostic on a set of posterior draws."""

import numpy as np

from pymcp.errors import McpError
from pymcp.model.draws import split_by_parameter
from pymcp.model.parameters import Distribution
from pymcp.results.diagnostics.convergence import diagnose_convergence
from pymcp.results.diagnostics.ending_terms import diagnose_ending_terms
from pymcp.results.diagnostics.identification import diagnose_identification
from pymcp.results.diagnostics.prior_conflict import diagnose_prior_conflict
from pymcp.results.diagnostics.stationarity import diagnose_stationarity
from pymcp.results.state import FitState

_DRAW_COUNT = 400  # enough for a fraction or a mean, at negligible cost
_MIN_RELATIVE_SIGMA = 1e-8  # as a fraction of the response's SD


def collect_warnings(state: FitState) -> list[str]:
    pooled = state.get_draws().pooled
    values = split_by_parameter(state.model, pooled[:: max(len(pooled) // _DRAW_COUNT, 1)])
    messages = [*diagnose_convergence(state), *state.get_draws().warnings]
    for view in state.split_responses():
        messages += diagnose_stationarity(view, values)
        messages += diagnose_ending_terms(view, values)
    messages += diagnose_prior_conflict(state.compiled, values)
    messages += diagnose_identification(state.compiled, values)
    return list(dict.fromkeys(messages))


def check_noise(state: FitState) -> None:
    """Raise if the model fits a response exactly: its likelihood is then unbounded."""
    if "se" in state.model.rows.additions:
        return
    pooled = state.get_draws().pooled
    scales = {spec.name for spec in state.model.family.dpars if spec.has_response_units}
    for model in state.model.split_responses():
        for name in (term.parameter for term in model.terms if term.dpar in scales):
            parameter = model.parameter[name]
            if not (parameter.is_constant_dpar and isinstance(parameter.prior, Distribution)):
                continue
            y = model.family.transform(model.rows.response)
            minimum = max(_MIN_RELATIVE_SIGMA * np.nanstd(y), 2 * np.spacing(np.nanmax(np.abs(y))))
            minimum *= np.sqrt(model.rows.get_addition("precision").min())
            if not np.mean(pooled[:, model.slices[name].start] > minimum) > 0.5:
                raise McpError(
                    f"The model fits {model.response.name!r} exactly, so {name} converges to zero "
                    "and there is no posterior. If the data were generated without noise, add "
                    f"some. Otherwise fix {name} at the precision of the measurements, as in "
                    f'prior={{"{name}": 0.01}}.'
                )
