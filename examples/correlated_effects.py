"""Correlated group effects: each participant is measured under control and under treatment.

The estimates are compared with those that Stan gave in the tutorial that the data come from.
"""

from pathlib import Path

import pandas as pd

import pymcp

PUBLISHED = pd.DataFrame(
    {
        "groupctl_1": (-0.974, 0.058),
        "grouptrt_1": (0.943, 0.055),
        "groupctl_1_id_sd": (0.357, 0.078),
        "grouptrt_1_id_sd": (0.295, 0.082),
        "cor_1_id[groupctl,grouptrt]": (0.553, 0.261),
        "sigma_1": (0.633, 0.032),
    },
    index=["stan_mean", "stan_sd"],
).T

data = pd.read_csv(Path(__file__).parent / "data" / "correlated.csv")
prior = {
    "groupctl_1": "dnorm(0, 10)",
    "grouptrt_1": "dnorm(0, 10)",
    "groupctl_1_id_sd": "dexp(1)",
    "grouptrt_1_id_sd": "dexp(1)",
    "cor_1_id": "lkj(1)",
    "sigma_1": "dexp(1)",
}
fit = pymcp.mcp("y ~ 0 + group + (0 + group | id)", data, prior, sample="both", seed=1)

comparison = PUBLISHED.join(fit.summary()[["mean", "sd"]])
print(comparison.round(3))


def compute_treatment_effect(participant, **options):
    """Return the draws of one participant's difference between treatment and control."""
    rows = {"id": [participant] * 2, "group": ["ctl", "trt"]}
    control, treated = fit.fitted(rows, summary=False, **options).T
    return treated - control


draws = {f"participant {level}": compute_treatment_effect(level) for level in data["id"].unique()}
draws["on average"] = compute_treatment_effect(1, group_effects=False)
draws["a new participant"] = compute_treatment_effect(0, new_groups="sample", seed=1)
effects = pd.DataFrame(draws).agg(["mean", "std"]).T
print("\nThe effect of treatment", effects.round(2), sep="\n")

fit.plot(interval="predict", seed=1).savefig("correlated_effects.png")
fit.pp_check(prior=True, seed=1).savefig("correlated_effects_prior_check.png")
fit.pp_check(facet_by="group", seed=1).savefig("correlated_effects_posterior_check.png")
