"""How often each step, and each kind of proposal within it, runs.

Costs come from a fixed model of the instructions, never from a clock, so that a seed always gives
the same draws. No choice of rates changes the stationary distribution.
"""

from typing import NamedTuple

import numpy as np

from pymcp.backends.native.mixed.kernels import types
from pymcp.backends.native.mixed.kernels.types import (
    COPULA,
    MULTISCALE,
    REDRAW,
    RELOCATE,
    WALK,
)
from pymcp.backends.native.mixed.moves.sweep import Move
from pymcp.backends.native.mixed.plan import Plan
from pymcp.typing import FloatArray

# In about nanoseconds.
_DISPATCH_COST, _PROPOSAL_COST_PER_COORDINATE, _OUTPUT_COST_PER_SCALAR = 4.0, 30.0, 45.0
_ELEMENT_COSTS = np.full(types.DRAW_GAMMA + 1, 0.2)
_ELEMENT_COSTS[[types.EXP, types.LOG, types.GATHER]] = 1.5
_ELEMENT_COSTS[[types.SEARCH, types.DRAW_UNIFORM, types.DRAW_NORMAL]] = 4.0
_ELEMENT_COSTS[[types.NORMAL_LOG_MASS, types.SCALAR_EXP, types.SCALAR_LOG, types.LOG_KERNEL]] = 9.0
_ELEMENT_COSTS[[types.SCALAR_NORMAL_LOG_MASS, types.DRAW_GAMMA]] = 30.0

_ROWS_PER_SEARCH_PROPOSAL, _MAX_SEARCH_COST = 200, 2e6
_WALK_EFFICIENCY = 0.3  # effective draws per proposal, times the dimension
# Interpolation tables, by the acceptance rate of the main step's copula proposals.
_COPULA_RATE_BY_ACCEPTANCE = (0.02, 0.25), (0.3, 1.0)
_EFFORT_BY_ACCEPTANCE = (0.05, 0.35), (1.0, 0.0)
_MIN_PROPOSAL_RATE, _FALLBACK_RATE_PER_COORDINATE = 0.03, 0.2
_MIN_LOCATION_WALK_PROBABILITY = 0.05
_MIN_BUDGET, _RELOCATION_BUDGET, _EFFORT_BUDGET = 0.12, 0.06, 0.35


class Rates(NamedTuple):
    """The fields of `types.Tuning` with the same names."""

    step_probabilities: FloatArray
    proposal_rates: FloatArray


def _create_rates(plan: Plan) -> Rates:
    """Return rates at which every step runs its body once, if it has no coordinates."""
    rates = np.zeros((len(plan.steps), types.PROPOSAL_KIND_COUNT))
    rates[:, 0] = [not step.coordinates and bool(step.body) for step in plan.steps.values()]
    return Rates(np.ones(len(rates)), rates)


def choose_monitor_rates(plan: Plan) -> Rates:
    """Return rates that only draw the columns and evaluate the state."""
    rates = _create_rates(plan)
    rates.step_probabilities[:] = [move == Move.MONITOR for move in plan.steps]
    return rates


def _estimate_step_costs(plan: Plan) -> tuple[FloatArray, FloatArray]:
    """Return each step's fixed cost, and its cost per pass of the body."""
    instructions, steps = plan.program.instructions, plan.program.steps
    costs = _DISPATCH_COST + _ELEMENT_COSTS[instructions["opcode"]] * instructions["length"]
    cumulative = np.r_[0, np.cumsum(costs)]
    body_costs = cumulative[steps["finish_start"]] - cumulative[steps["body_start"]]
    fixed_costs = cumulative[steps["stop"]] - cumulative[steps["setup_start"]]
    has_first_pass = (steps["coordinate_count"] > 0) & ~steps["setup_computes_target"]
    proposal_costs = _PROPOSAL_COST_PER_COORDINATE * steps["coordinate_count"]
    return fixed_costs - body_costs * ~has_first_pass, body_costs + proposal_costs


def estimate_sweep_cost(plan: Plan, rates: Rates) -> float:
    fixed_costs, pass_costs = _estimate_step_costs(plan)
    probabilities = rates.step_probabilities * [move != Move.MONITOR for move in plan.steps]
    pass_counts = probabilities * rates.proposal_rates.sum(axis=1)
    probabilities[plan.program.steps["is_mandatory"]] = 1.0
    return float(probabilities @ fixed_costs + pass_counts @ pass_costs)


