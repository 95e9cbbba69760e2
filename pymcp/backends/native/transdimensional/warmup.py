"""Warm-up: search for changes from independent noise, then leave decisively inferior modes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from pymcp.backends.native.transdimensional.chain import ChainRunner
from pymcp.backends.native.transdimensional.kernels.types import MAX_LAG, Schedule
from pymcp.typing import FloatArray

_SEARCH_FRACTION, _RESTART_FRACTION, _MASS_FRACTION, _PROBE_FRACTION = 0.4, 0.3, 0.15, 0.5
_MIN_PROBED_CORRELATION = 0.5
_MAX_CORRELATION = 1 - 1e-9
_DECISIVE_LOG_MASS, _LOG_MASS_ERROR_PER_CHANGE = 10.0, 0.5

type RunSchedules = Callable[[Sequence[tuple[ChainRunner, Schedule]]], None]


def estimate_partial_autocorrelations(values: FloatArray) -> tuple[FloatArray, float]:
    """Return Burg's estimates for `MAX_LAG` lags, and the SD of the innovations."""
    forward, backward, correlations = values, values, np.zeros(MAX_LAG)
    for lag in range(min(MAX_LAG, len(values) - 2)):
        forward, backward = forward[1:], backward[:-1]
        correlation = 2 * forward @ backward / (forward @ forward + backward @ backward)
        correlations[lag] = r = np.clip(correlation, -_MAX_CORRELATION, _MAX_CORRELATION)
        forward, backward = forward - r * backward, backward - r * forward
    return correlations, math.sqrt(np.mean(forward**2))


def warm_up(
    chains: Sequence[ChainRunner],
    create_probe: Callable[[], ChainRunner] | None,
    targets: FloatArray,
    schedule: Schedule,
    run_schedules: RunSchedules,
) -> None:
    """Run `schedule`. A probe is a further chain that starts from autocorrelation alone."""

    def scale_count(fraction: float) -> int:
        return math.ceil(fraction * schedule.sweep_count)

    if schedule.sweep_count == 0:
        return
    plain = schedule._replace(mass_count=scale_count(_MASS_FRACTION))
    searching = plain._replace(
        search_count=scale_count(_SEARCH_FRACTION),
        max_search_segment_count=4 * math.isqrt(targets.shape[1]),
    )
    tasks = [(chain, searching) for chain in chains]
    if create_probe is not None:
        lags, sigmas = zip(*map(estimate_partial_autocorrelations, targets), strict=True)
        if max(lag[0] for lag in lags) > _MIN_PROBED_CORRELATION:
            probe = create_probe()
            probe.set_noise(np.array(lags), np.array(sigmas))
            tasks.append((probe, plain._replace(sweep_count=scale_count(_PROBE_FRACTION))))
    run_schedules(tasks)

    best = max((chain for chain, _ in tasks), key=lambda chain: chain.log_mass)
    inferior = [chain for chain in chains if _is_decisively_inferior(chain, best)]
    for chain in inferior:
        chain.copy_state(best)
    restart = schedule._replace(sweep_count=scale_count(_RESTART_FRACTION))
    run_schedules([(chain, restart) for chain in inferior])


def _is_decisively_inferior(chain: ChainRunner, best: ChainRunner) -> bool:
    error = _LOG_MASS_ERROR_PER_CHANGE * abs(chain.change_point_count - best.change_point_count)
    return best.log_mass - chain.log_mass > _DECISIVE_LOG_MASS + error
