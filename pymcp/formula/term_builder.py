"""The terms of the dpars. Every rule about joining, `same()` and group terms is decided here."""

import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from pymcp.errors import McpError, prefix_errors
from pymcp.formula.centering import Centering, ColumnStatistics
from pymcp.formula.contrasts import INTERCEPT, Effect, encode_terms, is_cell_means_term
from pymcp.formula.model_formula import ModelFormula, check_coefficient_count
from pymcp.formula.parameter_names import format_coefficient_name, sanitize_name
from pymcp.formula.parameter_table import ColumnIndex, ParameterTable, PriorScaling
from pymcp.formula.predictors import INTERCEPT_ONLY, JOINED, GroupTerm, Predictor, Reuse
from pymcp.formula.term_algebra import Product, format_product
from pymcp.limits import MAX_SEGMENT_TERMS
from pymcp.model.parameters import Dpar, GroupBlock, Parameter
from pymcp.model.terms import Term

type Coefficients = dict[str, Effect]  # by parameter name


@dataclass
class _SegmentTerms:
    """The new and reused terms of one segment and dpar, which `same()` can refer to.

    Attributes:
        aliases: The key in `terms` for each accepted order of an interaction's variables.
        groups: By `GroupTerm.key`.
    """

    terms: dict[Product, Coefficients] = field(default_factory=dict)
    aliases: dict[Product, Product] = field(default_factory=dict)
    groups: dict[object, tuple[GroupTerm, Coefficients]] = field(default_factory=dict)

    @property
    def coefficients(self) -> Coefficients:
        return {name: effect for term in self.terms.values() for name, effect in term.items()}


