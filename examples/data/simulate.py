"""Write the simulated data sets trial.csv and admissions.csv to the current directory.

They are generated in NumPy, so that the analyses of them also check pymcp's model.
"""

import numpy as np
import pandas as pd


def simulate_trial(rng):
    """Scores fall by 0.8 a week from an onset at week 8 on placebo, and 13 on treatment."""
    subjects = pd.DataFrame({"subject": [f"S{index:02}" for index in range(1, 41)]})
    subjects["arm"] = np.repeat(["placebo", "treated"], 20)
    subjects["baseline"] = rng.normal(30, 2, 40)
    subjects["onset"] = rng.normal(np.repeat([8, 13], 20), 2.5)
    visits = subjects.merge(pd.DataFrame({"week": range(0, 25, 2)}), how="cross")
    expected = visits["baseline"] - 0.8 * np.maximum(visits["week"] - visits["onset"], 0)
    return visits[["subject", "arm", "week"]].assign(score=rng.normal(expected, 1.2).round(1))


def simulate_admissions(rng):
    """A rising seasonal rate is multiplied by 0.84 from January 2019 on."""
    dates = pd.date_range("2014-01-01", periods=96, freq="MS")
    years = (dates - dates[0]).days.to_numpy() / 365.25
    population = (400_000 * 1.012**years).round().astype(int)
    season = 0.1 * np.cos(2 * np.pi * years) + 0.03 * np.sin(4 * np.pi * years)
    rate = 0.002 * np.exp(0.02 * years + season) * np.where(dates.year >= 2019, 0.84, 1)
    admissions = rng.poisson(population * rate)
    return pd.DataFrame({"date": dates, "population": population, "admissions": admissions})


simulate_trial(np.random.default_rng(1)).to_csv("trial.csv", index=False)
simulate_admissions(np.random.default_rng(1)).to_csv("admissions.csv", index=False)
