"""Expansion moves (Boykov, Veksler and Zabih): offer one label to every variable, and cut.

Where each table is a metric, the cut is the best such move. Elsewhere it is the best under a bound
that is tight at the present state, so no move loses.
"""

import itertools
from typing import NamedTuple

import numpy as np

from pgmgnn.methods.search.bounds import trivial_bound
from pgmgnn.methods.search.flow import Arcs, arcs_between, sink_side
from pgmgnn.model.arrays import Flags, Floats, Ints
from pgmgnn.model.cells import entries_of, scale_of
from pgmgnn.model.factors import Factors
from pgmgnn.model.metrics import favours_agreement
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.compiled import kernel

# With more entries than these, other moves cost far more than they add: without a deadline, and
# with one.
_LARGE = 2**20
_HUGE = 2**24
# What it takes to prepare the other moves; and so little time that nobody would notice it.
_SECONDS_PER_ENTRY = 1.5e-7
_SECONDS_PER_FACTOR = 5e-6
_LEAST_SECONDS = 0.05
_MOST_CYCLES = 20
_LEAST_GAIN = 1e-4  # of a cycle through the labels, as a share of the gap to the trivial bound


class _Pairs(NamedTuple):
    """For each factor: its entry at (a, b) is `first + a * stride + b`."""

    first: Ints
    stride: Ints
    scale: Floats


def suits_expansion(factors: Factors) -> bool:
    if factors.is_shared and factors.num_entries > _HUGE:
        return bool((factors.arities == 2).all() and not factors.has_zero().any())
    return factors.cardinalities.max() > 2 and favours_agreement(factors)


def needs_only_expansion(factors: Factors, budget: Budget) -> bool:
    """Say, of a model that suits expansion, whether the other moves are too slow to add."""
    if not budget.is_timed:
        return factors.num_entries > _LARGE
    seconds = _SECONDS_PER_ENTRY * factors.num_entries + _SECONDS_PER_FACTOR * factors.num_factors
    return factors.num_entries > _HUGE or seconds > max(budget.remaining(), _LEAST_SECONDS)


def expanded(factors: Factors, start: Ints, budget: Budget) -> Ints:
    """Return a state that scores no lower, of a pairwise model with no zeros."""
    values = start.copy()
    labels = int(factors.cardinalities.max())
    arcs = arcs_between(len(values), factors.edge_variable)
    pairs = _pairs(factors)
    supplies = np.empty(len(values))
    capacities = np.empty(len(factors.edge_variable))
    bound = trivial_bound(factors)
    gap = bound - factors.log_score(values)
    gains = np.full(labels, np.inf)
    for label in itertools.islice(itertools.cycle(range(labels)), _MOST_CYCLES * labels):
        if gains.sum() <= _LEAST_GAIN * gap or not budget.has_time():
            break
        _lay_out(factors, pairs, arcs, values, label, supplies, capacities)
        moves = sink_side(arcs, capacities, supplies, budget)
        if moves is not None:
            gains[label] = _move(factors, pairs, values, label, moves)
            gap -= gains[label]
            # After a gain as large as all that is left, the subtraction has lost its digits.
            if gains[label] > gap:
                gap = bound - factors.log_score(values)
    return values if factors.log_score(values) >= factors.log_score(start) else start


@kernel
def _pairs(factors: Factors) -> _Pairs:
    count = len(factors.edge_start) - 1
    pairs = _Pairs(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))
    for factor in range(count):
        second = factors.edge_variable[2 * factor + 1]
        pairs.first[factor] = entries_of(factors, factor).start
        pairs.scale[factor] = scale_of(factors, factor)
        pairs.stride[factor] = factors.state_start[second + 1] - factors.state_start[second]
    return pairs


@kernel
def _lay_out(
    factors: Factors,
    pairs: _Pairs,
    arcs: Arcs,
    values: Ints,
    label: int,
    supplies: Floats,
    capacities: Floats,
) -> None:
    """The sink's side moves. A variable that lacks the label is offered the value that it has."""
    # An unsigned index spares numba a test for a negative one.
    at = np.uint64
    bounds = factors.state_start
    table = factors.log_table
    offered = np.empty_like(values)
    for variable in range(len(values)):
        first = bounds[variable]
        offered[variable] = label if first + label < bounds[variable + 1] else values[variable]
        own = factors.unary[at(first + values[variable])]
        supplies[variable] = own - factors.unary[at(first + offered[variable])]
    for factor in range(len(pairs.first)):
        a = at(arcs.tail[2 * factor])
        b = at(arcs.tail[2 * factor + 1])
        scale = pairs.scale[factor]
        stays = pairs.first[factor] + values[a] * pairs.stride[factor]
        moves = pairs.first[factor] + offered[a] * pairs.stride[factor]
        neither = scale * table[at(stays + values[b])]
        only_b = scale * table[at(stays + offered[b])]
        only_a = scale * table[at(moves + values[b])]
        both = scale * table[at(moves + offered[b])]
        supplies[a] -= (only_a - neither + both - only_b) / 2
        supplies[b] -= (only_b - neither + both - only_a) / 2
        coupling = max((neither + both - only_a - only_b) / 2, 0.0)
        capacities[2 * factor] = capacities[2 * factor + 1] = coupling


@kernel
def _move(factors: Factors, pairs: _Pairs, values: Ints, label: int, moves: Flags) -> float:
    """Make the move and return its gain, unless rounding has turned it into a loss."""
    bounds = factors.state_start
    after = values.copy()
    gain = 0.0
    is_new = False
    for variable in range(len(values)):
        if moves[variable] and bounds[variable] + label < bounds[variable + 1]:
            after[variable] = label
            is_new |= values[variable] != label
            gain += factors.unary[bounds[variable] + label]
            gain -= factors.unary[bounds[variable] + values[variable]]
    for factor in range(len(pairs.first) if is_new else 0):
        a = factors.edge_variable[2 * factor]
        b = factors.edge_variable[2 * factor + 1]
        if moves[np.uint64(a)] or moves[np.uint64(b)]:
            table = factors.log_table[pairs.first[factor] :]
            stride = pairs.stride[factor]
            change = table[after[a] * stride + after[b]] - table[values[a] * stride + values[b]]
            gain += pairs.scale[factor] * change
    if gain <= 0:
        return 0.0
    for variable in range(len(values)):
        values[variable] = after[variable]
    return gain
