"""The chains of one model: where they start, and how they advance together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numba.core import event

from pymcp.backends.native.adaptation.tuning import create_initial_tuning
from pymcp.backends.native.encoding.buffers import allocate_chain, allocate_padded
from pymcp.backends.native.encoding.plan import SamplingPlan, build_plan
from pymcp.backends.native.executor import ChainExecutor, CompileNotice
from pymcp.backends.native.initialization import build_initial_values
from pymcp.backends.native.kernels.likelihoods.registry import LIKELIHOODS
from pymcp.backends.native.kernels.sweep import run_chain
from pymcp.backends.native.kernels.types import Kernels, Output, Sampler, State, StepSizes, Tuning
from pymcp.backends.native.linking import link_kernels
from pymcp.errors import McpError
from pymcp.model.draws import SamplerConfig
from pymcp.model.group_centering import apply_shifts, center_group_effects, collect_shifts
from pymcp.model.spec import Model
from pymcp.priors.sampling import draw_prior
from pymcp.typing import FloatArray

_START_ATTEMPT_COUNT = 400


@dataclass(frozen=True, eq=False)
class Trace:
    """Draws by chain and iteration. `imputed` is in the order of `Data.latent_rows`."""

    values: FloatArray
    imputed: FloatArray
    log_likelihoods: FloatArray


def create_chain_generators(config: SamplerConfig) -> list[np.random.Generator]:
    # Unlike `spawn`, `generate_state` leaves the seed sequence unchanged.
    seeds = config.seed.generate_state(4 * config.chains).reshape(config.chains, 4)
    return [np.random.Generator(np.random.SFC64(seed)) for seed in seeds]


class ChainGroup:
    """Chains that share a plan and a tuning."""

    def __init__(
        self,
        plan: SamplingPlan,
        positions: FloatArray,
        rngs: Sequence[np.random.Generator],
        notice: CompileNotice | None = None,
    ) -> None:
        self.plan, self.rngs, self.notice = plan, rngs, notice or CompileNotice(quiet=True)
        self.chains = [allocate_chain(plan, position) for position in positions]
        self.tuning = create_initial_tuning(plan)
        self.inverse_temperature = 1.0

    @property
    def positions(self) -> FloatArray:
        return np.array([chain.position for chain in self.chains])

    @property
    def step_sizes(self) -> list[StepSizes]:
        return [chain.step_sizes for chain in self.chains]

    def link_kernels(self, tuning: Tuning) -> Kernels:
        sampler = Sampler._make(
            [*self.plan.tables, Kernels(), tuning, *self.chains[0], self.rngs[0]]
        )
        with event.install_listener("numba:compile", self.notice):
            return link_kernels(self.plan, sampler)

    def evaluate_draws(
        self, values: FloatArray, imputed: FloatArray | None = None, chain_index: int = 0
    ) -> Output:
        """Return the log densities of draws, and leave chain `chain_index` at the last one."""
        chain, tuning = self.chains[chain_index], self.tuning._replace(sweep_count=0)
        if imputed is None:
            imputed = np.tile(
                chain.observations.y[self.plan.tables.data.latent_rows], (len(values), 1)
            )
        output = Output(
            values=np.array(values, float, order="C"),
            imputed=np.array(imputed, float, order="C"),
            log_likelihoods=np.full(len(values), -np.inf),
            log_posteriors=np.full(len(values), -np.inf),
            completed_count=np.zeros(1, np.int64),
            stop_flag=np.zeros(1, np.int64),
        )
        kernels, rng = self.link_kernels(tuning), self.rngs[chain_index]
        with event.install_listener("numba:compile", self.notice):
            run_chain(self.plan.tables, kernels, tuning, chain, rng, np.ones(len(values)), output)
        return output

    def evaluate_position(self, chain_index: int) -> State | None:
        """Return the state at a chain's position, or None if its posterior density is 0."""
        chain = self.chains[chain_index]
        output = self.evaluate_draws(chain.position[None], chain_index=chain_index)
        return chain.current if output.log_posteriors[0] > -np.inf else None

    def advance(self, executor: ChainExecutor, inverse_temperatures: FloatArray) -> Trace:
        """Run each chain for one iteration per element of `inverse_temperatures`."""
        tables, shape = self.plan.tables, (len(self.chains), len(inverse_temperatures))
        trace = Trace(
            values=np.empty((*shape, len(self.plan.model.scalar_names))),
            imputed=np.empty((*shape, len(tables.data.latent_rows))),
            log_likelihoods=np.empty(shape),
        )
        kernels, counters, tasks = self.link_kernels(self.tuning), [], []
        for index, (chain, rng) in enumerate(zip(self.chains, self.rngs, strict=True)):
            chain.step_sizes.proposal_counts[:] = chain.step_sizes.acceptance_counts[:] = 0
            chain.step_sizes.location_counts[:] = 0
            counters.append(allocate_padded(1, dtype=np.int64))
            output = Output(
                values=trace.values[index],
                imputed=trace.imputed[index],
                log_likelihoods=trace.log_likelihoods[index],
                log_posteriors=np.empty(len(inverse_temperatures)),
                completed_count=counters[index],
                stop_flag=executor.stop,
            )
            tasks.append(
                partial(
                    run_chain,
                    tables,
                    kernels,
                    self.tuning,
                    chain,
                    rng,
                    inverse_temperatures,
                    output,
                )
            )
        executor.run(tasks, lambda: sum(int(counter[0]) for counter in counters))
        if any(counter[0] < len(inverse_temperatures) for counter in counters):
            raise McpError(
                "A chain reached values at which the posterior density cannot be computed. Check "
                "`prior` for a scale very different from the data's, and the response for noise."
            )
        self.inverse_temperature = float(inverse_temperatures[-1])
        return trace


