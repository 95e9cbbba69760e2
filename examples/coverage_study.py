"""Does the 95% interval for a treatment's delay of a change point cover the true delay?

Each trial has 30 subjects with 10 visits, and each subject has their own change point.

python examples/coverage_study.py [REPLICATES]
"""

import argparse

import pandas as pd

import pymcp

MODEL = "y ~ 1, ~ cp(1 + arm + (1|id)) + 0 + week"
TRUTH = {"cp_1": 4, "cp_1_id_sd": 1, "Intercept_1": 10, "week_2": -1, "sigma_1": 1}

visits = pd.DataFrame(
    {"id": subject, "arm": "AB"[subject % 2], "week": week}
    for subject in range(30)
    for week in range(10)
)
design = pymcp.mcp(MODEL, visits, sample=False)


def simulate_trial(rng, delay):
    return design.simulate(seed=rng, cp_1_armB=delay, **TRUTH)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("replicates", type=int, nargs="?", default=200)
    replicate_count = parser.parse_args().replicates
    result = pymcp.study(
        {"trial": MODEL}, simulate_trial, replicate_count, grid={"delay": [0, 1.5]}, seed=1
    )
    columns = ["bias", "rmse", "sd", "coverage", "coverage_lower", "coverage_upper", "power"]
    table = result.table.loc["cp_1_armB"].set_index("delay")
    print(table[[*columns, "not_converged"]].round(3).to_string())
    result.plot("cp_1_armB").savefig("coverage_study.png")
