"""Order the nodes of each step, hoist the loop invariants, and assign addresses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from pymcp.backends.native.kernels.records import RecordArray, create_record
from pymcp.backends.native.mixed.kernels import types
from pymcp.backends.native.mixed.tracing.graph import LEAF, RANDOM_SOURCE, Graph, Node, Value

type Assignments = dict[Node, Value]


@dataclass(frozen=True, eq=False)
class Step:
    """The assignments to variables in each section of a `types.STEP`.

    A section computes all its values first, and then assigns them in order.
    """

    setup: Assignments = field(default_factory=dict)
    body: Assignments = field(default_factory=dict)
    finish: Assignments = field(default_factory=dict)
    coordinates: Sequence[int] = ()
    change_point_count: int = 0
    is_mandatory: bool = False
    setup_computes_target: bool = False


def _collect_nodes(roots: Iterable[Node]) -> set[Node]:
    """Return the instructions that `roots` need."""
    nodes: set[Node] = set()
    pending = list(roots)
    while pending:
        if (node := pending.pop()).opcode != LEAF and node not in nodes:
            nodes.add(node)
            pending += node.operands
    return nodes


class _Assembler:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.instructions: list[tuple] = []
        self._vector_pool: list[int] = []

    def _append(self, node: Node, out: int, addresses: dict[Node, int]) -> None:
        operands = [addresses.get(operand, operand.address) for operand in node.operands]
        length = self.graph.lane_count if node.is_vector or node.opcode == types.DOT else 1
        operands += [0] * (4 - len(operands))
        self.instructions.append((node.opcode, length, out, *operands, node.immediate))

    def _allocate(self, node: Node, free_vectors: list[int]) -> int:
        if node.is_vector and free_vectors:
            return free_vectors.pop()
        address = self.graph.allocate(node.is_vector)
        if node.is_vector:
            self._vector_pool.append(address)
        return address

    def append_step(self, step: Step) -> list[int]:
        """Return the indices at which the three sections start, and the stop index."""
        graph, varying_sources = self.graph, RANDOM_SOURCE
        for variable in (*step.setup, *step.body):
            varying_sources |= variable.sources
        sections = [
            {target: graph.convert_to_node(value, target.is_vector) for target, value in s.items()}
            for s in (step.setup, step.body, step.finish)
        ]
        setup, body, finish = (_collect_nodes(section.values()) for section in sections)
        invariants = {node for node in body | finish if not node.sources & varying_sources}
        schedules = [setup | invariants, body - invariants, finish - invariants]
        hoisted = invariants & {
            *(operand for node in schedules[1] | schedules[2] for operand in node.operands),
            *sections[1].values(),
            *sections[2].values(),
        }

        # Vectors are reused as soon as they are dead, which keeps them in the fastest cache.
        free_vectors, addresses, bounds = self._vector_pool[::-1], dict[Node, int](), []
        for nodes, assignments in zip(schedules, sections, strict=True):
            bounds.append(len(self.instructions))
            ordered = sorted(nodes, key=attrgetter("index"))
            last_users = {operand: node for node in ordered for operand in node.operands}
            live_nodes = hoisted | {*assignments.values()}
            for node in ordered:
                addresses[node] = self._allocate(node, free_vectors)
                self._append(node, addresses[node], addresses)
                for operand in node.operands:
                    is_temporary = operand.is_vector and operand in nodes
                    if (
                        is_temporary
                        and operand not in live_nodes
                        and last_users.get(operand) is node
                    ):
                        del last_users[operand]
                        free_vectors.append(addresses[operand])
            for target, node in assignments.items():
                copy = graph.emit_multiply_add(1.0, node, graph.one, graph.zero)
                self._append(copy, target.address, addresses)
        return [*bounds, len(self.instructions)]


def assemble_steps(graph: Graph, steps: Iterable[Step]) -> tuple[RecordArray, RecordArray]:
    """Return the arrays of `types.INSTRUCTION` and `types.STEP`. This extends the memory."""
    assembler, records, first_row = _Assembler(graph), [], 0
    for step in steps:
        setup_start, body_start, finish_start, stop = assembler.append_step(step)
        records.append(
            create_record(
                types.STEP,
                setup_start=setup_start,
                body_start=body_start,
                finish_start=finish_start,
                stop=stop,
                first_row=first_row,
                coordinate_count=len(step.coordinates),
                change_point_count=step.change_point_count,
                is_mandatory=step.is_mandatory,
                setup_computes_target=step.setup_computes_target,
            )
        )
        first_row += len(step.coordinates)
    return np.array(assembler.instructions, types.INSTRUCTION), np.array(records, types.STEP)
