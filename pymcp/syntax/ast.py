"""The nodes of parsed text. Equality ignores source spans."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pymcp.errors import McpError
from pymcp.syntax.messages import format_source_marker

BOOLEANS = {"TRUE": True, "True": True, "T": True, "FALSE": False, "False": False, "F": False}


@dataclass(frozen=True)
class Span:
    source: str
    start: int
    end: int


@dataclass(frozen=True)
class Node:
    span: Span = field(compare=False, repr=False)

    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    @property
    def source(self) -> str:
        """The source text of the node."""
        return self.span.source[self.span.start : self.span.end]

    def iter_nodes(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.iter_nodes()

    def create_error(self, message: str) -> McpError:
        """Return an error that marks this node in its source text."""
        return McpError(
            f"{message}\n{format_source_marker(self.span.source, self.span.start, self.span.end)}"
        )


@dataclass(frozen=True)
class Number(Node):
    value: float


@dataclass(frozen=True)
class Name(Node):
    """A column, a parameter, or an element such as `cp_1_id[Jane]`."""

    name: str


@dataclass(frozen=True)
class Text(Node):
    """Quoted text, such as a date."""

    value: str


@dataclass(frozen=True)
class Negative(Node):
    operand: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)


@dataclass(frozen=True)
class Sum(Node):
    """Two or more addends. A subtracted one is `Negative`."""

    addends: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.addends


@dataclass(frozen=True)
class Binary(Node):
    operator: str  # one of * / : ^
    left: Node
    right: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return self.left, self.right


@dataclass(frozen=True)
class Keyword(Node):
    name: str
    value: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.value,)


@dataclass(frozen=True)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments

    def bind_arguments(self, *names: str, required_count: int = 1) -> dict[str, Node]:
        """Match the arguments to names as R does: keywords first, then the rest in order."""
        usage = f"{self.function}({', '.join(names)})"
        bound: dict[str, Node] = {}
        for argument in self.arguments:
            if isinstance(argument, Keyword):
                if argument.name not in names:
                    raise argument.create_error(f"{usage} has no argument '{argument.name}'.")
                if argument.name in bound:
                    raise argument.create_error(f"'{argument.name}' is given twice.")
                bound[argument.name] = argument.value
        positional = [argument for argument in self.arguments if not isinstance(argument, Keyword)]
        unbound = [name for name in names if name not in bound]
        if len(positional) > len(unbound):
            raise positional[len(unbound)].create_error(
                f"There are too many arguments for {usage}."
            )
        bound.update(zip(unbound, positional, strict=False))
        for name in names[:required_count]:
            if name not in bound:
                raise self.create_error(f"{usage} lacks its argument '{name}'.")
        return bound

    def get_only_argument(self, name: str = "value") -> Node:
        return self.bind_arguments(name)[name]


@dataclass(frozen=True)
class Group(Node):
    """`(terms | by)`, or `(terms || by)` if not correlated."""

    terms: Node
    by: Node
    is_correlated: bool

    @property
    def children(self) -> tuple[Node, ...]:
        return self.terms, self.by


@dataclass(frozen=True)
class Formula(Node):
    """`response | additions ~ terms`."""

    response: Node | None
    additions: Node | None
    terms: Node


@dataclass(frozen=True)
class Bounds(Node):
    lower: Node | None
    upper: Node | None


@dataclass(frozen=True)
class PriorExpression(Node):
    value: Node
    bounds: Bounds | None


@dataclass(frozen=True)
class Comparison(Node):
    operator: str  # one of < <= > >= = !=
    left: Node
    right: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return self.left, self.right


@dataclass(frozen=True)
class Logical(Node):
    operator: str  # & or |, or ! with one operand
    operands: tuple[Comparison | Logical, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands


def flatten_sum(node: Node) -> list[Node]:
    """Return the addends of a sum, with nested sums flattened."""
    if isinstance(node, Sum):
        return [part for addend in node.addends for part in flatten_sum(addend)]
    return [node]


def is_call(node: Node, *functions: str) -> bool:
    return isinstance(node, Call) and node.function in functions


def parse_integer(node: Node, subject: str, minimum: int, maximum: int) -> int:
    if isinstance(node, Number) and node.value.is_integer() and minimum <= node.value <= maximum:
        return int(node.value)
    raise node.create_error(f"{subject} must be an integer from {minimum} to {maximum}.")


def parse_boolean(node: Node, argument_name: str) -> bool:
    if isinstance(node, Name) and node.name in BOOLEANS:
        return BOOLEANS[node.name]
    raise node.create_error(f"'{argument_name}' must be TRUE or FALSE.")
