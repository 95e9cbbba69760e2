"""How often `select` reports the exact number of changes, beside PELT.

    python benchmarks/detection.py [NAME ...] [--replicates 30] [--seed 1]

It needs the ruptures package. The first five signals are those of Fryzlewicz (2014), Annals of
Statistics 42(6), Appendix B.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import ruptures
from scipy.signal import lfilter
from scipy.stats import median_abs_deviation

import pymcp


def make_ar_noise(coefficient=0.0, sd=1.0):
    def add_noise(rng, mean):
        return mean + lfilter([sd], [1, -coefficient], rng.normal(size=len(mean) + 100))[100:]

    return add_noise


def add_student_noise(rng, mean):
    return mean + rng.standard_t(3, len(mean))


def add_outliers(rng, mean):
    return rng.normal(mean, np.where(rng.random(len(mean)) < 0.02, 15, 1))


def add_changing_noise(rng, mean):
    return rng.normal(mean, np.where(np.arange(len(mean)) < 0.6 * len(mean), 0.5, 2))


def round_noise(rng, mean):
    return np.round(rng.normal(mean, 0.35))


def draw_poisson(rng, mean):
    return rng.poisson(mean)


def draw_overdispersed(rng, mean):
    return rng.poisson(rng.gamma(3, mean / 3))


def add_growth(rng, mean):
    """Return a series whose growth rate drifts smoothly."""
    rates = 0.01 + lfilter([0.002], [1, -0.9], rng.normal(size=len(mean)))
    return mean + np.exp(rates.cumsum())


@dataclass(frozen=True)
class Scenario:
    """`starts` holds the zero-based first row of each segment after the first."""

    row_count: int
    starts: Sequence[int]
    levels: Sequence[float]
    add_noise: Callable
    family: str = "gaussian"

    def simulate(self, rng):
        lengths = np.diff([0, *self.starts, self.row_count])
        return self.add_noise(rng, np.repeat(self.levels, lengths).astype(float))


SCENARIOS = {
    "blocks": Scenario(
        2048,
        [204, 266, 307, 471, 511, 819, 901, 1331, 1556, 1597, 1658],
        [0, 14.64, -3.66, 7.32, -7.32, 10.98, -4.39, 3.29, 19.03, 7.68, 15.37, 0],
        make_ar_noise(sd=10),
    ),
    "fms": Scenario(
        497,
        [138, 225, 242, 299, 308, 332],
        [-0.18, 0.08, 1.07, -0.53, 0.16, -0.69, -0.16],
        make_ar_noise(sd=0.3),
    ),
    "mix": Scenario(
        560,
        [10, 20, 40, 60, 90, 120, 160, 200, 250, 300, 360, 420, 490],
        [7, -7, 6, -6, 5, -5, 4, -4, 3, -3, 2, -2, 1, -1],
        make_ar_noise(sd=4),
    ),
    "teeth10": Scenario(140, range(10, 140, 10), [0, 1] * 7, make_ar_noise(sd=0.4)),
    "stairs10": Scenario(150, range(10, 150, 10), range(1, 16), make_ar_noise(sd=0.3)),
    "small_step": Scenario(200, [120], [0, 0.7], make_ar_noise()),
    "steps_ar": Scenario(400, [100, 220, 300], [0, 4, 0, -4], make_ar_noise(0.6)),
    "steps_student": Scenario(400, [100, 220, 300], [0, 2, 0, -2], add_student_noise),
    "null": Scenario(200, [], [0], make_ar_noise()),
    "null_ar_0.5": Scenario(200, [], [0], make_ar_noise(0.5)),
    "null_ar_0.9": Scenario(200, [], [0], make_ar_noise(0.9)),
    "null_student": Scenario(200, [], [0], add_student_noise),
    "steps_outliers": Scenario(300, [70, 190], [0, 2, 0.5], add_outliers),
    "null_outliers": Scenario(300, [], [0], add_outliers),
    "steps_variance": Scenario(300, [90, 240], [0, 1.5, 5], add_changing_noise),
    "steps_rounded": Scenario(300, [110, 160], [3, 4, 3.4], round_noise),
    "pulse": Scenario(3000, [1700, 1705], [0, 4, 0], make_ar_noise()),
    "null_growth": Scenario(200, [], [0], add_growth),
    "counts": Scenario(300, [80, 200], [2, 5, 3], draw_poisson, "poisson"),
    "counts_dispersed": Scenario(300, [80, 200], [5, 15, 7], draw_overdispersed, "poisson"),
    "null_dispersed": Scenario(300, [], [20], draw_overdispersed, "poisson"),
}


def count_with_pymcp(values, family):
    data = {"x": np.arange(len(values)), "y": values}
    options = {"par_x": "x", "family": family, "seed": 1, "cores": 1, "quiet": True}
    return len(pymcp.select("y ~ 1", "~ 1", data, **options).find_change_points())


def count_with_pelt(values):
    """Run PELT with the BIC penalty, on values scaled by a robust estimate of the noise SD."""
    steps = np.diff(values)
    noise_sd = (median_abs_deviation(steps, scale="normal") or steps.std()) / np.sqrt(2)
    detector = ruptures.KernelCPD("linear", min_size=2).fit(values / noise_sd)
    return len(detector.predict(pen=2 * np.log(len(values)))) - 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", choices=SCENARIOS, help="all by default")
    parser.add_argument("--replicates", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", pymcp.McpWarning)
    rng, rates = np.random.default_rng(options.seed), []
    count_with_pymcp(rng.normal(size=30), "gaussian")  # loads the compiled sampler
    for name in options.names or SCENARIOS:
        scenario = SCENARIOS[name]
        all_series = [scenario.simulate(rng) for _ in range(options.replicates)]
        start_time = time.process_time()
        counts = [count_with_pymcp(values, scenario.family) for values in all_series]
        seconds = (time.process_time() - start_time) / options.replicates
        pelt_counts = list(map(count_with_pelt, all_series))
        rates.append([c.count(len(scenario.starts)) / len(c) for c in (counts, pelt_counts)])
        print(f"{name:18} exact count {rates[-1][0]:.2f}, PELT {rates[-1][1]:.2f}, {seconds:.2f} s")
    print("mean {:.2f}, PELT {:.2f}".format(*map(statistics.fmean, zip(*rates, strict=True))))


if __name__ == "__main__":
    main()
