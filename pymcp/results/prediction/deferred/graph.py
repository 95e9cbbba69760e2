"""The nodes of an elementwise computation over rows by draws, and its translation to a program."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymcp.results.prediction.deferred import interpreter as ops
from pymcp.results.prediction.deferred.variates import BLOCK_LENGTH
from pymcp.typing import FloatArray, IntArray

MAX_TABLE_COUNT = 16  # the interpreter takes a tuple of this length, so that it compiles once
_MAX_DEPTH = 100  # keeps the recursion over operands within Python's limit
_CACHE_LINE_BYTES = 64
_RANGES = {
    ops.EXPIT: (0.0, 1.0),
    ops.GREATER_EQUAL: (0.0, 1.0),
    ops.ABSOLUTE: (0.0, math.inf),
    ops.EXP: (0.0, math.inf),
}
# Each is monotone in one operand at a time, so its extremes lie at the operands' bounds.
_MONOTONE_UFUNCS: dict[int, np.ufunc] = {
    ops.ADD: np.add,
    ops.SUBTRACT: np.subtract,
    ops.MULTIPLY: np.multiply,
    ops.MAXIMUM: np.maximum,
}

type Node = Leaf | Operation


@dataclass(frozen=True, eq=False)
class Leaf:
    """A matrix with one column or one per draw, or the rows `row_indices` of one."""

    matrix: FloatArray
    row_indices: IntArray | None = None
    depth = 0

    @cached_property
    def shape(self) -> tuple[int, ...]:
        row_count = len(self.matrix if self.row_indices is None else self.row_indices)
        return row_count, self.matrix.shape[1]

    @property
    def tables(self) -> frozenset[Leaf]:
        return frozenset([self] if self.shape[1] > 1 else [])

    @property
    def constant(self) -> float | None:
        return self.matrix.item() if self.matrix.size == 1 else None

    @cached_property
    def bounds(self) -> tuple[float, float]:
        rows = self.matrix if self.row_indices is None else self.matrix[np.unique(self.row_indices)]
        return float(rows.min()), float(rows.max())

    def evaluate(self) -> FloatArray:
        return self.matrix if self.row_indices is None else self.matrix[self.row_indices]


class Operation:
    """An opcode of the interpreter, applied to operands that broadcast to `shape`."""

    constant = None

    def __init__(self, opcode: int, *operands: Node, shape: tuple[int, ...] | None = None) -> None:
        nodes = list(operands)
        for index in sorted(range(len(nodes)), key=lambda index: -len(nodes[index].tables)):
            table_count = len(frozenset().union(*(node.tables for node in nodes)))
            if table_count > MAX_TABLE_COUNT or nodes[index].depth >= _MAX_DEPTH:
                nodes[index] = Leaf(nodes[index].evaluate())
        self.opcode, self.operands = opcode, nodes
        self.shape: tuple[int, ...] = shape or compute_shape(nodes)
        self.tables: frozenset[Leaf] = frozenset().union(*(node.tables for node in nodes))
        self.depth: int = 1 + max(node.depth for node in nodes)

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """An interval that holds every element. NaN bounds fail all comparisons."""
        if self.opcode not in _MONOTONE_UFUNCS:
            return _RANGES.get(self.opcode, (-math.inf, math.inf))
        with np.errstate(all="ignore"):
            corners = _MONOTONE_UFUNCS[self.opcode].outer(*(node.bounds for node in self.operands))
        return float(corners.min()), float(corners.max())

    def evaluate(self) -> FloatArray:
        program = _Program(self.shape[0])
        program.emit(self)
        return program.run(self.shape[1])


def compute_shape(nodes: list[Node]) -> tuple[int, ...]:
    return max(node.shape[0] for node in nodes), max(node.shape[1] for node in nodes)


class _Program:
    def __init__(self, row_count: int) -> None:
        self._row_count = row_count
        self._instructions: list[list[int]] = []
        self._operands: dict[Node, int] = {}
        self._tables: list[FloatArray] = []
        self._table_rows = np.zeros((row_count, MAX_TABLE_COUNT), np.int64)
        self._constants: list[FloatArray] = []

    def emit(self, node: Node) -> int:
        """Append the instructions that compute `node`, and return it as an operand."""
        if node not in self._operands:
            if isinstance(node, Leaf) and node.shape[1] > 1:
                self._operands[node] = self._add_table(node)
            else:
                self._operands[node] = self._add_instruction(node)
        return self._operands[node]

    def _add_table(self, leaf: Leaf) -> int:
        index = len(self._tables)
        rows = np.arange(len(leaf.matrix)) if leaf.row_indices is None else leaf.row_indices
        self._table_rows[:, index] = rows
        self._tables.append(np.require(leaf.matrix, float, ["C", "W"]))
        return ~index

    def _add_instruction(self, node: Node) -> int:
        if isinstance(node, Operation):
            instruction = [node.opcode, *map(self.emit, node.operands)]
        else:
            instruction = [ops.CONSTANT, len(self._constants)]
            self._constants.append(node.evaluate()[:, 0])
        self._instructions.append([*instruction, 0, 0][:4])
        return len(self._instructions) - 1

    def run(self, draw_count: int) -> FloatArray:
        assert draw_count >= BLOCK_LENGTH
        output = np.empty((self._row_count, draw_count))
        constants = np.empty((len(self._constants), self._row_count))
        for row, values in zip(constants, self._constants, strict=True):
            row[:] = values
        tables = (*self._tables, *[output] * (MAX_TABLE_COUNT - len(self._tables)))
        program = np.array(self._instructions, np.int64)
        registers = _allocate_registers(len(program) + ops.SCRATCH_REGISTER_COUNT)
        ops.run_program(program, tables, self._table_rows, constants, registers, output)
        return output


def _allocate_registers(count: int) -> FloatArray:
    """Return zeroed registers that start on cache lines."""
    buffer = np.zeros(count * BLOCK_LENGTH + _CACHE_LINE_BYTES)
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[offset : offset + count * BLOCK_LENGTH].reshape(count, BLOCK_LENGTH)
