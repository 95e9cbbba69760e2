"""Over series drawn from the prior, changes reported with probability p are real in that share."""

from dataclasses import replace

import numpy as np
import pytest

import pymcp
from pymcp.selection import api

ROW_COUNT, MAX_COUNT, LEVEL_SD = 60, 5, 1.5


@pytest.mark.filterwarnings("ignore:The most probable number")
def test_reported_probabilities_are_calibrated(monkeypatch):
    build_template = api.build_template

    def build_with_fixed_levels(*arguments):
        """The default prior of the levels depends on the data, so no series is drawn from it."""
        template = build_template(*arguments)
        means, sds = np.zeros_like(template.prior_means), np.full_like(template.prior_sds, LEVEL_SD)
        return replace(template, prior_means=means, prior_sds=sds)

    monkeypatch.setattr(api, "build_template", build_with_fixed_levels)
    rng, x, reported = np.random.default_rng(1), np.arange(ROW_COUNT), []
    options = {"noise": "stated", "prior": {"sigma_1": 1}, "par_x": "x", "diagnostics": False}
    options |= {"chains": 1, "iter": 500, "warmup": 50, "seed": rng, "quiet": True}
    for _ in range(500):
        count = rng.integers(1, MAX_COUNT + 1) * (rng.random() < 0.5)
        locations = np.sort(rng.uniform(0, ROW_COUNT - 1, count))
        y = rng.normal(rng.normal(0, LEVEL_SD, count + 1)[np.searchsorted(locations, x)])
        selection = pymcp.select("y ~ 1", "~ 1", {"x": x, "y": y}, MAX_COUNT, **options)
        reported += [
            (change.prob, ((change.lower <= locations) & (locations <= change.upper)).any())
            for change in selection.find_change_points(0.5, width=0.999).itertuples()
        ]
    probabilities, is_real = np.array(reported).T
    for rows in (probabilities < 0.8, probabilities >= 0.8):
        stated = probabilities[rows]
        assert len(stated) > 100
        error = np.sqrt(np.sum(stated * (1 - stated))) / len(stated)
        assert is_real[rows].mean() == pytest.approx(stated.mean(), abs=3 * error)