class TermBuilder:
    """Builds the `terms` and `blocks` of one response, and its unprefixed `table`."""

    def __init__(
        self,
        formula: ModelFormula,
        dpars: Iterable[Dpar],
        statistics: ColumnStatistics,
        columns: ColumnIndex,
        reserved_names: Collection[str],
    ) -> None:
        self._formula, self._statistics, self._columns = formula, statistics, columns
        self._evaluator, self._reserved_names = statistics.evaluator, reserved_names
        self.table = ParameterTable()
        self.terms: list[Term] = []
        self.blocks: list[GroupBlock] = []
        mean, *others = dpars
        # mu is last, so that the coefficient of a column named `sigma` can avoid a used name.
        for dpar in (*others, mean):
            if dpar.is_modeled:
                self._add_dpar(dpar)
            else:
                name = f"{dpar.name}_1"
                self.table.add_parameter(
                    Parameter(name, "coefficient", 1, dpar.name, None, is_constant_dpar=True)
                )
                self.terms.append(Term(dpar.name, name, None, 0, 1, len(formula.segments)))
        parameters = sorted(self.table.parameters.values(), key=lambda p: p.dpar != mean.name)
        self.table.parameters = {parameter.name: parameter for parameter in parameters}
        self.terms.sort(key=lambda term: term.dpar != mean.name)
        self.blocks.sort(key=lambda block: block.dpar != mean.name)

    def _add_dpar(self, dpar: Dpar) -> None:
        history: list[_SegmentTerms] = []
        open_indices: list[int] = []  # of the terms that can extend into the next segment
        cell_means_factor: Product | None = None  # the factor that replaces the intercept
        for segment, segment_formula in enumerate(self._formula.segments, start=1):
            predictor = segment_formula.predictors.get(dpar.name)
            if predictor is None and dpar.lag:
                history.append(_SegmentTerms())
                open_indices, cell_means_factor = [], None
                continue
            predictor = predictor or (INTERCEPT_ONLY if segment == 1 else JOINED)
            suffix = "" if dpar.kind == "mean" else f", {dpar.name}"
            with prefix_errors(f"Segment {segment}{suffix}"):
                listed = _collect_reused_terms(predictor, history)
                open_indices = self._extend_open_terms(open_indices, segment, predictor, listed)
                starts_at_zero = bool(cell_means_factor) or all(
                    self.terms[index].group_col for index in open_indices
                )
                self._add_population_terms(dpar, segment, predictor, listed, starts_at_zero)
                for group in predictor.groups:
                    self._add_group_term(dpar, segment, group, listed)
                if segment == 1 and dpar.kind == "scale":
                    _check_has_terms(dpar, listed)
                cell_means_factor = (
                    self._find_cell_means_factor(dpar, listed, cell_means_factor)
                    if starts_at_zero
                    else None
                )
                open_indices += self._append_terms(dpar, segment, listed)
            history.append(listed)

    def _extend_open_terms(
        self, indices: list[int], segment: int, predictor: Predictor, reused: _SegmentTerms
    ) -> list[int]:
        """Extend the intercept and x-terms into `segment`, unless it ends them."""
        if not predictor.is_joined:
            return []
        groups = [*predictor.groups, *(group for group, _ in reused.groups.values())]
        restarted_columns = {
            group.column.name for group in groups if group.has_intercept or not group.terms.products
        }
        indices = [i for i in indices if self.terms[i].group_col not in restarted_columns]
        for index in indices:
            self.terms[index] = replace(self.terms[index], last_segment=segment)
        return indices

    def _add_population_terms(
        self,
        dpar: Dpar,
        segment: int,
        predictor: Predictor,
        listed: _SegmentTerms,
        starts_at_zero: bool,
    ) -> None:
        terms, has_intercept = predictor.terms, predictor.has_new_intercept
        reused = {product: list(term.values()) for product, term in listed.terms.items()}
        x_variable = self._statistics.x_variable
        encoded = encode_terms(terms.products, has_intercept, reused, self._evaluator, x_variable)
        if has_intercept:
            encoded = {(): [INTERCEPT]} | encoded
        is_baseline: dict[str, bool] = {}  # by new coefficient
        for product, effects in encoded.items():
            listed.terms[product] = {
                self._add_coefficient(dpar, effect, segment): effect for effect in effects
            }
            is_intercept = not product or (
                starts_at_zero and is_cell_means_term(effects, self._evaluator)
            )
            is_baseline |= dict.fromkeys(listed.terms[product], is_intercept)
            self.table.term_labels |= dict.fromkeys(listed.terms[product], format_product(product))
        listed.aliases |= dict(zip(terms.source_products, terms.products, strict=True))
        listed.aliases |= {product: product for product in encoded}
        coefficients = listed.coefficients
        centering = Centering(coefficients, segment == 1, self._statistics)
        centering.check_columns()
        shifts = centering.compute_shifts()
        for name, is_intercept in is_baseline.items():
            scale = 1.0 if is_intercept else centering.compute_scale(name)
            scaling = PriorScaling(coefficients[name], scale, is_intercept, shifts[name])
            self.table.scalings[name] = scaling

    def _add_coefficient(self, dpar: Dpar, effect: Effect, segment: int) -> str:
        name = self._create_name(dpar, effect, segment)
        self.table.add_parameter(Parameter(name, "coefficient", segment, dpar.name, None))
        return name

    def _add_group_term(
        self, dpar: Dpar, segment: int, group: GroupTerm, listed: _SegmentTerms
    ) -> None:
        column, products = group.column.name, group.terms.products
        if any(group.column in product for product in products):
            raise group.node.create_error(f"'{column}' cannot vary within its own groups.")
        x_variable = self._statistics.x_variable
        encoded = encode_terms(products, group.has_intercept, {}, self._evaluator, x_variable)
        effects = [INTERCEPT] * group.has_intercept + [e for term in encoded.values() for e in term]
        population_names = {effect.name: name for name, effect in listed.coefficients.items()}
        deviations, sds = {}, []
        for effect in effects:
            stem = self._create_name(dpar, effect, segment)
            population_name = population_names.get(effect.name, stem)
            population = Parameter(population_name, "coefficient", segment, dpar.name, None)
            labels = self._evaluator.read_codes(column)[1]
            sd, name = self.table.add_deviations(population, stem, column, labels)
            deviations[name], self.table.term_labels[name] = effect, group.node.source
            sds.append(sd)
        centering = Centering(deviations, segment == 1, self._statistics)
        centering.check_columns()
        for sd, (name, effect) in zip(sds, deviations.items(), strict=True):
            scale = centering.compute_scale(name) if effect.is_numeric else 1.0
            self.table.scalings[sd] = PriorScaling(effect, scale)
        listed.groups[group.key] = group, deviations

        shifts = {}
        if group.has_intercept:
            centering = Centering(deviations, segment == 1, self._statistics, is_group_term=True)
            shifts = {name: row for name, row in centering.compute_shifts().items() if row}
        if group.node.is_correlated and len(effects) > 1:
            name = f"{format_coefficient_name(dpar, 'cor', segment)}_{sanitize_name(column)}"
            pairs = tuple(f"{a.name},{b.name}" for a, b in itertools.combinations(effects, 2))
            check_coefficient_count(len(pairs))
            self.table.add_parameter(
                Parameter(name, "correlation", segment, dpar.name, None, pairs, column)
            )
            self.blocks.append(
                GroupBlock(dpar.name, column, tuple(deviations), tuple(sds), name, shifts=shifts)
            )
        else:
            for name, sd in zip(deviations, sds, strict=True):
                shift = {name: shifts[name]} if name in shifts else {}
                self.blocks.append(GroupBlock(dpar.name, column, (name,), (sd,), shifts=shift))

    def _create_name(self, dpar: Dpar, effect: Effect, segment: int) -> str:
        name = format_coefficient_name(dpar, effect.name, segment)
        other = self.table.parameters.get(name)
        is_used = name in self._reserved_names or (other is not None and other.dpar != dpar.name)
        return f"{dpar.name}_{name}" if is_used and dpar.kind == "mean" else name

    def _find_cell_means_factor(
        self, dpar: Dpar, listed: _SegmentTerms, previous: Product | None
    ) -> Product | None:
        """Return the factor that replaces the intercept. Raise if `previous` has no successor."""
        if () in listed.terms:
            return None
        for product, term in listed.terms.items():
            if is_cell_means_term(list(term.values()), self._evaluator):
                return product
        if previous:
            factor = format_product(previous)
            suffix = "" if dpar.kind == "mean" else f" to its terms for {dpar.name}"
            raise McpError(
                f"This segment is joined, but the only level before it comes from '0 + {factor}', "
                f"which lasts for one segment, so {dpar.name} would fall to zero. "
                f"Add same({factor}){suffix}."
            )
        return None

    def _append_terms(self, dpar: Dpar, segment: int, listed: _SegmentTerms) -> list[int]:
        """Append the segment's terms, and return the indices of those that can outlast it."""
        open_indices = []
        groups = [(group.column.name, deviations) for group, deviations in listed.groups.values()]
        for group_col, coefficients in [(None, listed.coefficients), *groups]:
            for name, effect in coefficients.items():
                if effect.power or (effect == INTERCEPT and group_col is None):
                    open_indices.append(len(self.terms))
                column = self._columns.add_column(effect.parts)
                self.terms.append(
                    Term(dpar.name, name, column, effect.power, segment, segment, group_col)
                )
        check_coefficient_count(len(self.table.term_labels))
        if len(self.terms) > MAX_SEGMENT_TERMS:
            raise McpError(
                f"The segments list more than {MAX_SEGMENT_TERMS:,} coefficients in all, counting "
                "each use of same(), which is the limit."
            )
        return open_indices


