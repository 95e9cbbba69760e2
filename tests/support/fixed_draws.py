"""Fits with draws that a test specifies, so that expected results have a closed form."""

from pathlib import Path

import numpy as np
import pandas as pd

import pymcp
from pymcp.model.draws import Draws

DATA = Path(__file__).parents[1] / "fixtures"


def build_fit_with_draws(model, data, values, imputed=(), draw_count=None, **arguments):
    """Build a fit of two chains. `values` has a number or an array of draws for each scalar."""
    fit = pymcp.mcp(model, data, sample=False, **arguments)
    assert set(values) == set(fit._state.model.scalar_names)
    draw_count = draw_count or max(2, *map(np.size, values.values()))

    def build_chains(columns):
        stacked = np.array([np.broadcast_to(column, draw_count) for column in columns], dtype=float)
        return (
            stacked.reshape(len(columns), draw_count)
            .T.reshape(2, draw_count // 2, len(columns))
            .copy()
        )

    fit._state.posterior_draws = Draws(
        build_chains([values[n] for n in fit._state.model.scalar_names]), build_chains(imputed)
    )
    return fit


def make_noise_data(row_count=40, seed=0, **columns):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"x": np.linspace(0, 100, row_count), "y": rng.normal(size=row_count), **columns}
    )


def build_normal_mean_fit(y, prior_sd, sigma=1.0, draw_count=10_000):
    """Return exact draws of a normal mean with known sigma as a fit, and their mean and SD."""
    sd = (len(y) / sigma**2 + 1 / prior_sd**2) ** -0.5
    mean = sd**2 * np.sum(y) / sigma**2
    values = {
        "Intercept_1": np.random.default_rng(5).normal(mean, sd, draw_count),
        "sigma_1": sigma,
    }
    prior = {"Intercept_1": f"dnorm(0, {prior_sd})", "sigma_1": sigma}
    return build_fit_with_draws("y ~ 1", {"y": y}, values, prior=prior), mean, sd
