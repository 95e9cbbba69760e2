"""Time `select` beside Rbeast and on long series, and check the calibration of its changes.

    python benchmarks/selection.py [speed] [scale] [calibration] [--series 9] [--replicates 300]

`speed` needs the Rbeast package. Times are CPU seconds of the whole call, on one core.
"""

import argparse
import contextlib
import io
import resource
import statistics
import time
import warnings
from functools import partial

import numpy as np

import pymcp

MAX_RBEAST_RATIO = 0.5
FORMULAS = {"steps": ("y ~ 1", "~ 1"), "lines": ("y ~ 1 + x", "~ 1 + x")}


def find_changes(y, formulas=FORMULAS["steps"], **options):
    data = {"x": np.arange(len(y)), "y": y}
    selection = pymcp.select(*formulas, data, par_x="x", seed=1, cores=1, quiet=True, **options)
    return selection.find_change_points()


def measure_seconds(function, *arguments):
    start_time = time.process_time()
    function(*arguments)
    return time.process_time() - start_time


def simulate_steps(rng, row_count, change_count):
    """Return unit noise around steps of 1.5 to 3, and the first rows of the later segments."""
    length = row_count / (change_count + 1)
    starts = (length * (np.arange(change_count) + rng.uniform(0.6, 1.4, change_count))).astype(int)
    jumps = np.zeros(row_count)
    jumps[starts] = rng.choice([-1, 1], change_count) * rng.uniform(1.5, 3, change_count)
    return rng.normal(jumps.cumsum()), starts


def compare_speed(options):
    import Rbeast

    def run_rbeast(y):
        with contextlib.redirect_stderr(io.StringIO()):
            Rbeast.beast(y, season="none", quiet=True)

    rng, is_fast = np.random.default_rng(1), True
    functions = {name: partial(find_changes, formulas=pair) for name, pair in FORMULAS.items()}
    for row_count in (200, 2000):
        all_series = [simulate_steps(rng, row_count, 3)[0] for _ in range(options.series)]
        times = [
            [measure_seconds(f, y) for f in (run_rbeast, *functions.values())] for y in all_series
        ]
        rbeast, *own = map(statistics.median, zip(*times, strict=True))
        cells = (f"{n} {s:.3f} s ({s / rbeast:.2f})" for n, s in zip(functions, own, strict=True))
        print(f"{row_count:7,} rows: Rbeast {rbeast:.3f} s, {', '.join(cells)}")
        is_fast &= max(own) <= MAX_RBEAST_RATIO * rbeast
    return is_fast


def measure_scaling(_):
    rng, is_complete = np.random.default_rng(1), True
    for row_count in (10_000, 100_000):
        y, starts = simulate_steps(rng, row_count, row_count // 1000)
        start_time = time.process_time()
        medians = find_changes(y)["median"].to_numpy()
        seconds = time.process_time() - start_time
        found_count = sum(np.abs(medians - start).min() < 20 for start in starts)
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{row_count:7,} rows: {seconds:.1f} s, peak {megabytes:.0f} MB, {len(medians)} "
            f"changes reported, {found_count} of {len(starts)} found"
        )
        is_complete &= found_count == len(starts) == len(medians)
    return is_complete


def draw_from_prior(rng, row_count):
    """Return steps with the count, locations and levels of the prior, and their locations."""
    count = 0 if rng.random() < 0.5 else min(int(1 / (1 - rng.random())), 1000)
    locations = np.sort(rng.uniform(0, row_count - 1, count))
    levels = rng.normal(0, 2.5, count + 1)
    return rng.normal(levels[np.searchsorted(locations, np.arange(row_count), "right")]), locations


def check_calibration(options):
    """Compare the stated probabilities of changes with how often their intervals hold one."""
    is_calibrated = True
    for noise in ("auto", "stated"):
        rng, probabilities, outcomes = np.random.default_rng(1), [], []
        for _ in range(options.replicates):
            y, locations = draw_from_prior(rng, 100)
            data = {"x": np.arange(len(y)), "y": y}
            arguments = {"noise": noise, "iter": 400, "seed": rng, "cores": 1, "quiet": True}
            selection = pymcp.select("y ~ 1", "~ 1", data, par_x="x", **arguments)
            for change in selection.find_change_points(0.5).itertuples():
                probabilities.append(change.prob)
                outcomes.append(((change.lower <= locations) & (locations <= change.upper)).any())
        probabilities, outcomes = np.array(probabilities), np.array(outcomes)
        for lower, upper in ((0.5, 0.8), (0.8, 0.95), (0.95, 1.01)):
            rows = (lower <= probabilities) & (probabilities < upper)
            stated, observed = probabilities[rows].mean(), outcomes[rows].mean()
            print(f"{noise:6} prob {stated:.2f}: real in {observed:.2f} of {rows.sum()} changes")
            is_calibrated &= abs(observed - stated) < 0.05 + 1 / np.sqrt(rows.sum())
    return is_calibrated


BENCHMARKS = {"speed": compare_speed, "scale": measure_scaling, "calibration": check_calibration}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", choices=BENCHMARKS, help="all by default")
    parser.add_argument("--series", type=int, default=9, help="to time at each length")
    parser.add_argument("--replicates", type=int, default=300, help="of the calibration")
    options = parser.parse_args()
    warnings.simplefilter("ignore", pymcp.McpWarning)
    find_changes(np.random.default_rng(0).normal(size=30))  # loads the compiled sampler
    results = [BENCHMARKS[name](options) for name in options.names or BENCHMARKS]
    return int(not all(results))


if __name__ == "__main__":
    raise SystemExit(main())
