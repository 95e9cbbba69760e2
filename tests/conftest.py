import functools
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import pymcp
from pymcp.compiler.pipeline import compile_model

settings.register_profile("repeatable", derandomize=True, deadline=None)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def example_fit():
    """Gives a short fit of an example by name, with prior draws. Tests must not change it."""

    @functools.cache
    def fit(name):
        return pymcp.example(name).fit(sample="both", iter=500, diagnostics=False, seed=1)

    return fit


@pytest.fixture
def sigint_handler():
    """Makes SIGINT raise KeyboardInterrupt, which a shell disables in background jobs."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture(scope="session")
def data_directory():
    return Path(__file__).parent / "fixtures"


@pytest.fixture(scope="session")
def frame():
    """A column of every kind. Tests must not change it."""
    rng, rows = np.random.default_rng(0), 240
    trials = rng.integers(5, 20, rows)
    return pd.DataFrame(
        {
            "x": np.linspace(1, 100, rows),
            "z": rng.normal(size=rows),
            "w": rng.uniform(0.5, 3, rows),
            "y": rng.normal(size=rows),
            "n": trials,
            "count": rng.binomial(trials, 0.4),
            "ok": rng.integers(0, 2, rows),
            "state": rng.choice(list("ABC"), rows),
            "id": rng.choice(list("abcdefgh"), rows),
            "site": rng.choice(list("pqrs"), rows),
        }
    )


@pytest.fixture(scope="session")
def build(frame):
    """Compiles a model along `x`, on `frame` with any columns replaced."""

    def build(model, columns=None, **options):
        return compile_model(model, frame.assign(**columns or {}), **{"par_x": "x"} | options)

    return build