def choose_search_rates(plan: Plan) -> Rates:
    """Return the rates for annealing, when no scale of the posterior is known yet."""
    rates, pass_costs = _create_rates(plan), _estimate_step_costs(plan)[1]
    for index, (move, step) in enumerate(plan.steps.items()):
        row = rates.proposal_rates[index]
        if move == Move.LOCATION_WALK:
            row[0] = 1 + len(plan.posterior.locations)
        elif move == Move.JOINT:
            rates.step_probabilities[index] = 0.0
        elif step.coordinates:
            row[MULTISCALE], row[WALK] = 0.5 * len(step.coordinates), 1.0
        if move == Move.NONCENTERED:
            # A short segment takes more proposals to find among more distinct x.
            count = len(plan.layout.model.rows) / _ROWS_PER_SEARCH_PROPOSAL
            count = min(count / plan.layout.lane_count**0.5, _MAX_SEARCH_COST / pass_costs[index])
            row[RELOCATE] = step.change_point_count * max(count, 0.7 * step.change_point_count)
    return rates


def _distribute_proposals(
    acceptances: FloatArray, dimension: int, is_relocating: bool
) -> FloatArray:
    """Return the share of each kind, by the square of its effective draws per proposal."""
    efficiencies = np.zeros(types.PROPOSAL_KIND_COUNT)
    efficiencies[COPULA] = acceptances[COPULA]
    efficiencies[REDRAW] = acceptances[REDRAW] / dimension
    efficiencies[WALK] = _WALK_EFFICIENCY / dimension
    shares = 0.05 + efficiencies**2 / np.sum(efficiencies**2)
    shares[RELOCATE] = 0.3 * is_relocating
    return shares / shares.sum()


def _set_main_rates(row: FloatArray, acceptance: float, effort: float, dimension: int) -> None:
    row[COPULA] = np.interp(acceptance, *_COPULA_RATE_BY_ACCEPTANCE)
    row[[REDRAW, WALK, MULTISCALE]] = _MIN_PROPOSAL_RATE
    row[[REDRAW, WALK]] += _FALLBACK_RATE_PER_COORDINATE * effort * dimension


def _set_lane_rates(plan: Plan, rates: Rates, lane_effort: float) -> None:
    walk, redraw = map(plan.get_step_index, (Move.LOCATION_WALK, Move.LOCATION_REDRAW))
    location_count = len(plan.posterior.locations)
    rates.proposal_rates[redraw, 0] = (1 + location_count) * lane_effort
    rates.proposal_rates[walk, 0] = location_count * max(lane_effort, 2)
    rates.step_probabilities[walk] = min(_MIN_LOCATION_WALK_PROBABILITY * lane_effort**2, 1.0)


def choose_rates(plan: Plan, acceptances: FloatArray, effort: float, lane_effort: float) -> Rates:
    """Let copula proposals for all coordinates do the work if they are often accepted.

    Every other Metropolis step gets a budget in proportion to the cost of that main step.

    Args:
        acceptances: By step and proposal kind.
        effort: From 0 to 1: the minimum weight of the other proposals and steps.
        lane_effort: Multiplies the updates of the groups' locations.
    """
    rates, steps = _create_rates(plan), plan.program.steps
    main = plan.get_step_index(Move.JOINT if Move.JOINT in plan.steps else Move.VARIANCES)
    acceptance = acceptances[main, COPULA]
    effort = max(effort, float(np.interp(acceptance, *_EFFORT_BY_ACCEPTANCE)))
    if dimension := steps[main]["coordinate_count"]:
        _set_main_rates(rates.proposal_rates[main], acceptance, effort, dimension)
    if plan.posterior.locations:
        _set_lane_rates(plan, rates, lane_effort)

    others = [index for index in np.flatnonzero(steps["coordinate_count"]) if index != main]
    rates.step_probabilities[others] = 0.0
    main_cost, (fixed_costs, pass_costs) = (
        estimate_sweep_cost(plan, rates),
        _estimate_step_costs(plan),
    )
    # If storing and diagnosing a draw costs more than making it, it pays to make a better one.
    output_cost = _OUTPUT_COST_PER_SCALAR * len(plan.layout.model.scalar_names)
    rates.proposal_rates[main] *= np.clip(np.sqrt(output_cost / main_cost), 1, 2)
    for index in others:
        dimension, is_relocating = (
            steps[index]["coordinate_count"],
            steps[index]["change_point_count"] > 0,
        )
        is_relocating &= list(plan.steps)[index] == Move.NONCENTERED
        budget = main_cost * (
            _MIN_BUDGET + _RELOCATION_BUDGET * is_relocating + _EFFORT_BUDGET * effort
        )
        fixed_cost = pass_costs[index] if steps[index]["is_mandatory"] else fixed_costs[index]
        count = np.clip((budget - fixed_cost) / pass_costs[index], 3, 3 * dimension)
        rates.step_probabilities[index] = min(budget / (fixed_cost + count * pass_costs[index]), 1)
        shares = _distribute_proposals(acceptances[index], dimension, is_relocating)
        rates.proposal_rates[index] = count * shares
    return rates
