"""Exchanges between the chains at neighbouring temperatures.

Where two chains differ in several clusters that share no factor, each cluster is offered on its
own, as in Houdayer's move. A swap leaves the clusters as they were, so Metropolis's rule holds for
each. Its chance then depends on the cluster's size, and not on the whole model's.
"""

import numpy as np

from pgmgnn.methods.sampling.chains import Chains, Singles, Target
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.runtime.compiled import inlined, kernel
from pgmgnn.runtime.simd import LANES, filled, gather, load, store, where
from pgmgnn.runtime.streams import uniform

_TERMS_IN_FLOAT32 = 64


@kernel
def close_sweep(
    target: Target,
    chains: Chains,
    scratch: Singles,
    done: int,
    step: int,
    temperatures: Singles,
    scores: Floats,
    offers: Floats,
) -> None:
    """Score the chains after one of a call's sweeps, and offer swaps if they stand on a ladder.

    Even and odd pairs of lanes swap in turn, so that a state tends to keep its direction along the
    ladder (Syed et al., "Non-Reversible Parallel Tempering"). Where all chains stay at beta = 1,
    only the last score is read.
    """
    temperature = temperatures[step]
    if temperature[0, -1] < 1 or step == len(temperatures) - 1:
        score(target, chains, scratch, scores[step])
    if temperature[0, 0] != temperature[0, -1]:
        swap(target, chains, temperature, (done + step) % 2, offers)


@kernel
def score(target: Target, chains: Chains, scratch: Singles, totals: Floats) -> None:
    """Fill in `chains.held`. `totals` (2, LANES) gains its finite values, and its zeros."""
    values = chains.values
    held = chains.held
    factors = len(target.first_entry)
    for factor in range(np.uint64(factors)):
        shift = filled(0)
        for edge in range(target.edge_start[factor], target.edge_start[factor + np.uint64(1)]):
            shift = shift + load(values, target.edge_variable[edge]) * target.edge_stride[edge]
        entry = gather(target.log_table, target.first_entry[factor], shift)
        store(held, factor, entry * target.scale[factor])
    for variable in range(len(values)):
        unary = gather(target.unary, target.state_start[variable], load(values, variable))
        store(held, factors + variable, unary)

    for first in range(0, len(held), _TERMS_IN_FLOAT32):
        finite = filled(0.0)
        zeros = filled(0.0)
        for row in range(first, min(first + _TERMS_IN_FLOAT32, len(held))):
            is_finite = filled(-np.inf) < load(held, row)
            finite = finite + where(is_finite, load(held, row), 0.0)
            zeros = zeros + where(is_finite, 0.0, 1.0)
        for kind, sums in enumerate((finite, zeros)):
            store(scratch, 0, sums)
            for lane in range(LANES):
                totals[kind, lane] += scratch[0, lane]


@kernel
def swap(
    target: Target, chains: Chains, temperature: Singles, first_lane: int, offers: Floats
) -> None:
    """Pair every other lane with the next. `chains.held` must be up to date.

    `offers` (2, LANES - 1) gains the variables that were offered, and those refused on average.
    """
    values = chains.values
    held = chains.held
    factors = len(target.first_entry)
    size = len(values)
    parent = np.empty(size, np.int64)
    log_odds = np.empty(size)
    members = np.empty(size, np.int64)
    accepted = np.empty(size, np.bool_)
    for cold in range(np.uint64(first_lane), np.uint64(LANES - 1), np.uint64(2)):
        warm = cold + np.uint64(1)
        colder = np.float64(temperature[0, cold]) - temperature[0, warm]
        harder = np.float64(temperature[1, cold]) - temperature[1, warm]
        for variable in range(np.uint64(size)):
            differs = values[variable, cold] != values[variable, warm]
            parent[variable] = np.int64(variable) if differs else -1
            members[variable] = 1
            row = np.uint64(factors) + variable
            log_odds[variable] = colder * (held[row, warm] - held[row, cold])

        for factor in range(np.uint64(factors)):
            cluster = -1
            for edge in range(target.edge_start[factor], target.edge_start[factor + np.uint64(1)]):
                above = parent[target.edge_variable[edge]]
                if above >= 0:
                    other = _root(parent, above)
                    if cluster >= 0 and other != cluster:
                        cluster, other = min(cluster, other), max(cluster, other)
                        parent[other] = cluster
                        log_odds[cluster] += log_odds[other]
                        members[cluster] += members[other]
                    else:
                        cluster = other
            if cluster >= 0:
                arriving = held[factor, warm]
                leaving = held[factor, cold]
                gain = colder * arriving if arriving > -np.inf else -harder
                log_odds[cluster] += gain - (colder * leaving if leaving > -np.inf else -harder)

        for variable in range(np.uint64(size)):  # a parent comes before its children
            if parent[variable] == np.int64(variable):
                chance = np.exp(min(log_odds[variable], 0.0))
                accepted[variable] = uniform(chains.random, 0) < chance
                offers[0, cold] += members[variable]
                offers[1, cold] += members[variable] * (1 - chance)
            else:
                accepted[variable] = parent[variable] >= 0 and accepted[parent[variable]]
            if accepted[variable]:
                own = values[variable, cold]
                values[variable, cold] = values[variable, warm]
                values[variable, warm] = own


@inlined
def _root(parent: Ints, variable: int) -> int:
    while parent[np.uint64(variable)] != variable:
        above = parent[np.uint64(parent[np.uint64(variable)])]
        parent[np.uint64(variable)] = above
        variable = above
    return variable
