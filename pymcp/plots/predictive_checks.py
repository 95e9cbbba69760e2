"""Assemble the figures of `Fit.pp_check`."""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pymcp.errors import McpError
from pymcp.families.support import PROBABILITY
from pymcp.plots.axes import AxisTransform, format_axis_label, share_limits
from pymcp.plots.distribution_checks import REPLICATE_COLOR, draw_overlays
from pymcp.plots.layout import Columns, format_key, group_rows
from pymcp.plots.observations import compute_observed_values, draw_points, format_response_label
from pymcp.plots.panel_grid import PanelGrid, select_responses
from pymcp.plots.predictive_bands import (
    compute_family_arguments,
    compute_predictive_band,
    correct_for_lags,
)
from pymcp.plots.residual_checks import draw_autocorrelations, draw_pit_ecdf, label_series
from pymcp.plots.style import COLORS, FOREGROUND_COLOR, add_legend
from pymcp.results.comparison.information_criteria import compute_loo_pit
from pymcp.results.prediction.api import predict, residuals
from pymcp.results.prediction.grid import read_column_names
from pymcp.results.prediction.inputs import GroupEffects, build_inputs
from pymcp.results.state import FitState
from pymcp.runtime import create_generator
from pymcp.typing import FloatArray, IntArray, Seed
from pymcp.validation import check_choice, check_count, check_width

_TYPES = ("dens_overlay", "ecdf_overlay", "ribbon", "intervals", "acf", "loo_pit")
_MAX_OVERLAY_CELLS = 10**7  # rows times draws, unless `ndraws` is given
_MAX_RESIDUAL_CELLS = 10**6
_MAX_BAND_CELLS = 3 * 10**5
_MAX_PIT_CELLS, _MIN_PIT_DRAWS = 4 * 10**6, 50
_MAX_INTERVAL_ROWS = 5000


def plot_predictive_check(
    fit: FitState,
    facet_by: Columns,
    type: str,
    ndraws: int | None,
    width: float,
    rate: bool,
    response: str | None,
    prior: bool,
    group_effects: GroupEffects,
    ncol: int | None,
    seed: Seed,
    ax: Axes | None,
) -> Figure:
    check_choice("type", type, _TYPES)
    check_choice("rate", rate, (False, True))
    if type == "loo_pit" and (prior or group_effects is not True):
        raise McpError('type="loo_pit" uses the whole posterior. Omit prior and group_effects.')
    if ndraws is not None:
        ndraws = check_count("ndraws", ndraws, 2 if type in ("ribbon", "intervals") else 1)
    views, width, rng = select_responses(fit, response), check_width(width), create_generator(seed)
    is_observed = np.array([~np.isnan(view.model.rows.response) for view in views])
    for view, mask in zip(views, is_observed, strict=True):
        if not mask.any():
            raise McpError(f"pp_check requires observed values in {view.compiled.response_col!r}.")
    columns = read_column_names(fit.compiled.data, facet_by)
    facets = {
        format_key(columns, key): rows
        for key, rows in group_rows(fit.compiled.data, columns).items()
        if is_observed[:, rows].any()
    }
    grid = PanelGrid(list(facets), len(views), ncol, ax)
    labels: list[tuple[str, str]] = []
    entries: dict[str, Artist] = {}
    for view, axes in zip(views, grid.blocks, strict=True):
        panels = dict(zip(axes, facets.values(), strict=True))
        check = _Check(view, grid, panels, ndraws, width, rate, prior, group_effects, rng)
        match type:
            case "acf":
                labels.append(check.draw_autocorrelations())
            case "loo_pit":
                labels.append(check.draw_loo_pit())
            case "ribbon" | "intervals":
                labels.append(check.draw_row_intervals(as_ribbon=type == "ribbon"))
            case _:
                labels.append(check.draw_distributions(is_cumulative=type == "ecdf_overlay"))
        entries |= check.legend_entries
    grid.label_axes([x for x, _ in labels], [y for _, y in labels])
    add_legend(grid.figure, entries, ax)
    return grid.figure


