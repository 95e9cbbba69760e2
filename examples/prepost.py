"""A pre-post trial that admits only high scorers, so that scores vary less before than after.

The estimates are compared with those that glmmTMB gave in the study that the data come from.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import pymcp

PUBLISHED = pd.DataFrame(
    {
        "Intercept_1": (24.862, 0.312),
        "time_1": (-3.029, 0.628),
        "time.tx_1": (-5.239, 0.850),
        "Intercept_1_id_sd": (2.575, np.nan),
        "sigma_Intercept_1": (1.024, 0.120),
        "sigma_time_1": (0.547, 0.139),
    },
    index=["glmmTMB_estimate", "glmmTMB_se"],
).T

data = pd.read_csv(Path(__file__).parent / "data" / "prepost.csv")
fit = pymcp.mcp("y ~ 1 + time + tx:time + (1 | id) + sigma(1 + time)", data, seed=1)

comparison = PUBLISHED.join(fit.summary()[["mean", "sd"]])
print(comparison.round(3))
fit.plot(color_by="tx", interval="predict", seed=1).savefig("prepost.png")
