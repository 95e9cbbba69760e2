"""The disk cache, on a package with one small entry point."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pymcp import numerics
from pymcp.numerics import cache

CALLEE_SOURCE = """
from pymcp.numerics.numba_compat import kernel

@kernel
def scale_value(value):
    return 2.0 * value
"""
CALLER_SOURCE = """
from pymcp.callee import scale_value
from pymcp.numerics.numba_compat import entry_point

@entry_point
def compute_result(value):
    return scale_value(value)

if __name__ == "__main__":
    print(compute_result(3.0), sum(compute_result.stats.cache_misses.values()))
"""


@pytest.fixture
def package_directory(tmp_path):
    directory = tmp_path / "pymcp"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(numerics.__file__).parent, directory / "numerics", ignore=ignore)
    for name, source in (("__init__", ""), ("callee", CALLEE_SOURCE), ("caller", CALLER_SOURCE)):
        (directory / f"{name}.py").write_text(source)
    return directory


def run_caller(package_directory):
    """Return the result, and whether it was compiled instead of loaded."""
    root = package_directory.parent
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    environment |= {"PYTHONPATH": root, "HOME": root / "home", "XDG_CACHE_HOME": root / "home"}
    command = [sys.executable, "-B", "-m", "pymcp.caller"]
    output = subprocess.check_output(command, cwd=root, env=environment, text=True).split()
    return float(output[0]), output[1] == "1"


def test_stale_and_damaged_entries_are_recompiled(package_directory):
    assert run_caller(package_directory) == (6.0, True)
    assert run_caller(package_directory) == (6.0, False)
    (package_directory / "callee.py").write_text(CALLEE_SOURCE.replace("2.0", "5.0"))
    assert run_caller(package_directory) == (15.0, True)
    (entry,) = package_directory.rglob("*.nbc")  # the stale entry was removed
    entry.write_bytes(entry.read_bytes()[:-100])
    assert run_caller(package_directory) == (15.0, True)


def test_an_unwritable_installation_caches_in_the_home_directory(package_directory):
    (package_directory / "numerics" / "__pycache__").touch()  # a file blocks even the superuser
    assert run_caller(package_directory) == (6.0, True)
    assert run_caller(package_directory) == (6.0, False)
    assert len(list((package_directory.parent / "home").rglob("*.nbc"))) == 1


@pytest.fixture
def file_cache(tmp_path):
    return cache.FileCache(cache.__name__, "function", [tmp_path / "package", tmp_path / "user"])


@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:-1] + b"?"])
def test_an_empty_or_altered_entry_is_a_miss_until_rewritten(file_cache, tmp_path, damage):
    file_cache.write("key", b"payload")
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(damage(entry.read_bytes()))
    assert file_cache.read("key") is None
    file_cache.write("key", b"payload")
    assert (file_cache.read("key"), file_cache.read("other key")) == (b"payload", None)


def test_a_read_only_directory_is_read_and_the_next_one_written(file_cache, tmp_path, monkeypatch):
    file_cache.write("old", b"old payload")

    def write_outside_package(path, content, write_bytes=Path.write_bytes):
        if path.parent.name == "package":
            raise PermissionError(path)
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_outside_package)
    file_cache.write("new", b"new payload")
    assert (file_cache.read("old"), file_cache.read("new")) == (b"old payload", b"new payload")
    assert sorted(path.parent.name for path in tmp_path.rglob("*.*")) == ["package", "user"]


def test_without_a_writable_directory_nothing_is_cached(file_cache, tmp_path):
    for name in ("package", "user"):
        (tmp_path / name).touch()
    file_cache.write("key", b"payload")
    assert file_cache.read("key") is None
