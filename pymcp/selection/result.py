"""`Selection`: what `select` returns."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from html import escape
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from pymcp.backends.native.transdimensional.priors import compute_count_priors
from pymcp.compiler.compiled_model import CompiledModel
from pymcp.errors import McpError
from pymcp.fit import Fit
from pymcp.results.comparison.information_criteria import compute_loo
from pymcp.results.prediction.evaluation import build_table, check_draws_size
from pymcp.results.summary.change_probability import build_bin_edges, tabulate_bins
from pymcp.results.summary.intervals import STATISTICS, summarize_draws
from pymcp.runtime import create_generator
from pymcp.selection import detection, display
from pymcp.selection.count_models import CountModels, LazyFits
from pymcp.selection.posterior import Posterior, RowQuery
from pymcp.selection.sampled import MAX_FITTED_COUNT
from pymcp.typing import FloatArray, Seed
from pymcp.validation import check_choice, check_count, check_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_DEFAULT_DRAW_COUNT = 4000
_MIN_FITTED_PROBABILITY = 0.05  # of a count whose `elpd` is computed without `max_cps`
_MAX_PLOT_CELL_COUNT, _MIN_PLOT_DRAW_COUNT = 10**7, 200


class Selection:
    """The posterior over the number and locations of change points.

    Attributes:
        fits: By number of change points, the fit of the stated formulas and family. Each is
            sampled on first use.
        warnings: What `select` warned of.
    """

    def __init__(
        self,
        compiled: CompiledModel,
        posterior: Posterior,
        models: CountModels,
        max_count: int | None,
        warnings: tuple[str, ...],
    ) -> None:
        self._compiled, self._posterior, self._models = compiled, posterior, models
        self._max_count, self.warnings = max_count, warnings
        self.fits: Mapping[int, Fit] = LazyFits(models, len(posterior.count_probabilities) - 1)

    @property
    def prob_change(self) -> float:
        """The probability of at least one change point."""
        return min(float(self._posterior.count_probabilities[1:].sum()), 1.0)

    @property
    def prob_count(self) -> pd.Series:
        """The probability of each number of change points. Unlike `table`, it fits nothing."""
        return pd.Series(self._posterior.count_probabilities, name="prob").rename_axis("count")

    @property
    def best(self) -> Fit:
        """The entry of `fits` for the most probable number."""
        return self.fits[int(self._posterior.count_probabilities.argmax())]

    @property
    def noise(self) -> pd.DataFrame:
        """The probability `prob` of each noise model, from the most probable."""
        return self._posterior.tabulate_noise()

    @cached_property
    @np.errstate(all="ignore")
    def table(self) -> pd.DataFrame:
        """`log_evidence`, `log_evidence_mcse`, `prob` and `elpd` by count; computed lazily."""
        table = self._posterior.tabulate_evidence().rename_axis("count")
        log_priors = np.log(compute_count_priors(self._max_count, len(table)))
        table["prob"] = special.softmax(table["log_evidence"].to_numpy() + log_priors)
        lists_all = self._max_count is not None and self._max_count <= MAX_FITTED_COUNT
        table["elpd"] = [
            compute_loo(self._models.get_fit(count)._state).elpd
            if lists_all or (count <= MAX_FITTED_COUNT and probability >= _MIN_FITTED_PROBABILITY)
            else np.nan
            for count, probability in enumerate(table["prob"])
        ]
        return table

    @np.errstate(all="ignore")
    def find_change_points(self, prob: float = 0.8, *, width: float = 0.95) -> pd.DataFrame:
        """List the changes that the data support, averaged over counts and noise models.

        Args:
            prob: The probability with which a window of x must hold a change point.
            width: The probability of each interval, given that the change is real.

        Returns:
            A row per change, with its location (`median`, `lower`, `upper`), its probability
            `prob`, and the medians and intervals of `jump` and `slope_change` on the link scale,
            and of `sigma_ratio` if sigma is modeled. With several responses, each has its own.

        Example:
            >>> selection.find_change_points(prob=0.9)
        """
        columns = self._summarize_changes(prob, width)
        return detection.tabulate_changes(columns, self._edges, self._compiled.axis)

    def compute_change_probability(self, bins: Any = None) -> pd.DataFrame:
        """Return the probability that a change point lies in each interval of x.

        Args:
            bins: The number of equal intervals, or their edges in x's own type. By default, the
                gaps between observed x, merged to at most 1,000.

        Returns:
            A row per interval, with `start`, `end` and `prob`.

        Example:
            >>> selection.compute_change_probability().nlargest(3, "prob")
        """
        edges = build_bin_edges(self._edges, self._compiled.axis, bins)
        probabilities = detection.compute_bin_probabilities(self._posterior.change_points, edges)
        return tabulate_bins(edges, probabilities, self._compiled.axis)

    def fitted(
        self,
        newdata: Any = None,
        dpar: Literal["epred", "mu", "sigma"] = "epred",
        scale: Literal["response", "linear"] = "response",
        *,
        summary: bool = True,
        width: float = 0.95,
        rate: bool = False,
        ndraws: int | None = None,
    ) -> pd.DataFrame | FloatArray:
        """Compute the expected response without lags, averaged over counts and noise models.

        Args:
            newdata: The rows; by default, the fitted ones.
            dpar: "sigma" gives the scale of the noise instead. "mu" is a synonym of "epred".
            scale: "linear" gives the linear predictor.
            summary: False returns an array of draws by rows.
            width: The probability of the interval from `.lower` to `.upper`.
            rate: Divide by the trials.
            ndraws: The number of evenly spaced draws; by default, at most 4,000.

        Returns:
            The rows with `.mean`, `.sd`, `.lower` and `.upper` added.

        Example:
            >>> selection.fitted()[[".mean", ".lower", ".upper"]]
        """
        has_sigma = "sigma" in self._compiled.model.dpars
        check_choice("dpar", dpar, ("epred", "mu", *["sigma"] * has_sigma))
        check_choice("scale", scale, ("response", "linear"))
        quantity: Any = "sigma" if dpar == "sigma" else "epred"
        query = RowQuery(newdata, quantity, scale, rate, self._choose_draw_count(ndraws))
        return self._evaluate_curves(query, summary, width, 0)

    def predict(
        self,
        newdata: Any = None,
        *,
        summary: bool = True,
        width: float = 0.95,
        rate: bool = False,
        ndraws: int | None = None,
        seed: Seed = None,
    ) -> pd.DataFrame | FloatArray:
        """Draw new responses, averaged over counts and noise models.

        Autocorrelation widens the noise, but no row is conditioned on the observed ones.

        Args:
            newdata: The rows; by default, the fitted ones.
            summary: False returns an array of draws by rows.
            width: The probability of the interval from `.lower` to `.upper`.
            rate: Divide by the trials.
            ndraws: The number of evenly spaced draws; by default, at most 4,000.
            seed: An integer or a NumPy Generator.

        Returns:
            The rows with `.mean`, `.sd`, `.lower` and `.upper` added.

        Example:
            >>> selection.predict({"x": [101, 102]}, seed=1)
        """
        query = RowQuery(newdata, "prediction", "response", rate, self._choose_draw_count(ndraws))
        return self._evaluate_curves(query, summary, width, seed)

    @np.errstate(all="ignore")
    def plot(self, ax: Axes | None = None) -> Figure:
        """Plot the data with the averaged curve, the change probability along x, and the counts.

        Args:
            ax: Draw only the counts, on these axes.

        Returns:
            A figure that pyplot does not manage.

        Example:
            >>> selection.plot().savefig("changes.png")
        """
        from pymcp.plots import selections

        probabilities = self._posterior.count_probabilities
        priors = compute_count_priors(self._max_count, len(probabilities))
        if ax is not None:
            return selections.plot_counts(probabilities, priors, ax)
        model = self._compiled.model
        affordable_count = max(
            _MAX_PLOT_CELL_COUNT // model.rows.responses.size, _MIN_PLOT_DRAW_COUNT
        )
        query = RowQuery(None, "epred", "response", True, self._choose_draw_count(affordable_count))
        edges = build_bin_edges(self._edges, self._compiled.axis, None)
        contents = selections.SelectionPlot(
            compiled=self._compiled,
            curves=self._summarize_rows(query, model.rows.responses.size, 0.95, 0),
            changes=self._summarize_changes(0.8, 0.95),
            bin_edges=edges,
            bin_probabilities=detection.compute_bin_probabilities(
                self._posterior.change_points, edges
            ),
            count_probabilities=probabilities,
            count_priors=priors,
        )
        return selections.plot_selection(contents)

    def __repr__(self) -> str:
        sections = display.build_sections(self.find_change_points(), self.prob_count, self.noise)
        return "\n\n".join(display.format_section(*section) for section in sections)

    def _repr_html_(self) -> str:
        sections = display.build_sections(self.find_change_points(), self.prob_count, self.noise)
        return "\n".join(
            f"<p><b>{escape(title)}</b></p>{'' if table.empty else table.to_html(border=0)}"
            for title, table in sections
        )

    @cached_property
    def _edges(self) -> FloatArray:
        return np.unique(self._compiled.model.rows.x)

    def _summarize_changes(self, prob: float, width: float) -> dict[str, FloatArray]:
        if isinstance(prob, bool) or not isinstance(prob, Real) or not 0 < float(prob) <= 1:
            raise McpError(f"prob must be above 0 and at most 1, such as 0.8, not {prob!r}.")
        change_points = self._posterior.change_points
        return detection.summarize_changes(change_points, self._edges, prob, check_width(width))

    def _choose_draw_count(self, ndraws: int | None) -> int:
        requested = _MAX_DEFAULT_DRAW_COUNT if ndraws is None else check_count("ndraws", ndraws)
        return min(requested, len(self._posterior.change_points.counts))

    def _summarize_rows(
        self, query: RowQuery, row_count: int, width: float, seed: Seed
    ) -> FloatArray:
        statistics = np.empty((row_count, len(STATISTICS)))
        for indices, values in self._posterior.iterate_draws(query, create_generator(seed)):
            statistics[indices] = summarize_draws(values, width)
        return statistics

    @np.errstate(all="ignore")
    def _evaluate_curves(
        self, query: RowQuery, summary: bool, width: float, seed: Seed
    ) -> pd.DataFrame | FloatArray:
        check_choice("summary", summary, (True, False))
        check_choice("rate", query.rate, (False, True))
        width, compiled = check_width(width), self._compiled
        frame = (
            compiled.data
            if query.newdata is None
            else compiled.encoder.convert_newdata(query.newdata)
        )
        row_count = len(frame) * len(compiled.model.responses)
        if summary:
            statistics = self._summarize_rows(query, row_count, width, seed)
            return build_table(compiled.model, frame, statistics)
        check_draws_size(row_count, query.draw_count)
        draws = np.empty((row_count, query.draw_count))
        for indices, values in self._posterior.iterate_draws(query, create_generator(seed)):
            draws[indices] = values
        return draws.T
