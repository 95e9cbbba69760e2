"""How many admissions did a policy prevent? The data are simulated, with a rate ratio of 0.84."""

from pathlib import Path

import pandas as pd

import pymcp

data = pd.read_csv(Path(__file__).parent / "data" / "admissions.csv")
model = [
    'admissions ~ 1 + date + fourier(date, "1 year", 2) + offset(log(population))',
    '~ 1 + same(date + fourier(date, "1 year", 2)) + offset(log(population))',
]
fit = pymcp.mcp(model, data, family="poisson", seed=1)

print(fit.change_points(), end="\n\n")
ratio = fit.estimate_effect("cp_1", type="ratio", aggregate="total")
difference = fit.estimate_effect("cp_1", aggregate="total")
effects = pd.concat({"Rate ratio": ratio, "Admissions": difference}).droplevel(1)
print(effects.round(3))

fit.plot(without="cp_1", interval="fitted", lines=0).savefig("interrupted_series.png", dpi=150)
fit.plot_effect("cp_1", aggregate="cumulative").savefig("interrupted_series_effect.png", dpi=150)
