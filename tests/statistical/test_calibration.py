"""A short run of benchmarks/calibration.py, and a positive control of the same length."""

import importlib
from pathlib import Path

import pytest

REPLICATE_COUNT = 150
P_LIMIT = 0.01 / 30  # for about as many parameters in all


@pytest.fixture
def calibration(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("calibration")


@pytest.mark.parametrize("name", ["truncated priors", "covariate and groups", "two series"])
def test_ranks_are_uniform(name, calibration):
    ranks = calibration.compute_ranks(name, REPLICATE_COUNT, cores=1)
    assert len(ranks) == REPLICATE_COUNT
    assert calibration.compute_p_values(ranks).min() > P_LIMIT


def test_ranks_detect_a_truncation_that_is_not_renormalized(calibration):
    ranks = calibration.compute_ranks(
        "truncated priors", REPLICATE_COUNT, cores=1, omits_normalizers=True
    )
    assert calibration.compute_p_values(ranks).min() < P_LIMIT


def test_every_model_yields_ranks(calibration):
    for name in calibration.MODELS:
        ranks = calibration.compute_ranks(name, 2, cores=1)
        assert len(ranks) > 0, name
        assert ((ranks > 0) & (ranks < 1)).all(axis=None), name