@dataclass(frozen=True, eq=False)
class _Check:
    """The checks of one response. Each draws into `panels`, and returns the x and y label."""

    fit: FitState
    grid: PanelGrid
    panels: dict[Axes, IntArray]
    ndraws: int | None
    width: float
    rate: bool
    prior: bool
    group_effects: GroupEffects
    rng: np.random.Generator
    legend_entries: dict[str, Artist] = field(default_factory=dict)

    def draw_distributions(self, is_cumulative: bool) -> tuple[str, str]:
        rows, observed = self.fit.model.rows, compute_observed_values(self.fit, self.rate)
        options = self._get_options(np.clip(_MAX_OVERLAY_CELLS // len(rows), 5, 50))
        replicates = self._draw_replicates(None, options, self.rate)
        censoring = rows.get_addition("cens")
        observed = _impute_censored(observed, censoring, replicates, self.rng)
        is_rate = self.rate and self.fit.compiled.trials_col
        support = PROBABILITY if is_rate else self.fit.model.family.support
        panels, tick_count = self._select_observed_rows(), self.grid.x_tick_count
        y_label = draw_overlays(panels, is_cumulative, observed, replicates, support, tick_count)
        name = "Observed, censored rows imputed" if censoring.any() else "Observed"
        self.legend_entries[name] = Line2D([], [], color=FOREGROUND_COLOR)
        self.legend_entries[self._replicate_name] = Line2D([], [], color=REPLICATE_COLOR)
        return format_response_label(self.fit, self.rate), y_label

    def draw_row_intervals(self, as_ribbon: bool) -> tuple[str, str]:
        compiled, rows = self.fit.compiled, self.fit.model.rows
        x = rows.x if compiled.par_x else np.arange(1.0, len(rows) + 1)
        transform = AxisTransform.from_axis(compiled.axis, x)
        observed, sampled = compute_observed_values(self.fit, self.rate), np.arange(len(rows))
        if len(rows) > _MAX_INTERVAL_ROWS:
            sampled = np.sort(np.random.default_rng(0).choice(sampled, _MAX_INTERVAL_ROWS, False))
        newdata = compiled.data.iloc[sampled] if len(sampled) < len(rows) else None
        counts = self._draw_replicates(newdata, self._get_options(1000), rate=False)
        self.legend_entries["Observed"] = Line2D(
            [], [], color=FOREGROUND_COLOR, marker="o", markersize=4, linestyle="none"
        )
        for ax, members in self._select_observed_rows().items():
            members = np.intersect1d(members, sampled)
            members = members[np.argsort(x[members], kind="stable")]
            panel_counts = counts[:, np.searchsorted(sampled, members)]
            coordinates = transform.to_coordinates(_dodge_ties(x[members], x))
            if as_ribbon and len(members) > 1 and np.diff(x[members]).all():
                self._draw_ribbon(ax, coordinates, members, panel_counts)
            elif len(members):
                trials = rows.get_addition("trials")[members] if self.rate else 1
                self._draw_bars(ax, coordinates, panel_counts / trials, with_inner=not as_ribbon)
            censoring = rows.get_addition("cens")[members]
            self.legend_entries.update(
                draw_points(ax, coordinates, observed[members], len(sampled), censoring=censoring)
            )
            transform.configure_axis(ax.xaxis, self.grid.x_tick_count)
        self._finish_y_axes()
        note = f" (a sample of {len(sampled):,} rows)" if newdata is not None else ""
        x_label = format_axis_label(compiled.par_x or "Row", compiled.axis)
        return x_label + note, format_response_label(self.fit, self.rate)

    def draw_autocorrelations(self) -> tuple[str, str]:
        rows, series = self.fit.model.rows, label_series(self.fit)
        options = self._get_options(np.clip(_MAX_RESIDUAL_CELLS // len(rows), 5, 500))
        values = np.array(residuals(self.fit, summary=False, seed=self.rng, **options))
        values[:, rows.get_addition("cens") != 0] = np.nan
        for ax, members in self.panels.items():
            members = members[np.lexsort((rows.x[members], series[members]))]
            entries = draw_autocorrelations(ax, values[:, members], series[members], self.width)
            self.legend_entries.update(entries)
            AxisTransform(is_integer=True).configure_axis(ax.xaxis, self.grid.x_tick_count)
        if not self.legend_entries:
            raise McpError('type="acf" requires a series or group with at least 2 rows in a panel.')
        self._finish_y_axes()
        return "Lag (rows)", self._name_response("Residual autocorrelation")

    def draw_loo_pit(self) -> tuple[str, str]:
        # With many rows each has little influence, so that few importance samples suffice.
        options = self._get_options(max(_MAX_PIT_CELLS // len(self.fit.model.rows), _MIN_PIT_DRAWS))
        values = compute_loo_pit(self.fit, self.rng, options["ndraws"])
        for ax, members in self._select_observed_rows().items():
            if len(members):
                self.legend_entries.update(draw_pit_ecdf(ax, values[members], self.width, self.rng))
            AxisTransform().configure_axis(ax.xaxis, min(self.grid.x_tick_count, 6))
        self._finish_y_axes()
        return "Leave-one-out PIT", self._name_response("ECDF minus uniform CDF")

    @property
    def _replicate_name(self) -> str:
        return "Prior predictive" if self.prior else "Replicated"

    def _name_response(self, label: str) -> str:
        response = self.fit.model.response
        return f"{response.name}\n{label}" if response.prefix else label

    def _get_options(self, default_draw_count: int) -> dict[str, Any]:
        available = len(self.fit.get_draws(self.prior).pooled)
        ndraws = self.ndraws or min(int(default_draw_count), available)
        return {"prior": self.prior, "ndraws": ndraws, "group_effects": self.group_effects}

    def _select_observed_rows(self) -> dict[Axes, IntArray]:
        response = self.fit.model.rows.response
        return {ax: rows[~np.isnan(response[rows])] for ax, rows in self.panels.items()}

    def _draw_replicates(self, newdata: Any, options: dict[str, Any], rate: bool) -> FloatArray:
        replicates = predict(
            self.fit, newdata, summary=False, rate=rate, arma="replicate", seed=self.rng, **options
        )
        return cast(FloatArray, replicates)

    def _finish_y_axes(self) -> None:
        for ax in self.panels:
            AxisTransform().configure_axis(ax.yaxis, self.grid.y_tick_count)
        share_limits(list(self.panels))

    def _draw_ribbon(self, ax: Axes, x: FloatArray, members: IntArray, counts: FloatArray) -> None:
        model = self.fit.model
        draw_count = min(_MAX_BAND_CELLS // min(len(model.rows), _MAX_INTERVAL_ROWS), 300)
        inputs = build_inputs(self.fit, **self._get_options(draw_count))
        arguments = compute_family_arguments(inputs, members)
        band = compute_predictive_band(model.family, arguments, self.width, self.rate, self.rng)
        if model.arma is not None:
            trials = model.rows.get_addition("trials")[members]
            band = correct_for_lags(
                model.family, band, counts, trials, self.width, self.rate, self.rng
            )
        ax.fill_between(x, *band, color=REPLICATE_COLOR, alpha=0.5, linewidth=0, gid="replicated")
        self._add_interval_entry(self.width, REPLICATE_COLOR)

    def _draw_bars(self, ax: Axes, x: FloatArray, replicates: FloatArray, with_inner: bool) -> None:
        layers = [(self.width, REPLICATE_COLOR, "replicated"), (0.5, COLORS[0], "inner interval")]
        for width, color, gid in layers[: 1 + with_inner]:
            lower, upper = np.quantile(replicates, [(1 - width) / 2, (1 + width) / 2], axis=0)
            line_width = np.clip(200 / len(x) / self.grid.column_count, 0.4, 2.5)
            ax.vlines(x, lower, upper, colors=color, lw=line_width, alpha=0.5, zorder=0, gid=gid)
            self._add_interval_entry(width, color)

    def _add_interval_entry(self, width: float, color: str) -> None:
        handle = Patch(facecolor=color, alpha=0.5, linewidth=0)
        self.legend_entries[f"{self._replicate_name}, {100 * width:g}%"] = handle


def _impute_censored(
    observed: FloatArray, censoring: FloatArray, replicates: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Replace each censored value by a random replicate beyond it, where there is one."""
    rows = np.flatnonzero(censoring)
    candidates = replicates[:, rows]
    is_beyond = (candidates > observed[rows]) == (censoring[rows] > 0)
    choices = np.argmax(is_beyond * (1 + rng.random(is_beyond.shape)), axis=0)
    imputed = observed.copy()
    imputed[rows] = np.where(
        is_beyond.any(axis=0), candidates[choices, np.arange(len(rows))], observed[rows]
    )
    return imputed


def _dodge_ties(x: FloatArray, all_x: FloatArray) -> FloatArray:
    """Spread the ties in sorted `x` over a part of the usual gap between distinct values."""
    _, starts, ranks, counts = np.unique(x, True, True, True)
    gaps = np.diff(np.unique(all_x))
    fractions = (np.arange(len(x)) - starts[ranks] + 0.5) / counts[ranks] - 0.5
    return x + 0.6 * fractions * (np.quantile(gaps, 0.25) if len(gaps) else 1)
