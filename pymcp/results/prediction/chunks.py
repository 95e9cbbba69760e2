"""Evaluation by chunks of rows, so that memory does not grow with rows times draws."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pymcp.families.additions import build_arguments, compute_log_likelihood
from pymcp.families.links import LINKS
from pymcp.model.data import ModelData
from pymcp.model.linear_predictor import compute_linear_predictors
from pymcp.model.spec import Model
from pymcp.results.prediction.inputs import PredictionInputs, compute_locations
from pymcp.results.summary.intervals import STATISTICS, summarize_draws
from pymcp.runtime import create_seed_sequence
from pymcp.typing import FloatArray, IntArray

# NumPy's temporaries must stay in cache. Deferred arrays have none, but more overhead per chunk.
CHUNK_CELL_COUNT, DEFERRED_CHUNK_CELL_COUNT = 2**16, 2**21
MIN_DEFERRED_CELL_COUNT = 10**6
MIN_DEFERRED_DRAW_COUNT = 384  # one block of the interpreter
_MAX_MEAN = 1e300

# Maps a chunk to an array that broadcasts to its rows by some number of columns.
type ChunkFunction = Callable[[Chunk, np.random.Generator], FloatArray]


@dataclass(eq=False)
class Chunk:
    """The distribution of one response at some rows under each draw, computed on first use.

    Its arrays broadcast to `shape`. With `is_deferred` they are `DeferredArray`s.

    Attributes:
        indices: Into `inputs.rows`.
        sampled_responses: The responses that an ARMA history already holds, by row of the chunk.
        mean_was_clipped: Whether a response was drawn with its mean clipped to the support.
    """

    inputs: PredictionInputs
    indices: IntArray
    dpars: Collection[str]
    is_deferred: bool = False
    sampled_responses: dict[int, FloatArray] = field(default_factory=dict, init=False)
    mean_was_clipped: bool = field(default=False, init=False)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indices), self.inputs.draw_count

    @cached_property
    def rows(self) -> ModelData:
        return self.inputs.rows.take_rows(self.indices)

    @cached_property
    def additions(self) -> dict[str, FloatArray]:
        return {name: values[:, None] for name, values in self.rows.additions.items()}

    @cached_property
    def locations(self) -> list[FloatArray | float]:
        return compute_locations(self.inputs.model, self.rows, self._values, self.inputs.without)

    @cached_property
    def linear_predictors(self) -> dict[str, FloatArray]:
        model = self.inputs.model
        return compute_linear_predictors(model, self.rows, self._values, self.dpars, self.locations)

    @cached_property
    def _values(self) -> dict[str, FloatArray]:
        return {name: self.defer(draws) for name, draws in self.inputs.values.items()}

    def defer(self, array: FloatArray) -> Any:
        """Wrap `array` as the chunk's other arrays are wrapped."""
        if not self.is_deferred:
            return array
        from pymcp.results.prediction.deferred.array import defer_array

        return defer_array(array)

    def materialize(self, array: Any) -> FloatArray:
        """Return a read-only NumPy array of the chunk's full shape."""
        return np.broadcast_to(np.asarray(array), self.shape)

    def expand_draws(self, array: Any) -> FloatArray:
        """Return a NumPy array with a column per draw, and one row if all rows are equal."""
        matrix, draw_count = np.asarray(array, float), self.inputs.draw_count
        return matrix if matrix.shape[1] == draw_count else np.repeat(matrix, draw_count, axis=1)

    def compute_dpars(self, names: Iterable[str]) -> dict[str, FloatArray]:
        model = self.inputs.model
        return {
            dpar: apply_inverse_link(model, dpar, self.linear_predictors[dpar]) for dpar in names
        }

    def compute_mean(self, *, rate: bool = False) -> FloatArray:
        """Return E[y], per trial with `rate`."""
        family = self.inputs.model.family
        mean = family.compute_mean(self.compute_dpars(family.mean_dpars))
        return mean if rate or "trials" not in self.additions else mean * self.additions["trials"]

    def compute_log_likelihood(self) -> FloatArray:
        model = self.inputs.model
        dpars = self.compute_dpars(get_family_dpars(model))
        y = self.rows.response[:, None]
        return compute_log_likelihood(model.family, y, dpars, self.additions)

    def draw_responses(self, rng: np.random.Generator) -> FloatArray:
        """Draw uncensored responses, except those in `sampled_responses`."""
        responses = np.empty((1, 1))
        if len(self.sampled_responses) < len(self.indices):
            if self.is_deferred:
                from pymcp.results.prediction.deferred.generator import DeferredGenerator

                rng = DeferredGenerator(rng.bit_generator, self.shape)
            model = self.inputs.model
            dpars = self.compute_dpars(get_family_dpars(model))
            responses, self.mean_was_clipped = draw_from_family(
                model, dpars, self.additions, self.shape, rng
            )
        if self.sampled_responses:
            responses = self.materialize(responses).copy()
            for row, sampled in self.sampled_responses.items():
                responses[row] = sampled
        return responses


