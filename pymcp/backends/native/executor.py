"""Run chains in threads, while the calling thread shows progress and handles Ctrl-C."""

import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from types import TracebackType
from typing import Any, Self

import numpy as np
from numba.core import event

_PROGRESS_DELAY_SECONDS, _REFRESH_SECONDS = 1.0, 0.1


class CompileNotice(event.Listener):
    """Prints one message when compilation starts after a cache miss."""

    def __init__(self, quiet: bool) -> None:
        self.is_pending = not quiet

    def on_start(self, _: event.Event) -> None:
        if self.is_pending:
            print("Compiling the sampler. Later fits load it from the cache.", file=sys.stderr)
        self.is_pending = False

    def on_end(self, _: event.Event) -> None:
        return


class ChainExecutor:
    """A thread pool. Kernels poll `stop[0]`, which is set when the `with` block exits."""

    def __init__(self, thread_count: int, iteration_count: int, quiet: bool) -> None:
        self.quiet = quiet
        self.stop = np.zeros(1, np.int64)
        self._pool = ThreadPoolExecutor(thread_count, thread_name_prefix="pymcp")
        self._total_count, self._completed_count = iteration_count, 0
        self._start_time = time.monotonic()
        self._progress_bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, error_type: type | None, error: object, traceback: TracebackType | None
    ) -> None:
        self.stop[0] = 1
        self._pool.shutdown(cancel_futures=True)
        if self._progress_bar is not None:
            self._progress_bar.close()

    def expect(self, iteration_count: int) -> None:
        """Add `iteration_count` to the total of the progress bar."""
        self._total_count += iteration_count

    def run(
        self, tasks: Sequence[Callable[[], object]], count_completed: Callable[[], int]
    ) -> None:
        """Run `tasks` to completion. `count_completed` returns their finished iterations."""
        futures = [self._pool.submit(task) for task in tasks]
        while wait(futures, _REFRESH_SECONDS).not_done:
            self._update_progress(self._completed_count + count_completed())
        for future in futures:
            future.result()
        self._completed_count += count_completed()
        self._update_progress(self._completed_count)

    def _update_progress(self, completed_count: int) -> None:
        if self.quiet or time.monotonic() - self._start_time < _PROGRESS_DELAY_SECONDS:
            return
        if self._progress_bar is None:
            from tqdm import tqdm

            self._progress_bar = tqdm(
                total=self._total_count, desc="Sampling", unit=" iterations", leave=False
            )
        self._progress_bar.total = self._total_count
        self._progress_bar.update(min(completed_count, self._total_count) - self._progress_bar.n)
