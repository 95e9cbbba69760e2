"""The plot methods of `Fit`. They import Matplotlib only when called."""

from __future__ import annotations  # so that `inspect.signature` does not need Matplotlib

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from pymcp.plots.layout import Columns, Covariates
from pymcp.results.prediction.inputs import GroupEffects
from pymcp.results.state import FitState
from pymcp.typing import Seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type BandKind = Literal["fitted", "predict"]
type Geometry = Literal["point", "line"]


class PlotMethods:
    _state: FitState

    @np.errstate(all="ignore")
    def plot(
        self,
        facet_by: Columns = None,
        color_by: Columns = None,
        interval: BandKind | Sequence[BandKind] | None = None,
        lines: int = 25,
        cp_dens: bool = True,
        at: Covariates = None,
        *,
        without: str | None = None,
        geom_data: Geometry | Sequence[Geometry] | Literal[False] = "point",
        scale: Literal["response", "linear"] = "response",
        response: str | None = None,
        width: float = 0.95,
        rate: bool = True,
        prior: bool = False,
        group_effects: GroupEffects = True,
        ncol: int | None = None,
        seed: Seed = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot the data, draws of the expected response, and the density of each change point.

        Args:
            facet_by: Columns whose levels each get a panel.
            color_by: Columns whose levels each get a color. By default, the model's factors.
            interval: Add a band for the expected response ("fitted"), for new responses
                ("predict"), or both.
            lines: The number of draws to plot. With 0, a band gets the posterior mean.
            cp_dens: Whether to draw the change points' densities, medians and intervals.
            at: "observed" evaluates the curves at the rows' own covariates, which is the default
                for seasonal terms and offsets. "mean" fixes numeric covariates at their mean,
                which is the default otherwise. A dict gives numeric predictors values, selects
                levels, or sets the range of x.
            without: A change point. Adds the counterfactual in which it and all later ones never
                happen, as a dashed curve with its band.
            geom_data: Draw the data as points, as a line per group, as both, or not at all.
            scale: "linear" shows the curves and the data on the scale of the link function.
            response: The response to show. By default, each gets its own panels.
            width: The probability within each interval.
            rate: Whether to divide a binomial response by its trials.
            prior: Use prior draws.
            group_effects: False gives population curves in every panel. Also "cp", "predictor",
                or names with `*` wildcards.
            ncol: The number of panels per row.
            seed: The seed of the "predict" band.
            ax: The axes to draw on, if the plot has one panel.

        Returns:
            A Matplotlib figure.

        Example:
            >>> fit.plot(color_by="arm", interval="fitted", lines=0).savefig("fit.pdf")
        """
        from pymcp.plots.curves import plot_curves

        return plot_curves(
            self._state,
            dpar=None,
            facet_by=facet_by,
            color_by=color_by,
            interval=interval,
            lines=lines,
            cp_dens=cp_dens,
            at=at,
            without=without,
            geom_data=geom_data,
            scale=scale,
            response=response,
            width=width,
            rate=rate,
            prior=prior,
            group_effects=group_effects,
            ncol=ncol,
            seed=seed,
            ax=ax,
        )

    @np.errstate(all="ignore")
    def plot_dpar(
        self,
        dpar: str = "mu",
        facet_by: Columns = None,
        color_by: Columns = None,
        interval: Literal["fitted"] | None = None,
        lines: int = 25,
        cp_dens: bool = True,
        at: Covariates = None,
        *,
        without: str | None = None,
        scale: Literal["response", "linear"] = "response",
        response: str | None = None,
        width: float = 0.95,
        prior: bool = False,
        group_effects: GroupEffects = True,
        ncol: int | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot a distributional parameter along x.

        Args:
            dpar: "mu", "sigma", "shape", a lag such as "ar1", or "epred" for the expected response.
            interval: "fitted" adds a credible band.
            scale: "linear" shows `dpar` on the scale of its link function.
            facet_by, color_by, lines, cp_dens, at, without: As in `plot`.
            response, width, prior, group_effects, ncol, ax: As in `plot`.

        Returns:
            A Matplotlib figure.

        Example:
            >>> fit.plot_dpar("sigma", interval="fitted")
        """
        from pymcp.plots.curves import plot_curves

        return plot_curves(
            self._state,
            dpar=str(dpar),
            facet_by=facet_by,
            color_by=color_by,
            interval=interval,
            lines=lines,
            cp_dens=cp_dens,
            at=at,
            without=without,
            scale=scale,
            response=response,
            width=width,
            prior=prior,
            group_effects=group_effects,
            ncol=ncol,
            ax=ax,
        )

    @np.errstate(all="ignore")
    def plot_effect(
        self,
        change_point: str,
        color_by: Columns = None,
        *,
        type: Literal["difference", "ratio"] = "difference",
        aggregate: Literal["rows", "cumulative"] = "rows",
        response: str | None = None,
        width: float = 0.95,
        prior: bool = False,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot the effect of a change point along x, as `estimate_effect` computes it.

        Args:
            change_point: The change point that the counterfactual lacks, such as "cp_1".
            color_by: Columns whose levels each get a curve. Without a grouping column among them,
                "rows" shows the population's effect. By default, the model's factors, if the
                effect differs between rows at one x.
            type: Subtract the counterfactual from the expected response, or divide by it.
            aggregate: "rows" shows each row's effect, and "cumulative" the total up to each x.
            response: The response to show. By default, each gets a panel.
            width: The probability within the band.
            prior: Use prior draws.
            ax: The axes to draw on, if the plot has one panel.

        Returns:
            A Matplotlib figure.

        Example:
            >>> fit.plot_effect("cp_1", aggregate="cumulative")
        """
        from pymcp.plots.effects import plot_effect

        return plot_effect(
            self._state, change_point, color_by, type, aggregate, response, width, prior, ax
        )

    @np.errstate(all="ignore")
    def plot_pars(
        self,
        pars: str | Sequence[str] | None = None,
        regex_pars: str | Sequence[str] | None = None,
        type: Literal["combo", "trace", "dens_overlay", "intervals", "pairs", "hex"] = "combo",
        ncol: int | None = None,
        npars: int | None = 10,
        *,
        width: float = 0.95,
        prior: bool = False,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot the draws of parameters, with their true values if the data were simulated.

        Args:
            pars: "population" (the default without `regex_pars`), "group", or names.
            regex_pars: Regular expressions that select further parameters.
            type: "dens_overlay" and "trace" show each chain, and "combo" shows both. "intervals"
                shows medians and intervals. "pairs" and "hex" show each pair of parameters, as
                points and as hexagonal bins.
            ncol: The number of parameters per row, for the types that show chains.
            npars: The maximum number of parameters, or None for all.
            width: The probability within the outer intervals.
            prior: Use prior draws.
            ax: The axes to draw on, if the plot has one panel.

        Returns:
            A Matplotlib figure.

        Example:
            >>> fit.plot_pars(["cp_1", "x_2"], type="hex")
        """
        from pymcp.plots.parameters import plot_parameters

        return plot_parameters(self._state, pars, regex_pars, type, ncol, npars, width, prior, ax)

    @np.errstate(all="ignore")
    def plot_group_effects(
        self,
        pars: str | Sequence[str] | None = None,
        color_by: str | None = None,
        *,
        width: float = 0.95,
        prior: bool = False,
        ncol: int | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot each group's value from `coef` with its interval, sorted by the posterior mean.

        A change point with covariates is shown at each group's mean of them, which is where that
        group changes.

        Args:
            pars: Parameters that vary by group, as "cp_1" or "cp_1_id". By default, all.
            color_by: A column with one value per group, such as the treatment arm.
            width: The probability within each interval.
            prior: Use prior draws.
            ncol: The number of panels per row.
            ax: The axes to draw on, if the plot has one panel.

        Returns:
            A Matplotlib figure with a panel per parameter.

        Example:
            >>> fit.plot_group_effects("cp_1", color_by="arm")
        """
        from pymcp.plots.intervals import plot_group_effects

        return plot_group_effects(self._state, pars, color_by, width, prior, ncol, ax)

    @np.errstate(all="ignore")
    def pp_check(
        self,
        facet_by: Columns = None,
        type: Literal[
            "dens_overlay", "ecdf_overlay", "ribbon", "intervals", "acf", "loo_pit"
        ] = "dens_overlay",
        *,
        ndraws: int | None = None,
        width: float = 0.95,
        rate: bool = False,
        response: str | None = None,
        prior: bool = False,
        group_effects: GroupEffects = True,
        ncol: int | None = None,
        seed: Seed = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Compare the observed responses with what the model predicts for them.

        Args:
            facet_by: Columns whose levels each get a panel.
            type: "dens_overlay" and "ecdf_overlay" show the distribution of each replicated data
                set. "ribbon" and "intervals" show each row's predictive interval along x. "acf"
                shows the residuals' autocorrelation, and "loo_pit" whether the leave-one-out
                probability integral transform is uniform.
            ndraws: The number of draws. The default depends on `type` and on the row count.
            width: The probability within each interval or band.
            rate: Whether to divide a binomial response by its trials.
            response: The response to show. By default, each gets its own panels.
            prior: Use prior draws.
            group_effects: The group effects to include, as in `predict`.
            ncol: The number of panels per row.
            seed: The seed of the replicated data.
            ax: The axes to draw on, if the plot has one panel.

        Returns:
            A Matplotlib figure.

        Example:
            >>> fit.pp_check(type="acf")
        """
        from pymcp.plots.predictive_checks import plot_predictive_check

        return plot_predictive_check(
            self._state,
            facet_by=facet_by,
            type=type,
            ndraws=ndraws,
            width=width,
            rate=rate,
            response=response,
            prior=prior,
            group_effects=group_effects,
            ncol=ncol,
            seed=seed,
            ax=ax,
        )
