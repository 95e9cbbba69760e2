"""Simulation studies: the bias, precision, coverage and power of models over replicates."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from pymcp.errors import McpError, warn
from pymcp.results.summary.tables import SUMMARY_COLUMNS
from pymcp.runtime import create_generator
from pymcp.typing import FamilyName, LinkName, SamplerName, Seed
from pymcp.validation import check_choice, check_count, check_width
from pymcp.workflows import performance
from pymcp.workflows.parallel import run_tasks, select_fit_arguments
from pymcp.workflows.performance import POINT_COLUMN
from pymcp.workflows.replicates import ReplicateResult, Truth, read_candidate, run_replicate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PILOT_SIZE = 20  # a model that fails on this many initial replicates stops the study
_MAX_GRID_POINTS = 10_000
_KEY_COLUMNS = ["model", POINT_COLUMN, "replicate"]
_ESTIMATE_COLUMNS = ["parameter", *_KEY_COLUMNS, "truth", *SUMMARY_COLUMNS, "converged", "error"]
_PROBABILITY_COLUMNS = ["hypothesis", *_KEY_COLUMNS, "prob", "converged", "error"]
_MEASURES = ("bias", "rmse", "sd", "coverage", "power")
_RESULT_COLUMNS = {*_ESTIMATE_COLUMNS, *_PROBABILITY_COLUMNS, "not_converged", "failed"} | {
    measure + suffix for measure in _MEASURES for suffix in ("", "_mcse", "_lower", "_upper")
}


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The result of `study`. With a grid, each table has a column per key of the grid.

    Attributes:
        table: Performance by parameter, model and grid point.
        replicates: Each fit's summary, by parameter.
        width: The probability of the intervals.
        hypotheses: Power by hypothesis, model and grid point. It is empty without hypotheses.
        grid: The values of each argument that `generate` was called with.
    """

    table: pd.DataFrame
    replicates: pd.DataFrame
    width: float
    hypotheses: pd.DataFrame
    grid: dict[str, list[Any]]

    def __repr__(self) -> str:
        return "\n\n".join(t.to_string(float_format="{:.3g}".format) for t in self._get_tables())

    def _repr_html_(self) -> str:
        return "".join(t.to_html(float_format="{:.3g}".format) for t in self._get_tables())

    def _get_tables(self) -> list[pd.DataFrame]:
        table = self.table.loc[:, ~self.table.columns.str.endswith(("_lower", "_upper"))]
        return [table, self.hypotheses] if len(self.hypotheses) else [table]

    def plot(
        self,
        pars: str | Sequence[str] | None = None,
        *,
        type: Literal["power", "performance"] | None = None,
    ) -> Figure:
        """Plot power curves, or the bias, precision, coverage and power of parameters.

        Args:
            pars: The parameters to show. The default is all that have a true value, or for
                power curves the hypotheses if there are any.
            type: "power" draws power along the first key of the grid. The default is "power"
                if the study has hypotheses and `pars` is not given, else "performance".

        Returns:
            A Matplotlib figure. Bars and bands are 95% Monte Carlo intervals.

        Example:
            >>> result.plot().savefig("power.png")
        """
        from pymcp.plots.studies import plot_performance, plot_power, select_parameters

        check_choice("type", type, ("power", "performance", None))
        if pars is None and len(self.hypotheses) and type != "performance":
            return plot_power(self.hypotheses, list(self.grid))
        table = select_parameters(self.table, pars)
        if type == "power":
            return plot_power(table, list(self.grid))
        return plot_performance(table, list(self.grid), self.width)


