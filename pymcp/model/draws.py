"""What every backend is asked for, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pymcp.model.spec import Model
from pymcp.typing import FloatArray

# By parameter: a scalar's draws, or a vector's elements by draws. Absent deviations count as zero.
type ParameterValues = Mapping[str, FloatArray]


@dataclass(frozen=True)
class SamplerConfig:
    """Validated sampling settings.

    Attributes:
        inits: Initial values by scalar name. Chain c takes entry `c % len(inits)`.
    """

    chains: int
    iter: int
    warmup: int
    seed: np.random.SeedSequence
    cores: int
    quiet: bool = True
    inits: tuple[Mapping[str, float], ...] = ({},)

    def get_inits(self, chain: int) -> Mapping[str, float]:
        return self.inits[chain % len(self.inits)]


@dataclass(frozen=True, eq=False)
class Draws:
    values: FloatArray  # chain, iteration, `Model.scalar_names`
    imputed: FloatArray  # chain, iteration, `Model.latent_rows`
    warnings: tuple[str, ...] = ()  # from the sampler's own diagnostics

    @property
    def pooled(self) -> FloatArray:
        """All chains' values, one draw per row."""
        return self.values.reshape(-1, self.values.shape[-1])


def split_by_parameter(model: Model, pooled: FloatArray) -> dict[str, FloatArray]:
    """Convert an array of draws by `scalar_names` to `ParameterValues`."""
    columns = np.ascontiguousarray(pooled.T)
    return {
        p.name: columns[model.slices[p.name].start if p.labels is None else model.slices[p.name]]
        for p in model.parameters
    }
