"""The schedule of warm-up: anneal from dispersed states, then adapt between windows."""

import numpy as np

from pymcp.backends.native.adaptation.statistics import (
    find_stuck_chains,
)
from pymcp.backends.native.executor import ChainExecutor
from pymcp.backends.native.mixed.adaptation import Adapter, fix_location_sds
from pymcp.backends.native.mixed.chains import ChainSet
from pymcp.backends.native.mixed.precision import check_finite, check_precision
from pymcp.backends.native.mixed.short_segments import list_scan_tunings
from pymcp.backends.native.mixed.windows import (
    Window,
    estimate_log_masses,
    estimate_times,
    find_abandoned_modes,
)
from pymcp.typing import FloatArray

_MIN_WINDOW_LENGTH, _MIN_LENGTH_TO_ASSESS = 20, 100
_INITIAL_EFFECTIVE_ROW_COUNT = 20
# By window after the annealing: the fraction of the previous one to discard, and the walks' rate.
_SCHEDULE = ((0.4, 0.5), (1 / 4, 0.3), (0.0, 0.2), (0.0, 0.1))
_MAX_SCAN_COUNT, _SCAN_LENGTH, _MIN_SCAN_GAIN = 4, 10, 3.0
_MAX_EXTENSION_COUNT, _ABANDONED_MODE_WEIGHT = 3, 4
_EXTENSION_ADAPTATION_RATE = 0.1


def _pool_chains(values: FloatArray) -> FloatArray:
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