def study(
    models: Mapping[Any, Any],
    generate: Callable[..., Any],
    n: int = 1000,
    *,
    hypotheses: str | Sequence[str] | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    truth: Truth | None = None,
    threshold: float = 0.975,
    width: float = 0.95,
    prior: Mapping[str, Any] | None = None,
    family: FamilyName = "gaussian",
    par_x: str | None = None,
    link: LinkName | None = None,
    sample: Literal["post", "both"] = "post",
    chains: int = 4,
    iter: int = 2500,
    warmup: int = 1000,
    sampler: SamplerName = "native",
    inits: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    min_segment: Any = None,
    diagnostics: Mapping[str, float | None] | bool | None = None,
    seed: Seed = None,
    cores: int | None = None,
    quiet: bool = False,
) -> Study:
    """Fit each model to `n` simulated frames.

    Args:
        models: By name, a model's formulas or a dict of `mcp` arguments. The dict may also hold
            its own `hypotheses` and `truth`, and `prepare`, a function that reshapes the frame.
        generate: Returns a frame, given a NumPy Generator and a grid point as keywords.
        n: The number of replicates at each grid point.
        hypotheses: Directional hypotheses, in the language of `Fit.hypothesis`.
        grid: The values of each keyword of `generate`. Every combination is run.
        truth: True values by parameter, or a function of the grid point's keywords that returns
            them. The default is the values that `Fit.simulate` recorded.
        threshold: The posterior probability above which a hypothesis counts toward power.
        width: The probability of the intervals.
        prior: As in `mcp`, as are the following.
        family: The response distribution.
        par_x: The change-point variable.
        link: The link of the mean.
        sample: "post" or "both".
        chains: The number of chains in each fit.
        iter: The number of draws kept from each chain.
        warmup: The number of draws that each chain discards.
        sampler: The backend.
        inits: Initial values by parameter.
        min_segment: The minimum length of a segment.
        diagnostics: The thresholds of `converged` and of the warnings.
        seed: An integer or a NumPy Generator. Results do not depend on `cores`.
        cores: The number of replicates to run in parallel. The default is joblib's configured
            `n_jobs`, or else all cores.
        quiet: Show no progress bar.

    Returns:
        A `Study`, with `table`, `hypotheses`, `replicates` and `plot`.

    Example:
        >>> def generate(rng, row_count):
        ...     x = np.linspace(0, 10, row_count)
        ...     return {"x": x, "y": rng.normal(1.0 * (x >= 5))}
        >>> result = pymcp.study(
        ...     {"step": "y ~ 1, ~ 1"}, generate, 200, par_x="x", seed=1,
        ...     hypotheses=["Intercept_2 > Intercept_1"], grid={"row_count": [20, 40, 80]},
        ... )
        >>> result.hypotheses
    """
    defaults = select_fit_arguments(locals()) | {"hypotheses": hypotheses, "truth": truth}
    n, width = check_count("n", n), check_width(width)
    if not isinstance(threshold, Real) or not 0 < threshold < 1:
        raise McpError(f"threshold must lie between 0 and 1, such as 0.975; got {threshold!r}.")
    if not isinstance(models, Mapping) or not models:
        raise McpError('models must map names to models, as in {"step": "y ~ 1, ~ 1"}.')
    candidates = [read_candidate(name, model, defaults) for name, model in models.items()]
    axes = _read_grid(grid)
    _check_generate(generate, axes)
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    task, rng = partial(run_replicate, candidates, generate, points, width), create_generator(seed)

    def run_replicates(indices: range) -> list[ReplicateResult]:
        return run_tasks(
            task, indices, total=len(indices), unit="replicate", seed=rng, cores=cores, quiet=quiet
        )

    task_indices, pilot_size = range(n * len(points)), max(_PILOT_SIZE, len(points))
    results = run_replicates(task_indices[:pilot_size])
    _check_pilot_failures(*_collect_records(results))
    results += run_replicates(task_indices[pilot_size:])
    estimates, probabilities = _collect_records(results)
    errors = estimates["error"].dropna()
    if len(errors):
        warn(
            f"{len(errors)} of {len(results) * len(candidates)} fits failed and are omitted from "
            f"the tables; see `error` in `replicates`. The first: {errors.iloc[0]}"
        )

    rates = (estimates.groupby(["model", POINT_COLUMN], sort=False)["error"].count() / n).to_dict()
    table = performance.summarize_replicates(
        estimates[estimates["error"].isna()], "parameter", performance.summarize_estimates, rates
    )
    power = pd.DataFrame(columns=["model", POINT_COLUMN, "power"]).rename_axis("hypothesis")
    if len(probabilities):
        summarize = partial(performance.summarize_probabilities, threshold=threshold)
        power = performance.summarize_replicates(probabilities, "hypothesis", summarize, rates)
    replicates = estimates[_ESTIMATE_COLUMNS].set_index("parameter")
    table, replicates, power = (_add_grid_columns(t, points) for t in (table, replicates, power))
    return Study(table, replicates, width, power, axes)


def _read_grid(grid: object) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping | None):
        raise McpError(f'grid must be a dict such as {{"subject_count": [20, 40]}}; got {grid!r}.')
    axes = {}
    for name, values in (grid or {}).items():
        if not isinstance(name, str) or name in _RESULT_COLUMNS:
            raise McpError(
                f"grid has the key {name!r}. Its keys must be strings that are not columns of the "
                "result. Rename it, here and in generate."
            )
        is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        axes[name] = list(itertools.islice(values, _MAX_GRID_POINTS + 1)) if is_list else []
        if not axes[name]:
            raise McpError(f"grid[{name!r}] must be a non-empty list of values; got {values!r}.")
    if math.prod(map(len, axes.values())) > _MAX_GRID_POINTS:
        raise McpError(f"grid has more than {_MAX_GRID_POINTS:,} points, which is the limit.")
    return axes


def _check_generate(generate: Any, keywords: Iterable[str]) -> None:
    try:
        inspect.signature(generate).bind(None, **dict.fromkeys(keywords))
    except TypeError as error:
        raise McpError(
            f"generate must be callable as generate({', '.join(['rng', *keywords])}), with a NumPy "
            f"Generator and the keys of grid: {error}."
        ) from None


def _collect_records(results: list[ReplicateResult]) -> tuple[pd.DataFrame, pd.DataFrame]:
    estimates = [record for result in results for record in result.estimates]
    probabilities = [record for result in results for record in result.probabilities]
    return (
        pd.DataFrame(estimates, columns=[*_ESTIMATE_COLUMNS, "has_power"]),
        pd.DataFrame(probabilities, columns=_PROBABILITY_COLUMNS),
    )


def _check_pilot_failures(estimates: pd.DataFrame, probabilities: pd.DataFrame) -> None:
    for key, records in (("model", estimates), ("hypothesis", probabilities)):
        for name, errors in records.groupby(key, sort=False)["error"]:
            if errors.notna().all():
                raise McpError(f"The {key} '{name}' failed on every replicate. {errors.iloc[0]}")


def _add_grid_columns(table: pd.DataFrame, points: list[dict[str, Any]]) -> pd.DataFrame:
    """Replace the index of each row's grid point by a column per key of the grid."""
    table, column_index = table.copy(), list(table.columns).index(POINT_COLUMN)
    point_indices = table.pop(POINT_COLUMN).to_numpy(int)
    for name in reversed(points[0]):
        values = pd.Series([point[name] for point in points])
        table.insert(column_index, name, values.iloc[point_indices].set_axis(table.index))
    return table
