"""The parameters and model columns that the builders of change points and dpars accumulate."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pymcp.data.variables import Column, check_cell_count
from pymcp.errors import McpError
from pymcp.formula.contrasts import Effect
from pymcp.formula.model_formula import check_coefficient_count
from pymcp.formula.parameter_names import sanitize_name
from pymcp.model.parameters import Parameter


@dataclass(frozen=True)
class PriorScaling:
    """What the default prior of a coefficient or group SD depends on.

    Attributes:
        scale: The SD of the effect's column.
        is_baseline: Whether it is an intercept, or a cell mean in a predictor without one.
        shift: The prior applies to the coefficient plus these multiples of other coefficients.
    """

    effect: Effect
    scale: float = 1.0
    is_baseline: bool = False
    shift: Mapping[str, float] = field(default_factory=dict)


@dataclass
class ParameterTable:
    """Parameters without priors, by name.

    Attributes:
        term_labels: The term of each coefficient and deviation, as `same()` takes it.
    """

    parameters: dict[str, Parameter] = field(default_factory=dict)
    scalings: dict[str, PriorScaling] = field(default_factory=dict)
    term_labels: dict[str, str] = field(default_factory=dict)

    def add_parameter(self, parameter: Parameter) -> None:
        if parameter.name in self.parameters:
            raise McpError(
                f"Two terms would both be named '{parameter.name}'. Drop one if it is listed "
                "twice, or else rename a column or a level."
            )
        self.parameters[parameter.name] = parameter

    def add_deviations(
        self, population: Parameter, stem: str, column: str, labels: list[str]
    ) -> tuple[str, str]:
        """Add the SD and the deviations from `population` by `column`, and return their names."""
        if len(labels) < 2:
            raise McpError(
                f"The grouping column '{column}' has one level, {labels[0]!r}. Drop the group term."
            )
        name = f"{stem}_{sanitize_name(column)}"
        sd = replace(population, name=f"{name}_sd", role="group_sd", group_col=column)
        self.add_parameter(sd)
        self.add_parameter(
            replace(
                sd,
                name=name,
                role="group_deviation",
                labels=tuple(labels),
                population_parameter=population.name,
            )
        )
        return sd.name, name


class ColumnIndex(dict[Column, int]):
    """The index in `ModelData.columns` of each distinct product of variables."""

    def __init__(self, row_count: int) -> None:
        self._row_count = row_count

    def add_column(self, column: Column) -> int | None:
        """Return the index of `column`, or None for a column of ones."""
        if not column:
            return None
        index = self.setdefault(column, len(self))
        check_coefficient_count(len(self))
        check_cell_count(self._row_count, len(self))
        return index
