"""The best state of a binary attractive model, as a minimum cut (Greig, Porteous and Seheult)."""

from typing import NamedTuple

import numpy as np

from pgmgnn.methods.search.bounds import ROUNDING, is_proved, precise_score
from pgmgnn.methods.search.flow import Arcs, arcs_between, sink_side
from pgmgnn.model.arrays import Flags, Floats, Ints
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.compiled import kernel

# A coupling this small against its table's entries is noise, and its sign means nothing.
_NEGLIGIBLE = 1e-14


class _Network(NamedTuple):
    """The flow network. A variable on the sink's side takes its second state, after any swap."""

    capacities: Floats  # (arcs,) what it costs to have the tail at 0 and the head at 1
    supplies: Floats  # (variables,) what it costs to have the variable at 1
    sizes: Floats  # (variables,) the total size of the terms in each supply


def best_by_cut(factors: Factors, budget: Budget) -> tuple[Ints, float] | None:
    """Find the best state of a pruned model that is binary, pairwise and attractive.

    The model may also be attractive only once some variables' states are swapped.

    Returns:
        The state, which is proved, and its score. None if the model is of another kind, if the
        deadline comes first, or if rounding could have changed the cut.
    """
    if factors.num_entries != 4 * factors.num_factors or factors.cardinalities.max() > 2:
        return None
    factors = factors.unshared()
    size = factors.num_variables
    arcs = arcs_between(size, factors.edge_variable)
    couplings = np.empty(factors.num_factors)
    neglected = _fill_couplings(factors.log_table, couplings)
    is_swapped = np.zeros(size, bool)
    if not _swap_to_attract(arcs, couplings, is_swapped):
        return None

    network = _Network(np.empty(len(arcs.tail)), np.empty(size), np.empty(size))
    _fill_network(factors, is_swapped, network)
    ones = sink_side(arcs, network.capacities, network.supplies, budget)
    if ones is None:
        return None
    values = (ones ^ is_swapped).astype(np.int64)

    # The supply that the flow left unused is what a change of side would cost that variable.
    # Rounding matters only where it could outweigh that.
    doubt = np.maximum(ROUNDING * network.sizes - np.abs(network.supplies), 0).sum()
    score = precise_score(factors, values)
    return (values, score) if is_proved(factors, values, score, score + doubt + neglected) else None


@kernel
def _fill_couplings(tables: Floats, couplings: Floats) -> float:
    """Find how much each table favours equal states. Return the total of those taken as noise."""
    neglected = 0.0
    for factor in range(len(couplings)):
        table = tables[4 * factor : 4 * factor + 4]
        coupling = (table[0] - table[1]) + (table[3] - table[2])
        largest = max(abs(table[0]), abs(table[1]), abs(table[2]), abs(table[3]))
        if abs(coupling) < _NEGLIGIBLE * largest:
            neglected += abs(coupling)
            coupling = 0.0
        couplings[factor] = coupling
    return neglected


@kernel
def _swap_to_attract(arcs: Arcs, couplings: Floats, is_swapped: Flags) -> bool:
    """Swap the states at one end of each repulsive pair, and say whether that can be done."""
    reached = np.zeros_like(is_swapped)
    stack = np.empty(len(is_swapped), np.int64)
    for root in range(len(reached)):
        if reached[root]:
            continue
        reached[root] = True
        stack[0] = root
        height = 1
        while height:
            height -= 1
            node = stack[height]
            for index in range(arcs.start[node], arcs.start[node + 1]):
                arc = arcs.leaving[index]
                coupling = couplings[arc >> 1]
                if coupling == 0:
                    continue
                other = arcs.tail[arc ^ 1]
                wanted = is_swapped[node] ^ (coupling < 0)
                if not reached[other]:
                    reached[other] = True
                    is_swapped[other] = wanted
                    stack[height] = other
                    height += 1
                elif is_swapped[other] != wanted:
                    return False
    return True


@kernel
def _fill_network(factors: Factors, is_swapped: Flags, network: _Network) -> None:
    """Split each table into a gain for each variable at 1, and a cost for each way to differ.

    The gains are as even as costs of 0 or more allow. So a zero or a huge penalty goes whole into
    one capacity, where it cannot swamp a supply.
    """
    capacities, supplies, sizes = network
    for variable in range(len(supplies)):
        low = 2 * variable + is_swapped[variable]
        supplies[variable] = factors.unary[low] - factors.unary[low ^ 1]
        sizes[variable] = abs(supplies[variable])
    for factor in range(len(capacities) // 2):
        first = factors.edge_variable[2 * factor]
        second = factors.edge_variable[2 * factor + 1]
        corner = 4 * factor + 2 * is_swapped[first] + is_swapped[second]
        neither = factors.log_table[corner]
        only_second = factors.log_table[corner ^ 1]
        only_first = factors.log_table[corner ^ 2]
        both = factors.log_table[corner ^ 3]

        even = (both - neither) / 2
        first_gain = max(min(even, both - only_second), only_first - neither)
        second_gain = max(min(even, both - only_first), only_second - neither)
        capacities[2 * factor] = second_gain - (only_second - neither)
        capacities[2 * factor + 1] = first_gain - (only_first - neither)
        supplies[first] -= first_gain
        supplies[second] -= second_gain
        sizes[first] += abs(first_gain)
        sizes[second] += abs(second_gain)
