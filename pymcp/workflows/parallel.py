"""Run independent, seeded tasks through joblib."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from pymcp.errors import McpError
from pymcp.fit import Fit
from pymcp.fitting import fit_model
from pymcp.runtime import create_generator, create_seed_sequence
from pymcp.typing import Seed
from pymcp.validation import check_choice, check_count, check_name

# The arguments of `mcp` that a caller may set; `fit_on_one_core` sets the others.
FIT_ARGUMENTS = sorted(
    inspect.signature(fit_model).parameters.keys() - {"data", "seed", "cores", "quiet"}
)


def run_tasks[Item, Result](
    task: Callable[[Item, np.random.Generator], Result],
    items: Iterable[Item],
    *,
    total: int,
    unit: str,
    seed: Seed,
    cores: int | None,
    quiet: bool,
) -> list[Result]:
    """Call `task(item, rng)` for each of `total` items, and return the results in order.

    An item's generator depends only on the seed and its index, so results do not depend on the
    workers. A task must use one core. Items are consumed lazily, and only results are kept.
    `cores=None` takes `n_jobs` from `joblib.parallel_config`, and otherwise all cores.
    """
    import joblib
    from threadpoolctl import threadpool_limits
    from tqdm.auto import tqdm

    check_choice("quiet", quiet, (False, True))
    worker_count = joblib.parallel.get_active_backend()[1] or -1
    if cores is not None:
        worker_count = check_count("cores", cores)
    root = create_seed_sequence(create_generator(seed))
    calls = ((item, np.random.default_rng(root.spawn(1)[0])) for item in items)

    def iterate_results() -> Iterator[Result]:
        # The first task runs in this thread, so that workers find the sampler compiled and cached.
        for item, rng in islice(calls, 1):
            yield task(item, rng)
        backend, _ = joblib.parallel.get_active_backend(prefer="threads")
        return_as = "generator" if backend.supports_return_generator else "list"
        # The multiprocessing backend cannot pickle a lambda without this wrapper.
        call = joblib.delayed(joblib.wrap_non_picklable_objects(task))
        parallel = joblib.Parallel(n_jobs=worker_count, prefer="threads", return_as=return_as)
        yield from parallel(call(item, rng) for item, rng in calls)

    with threadpool_limits(1):
        return list(
            tqdm(iterate_results(), total=total, unit=unit, delay=1, disable=quiet, leave=False)
        )


def select_fit_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a function's `arguments` that it passes on to `mcp`."""
    return {name: arguments[name] for name in FIT_ARGUMENTS if name in arguments}


def check_arguments(arguments: Mapping[str, Any]) -> None:
    """Reject, before any work, arguments that `fit_on_one_core` cannot pass on."""
    for name in arguments:
        check_name("argument", name, FIT_ARGUMENTS)
    if (sample := arguments.get("sample", "post")) not in ("post", "both"):
        raise McpError(
            f'These fits require posterior draws, so sample must be "post" or "both"; '
            f"got {sample!r}."
        )


def fit_on_one_core(arguments: Mapping[str, Any], data: Any, rng: np.random.Generator) -> Fit:
    """Fit without progress output. Warnings are only recorded in `fit.warnings`."""
    return fit_model(**arguments, data=data, seed=rng, cores=1, quiet=True)


def format_error(error: Exception) -> str:
    return str(error) if isinstance(error, McpError) else f"{type(error).__name__}: {error}"
