"""The parameters and terms of the change points' locations."""

from dataclasses import replace

from pymcp.errors import prefix_errors
from pymcp.formula.centering import Centering, ColumnStatistics
from pymcp.formula.change_point_formula import ChangePointFormula
from pymcp.formula.contrasts import INTERCEPT, Effect, encode_terms
from pymcp.formula.model_formula import ModelFormula
from pymcp.formula.parameter_table import ColumnIndex, ParameterTable, PriorScaling
from pymcp.formula.term_algebra import find_column_nodes
from pymcp.model.change_points import ChangePoint
from pymcp.model.parameters import Parameter
from pymcp.model.terms import Term
from pymcp.model.transitions import ABRUPT


class ChangePointBuilder:
    """Builds `change_points`, and their parameters in `table`."""

    def __init__(
        self, formula: ModelFormula, statistics: ColumnStatistics, columns: ColumnIndex
    ) -> None:
        self._statistics, self._columns = statistics, columns
        self._segment_count = len(formula.segments)
        self.table = ParameterTable()
        self.change_points: list[ChangePoint] = []
        for index, segment in enumerate(formula.segments[1:], start=1):
            with prefix_errors(f"Segment {index + 1}, cp"):
                self.change_points.append(self._build_change_point(index, segment.change_point))

    def _build_change_point(self, index: int, formula: ChangePointFormula) -> ChangePoint:
        name = f"cp_{index}"
        intercept = Parameter(name, "change_point", index + 1, None, None, change_point=index)
        self.table.add_parameter(intercept)
        terms = [Term(name, name, None, 0, 1, self._segment_count)]
        for coefficient, effect in self._add_covariates(intercept, formula).items():
            column = self._columns.add_column(effect.parts)
            terms.append(replace(terms[0], parameter=coefficient, column=column))
        sd = width = None
        if formula.transition != ABRUPT:
            width = f"{name}_width"
            self.table.add_parameter(replace(intercept, name=width, role="transition_width"))
        if formula.group:
            group_col = formula.group.column.name
            labels = self._statistics.evaluator.read_codes(group_col)[1]
            sd, deviation = self.table.add_deviations(intercept, name, group_col, labels)
            terms.append(replace(terms[0], parameter=deviation, group_col=group_col))
        return ChangePoint(
            index, name, tuple(terms), sd, formula.transition, width, formula.truncate
        )

    def _add_covariates(
        self, intercept: Parameter, formula: ChangePointFormula
    ) -> dict[str, Effect]:
        if not formula.covariates.products:
            return {}
        self._check_covariates(formula)
        evaluator, effects = self._statistics.evaluator, {}
        encoded = encode_terms(formula.covariates.products, True, {}, evaluator, None)
        for effect in (effect for term in encoded.values() for effect in term):
            name = f"{intercept.name}_{effect.name}"
            self.table.add_parameter(replace(intercept, name=name, role="change_point_coefficient"))
            effects[name] = effect
        centering = Centering({intercept.name: INTERCEPT} | effects, False, self._statistics)
        centering.check_columns()
        shifts = centering.compute_shifts()
        for name, effect in effects.items():
            scale = centering.compute_scale(name) if effect.is_numeric else 1.0
            self.table.scalings[name] = PriorScaling(effect, scale, shift=shifts[name])
        # Unlike a dpar's intercept, the prior applies at the mean of the contrasts too.
        means = {
            name: float(evaluator.evaluate_column(e.parts).mean()) for name, e in effects.items()
        }
        shift = {name: mean for name, mean in means.items() if mean}
        self.table.scalings[intercept.name] = PriorScaling(INTERCEPT, shift=shift)
        return effects

    def _check_covariates(self, formula: ChangePointFormula) -> None:
        for variable in formula.covariates.variables:
            for node in find_column_nodes(variable):
                if node.name == self._statistics.x_column:
                    raise node.create_error(
                        f"The change points lie along '{node.name}', so it cannot be one of their "
                        "covariates. If they lie along another column, name it with par_x=."
                    )
                if formula.group and node == formula.group.column:
                    raise node.create_error(
                        f"'{node.name}' cannot be both a covariate and the grouping column."
                    )
