"""Decide which default slope priors flatten a steep or curved segment, and need Cauchy tails.

A posterior under the normal prior is already shrunk, so it cannot show the shrinkage. Unless it is
narrow and well inside that prior, it is compared with a pilot run under the heavy tails.
"""

from collections.abc import Callable, Sequence

import numpy as np

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.errors import format_list
from pymcp.expressions.nodes import evaluate_expression
from pymcp.model.draws import split_by_parameter
from pymcp.model.parameters import Distribution
from pymcp.results.state import FitState
from pymcp.typing import FloatArray

# In units of the normal prior's SD.
_MAX_CENTER = 2.0
_SAFE_REACH, _SAFE_SD = 1.5, 0.25
# The normal prior does harm if heavy tails put this fraction beyond its one-sided 97.5% limit.
_MAX_TAIL_FRACTION = 0.05
# Below this probability of its sign, a slope follows its prior, and heavy tails only add variance.
_MIN_SIGN_PROBABILITY = 0.9


def find_default_slopes(compiled: CompiledModel) -> list[str]:
    """Return the population x-terms of mu that have their default normal prior."""
    model = compiled.model
    slopes = {t.parameter for t in model.terms if t.dpar == "mu" and t.power and not t.group_col}
    return [
        parameter.name
        for parameter in model.parameters
        if parameter.name in slopes
        and compiled.is_default(parameter.name)
        and isinstance(parameter.prior, Distribution)
        and parameter.prior.name == "dnorm"
    ]


def find_flattened_slopes(
    normal: FitState, run_pilot: Callable[[CompiledModel], FitState]
) -> list[str]:
    """Return the slopes to widen, given a posterior under the normal priors."""
    scores = _compute_z_scores(normal, find_default_slopes(normal.compiled))
    if all(
        z.std() < _SAFE_SD and abs(z.mean()) + 2 * z.std() < _SAFE_REACH for z in scores.values()
    ):
        return []
    steep = [name for name, z in scores.items() if abs(z.mean()) > _MAX_CENTER]
    if len(steep) == len(scores):
        return steep
    heavy = _compute_z_scores(run_pilot(normal.compiled.with_wide_slopes(scores)), list(scores))
    return [name for name in scores if name in steep or _is_flattened(scores[name], heavy[name])]


def _compute_z_scores(state: FitState, names: Sequence[str]) -> dict[str, FloatArray]:
    """Return each slope's draws, in scales from the location of its prior."""
    pooled = state.get_draws().pooled
    values = split_by_parameter(state.model, pooled[:: 1 + len(pooled) // 4000]) if names else {}
    scores = {}
    for name in names:
        prior = state.model.parameter[name].prior
        assert isinstance(prior, Distribution)
        location, scale = (evaluate_expression(part, values) for part in prior.arguments[:2])
        scores[name] = (values[name] - location) / scale
    return scores


def _is_flattened(normal: FloatArray, heavy: FloatArray) -> bool:
    sign = np.sign(np.median(heavy))
    normal, heavy = sign * normal, sign * heavy
    if np.median(heavy) > _MAX_CENTER and np.median(heavy) > np.quantile(normal, 0.6):
        return True
    if np.mean(heavy > 0) < _MIN_SIGN_PROBABILITY:
        return False
    # Where both priors are nearly flat, a difference comes from widening another slope.
    limit = max(np.quantile(normal, 0.975), 1.0)
    return bool(np.mean(heavy > limit) > _MAX_TAIL_FRACTION)


def format_notice(compiled: CompiledModel, names: Sequence[str]) -> str:
    priors = format_list([f"{name} ~ {compiled.prior_summary_rows[name].prior}" for name in names])
    return (
        "The default prior would have flattened a steep or curved segment, so it was widened and "
        f"the model sampled again, with {priors}. A prior given in `prior` is never changed."
    )
