"""An interpreter for the expressions in priors, which are encoded as postfix programs."""

import math
from typing import Any

import numpy as np

from pymcp.numerics.numba_compat import inline, kernel
from pymcp.typing import FloatArray

CONSTANT, VALUE, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MAX, MIN = range(9)
NEGATE, LOG, EXP, SQRT, ABS, SIN, COS, TAN, STEP, ILOGIT = range(9, 19)
OPCODES = {
    "+": ADD,
    "-": SUBTRACT,
    "*": MULTIPLY,
    "/": DIVIDE,
    "^": POWER,
    "max": MAX,
    "min": MIN,
    "negate": NEGATE,
    "log": LOG,
    "exp": EXP,
    "sqrt": SQRT,
    "abs": ABS,
    "sin": SIN,
    "cos": COS,
    "tan": TAN,
    "step": STEP,
    "ilogit": ILOGIT,
}


@inline
def _apply_binary(opcode: int, left: float, right: float) -> float:
    if opcode == ADD:
        return left + right
    if opcode == SUBTRACT:
        return left - right
    if opcode == MULTIPLY:
        return left * right
    if opcode == DIVIDE:
        return left / right
    if opcode == POWER:
        return left**right
    if opcode == MAX:
        return left if left > right or left != left else right
    if opcode == MIN:
        return left if left < right or left != left else right
    return np.nan


@inline
def _apply_unary(opcode: int, value: float) -> float:
    if opcode == NEGATE:
        return -value
    if opcode == LOG:
        return math.log(value)
    if opcode == EXP:
        return math.exp(value)
    if opcode == SQRT:
        return math.sqrt(value)
    if opcode == ABS:
        return abs(value)
    if opcode == SIN:
        return math.sin(value)
    if opcode == COS:
        return math.cos(value)
    if opcode == TAN:
        return math.tan(value)
    if opcode == STEP:
        return 1.0 if value >= 0 else 0.0
    if opcode == ILOGIT:
        return 1 / (1 + math.exp(-value))
    return np.nan


@kernel
def run_program(sampler: Any, values: FloatArray, start: int, stop: int) -> float:
    """Return the value of the expression `priors.program[start:stop]`."""
    stack, top = sampler.expression_stack, -1
    for index in range(start, stop):
        instruction = sampler.priors.program[index]
        opcode, operand = instruction.opcode, instruction.operand
        top += 1 - instruction.operand_count
        if opcode == CONSTANT:
            stack[top] = operand
        elif opcode == VALUE:
            stack[top] = values[int(operand)]
        elif instruction.operand_count == 2:
            stack[top] = _apply_binary(opcode, stack[top], stack[top + 1])
        else:
            stack[top] = _apply_unary(opcode, stack[top])
    return stack[0]


@inline
def update_derived_values(sampler: Any, values: FloatArray) -> None:
    """Recompute the parameters that are expressions in other parameters."""
    for index in range(len(sampler.priors.derived_values)):
        derived = sampler.priors.derived_values[index]
        values[derived.value_index] = run_program(
            sampler, values, derived.program_start, derived.program_stop
        )
