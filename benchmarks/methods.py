"""Time the methods of a fit, in CPU milliseconds on one core.

python benchmarks/methods.py                          # every method; fails past a limit
python benchmarks/methods.py --features               # predictions for each model feature
python benchmarks/methods.py --features demo --rows 30000
"""

import argparse
import io
import itertools
import resource
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pymcp

TABLE_LIMIT_SECONDS, PLOT_LIMIT_SECONDS, MEMORY_LIMIT_BYTES = 0.2, 1.0, 2e9
ROWS_PER_GROUP = 20
KNEE = "y ~ 1, ~ 0 + x"
LOG_VALUES = {"cp_1": 30, "Intercept_1": 1, "x_2": 0.02}
VALUES = {"cp_1": 30, "Intercept_1": 10, "x_2": 0.5, "sigma_1": 3}
# By feature: the formulas, the family and the true values.
MODELS = {
    "demo": (
        "y ~ 1, ~ 0 + x, ~ 1 + x",
        "gaussian",
        VALUES | {"cp_2": 70, "Intercept_3": 18, "x_3": -0.3},
    ),
    "groups": (
        "y ~ 1 + (1|id), ~ cp((1|id)) + 0 + x + same((1|id))",
        "gaussian",
        VALUES | {"cp_1_id_sd": 5, "Intercept_1_id_sd": 3},
    ),
    "ar": ("y ~ 1 + ar(1), ~ 0 + x + ar(1, 0)", "gaussian", VALUES | {"ar1_1": 0.5}),
    "covariate": ("y ~ 1, ~ cp(1 + z) + 0 + x", "gaussian", VALUES | {"cp_1_z": 5}),
    "transition": (
        'y ~ 1, ~ cp(1, transition = "logistic") + 0 + x',
        "gaussian",
        VALUES | {"cp_1_width": 20},
    ),
    "responses": (
        "cbind(a, b) ~ 1, ~ 0 + x",
        "gaussian",
        {"cp_1": 30} | {f"{y}_{k}": v for y in "ab" for k, v in VALUES.items() if k != "cp_1"},
    ),
    "censored": ("y | cens(c) + se(n) ~ 1, ~ 0 + x", "gaussian", VALUES | {"sigma_1": 10}),
    "student": (KNEE, "student", VALUES | {"nu_1": 5}),
    "poisson": (KNEE, "poisson", LOG_VALUES),
    "negbinomial": (KNEE, "negbinomial", LOG_VALUES | {"shape_1": 5}),
    "binomial": ("y | trials(n) ~ 1, ~ 0 + x", "binomial", LOG_VALUES),
    "lognormal": (KNEE, "lognormal", LOG_VALUES | {"sigma_1": 0.3}),
    "gamma": (KNEE, "gamma", LOG_VALUES | {"shape_1": 5}),
    "beta": (KNEE, "beta", LOG_VALUES | {"shape_1": 20}),
}


