"""Sampling with PyMC and JAGS."""

import runpy
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pymcp
from pymcp.backends import initialization, jags, native
from pymcp.backends import pymc as pymc_backend
from pymcp.backends.jags import process
from pymcp.backends.pymc.step import ChangePointStep
from pymcp.model.draws import SamplerConfig
from pymcp.results.diagnostics.rhat_ess import compute_rhat_ess

for_each_backend = pytest.mark.parametrize("backend", [pymc_backend, jags], ids=["pymc", "jags"])


def create_config(**overrides):
    defaults = {"chains": 2, "iter": 1000, "warmup": 300, "cores": 1}
    return SamplerConfig(seed=np.random.SeedSequence(1), **defaults | overrides)


def make_step_data(row_count=40, jump=2.0):
    x = np.arange(row_count, dtype=float)
    noise = np.random.default_rng(0).normal(size=row_count)
    return pd.DataFrame({"x": x, "y": jump * (x >= row_count / 2) + noise})


def make_bimodal_data():
    """Return a pulse, either edge of which one change point can fit."""
    half = 5.0 * (np.arange(45) >= 30) + np.random.default_rng(0).normal(size=45)
    return pd.DataFrame({"x": range(90), "y": [*half, *half[::-1]]})


def make_panel_data():
    """Return six subjects whose two responses rise at about x = 7, and later in arm B."""
    rng, subjects = np.random.default_rng(4), np.repeat(np.arange(6), 14)
    data = pd.DataFrame({"x": np.tile(np.arange(14.0), 6), "id": subjects.astype(str)})
    data["arm"], data["age"] = np.where(subjects % 2, "B", "A"), 60.0 + subjects
    location = 6 + 1.5 * (subjects % 2) + rng.normal(0, 0.5, 6)[subjects]
    mean = 1.5 / (1 + np.exp(location - data["x"])) + rng.normal(0, 0.2, 6)[subjects]
    data["y"], data["v"] = np.exp(rng.normal(mean, 0.4, (2, len(data))))
    data.loc[[3, 30], "v"] = np.nan
    return data.assign(
        proportion=data["y"] / (2 + data["y"]),
        censored=rng.choice([-1, 0, 0, 0, 1], len(data)),
        error=rng.uniform(0.2, 1, len(data)),
    )


def build_model(formulas, data, **options):
    return pymcp.mcp(formulas, data, par_x="x", sample=False, **options)._state.model


def assert_same_posterior(actual, expected):
    """Assert that the CDFs agree at each quartile of `expected`, within Monte Carlo error."""
    actual, expected = (np.dstack([draws.values, draws.imputed]) for draws in (actual, expected))
    is_varying = np.ptp(expected, axis=(0, 1)) > 0
    np.testing.assert_array_equal(actual[0, 0, ~is_varying], expected[0, 0, ~is_varying])
    samples = actual[..., is_varying], expected[..., is_varying]
    actual_ess, expected_ess = (compute_rhat_ess(values.copy())[:, 1] for values in samples)
    assert actual_ess.min() > 60
    for quartile in np.quantile(samples[1], [0.25, 0.5, 0.75], axis=(0, 1), method="lower"):
        actual_cdf, expected_cdf = ((values <= quartile).mean(axis=(0, 1)) for values in samples)
        tolerance = 2.2 * np.sqrt(1 / actual_ess + 1 / expected_ess)
        np.testing.assert_array_less(abs(actual_cdf - expected_cdf), tolerance)


def assert_agrees_with_native(backend, model, draw_count):
    config = create_config(iter=draw_count)
    assert_same_posterior(backend.sample(model, config), native.sample(model, config))


