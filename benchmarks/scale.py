"""Time large fits and start-up against their targets, each in a new process.

python benchmarks/scale.py [CASE ...]
python benchmarks/scale.py million groups_1000 --shrink 100    # a quick trial on less data

A large fit's time is that of the default `mcp()` call, diagnostics included, with kernels loaded.
Peak memory is the whole process's. ESS (bulk) and R-hat are the worst over all parameters.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pymcp

README = Path(__file__).resolve().parent.parent / "README.md"
DEMO = "y ~ 1, ~ 0 + x, ~ 1 + x"
CHANGES = {"cp_1": 30, "cp_2": 70}
MEAN = CHANGES | {"Intercept_1": 10, "x_2": 0.5, "Intercept_3": 20, "x_3": -0.2}
LOG_RATE = CHANGES | {"Intercept_1": 1, "x_2": 0.03, "Intercept_3": 1.5, "x_3": -0.02}
SIGMAS = {"sigma_Intercept_1": 1, "sigma_Intercept_2": 1.5, "sigma_Intercept_3": 0.5}
LAGS = {"sigma_1": 4, "ar1_1": 0.5, "ar1_2": 0.7, "ar1_3": 0.2}
GROUPS = {"cp_1": 50, "cp_1_id_sd": 10, "Intercept_1": 20, "Intercept_1_id_sd": 3, "x_2": 0.5}


def simulate_case(model, values, rows, family="gaussian", group_size=None):
    """The arguments of `mcp()`, with simulated data."""
    design = {"x": np.random.default_rng(1).uniform(0, 100, rows)}
    if group_size:
        design["id"] = np.arange(rows) // group_size
    arguments = {"model": model, "family": family, "par_x": "x"}
    data = pymcp.mcp(data=design, **arguments, sample=False).simulate(design, seed=1, **values)
    return arguments | {"data": data}


def simulate_twenty_steps(rows):
    """Steps of one to two residual SDs, up or down, unevenly spaced."""
    rng = np.random.default_rng(2)
    changes = np.linspace(0, 100, 22)[1:-1] + rng.uniform(-1.5, 1.5, 20)
    levels = np.cumsum(rng.choice([-1, 1], 21) * rng.uniform(1, 2, 21))
    values = {f"cp_{k}": change for k, change in enumerate(changes, start=1)}
    values |= {f"Intercept_{k}": level for k, level in enumerate(levels, start=1)}
    return simulate_case("y ~ 1" + ", ~ 1" * 20, values | {"sigma_1": 1}, rows)


million = partial(simulate_case, DEMO, MEAN | {"sigma_1": 4})
poisson = partial(simulate_case, DEMO, LOG_RATE, family="poisson")
sigma = partial(
    simulate_case, "y ~ 1 + sigma(1), ~ 0 + x + sigma(1), ~ 1 + x + sigma(1)", MEAN | SIGMAS
)
ar = partial(simulate_case, "y ~ 1 + ar(1), ~ 0 + x + ar(1), ~ 1 + x + ar(1)", MEAN | LAGS)
groups = partial(
    simulate_case,
    "y ~ 1 + (1|id), ~ cp((1|id)) + 0 + x + same((1|id))",
    GROUPS | {"sigma_1": 2},
    group_size=20,
)


@dataclass
class LargeFit:
    title: str
    simulate: Callable[[int], dict]
    rows: int
    seconds: float = 30
    megabytes: float | None = None
    ess: float | None = None
    rhat: float | None = None


FITS = {
    "million": LargeFit("The demo model", million, 10**6, seconds=3, megabytes=1000, ess=2000),
    "poisson": LargeFit("Poisson", poisson, 10**5, ess=1000),
    "sigma": LargeFit("`sigma(1)` per segment", sigma, 10**5, ess=1000),
    "ar": LargeFit("`ar(1)` per segment", ar, 10**5, ess=1000),
    "groups_250": LargeFit("Groups of 20", groups, 5_000, ess=400),
    "groups_1000": LargeFit("Groups of 20", groups, 20_000, ess=400),
    "steps": LargeFit("20 steps", simulate_twenty_steps, 5_000, rhat=1.01),
}
START_UPS = {
    "import": ("`import pymcp`, whole process", 1),
    "readme": ("The README's fit, whole process", 3),
}


def measure_in_process(name, rows):
    arguments = FITS[name].simulate(rows)
    pymcp.mcp(
        **FITS[name].simulate(400), iter=50, seed=1, diagnostics=False
    ).summary()  # loads the kernels
    start = time.perf_counter()
    fit = pymcp.mcp(**arguments, seed=1)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    table = pd.concat([fit.summary(), *([fit.ranef()] if fit._state.model.levels else [])])
    return {
        "seconds": seconds,
        "megabytes": peak / 1e6 * (1 if sys.platform == "darwin" else 1024),
        "ess": table["ess_bulk"].min(skipna=False),
        "rhat": table["rhat"].max(skipna=False),
    }


def run_python(*arguments, **environment):
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    if result.returncode:
        raise RuntimeError(result.stderr)
    return result, time.perf_counter() - start


def measure_large_fit(name, shrink):
    """The row's cells, and whether each target is met."""
    case = FITS[name]
    rows = case.rows // shrink
    result, _ = run_python(__file__, name, "--here", str(rows))
    seconds, megabytes, ess, rhat = json.loads(result.stdout).values()
    targets = {f"under {case.seconds} s": seconds < case.seconds}
    if case.megabytes:
        targets[f"under {case.megabytes:,} MB"] = megabytes < case.megabytes
    if case.ess:
        targets[f"ESS above {case.ess:,}"] = ess > case.ess
    if case.rhat:
        targets[f"R-hat under {case.rhat}"] = rhat < case.rhat
    figures = f"{seconds:.2f} | {megabytes:,.0f} | {ess:,.0f} | {rhat:.3f}"
    return f"{case.title}, {rows:,} rows | {figures}", targets


def read_readme_fit():
    """The README's first example, up to its fit."""
    return re.search(r"```python\n(.*?^fit = .*?)$", README.read_text(), re.S | re.M)[1]


def measure_start_up(name):
    title, limit = START_UPS[name]
    code = "import pymcp" if name == "import" else read_readme_fit()
    run_python("-c", code)  # fills the caches
    seconds = run_python("-c", code)[1]
    return f"{title} | {seconds:.2f} | | |", {f"under {limit} s": seconds < limit}


def main():
    names = [*FITS, *START_UPS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="CASE", default=names, help=", ".join(names))
    parser.add_argument("--shrink", type=int, default=1, help="divide the rows by this")
    parser.add_argument("--here", type=int, metavar="ROWS", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"no case {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    if options.here:
        print(json.dumps(measure_in_process(options.names[0], options.here), default=float))
        return 0

    print("| Case | Seconds | Peak MB | Smallest ESS | Largest R-hat | Target | Result |")
    print("|---|--:|--:|--:|--:|---|---|")
    all_met = True
    for name in options.names:
        cells, targets = (
            measure_large_fit(name, options.shrink) if name in FITS else measure_start_up(name)
        )
        missed = ", ".join(target for target, met in targets.items() if not met)
        result = f"missed: {missed}" if missed else "met"
        print(f"| {cells} | {', '.join(targets)} | {result} |", flush=True)
        all_met &= not missed
    return 0 if all_met else 1


if __name__ == "__main__":
    raise SystemExit(main())