def fit_simulated_data(name, row_count, iteration_count=2500):
    model, family, values = MODELS[name]
    rng = np.random.default_rng(1)
    design = pd.DataFrame({"x": rng.uniform(0, 100, row_count), "z": rng.normal(size=row_count)})
    design = design.assign(id=np.arange(row_count) // ROWS_PER_GROUP, n=10, c="none")
    options = {"family": family, "par_x": "x"}
    data = pymcp.mcp(model, design, sample=False, **options).simulate(seed=1, **values)
    if name == "censored":
        data = data.assign(c=np.where(data["y"] < 0, "left", "none"), y=data["y"].clip(0))
    return pymcp.mcp(model, data, iter=iteration_count, cores=1, seed=1, quiet=True, **options)


def build_tasks(fit, path):
    """Return each method's call and its time limit at the usual size, by name."""
    model, _, values = MODELS["demo"]
    data, space_counts = fit.data, itertools.count(1)
    iteration_count = fit.draws()[".iteration"].nunique()
    tables = {
        # Spaces make each text new to the parser's cache.
        "parse and compile": lambda: pymcp.mcp(
            model.replace("~", "~" + " " * next(space_counts)), data, sample=False
        ),
        "simulate": lambda: fit.simulate(**values),
        "prior sampling": lambda: pymcp.mcp(model, data, sample="prior", iter=iteration_count),
        "print": lambda: repr(fit),
        "hypothesis >": lambda: fit.hypothesis("cp_1 > 30"),
        "hypothesis =": lambda: fit.hypothesis("x_2 = -x_3"),
        "estimate_effect": lambda: fit.estimate_effect("cp_1"),
        "compare": lambda: pymcp.compare({"a": fit, "b": fit}),
        "save": lambda: fit.save(path),
        "load": lambda: pymcp.load(path),
    }
    methods = """summary fixef vcov ranef coef pars prior_summary draws to_idata change_points
        segments interpolate_newdata fitted predict residuals log_lik loo waic"""
    tables |= {name: getattr(fit, name) for name in methods.split()}
    plots = {
        "plot": fit.plot,
        "plot with bands": lambda: fit.plot(interval="predict"),
        "plot_dpar": lambda: fit.plot_dpar("sigma"),
        "plot_pars": fit.plot_pars,
        "pp_check": fit.pp_check,
    }
    return {name: (task, TABLE_LIMIT_SECONDS) for name, task in tables.items()} | {
        name: (partial(render_plot, plot), PLOT_LIMIT_SECONDS) for name, plot in plots.items()
    }


def render_plot(plot):
    from matplotlib import pyplot

    figure = plot()
    figure.savefig(io.BytesIO(), format="png")
    pyplot.close(figure)


def measure_cpu_seconds(task, repeat_count):
    """Return the minimum over `repeat_count` calls, which excludes first imports."""

    def measure_once():
        start_time = time.process_time()
        task()
        return time.process_time() - start_time

    return min(measure_once() for _ in range(repeat_count))


def time_all_methods():
    sizes = {"usual": (100, 2500), "10x rows": (1000, 2500), "10x draws": (100, 25_000)}
    print(f"{'CPU milliseconds':22}" + "".join(f"{name:>11}" for name in sizes))
    passed = True
    with tempfile.TemporaryDirectory() as directory:
        fits = [fit_simulated_data("demo", *size) for size in sizes.values()]
        columns = [build_tasks(fit, Path(directory, f"{i}.nc")) for i, fit in enumerate(fits)]
        for name, (_, limit) in columns[0].items():
            times = [measure_cpu_seconds(column[name][0], 3) for column in columns]
            line = f"{name:22}" + "".join(f"{1000 * seconds:11.1f}" for seconds in times)
            print(line + f"  over {limit} s" * (times[0] > limit), flush=True)
            passed &= times[0] <= limit
    return passed


def build_prediction_tasks(fit):
    return {
        name: getattr(fit, name) for name in ("fitted", "predict", "residuals", "loo", "waic")
    } | {
        "without": partial(fit.fitted, without="cp_1"),
        "effect": partial(fit.estimate_effect, "cp_1"),
        "cumulative": partial(fit.estimate_effect, "cp_1", aggregate="cumulative"),
        "total": partial(fit.estimate_effect, "cp_1", type="ratio", aggregate="total"),
    }


def time_features(names, row_counts):
    warmup_tasks = build_prediction_tasks(fit_simulated_data("demo", 200))
    for task in warmup_tasks.values():
        task()
    print(f"{'10,000 draws':12}{'rows':>8}" + "".join(f"{name:>11}" for name in warmup_tasks))
    for name, row_count in itertools.product(names, row_counts):
        tasks = build_prediction_tasks(fit_simulated_data(name, row_count))
        times = [measure_cpu_seconds(task, 1) for task in tasks.values()]
        columns = "".join(f"{1000 * seconds:11.0f}" for seconds in times)
        print(f"{name:12}{row_count:8}{columns}", flush=True)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB
    print(f"peak memory {peak_bytes / 1e9:.2f} GB")
    return peak_bytes <= MEMORY_LIMIT_BYTES


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--features", nargs="*", choices=MODELS, help="all if none is named")
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 2000], help="with --features")
    options = parser.parse_args()
    warnings.simplefilter("ignore", pymcp.McpWarning)
    if options.features is None:
        sys.exit(not time_all_methods())
    sys.exit(not time_features(options.features or MODELS, options.rows))
