"""The posterior from a fit for each count and noise model, for formulas beyond the sampler."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pymcp.backends.native.transdimensional.priors import compute_count_priors
from pymcp.compiler.compiled_model import CompiledModel
from pymcp.errors import McpError
from pymcp.fit import Fit
from pymcp.limits import MAX_SEGMENTS
from pymcp.model.draws import ParameterValues, split_by_parameter
from pymcp.model.locations import compute_center
from pymcp.model.spec import Model, Response
from pymcp.results.comparison.evidence import LogEvidence
from pymcp.selection.count_models import (
    STATED_NOISE,
    CountModels,
    NoiseModel,
    format_noise_label,
)
from pymcp.selection.posterior import (
    ChangePointDraws,
    RowQuery,
    name_effects,
    select_draw_indices,
)
from pymcp.typing import FloatArray, IntArray
from pymcp.workflows.parallel import run_tasks

HEAVY_TAILED_FAMILIES = {"gaussian": "student", "poisson": "negbinomial"}
_MIXTURE_DRAW_COUNT = 4000
_NEGLIGIBLE_LOG_ODDS = 3.0  # below the best count, at which no larger count is tried
_MIN_TRIED_COUNT = 2  # a short segment gains nothing from one change point
_NOTABLE_PROBABILITY = 0.05  # above which a model's warnings are passed on
_MAX_EVIDENCE_ERROR = 0.3

type Candidate = tuple[int, NoiseModel]


def _estimate_evidence(models: CountModels, candidate: Candidate, _: object) -> LogEvidence:
    with np.errstate(all="ignore"):
        return models.estimate_log_evidence(*candidate)


def estimate_evidences(
    models: CountModels, candidates: Sequence[Candidate | int]
) -> list[LogEvidence]:
    """Estimate the evidence of each model in parallel. A bare count has the stated noise."""
    return run_tasks(
        partial(_estimate_evidence, models),
        [(item, STATED_NOISE) if isinstance(item, int) else item for item in candidates],
        total=len(candidates),
        unit="model",
        seed=0,  # `models` seeds each estimate
        cores=models.arguments["cores"],
        quiet=models.arguments["quiet"],
    )


def _can_compile(models: CountModels, count: int, noise: NoiseModel) -> bool:
    try:
        models.compile_count(count, noise)
    except McpError:  # as for lags with repeated x, or too many segments for `min_segment`
        return False
    return True


def _list_noise_models(models: CountModels, model: Model) -> list[NoiseModel]:
    if not models.averages_noise:
        return [STATED_NOISE]
    families = dict.fromkeys([None, HEAVY_TAILED_FAMILIES.get(model.family.name)])
    lags = (False,) if model.arma else (False, True)
    alternatives = itertools.starmap(NoiseModel, itertools.product(families, lags))
    return [noise for noise in alternatives if _can_compile(models, 0, noise)]


def enumerate_counts(
    models: CountModels, compiled: CompiledModel, max_count: int | None
) -> EnumeratedPosterior:
    """Estimate the evidence of each count up to `max_count`, or else until it is negligible."""
    noise_models = _list_noise_models(models, compiled.model)
    log_priors = np.log(compute_count_priors(max_count, (max_count or MAX_SEGMENTS - 1) + 1))
    evidences: dict[Candidate, LogEvidence] = {}
    counts = range((max_count or _MIN_TRIED_COUNT) + 1)
    while candidates := [
        (count, noise)
        for count in counts
        if count < len(log_priors) and _can_compile(models, count, STATED_NOISE)
        for noise in noise_models
    ]:
        evidences |= dict(zip(candidates, estimate_evidences(models, candidates), strict=True))
        scores = {key: value.log_evidence + log_priors[key[0]] for key, value in evidences.items()}
        last, threshold = candidates[-1][0], max(scores.values()) - _NEGLIGIBLE_LOG_ODDS
        noise_models = [
            noise
            for noise in noise_models
            if scores[last, noise] > min(threshold, scores[max(last - 1, 0), noise])
        ]
        counts = range(last + 1, last + 2)
    return EnumeratedPosterior(compiled, models, evidences, log_priors)


@dataclass(frozen=True, eq=False)
class EnumeratedPosterior:
    """A mixture of fits. The noise models have equal prior probabilities."""

    compiled: CompiledModel
    models: CountModels
    evidences: Mapping[Candidate, LogEvidence]
    log_count_priors: FloatArray

    @cached_property
    def _counts(self) -> IntArray:
        return np.array([count for count, _ in self.evidences])

    @cached_property
    def _probabilities(self) -> FloatArray:
        log_evidences = [evidence.log_evidence for evidence in self.evidences.values()]
        return special.softmax(log_evidences + self.log_count_priors[self._counts])

    @cached_property
    def count_probabilities(self) -> FloatArray:
        return np.bincount(self._counts, self._probabilities)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        messages = []
        for candidate, probability in zip(self.evidences, self._probabilities, strict=True):
            if probability > _NOTABLE_PROBABILITY:
                count, error = candidate[0], self.evidences[candidate].mcse
                fit_warnings = self.models.get_fit(*candidate).warnings
                messages += [f"In the fit with {count} change points: {m}" for m in fit_warnings]
                if error > _MAX_EVIDENCE_ERROR:
                    messages.append(
                        f"The log evidence for {count} change points has a Monte Carlo error of "
                        f"{error:.2g}. Raise iter."
                    )
        return tuple(dict.fromkeys(messages))

    def _allocate_draws(self, draw_count: int) -> Iterator[tuple[Fit, int]]:
        """Yield each fit that gets any of `draw_count` draws, with their number."""
        sizes = np.diff(np.rint(np.cumsum(self._probabilities) * draw_count), prepend=0)
        for candidate, size in zip(self.evidences, sizes, strict=True):
            if size:
                yield self.models.get_fit(*candidate), int(size)

    @cached_property
    def change_points(self) -> ChangePointDraws:
        counts, locations = [], [np.empty(0)]
        effects = {
            name: [np.empty(0)]
            for response in self.compiled.model.responses
            for name in name_effects(
                response, dict.fromkeys(_list_effects(self.compiled.model), locations[0])
            )
        }
        for fit, size in self._allocate_draws(_MIXTURE_DRAW_COUNT):
            model, pooled = fit._state.model, fit._state.get_draws().pooled
            counts.append(np.full(size, len(model.change_points)))
            if model.change_points:
                values = split_by_parameter(model, pooled[select_draw_indices(len(pooled), size)])
                centers, own = _compute_effects(model, values)
                locations.append(centers.T.ravel())
                for name, draws in own.items():
                    effects[name].append(draws.T.ravel())
        merged = {name: np.concatenate(parts) for name, parts in effects.items()}
        return ChangePointDraws(np.concatenate(counts), np.concatenate(locations), merged)

    def tabulate_noise(self) -> pd.DataFrame:
        model = self.compiled.model
        order = model.arma.ar_order if model.arma else 0
        labels = [
            format_noise_label(noise.family or model.family.name, order + noise.adds_lag)
            for _, noise in self.evidences
        ]
        totals = (
            pd.Series(self._probabilities, name="prob")
            .groupby(pd.Index(labels, name="noise"))
            .sum()
        )
        return totals.sort_values(ascending=False).to_frame()

    def tabulate_evidence(self) -> pd.DataFrame:
        log_evidences, errors = np.array(list(self.evidences.values())).T
        rows, noise_count = [], np.sum(self._counts == 0)
        for count in range(self._counts.max() + 1):
            own = self._counts == count
            error = np.linalg.norm(special.softmax(log_evidences[own]) * errors[own])
            rows.append((special.logsumexp(log_evidences[own]) - np.log(noise_count), error))
        return pd.DataFrame(rows, columns=["log_evidence", "log_evidence_mcse"])

    def iterate_draws(
        self, query: RowQuery, rng: np.random.Generator
    ) -> Iterator[tuple[IntArray, FloatArray]]:
        parts = []
        for fit, size in self._allocate_draws(query.draw_count):
            available_count = min(len(fit._state.get_draws().pooled), size)
            options: dict[str, Any] = {
                "summary": False,
                "rate": query.rate,
                "ndraws": available_count,
                "seed": rng,
            }
            if query.dpar == "prediction":
                draws = fit.predict(query.newdata, arma="replicate", **options)
            else:
                draws = fit.fitted(query.newdata, query.dpar, query.scale, arma=False, **options)
            parts.append(np.asarray(draws)[select_draw_indices(available_count, size)])
        values = np.concatenate(parts).T
        yield np.arange(len(values)), values


def _list_effects(model: Model) -> list[str]:
    has_sigma = "sigma" in model.dpars and model.dpars["sigma"].is_modeled
    return ["jump", "slope_change", *["sigma_ratio"] * has_sigma]


def _compute_effects(
    model: Model, values: ParameterValues
) -> tuple[FloatArray, dict[str, FloatArray]]:
    """Return the locations and effects at the mean of every column, as change points by draws."""
    centers = [compute_center(p, model.rows, values).mean(axis=0) for p in model.change_points]
    effects: dict[str, FloatArray] = {}
    for response in model.responses:
        compare = partial(_compare_segments, model, response, values, centers)
        own = dict(zip(("jump", "slope_change"), compare("mu"), strict=True))
        if "sigma_ratio" in _list_effects(model):
            own["sigma_ratio"] = np.exp(compare("sigma")[0])
        effects |= name_effects(response, own)
    return np.array(centers), effects


def _compare_segments(
    model: Model, response: Response, values: ParameterValues, centers: list[FloatArray], dpar: str
) -> tuple[FloatArray, FloatArray]:
    """Return the change of a dpar's level and slope across each change point."""
    jumps, slope_changes = np.zeros((2, len(centers), len(centers[0])))
    for term in response.terms:
        if term.dpar != dpar or term.group_col:
            continue
        column_mean = 1.0 if term.column is None else model.rows.columns[term.column].mean()
        level, segment = values[term.parameter] * column_mean, term.first_segment
        if segment > 1 and term.power <= 1:
            (slope_changes if term.power else jumps)[segment - 2] += level
        if term.power and segment <= len(centers):
            length = centers[segment - 1] - (centers[segment - 2] if segment > 1 else 0.0)
            slope_changes[segment - 1] -= level * term.power * length ** (term.power - 1)
            level = level * length**term.power
        if term.last_segment <= len(centers):
            jumps[term.last_segment - 1] -= level
    return jumps, slope_changes