def _find_feasible_position(
    group: ChainGroup, chain_index: int, inits: Mapping[str, float]
) -> None:
    model = group.plan.model
    draws = draw_prior(model, _START_ATTEMPT_COUNT, group.rngs[chain_index])
    centered = build_initial_values(model, draws, inits)
    for name, value in inits.items():
        draws[:, model.scalar_names.index(name)] = value
    for candidate in np.stack([centered, draws], axis=1).reshape(2 * _START_ATTEMPT_COUNT, -1):
        group.chains[chain_index].position[:] = candidate
        if group.evaluate_position(chain_index):
            return
    advice = "Check `inits` against the priors' bounds and the order of change points. "
    raise McpError(
        f"No initial values with a positive posterior density were found. {advice * bool(inits)}"
        "With an identity link, the mean must lie in the family's range on every row."
    )


def start_chains(
    plan: SamplingPlan,
    rngs: Sequence[np.random.Generator],
    config: SamplerConfig,
    notice: CompileNotice,
) -> ChainGroup:
    """Return chains that each start at a point of positive density."""
    positions = draw_prior(plan.model, len(rngs), rngs[0])
    for first, inits in enumerate(config.inits[: len(rngs)]):
        chains = slice(first, None, len(config.inits))
        positions[chains] = build_initial_values(plan.model, positions[chains], inits)
    group = ChainGroup(plan, positions, rngs, notice)
    for index in range(len(rngs)):
        if not group.evaluate_position(index):
            _find_feasible_position(group, index, config.get_inits(index))
    return group


def export_imputed(plan: SamplingPlan, imputed: FloatArray) -> FloatArray:
    """Convert the kernels' latent responses to the order and scale of `Draws.imputed`."""
    ordered = imputed[..., np.argsort(plan.layout.flat_indices[plan.tables.data.latent_rows])]
    return np.exp(ordered) if LIKELIHOODS[plan.model.family.name].is_log_scale else ordered


def compute_log_density(
    model: Model, values: FloatArray, imputed: FloatArray | None = None
) -> float:
    """Return the log posterior, up to a constant, at one vector of `Model.scalar_names`."""
    plan, log_jacobian = build_plan(center_group_effects(model)), 0.0
    positions = apply_shifts(model, collect_shifts(model), values[None])
    if imputed is not None:
        flat_indices = plan.layout.flat_indices[plan.tables.data.latent_rows]
        imputed = model.family.transform(np.asarray(imputed, float))[
            None, np.argsort(np.argsort(flat_indices))
        ]
        log_jacobian = -float(imputed.sum()) if LIKELIHOODS[model.family.name].is_log_scale else 0.0
    group = ChainGroup(plan, positions, [np.random.default_rng(0)])
    return float(group.evaluate_draws(positions, imputed).log_posteriors[0]) + log_jacobian
