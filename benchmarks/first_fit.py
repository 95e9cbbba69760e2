"""Time the README's example in a new process, with an empty and then a warm compilation cache.

    python benchmarks/first_fit.py [OTHER_PYTHON ...]

Each interpreter's installation of pymcp is copied without its cache. Times include the imports.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WARM_RUN_COUNT = 3
EXAMPLE = """
import numpy as np, pymcp
model = "y ~ 1, ~ cp((1|id)) + 0 + x"
design = {"x": np.tile(np.linspace(0, 100, 30), 6), "id": np.repeat(list("ABCDEF"), 30)}
empty = pymcp.mcp(model, design, sample=False)
data = empty.simulate(design, Intercept_1=20, x_2=0.5, cp_1=50, sigma_1=2, cp_1_id_sd=15, seed=1)
assert pymcp.mcp(model, data, seed=1, quiet=True).converged
"""


def copy_installation(python: str, target_directory: Path) -> None:
    """Copy the package and, in a source checkout, the grammar beside it. Compile to bytecode."""
    command = [python, "-c", "import pymcp; print(pymcp.__path__[0])"]
    package = Path(subprocess.check_output(command, cwd=target_directory, text=True).strip())
    ignore = shutil.ignore_patterns("__pycache__")
    for source in filter(Path.exists, (package, package.with_name("grammar"))):
        shutil.copytree(source, target_directory / source.name, ignore=ignore)
    subprocess.run([python, "-m", "compileall", "-q", target_directory], check=True)


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_example(python: str, directory: Path) -> tuple[float, float]:
    """Return the wall and the CPU seconds."""
    names = ("PYTHONPATH", "HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")
    environment = os.environ | dict.fromkeys(names, str(directory))
    start_time, start_cpu_seconds = time.perf_counter(), get_child_cpu_seconds()
    subprocess.run([python, "-c", EXAMPLE], cwd=directory, env=environment, check=True)
    return time.perf_counter() - start_time, get_child_cpu_seconds() - start_cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pythons", nargs="*", help="interpreters to compare with this one")
    print("| Interpreter | First fit, s | CPU s | Warm cache, s | CPU s |\n|---|--:|--:|--:|--:|")
    for python in (sys.executable, *parser.parse_args().pythons):
        with tempfile.TemporaryDirectory() as name:
            copy_installation(python, Path(name))
            first, *warm = (time_example(python, Path(name)) for _ in range(1 + WARM_RUN_COUNT))
        cells = " | ".join(f"{seconds:.2f}" for seconds in (*first, *min(warm)))
        print(f"| {python} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
