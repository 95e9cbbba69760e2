"""The terms that one segment lists for one dpar, before any data is read."""

from collections.abc import Iterator
from dataclasses import dataclass

from pymcp.formula.term_algebra import Product, Terms, check_variable, expand_terms
from pymcp.syntax.ast import Call, Group, Name, Node, flatten_sum, parse_integer


@dataclass(frozen=True)
class GroupTerm:
    """`(terms | column)`."""

    node: Group
    column: Name
    terms: Terms

    @property
    def has_intercept(self) -> bool:
        return self.terms.intercept is not False

    @property
    def key(self) -> object:
        """What `same()` must match. It ignores the order of the terms."""
        return self.column.name, self.has_intercept, frozenset(self.terms.products)


@dataclass(frozen=True)
class Reuse:
    """One `same()`, which refers to the terms of `segment`."""

    node: Call
    segment: int
    terms: Terms
    groups: tuple[GroupTerm, ...]


@dataclass(frozen=True)
class Predictor:
    """What one segment lists for one dpar."""

    has_new_intercept: bool
    terms: Terms
    groups: tuple[GroupTerm, ...] = ()
    reuses: tuple[Reuse, ...] = ()
    offsets: tuple[Node, ...] = ()

    @property
    def is_joined(self) -> bool:
        return not (self.has_new_intercept or any(reuse.terms.intercept for reuse in self.reuses))

    @property
    def min_coefficient_count(self) -> int:
        """The number of coefficients if every term has one column."""
        sums = [self.terms, *(g.terms for g in self.groups), *(r.terms for r in self.reuses)]
        return self.has_new_intercept + sum(len(terms.products) for terms in sums)

    @property
    def variables(self) -> Iterator[Node]:
        for terms in (self.terms, *(group.terms for group in self.groups)):
            yield from terms.variables


INTERCEPT_ONLY = Predictor(True, Terms(None, (), ()))
JOINED = Predictor(False, Terms(False, (), ()))


def read_predictor(nodes: list[Node], segment: int) -> Predictor:
    """Classify the addends of a predictor in `segment`."""
    plain_nodes, groups, reuses, offsets = [], [], [], []
    for node in nodes:
        match node:
            case Group():
                groups.append(read_group_term(node))
            case Call(function="same"):
                reuses.append(_read_reuse(node, segment))
            case Call(function="offset"):
                offsets.append(node.get_only_argument())
                check_variable(offsets[-1])
            case _:
                plain_nodes.append(node)
    terms = expand_terms(plain_nodes)
    keys: set[object] = {frozenset(product) for product in terms.products}
    keys |= {group.key for group in groups} | ({frozenset()} if terms.intercept else set())
    for reuse in reuses:
        products: list[Product] = [*reuse.terms.products, *([()] if reuse.terms.intercept else [])]
        for key in (*map(frozenset, products), *(group.key for group in reuse.groups)):
            if key in keys:
                raise reuse.node.create_error(
                    "A term is listed twice. It is either new or in one same()."
                )
            keys.add(key)
    has_new_intercept = terms.intercept is not False and not any(r.terms.intercept for r in reuses)
    return Predictor(has_new_intercept, terms, tuple(groups), tuple(reuses), tuple(offsets))


def read_group_term(node: Group) -> GroupTerm:
    column = node.by
    if isinstance(column, Call) and column.function == "factor":
        column = column.get_only_argument("column")
    if not isinstance(column, Name):
        raise column.create_error(
            "A group term takes one grouping column. For nested or crossed groups, "
            "combine their labels in a new column and write a term for each."
        )
    return GroupTerm(node, column, expand_terms(flatten_sum(node.terms)))


def _read_reuse(call: Call, segment: int) -> Reuse:
    if segment == 1:
        raise call.create_error("The first segment has no earlier terms for same() to reuse.")
    arguments = call.bind_arguments("terms", "as")
    source_segment = segment - 1
    if "as" in arguments:
        subject = "'as' names an earlier segment, so it"
        source_segment = parse_integer(arguments["as"], subject, 1, segment - 1)
    nodes = flatten_sum(arguments["terms"])
    groups = tuple(read_group_term(node) for node in nodes if isinstance(node, Group))
    terms = expand_terms(node for node in nodes if not isinstance(node, Group))
    if not (terms.intercept or terms.products or groups):
        raise call.create_error(
            "same() has no term to reuse. To join the segment, write 0 outside it."
        )
    return Reuse(call, source_segment, terms, groups)
