"""How many groups does it take to estimate their mean change point to within a margin?

python examples/plan_groups.py [REPLICATES]
"""

import argparse

import numpy as np
import pandas as pd

import pymcp

MODEL = "y ~ 1, ~ cp((1|id)) + 0 + x"
TRUTH = {"cp_1": 50, "cp_1_id_sd": 10, "Intercept_1": 20, "x_2": 0.5, "sigma_1": 2}
GROUP_COUNTS, VISITS, MARGIN = (8, 12, 16, 20, 24, 32), np.linspace(0, 100, 12), 5


def simulate_groups(rng, group_count):
    design = pd.DataFrame([{"id": group, "x": x} for group in range(group_count) for x in VISITS])
    return pymcp.mcp(MODEL, design, sample=False).simulate(seed=rng, **TRUTH)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("replicates", type=int, nargs="?", default=200)
    # A replicate succeeds if at least 95% of its posterior lies within the margin of the truth.
    result = pymcp.study(
        {"joined": MODEL},
        simulate_groups,
        parser.parse_args().replicates,
        grid={"group_count": GROUP_COUNTS},
        hypotheses=f"abs(cp_1 - {TRUTH['cp_1']}) < {MARGIN}",
        threshold=0.95,
        seed=1,
    )
    performance = result.table.loc["cp_1"].set_index("group_count")[["rmse", "coverage"]]
    print(result.hypotheses.set_index("group_count")[["power"]].join(performance).round(3))
    result.plot().savefig("plan_groups.png")