@for_each_backend
def test_groups_weights_and_missing_counts_agree_with_native(backend):
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": np.tile(np.arange(16), 3), "id": np.repeat(list("abc"), 16)})
    data["y"] = rng.poisson(np.where(data["x"] < 8, 3, 8)).astype(float)
    data["w"] = rng.uniform(0.3, 2, len(data))
    data.loc[[2, 29, 35], "y"] = np.nan
    model = build_model(
        "y | weights(w) ~ 1 + ar(1, series = id), ~ cp((1|id)) + 1 + ar(1, same(1))",
        data.sample(frac=1, random_state=0),
        family="poisson",
        prior={"cp_1_id_sd": "dlnorm(0.5, 0.5)"},
    )
    assert_agrees_with_native(backend, model, 4000)


@for_each_backend
def test_extended_language_agrees_with_native(backend):
    model = build_model(
        'cbind(y, v) | cens(censored) ~ 1, ~ cp(1 + arm + (1|id), transition = "logistic") + 1',
        make_panel_data(),
        family="lognormal",
        prior={"cp_1_id_sd": "dlnorm(-0.5, 0.3)"},
    )
    assert_agrees_with_native(backend, model, 700)


@pytest.mark.parametrize(
    ("formulas", "options"),
    [
        ("y ~ 1 + (1 + x | id)", {"prior": {"cor_1_id": "lkj(2)", "x_1_id_sd": "dexp(100)"}}),
        ("y | weights(w) ~ 1, ~ 1 + sigma(1)", {"family": "student", "min_segment": 5}),
        ("y ~ 1, ~ 0 + x, ~ 0", {"prior": {"cp_1": "dirichlet(3)", "sigma_1": "dinvgamma(3, 2)"}}),
        ("y ~ 1 + x, ~ 0 + x", {"prior": {"cp_1": 20, "x_2": "dnorm(0, 0.05) T(x_1, )"}}),
        ("hit ~ 1 + x", {"family": "bernoulli", "link": "identity"}),
        ("hit | weights(w) ~ 1 + x", {"family": "poisson", "link": "identity"}),
        ("y ~ 1, ~ 0 + x, ~ 0", {"min_segment": "8 rows"}),
    ],
)
def test_jags_agrees_with_native(formulas, options):
    data = make_step_data().assign(id=list("abcde") * 8, w=[0.5, 3] * 20)
    data = data.assign(hit=(data["y"] > 1) * 1, x=data["x"] + 5)
    assert_agrees_with_native(jags, build_model(formulas, data, **options), 3000)


@pytest.mark.parametrize(
    ("formulas", "family"),
    [
        ("y | cens(censored) ~ 1, ~ cp(1 + age) + 1", "gamma"),
        ('proportion ~ 1 + offset(0), ~ cp(1, transition = "linear") + 1 + offset(error)', "beta"),
        ("y | se(error) ~ 1, ~ cp((1|id), truncate = FALSE) + 1", "student"),
        ("cbind(y, v) ~ 1 + ar(1, series = id), ~ 1 + ar(1, same(1))", "lognormal"),
    ],
)
def test_jags_agrees_with_native_on_the_extended_language(formulas, family):
    assert_agrees_with_native(jags, build_model(formulas, make_panel_data(), family=family), 4000)


@pytest.mark.parametrize(
    ("shift", "x_scale", "y_scale"), [(1.7e9, 1, 1), (0, 1e9, 1e-9), (0, 1e-9, 1), (0, 1, 1e9)]
)
def test_jags_keeps_precision_in_any_units(shift, x_scale, y_scale):
    data = make_step_data(jump=5)
    rescaled = pd.DataFrame({"x": shift + x_scale * data["x"], "y": y_scale * data["y"]})
    model = build_model("y ~ 1 + x, ~ 1 + x", rescaled)
    results = jags.sample(model, create_config()), native.sample(model, create_config(iter=5000))
    for draws in results:  # the mean in the first row, which needs all digits of both coefficients
        draws.values[..., 1] += shift * draws.values[..., 2]
    assert_same_posterior(*results)


