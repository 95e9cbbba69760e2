"""`fit_many`, and the parallel execution that it shares with `study`."""

import gc
import inspect
import io
import threading
import weakref

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from threadpoolctl import threadpool_info

import pymcp
from pymcp.workflows import batch, parallel

STEP = "y ~ 1, ~ 1"
OPTIONS = {"par_x": "x", "iter": 300, "warmup": 200, "diagnostics": False, "seed": 1}
CHANGE_POINTS = {"a": 10, "b": 20, "c": 30}


@pytest.fixture
def data():
    rng, x = np.random.default_rng(1), np.arange(40)
    return pd.concat(
        pd.DataFrame({"name": name, "x": x, "y": rng.normal(10.0 * (x >= location))})
        for name, location in CHANGE_POINTS.items()
    )


def test_each_series_is_fitted_separately(data):
    original = data.copy()
    table = pymcp.fit_many(STEP, data, by="name", **OPTIONS)
    expected = {name: location - 0.5 for name, location in CHANGE_POINTS.items()}
    assert table.loc["cp_1"].set_index("name")["mean"].to_dict() == pytest.approx(expected, abs=0.1)
    assert len(table) == 3 * 4
    assert table["error"].isna().all()
    assert data.equals(original)
    indexed = pymcp.fit_many(STEP, data.set_index("name", drop=False), by="name", **OPTIONS)
    pd.testing.assert_frame_equal(indexed, table)


def test_failed_series_does_not_affect_others(data):
    expected = pymcp.fit_many(STEP, data, by="name", **OPTIONS).query("name != 'a'")
    data.loc[data["name"] == "a", "y"] = 1.0
    with pytest.warns(pymcp.McpWarning, match="Of 3 series, 1 failed"):
        table = pymcp.fit_many(STEP, data, by="name", **OPTIONS)
    (error,) = table.loc[table["name"] == "a", "error"]
    assert "constant" in error
    assert table.query("name != 'a'")["mean"].equals(expected["mean"])


def test_warnings_are_aggregated(data):
    with pytest.warns(pymcp.McpWarning, match="3 had warnings") as caught:
        table = pymcp.fit_many(STEP, data, by="name", par_x="x", iter=20, seed=1)
    assert len(caught) == 1
    assert not table["converged"].any()
    assert table["warning"].str.contains("ESS").all()


def test_series_may_have_several_keys_missing_keys_and_own_dates(data):
    starts = data["name"].map({"a": "2020-01-01", "b": "2021-01-01", "c": "2022-01-01"})
    data["x"] = pd.to_datetime(starts) + pd.to_timedelta(data["x"], unit="D")
    data["site"] = data["name"].map({"a": "north", "b": "north"})
    dates = pymcp.fit_many(STEP, data, by=["site", "name"], **OPTIONS).loc["cp_1", "mean_date"]
    assert dates.dt.strftime("%F").tolist() == ["2020-01-11", "2021-01-21", "2022-01-31"]


def test_order_of_text_dates_is_inferred_from_all_series(data):
    data["x"] = pd.Timestamp("2020-03-01") + pd.to_timedelta(data["x"], unit="D")
    data = data[(data["name"] != "a") | (data["x"] <= "2020-03-12")]
    from_csv = pd.read_csv(io.StringIO(data.to_csv(date_format="%d/%m/%Y")))
    actual, expected = (pymcp.fit_many(STEP, rows, "name", **OPTIONS) for rows in (from_csv, data))
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "nme"}, "'name'"),
        ({"by": []}, "by must"),
        ({"by": "mean_date"}, "also a column of the result"),
        ({"by": "site"}, "'site'.*lookalike"),
        ({"by": ["name", "batch"]}, "'batch'.*marks a missing value"),
        ({"model": "z ~ 1, ~ 1"}, "Every series failed.*'z'"),
        ({"cores": 0}, "cores"),
        ({"sample": "prior"}, "require posterior draws"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message, data):
    data = data.assign(mean_date=1, site=["north", "North"] * 60, batch=["a", "NA"] * 60)
    with pytest.raises(pymcp.McpError, match=message):
        pymcp.fit_many(**{"model": STEP, "data": data, "by": "name", **OPTIONS, **arguments})


@pytest.mark.parametrize("function", [pymcp.fit_many, pymcp.study])
def test_signature_has_every_option_of_mcp(function):
    actual, expected = (inspect.signature(f).parameters for f in (function, pymcp.mcp))
    names = expected.keys() - {"model", "data"}
    assert {n: actual[n].default for n in names} == {n: expected[n].default for n in names}


def test_fit_many_releases_finished_fits(data, monkeypatch):
    references, live_counts = [], []

    def fit_and_count_live_draws(*arguments):
        gc.collect()
        live_counts.append(sum(reference() is not None for reference in references))
        fit = parallel.fit_on_one_core(*arguments)
        references.append(weakref.ref(fit._state.get_draws().values))
        return fit

    monkeypatch.setattr(batch, "fit_on_one_core", fit_and_count_live_draws)
    pymcp.fit_many(STEP, data, by="name", cores=1, **OPTIONS)
    assert live_counts == [0, 0, 0]


def test_tasks_run_concurrently_on_one_core_each():
    barrier = threading.Barrier(3, timeout=30)

    def count_blas_threads(index, rng):
        if index:
            barrier.wait()
        return max(pool["num_threads"] for pool in threadpool_info())

    options = {"total": 4, "unit": "task", "seed": 1, "quiet": True}
    assert parallel.run_tasks(count_blas_threads, range(4), cores=3, **options) == [1] * 4
    with joblib.parallel_config(n_jobs=3):
        assert parallel.run_tasks(count_blas_threads, range(4), cores=None, **options) == [1] * 4
    with joblib.parallel_config(n_jobs=1):
        threads = parallel.run_tasks(
            lambda *_: threading.get_ident(), range(4), cores=None, **options
        )
    assert set(threads) == {threading.get_ident()}


def test_results_do_not_depend_on_joblib_backend(data):
    def compute_tables(cores):
        models = {"half": {"model": "y ~ x", "prepare": lambda rows: rows[::2]}}
        study = pymcp.study(
            models,
            lambda rng: {"x": range(16), "y": rng.normal(size=16)},
            4,
            cores=cores,
            **OPTIONS,
        )
        return pymcp.fit_many(STEP, data, "name", cores=cores, **OPTIONS), study.replicates

    expected, results = compute_tables(1), [compute_tables(3)]
    for backend in ("loky", "multiprocessing"):
        with joblib.parallel_config(backend=backend):
            results.append(compute_tables(2))
    with (
        LocalCluster(
            2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
        get_task_stream() as stream,
    ):
        results.append(compute_tables(None))
    assert stream.data
    assert expected[1].loc["x_1", "mean"].nunique() == 4
    for tables in results:
        for table, expected_table in zip(tables, expected, strict=True):
            pd.testing.assert_frame_equal(table, expected_table, check_exact=True)
