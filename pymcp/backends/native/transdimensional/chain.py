"""One chain: its state, its buffers, and the draws that it returns."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from pymcp.backends.native.encoding.central_values import compute_prior_quantile
from pymcp.backends.native.transdimensional.encoding import EncodedSeries
from pymcp.backends.native.transdimensional.kernels import types
from pymcp.backends.native.transdimensional.kernels.sweep import run_sweeps
from pymcp.backends.native.transdimensional.kernels.types import MAX_LAG, Layout, Priors, Schedule
from pymcp.backends.native.transdimensional.priors import get_scalar_prior
from pymcp.backends.native.transdimensional.template import SegmentTemplate
from pymcp.expressions.nodes import evaluate_expression
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Response
from pymcp.typing import FloatArray, IntArray

_INITIAL_TAIL = 30.0


@dataclass(frozen=True, eq=False)
class SegmentDraws:
    """Draws of any number of segments. The fields are those of `types.Output`."""

    segment_counts: IntArray
    starts: FloatArray
    coefficients: FloatArray
    log_sigmas: FloatArray
    shared: FloatArray
    sigmas: FloatArray
    tails: FloatArray
    ar_coefficients: FloatArray

    @property
    def first_segments(self) -> IntArray:
        """The index of each draw's first segment."""
        return np.cumsum(self.segment_counts) - self.segment_counts


def concatenate_draws(parts: Sequence[SegmentDraws]) -> SegmentDraws:
    names = (field.name for field in fields(SegmentDraws))
    return SegmentDraws(
        *(np.concatenate([getattr(part, name) for part in parts]) for name in names)
    )


class ChainRunner:
    def __init__(
        self,
        template: SegmentTemplate,
        encoded: EncodedSeries,
        priors: Priors,
        rng: np.random.Generator,
    ) -> None:
        self._layout, self._series, self._priors = template.layout, encoded.series, priors
        self._chain = _create_chain(template, encoded, priors)
        self._workspace = _allocate_workspace(template.layout, self._chain)
        self._rng, self._parts = rng, list[SegmentDraws]()
        self._finished_count, self._running_count = 0, np.zeros(1, np.int64)

    @property
    def change_point_count(self) -> int:
        return int(self._chain.segment_count[0]) - 1

    @property
    def sweep_count(self) -> int:
        """The sweeps completed so far, which another thread may read."""
        return self._finished_count + int(self._running_count[0])

    @property
    def log_mass(self) -> float:
        """The estimate from warm-up; -inf if it failed."""
        return float(np.nan_to_num(self._chain.log_mass[0], nan=-np.inf))

    def set_noise(self, lags: FloatArray, sigmas: FloatArray) -> None:
        """Start from these partial autocorrelations, and from these scales where they are free."""
        noise = self._chain.noise
        noise["order"], noise["lags"] = MAX_LAG, lags
        if self._priors.scale_block_size:
            noise["sigma"] = np.maximum(sigmas, self._priors.sigma_floors)
            self._chain.block_sigmas[:] = noise["sigma"][:, None]

    def copy_state(self, source: ChainRunner) -> None:
        self._chain = copy.deepcopy(source._chain)

    def get_parts(self) -> list[SegmentDraws]:
        return self._parts

    def advance(self, schedule: Schedule, stop: IntArray) -> None:
        """Run `schedule`, unless `stop[0]` is set. Draws go to buffers that grow as needed."""
        while schedule.sweep_count and not stop[0]:
            output = self._run_kernel(schedule, stop)
            draw_count = int(output.completed_count[0])
            self._running_count[0], self._finished_count = 0, self._finished_count + draw_count
            schedule = schedule._replace(sweep_count=schedule.sweep_count - draw_count)
            if not schedule.is_warmup:
                self._parts.append(_trim_output(output, draw_count))

    def compile_kernel(self) -> None:
        """Compile or load the sampler in the calling thread, where Ctrl-C can interrupt that."""
        self._run_kernel(Schedule(0, 0, is_warmup=True), np.zeros(1, np.int64))

    def _run_kernel(self, schedule: Schedule, stop: IntArray) -> types.Output:
        output = self._allocate_output(schedule, stop)
        model = self._layout, self._series, self._priors
        run_sweeps(*model, self._chain, self._workspace, self._rng, schedule, output)
        return output

    def _allocate_output(self, schedule: Schedule, stop: IntArray) -> types.Output:
        draw_count = 0 if schedule.is_warmup else schedule.sweep_count
        segment_count = draw_count * (2 * self.change_point_count + 8) + 2 * schedule.move_count
        response_count, block_count = self._chain.block_sigmas.shape
        return types.Output(
            completed_count=self._running_count,
            stop=stop,
            segment_counts=np.empty(draw_count, np.int64),
            starts=np.empty(segment_count),
            coefficients=np.empty((segment_count, response_count, self._layout.local_count)),
            log_sigmas=np.empty((segment_count, response_count)),
            shared=np.empty((draw_count, response_count, self._layout.shared_count)),
            sigmas=np.empty((draw_count, response_count, block_count)),
            tails=np.empty((draw_count, response_count)),
            ar_coefficients=np.empty((draw_count, response_count, MAX_LAG)),
        )


