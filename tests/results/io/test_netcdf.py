"""Saving and loading fits."""

import errno
import json
import stat
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymcp
from pymcp.priors import defaults

FIXTURES = Path(__file__).parents[2] / "fixtures"
FORMAT_1_RESULTS = json.loads((FIXTURES / "format_1" / "expected.json").read_text())
SHORT_RUN = {"chains": 2, "iter": 50, "warmup": 100, "seed": 1, "cores": 1, "diagnostics": False}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


@pytest.fixture(scope="module")
def fit():
    y = np.random.default_rng(1).normal(size=12)
    y[3] = np.nan
    data = {"x": np.arange(12), "y": y, "a/b é": ['$"x"$', "日本"] * 6}
    model = "y ~ 1 + ar(1), ~ cp((1|`a/b é`)) + 0 + x"
    return pymcp.mcp(model, data, {"x_2": "dnorm(0, 1)"}, **SHORT_RUN)


def save_and_load(fit, path):
    fit.save(path)
    return pymcp.load(path)


def assert_same_model(actual, expected):
    assert actual.prior == expected.prior
    for field in ("parameters", "responses", "offsets", "change_points", "constraints"):
        assert getattr(actual._state.model, field) == getattr(expected._state.model, field)


def test_loaded_fit_gives_same_results(fit, path):
    loaded = save_and_load(fit, path)
    for method in ("draws", "summary", "coef", "fitted", "segments"):
        pd.testing.assert_frame_equal(getattr(loaded, method)(), getattr(fit, method)())
    pd.testing.assert_frame_equal(loaded.predict(seed=1), fit.predict(seed=1))
    pd.testing.assert_frame_equal(loaded.prior_summary(True), fit.prior_summary(True))
    assert repr(loaded) == repr(fit)
    assert loaded.idata.equals(fit.idata)
    assert [file.name for file in path.parent.iterdir()] == ["fit.nc"]


def test_fit_loads_in_new_process(fit, path):
    fit.save(path)
    script = "import sys, pymcp; print(pymcp.load(sys.argv[1]).log_lik().sum())"
    output = subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=True)
    assert float(output.stdout) == fit.log_lik().sum()


def test_xarray_reads_posterior(fit, path):
    fit.save(path)
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        assert tree["posterior"].to_dataset().equals(fit.idata["posterior"].to_dataset())


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("y ~ 1, ~ cp(1 + state + z + (1|id), truncate = FALSE) + 1", {}),
        ("y ~ 1, ~ cp(1, transition = 'logistic') + 1", {"min_segment": "8 rows"}),
        ("cbind(y, z) ~ 1 + (1 + x|id), ~ 0 + x", {"prior": {"cp_1": "dirichlet(2)"}}),
        ("w | cens(ok) ~ 1 + offset(log(n)), ~ 1 + offset(0)", {"family": "gamma"}),
        ("y | se(w) + weights(n, scale = TRUE) ~ I(z > 0)", {"prior": {"sigma_1": 0}}),
        ("y | precision(w) ~ 1, ~ 0 + log(x)", {"par_x": "log(x)", "min_segment": 0.5}),
        ("y ~ month(t), ~ fourier(t, '1 year', 1)", {"par_x": "t", "min_segment": 3}),
    ],
)
def test_model_features_round_trip(frame, path, model, options):
    data = frame.assign(t=pd.period_range("2000-01", periods=240, freq="M"))
    fit = pymcp.mcp(model, data, **{"par_x": "x"} | options, sample="prior", iter=5, seed=1)
    loaded = save_and_load(fit, path)
    assert_same_model(loaded, fit)
    np.testing.assert_equal(loaded._state.model.rows.additions, fit._state.model.rows.additions)
    np.testing.assert_array_equal(
        loaded.predict(prior=True, summary=False, seed=1),
        fit.predict(prior=True, summary=False, seed=1),
    )


def test_automatic_widening_and_untruncation_round_trip(frame, path):
    fit = pymcp.mcp("y ~ 1, ~ cp((1|id)) + 0 + x", frame, sample=False)
    fit._state.compiled = fit._state.compiled.with_wide_slopes(["x_2"]).without_truncation()
    loaded = save_and_load(fit, path)
    assert_same_model(loaded, fit)
    assert loaded.prior["x_2"].startswith("dt(")
    assert loaded._state.model.change_points[0].truncate is False


def test_fit_without_response_round_trips(path):
    empty = save_and_load(pymcp.mcp("y ~ x", {"x": [1, 2, 3]}, sample=False), path)
    assert empty.simulate(type="fitted", Intercept_1=0, x_1=2)["y"].tolist() == [2, 4, 6]


