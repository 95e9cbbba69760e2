"""The native backend: a sampler for linear Gaussian mixed models, and a general one.

Each function imports its sampler on first use, because defining the kernels is slow.
"""

from pymcp.model.draws import Draws, SamplerConfig
from pymcp.model.spec import Model
from pymcp.typing import FloatArray


def sample(model: Model, config: SamplerConfig) -> Draws:
    from pymcp.backends.native.mixed.sampling import sample_mixed_model

    if draws := sample_mixed_model(model, config):
        return draws
    from pymcp.backends.native import sampling

    return sampling.sample(model, config)


def compute_log_density(
    model: Model, values: FloatArray, imputed: FloatArray | None = None
) -> float:
    from pymcp.backends.native import chains

    return chains.compute_log_density(model, values, imputed)


def estimate_log_evidence(model: Model, config: SamplerConfig) -> tuple[float, float]:
    from pymcp.backends.native import marginal_likelihood

    return marginal_likelihood.estimate_log_evidence(model, config)
