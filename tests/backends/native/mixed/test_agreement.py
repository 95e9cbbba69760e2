"""The mixed-model sampler against the general one, which shares none of its densities or moves."""

import numpy as np
import pandas as pd
import pytest

from pymcp.backends.native import sampling
from pymcp.backends.native.mixed.sampling import sample_mixed_model
from pymcp.compiler.pipeline import compile_model
from pymcp.model.draws import SamplerConfig
from pymcp.results.diagnostics.rhat_ess import compute_rhat_ess

HINGE = "~ cp((1|id)) + 0 + x"
MODELS = {
    "weights, precision, offsets and missing rows": {
        "model": "gaps | weights(n) + precision(w) ~ 1 + offset(z) + (1|id), "
        f"{HINGE} + offset(w) + same((1|id))"
    },
    "covariates on an untruncated change point": {
        "model": "y ~ 1, ~ cp(1 + arm + age + (1|id), truncate = FALSE) + 0 + x"
    },
    "covariates on two change points": {
        "model": "y ~ 1 + (1|id), ~ cp(1 + age) + 0 + x + same((1|id)), ~ cp(1 + arm + (1|id)) + 1",
        "min_segment": 0.5,
    },
    "a varying change point before a shared one": {
        "model": f"y ~ 1, {HINGE}, ~ 1",
        "prior": {"cp_1": "dirichlet(2)"},
        "min_segment": 1,
    },
    "three correlated effects far from zero": {
        "model": "y ~ 1 + year + z + (1 + year + z | id), ~ 0 + year + same(z)",
        "par_x": "year",
        "prior": {"cor_1_id": "lkj(2)"},
    },
    "a quadratic with heavy tails": {
        "model": "y ~ 1 + x + I(x^2), ~ cp((1|id)) + 0 + x + (0 + x || id)",
        "prior": {"x_2": "dt(0, 0.2, 1)"},
    },
    "truncated, derived and dependent priors": {
        "model": f"y ~ 1 + x + z + (1|id), {HINGE} + z, ~ 0 + x",
        "prior": {
            "cp_2": "dnorm(cp_1 + 3, 2)",
            "x_2": "dnorm(0, 1) T(x_1, )",
            "x_3": "-x_2 / 2",
            "z_2": "z_1 + 0.1",
            "Intercept_1": "dnorm(cp_1 / 10, 2)",
            "Intercept_1_id_sd": "sigma_1 * sqrt(cp_1_id_sd) / 2",
            "sigma_1": "dexp(1)",
        },
    },
    "a fixed change point and sigma": {
        "model": f"y ~ 1, {HINGE}",
        "prior": {"cp_1": 4, "sigma_1": 1},
    },
    "lags that change, with weights": {
        "model": "y | precision(w) ~ 1 + (1|id) + ar(2, series = id), "
        f"{HINGE} + same((1|id)) + ar(1)"
    },
    "a lag with a slope": {"model": "y ~ 1 + z + (1|id) + ar(1, 1 + x, series = id)"},
    "sigma by segment and arm": {"model": f"y ~ 1 + sigma(1 + arm), {HINGE} + sigma(1)"},
    "two responses": {"model": f"cbind(y, gaps) ~ 1 + (1|id), {HINGE} + same((1|id))"},
    "lognormal": {"model": "positive ~ 1, ~ cp((1|id)) + 1", "family": "lognormal"},
    "crossed groupings": {"model": "y ~ 1 + (1|id) + (1|site), ~ 0 + x + same((1|id))"},
    "a factor with its own slopes": {
        "model": "y ~ 1 + z + level * x, ~ 0 + x + same(level)",
        "prior": {f"level{name}.x_1": "dt(0, 0.1, 4)" for name in "bcdef"},
    },
    "a change point in many dense columns": {"model": f"y ~ 1 + level, {HINGE} + same(level)"},
}


@pytest.fixture(scope="module")
def data():
    rng, groups = np.random.default_rng(5), np.repeat(np.arange(6), [9, 14, 12, 10, 13, 14])
    x, z = rng.uniform(0, 10, len(groups)), rng.normal(size=len(groups))
    mean = rng.normal(0, 0.7, 6)[groups] + 0.6 * np.maximum(x - rng.normal(4, 1.2, 6)[groups], 0)
    y = mean + 0.3 * z + rng.normal(0, 0.8, len(x))
    return pd.DataFrame(
        {
            "x": x,
            "year": x + 2000,
            "z": z,
            "y": y,
            "positive": np.exp(y),
            "gaps": np.where(rng.random(len(x)) < 0.15, np.nan, rng.normal(5 - mean)),
            "w": rng.uniform(0.5, 2, len(x)),
            "n": rng.integers(1, 3, len(x)),
            "id": groups.astype(str),
            "arm": np.array(list("ABABAB"))[groups],
            "age": np.array([30.0, 42, 55, 38, 61, 47])[groups],
            "site": rng.choice(list("pqr"), len(x)),
            "level": np.resize(list("abcdefghijkl"), len(x)),
        }
    )


@pytest.mark.parametrize("name", MODELS)
def test_posterior_equals_that_of_the_general_sampler(name, data):
    model = compile_model(data=data, **{"par_x": "x"} | MODELS[name]).model
    config = SamplerConfig(4, 1500, 500, np.random.SeedSequence(1), 1)
    actual, expected = (
        sample_mixed_model(model, config).values,
        sampling.sample(model, config).values,
    )
    is_free = np.ptp(expected, axis=(0, 1)) > 0
    assert np.array_equal(actual[..., ~is_free], expected[..., ~is_free])
    actual, expected = actual[..., is_free], expected[..., is_free]
    sample_sizes = [compute_rhat_ess(draws)[:, 1:].min(axis=1) for draws in (actual, expected)]
    assert sample_sizes[0].min() > 300
    for probability in (0.1, 0.5, 0.9):
        fractions = np.mean(actual < np.quantile(expected, probability, axis=(0, 1)), axis=(0, 1))
        variances = probability * (1 - probability) * sum(1 / size for size in sample_sizes)
        assert np.abs((fractions - probability) / np.sqrt(variances)).max() < 4.5
