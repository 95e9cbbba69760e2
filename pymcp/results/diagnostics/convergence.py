"""Whether the chains meet the thresholds for R-hat and the effective sample size."""

import numpy as np

from pymcp.errors import format_list
from pymcp.model.parameters import Distribution
from pymcp.results.state import FitState

# By column of `FitState.get_convergence`: the threshold's key, its text, its sign and a format.
_CRITERIA = (
    ("rhat", "R-hat is above", 1, ".3f"),
    ("ess_bulk", "bulk ESS is below", -1, ".0f"),
    ("ess_tail", "tail ESS is below", -1, ".0f"),
)


def has_converged(state: FitState) -> bool:
    """Whether every sampled scalar meets the thresholds for R-hat and the effective sample size."""
    return not _describe_failures(state)


def diagnose_convergence(state: FitState) -> list[str]:
    failures = _describe_failures(state)
    if not failures:
        return []
    iteration_count = state.get_draws().values.shape[1]
    advice = f"Try more draws, such as iter={max(4 * iteration_count, 2500)}."
    if np.nanmax(state.get_convergence()[:, 0], initial=1) > 1.1:
        advice += (
            " If the chains still disagree, look at plot_pars(): a change point may have several "
            "modes, or the data may support fewer segments. Priors or min_segment can resolve that."
        )
        if state.sampler != "native":
            advice += ' sampler="native" moves between modes.'
    return [f"The chains have not converged: {'; '.join(failures)}. {advice}"]


def _describe_failures(state: FitState) -> list[str]:
    model, statistics = state.model, state.get_convergence()
    is_sampled = np.zeros(len(statistics), dtype=bool)
    for parameter in model.parameters:
        is_sampled[model.slices[parameter.name]] = isinstance(parameter.prior, Distribution | None)
    for block in model.blocks:
        for sd, deviation in zip(block.sds, block.deviations, strict=True):
            is_sampled[model.slices[deviation]] = model.parameter[sd].prior != 0

    failures = []
    for values, (key, text, sign, style) in zip(statistics.T, _CRITERIA, strict=True):
        threshold = state.thresholds[key]
        # NaN fails too: the chains never moved, or are too short to assess.
        failing = np.flatnonzero(is_sampled & ~(sign * values <= sign * threshold))
        if len(failing) and np.isfinite(threshold):
            worst_first = failing[np.argsort(-sign * values[failing], kind="stable")]
            names = [f"{model.scalar_names[i]} ({values[i]:{style}})" for i in worst_first]
            failures.append(f"{text} {threshold:g} for {format_list(names, 5)}")
    return failures
