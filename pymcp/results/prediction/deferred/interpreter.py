"""Run elementwise instructions over rows by draws, in blocks of draws that stay in L1 cache."""

import math

import numpy as np

from pymcp.numerics.elementary import exp, log, log1p
from pymcp.numerics.log_gamma import (
    MIN_STIRLING_ARGUMENT,
    compute_large_log_gamma,
    compute_log_gamma,
    compute_log_gamma_remainder,
)
from pymcp.numerics.numba_compat import entry_point, inline, kernel
from pymcp.results.prediction.deferred.variates import (
    BLOCK_LENGTH,
    draw_gammas,
    draw_normals,
    draw_uniforms,
    has_value_below,
    invert_count_cdf,
)
from pymcp.typing import FloatArray, IntArray

SCRATCH_REGISTER_COUNT = 2

# An instruction is an opcode and three operands, and instruction i writes register i. An operand is
# a register, or the bitwise complement of a table's index. That of CONSTANT indexes `constants`.
(
    CONSTANT,
    ADD,
    SUBTRACT,
    MULTIPLY,
    MULTIPLY_UNLESS_ZERO,  # 0 wherever the first operand is 0, as in xlogy
    DIVIDE,
    MAXIMUM,
    MINIMUM,
    GREATER_EQUAL,
    ABSOLUTE,
    SQRT,
    EXP,
    LOG,
    LOG1P,
    EXPIT,
    LOG_GAMMA,
    LOG_GAMMA_REMAINDER,  # lgamma(x) - x * log(x) + x
    UNIFORM,  # the operand is the row's random key
    NORMAL,
    GAMMA,  # the second operand is the shape
    INVERT_COUNT_CDF,
) = range(21)


@inline
def _compute_exp(x: float) -> float:
    result = exp(x)
    return 0.0 if x < -708 else result


@inline
def _restrict_logarithm(result: float, argument: float) -> float:
    """Give a logarithm NumPy's values where `argument` is outside the domain of `log`."""
    result = -np.inf if argument < 1e-307 else result
    result = np.inf if argument == np.inf else result
    return np.nan if argument < 0 else result


@inline
def _execute_instructions(
    opcode: int, a: FloatArray, b: FloatArray, output: FloatArray, counter: int
) -> None:
    if opcode == ADD:
        for j in range(BLOCK_LENGTH):
            output[j] = a[j] + b[j]
    elif opcode == SUBTRACT:
        for j in range(BLOCK_LENGTH):
            output[j] = a[j] - b[j]
    elif opcode == MULTIPLY:
        for j in range(BLOCK_LENGTH):
            output[j] = a[j] * b[j]
    elif opcode == MULTIPLY_UNLESS_ZERO:
        for j in range(BLOCK_LENGTH):
            product = a[j] * b[j]
            output[j] = 0.0 if a[j] == 0 else product
    elif opcode == DIVIDE:
        for j in range(BLOCK_LENGTH):
            output[j] = a[j] / b[j]
    elif opcode == MAXIMUM:
        for j in range(BLOCK_LENGTH):
            left, right = a[j], b[j]
            output[j] = left if (left > right) | (left != left) else right
    elif opcode == MINIMUM:
        for j in range(BLOCK_LENGTH):
            left, right = a[j], b[j]
            output[j] = left if (left < right) | (left != left) else right
    elif opcode == GREATER_EQUAL:
        for j in range(BLOCK_LENGTH):
            output[j] = 1.0 if a[j] >= b[j] else 0.0
    elif opcode == ABSOLUTE:
        for j in range(BLOCK_LENGTH):
            output[j] = abs(a[j])
    elif opcode == SQRT:
        for j in range(BLOCK_LENGTH):
            output[j] = math.sqrt(a[j])
    elif opcode == EXP:
        for j in range(BLOCK_LENGTH):
            output[j] = _compute_exp(a[j])
    elif opcode == LOG:
        for j in range(BLOCK_LENGTH):
            output[j] = _restrict_logarithm(log(a[j]), a[j])
    elif opcode == LOG1P:
        for j in range(BLOCK_LENGTH):
            output[j] = _restrict_logarithm(log1p(a[j]), 1 + a[j])
    elif opcode == EXPIT:
        for j in range(BLOCK_LENGTH):
            output[j] = 1 / (1 + exp(-a[j]))
    elif opcode == LOG_GAMMA and has_value_below(a, MIN_STIRLING_ARGUMENT):
        for j in range(BLOCK_LENGTH):
            output[j] = compute_log_gamma(a[j])
    elif opcode == LOG_GAMMA:
        for j in range(BLOCK_LENGTH):
            output[j] = compute_large_log_gamma(a[j])
    elif opcode == LOG_GAMMA_REMAINDER:
        for j in range(BLOCK_LENGTH):
            output[j] = compute_log_gamma_remainder(a[j])
    elif opcode == UNIFORM:
        draw_uniforms(a[0], counter, output)
    elif opcode == NORMAL:
        draw_normals(a[0], counter, output)


@kernel
def _run_rows(
    program: IntArray,
    tables: tuple[FloatArray, ...],
    table_rows: IntArray,
    constants: FloatArray,
    registers: FloatArray,
    output: FloatArray,
) -> None:
    draw_count, scratch = output.shape[1], registers[len(program) :]
    for row in range(len(output)):
        rows = table_rows[row]
        for counter in range(0, draw_count, BLOCK_LENGTH):
            start = min(counter, draw_count - BLOCK_LENGTH)  # the last block overlaps its neighbor
            for i in range(len(program)):
                opcode, first, second = program[i, 0], program[i, 1], program[i, 2]
                result = output[row][start:] if i == len(program) - 1 else registers[i]
                if opcode == CONSTANT:
                    if counter == 0:
                        result[:] = constants[first, row]
                    continue
                a = registers[first] if first >= 0 else tables[~first][rows[~first]][start:]
                b = registers[second] if second >= 0 else tables[~second][rows[~second]][start:]
                if opcode == INVERT_COUNT_CDF:
                    third = program[i, 3]
                    c = registers[third] if third >= 0 else tables[~third][rows[~third]][start:]
                    invert_count_cdf(a, b, c, result, scratch)
                elif opcode == GAMMA:
                    draw_gammas(a[0], counter, b, result, scratch)
                else:
                    _execute_instructions(opcode, a, b, result, counter)


@entry_point
def run_program(
    program: IntArray,
    tables: tuple[FloatArray, ...],
    table_rows: IntArray,
    constants: FloatArray,
    registers: FloatArray,
    output: FloatArray,
) -> None:
    """Write the result of the last instruction to `output`, which is rows by draws.

    Args:
        program: Instructions by opcode and operands.
        tables: Arrays whose columns are the draws.
        table_rows: For each row of `output`, the row of each table.
        constants: For each constant, its value for each row of `output`.
        registers: Instructions plus `SCRATCH_REGISTER_COUNT`, by `BLOCK_LENGTH`.
    """
    _run_rows(program, tables, table_rows, constants, registers, output)
