"""The state behind a `Fit`. Each of its methods is a function whose first argument is this."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.errors import McpError
from pymcp.model.draws import Draws
from pymcp.model.spec import Model
from pymcp.results.diagnostics.thresholds import DEFAULT_THRESHOLDS
from pymcp.runtime import count_available_cores
from pymcp.typing import FloatArray
from pymcp.validation import check_choice


@dataclass(eq=False, repr=False)
class FitState:
    compiled: CompiledModel
    posterior_draws: Draws | None = None
    prior_draws: Draws | None = None
    sampler: str = "native"
    warmup: int = 0
    cores: int | None = None  # None stands for all that are available
    thresholds: Mapping[str, float] = field(default_factory=DEFAULT_THRESHOLDS.copy)
    truth: Mapping[str, float] = field(default_factory=dict)  # by scalar, if simulated
    warnings: tuple[str, ...] = ()  # what `mcp` warned of
    _convergence: dict[bool, FloatArray] = field(default_factory=dict, init=False)
    _draw_tables: dict[bool, pd.DataFrame] = field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_draw_tables": {}}  # they would pickle as copies of the draws

    @property
    def model(self) -> Model:
        """The compiled model."""
        return self.compiled.model

    @property
    def data(self) -> pd.DataFrame:
        """A copy of the fitted data."""
        return self.compiled.data.copy()

    @property
    def thread_count(self) -> int:
        return self.cores or count_available_cores()

    def split_responses(self) -> list[FitState]:
        """Return a view per response, as `Model.split_responses` does. Draws are shared."""
        if len(self.model.responses) == 1:
            return [self]
        owners = self.model.latent_rows // len(self.model.rows)

        def select_imputed(draws: Draws | None, index: int) -> Draws | None:
            return draws and replace(draws, imputed=draws.imputed[..., owners == index])

        return [
            replace(
                self,
                compiled=compiled,
                posterior_draws=select_imputed(self.posterior_draws, index),
                prior_draws=select_imputed(self.prior_draws, index),
            )
            for index, compiled in enumerate(self.compiled.split_responses())
        ]

    def get_draws(self, prior: bool = False) -> Draws:
        """Return the draws, as arrays of chains by iterations by `model.scalar_names`."""
        check_choice("prior", prior, (False, True))
        draws = self.prior_draws if prior else self.posterior_draws
        if draws is not None:
            return draws
        if prior:
            raise McpError('This fit has no prior draws. Fit it with sample="prior" or "both".')
        other = ", or pass prior=True where the method takes it" if self.prior_draws else ""
        raise McpError(
            f'This fit has no posterior draws. Fit it with sample="post" or "both"{other}.'
        )

    def get_draw_table(self, prior: bool = False) -> pd.DataFrame:
        """Return the pooled draws by scalar name, which pandas copies only on a write."""
        pooled = self.get_draws(prior).pooled
        if prior not in self._draw_tables:  # copy-on-write lasts only while this frame is alive
            self._draw_tables[prior] = pd.DataFrame(
                pooled, columns=self.model.scalar_names, copy=False
            )
        return self._draw_tables[prior].copy(deep=False)

    def get_convergence(self, prior: bool = False) -> FloatArray:
        """Return R-hat, bulk ESS and tail ESS of each scalar, computed once."""
        if prior not in self._convergence:
            self._convergence[prior] = self.compute_convergence(self.get_draws(prior).values)
        return self._convergence[prior]

    def compute_convergence(self, values: FloatArray) -> FloatArray:
        from pymcp.results.diagnostics.rhat_ess import compute_rhat_ess

        return compute_rhat_ess(values, self.thread_count)