def _trim_output(output: types.Output, draw_count: int) -> SegmentDraws:
    segment_count = output.segment_counts[:draw_count].sum()
    return SegmentDraws(
        segment_counts=output.segment_counts[:draw_count],
        starts=output.starts[:segment_count],
        coefficients=output.coefficients[:segment_count],
        log_sigmas=output.log_sigmas[:segment_count],
        shared=output.shared[:draw_count],
        sigmas=output.sigmas[:draw_count],
        tails=output.tails[:draw_count],
        ar_coefficients=output.ar_coefficients[:draw_count],
    )


def _choose_initial_value(
    template: SegmentTemplate, response: Response, dpar: str, preferred: float
) -> float:
    """Return `preferred`, or the nearest value that a user's prior makes plausible."""
    prior = get_scalar_prior(template, response, dpar)
    if not isinstance(prior, Distribution):
        return float(evaluate_expression(prior, {}))
    if not any(template.model.parameter[name].prior is prior for name in template.user_parameters):
        return preferred
    return float(np.clip(preferred, *compute_prior_quantile(prior, np.array([0.01, 0.99]), {})))


def _allocate_segmentation(
    layout: Layout, response_count: int, capacity: int
) -> types.Segmentation:
    return types.Segmentation(
        boundaries=np.zeros(capacity + 1, types.BOUNDARY),
        coefficients=np.zeros((response_count, capacity * layout.local_count)),
        log_sigmas=np.zeros((response_count, capacity)),
        shared=np.zeros((response_count, layout.shared_count)),
    )


def _create_chain(template: SegmentTemplate, encoded: EncodedSeries, priors: Priors) -> types.Chain:
    """Start without change points, and with noise that is as small and as plain as is plausible."""
    model, layout, series = template.model, template.layout, encoded.series
    response_count, row_count = encoded.targets.shape
    segmentation = _allocate_segmentation(layout, response_count, len(priors.log_count_priors))
    last = segmentation.boundaries[1]
    last["position"], last["location"], last["row"] = len(series.edges) - 1, 1.0, row_count
    noise = np.zeros(response_count, types.NOISE)
    noise["order"] = order = model.arma.ar_order if model.arma else 0
    sigmas = np.maximum(encoded.noise_sds, priors.sigma_floors) * math.sqrt(
        series.precisions.mean()
    )
    tail = math.inf if priors.samples_tail_model else _INITIAL_TAIL
    for index, response in enumerate(model.responses):
        noise["sigma"][index] = _choose_initial_value(template, response, "sigma", sigmas[index])
        noise["tail"][index] = _choose_initial_value(template, response, "tail", tail)
        for lag in range(order):
            noise["lags"][index, lag] = _choose_initial_value(template, response, f"ar{lag + 1}", 0)
    if layout.has_segment_sigma:
        segmentation.log_sigmas[:, 0], noise["sigma"] = np.log(sigmas), 1.0
    jump_priors = np.zeros(response_count, types.JUMP_PRIOR)
    jump_priors["level_factor"] = jump_priors["slope_factor"] = 1.0
    block_count = row_count // (priors.scale_block_size or row_count)
    is_regime_start = np.zeros((response_count, block_count + 1), bool)
    is_regime_start[:, 0] = is_regime_start[:, -1] = True
    return types.Chain(
        segment_count=np.ones(1, np.int64),
        segmentation=segmentation,
        noise=noise,
        jump_priors=jump_priors,
        concentration=np.ones(1),
        log_mass=np.zeros(1),
        targets=encoded.targets.copy(),
        tail_weights=series.frequencies * series.precisions,
        is_regime_start=is_regime_start,
        block_sigmas=np.repeat(noise["sigma"][:, None], block_count, axis=1),
    )


def _allocate_workspace(layout: Layout, chain: types.Chain) -> types.Workspace:
    response_count, row_count = chain.targets.shape
    capacity = chain.segmentation.log_sigmas.shape[1]
    local_count, shared_count = layout.local_count, layout.shared_count
    size, column_count = capacity * local_count, local_count + shared_count + 1
    max_bandwidth = types.MAX_LAG_SPAN * layout.stride + local_count
    pair_count = (local_count + 1) * (local_count + 2) // 2
    return types.Workspace(
        system=types.BandedSystem(
            band=np.zeros((size, max_bandwidth)),
            border=np.zeros((shared_count + 1, size)),
            corner=np.zeros((shared_count + 1, shared_count + 1)),
        ),
        current=_allocate_segmentation(layout, response_count, capacity),
        proposed=_allocate_segmentation(layout, response_count, capacity),
        solution=_allocate_segmentation(layout, response_count, capacity),
        added_positions=np.zeros(types.MAX_ADDED_COUNT),
        filters=np.zeros((response_count, MAX_LAG + 1, MAX_LAG + 1)),
        filtered=np.zeros((response_count, column_count, row_count)),
        weights=np.zeros((response_count, row_count)),
        prefix_sums=np.zeros((response_count, pair_count, row_count + 1)),
        baselines=np.zeros((response_count, row_count)),
        moments=np.zeros((column_count, column_count)),
        band_form=np.zeros(max_bandwidth),
        border_form=np.zeros(shared_count + 1),
        lag_moments=np.zeros((MAX_LAG + 1, MAX_LAG + 1)),
        block_sums=np.zeros(chain.is_regime_start.shape[1]),
        curve=np.zeros(row_count),
        residuals=np.zeros(row_count),
        squares=np.zeros(row_count),
        scale_precisions=np.zeros(row_count),
        predictions=np.zeros(row_count),
        expansion_points=np.zeros(row_count),
    )