def test_jags_rejects_scales_below_its_resolution():
    data = make_step_data().eval("x = x / 1e9")
    with pytest.raises(pymcp.McpError, match=r"x\^2 varies by only.*Rescale"):
        pymcp.mcp("y ~ 1 + I(x^2)", data, par_x="x", sampler="jags")
    with pytest.raises(pymcp.McpError, match=r"too large relative to the predictors.*Rescale"):
        pymcp.mcp("y ~ 1 + x", data.eval("y = y * 1e9"), sampler="jags")


@for_each_backend
def test_seeded_draws_do_not_depend_on_core_count(backend):
    model = build_model("y ~ 1, ~ 1", make_step_data())
    sequential, parallel = (
        backend.sample(model, create_config(iter=20, warmup=70, cores=cores)) for cores in (1, 2)
    )
    # Newly compiled and cached PyTensor functions can differ in their last digits.
    np.testing.assert_allclose(sequential.values, parallel.values, rtol=1e-8)
    assert not np.isin(sequential.values[0], sequential.values[1]).any()


def test_chains_in_different_modes_trigger_a_warning():
    with pytest.warns(pymcp.McpWarning, match="R-hat"):
        fit = pymcp.mcp(
            "y ~ 1, ~ 1", make_bimodal_data(), par_x="x", sampler="jags", iter=200, seed=1
        )
    assert set(fit.draws().groupby(".chain")["cp_1"].median() < 45) == {True, False}


@pytest.mark.parametrize(
    ("locations", "expected"), [([59.5], [True] * 4), ([59.5, 29.5], [True, False] * 2)]
)
def test_each_chain_starts_at_its_inits(locations, expected):
    config = create_config(chains=4, iter=200, inits=tuple({"cp_1": cp} for cp in locations))
    draws = jags.sample(build_model("y ~ 1, ~ 1", make_bimodal_data()), config)
    assert list(np.median(draws.values[..., 0], axis=1) > 45) == expected


def test_initial_values_stay_ordered_around_inits():
    model = build_model("y ~ 1, ~ 1, ~ 1", make_bimodal_data())
    pilot = initialization.run_pilot_chains(model, create_config())
    config = create_config(inits=({"cp_1": 80},))
    values, _ = initialization.select_initial_values(model, config, pilot)
    assert (values[:, 0] == 80).all()
    assert (values[:, 1] > 80).all()
    config = create_config(inits=({"cp_1": 80, "cp_2": 70},))
    with pytest.raises(pymcp.McpError, match="No initial point"):
        initialization.select_initial_values(model, config, pilot)


def test_step_samples_a_user_extended_model_exactly():
    data = make_step_data(row_count=20)
    prior = {"Intercept_1": 0, "Intercept_2": "dnorm(1, 1)", "sigma_1": 1.5}
    with pymcp.mcp("y ~ 1, ~ 1", data, prior, par_x="x", sample=False).pymc_model as model:
        delay = pm.Normal("delay", 0, 2)
        pm.Normal("reported", model["cp_1"] + delay, 1, observed=14)
        steps = pymcp.pymc_step(model)
        idata = pm.sample(2000, tune=300, chains=1, step=steps, random_seed=1, quiet=True)
    grid = np.arange(0.005, 19, 0.01)
    is_after = data["x"].to_numpy() >= grid[:, None]
    total, precision = is_after @ data["y"].to_numpy() / 1.5**2 + 1, is_after.sum(1) / 1.5**2 + 1
    likelihood = np.exp(total**2 / precision / 2) / np.sqrt(precision)
    cdf = np.cumsum(likelihood * stats.norm.pdf(14, grid, 5**0.5))
    draws = idata.posterior["cp_1"].values[0, ::4]
    assert stats.kstest(draws, lambda value: np.interp(value, grid, cdf / cdf[-1])).pvalue > 0.001
    assert idata.posterior["delay"].mean() == pytest.approx(0.8 * (14 - draws.mean()), abs=0.2)

    with model:
        pm.Normal("added_later")
    with pytest.raises(pymcp.McpError, match="Call it again"):
        steps[0].step(model.initial_point())


