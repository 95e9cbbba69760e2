"""Write the data of the ten cases in benchmarks/fresh/. It does not use pymcp.

python benchmarks/fresh_data.py
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

OUTPUT_DIRECTORY = Path(__file__).resolve().parent / "fresh"


def build_panel(groups, times):
    """Each group at each time: the rows' group numbers, labels and x."""
    group = np.repeat(np.arange(groups), len(times))
    return group, [f"g{number:02}" for number in group], np.tile(times, groups)


def simulate_student_covariate(rng):
    x, z = np.sort(rng.uniform(0, 60, 250)), rng.normal(5, 2, 250)
    mean = np.where(x < 38, 3 + 0.2 * x, 7) + 0.8 * z
    return {"x": x, "z": z, "y": mean + 1.5 * rng.standard_t(3, 250)}


def simulate_binomial_groups(rng):
    group, label, x = build_panel(15, np.arange(24))
    trials = rng.integers(8, 30, len(x))
    logit = rng.normal(-1, 0.6, 15)[group] + 0.12 * np.maximum(x - 10, 0)
    return {"x": x, "id": label, "n": trials, "y": rng.binomial(trials, expit(logit))}


def simulate_poisson_group_cp(rng):
    group, label, x = build_panel(12, np.arange(1, 41))
    change = rng.normal(22, 4, 12)[group]
    return {"x": x, "id": label, "y": rng.poisson(np.where(x < change, 7, 3))}


def simulate_negbinomial_jump(rng):
    x = np.arange(1, 221)
    mean = np.exp(np.where(x < 140, 1.5 + 0.01 * x, 2))
    return {"x": x, "y": rng.negative_binomial(6, 6 / (6 + mean))}


def simulate_weighted_quadratic(rng):
    x = np.sort(rng.uniform(0, 20, 450))
    weights = rng.permutation(np.repeat([0.5, 1, 1.5], 150))  # the peer needs them to average 1
    capped = np.minimum(x, 13)
    mean = 4 - 0.9 * capped + 0.11 * capped**2
    return {"x": x, "w": weights, "y": rng.normal(mean, 1.5 / np.sqrt(weights))}


def simulate_factor_interaction(rng):
    unit, _, x = build_panel(60, np.arange(25))
    dose, site = unit % 3, unit % 2
    cells = np.array([[10, 11], [11.5, 13.5], [12, 16]])
    mean = cells[dose, site] + np.array([0.3, 0.5, 0.8])[dose] * np.maximum(x - 14.5, 0)
    labels = {"dose": np.array(list("ABC"))[dose], "site": np.array(list("PQ"))[site]}
    return {"x": x, **labels, "y": rng.normal(mean, 3)}


def simulate_sigma_ar(rng):
    x = np.arange(1, 321)
    noise = lfilter([1], [1, -0.6], rng.normal(0, np.where(x < 190, 1, 2)))
    return {"x": x, "y": np.where(x < 190, 5, 7) + noise}


def simulate_ma_missing(rng):
    x = np.arange(1, 131)
    y = 2 + 0.15 * np.minimum(x, 75) + lfilter([1, 0.5], [1], rng.normal(0, 1.5, 130))
    y[rng.choice(np.arange(1, 129), 8, replace=False)] = np.nan
    return {"x": x, "y": y}


def simulate_correlated_slopes(rng):
    group, label, x = build_panel(24, np.arange(20))
    z, (first, second) = rng.normal(size=len(x)), rng.normal(size=(2, 24))
    level, slope = 12 + 2 * first, 1.5 + 0.8 * (0.6 * first + 0.8 * second)
    mean = level[group] + slope[group] * z - 0.5 * np.maximum(x - 8, 0)
    return {"x": x, "z": z, "id": label, "y": rng.normal(mean, 1.5)}


def simulate_truncated_priors(rng):
    x = np.arange(1, 101)
    mean = np.where(x < 35, 2 + 0.1 * x, 9 - 0.15 * np.maximum(x - 68, 0))
    return {"x": x, "y": rng.normal(mean, 1.2)}


CASES = (
    simulate_student_covariate,
    simulate_binomial_groups,
    simulate_poisson_group_cp,
    simulate_negbinomial_jump,
    simulate_weighted_quadratic,
    simulate_factor_interaction,
    simulate_sigma_ar,
    simulate_ma_missing,
    simulate_correlated_slopes,
    simulate_truncated_priors,
)


def main():
    for seed, case in enumerate(CASES, start=1):
        data = pd.DataFrame(case(np.random.default_rng(seed)))
        data.round(4).to_csv(
            OUTPUT_DIRECTORY / case.__name__.removeprefix("simulate_") / "data.csv", index=False
        )


if __name__ == "__main__":
    main()
