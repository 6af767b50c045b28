"""Max-product for `LANES` runs on one model at once, each steered in its own way by a network.

Arrays are (slots, LANES) or (states, LANES). The model must have no zeros.
"""

from typing import NamedTuple

import numpy as np

from pgmgnn.methods.propagation.lane_contraction import LaneRows, contract_lanes
from pgmgnn.model.arrays import Ints
from pgmgnn.model.cells import entries_of
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.compiled import inlined, kernel
from pgmgnn.runtime.simd import LANES, filled, load, maximum, store, where


class Steering(NamedTuple):
    """A state's cavity is `rho * total + bias - message`."""

    rho: LaneRows
    bias: LaneRows
    step: LaneRows  # one less the damping


@inlined
def _fold(maximise: bool, factors: Factors, slot_start: Ints, incoming: LaneRows) -> LaneRows:
    """Each log table, combined with the incoming values of all but one of its variables."""
    largest = 0
    for table in range(len(factors.entry_start) - 1):
        largest = max(largest, factors.entry_start[table + 1] - factors.entry_start[table])
    folds = np.empty((largest, LANES), np.float32)
    outgoing = np.empty_like(incoming)
    for factor in range(len(factors.edge_start) - 1):
        edges = factors.edge_start[factor], factors.edge_start[factor + 1]
        first = entries_of(factors, factor).start
        contract_lanes(
            maximise, factors.log_table, first, slot_start, edges, incoming, outgoing, folds, 0
        )
    return outgoing


@kernel
def expected_tables(factors: Factors, slot_start: Ints, probabilities: LaneRows) -> LaneRows:
    """The mean of each log table given one slot, when the other variables are independent."""
    return _fold(False, factors, slot_start, probabilities)


@kernel
def sweep_steered(
    factors: Factors,
    slot_start: Ints,
    slot_state: Ints,
    steering: Steering,
    messages: LaneRows,
    totals: LaneRows,
) -> None:
    """One max-product update of all `messages` and of their `totals`, in place."""
    (rho, bias, step) = steering
    cavities = np.empty_like(messages)
    for slot, state in enumerate(slot_state):
        logit = load(rho, state) * load(totals, state) + load(bias, state)
        store(cavities, slot, logit - load(messages, slot))
    updates = _fold(True, factors, slot_start, cavities)
    for state, unary in enumerate(factors.unary):
        store(totals, state, filled(unary))
    for edge in range(len(slot_start) - 1):
        peak = filled(-np.inf)
        for slot in range(slot_start[edge], slot_start[edge + 1]):
            peak = maximum(peak, load(updates, slot))
        for slot in range(slot_start[edge], slot_start[edge + 1]):
            old = load(messages, slot)
            state = slot_state[np.uint64(slot)]
            new = old + load(step, state) * (load(updates, slot) - peak - old)
            store(messages, slot, new)
            store(totals, state, load(totals, state) + new)


@kernel
def peaked(state_start: Ints, scores: LaneRows) -> tuple[LaneRows, LaneRows]:
    """The scores less each variable's highest; and how far each variable's second lies below."""
    shifted = np.empty_like(scores)
    margins = np.empty((len(state_start) - 1, scores.shape[1]), np.float32)
    for variable in range(len(margins)):
        first = second = filled(-np.inf)
        for state in range(state_start[variable], state_start[variable + 1]):
            score = load(scores, state)
            second = maximum(second, where(score < first, score, first))
            first = maximum(first, score)
        store(margins, variable, first - second)
        for state in range(state_start[variable], state_start[variable + 1]):
            store(shifted, state, load(scores, state) - first)
    return shifted, margins


@kernel
def sum_rows(values: LaneRows, target: Ints, size: int) -> LaneRows:
    sums = np.zeros((size, values.shape[1]), np.float32)
    for row, at in enumerate(target):
        store(sums, at, load(sums, at) + load(values, row))
    return sums