def test_extension_example_recovers_the_clock_error():
    script = Path(__file__).parents[2] / "examples" / "extend_pymc.py"
    posterior = runpy.run_path(str(script), run_name="__main__")["idata"].posterior
    assert posterior["clock_error"].mean() == pytest.approx(5.5, abs=1)


def test_step_is_empty_without_change_points():
    fit = pymcp.mcp("y ~ 1 + x", make_step_data(), sample=False)
    assert pymcp.pymc_step(fit.pymc_model) == []
    with pytest.raises(pymcp.McpError, match=r"fit\.pymc_model"):
        pymcp.pymc_step(fit)


@pytest.mark.parametrize("interrupted_call", [1, 30])
def test_keyboard_interrupt_stops_pymc(interrupted_call, monkeypatch):
    points, original_step = [], ChangePointStep.step

    def step_or_interrupt(self, point):
        points.append(point)
        if len(points) == interrupted_call:
            raise KeyboardInterrupt
        return original_step(self, point)

    monkeypatch.setattr(ChangePointStep, "step", step_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        pymc_backend.sample(build_model("y ~ 1, ~ 1", make_step_data()), create_config())
    assert len(points) <= interrupted_call + 1


def test_keyboard_interrupt_terminates_jags_processes(monkeypatch):
    children, original_popen = [], subprocess.Popen

    def record_popen(*arguments, **options):
        children.append(original_popen(*arguments, **options))
        return children[-1]

    def raise_interrupt(seconds):
        raise KeyboardInterrupt

    model = build_model("y ~ 1, ~ 1", make_step_data())
    monkeypatch.setattr(subprocess, "Popen", record_popen)
    monkeypatch.setattr(process, "time", type("FakeTime", (), {"sleep": raise_interrupt}))
    with pytest.raises(KeyboardInterrupt):
        jags.sample(model, create_config(chains=3, cores=2, warmup=10**8))
    assert [child.returncode is not None for child in children] == [True, True]


def test_missing_jags_error_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(pymcp.McpError, match="apt-get install jags"):
        pymcp.mcp("y ~ 1 + x", make_step_data(), sampler="jags")
    assert "dnorm" in pymcp.mcp("y ~ 1 + x", make_step_data(), sample=False).jags_code


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (r"#!/bin/sh{n}printf 'out of memory \377'; exit 3", "(?s)exit status 3.*out of memory"),
        ("#!/bin/sh{n}kill -9 $$", r"exit status -9 \(killed by signal 9\)"),
        ("#!/bin/sh{n}exit 0", "exit status 0"),
        ("#!/bin/sh{n}: > CODAindex.txt; echo 1 x > CODAchain1.txt", "output is invalid"),
        ("not a program", "Cannot start JAGS"),
    ],
)
def test_jags_failure_reports_its_exit_status(script, message, monkeypatch, tmp_path):
    (tmp_path / "jags").write_text(script.format(n="\n"))
    (tmp_path / "jags").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(pymcp.McpError, match=message):
        pymcp.mcp("y ~ 1 + x", make_step_data(), sampler="jags", cores=1)


def test_divergence_warning_follows_the_diagnostics_option(monkeypatch):
    monkeypatch.setattr("pymcp.backends.pymc.sampling.MAX_DIVERGENCE_RATE", -1)
    options = {"sampler": "pymc", "chains": 1, "iter": 10, "warmup": 10, "seed": 1}
    with pytest.warns(pymcp.McpWarning):
        fit = pymcp.mcp("y ~ 1", make_step_data(), **options)
    assert sum("NUTS diverged" in message for message in fit.warnings) == 1
    assert not pymcp.mcp("y ~ 1", make_step_data(), diagnostics=False, **options).warnings
