"""A segment's columns with x measured from its start, and covariates from their means.

Default priors, their scales and the rank check all use these columns, so that none of them
depends on the distance of the data from zero.
"""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from pymcp.data.variables import Part, VariableEvaluator
from pymcp.errors import McpError, format_list
from pymcp.formula.collinearity import are_independent_of_levels, find_dependent_column
from pymcp.formula.contrasts import Effect
from pymcp.formula.term_algebra import find_column_nodes, split_power
from pymcp.syntax.ast import Node
from pymcp.typing import FloatArray

type Powers = frozenset[tuple[Part | None, int]]  # of each numeric variable; None is x
_CONSTANT: Powers = frozenset()

_SUBSAMPLE_ROW_COUNT, _ROWS_PER_COLUMN = 2_000, 100


class ColumnStatistics:
    """Cached statistics of the fitted columns. `x_variable` is x as the formulas write it."""

    def __init__(
        self, evaluator: VariableEvaluator, x: FloatArray, x_variable: Node | None
    ) -> None:
        self.evaluator, self.x, self.x_variable = evaluator, x, x_variable
        self.x_column = x_variable and next(find_column_nodes(x_variable)).name
        self.x_range = float(x.min()), float(x.max())
        self.independent_designs: set[tuple[frozenset[Effect], bool]] = set()
        self._means: dict[Part, float] = {}
        self._x_sds: dict[int, float] = {}

    @cached_property
    def x_from_start(self) -> FloatArray:
        return self.x - self.x_range[0]

    def compute_mean(self, part: Part) -> float:
        if part not in self._means:
            self._means[part] = float(self.evaluator.evaluate_part(part).mean())
        return self._means[part]

    def compute_x_sd(self, power: int) -> float:
        if power not in self._x_sds:
            self._x_sds[power] = compute_sample_sd(self.x_from_start**power)
        return self._x_sds[power]


def compute_sample_sd(values: FloatArray) -> float:
    """Return the sample SD, which is exactly zero for a constant."""
    return 0.0 if values.min() == values.max() else float(values.std(ddof=1))


