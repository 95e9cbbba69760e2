"""Run the chains: warm-up, then draws until the counts' probabilities are precise enough."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numba.core import event

from pymcp.backends.native.executor import ChainExecutor, CompileNotice
from pymcp.backends.native.transdimensional.chain import (
    ChainRunner,
    SegmentDraws,
    concatenate_draws,
)
from pymcp.backends.native.transdimensional.encoding import encode_series
from pymcp.backends.native.transdimensional.kernels.types import (
    GAUSSIAN,
    MOVES_PER_CHANGE,
    Schedule,
)
from pymcp.backends.native.transdimensional.priors import encode_priors
from pymcp.backends.native.transdimensional.template import SegmentTemplate
from pymcp.backends.native.transdimensional.warmup import RunSchedules, warm_up
from pymcp.typing import FloatArray, IntArray

_WARMUP_COUNT, _MIN_DRAW_COUNT = 100, 150  # per chain
_BASE_MOVE_COUNT, _ROWS_PER_MOVE = 8, 100
_BATCHES_PER_CHAIN = 5
_MOVE_COST = 50  # in rows


@dataclass(frozen=True)
class _Precision:
    """Sweeps per chain are doubled from `min_count` until the error is below `max_error`."""

    min_count: int
    max_count: int
    max_error: float
    max_cost: float  # of all draws, in rows; 3e7 take about a second


# The stated model serves to compare numbers, and the averaged one to find changes.
_AUTO_PRECISION = _Precision(min_count=150, max_count=2400, max_error=0.05, max_cost=1.5e8)
_STATED_PRECISION = _Precision(min_count=2500, max_count=20_000, max_error=0.005, max_cost=2e8)


@dataclass(frozen=True)
class SelectionConfig:
    """Validated settings. None stands for a number of sweeps that the sampler chooses."""

    chains: int
    iter: int | None
    warmup: int | None
    seed: np.random.SeedSequence
    cores: int
    quiet: bool


@dataclass(frozen=True, eq=False)
class SamplerResult:
    """The draws, chain after chain.

    Attributes:
        centers: By response, what to add to the levels.
        block_starts: The x at which each block of `draws.sigmas` starts.
        max_count: The largest number of change points that the prior allows.
    """

    draws: SegmentDraws
    chain_count: int
    centers: FloatArray
    sigma_floors: FloatArray
    block_starts: FloatArray
    max_count: int


def sample_segments(template: SegmentTemplate, config: SelectionConfig) -> SamplerResult:
    """Sample the posterior, or raise an `UnsupportedModelError` before any sampling."""
    encoded = encode_series(template)
    priors, row_count = encode_priors(template, encoded), len(encoded.rows)

    def create_chain() -> ChainRunner:
        return ChainRunner(template, encoded, priors, np.random.default_rng(*config.seed.spawn(1)))

    chains = [create_chain() for _ in range(config.chains)]
    # A Gaussian move takes constant time, so long series can afford many for each pass over rows.
    extra_count = row_count // _ROWS_PER_MOVE if template.likelihood == GAUSSIAN else 0
    warmup_count = _WARMUP_COUNT if config.warmup is None else config.warmup
    schedule = Schedule(warmup_count, _BASE_MOVE_COUNT + extra_count, is_warmup=True)
    with event.install_listener("numba:compile", CompileNotice(config.quiet)):
        chains[0].compile_kernel()
    with ChainExecutor(min(config.cores, config.chains), 0, config.quiet) as executor:
        run_schedules = partial(_run_schedules, executor)
        create_probe = create_chain if priors.max_sampled_order else None
        warm_up(chains, create_probe, encoded.targets, schedule, run_schedules)
        _draw_until_precise(chains, template, config.iter, schedule.move_count, run_schedules)
    block_size = priors.scale_block_size or row_count
    return SamplerResult(
        draws=concatenate_draws([part for chain in chains for part in chain.get_parts()]),
        chain_count=config.chains,
        centers=encoded.centers,
        sigma_floors=priors.sigma_floors,
        block_starts=encoded.rows.x[::block_size][: row_count // block_size],
        max_count=len(priors.log_count_priors) - 1,
    )


def _run_schedules(executor: ChainExecutor, tasks: Sequence[tuple[ChainRunner, Schedule]]) -> None:
    def count_sweeps() -> int:
        return sum(chain.sweep_count for chain, _ in tasks)

    start_count = count_sweeps()
    executor.expect(sum(schedule.sweep_count for _, schedule in tasks))
    calls = [partial(chain.advance, schedule, executor.stop) for chain, schedule in tasks]
    executor.run(calls, lambda: count_sweeps() - start_count)


def _draw_until_precise(
    chains: Sequence[ChainRunner],
    template: SegmentTemplate,
    requested_count: int | None,
    base_move_count: int,
    run_schedules: RunSchedules,
) -> None:
    change_point_count = max(chain.change_point_count for chain in chains)
    move_count = base_move_count + MOVES_PER_CHANGE * change_point_count

    def draw(count: int) -> None:
        run_schedules([(chain, Schedule(count, move_count, is_warmup=False)) for chain in chains])

    precision = _AUTO_PRECISION if template.averages_noise else _STATED_PRECISION
    sweep_cost = len(chains) * _estimate_sweep_cost(template, move_count, change_point_count)
    max_count = min(precision.max_count, precision.max_cost / sweep_cost)
    draw_count = requested_count or int(max(_MIN_DRAW_COUNT, min(precision.min_count, max_count)))
    draw(draw_count)
    while requested_count is None and 2 * draw_count <= max_count:
        counts = np.concatenate([p.segment_counts for chain in chains for p in chain.get_parts()])
        if estimate_count_error(counts, len(chains)) <= precision.max_error:
            break
        draw(draw_count)
        draw_count *= 2


def _estimate_sweep_cost(template: SegmentTemplate, move_count: int, change_count: int) -> float:
    """Return the time of a sweep, in that of one row's updates."""
    row_count, move_cost = template.model.rows.responses.size, float(_MOVE_COST)
    if template.likelihood != GAUSSIAN:
        move_cost += 2 * row_count / (change_count + 2)
    return row_count * (1 + len(template.column_keys) ** 2 / 100) + move_count * move_cost


def compute_batch_frequencies(counts: IntArray, chain_count: int) -> FloatArray:
    """Return the relative frequency of each count in consecutive batches, as batches by counts."""
    batch_count = min(chain_count * _BATCHES_PER_CHAIN, len(counts))
    batches, width = np.arange(len(counts)) * batch_count // len(counts), counts.max() + 1
    totals = np.bincount(batches * width + counts, minlength=batch_count * width)
    return totals.reshape(batch_count, width) / np.bincount(batches)[:, None]


def compute_standard_errors(batch_means: FloatArray) -> FloatArray:
    return batch_means.std(axis=0) / math.sqrt(max(len(batch_means) - 1, 1))


def estimate_count_error(counts: IntArray, chain_count: int) -> float:
    """Return the largest Monte Carlo standard error of the counts' distribution function."""
    cumulative = compute_batch_frequencies(counts, chain_count).cumsum(axis=1)
    return float(compute_standard_errors(cumulative).max())
