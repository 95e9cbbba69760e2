"""Example models with their data."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from pymcp.examples.recipes import RECIPES
from pymcp.fit import Fit
from pymcp.fitting import mcp
from pymcp.validation import check_name

type ExampleName = Literal[
    "demo",
    "intercepts",
    "quadratic",
    "sigma",
    "ar",
    "binomial",
    "multiple",
    "missing",
    "group_mu",
    "group_cp",
    "nile",
    "coal",
]


@dataclass(frozen=True, eq=False)
class Example:
    """A model, its data, and the other arguments that `mcp` needs to fit it."""

    description: str
    model: list[str]
    data: pd.DataFrame = field(repr=False)
    family: str
    par_x: str
    credit: str

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments for `mcp`."""
        return {"model": self.model, "data": self.data, "family": self.family, "par_x": self.par_x}

    def fit(self, **options: Any) -> Fit:
        """Fit this example.

        Args:
            **options: Keyword arguments of `mcp`, which override or add to `arguments`.

        Returns:
            The result of `mcp`.

        Example:
            >>> pymcp.example("demo").fit(seed=1)
        """
        return mcp(**(self.arguments | options))


def _load_nile() -> Example:
    return Example(
        "The Nile's yearly flow at Aswan, in 10^8 cubic meters, fell after 1898.",
        ["flow ~ 1", "~ 1"],
        _read_data("nile"),
        "gaussian",
        "year",
        "Cobb (1978). Public domain, according to statsmodels.",
    )


def _load_coal() -> Example:
    return Example(
        "Explosions in British collieries became rarer around 1891.",
        ["disasters ~ 1", "~ 1"],
        _read_data("coal"),
        "poisson",
        "year",
        'Jarrett (1979), from the R package boot, whose licence is "Unlimited".',
    )


def _read_data(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).parent / "data" / f"{name}.csv")


_LOADERS = {"nile": _load_nile, "coal": _load_coal}
NAMES = (*RECIPES, *_LOADERS)


def example(name: ExampleName) -> Example:
    """Return an example. Simulated data are the same on each call, and carry their true values.

    Args:
        name: "nile" and "coal" have real data, and the others simulated data.

    Returns:
        An object with `model`, `data`, `family`, `par_x`, `description`, `credit` and `fit()`.

    Example:
        >>> pymcp.example("nile").fit(seed=1).change_points()
    """
    check_name("example", name, NAMES)
    if name in _LOADERS:
        return _LOADERS[name]()
    recipe = RECIPES[name]
    data, credit = recipe.simulate_data(), "Simulated by pymcp."
    return Example(recipe.description, list(recipe.model), data, recipe.family, "x", credit)