class Centering:
    """The effects that one segment lists for one predictor, by the names of their coefficients.

    In a group term, a covariate whose range includes zero is centered at zero.
    """

    def __init__(
        self,
        effects: Mapping[str, Effect],
        is_first_segment: bool,
        statistics: ColumnStatistics,
        is_group_term: bool = False,
    ) -> None:
        self._effects, self._statistics, self._is_group_term = effects, statistics, is_group_term
        self._evaluator = statistics.evaluator
        self._x_center = statistics.x_range[0] if is_first_segment else 0.0
        self._powers = {name: _collect_powers(effect) for name, effect in effects.items()}
        # For each product of numeric variables, the coefficient of each cell.
        self._names: dict[Powers, dict[frozenset[Part], str]] = {}
        for name, powers in self._powers.items():
            self._names.setdefault(powers, {}).setdefault(effects[name].cell, name)
        self._expansions = {powers: self._expand_powers(powers) for powers in self._names}
        self._projections: dict[Powers, FloatArray] = {}

    def compute_shifts(self) -> dict[str, dict[str, float]]:
        """Return w such that the centered coefficient i is `b[i] + sum(w[i][j] * b[j])`."""
        shifts: dict[str, dict[str, float]] = {name: {} for name in self._effects}
        for name, effect in self._effects.items():
            powers = self._powers[name]
            expansion = self._expansions[powers]
            if expansion and not (effect.power or self._is_absorbed(powers)):
                # It cannot be centered part by part, so it counts as one covariate.
                numeric_parts = tuple(part for part in effect.parts if not part.is_level)
                values = self._evaluator.evaluate_column(numeric_parts)
                center = float(values.mean()) if self._requires_centering(values) else 0.0
                expansion = {_CONSTANT: center} if _CONSTANT in expansion else {}
            for target_powers, weight in expansion.items():
                fractions = self._project_cell(effect, target_powers) if weight else {}
                for target, fraction in fractions.items():
                    if weight * fraction:
                        shifts[target][name] = weight * fraction
        return shifts

    def compute_scale(self, name: str) -> float:
        """Return the SD of an effect's column, which its default prior divides by."""
        effect = self._effects[name]
        if effect.power:
            covariates = (
                self._evaluator.evaluate_part(part) for part in effect.parts if not part.is_level
            )
            sds = (1.0 if np.isin(v, (0, 1)).all() else compute_sample_sd(v) for v in covariates)
            scale = self._statistics.compute_x_sd(effect.power) * math.prod(sds)
        elif all(self._spans_cell(effect, p) for p in self._expansions[self._powers[name]]):
            # The raw SD of `state:z` would grow with z's mean, and shrink the centered effect.
            scale = compute_sample_sd(self._compute_column(name, slice(None)))
        else:
            scale = compute_sample_sd(self._evaluator.evaluate_column(effect.parts))
        if not 1e-150 < scale < 1e150:
            raise McpError(
                f"The column of {name} is constant, or too large or small to compute with "
                f"(its SD is {scale:g}). Drop the term or rescale the column."
            )
        return scale

    def check_columns(self) -> None:
        """Raise if a covariate is constant, or the columns are linearly dependent."""
        has_x_offset = bool(self._x_center) and any(e.power for e in self._effects.values())
        key = frozenset(self._effects.values()), has_x_offset
        if key not in self._statistics.independent_designs:
            self._check_covariates_vary()
            self._check_rank()
            self._statistics.independent_designs.add(key)

    def _check_covariates_vary(self) -> None:
        for name, effect in self._effects.items():
            for part in (part for part in effect.parts if not part.is_level):
                values = self._evaluator.evaluate_part(part)
                if values.min() == values.max():
                    raise part.variable.create_error(
                        f"This is {values[0]:g} in every row, so {name} cannot be estimated. "
                        "Drop the term."
                    )

    def _check_rank(self) -> None:
        if len(self._effects) < 2 and not any(e.parts for e in self._effects.values()):
            return
        if self._are_independent_of_largest_factor():
            return
        names = sorted(self._effects, key=lambda name: self._effects[name].is_numeric)
        # Columns that are independent in a subsample are independent in all rows.
        step = len(self._evaluator) // max(_SUBSAMPLE_ROW_COUNT, _ROWS_PER_COLUMN * len(names))
        if step > 1 and not find_dependent_column(self._stack_columns(names, step)):
            return
        if dependence := find_dependent_column(self._stack_columns(names, 1)):
            name, others = names[dependence[0]], [names[index] for index in dependence[1]]
            if not others:
                raise McpError(
                    f"The column of {name} is zero in every row, as when a combination of levels "
                    "never occurs. Drop the term, or merge levels."
                )
            raise McpError(
                f"The column of {name} is collinear with {format_list(others, 10)}, so their "
                "coefficients are not identifiable. Drop one of the terms."
            )

    def _are_independent_of_largest_factor(self) -> bool:
        """Return True only if the columns are independent, in a time that is linear in the rows."""
        factors: dict[Node, dict[str, int]] = {}
        for name, effect in self._effects.items():
            if len(effect.parts) == 1 and not effect.is_numeric:
                part = effect.parts[0]
                factors.setdefault(part.variable, {})[name] = int(part.column_index or 0)
        if not factors:
            return False
        variable, levels = max(factors.items(), key=lambda item: len(item[1]))
        other_names = [name for name in self._effects if name not in levels]
        return len(other_names) < len(levels) and are_independent_of_levels(
            self._stack_columns(other_names, 1),
            self._evaluator.read_factor(variable).codes,
            list(levels.values()),
        )

    def _stack_columns(self, names: list[str], row_step: int) -> FloatArray:
        columns = np.array([self._compute_column(n, slice(None, None, row_step)) for n in names])
        columns = columns.reshape(len(names), len(self._statistics.x[::row_step]))
        for name, total in zip(names, columns.sum(axis=1), strict=True):
            if not all(map(math.isfinite, (*self._expansions[self._powers[name]].values(), total))):
                raise McpError(f"The column of {name} is too large to compute with. Rescale it.")
        return columns

    def _compute_column(self, name: str, rows: slice) -> FloatArray:
        """Return an effect's column, centered if the other effects absorb the shift."""
        powers, statistics = self._powers[name], self._statistics
        is_absorbed = self._is_absorbed(powers)
        values = np.ones(len(statistics.x[rows]))
        for part, power in powers:
            if part is None:
                is_from_start = not self._x_center or self._expansions[powers]
                base = (statistics.x_from_start if is_from_start else statistics.x)[rows]
            else:
                center = self._get_center(part) if is_absorbed else 0.0
                base = self._evaluator.evaluate_part(part)[rows] - center
            values *= base**power
        for level in self._effects[name].cell:
            values *= self._evaluator.evaluate_part(level)[rows]
        return values

    def _requires_centering(self, values: FloatArray) -> bool:
        return not (self._is_group_term and values.min() <= 0 <= values.max())

    def _get_center(self, part: Part | None) -> float:
        if part is None:
            return self._x_center
        is_centered = self._requires_centering(self._evaluator.evaluate_part(part))
        return self._statistics.compute_mean(part) if is_centered else 0.0

    def _expand_powers(self, powers: Powers) -> dict[Powers, float]:
        """Return the weights of the listed lower-order terms in the binomial expansion."""
        exponents, weights = dict(powers), {}
        for other in self._names:
            if other != powers and all(exponents.get(part, 0) >= k for part, k in other):
                other_exponents = dict(other)
                weights[other] = math.prod(
                    math.comb(k, other_exponents.get(part, 0))
                    * np.float64(self._get_center(part)) ** (k - other_exponents.get(part, 0))
                    for part, k in exponents.items()
                )
        return {other: float(weight) for other, weight in weights.items()}

    def _is_absorbed(self, powers: Powers) -> bool:
        """Return whether every term of the expansion is listed. An x from zero requires none."""
        expansion = self._expansions[powers]
        if self._x_center:
            return len(expansion) + 1 == math.prod(k + 1 for _, k in powers)
        x_power = dict(powers).get(None)
        listed_count = sum(dict(other).get(None) == x_power for other in expansion)
        return listed_count + 1 == math.prod(k + 1 for part, k in powers if part is not None)

    def _project_cell(self, effect: Effect, target_powers: Powers) -> dict[str, float]:
        """Return the least-squares weights of the effect's cell on the target terms' cells."""
        targets = self._names[target_powers]
        if effect.cell in targets:
            return {targets[effect.cell]: 1.0}
        if target_powers not in self._projections:
            design = np.array([self._compute_indicator(cell) for cell in targets])
            inverse = np.linalg.pinv(design @ design.T, hermitian=True)
            self._projections[target_powers] = inverse @ design
        weights = self._projections[target_powers] @ self._compute_indicator(effect.cell)
        rounded = np.round(weights)
        weights = np.where(np.abs(weights - rounded) < 1e-10, rounded, weights)
        return dict(zip(targets.values(), weights.tolist(), strict=True))

    def _spans_cell(self, effect: Effect, target_powers: Powers) -> bool:
        """Return whether the projection of the effect's cell has no residual."""
        if effect.cell in self._names[target_powers]:
            return True
        projection = sum(
            weight * self._compute_indicator(self._effects[target].cell)
            for target, weight in self._project_cell(effect, target_powers).items()
            if weight
        )
        return np.allclose(projection, self._compute_indicator(effect.cell))

    def _compute_indicator(self, cell: frozenset[Part]) -> FloatArray:
        return (
            self._evaluator.evaluate_column(tuple(cell)) if cell else np.ones(len(self._evaluator))
        )


def _collect_powers(effect: Effect) -> Powers:
    powers: dict[Part | None, int] = {None: effect.power} if effect.power else {}
    for part in effect.parts:
        if not part.is_level:
            base, power = split_power(part.variable)
            key = part._replace(variable=base)
            powers[key] = powers.get(key, 0) + power
    return frozenset(powers.items())
