"""Time `fit_many` on 240 series of 2,000 rows, each of two segments with slopes.

python benchmarks/batch.py [--backend loky] [--cores 1]
"""

import argparse
import time

import joblib
import numpy as np
import pandas as pd

import pymcp

MODEL, SERIES_COUNT, ROW_COUNT, TARGET_SECONDS = "y ~ 1 + x, ~ 1 + x", 240, 2000, 30


def simulate_series(rng):
    x, location = np.arange(ROW_COUNT), rng.uniform(0.2, 0.8) * ROW_COUNT
    mean = np.where(x < location, 0.001 * x, 0.001 * location + 1 - 0.002 * (x - location))
    return pd.DataFrame({"x": x, "y": rng.normal(mean), "location": location})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", choices=["threading", "loky"], default="threading")
    parser.add_argument("--cores", type=int)
    options = parser.parse_args()

    rng = np.random.default_rng(1)
    data = pd.concat([simulate_series(rng).assign(series=index) for index in range(SERIES_COUNT)])
    pymcp.mcp(MODEL, data[:ROW_COUNT], seed=1)  # the sampler compiles once per installation

    start, start_cpu = time.perf_counter(), time.process_time()
    with joblib.parallel_config(backend=options.backend):
        table = pymcp.fit_many(MODEL, data, by="series", seed=1, cores=options.cores)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu

    estimates = table.loc["cp_1"].set_index("series")
    is_covered = (
        data.groupby("series")["location"].first().between(estimates["lower"], estimates["upper"])
    )
    print(f"{SERIES_COUNT} series in {seconds:.1f} s (target {TARGET_SECONDS} s)")
    print(f"CPU time of this process: {cpu_seconds:.1f} s")
    print(f"{estimates['converged'].sum()} converged")
    print(f"{is_covered.mean():.0%} of intervals contain cp_1")
    return 0 if seconds < TARGET_SECONDS and len(estimates) == SERIES_COUNT else 1


if __name__ == "__main__":
    raise SystemExit(main())
