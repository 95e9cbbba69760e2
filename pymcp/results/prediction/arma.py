"""The recursion of `ar()` and `ma()`, which adds each series' history to `mu`."""

from collections import deque
from collections.abc import Iterator
from typing import Literal

import numpy as np

from pymcp.families.links import LINKS
from pymcp.model.spec import Model
from pymcp.results.prediction.chunks import (
    Chunk,
    apply_inverse_link,
    draw_from_family,
    get_family_dpars,
    should_defer,
    split_rows,
)
from pymcp.results.prediction.inputs import PredictionInputs
from pymcp.results.prediction.timeline import Source, build_timeline
from pymcp.typing import FloatArray

type ArmaMode = bool | Literal["replicate"]


class _RecursionChunk:
    """A chunk's linear predictors as NumPy arrays, to be read one row at a time.

    Attributes:
        predictors: By dpar, without lags.
        mu: The linear predictor of `mu` with lags, which the recursion fills in.
    """

    def __init__(self, chunk: Chunk) -> None:
        self.chunk, self.mu = chunk, np.empty(chunk.shape)
        self.predictors = {
            dpar: chunk.materialize(values) for dpar, values in chunk.linear_predictors.items()
        }
        self.trials = chunk.rows.get_addition("trials")

    def draw_response(self, row: int, rng: np.random.Generator) -> FloatArray:
        model = self.chunk.inputs.model
        linear = self.predictors | {"mu": self.mu}
        dpars = {d: apply_inverse_link(model, d, linear[d][row]) for d in get_family_dpars(model)}
        additions = {name: values[row] for name, values in self.chunk.rows.additions.items()}
        return draw_from_family(model, dpars, additions, self.chunk.shape[1:], rng)[0]


class _History:
    """The latest errors of the current series, newest first, each with a value per draw."""

    def __init__(self, model: Model) -> None:
        assert model.arma is not None
        self._model, self._threshold, self._series = model, model.arma.threshold, -1
        self._lag_dpars = [dpar for dpar in model.dpars.values() if dpar.lag]
        self._errors: dict[str, deque[FloatArray]] = {
            "ar": deque(maxlen=model.arma.ar_order),
            "ma": deque(maxlen=model.arma.ma_order),
        }

    def apply_lags(self, block: _RecursionChunk, row: int, series: int) -> None:
        if series != self._series:
            self._series = series
            for errors in self._errors.values():
                errors.clear()
        mu = block.predictors["mu"][row]
        for dpar in self._lag_dpars:
            if dpar.lag <= len(errors := self._errors[dpar.kind]):
                lagged = block.predictors[dpar.name][row] * errors[dpar.lag - 1]
                mu = np.add(mu, lagged, out=block.mu[row])
        block.mu[row] = mu  # free if a lag has already written it

    def append_response(self, block: _RecursionChunk, row: int, response: FloatArray) -> None:
        model = self._model
        lagged = model.family.transform_lagged(response, block.trials[row], self._threshold)
        linear = LINKS[model.links["mu"]].forward(lagged)
        for kind, predictor in (("ar", block.predictors["mu"]), ("ma", block.mu)):
            if self._errors[kind].maxlen:
                self._errors[kind].appendleft(linear - predictor[row])


def iterate_arma_chunks(
    inputs: PredictionInputs, arma: ArmaMode, rng: np.random.Generator
) -> Iterator[Chunk]:
    """Yield every row of one response once, with the lags added to `mu`."""
    model, is_replicate = inputs.model, arma == "replicate"
    timeline, history = build_timeline(inputs, is_replicate), _History(model)
    imputed = {
        row: draws
        for row, draws in zip(model.latent_rows.tolist(), inputs.imputed, strict=True)
        if not (is_replicate or np.isnan(draws[0]))
    }

    def find_response(block: _RecursionChunk, row: int) -> FloatArray:
        chunk = block.chunk
        if not (is_replicate or np.isnan(response := chunk.rows.response[row])):
            return response
        sampled = imputed.get(chunk.indices[row]) if chunk.inputs.is_as_fitted else None
        chunk.sampled_responses[row] = block.draw_response(row, rng) if sampled is None else sampled
        return chunk.sampled_responses[row]

    is_deferred = should_defer(len(timeline.entries), inputs.draw_count)
    for entries in split_rows(timeline.entries, inputs.draw_count, is_deferred):
        with np.errstate(all="ignore"):  # under the prior, a series may diverge
            blocks = {
                source: _RecursionChunk(Chunk(source_inputs, indices, model.dpars, is_deferred))
                for source, source_inputs in timeline.sources.items()
                if len(indices := entries["row"][entries["source"] == source])
            }
            next_rows = dict.fromkeys(blocks, 0)
            for series, _, source, _, extends_history in entries.tolist():
                block, row = blocks[source], next_rows[source]
                next_rows[source] += 1
                history.apply_lags(block, row, series)
                if extends_history:
                    history.append_response(block, row, find_response(block, row))
        if requested := blocks.get(Source.REQUESTED):
            requested.chunk.linear_predictors["mu"] = requested.chunk.defer(requested.mu)
            yield requested.chunk
