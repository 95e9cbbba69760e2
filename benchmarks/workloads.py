"""Time whole `mcp()` calls on simulated studies with groups or large factors, on one core.

    python benchmarks/workloads.py [NAME ...]
    python benchmarks/workloads.py --scaling    # ten times the groups, and ten times the rows

The rate is the smallest population-level bulk ESS per CPU second. Only the public interface is
used, so the script also times another installed version.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import pymcp

HINGE = "~ cp((1|id)) + 0 + x"
MAX_SCALING_RATIO = 15  # of the CPU time at ten times the size


class Panel:
    """Groups by visits, with x from 0 to 100."""

    def __init__(self, group_count: int, visit_count: int) -> None:
        self.rng = np.random.default_rng(1)
        jitter = self.rng.random((group_count, visit_count))
        self.x = 100 * (np.arange(visit_count) + jitter) / visit_count

    def draw_effects(self, mean: float, sd: float) -> np.ndarray:
        return self.rng.normal(mean, sd, (len(self.x), 1))

    def draw_ramps(self, mean: float, sd: float) -> np.ndarray:
        return np.maximum(self.x - self.draw_effects(mean, sd), 0)

    def draw_noise(self, autocorrelation: float = 0.0) -> np.ndarray:
        return lfilter([1], [1, -autocorrelation], self.rng.normal(size=self.x.shape))


@dataclass(frozen=True)
class Workload:
    model: str
    group_count: int
    visit_count: int
    simulate: Callable[[Panel], np.ndarray]


WORKLOADS = {
    "weak_change_points": Workload(
        f"y ~ 1 + x + (1|id), {HINGE} + same((1|id))",
        80,
        17,
        lambda p: p.draw_effects(0, 0.7) - 0.16 * (p.x - p.draw_ramps(12, 3)) + p.draw_noise(),
    ),
    "two_change_points_few_rows": Workload(
        f"y ~ 1, {HINGE}, ~ cp((1|id)) + 0",
        30,
        7,
        lambda p: 0.25 * (p.draw_ramps(30, 7) - p.draw_ramps(68, 7)) + p.draw_noise(),
    ),
    "two_jumps": Workload(
        "y ~ 1, ~ cp((1|id)) + 1, ~ cp((1|id)) + 1",
        30,
        20,
        lambda p: 3 * (p.draw_ramps(30, 6) > 0) - 2 * (p.draw_ramps(68, 6) > 0) + p.draw_noise(),
    ),
    "correlated_slopes": Workload(
        f"y ~ 1 + x + (1 + x|id), {HINGE} + same((1 + x|id))",
        12,
        15,
        lambda p: (
            p.draw_effects(0, 1) * (1 + 0.015 * p.x)
            + p.draw_effects(0.05, 0.015) * p.x
            + 0.2 * p.draw_ramps(50, 8)
            + p.draw_noise()
        ),
    ),
    "ar_panel": Workload(
        f"y ~ 1 + (1|id) + ar(1, series = id), {HINGE} + same((1|id)) + ar(1, same(1))",
        60,
        30,
        lambda p: p.draw_effects(0, 2) + 0.18 * p.draw_ramps(50, 10) + p.draw_noise(0.5),
    ),
    "large_factor": Workload(
        "y ~ 1 + id, ~ 0 + x + same(id)",
        190,  # ten times as many stay below the limit on coefficients
        20,
        lambda p: p.draw_effects(2, 0.8) + 0.04 * p.draw_ramps(60, 0) + p.draw_noise(),
    ),
}


def time_fit(
    workload: Workload, group_factor: int = 1, row_factor: int = 1
) -> tuple[float, pymcp.Fit]:
    panel = Panel(workload.group_count * group_factor, workload.visit_count * row_factor)
    groups = pd.Categorical(np.indices(panel.x.shape)[0].ravel())
    data = {"x": panel.x.ravel(), "y": workload.simulate(panel).ravel(), "id": groups}
    start_time = time.process_time()
    fit = pymcp.mcp(workload.model, data, par_x="x", seed=1, cores=1, quiet=True)
    return time.process_time() - start_time, fit


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", choices=WORKLOADS, help="all by default")
    parser.add_argument("--scaling", action="store_true", help="also time ten times the data")
    options = parser.parse_args()
    warnings.simplefilter("ignore", pymcp.McpWarning)
    pymcp.example("group_cp").fit(seed=1, quiet=True)  # loads the compiled sampler
    headers = ["Workload", "CPU seconds", "ESS per second", "Converged"]
    headers += ["Time ratio, 10x groups", "Time ratio, 10x rows"] * options.scaling
    print(f"| {' | '.join(headers)} |\n|{'---|' * len(headers)}")
    has_failed = False
    for name in options.names or WORKLOADS:
        seconds, fit = time_fit(WORKLOADS[name])
        factors = [(10, 1), (1, 10)] * options.scaling
        larger = [time_fit(WORKLOADS[name], *pair) for pair in factors]
        ratios = [larger_seconds / seconds for larger_seconds, _ in larger]
        is_converged = fit.converged and all(larger_fit.converged for _, larger_fit in larger)
        has_failed |= not is_converged or any(ratio > MAX_SCALING_RATIO for ratio in ratios)
        rate = fit.summary()["ess_bulk"].min() / seconds
        cells = [f"`{name}`", f"{seconds:.2f}", f"{rate:,.0f}", str(is_converged)]
        print(f"| {' | '.join(cells + [f'{ratio:.1f}' for ratio in ratios])} |", flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
