"""The posterior from the transdimensional sampler."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pymcp.backends.native.transdimensional.priors import compute_count_priors
from pymcp.backends.native.transdimensional.sampling import (
    SamplerResult,
    compute_batch_frequencies,
    compute_standard_errors,
    estimate_count_error,
)
from pymcp.backends.native.transdimensional.template import SegmentTemplate
from pymcp.compiler.compiled_model import CompiledModel
from pymcp.selection.count_models import CountModels, format_noise_label
from pymcp.selection.curves import CurveEvaluator
from pymcp.selection.enumerated import HEAVY_TAILED_FAMILIES, estimate_evidences
from pymcp.selection.posterior import ChangePointDraws, RowQuery, name_effects
from pymcp.typing import FloatArray, IntArray

MAX_FITTED_COUNT = 10  # `table` fits no model with more change points
_MIN_LISTED_COUNT = 5  # without `max_cps`, the table reaches at least this count
_MAX_FREQUENCY_ERROR = 0.1  # of a log probability; above it, bridge sampling is more precise
_MAX_COUNT_ERROR = 0.1


@dataclass(frozen=True, eq=False)
class SampledPosterior:
    compiled: CompiledModel
    template: SegmentTemplate
    result: SamplerResult
    models: CountModels

    @cached_property
    def _counts(self) -> IntArray:
        return self.result.draws.segment_counts - 1

    @cached_property
    def count_probabilities(self) -> FloatArray:
        last = min(self.template.max_count or _MIN_LISTED_COUNT, self.result.max_count)
        return np.bincount(self._counts, minlength=last + 1) / len(self._counts)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        if (
            error := estimate_count_error(self._counts, self.result.chain_count)
        ) <= _MAX_COUNT_ERROR:
            return ()
        return (
            f"The chains disagree on the number of change points: its probabilities have Monte "
            f"Carlo errors up to {error:.2f}. Raise iter, or add what the formulas omit.",
        )

    @cached_property
    def change_points(self) -> ChangePointDraws:
        draws, model, layout = self.result.draws, self.template.model, self.template.layout
        later = np.delete(np.arange(len(draws.starts)), draws.first_segments)
        lengths, (x_min, x_max) = draws.starts[later] - draws.starts[later - 1], model.x_range
        # Covariates are at their means, and x is at the change point.
        column_means = self.template.build_columns(model.rows)[: layout.local_count].mean(axis=1)
        column_means[layout.end_offset or layout.local_count :] = 0.0
        effects: dict[str, FloatArray] = {}
        for index, response in enumerate(model.responses):
            after, before = (draws.coefficients[later - step, index] for step in (0, 1))
            jumps, slope_changes = (after - before) @ column_means, np.zeros(len(later))
            if end := layout.end_offset:
                jumps = (jumps - before[:, end] * lengths) * (layout.stride == layout.local_count)
                slope_changes = (after[:, end] - before[:, end]) / (x_max - x_min)
            own = {"jump": jumps + 0.0, "slope_change": slope_changes}  # adding 0.0 clears -0.0
            if layout.has_segment_sigma:
                log_floor = np.log(self.result.sigma_floors[index])
                log_sigmas = np.maximum(draws.log_sigmas[:, index], log_floor)
                own["sigma_ratio"] = np.exp(log_sigmas[later] - log_sigmas[later - 1])
            effects |= name_effects(response, own)
        return ChangePointDraws(
            self._counts, x_min + draws.starts[later] * (x_max - x_min), effects
        )

    def tabulate_noise(self) -> pd.DataFrame:
        draws, model = self.result.draws, self.template.model
        family = model.family.name
        families = (family, HEAVY_TAILED_FAMILIES.get(family, family))
        orders = (draws.ar_coefficients != 0).sum(axis=2)
        if model.arma:
            orders = np.full_like(orders, model.arma.ar_order)
        features = np.stack([draws.tails < np.inf, orders, np.ptp(draws.sigmas, axis=2) > 0], 2)
        tables, draw_count = [], len(self._counts)
        for index, response in enumerate(model.responses):
            frequencies = Counter(map(tuple, features[:, index].tolist()))
            probabilities = {
                format_noise_label(families[is_robust], order, scale): count / draw_count
                for (is_robust, order, scale), count in frequencies.most_common()
            }
            table = pd.Series(probabilities, name="prob").rename_axis("noise").to_frame()
            if len(model.responses) > 1:
                table.insert(0, "response", response.name)
            tables.append(table)
        return pd.concat(tables)

    def tabulate_evidence(self) -> pd.DataFrame:
        """Take ratios from the frequencies and, for stated noise, the rest by bridge sampling."""
        probabilities = self.count_probabilities
        priors = compute_count_priors(self.template.max_count, len(probabilities))
        mode, errors = int(probabilities.argmax()), np.zeros(len(probabilities))
        batches = compute_batch_frequencies(self._counts, self.result.chain_count)
        errors[: batches.shape[1]] = compute_standard_errors(batches)
        errors, log_evidences = errors / probabilities, np.log(probabilities / priors)
        log_evidences -= log_evidences[mode]
        if not self.template.averages_noise and mode <= MAX_FITTED_COUNT:
            last = min(self.template.max_count or _MIN_LISTED_COUNT, MAX_FITTED_COUNT)
            rare = np.flatnonzero(~(errors[: last + 1] <= _MAX_FREQUENCY_ERROR))
            counts = [mode, *(int(count) for count in rare if count != mode)]
            anchor, *others = estimate_evidences(self.models, counts)
            log_evidences, errors = (
                log_evidences + anchor.log_evidence,
                np.hypot(errors, anchor.mcse),
            )
            for count, evidence in zip(counts[1:], others, strict=True):
                log_evidences[count], errors[count] = evidence
        return pd.DataFrame({"log_evidence": log_evidences, "log_evidence_mcse": errors})

    def iterate_draws(
        self, query: RowQuery, rng: np.random.Generator
    ) -> Iterator[tuple[IntArray, FloatArray]]:
        rows = self.compiled.model.rows
        if query.newdata is not None:
            needs_trials = query.dpar == "prediction" or not query.rate
            optional = [] if needs_trials else list(filter(None, [self.compiled.trials_col]))
            rows = self.compiled.encode_data(query.newdata, optional=optional, response=False)
        return CurveEvaluator(self.template, self.result, query).iterate_chunks(rows, rng)
