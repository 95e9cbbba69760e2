"""The chains of one run: their memory, their initial states, and how they advance together."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from numba.core import event

from pymcp.backends.native.chains import create_chain_generators
from pymcp.backends.native.encoding.buffers import allocate_padded
from pymcp.backends.native.encoding.central_values import (
    compute_central_values,
    compute_prior_quantile,
)
from pymcp.backends.native.executor import ChainExecutor, CompileNotice
from pymcp.backends.native.mixed.kernels import types
from pymcp.backends.native.mixed.kernels.sweep import advance_chain
from pymcp.backends.native.mixed.plan import Plan
from pymcp.backends.native.mixed.rates import choose_monitor_rates
from pymcp.model.draws import SamplerConfig
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Model
from pymcp.priors.sampling import draw_prior
from pymcp.typing import FloatArray, IntArray

_INITIAL_STATE_ATTEMPT_COUNT = 100
_INITIAL_SD_PROBABILITIES = np.array([0.02, 0.98])
_NARROW_SD_FRACTION, _WIDE_SD_FRACTION = 0.05, 0.7  # of the mean length of a segment
_CACHE_LINE_BYTES = 64


def _copy_to_aligned(values: FloatArray) -> FloatArray:
    buffer = allocate_padded(len(values) + _CACHE_LINE_BYTES)
    memory = buffer[-buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize :][: len(values)]
    memory[:] = values
    return memory


def _create_chain(plan: Plan, initial_memory: FloatArray) -> types.Chain:
    memory, dimension = _copy_to_aligned(initial_memory), len(plan.posterior.position)
    return types.Chain(
        memory=memory,
        proposal=memory[types.PROPOSAL_ADDRESS :],
        position=allocate_padded(dimension),
        deviates=allocate_padded(dimension),
        walk_factors=allocate_padded(len(plan.row_coordinates), dimension),
        proposal_counts=allocate_padded(len(plan.steps), types.PROPOSAL_KIND_COUNT),
        acceptance_counts=allocate_padded(len(plan.steps), types.PROPOSAL_KIND_COUNT),
    )


def _choose_initial_sds(
    model: Model, values: Mapping[str, float], is_wide: bool
) -> dict[str, float]:
    """Return large or small SDs of the locations that are plausible under their priors."""
    fraction, sds = _WIDE_SD_FRACTION if is_wide else _NARROW_SD_FRACTION, {}
    target = fraction * (model.x_range[1] - model.x_range[0]) / model.segment_count
    for point in model.change_points:
        if point.sd and isinstance(prior := model.parameter[point.sd].prior, Distribution):
            bounds = compute_prior_quantile(prior, _INITIAL_SD_PROBABILITIES, values)
            sds[point.sd] = float(np.clip(target, *bounds))
    return sds


class ChainSet:
    def __init__(self, plan: Plan, config: SamplerConfig, tuning: types.Tuning) -> None:
        self.plan, self.tuning, self.config = plan, tuning, config
        self._rngs, initial_memory = create_chain_generators(config), plan.create_memory()
        self.chains = [_create_chain(plan, initial_memory) for _ in self._rngs]

    def has_wide_start(self, index: int) -> bool:
        """Return whether a chain starts with widely spread locations, as every second one does."""
        return bool(self.plan.posterior.locations) and index % 2 == 1

    def initialize(self) -> bool:
        """Start the change points at prior draws. Return whether all have a positive density."""
        model = self.plan.layout.model
        with event.install_listener("numba:compile", CompileNotice(self.config.quiet)):
            for index, draw in enumerate(draw_prior(model, len(self.chains), self._rngs[0])):
                if self._try_initial_state(index, draw):
                    continue
                draws = draw_prior(model, _INITIAL_STATE_ATTEMPT_COUNT, self._rngs[index])
                if not any(self._try_initial_state(index, draw) for draw in draws):
                    return False
        return True

    def _try_initial_state(self, index: int, prior_draw: FloatArray) -> bool:
        plan, chain, inits = self.plan, self.chains[index], self.config.get_inits(index)
        dispersed = {
            coordinate.name: prior_draw[coordinate.value_index]
            for coordinate in plan.posterior.coordinates
            if coordinate.parameter.role in ("change_point", "change_point_coefficient")
        }
        with np.errstate(all="ignore"):
            values = compute_central_values(plan.layout.model, {**dispersed, **inits})
            sds = _choose_initial_sds(plan.layout.model, values, self.has_wide_start(index))
            values = compute_central_values(plan.layout.model, {**dispersed, **sds, **inits})
            plan.write_initial_state(chain.memory, {**inits, **values})
        addresses = plan.list_addresses([plan.posterior.log_prior, plan.posterior.log_likelihood])
        tuning = self.tuning._replace(**choose_monitor_rates(plan)._asdict())
        return bool(np.isfinite(self.run_iteration(index, tuning, addresses)).all())

    def run_iteration(self, index: int, tuning: types.Tuning, addresses: IntArray) -> FloatArray:
        """Advance one chain once in the calling thread, and return the values at `addresses`."""
        output = types.Output(addresses, np.zeros((1, len(addresses))), *np.zeros((2, 1), np.int64))
        chain, rng = self.chains[index], self._rngs[index]
        advance_chain(self.plan.program, tuning, chain, rng, np.ones(1), output)
        return output.values[0]

    def extend_memory(self) -> None:
        """Append what the plan has allocated since the chains were created."""
        initial_memory = self.plan.create_memory()
        for index, chain in enumerate(self.chains):
            memory = _copy_to_aligned(np.r_[chain.memory, initial_memory[len(chain.memory) :]])
            proposal = memory[types.PROPOSAL_ADDRESS :]
            self.chains[index] = chain._replace(memory=memory, proposal=proposal)

    def read_values(self) -> FloatArray:
        """Return each chain's current values, in the order of `Model.scalar_names`."""
        addresses = self.plan.list_value_addresses()
        values = np.array([chain.memory[addresses] for chain in self.chains])
        self.plan.convert_draws(values)
        return values

    def compute_acceptance_rates(self) -> FloatArray:
        """Return the rates of the last run by step and kind, shrunk toward one third."""
        counts = sum(np.array([c.acceptance_counts, c.proposal_counts]) for c in self.chains)
        return np.divide(*(counts + np.array([1.0, 3.0])[:, None, None]))

    def advance(
        self, executor: ChainExecutor, inverse_temperatures: FloatArray, addresses: IntArray
    ) -> FloatArray:
        """Return the values at `addresses` by chain and iteration, as the temperatures are."""
        values = np.empty((*inverse_temperatures.shape, len(addresses)))
        outputs = [
            types.Output(addresses, rows, allocate_padded(1, dtype=np.int64), executor.stop)
            for rows in values
        ]
        for chain in self.chains:
            chain.proposal_counts[:] = chain.acceptance_counts[:] = 0
        tasks = [
            partial(advance_chain, self.plan.program, self.tuning, *arguments)
            for arguments in zip(
                self.chains, self._rngs, inverse_temperatures, outputs, strict=True
            )
        ]
        executor.run(tasks, lambda: sum(int(output.completed_count[0]) for output in outputs))
        return values
