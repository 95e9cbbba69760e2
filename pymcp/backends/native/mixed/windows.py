"""Windows of warm-up draws, and what they show about the chains."""

from dataclasses import dataclass

import numpy as np

from pymcp.backends.native.adaptation.statistics import estimate_autocorrelation_time
from pymcp.typing import FloatArray

_MIN_MODE_DISTANCE, _MAX_LOG_MASS_DEFICIT = 5.0, 10.0  # in posterior SDs; in log units


@dataclass(frozen=True, eq=False)
class Window:
    """Draws by chain and iteration. Locations are further by change point and lane."""

    log_likelihoods: FloatArray
    log_priors: FloatArray
    positions: FloatArray
    locations: FloatArray
    approximate_locations: FloatArray


def estimate_times(positions: FloatArray, locations: FloatArray) -> tuple[float, float]:
    """Return the longest autocorrelation time in each array of draws by chain and iteration."""
    population_time, lane_time = (
        estimate_autocorrelation_time(values.reshape(*values.shape[:2], -1)) if values.size else 1.0
        for values in (positions, locations)
    )
    return population_time, lane_time


def estimate_log_masses(window: Window) -> FloatArray:
    """Return the log posterior plus the locations' approximate entropy, by chain and iteration.

    The likelihood alone would favor a mode in which the groups' locations overfit.
    """
    late = window.locations[:, 2 * window.locations.shape[1] // 3 :]
    variances = (late - late.mean(axis=3, keepdims=True)).var(axis=1)
    entropies = 0.5 * np.log(variances + 1e-12 * variances.max(initial=1e-200)).sum(axis=(1, 2))
    return window.log_likelihoods + window.log_priors + entropies[:, None]


def find_abandoned_modes(search: Window, final: Window) -> FloatArray:
    """Return the positions of the chains that ended the search in a mode that `final` lacks.

    A chain that leaves a minor mode seldom returns unless the proposals cover that mode.
    """
    late = slice(3 * search.positions.shape[1] // 4, None)  # earlier draws may still be converging
    positions, log_masses = search.positions[:, late], estimate_log_masses(search)[:, late]
    distances = np.abs(positions.mean(axis=1) - final.positions.mean(axis=(0, 1)))
    is_distant = np.any(distances > _MIN_MODE_DISTANCE * final.positions.std(axis=(0, 1)), axis=1)
    deficits = estimate_log_masses(final).mean() - log_masses.mean(axis=1)
    return positions[is_distant & (deficits < _MAX_LOG_MASS_DEFICIT)]
