"""The plain Gibbs move, which redraws one variable at a time.

It mixes more slowly than a block, but it needs no planning and costs a fraction as much. So it is
the better move where blocks would leave too few sweeps.
"""

import numpy as np

from pgmgnn.methods.sampling.chains import Chains, Singles, Tally, Target, uniforms
from pgmgnn.methods.sampling.swaps import close_sweep
from pgmgnn.model.arrays import Floats
from pgmgnn.runtime.compiled import inlined, kernel
from pgmgnn.runtime.simd import (
    LANES,
    Lanes,
    exp_of_negative,
    filled,
    gather,
    load,
    maximum,
    store,
    where,
)


def site_seconds(target: Target) -> float:
    """Of a sweep on one core, roughly."""
    slots = np.diff(target.state_start)[target.edge_variable].sum()
    sizes = len(target.log_states), len(target.unary), len(target.edge_variable), int(slots)
    return 1e-6 + 1e-9 * float(np.dot([30, 10, 15, 10], sizes))


@kernel
def run_sites(
    target: Target,
    chains: Chains,
    scratch: Singles,
    done: int,
    temperatures: Singles,
    tally: Tally,
    offers: Floats,
) -> Floats:
    """As `run_sweeps`, for a model with no zeros. `scratch` has a row for each state."""
    scores = np.zeros((len(temperatures), 2, LANES))
    for step in range(len(temperatures)):
        _redraw_each(target, chains, temperatures[step], scratch, tally.states)
        if len(tally.entries):
            _count_entries(target, chains, tally)
        close_sweep(target, chains, scratch, done, step, temperatures, scores, offers)
    return scores


@kernel
def _redraw_each(
    target: Target, chains: Chains, temperature: Singles, scratch: Singles, counts: Singles
) -> None:
    values = chains.values
    log_table = target.log_table
    beta = load(temperature, 0)
    is_cold = temperature[0].min() == 1
    for variable in range(np.uint64(len(values))):
        following = variable + np.uint64(1)
        first_state = target.state_start[variable]
        states = target.state_start[following] - first_state
        left = uniforms(chains.random, scratch)
        for state in range(states):
            store(scratch, state, filled(target.unary[np.uint64(first_state + state)]))
        for at in range(target.incident_start[variable], target.incident_start[following]):
            factor = np.uint64(target.incident[np.uint64(at)])
            shift = filled(0)
            stride = np.int64(0)
            for edge in range(target.edge_start[factor], target.edge_start[factor + np.uint64(1)]):
                other = target.edge_variable[edge]
                if other == variable:
                    stride = np.int64(target.edge_stride[edge])
                else:
                    shift = shift + load(values, other) * target.edge_stride[edge]
            first = target.first_entry[factor]
            scale = target.scale[factor]
            for state in range(states):
                entry = gather(log_table, first + state * stride, shift)
                store(scratch, state, load(scratch, state) + scale * entry)
        if not is_cold:
            for state in range(states):
                reference = load(chains.reference, first_state + state)
                store(scratch, state, beta * load(scratch, state) + (1.0 - beta) * reference)

        scale_to_one = _exponentiate(scratch, states)
        chosen = filled(0)
        for state in range(states):
            chance = load(scratch, state) * scale_to_one
            chosen = where(left < 0.0, chosen, where(0.0 < chance, state, chosen))  # noqa: SIM300
            left = left - chance
            if len(counts):
                store(counts, first_state + state, load(counts, first_state + state) + chance)
        store(values, variable, chosen)


@inlined
def _exponentiate(logits: Singles, count: int) -> Lanes:
    """Turn the first rows into weights, and give one over their sum."""
    peak = filled(-np.inf)
    for state in range(count):
        peak = maximum(peak, load(logits, state))
    total = filled(0.0)
    for state in range(count):
        weight = exp_of_negative(load(logits, state) - peak)
        store(logits, state, weight)
        total = total + weight
    return 1.0 / total


@kernel
def _count_entries(target: Target, chains: Chains, tally: Tally) -> None:
    values = chains.values
    entries = tally.entries
    weights = tally.lane_weight
    shifts = np.empty((1, LANES), np.int32)
    for factor in range(np.uint64(len(target.first_entry))):
        shift = filled(0)
        for edge in range(target.edge_start[factor], target.edge_start[factor + np.uint64(1)]):
            shift = shift + load(values, target.edge_variable[edge]) * target.edge_stride[edge]
        store(shifts, 0, shift)
        first = target.first_entry[factor]
        for lane in range(np.uint64(len(weights))):
            entries[np.uint64(first + shifts[0, lane])] += weights[lane]
