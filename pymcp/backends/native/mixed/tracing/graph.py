"""Expression graphs over scalars and vectors with one element per lane.

A `Value` is a traced `Node`, or a constant float or array. Arithmetic and NumPy's elementwise
functions apply to all three, so constants fold and exact zeros emit no instruction.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pymcp.backends.native.mixed.kernels import types
from pymcp.numerics.simd import PACK_SIZE
from pymcp.typing import FloatArray

type Value = Any  # Node, float or FloatArray

LEAF = -1  # the opcode of constants and variables
RANDOM_SOURCE = 1  # the bit of `Node.sources` that stands for the random generator
_MULTIPLY_ADD_OPCODES = {  # by whether a, b and c are vectors
    (False, False, False): types.MULTIPLY_ADD_SSS,
    (True, False, False): types.MULTIPLY_ADD_VSS,
    (True, False, True): types.MULTIPLY_ADD_VSV,
    (True, True, False): types.MULTIPLY_ADD_VVS,
    (True, True, True): types.MULTIPLY_ADD_VVV,
}


class Node:
    """A constant, a variable, or the result of one instruction.

    Attributes:
        index: Greater than that of every operand.
        sources: A bit mask of the variables that it depends on.
        address: Of a leaf, in a chain's memory.
    """

    __slots__ = (
        "address",
        "graph",
        "immediate",
        "index",
        "is_vector",
        "opcode",
        "operands",
        "sources",
    )

    def __init__(
        self,
        graph: Graph,
        opcode: int,
        operands: tuple[Node, ...],
        immediate: float,
        is_vector: bool,
    ) -> None:
        self.graph, self.opcode, self.operands = graph, opcode, operands
        self.immediate, self.is_vector = immediate, is_vector
        self.index, self.address, self.sources = next(graph.indices), 0, 0
        for operand in operands:
            self.sources |= operand.sources

    @property
    def is_multiply_add(self) -> bool:
        return LEAF < self.opcode <= types.MULTIPLY_ADD_VVV

    @property
    def is_product(self) -> bool:
        return self.is_multiply_add and self.operands[2] is self.graph.zero

    def __add__(self, other: Value) -> Node:
        graph = self.graph
        if (other := graph.convert_to_node(other)) is graph.zero:
            return self
        for product, addend in ((other, self), (self, other)):
            if product.is_product and product.is_vector >= addend.is_vector:
                a, b, _ = product.operands
                return graph.emit_multiply_add(product.immediate, a, b, addend)
        first, second = (self, other) if self.is_vector else (other, self)
        return graph.emit_multiply_add(1.0, first, graph.one, second)

    def __mul__(self, other: Value) -> Value:
        graph, factor = self.graph, 1.0
        if isinstance(other := compress_constant(other), float):
            if other == 0 or other == 1:
                return self if other else 0.0
            if self.is_product:
                return graph.emit_multiply_add(other * self.immediate, *self.operands)
            return graph.emit_multiply_add(other, self, graph.one, graph.zero)
        operands = [self, graph.convert_to_node(other)]
        for index, operand in enumerate(operands):
            if operand.is_product and operand.operands[1] is graph.one:
                factor, operands[index] = factor * operand.immediate, operand.operands[0]
        return graph.emit_multiply_add(factor, operands[0], operands[1], graph.zero)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Node:
        return self * -1.0

    def __sub__(self, other: Value) -> Node:
        return self + -other

    def __rsub__(self, other: Value) -> Node:
        return -self + other

    def __truediv__(self, other: Value) -> Node:
        return self * (1.0 / other)

    def __rtruediv__(self, other: Value) -> Value:
        return self.graph.emit(types.RECIPROCAL, self) * other

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Value) -> Value:
        # Bare arrays would dispatch their operators back to this method.
        return UFUNCS[ufunc](*map(self.graph.convert_to_operand, operands))


class Graph:
    """Creates nodes, each distinct one once, and lays out the constants and variables."""

    def __init__(self, lane_count: int, scalar_variable_count: int = 0) -> None:
        """The first `scalar_variable_count` addresses hold `self.reserved_variables`."""
        self.lane_count, self.indices = lane_count, itertools.count()
        self.memory_size = 0
        self.initial_values: list[tuple[Node, Value]] = []
        self._nodes: dict[Any, Node] = {}
        self._sums: dict[Node, Value] = {}
        self._last_source = RANDOM_SOURCE
        self.reserved_variables = [self.create_variable(0.0) for _ in range(scalar_variable_count)]
        self.zero, self.one = self.convert_to_node(0.0), self.convert_to_node(1.0)

    def allocate(self, is_vector: bool) -> int:
        """Return a new address. That of a vector is aligned for SIMD loads."""
        address = self.memory_size + is_vector * (-self.memory_size % PACK_SIZE)
        padded_length = self.lane_count + -self.lane_count % PACK_SIZE
        self.memory_size = address + (padded_length if is_vector else 1)
        return address

    def _create_leaf(self, value: Value, is_vector: bool) -> Node:
        node = Node(self, LEAF, (), 0.0, is_vector)
        node.address = self.allocate(is_vector)
        self.initial_values.append((node, value))
        return node

    def create_variable(self, initial_value: Value, is_vector: bool = False) -> Node:
        node = self._create_leaf(initial_value, is_vector)
        node.sources = self._last_source = 2 * self._last_source
        return node

    def convert_to_node(self, value: Value, is_vector: bool = False) -> Node:
        """Return `value` as a node, broadcast to all lanes if `is_vector`."""
        if type(value) is Node:
            if value.is_vector or not is_vector:
                return value
            return self._intern(types.BROADCAST, (value,), 0.0, True)
        is_array = not isinstance(value := compress_constant(value), float)
        key = value.tobytes() if is_array else (value, is_vector)
        if key not in self._nodes:
            self._nodes[key] = self._create_leaf(value, is_array or is_vector)
        return self._nodes[key]

    def convert_to_operand(self, value: Value) -> Node | float:
        value = compress_constant(value)
        return value if isinstance(value, float) else self.convert_to_node(value)

    def _intern(
        self, opcode: int, operands: tuple[Node, ...], immediate: float, is_vector: bool
    ) -> Node:
        key = opcode, immediate, operands
        if (node := self._nodes.get(key)) is None:
            node = self._nodes[key] = Node(self, opcode, operands, immediate, is_vector)
        return node

    def emit(
        self, opcode: int, *operands: Value, immediate: float = 0.0, is_vector: bool = False
    ) -> Node:
        """Return an elementwise instruction. It is a vector if `is_vector` or any operand is."""
        values = [self.convert_to_operand(operand) for operand in operands]
        is_vector |= any(type(value) is Node and value.is_vector for value in values)
        nodes = tuple(self.convert_to_node(value, is_vector) for value in values)
        opcode = opcode if is_vector else types.SCALAR_OPCODES.get(opcode, opcode)
        return self._intern(opcode, nodes, immediate, is_vector)

    def emit_multiply_add(self, factor: float, a: Node, b: Node, c: Node) -> Node:
        if b.is_vector > a.is_vector or (
            b.is_vector == a.is_vector and b.index < a.index and b is not self.one
        ):
            a, b = b, a
        opcode = _MULTIPLY_ADD_OPCODES[a.is_vector, b.is_vector, c.is_vector]
        return self._intern(opcode, (a, b, c), factor, a.is_vector)

    def emit_draw(self, opcode: int, is_vector: bool, shape: float = 0.0) -> Node:
        """Return a new random draw: `DRAW_UNIFORM`, `DRAW_NORMAL`, or `DRAW_GAMMA` with `shape`."""
        node = Node(self, opcode, (), shape, is_vector)
        node.sources = RANDOM_SOURCE
        return node

    def sum_lanes(self, value: Value) -> Value:
        """Return the sum over lanes. Sums of products become dot products, which store nothing."""
        if type(value) is not Node:
            return float(np.sum(value) * (1 if np.ndim(value) else self.lane_count))
        if value not in self._sums:
            total: Value = 0.0
            rest, ones = value, self.convert_to_node(1.0, is_vector=True)
            while rest.is_vector and rest.is_multiply_add and rest not in self._sums:
                (a, b, addend), factor = rest.operands, rest.immediate
                if b.is_vector:
                    total += factor * self._intern(types.DOT, (a, b, ones), 0.0, False)
                else:
                    total += factor * self.sum_lanes(a) * (1.0 if b is self.one else b)
                rest = addend
            if rest in self._sums:
                total += self._sums[rest]
            elif rest.is_vector:
                total += self._intern(types.DOT, (rest, ones, ones), 0.0, False)
            elif rest is not self.zero:
                total += float(self.lane_count) * rest
            self._sums[value] = total
        return self._sums[value]


def compress_constant(value: Value) -> Value:
    """Return a constant that is equal in all lanes as a float, and anything else unchanged."""
    if type(value) is Node or type(value) is float:
        return value
    array: FloatArray = np.asarray(value, float)
    return float(array.flat[0]) if (array == array.flat[0]).all() else array


def is_zero(value: Value) -> bool:
    return isinstance(value, float) and value == 0


def find_graph(values: Iterable[Value]) -> Graph | None:
    return next((value.graph for value in values if type(value) is Node), None)


def select_if_less(left: Value, right: Value, if_less: Value, otherwise: Value) -> Value:
    """Return `if_less` where `left < right`, else `otherwise`; the latter where either is NaN."""
    if graph := find_graph((left, right, if_less, otherwise)):
        return graph.emit(types.SELECT, left, right, if_less, otherwise)
    return compress_constant(np.where(left < right, if_less, otherwise))


def _emit_unary(opcode: int) -> Callable[[Node], Node]:
    return lambda node: node.graph.emit(opcode, node)


# The log of a number that is not positive is NaN, and exp saturates at e**-708.
UFUNCS: dict[Any, Callable[..., Value]] = {
    np.add: lambda a, b: a + b,
    np.subtract: lambda a, b: a - b,
    np.multiply: lambda a, b: a * b,
    np.divide: lambda a, b: a / b,
    np.negative: lambda a: -a,
    np.maximum: lambda a, b: select_if_less(a, b, b, a),
    np.minimum: lambda a, b: select_if_less(b, a, b, a),
    np.abs: lambda a: select_if_less(a, 0.0, -a, a),
    np.sqrt: _emit_unary(types.SQRT),
    np.exp: _emit_unary(types.EXP),
    np.log: _emit_unary(types.LOG),
}
