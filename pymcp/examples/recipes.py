"""The model, design and true parameter values of each simulated example."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymcp.fitting import mcp
from pymcp.typing import FamilyName

type DesignGenerator = Callable[[np.random.Generator], dict[str, Any]]


@dataclass(frozen=True)
class Recipe:
    description: str
    model: tuple[str, ...]
    generate_design: DesignGenerator
    truth: Mapping[str, Any]
    family: FamilyName = "gaussian"
    missing_count: int = 0

    def simulate_data(self) -> pd.DataFrame:
        rng = np.random.default_rng(1)
        design = self.generate_design(rng)
        unfitted = mcp(self.model, design, family=self.family, par_x="x", sample=False)
        data = unfitted.simulate(seed=rng, **self.truth)
        if self.missing_count:
            data.loc[rng.choice(data.index, self.missing_count, replace=False), "y"] = np.nan
        return data


def _create_regular_design(row_count: int) -> DesignGenerator:
    return lambda _: {"x": np.arange(1.0, row_count + 1)}


def _draw_uniform_design(rng: np.random.Generator) -> dict[str, Any]:
    return {"x": np.sort(rng.uniform(0, 100, 100))}


def _draw_trials_design(rng: np.random.Generator) -> dict[str, Any]:
    return {"x": np.arange(1.0, 121), "n": rng.integers(10, 30, 120)}


def _draw_covariate_design(rng: np.random.Generator) -> dict[str, Any]:
    return {
        "x": np.linspace(0, 100, 180),
        "state": np.tile(["A", "B", "C"], 60),
        "z": rng.normal(0, 1, 180),
    }


def _draw_group_design(rng: np.random.Generator) -> dict[str, Any]:
    return {"x": rng.uniform(0, 100, 180), "id": np.repeat(list("ABCDEF"), 30)}


RECIPES = {
    "demo": Recipe(
        "A plateau, a joined slope, then a jump to a new line.",
        ("y ~ 1", "~ 0 + x", "~ 1 + x"),
        _draw_uniform_design,
        {
            "cp_1": 30,
            "cp_2": 70,
            "Intercept_1": 10,
            "x_2": 0.5,
            "Intercept_3": 18,
            "x_3": -0.3,
            "sigma_1": 3,
        },
    ),
    "intercepts": Recipe(
        "Three plateaus.",
        ("y ~ 1", "~ 1", "~ 1"),
        _draw_uniform_design,
        {
            "cp_1": 35,
            "cp_2": 65,
            "Intercept_1": 5,
            "Intercept_2": 9,
            "Intercept_3": 6,
            "sigma_1": 1.5,
        },
    ),
    "quadratic": Recipe(
        "A plateau, then a joined parabola.",
        ("y ~ 1", "~ 0 + x + I(x^2)"),
        _draw_uniform_design,
        {"cp_1": 25, "Intercept_1": 10, "x_2": -0.4, "xE2_2": 0.012, "sigma_1": 2.5},
    ),
    "sigma": Recipe(
        "The residual SD jumps at a constant mean, and later the mean starts to rise.",
        ("y ~ 1", "~ 0 + sigma(1)", "~ 0 + x"),
        _create_regular_design(200),
        {
            "cp_1": 60,
            "cp_2": 140,
            "Intercept_1": 20,
            "x_3": 0.4,
            "sigma_Intercept_1": 0,
            "sigma_Intercept_2": 1.3,
        },
    ),
    "ar": Recipe(
        "A time series whose trend and autocorrelation change together.",
        ("y ~ 1 + ar(1)", "~ 0 + x + ar(1)"),
        _create_regular_design(200),
        {"cp_1": 110, "Intercept_1": 20, "x_2": 0.2, "sigma_1": 2, "ar1_1": 0.7, "ar1_2": -0.3},
    ),
    "binomial": Recipe(
        "A success rate that rises, then drops to a new level.",
        ("y | trials(n) ~ 1", "~ 0 + x", "~ 1"),
        _draw_trials_design,
        {"cp_1": 35, "cp_2": 85, "Intercept_1": -1.5, "x_2": 0.07, "Intercept_3": -0.3},
        family="binomial",
    ),
    "multiple": Recipe(
        "A factor and a covariate beside x. Each state gets its own slope after the change.",
        ("y ~ 1 + state + z", "~ 0 + x:state + same(state) + same(z)"),
        _draw_covariate_design,
        {
            "cp_1": 45,
            "Intercept_1": 10,
            "stateB_1": 6,
            "stateC_1": 12,
            "z_1": 1,
            "x.stateA_2": -0.2,
            "x.stateB_2": 0.05,
            "x.stateC_2": 0.3,
            "sigma_1": 1.5,
        },
    ),
    "missing": Recipe(
        "A rise that levels off, with a fifth of the responses missing.",
        ("y ~ 1 + x", "~ 0"),
        _draw_uniform_design,
        {"cp_1": 55, "Intercept_1": 4, "x_1": 0.3, "sigma_1": 2},
        missing_count=20,
    ),
    "group_mu": Recipe(
        "One change point for all, with a level for each group.",
        ("y ~ 1 + (1|id)", "~ 0 + x + same((1|id))"),
        _draw_group_design,
        {"cp_1": 40, "Intercept_1": 20, "Intercept_1_id_sd": 6, "x_2": 0.3, "sigma_1": 2},
    ),
    "group_cp": Recipe(
        "Each group has its own change point.",
        ("y ~ 1", "~ cp((1|id)) + 0 + x"),
        _draw_group_design,
        {"cp_1": 50, "cp_1_id_sd": 15, "Intercept_1": 20, "x_2": 0.5, "sigma_1": 2},
    ),
}
