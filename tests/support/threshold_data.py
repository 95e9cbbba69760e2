"""Small data sets with known change points."""

import numpy as np
import pandas as pd

THRESHOLD_MODEL = "y ~ 1, ~ 0 + x"


def make_threshold_data(sigma=1.0, row_count=60):
    x, noise = np.linspace(0, 100, row_count), np.random.default_rng(0).normal(size=row_count)
    return pd.DataFrame({"x": x, "y": 10 + 0.5 * (x - 41).clip(0) + sigma * noise})


def make_ramp_data():
    x, noise = np.linspace(0, 100, 200), np.random.default_rng(0).normal(size=200)
    return pd.DataFrame({"x": x, "y": 2 * (x - 48).clip(0, 5) + noise})
