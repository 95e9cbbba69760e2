"""Threads, other processes, interruption, progress, and running without the JIT."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numba
import pytest
from numba.core import event

import pymcp
from pymcp.backends.native import executor

EXAMPLE_BY_SAMPLER = {"general": "ar", "mixed": "group_cp"}


def sample_example(name, cores=1):
    return pymcp.example(name).fit(iter=200, cores=cores, diagnostics=False, seed=1).draws()


@pytest.mark.parametrize("name", ["demo", "group_cp", "missing"])
def test_a_seed_gives_the_same_draws_on_any_number_of_cores(name):
    assert sample_example(name, cores=1).equals(sample_example(name, cores=3))


def test_concurrent_fits_equal_sequential_ones():
    names = ["demo", "group_cp", "ar", "coal"] * 2
    with ThreadPoolExecutor(len(names)) as pool:
        results = list(pool.map(sample_example, names))
    for name, actual in zip(names, results, strict=True):
        assert actual.equals(sample_example(name))


def test_fits_run_under_spawn():
    expected = sample_example("demo")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        fit = pool.submit(pymcp.example("demo").fit, iter=200, diagnostics=False, seed=1).result()
    assert fit.draws().equals(expected)


@pytest.mark.parametrize("name", EXAMPLE_BY_SAMPLER.values())
@pytest.mark.usefixtures("sigint_handler")
def test_sigint_stops_the_chains(name, monkeypatch):
    sample_example(name)
    counters = []

    def interrupt_long_runs(self, tasks, count_completed, run=executor.ChainExecutor.run):
        def count_and_interrupt():
            if count_completed() > 5000:
                counters.append(count_completed)
                signal.raise_signal(signal.SIGINT)
            return count_completed()

        run(self, tasks, count_and_interrupt)

    monkeypatch.setattr(executor.ChainExecutor, "run", interrupt_long_runs)
    with pytest.raises(KeyboardInterrupt):
        pymcp.example(name).fit(iter=2_000_000, cores=2, quiet=True)
    assert counters[0]() < 2_000_000
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("pymcp")]


@pytest.mark.parametrize("name", EXAMPLE_BY_SAMPLER.values())
@pytest.mark.parametrize("quiet", [False, True])
def test_a_slow_fit_shows_progress_unless_quiet(name, quiet, monkeypatch, capsys):
    monkeypatch.setattr(executor, "_PROGRESS_DELAY_SECONDS", 0.0)
    pymcp.example(name).fit(quiet=quiet, seed=1)
    assert ("Sampling" in capsys.readouterr().err) != quiet


@pytest.mark.parametrize("quiet", [False, True])
def test_compilation_is_announced_once_unless_quiet(quiet, capsys):
    with event.install_listener("numba:compile", executor.CompileNotice(quiet)):
        for _ in range(2):
            numba.njit(lambda: 1)()
    assert capsys.readouterr().err.count("Compiling the sampler") == (not quiet)


def test_fits_work_without_the_jit():
    script = """
import json, pymcp
options = {"chains": 1, "iter": 40, "warmup": 0, "diagnostics": False, "seed": 1}
fits = [pymcp.example(name).fit(**options) for name in ("nile", "coal")]
data = {"y": [4.0, 6.0, 5.5, 4.5], "id": ["a", "a", "b", "b"]}
fits.append(pymcp.mcp("y ~ 1 + (1|id)", data, {"Intercept_1_id_sd": 0.2}, **options))
print(json.dumps([fit.summary()["mean"].to_dict() for fit in fits]))
"""
    command, environment = [sys.executable, "-W", "error", "-c", script], {"NUMBA_DISABLE_JIT": "1"}
    nile, coal, grouped = json.loads(subprocess.check_output(command, env=os.environ | environment))
    assert [nile["cp_1"], coal["cp_1"]] == pytest.approx([1898.5, 1891], abs=4)
    assert grouped["Intercept_1"] == pytest.approx(5, abs=0.5)