class Warmup:
    def __init__(self, chains: ChainSet, executor: ChainExecutor) -> None:
        self._chains, self._executor, self._adapter = chains, executor, Adapter(chains)
        length = max(chains.config.warmup // (1 + len(_SCHEDULE)), _MIN_WINDOW_LENGTH)
        self._shape = chains.config.chains, length
        self._positions: list[FloatArray] = []  # the windows that proposals are fitted to

    def _sample_window(self, inverse_temperatures: FloatArray) -> Window:
        plan, posterior = self._chains.plan, self._chains.plan.posterior
        scalars = [posterior.log_likelihood, posterior.log_prior, *posterior.position]
        addresses = plan.list_addresses(
            [*scalars, *posterior.locations, *posterior.approximate_locations]
        )
        values = self._chains.advance(self._executor, inverse_temperatures, addresses)
        check_finite(values[..., 2 : len(scalars)])
        shape = *values.shape[:2], 2, len(posterior.locations), plan.layout.lane_count
        vectors = values[..., len(scalars) :].reshape(shape)
        return Window(
            values[..., 0],
            values[..., 1],
            values[..., 2 : len(scalars)],
            vectors[:, :, 0],
            vectors[:, :, 1],
        )

    def _anneal(self) -> Window:
        """Search with the locations' SDs fixed, and then release them.

        A chain with small SDs finds a mode in which the groups agree, and one with large SDs a mode
        in which they differ. Tempering would discard the latter, as it would `inits`.
        """
        chains, (chain_count, length) = self._chains, self._shape
        model, tuning = chains.plan.layout.model, chains.tuning
        inverse_temperatures = np.ones((chain_count, length // 2))
        weights = model.rows.get_addition("weights") * ~np.isnan(model.rows.responses)
        first = min(1.0, _INITIAL_EFFECTIVE_ROW_COUNT / weights.sum())
        names = {point.name for point in model.change_points}
        for index, row in enumerate(inverse_temperatures):
            has_inits = not names.isdisjoint(chains.config.get_inits(index))
            if names and not (has_inits or chains.has_wide_start(index)):
                row[:] = np.geomspace(first, 1, len(row))
        chains.tuning = fix_location_sds(chains.plan, tuning)
        self._sample_window(inverse_temperatures)
        chains.tuning = tuning
        return self._sample_window(np.ones((chain_count, length - length // 2)))

    def _search_short_segments(self, window: Window) -> Window:
        chains, search_tuning = self._chains, self._chains.tuning
        for _ in range(_MAX_SCAN_COUNT):
            best, _is_stuck = find_stuck_chains(window.log_likelihoods)
            tunings = list_scan_tunings(chains.plan, search_tuning, chains.read_values()[best])
            previous_maximum, has_improved = window.log_likelihoods[:, -_SCAN_LENGTH:].max(), False
            for tuning in tunings:
                chains.tuning = tuning
                self._executor.expect(self._shape[0] * _SCAN_LENGTH)
                scan = self._sample_window(np.ones((self._shape[0], _SCAN_LENGTH)))
                has_improved |= bool(scan.log_likelihoods.max() > previous_maximum + _MIN_SCAN_GAIN)
            chains.tuning = search_tuning
            if not has_improved:
                break
            self._executor.expect(self._shape[0] * self._shape[1])
            window = self._sample_window(np.ones(self._shape))
        return window

    def _restart_stuck_chains(self, window: Window) -> np.ndarray:
        """Return which chains were kept."""
        chains = self._chains.chains
        best, is_stuck = find_stuck_chains(estimate_log_masses(window))
        for index in np.flatnonzero(is_stuck):
            chains[index].memory[:] = chains[best].memory
            chains[index].walk_factors[:] = chains[best].walk_factors
        return ~is_stuck

    def _adapt(self, window: Window, discarded_fraction: float, adaptation_rate: float) -> None:
        is_kept, start = (
            self._restart_stuck_chains(window),
            int(discarded_fraction * window.positions.shape[1]),
        )
        locations, approximations, positions = (
            _pool_chains(values[:, start:] if is_kept.all() else values[is_kept, start:])
            for values in (window.locations, window.approximate_locations, window.positions)
        )
        self._adapter.fit_sites(locations, approximations, positions)
        self._adapter.fit_proposals(np.concatenate([*self._positions, positions]))
        if discarded_fraction or not is_kept.all():
            self._adapter.reset_joint_walk(positions)
            self._positions.clear()
        else:
            self._positions.append(positions)
        self._adapter.update_rates(adaptation_rate)

    def _estimate_window_times(self, *windows: Window) -> tuple[float, float]:
        positions = np.concatenate([window.positions for window in windows], axis=1)
        locations = np.concatenate([window.locations for window in windows], axis=1)
        return estimate_times(positions, locations)

    def run(self) -> None:
        search = previous = window = self._search_short_segments(self._anneal())
        for discarded_fraction, adaptation_rate in _SCHEDULE:
            self._adapt(window, discarded_fraction, adaptation_rate)
            previous, window = window, self._sample_window(np.ones(self._shape))
        self._adapt(window, 0.0, _EXTENSION_ADAPTATION_RATE)
        check_precision(self._chains.plan.layout.model, self._chains.read_values())
        if self._shape[1] < _MIN_LENGTH_TO_ASSESS:
            return
        population_time, lane_time = self._estimate_window_times(previous, window)
        if len(positions := find_abandoned_modes(search, window)):
            self._positions += [_pool_chains(positions)] * _ABANDONED_MODE_WEIGHT
            population_time = max(population_time, self._shape[1])
        self._extend(population_time, lane_time, has_several_modes=len(positions) > 0)

    def _extend(
        self, population_time: float, lane_time: float, has_several_modes: bool = False
    ) -> None:
        """Add moves while the chains mix slowly, and run two more windows after each addition."""
        for _ in range(_MAX_EXTENSION_COUNT):
            if not self._adapter.increase_effort(population_time, lane_time, has_several_modes):
                return
            if self._positions:
                self._adapter.fit_proposals(np.concatenate(self._positions))
            self._adapter.update_rates(_EXTENSION_ADAPTATION_RATE)
            self._executor.expect(2 * self._shape[0] * self._shape[1])
            windows = []
            for _ in range(2):
                windows.append(self._sample_window(np.ones(self._shape)))
                self._adapt(windows[-1], 0.0, _EXTENSION_ADAPTATION_RATE)
            population_time, lane_time = self._estimate_window_times(*windows)
        self._adapter.increase_sweep_count(max(population_time, lane_time))

    def resume(self, positions: FloatArray, population_time: float, lane_time: float) -> None:
        """Treat draws that mixed far worse than warm-up predicted as further warm-up."""
        self._positions.append(_pool_chains(positions))
        self._extend(population_time, lane_time)
