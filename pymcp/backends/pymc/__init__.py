"""The model as a PyMC script, the `pm.Model` that the script builds, and sampling from it.

PyMC takes seconds to import, so it is imported only by the functions that need it.
"""

from __future__ import annotations  # so that `inspect.signature` works without PyMC

from typing import TYPE_CHECKING, Any

from pymcp.backends.pymc.codegen import build_model, generate_code
from pymcp.model.draws import Draws, SamplerConfig
from pymcp.model.spec import Model

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build_model", "generate_code", "pymc_step", "sample"]


def pymc_step(model: pm.Model | None = None) -> list[Any]:
    """Create the `step` argument of `pm.sample` for a model with change points.

    It samples the change points, with their coefficients and group deviations, which have no
    gradient at a jump. PyMC assigns NUTS to the rest. Call it once the model is complete.

    Args:
        model: `fit.pymc_model` or the model of `fit.pymc_code`; by default, the one in context.

    Returns:
        A list of step methods, which is empty if no change point is free.

    Example:
        >>> with fit.pymc_model as model:
        ...     idata = pm.sample(step=pymcp.pymc_step(model))
    """
    from pymcp.backends.pymc.step import create_change_point_steps

    return create_change_point_steps(model)


def sample(model: Model, config: SamplerConfig) -> Draws:
    from pymcp.backends.pymc import sampling

    return sampling.sample(model, config)
