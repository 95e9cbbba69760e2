"""Conversion for ArviZ."""

import numpy as np

import pymcp


def test_each_response_has_its_own_observed_rows(frame):
    data = frame[:20].assign(y=lambda d: d.y.mask(d.index < 2), z=lambda d: d.z.mask(d.index == 5))
    fit = pymcp.mcp(
        "cbind(y, z) ~ 1, ~ 1", data, par_x="x", sample="both", iter=20, seed=1, diagnostics=False
    )
    tree = fit.to_idata(log_likelihood=True, predictive=True, seed=1)
    for name in ("y", "z"):
        observed = data[name].dropna()
        np.testing.assert_array_equal(tree["observed_data"][name], observed)
        for group in ("posterior_predictive", "prior_predictive", "log_likelihood"):
            assert tree[group][name].shape == (4, 20, len(observed))
            np.testing.assert_array_equal(tree[group][f"{name}_row"], observed.index)
    pooled = np.hstack([tree["log_likelihood"][name].values.reshape(80, -1) for name in "yz"])
    np.testing.assert_allclose(pooled, fit.log_lik())
    np.testing.assert_array_equal(tree["constant_data"]["x"], data["x"])
