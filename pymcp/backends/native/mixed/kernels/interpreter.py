"""Execute traced instructions. Vectors are padded to whole packs, and the padding is arbitrary."""

import math

import numpy as np

from pymcp.backends.native.kernels.priors.distributions import compute_log_kernel
from pymcp.backends.native.kernels.random import draw_gamma, draw_normal, draw_uniform
from pymcp.backends.native.kernels.search import search_sorted
from pymcp.backends.native.mixed.kernels import types
from pymcp.backends.native.mixed.kernels.normal_mass import compute_normal_log_mass
from pymcp.numerics.elementary import exp, log
from pymcp.numerics.numba_compat import kernel
from pymcp.numerics.simd import (
    PACK_SIZE,
    compute_pack_sqrt,
    load_pack,
    select_if_less,
    store_pack,
    sum_pack,
)
from pymcp.numerics.special import normal_log_mass


@kernel
def run_instructions(sampler: types.Sampler, start: int, stop: int) -> None:
    memory, instructions = sampler.chain.memory, sampler.program.instructions
    for index in range(start, stop):
        instruction = instructions[np.uint64(index)]
        opcode, length, factor = instruction.opcode, instruction.length, instruction.immediate
        out, a, b, c = instruction.out, instruction.a, instruction.b, instruction.c
        i = 0
        if opcode == types.MULTIPLY_ADD_SSS:
            memory[out] = factor * memory[a] * memory[b] + memory[c]
        elif opcode == types.MULTIPLY_ADD_VSS:
            scale, addend = factor * memory[b], memory[c]
            while i < length:
                store_pack(memory, out + i, scale * load_pack(memory, a + i) + addend)
                i += PACK_SIZE
        elif opcode == types.MULTIPLY_ADD_VSV:
            scale = factor * memory[b]
            while i < length:
                product = scale * load_pack(memory, a + i)
                store_pack(memory, out + i, product + load_pack(memory, c + i))
                i += PACK_SIZE
        elif opcode == types.MULTIPLY_ADD_VVS:
            addend = memory[c]
            while i < length:
                product = factor * load_pack(memory, a + i) * load_pack(memory, b + i)
                store_pack(memory, out + i, product + addend)
                i += PACK_SIZE
        elif opcode == types.MULTIPLY_ADD_VVV:
            while i < length:
                product = factor * load_pack(memory, a + i) * load_pack(memory, b + i)
                store_pack(memory, out + i, product + load_pack(memory, c + i))
                i += PACK_SIZE
        elif opcode == types.BROADCAST:
            addend = memory[a]
            while i < length:
                store_pack(memory, out + i, addend)
                i += PACK_SIZE
        elif opcode == types.DOT:
            i = (length - 1) // PACK_SIZE * PACK_SIZE
            product = load_pack(memory, a + i) * load_pack(memory, b + i)
            total = select_if_less(0.0, load_pack(memory, c + i), product, 0.0)
            while i > 0:
                i -= PACK_SIZE
                total = total + load_pack(memory, a + i) * load_pack(memory, b + i)
            memory[out] = sum_pack(total)
        elif opcode == types.SELECT:
            d = instruction.d
            while i < length:
                left, right = load_pack(memory, a + i), load_pack(memory, b + i)
                if_less, otherwise = load_pack(memory, c + i), load_pack(memory, d + i)
                store_pack(memory, out + i, select_if_less(left, right, if_less, otherwise))
                i += PACK_SIZE
        elif opcode == types.RECIPROCAL:
            while i < length:
                store_pack(memory, out + i, 1.0 / load_pack(memory, a + i))
                i += PACK_SIZE
        elif opcode == types.SQRT:
            while i < length:
                store_pack(memory, out + i, compute_pack_sqrt(load_pack(memory, a + i)))
                i += PACK_SIZE
        elif opcode == types.EXP:
            while i < length:
                store_pack(memory, out + i, exp(load_pack(memory, a + i)))
                i += PACK_SIZE
        elif opcode == types.LOG:
            while i < length:
                left = load_pack(memory, a + i)
                store_pack(memory, out + i, select_if_less(1e-307, left, log(left), np.nan))
                i += PACK_SIZE
        elif opcode == types.NORMAL_LOG_MASS:
            while i < length:
                left, right = load_pack(memory, a + i), load_pack(memory, b + i)
                store_pack(memory, out + i, compute_normal_log_mass(left, right))
                i += PACK_SIZE
        elif opcode == types.SCALAR_SELECT:
            memory[out] = select_if_less(memory[a], memory[b], memory[c], memory[instruction.d])
        elif opcode == types.SCALAR_RECIPROCAL:
            memory[out] = 1.0 / memory[a]
        elif opcode == types.SCALAR_SQRT:
            memory[out] = math.sqrt(memory[a])
        elif opcode == types.SCALAR_EXP:
            memory[out] = math.exp(memory[a])
        elif opcode == types.SCALAR_LOG:
            memory[out] = math.log(memory[a])
        elif opcode == types.SCALAR_NORMAL_LOG_MASS:
            memory[out] = normal_log_mass(memory[a], memory[b])
        elif opcode == types.LOG_KERNEL:
            memory[out] = compute_log_kernel(
                int(factor), memory[a], memory[b], memory[c], memory[instruction.d]
            )
        elif opcode == types.SEARCH:
            x, starts = sampler.program.sorted_x, sampler.program.lane_starts
            for lane in range(np.uint64(length)):
                lane_stop = starts[lane + np.uint64(1)] - int(factor)
                memory[out + lane] = search_sorted(x, starts[lane], lane_stop, memory[a + lane])
        elif opcode == types.GATHER:
            sums, column = sampler.program.suffix_sums, np.uint32(factor)
            for lane in range(np.uint64(length)):
                memory[out + lane] = sums[np.uint32(memory[a + lane]), column]
        else:
            for lane in range(np.uint64(length)):
                if opcode == types.DRAW_UNIFORM:
                    memory[out + lane] = draw_uniform(sampler)
                elif opcode == types.DRAW_NORMAL:
                    memory[out + lane] = draw_normal(sampler)
                else:
                    memory[out + lane] = draw_gamma(sampler, factor)