def test_changed_defaults_do_not_alter_saved_fit(fit, path, monkeypatch):
    fit.save(path)
    monkeypatch.setattr(defaults, "compute_sample_sd", lambda _: 123.0)
    refit = pymcp.mcp(fit._state.compiled.formulas, fit.data, sample=False)
    assert refit.prior["Intercept_1"] != fit.prior["Intercept_1"]
    assert_same_model(pymcp.load(path), fit)


def test_failed_write_raises_and_keeps_old_file(fit, path):
    resource = pytest.importorskip("resource")
    path.write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    fit.save(path.with_suffix(".first"))  # so that no import writes bytecode under the limit
    path.with_suffix(".first").unlink()
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OSError, match=f"Errno {errno.EFBIG}"):
            fit.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_save_keeps_mode_and_symlink(fit, path):
    path.touch(0o600)
    link = path.with_name("link.nc")
    link.symlink_to(path)
    fit.save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert pymcp.load(path).draws().equals(fit.draws())


def test_unwritable_path_raises(fit, path):
    path.touch(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        fit.save(path)
    assert path.read_bytes() == b""
    with pytest.raises(IsADirectoryError):
        fit.save(path.parent)
    with pytest.raises(FileNotFoundError, match="absent"):
        fit.save(path.parent / "absent" / "fit.nc")


def test_missing_h5py_is_explained(fit, path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    for function in (fit.save, pymcp.load):
        with pytest.raises(pymcp.McpError, match=r"pip install h5py.*Python 3\.14"):
            function(path)
    assert "posterior" in fit.to_idata()


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:5000])


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def save_in_newer_format(path):
    fit = pymcp.load(path)
    with mock.patch("pymcp.results.io.netcdf.FORMAT", 3):
        fit.save(path)


@pytest.mark.parametrize(
    ("modify_file", "message"),
    [
        (truncate_file, "damaged"),
        (flip_bit, "checksum"),
        (save_in_newer_format, "format 3.*Upgrade"),
        (lambda path: path.write_text("x,y"), "not a fit saved by pymcp"),
        (lambda path: xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf"), "not a fit"),
    ],
)
def test_invalid_file_is_rejected(fit, path, modify_file, message):
    fit.save(path)
    modify_file(path)
    with pytest.raises(pymcp.McpError, match=message):
        pymcp.load(path)


def test_format_1_file_loads():
    fit = pymcp.load(FIXTURES / "format_1.nc")
    assert fit.prior["Intercept_1"] == "dnorm(4.534497458643144, 6.2612263885977235)"
    sources = fit.prior_summary(verbose=True)["source"]
    assert sources[["cp_1", "sigma_1"]].tolist() == ["default", "user"]
    assert fit.data["day"].iloc[0] == pd.Timestamp("2020-03-01", tz="UTC")
    assert fit.coef()["level"].tolist() == ["Zoë", "Al"]
    assert fit.summary()["sim"]["ar1_1"] == 0.4
    assert fit.draws(prior=True).shape == (50, 11)
    assert fit.log_lik().sum() == pytest.approx(-2140.219171)


@pytest.mark.parametrize("name", FORMAT_1_RESULTS)
def test_format_1_fit_keeps_its_results_when_saved_again(name, path):
    original, expected = pymcp.load(FIXTURES / "format_1" / f"{name}.nc"), FORMAT_1_RESULTS[name]
    expected_prior = json.dumps(expected["prior"]).replace("Arm.LOW", "m").replace("Arm.HIGH", "z")
    resaved = save_and_load(original, path)
    assert_same_model(resaved, original)
    for fit in (original, resaved):
        # An unbounded side of T() is now spelled out, since an empty one means the data's bound.
        assert json.dumps(fit.prior).replace(", Inf)", ", )") == expected_prior
        assert fit.log_lik().mean(axis=0) == pytest.approx(expected["log_lik"])
        assert fit.fitted(summary=False).mean(axis=0) == pytest.approx(expected["fitted"])
    encoded = original._state.compiled.encode_data(original.data)
    np.testing.assert_equal(vars(encoded), vars(original._state.model.rows))


def test_format_1_fit_keeps_its_model():
    def load_model(name):
        return pymcp.load(FIXTURES / "format_1" / f"{name}.nc")._state.model

    assert not any(block.shifts for block in load_model("group_slopes").blocks)
    assert load_model("open_bound").parameter["cp_2"].prior.upper == np.inf
    assert max(c.later for c in load_model("open_bound").constraints) == 2
    assert load_model("periods").min_segment == 200
    assert load_model("group_change_point").get_location_bounds(1)[1].offset == 23
