"""Conversion between values and the coordinates of the slots."""

import math

import numpy as np

from pymcp.backends.native.kernels.model_tables import ALL_SLOTS
from pymcp.backends.native.kernels.random import draw_gamma
from pymcp.backends.native.kernels.types import Sampler, State
from pymcp.numerics.linalg import compute_exponent_at_zero, draw_from_system, fill_range
from pymcp.numerics.numba_compat import inline, kernel
from pymcp.typing import FloatArray


@inline
def get_slot_count(sampler: Sampler, response: int) -> int:
    starts = sampler.coefficients.slot_starts
    return starts[response + 1] - starts[response]


@inline
def is_slot_fixed(sampler: Sampler, block: int, slot_index: int) -> bool:
    """`block` is a row of `Schedule.slot_blocks`, or ALL_SLOTS."""
    return block != ALL_SLOTS and not sampler.tuning.schedule.slot_blocks[block, slot_index]


@kernel
def compute_offset_from_prior_mean(sampler: Sampler, values: FloatArray, slot_index: int) -> float:
    slot, entries = sampler.coefficients.slots[slot_index], sampler.coefficients.entries
    offset = -slot.mean
    for index in range(slot.coordinate_start, slot.coordinate_stop):
        offset += entries[index].weight * values[entries[index].index]
    return offset


@kernel
def apply_slot_steps(sampler: Sampler, values: FloatArray, step_length: float) -> None:
    """Move each slot's coordinate by `step_length` times its `scratch.slot_steps`."""
    slots, entries = sampler.coefficients.slots, sampler.coefficients.entries
    for slot_index in range(len(slots)):
        step = step_length * sampler.scratch.slot_steps[slot_index]
        for index in range(slots[slot_index].direction_start, slots[slot_index].direction_stop):
            values[entries[index].index] += step * entries[index].weight


@kernel
def set_slot_steps_to_offsets(sampler: Sampler, values: FloatArray) -> None:
    for index in range(len(sampler.coefficients.slots)):
        sampler.scratch.slot_steps[index] = compute_offset_from_prior_mean(sampler, values, index)


@kernel
def draw_slot_steps(sampler: Sampler, state: State, noise_scale: float) -> float:
    """Draw `scratch.slot_steps` from `state.systems`; their mean if `noise_scale` is 0.

    Return the exponent of the density at the draw.
    """
    exponent = 0.0
    for response in range(len(sampler.data.responses)):
        steps = sampler.scratch.slot_steps[sampler.coefficients.slot_starts[response] :]
        system, omitted_count = state.systems[response], state.omitted_counts[response]
        size = get_slot_count(sampler, response) - omitted_count
        fill_range(steps, 0.0, 0, omitted_count)
        exponent += draw_from_system(system, size, noise_scale, sampler.rng, steps[omitted_count:])
    return exponent


@kernel
def compute_exponent_of_zero_step(sampler: Sampler, state: State) -> float:
    exponent = 0.0
    for response in range(len(sampler.data.responses)):
        size = get_slot_count(sampler, response) - state.omitted_counts[response]
        exponent += compute_exponent_at_zero(state.systems[response], size)
    return exponent


@inline
def _compute_precision_rate(sampler: Sampler, values: FloatArray, index: int) -> float:
    """A t surrogate is a normal whose precision is gamma distributed. Return that rate."""
    slot = sampler.coefficients.slots[index]
    offset = compute_offset_from_prior_mean(sampler, values, index)
    return 0.5 * (slot.df * slot.scale * slot.scale + offset * offset)


@kernel
def set_prior_precisions(sampler: Sampler, values: FloatArray, is_drawn: bool) -> None:
    """Set `scratch.prior_precisions` to a draw given `values`, or else to their means."""
    for index in range(len(sampler.coefficients.slots)):
        slot = sampler.coefficients.slots[index]
        precision, shape = 1 / (slot.scale * slot.scale), 0.5 * (slot.df + 1)
        if slot.df < np.inf:
            numerator = draw_gamma(sampler, shape) if is_drawn else shape
            precision = numerator / _compute_precision_rate(sampler, values, index)
        sampler.scratch.prior_precisions[index] = precision


@kernel
def compute_precision_log_ratio(sampler: Sampler) -> float:
    """Return the log ratio of the drawn precisions' densities given the trial and the current."""
    log_ratio = 0.0
    for index in range(len(sampler.coefficients.slots)):
        df = sampler.coefficients.slots[index].df
        if df < np.inf:
            rate = _compute_precision_rate(sampler, sampler.current.values, index)
            new_rate = _compute_precision_rate(sampler, sampler.trial.values, index)
            log_ratio += 0.5 * (df + 1) * math.log(new_rate / rate)
            log_ratio -= sampler.scratch.prior_precisions[index] * (new_rate - rate)
    return log_ratio