def _check_has_terms(dpar: Dpar, listed: _SegmentTerms) -> None:
    if not listed.terms and not any(deviations for _, deviations in listed.groups.values()):
        raise McpError(f"{dpar.name}() needs a term in the first segment, such as {dpar.name}(1).")


def _collect_reused_terms(predictor: Predictor, history: list[_SegmentTerms]) -> _SegmentTerms:
    reused = _SegmentTerms()
    for reuse in predictor.reuses:
        source = history[reuse.segment - 1]
        requests = list(zip(reuse.terms.products, reuse.terms.source_products, strict=True))
        for product, source_product in [((), ())] * bool(reuse.terms.intercept) + requests:
            key = source.aliases.get(product, source.aliases.get(source_product))
            if key is None:
                is_listed = [product in earlier.aliases for earlier in history]
                label = f"term {format_product(source_product)}"
                raise _create_missing_term_error(reuse, label, is_listed)
            reused.terms[key] = source.terms[key]
            reused.aliases |= {key: key, source_product: key}
        for group in reuse.groups:
            if group.key not in source.groups:
                is_listed = [group.key in earlier.groups for earlier in history]
                label = f"whole group term {group.node.source}"
                raise _create_missing_term_error(reuse, label, is_listed)
            original, deviations = reused.groups[group.key] = source.groups[group.key]
            if len(deviations) > 1 and original.node.is_correlated != group.node.is_correlated:
                raise group.node.create_error(
                    f"Reuse it as it was written: {original.node.source}."
                )
    return reused


def _create_missing_term_error(reuse: Reuse, label: str, is_listed: list[bool]) -> McpError:
    segments = list(itertools.compress(itertools.count(1), is_listed))
    remedy = (
        f"Segment {segments[-1]} does: add 'as = {segments[-1]}'."
        if segments
        else "Write it as that segment does, with the parts of an interaction in the same order."
    )
    return reuse.node.create_error(f"Segment {reuse.segment} does not list the {label}. {remedy}")
