"""R's algebra of terms: the expansion of `a * b - 1`, before any data is read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pymcp.errors import format_unknown_name
from pymcp.limits import MAX_POWER, MAX_TERMS
from pymcp.syntax.ast import (
    BOOLEANS,
    Binary,
    Call,
    Comparison,
    Group,
    Keyword,
    Name,
    Negative,
    Node,
    Number,
    Text,
    flatten_sum,
    is_call,
    parse_integer,
)

ELEMENTWISE = ("log", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "tan")
BASES = ("poly", "bs", "ns", "fourier")
CALENDAR_FACTORS = ("month", "weekday")
PERIODIC_FUNCTIONS = ("fourier", *CALENDAR_FACTORS, "sin", "cos", "tan")
WRAPPERS = ("cp", "mu", "sigma", "shape", "ar", "ma")
FUNCTIONS = ("I", *ELEMENTWISE, "scale", "factor", *CALENDAR_FACTORS, *BASES)

_MAX_DUPLICATION = 10  # the ratio of generated to distinct terms that is allowed; bounds the work

type Product = tuple[Node, ...]  # the variables of a term; the intercept has none


@dataclass(frozen=True)
class Terms:
    """The expansion of a sum.

    Attributes:
        intercept: None if the formula has neither 0 nor 1.
        products: Main effects first. An interaction's variables follow their first appearance.
        source_products: The same terms, with their variables in the order of the source text.
    """

    intercept: bool | None
    products: tuple[Product, ...]
    source_products: tuple[Product, ...]

    @property
    def variables(self) -> Iterator[Node]:
        return (variable for product in self.products for variable in product)


def format_product(product: Product) -> str:
    return ":".join(variable.source for variable in product) or "1"


def expand_terms(addends: Iterable[Node]) -> Terms:
    intercept: bool | None = None
    other_addends = []
    for node in addends:
        number = node.operand if isinstance(node, Negative) else node
        if isinstance(number, Number) and number.value in (0, 1):
            adds_intercept = (number.value == 1) == (number is node)
            if intercept is not None and adds_intercept != intercept and number is node:
                raise node.create_error(
                    "The formula has both 0 and 1. Keep 1 to jump, or 0 to join."
                )
            intercept = adds_intercept
        else:
            other_addends.append(node)
    source_products = sorted(_expand_sum(other_addends), key=len)
    variables = dict.fromkeys(variable for product in source_products for variable in product)
    ranks = {variable: index for index, variable in enumerate(variables)}
    products = (tuple(sorted(product, key=ranks.__getitem__)) for product in source_products)
    return Terms(intercept, tuple(products), tuple(source_products))


def _expand_sum(addends: list[Node]) -> list[Product]:
    products: dict[frozenset[Node], Product] = {}
    generated_count = 0
    for node in addends:
        expansion = _expand_node(node.operand if isinstance(node, Negative) else node)
        generated_count += len(expansion)
        _check_term_count(generated_count // _MAX_DUPLICATION, node)
        for product in expansion:
            if not isinstance(node, Negative):
                products.setdefault(frozenset(product), product)
            elif products.pop(frozenset(product), None) is None:
                raise node.create_error(
                    "'-' removes a term, but this one is not there. For arithmetic, use I()."
                )
        _check_term_count(len(products), node)
    return list(products.values())


def _expand_node(node: Node) -> list[Product]:
    match node:
        case Binary(operator=":"):
            return _cross_terms(_expand_node(node.left), _expand_node(node.right), node)
        case Binary(operator="*"):
            left, right = _expand_node(node.left), _expand_node(node.right)
            return _deduplicate_terms([*left, *right, *_cross_terms(left, right, node)], node)
        case Binary(operator="/", right=Number()) | Binary(operator="/", left=Number()):
            raise node.create_error(f"In a formula, '/' nests terms. Write I({node.source}).")
        case Binary(operator="/"):
            left = _expand_node(node.left)
            outer = tuple(dict.fromkeys(variable for product in left for variable in product))
            nested = _cross_terms([outer], _expand_node(node.right), node)
            return _deduplicate_terms([*left, *nested], node)
        case Binary(operator="^"):
            base = products = _expand_node(node.left)
            if len(base) == 1:
                raise node.create_error(f"In a formula, '^' crosses terms. Write I({node.source}).")
            power = parse_integer(node.right, "The power", 1, MAX_POWER)
            for _ in range(min(power, len(base)) - 1):
                products = _cross_terms(products, base, node)
            return products
        case Number():
            raise node.create_error(
                "A number can only be the 0 or 1 that sets the intercept, as a term of its own. "
                "For arithmetic, use I(); for a column's name, backticks."
            )
        case Name() | Call() | Group() | Text() | Keyword() | Comparison():
            check_variable(node)
            return [(node,)]
    return _expand_sum(flatten_sum(node))


def _cross_terms(left: list[Product], right: list[Product], node: Node) -> list[Product]:
    _check_term_count(len(left) * len(right) // _MAX_DUPLICATION, node)
    return _deduplicate_terms((tuple(dict.fromkeys(a + b)) for a in left for b in right), node)


def _deduplicate_terms(products: Iterable[Product], node: Node) -> list[Product]:
    distinct: dict[frozenset[Node], Product] = {}
    for product in products:
        distinct.setdefault(frozenset(product), product)
        _check_term_count(len(distinct), node)
    return list(distinct.values())


def _check_term_count(term_count: int, node: Node) -> None:
    if term_count > MAX_TERMS:
        raise node.create_error(
            f"The formula expands to more than {MAX_TERMS} terms, which is the limit."
        )


def check_variable(node: Node, parent: Node | None = None) -> None:
    """Raise if `node` cannot be computed from columns."""
    match node:
        case Group():
            raise node.create_error("A group term must be added on its own, with '+'.")
        case Text() if not _accepts_text(parent):
            raise node.create_error(f"Column names go in backticks, not quotes: `{node.value}`.")
        case Keyword() if parent is None:
            raise node.create_error("A term takes no '='.")
        case Comparison() if parent is None:
            raise node.create_error(f"A comparison must be wrapped: I({node.source}).")
        case Binary(operator=":"):
            raise node.create_error("':' has no meaning inside a function. To multiply, use '*'.")
        case Call(function="rel"):
            raise node.create_error(
                "rel() is from mcp 0.3. Write the term itself, and get the change from "
                "fit.segments() or fit.hypothesis('x_2 - x_1 > 0')."
            )
        case Call(function="same" | "offset"):
            raise node.create_error(
                f"{node.function}() must wrap whole terms and be added with '+', "
                f"as in 'x + {node.function}(z)'."
            )
        case Call() if node.function in WRAPPERS:
            raise node.create_error(
                f"{node.function}() must be added on its own at the top of a formula. "
                "To reuse its terms, put same() inside it, as in sigma(same(1))."
            )
        case Call() if node.function not in FUNCTIONS and (node.function != "c" or not parent):
            choices = (*FUNCTIONS, "offset", "same", *WRAPPERS)
            raise node.create_error(format_unknown_name("function", node.function, choices))
    for child in node.children:
        check_variable(child, parent if isinstance(node, Keyword) else node)


def _accepts_text(parent: Node | None) -> bool:
    return parent is not None and (isinstance(parent, Comparison) or is_call(parent, "fourier"))


def find_column_nodes(variable: Node) -> Iterator[Name]:
    """Yield the names in `variable` that are columns, or else `pi`."""
    if isinstance(variable, Name):
        yield variable
    has_options = is_call(variable, *BASES, "scale")
    for child in variable.children:
        value = child.value if isinstance(child, Keyword) else child
        is_option = has_options and child is not variable.children[0]
        if not (is_option and isinstance(value, Name) and value.name in ("pi", *BOOLEANS)):
            yield from find_column_nodes(child)


def split_power(variable: Node, x_variable: Node | None = None) -> tuple[Node, int]:
    """Split `I(z^2)` into `z` and 2, where z is a column or `x_variable`. Else the power is 1."""
    match variable:
        case Call(function="I", arguments=(Binary(operator="^", right=Number() as k) as inner,)):
            is_base = isinstance(inner.left, Name) or inner.left == x_variable
            if is_base and k.value.is_integer() and k.value >= 1:
                return inner.left, parse_integer(k, "The power", 1, MAX_POWER)
        case Call(function="I", arguments=(base,)) if isinstance(base, Name) or base == x_variable:
            return base, 1
    return variable, 1
