"""The `mcp` call: its arguments and its result."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from threshold_data import THRESHOLD_MODEL, make_threshold_data

import pymcp
from pymcp.fitting import fit_model


def test_valid_fit_has_no_warnings_and_does_not_modify_input():
    data = make_threshold_data()
    with warnings.catch_warnings(action="error"):
        fit = pymcp.mcp(THRESHOLD_MODEL, data, seed=1)
    assert fit.converged
    assert fit.summary().loc["cp_1", "mean"] == pytest.approx(41, abs=2)
    pd.testing.assert_frame_equal(data, make_threshold_data())


def test_seed_determines_draws():
    def sample_draws(seed, **options):
        return fit_model(
            THRESHOLD_MODEL, make_threshold_data(), iter=50, seed=seed, **options
        ).draws()

    assert sample_draws(1, cores=1).equals(sample_draws(1, cores=2, sample="both"))
    assert not sample_draws(1).equals(sample_draws(2))
    rng = np.random.default_rng(1)
    assert sample_draws(rng).equals(sample_draws(1))
    assert not sample_draws(rng).equals(sample_draws(1))


def test_convergence_is_computed_once(monkeypatch):
    from pymcp.results.diagnostics import rhat_ess

    calls, compute = [], rhat_ess.compute_rhat_ess
    monkeypatch.setattr(rhat_ess, "compute_rhat_ess", lambda *a: calls.append(1) or compute(*a))
    fit = pymcp.mcp(THRESHOLD_MODEL, make_threshold_data(), seed=1)
    fit.summary(), fit.fixef(), repr(fit)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": "posterior"}, "sample must be one of 'post'"),
        ({"sample": True}, "sample must be one of"),
        ({"sampler": "stan"}, "sampler must be one of"),
        ({"chains": 0}, "chains must be an integer"),
        ({"iter": 2.5}, "iter must be an integer"),
        ({"warmup": -1}, "warmup must be"),
        ({"cores": "all"}, "cores must be"),
        ({"seed": 1.5}, "seed must be"),
        ({"iter": 10**8}, r"12\.8 GB, and the limit is 8 GB"),
        ({"diagnostics": {"rhatt": 2}}, "Did you mean 'rhat'"),
        ({"diagnostics": {"rhat": 0.5}}, "threshold for rhat"),
        ({"inits": [1]}, "inits must be a dict"),
        ({"inits": {"cp1": 5}}, "Did you mean 'cp_1'"),
        ({"inits": {"cp_1": 500}}, "between 0 and 100"),
        ({"inits": {"cp_1": 5}, "min_segment": 10}, r"at least 10 after min\(x\)"),
        ({"inits": {"x_2": 5}, "prior": {"x_2": 1}}, "prior fixes it"),
    ],
)
def test_invalid_argument_is_named(options, message):
    with pytest.raises(pymcp.McpError, match=message):
        pymcp.mcp(THRESHOLD_MODEL, make_threshold_data(), **options)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_noise_free_data_raise_and_small_noise_does_not(scale):
    def fit_with(sigma, seed=1):
        data = make_threshold_data(sigma).assign(y=lambda d: scale * d["y"])
        return fit_model(THRESHOLD_MODEL, data, chains=2, iter=300, seed=seed)

    for seed in range(6):
        with pytest.raises(pymcp.McpError, match="sigma_1 converges to zero"):
            fit_with(0, seed)
    fit = fit_with(1e-5)
    assert fit.summary().loc["sigma_1", "mean"] == pytest.approx(1e-5 * scale, rel=0.2)


def test_fit_pickles():
    fit = pymcp.mcp(THRESHOLD_MODEL, make_threshold_data(), seed=1)
    assert pickle.loads(pickle.dumps(fit)).summary().equals(fit.summary())


def test_warmup_counts_toward_memory_limit():
    with pytest.raises(pymcp.McpError, match="warmup"):
        pymcp.mcp(THRESHOLD_MODEL, make_threshold_data(), warmup=10**8)


def test_sample_none_draws_nothing():
    with pytest.raises(pymcp.McpError, match="no posterior draws"):
        pymcp.mcp(THRESHOLD_MODEL, make_threshold_data(), sample="none").draws()


def test_inits_can_differ_by_chain():
    inits = [{"cp_1": 20}, {"cp_1": 70}]
    fit = fit_model(THRESHOLD_MODEL, make_threshold_data(), chains=2, inits=inits, seed=1)
    assert fit.change_points()["median"].item() == pytest.approx(41, abs=2)
    with pytest.raises(pymcp.McpError, match="2 dicts, but chains=4"):
        pymcp.mcp(THRESHOLD_MODEL, make_threshold_data(), inits=inits)


def test_inits_error_shows_dates():
    data = make_threshold_data().assign(x=pd.date_range("2020-01-01", periods=60))
    with pytest.raises(pymcp.McpError, match="between 2020-01-01 and 2020-02-29"):
        pymcp.mcp(THRESHOLD_MODEL, data, inits={"cp_1": "2021-01-01"})


def test_result_is_independent_of_numpy_error_state():
    expected = fit_model(THRESHOLD_MODEL, make_threshold_data(), seed=1).segments()
    with np.errstate(all="raise"):
        assert fit_model(THRESHOLD_MODEL, make_threshold_data(), seed=1).segments().equals(expected)
