"""Bayesian regression with multiple change points."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pymcp.errors import McpError, McpWarning
from pymcp.fit import Fit, load
from pymcp.fitting import mcp
from pymcp.workflows.compare import compare

if TYPE_CHECKING:
    from pymcp.backends.pymc import pymc_step
    from pymcp.examples import example
    from pymcp.selection.api import select
    from pymcp.workflows.batch import fit_many
    from pymcp.workflows.study import study

__all__ = [
    "Fit",
    "McpError",
    "McpWarning",
    "compare",
    "example",
    "fit_many",
    "load",
    "mcp",
    "pymc_step",
    "select",
    "study",
]

# Imported on first use, since PyMC and Numba take seconds to load.
_LAZY = {
    "example": "pymcp.examples",
    "fit_many": "pymcp.workflows.batch",
    "pymc_step": "pymcp.backends.pymc",
    "select": "pymcp.selection.api",
    "study": "pymcp.workflows.study",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'pymcp' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
