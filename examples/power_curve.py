"""How many observations does it take to show that a slope steepens?

python examples/power_curve.py [REPLICATES]
"""

import sys

import numpy as np

import pymcp

MODEL = "y ~ 1 + x, ~ 0 + x"


def simulate_data(rng, sample_size, slope_change):
    design = pymcp.mcp(MODEL, {"x": np.linspace(0, 10, sample_size)}, sample=False)
    values = {"cp_1": 5, "Intercept_1": 0, "x_1": 0.2, "x_2": 0.2 + slope_change, "sigma_1": 1}
    return design.simulate(seed=rng, **values)


result = pymcp.study(
    {"joined lines": MODEL},
    simulate_data,
    n=int(sys.argv[1]) if len(sys.argv) > 1 else 200,
    grid={"sample_size": [25, 50, 100, 200], "slope_change": [0.3, 0.45, 0.6]},
    hypotheses="x_2 > x_1",
    iter=1000,
    seed=1,
)
print(result.hypotheses[["sample_size", "slope_change", "power", "power_lower", "power_upper"]])
result.plot().savefig("power_curve.png", dpi=150)