def get_family_dpars(model: Model) -> list[str]:
    return ["mu", *model.family.dpar_names]


def apply_inverse_link(model: Model, dpar: str, linear: FloatArray) -> FloatArray:
    """Return a dpar of a model with one response, as the likelihood uses it."""
    link = model.links[dpar]
    value = linear if link == "identity" else LINKS[link].inverse(linear)
    sigma_floor = model.response.sigma_floor if dpar == "sigma" else 0
    return np.maximum(value, sigma_floor) if sigma_floor else value


def clip_mean(model: Model, mean: FloatArray) -> FloatArray:
    """Return a finite `mean` within the family's support."""
    support = model.family.mean_support
    return np.clip(np.nan_to_num(mean), support.lower, min(support.upper, _MAX_MEAN))


def draw_from_family(
    model: Model,
    dpars: Mapping[str, FloatArray],
    additions: Mapping[str, Any],
    shape: tuple[int, ...],
    rng: np.random.Generator,
) -> tuple[FloatArray, bool]:
    """Return responses, and whether any mean had to be clipped to the family's support."""
    mean, support, was_clipped = dpars["mu"], model.family.mean_support, False
    lower, upper = support.lower, min(support.upper, _MAX_MEAN)
    if support.is_bounded and not lower < np.min(mean) <= np.max(mean) < upper:
        mean = np.asarray(mean)
        was_clipped = bool(((mean < support.lower) | (mean > support.upper)).any())
        mean = clip_mean(model, mean)
    arguments = build_arguments({**dpars, "mu": np.broadcast_to(mean, shape)}, additions)
    return model.family.draw_responses(rng, arguments), was_clipped


def should_defer(row_count: int, draw_count: int) -> bool:
    """Return whether the job is large enough for compiled evaluation, and Numba can compile."""
    if draw_count < MIN_DEFERRED_DRAW_COUNT or row_count * draw_count < MIN_DEFERRED_CELL_COUNT:
        return False
    from numba import config

    return not config.DISABLE_JIT  # type: ignore[attr-defined]


def split_rows(rows: np.ndarray, draw_count: int, is_deferred: bool) -> Iterator[np.ndarray]:
    cell_count = DEFERRED_CHUNK_CELL_COUNT if is_deferred else CHUNK_CELL_COUNT
    length = max(cell_count // draw_count, 1)
    return (rows[start : start + length] for start in range(0, len(rows), length))


def iterate_chunks(
    inputs: PredictionInputs, indices: IntArray, dpars: Collection[str]
) -> Iterator[Chunk]:
    """Yield the rows `indices` in order, without lags."""
    is_deferred = should_defer(len(indices), inputs.draw_count)
    for part in split_rows(indices, inputs.draw_count, is_deferred):
        yield Chunk(inputs, part, dpars, is_deferred)


def summarize_rows(chunk: Chunk, values: Any, width: float) -> FloatArray:
    """Return the mean, SD and interval of each row of `values`, whose columns are the draws."""
    values = chunk.expand_draws(values)
    statistics = np.full((len(values), len(STATISTICS)), np.nan)
    if chunk.is_deferred:
        from pymcp.results.prediction.order_statistics import (
            allocate_buffers,
            summarize_finite_rows,
        )

        buffers = allocate_buffers(values.shape[1])
        summarize_finite_rows(np.require(values, float, ["C", "W"]), width, *buffers, statistics)
    if (is_pending := np.isnan(statistics[:, 0])).any():
        statistics[is_pending] = summarize_draws(values[is_pending], width)
    return statistics


def fill_from_chunks(
    output: FloatArray,
    chunks: Iterable[Chunk],
    compute: ChunkFunction,
    rng: np.random.Generator,
    thread_count: int,
) -> bool:
    """Write each chunk's result to its rows of `output`, identically for any `thread_count`.

    Returns:
        Whether any response was drawn with its mean clipped to the support.
    """
    seeds = create_seed_sequence(rng)

    def fill_rows(chunk: Chunk, seed: np.random.SeedSequence) -> bool:
        # Prior draws overflow to infinity, and threads do not inherit the caller's error state.
        with np.errstate(all="ignore"):
            output[chunk.indices] = np.asarray(compute(chunk, np.random.default_rng(seed)))
        return chunk.mean_was_clipped

    tasks = ((chunk, seeds.spawn(1)[0]) for chunk in chunks)
    if thread_count == 1:
        return sum(fill_rows(*task) for task in tasks) > 0
    mean_was_clipped, pending = False, deque[Future[bool]]()
    with ThreadPoolExecutor(thread_count) as pool:
        for task in tasks:
            pending.append(pool.submit(fill_rows, *task))
            if len(pending) > 2 * thread_count:  # bounds the chunks that are held in memory
                mean_was_clipped |= pending.popleft().result()
    return any([mean_was_clipped, *(future.result() for future in pending)])
