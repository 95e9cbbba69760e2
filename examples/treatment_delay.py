"""Does treatment delay the onset of a decline? The data are simulated, with a delay of 5 weeks."""

from pathlib import Path

import pandas as pd

import pymcp

data = pd.read_csv(Path(__file__).parent / "data" / "trial.csv")
model = [
    "score ~ 1 + (1|subject)",
    "~ cp(1 + arm + (1|subject)) + 0 + week + same((1|subject))",
]
fit = pymcp.mcp(model, data, seed=1)

print(fit.format_summary().to_string(), end="\n\n")
print(fit.change_points().round(1), end="\n\n")
print(fit.hypothesis("cp_1_armtreated > 0").round(3).to_string())

fit.plot(interval="fitted", lines=0, geom_data="line").savefig("treatment_delay.png", dpi=150)
fit.plot_group_effects("cp_1", color_by="arm").savefig("treatment_delay_subjects.png", dpi=150)
