"""Run the `jags` program, and exchange numbers with it at full precision."""

import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pymcp.backends.jags.syntax import render_loop
from pymcp.errors import McpError
from pymcp.typing import FloatArray

POLL_INTERVAL_SECONDS = 0.02
LOG_FILE_NAME = "jags.log"
LOG_TAIL_LINE_COUNT = 6


def find_executable() -> str:
    path = shutil.which("jags")
    if path is None:
        raise McpError(
            "sampler='jags' requires the `jags` program, which is not on the PATH. Install it with "
            "`apt-get install jags` (Debian, Ubuntu), `brew install jags` (macOS) or from "
            "https://mcmc-jags.sourceforge.io, or use the default sampler='native'."
        )
    return path


def format_r_dump(values: Mapping[str, Any]) -> str:
    """Format numbers and arrays in the R syntax that JAGS reads. NaN becomes NA."""
    lines = []
    for name, value in values.items():
        array = np.asarray(value, float)
        text = f"c({','.join(map(repr, array.ravel(order='F').tolist()))})".replace("nan", "NA")
        if array.ndim > 1:
            text = f"structure({text}, .Dim = c({','.join(map(str, array.shape))}))"
        lines.append(f'"{name}" <- {text}\n')
    return "".join(lines)


def render_output_lines(nodes: Sequence[str], value_count: int) -> list[str]:
    """Return relations that encode the values of `nodes` in the node `output`, for `read_output`.

    JAGS writes six digits, too few for a time in seconds or for the intercept that goes with it.
    So each value is written as a binary exponent and three parts of its mantissa.
    """
    relations = [
        "output[1, j] <- round(log(abs(reported[j]) + (reported[j] == 0)) / log(2))",
        "digits[j] <- reported[j] / 2^output[1, j] * 2^18",
        "output[2, j] <- trunc(digits[j])",
        "output[3, j] <- trunc((digits[j] - output[2, j]) * 2^19)",
        "output[4, j] <- ((digits[j] - output[2, j]) * 2^19 - output[3, j]) * 2^19",
    ]
    return [f"reported <- c({', '.join(nodes)})", *render_loop("j", f"1:{value_count}", relations)]


def read_output(directory: Path, value_count: int) -> FloatArray:
    """Decode the monitored `output` of a finished run, as iterations by values."""
    try:
        parts = np.loadtxt(directory / "CODAchain1.txt", usecols=1).reshape(value_count, 4, -1)
    except (OSError, ValueError) as error:
        raise McpError(f"JAGS exited with status 0, but its output is invalid: {error}") from None
    exponent, high, middle, low = parts.transpose(1, 2, 0)
    return np.ldexp(high + (middle + low / 2**19) / 2**19, exponent.astype(int) - 18)


def run_scripts(
    directories: Sequence[Path], max_process_count: int, on_poll: Callable[[], object]
) -> None:
    """Run the file `script` in each directory. No process outlives this call."""
    executable, pending = find_executable(), list(directories)
    running: dict[Path, subprocess.Popen[bytes]] = {}
    try:
        while pending or running:
            while pending and len(running) < max_process_count:
                directory = pending.pop(0)
                running[directory] = _start_process(executable, directory)
            time.sleep(POLL_INTERVAL_SECONDS)
            on_poll()
            for directory in [
                key for key, process in running.items() if process.poll() is not None
            ]:
                _check_exit(directory, running.pop(directory).returncode)
    finally:
        for process in running.values():
            process.kill()
            process.wait()


def _start_process(executable: str, directory: Path) -> subprocess.Popen[bytes]:
    with (directory / LOG_FILE_NAME).open("wb") as log:
        try:
            return subprocess.Popen(
                [executable, "script"],
                cwd=directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        except OSError as error:
            raise McpError(f"Cannot start JAGS at {executable!r}: {error}") from None


def _check_exit(directory: Path, status: int) -> None:
    if status == 0 and (directory / "CODAindex.txt").exists():
        return
    log_lines = (directory / LOG_FILE_NAME).read_text(errors="replace").strip().splitlines()
    signal = f" (killed by signal {-status})" if status < 0 else ""
    raise McpError(
        f"JAGS failed with exit status {status}{signal}. Try the default sampler='native'. "
        "The end of its log:\n" + "\n".join(log_lines[-LOG_TAIL_LINE_COUNT:])
    )
