"""The factor update, compiled for the CPU. `on_device` is the same in torch.

With a weight rho for each factor (1 for belief propagation), and all in logs:

    total(x_v)      = unary(x_v) + sum over f of rho_f * message_fv(x_v)
    cavity_fv(x_v)  = total(x_v) - message_fv(x_v)
    message_fv(x_v) = logsumexp or max, over the others, of table_f / rho_f + their cavities
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgmgnn.methods.propagation.binary import binary_sums
from pgmgnn.methods.propagation.contraction import (
    LOG_SUM,
    MAX_SUM,
    MESSAGE_FLOOR,
    SUM_PRODUCT,
    UNDERFLOW,
    contract,
)
from pgmgnn.methods.propagation.pairs import sweep_pairs
from pgmgnn.methods.propagation.wiring import Wiring, fill_table, have_one_table
from pgmgnn.model.arrays import Floats, Ints, starts
from pgmgnn.runtime.compiled import inlined, kernel
from pgmgnn.runtime.elementary import exp_of_negative, log_of_positive

# Factors in a run. A power of two would crowd a run's columns into a few sets of the cache.
_RUN = 80
_SHORT_RUN = 24
_WHOLE_RUNS = 240  # a multiple of every kind of run


class Turns(NamedTuple):
    """Factors take turns, and each adds its change to `totals` for the next to see.

    One whose totals have moved by less than `slack` since its last turn is passed over. So a change
    to a settled model costs only as far as it spreads.
    """

    direction: int  # 1 or -1; with 0, all factors update at once
    slack: float
    seen: Floats  # (slots,) the totals before each factor's last turn


def sweeper(wiring: Wiring) -> Callable[[Wiring, Floats, Floats, float, int, int], None]:
    """The kernel that updates a range of factors at once, given the totals of the old messages.

    Only the one that is used is compiled.
    """
    factors = wiring.factors
    if len(factors.edge_variable) < 4 * _RUN or factors.arities.mean() > 2.5:
        return _sweep_any
    return sweep_pair_runs


@kernel
def _sweep_any(
    wiring: Wiring,
    messages: Floats,
    totals: Floats,
    damping: float,
    first: int,
    last: int,
) -> None:
    sweep_run(wiring, messages, totals, damping, Turns(0, 0.0, messages), first, last)


@kernel
def sweep_pair_runs(
    wiring: Wiring,
    messages: Floats,
    totals: Floats,
    damping: float,
    first: int,
    last: int,
) -> None:
    length = _RUN if wiring.scratch_size < 100 else _SHORT_RUN
    for start in range(first, last, length):
        stop = min(start + length, last)
        if not sweep_pairs(wiring, messages, totals, damping, start, stop):
            _sweep_any(wiring, messages, totals, damping, start, stop)


def shards(wiring: Wiring, count: int) -> list[tuple[int, int]]:
    """Ranges of factors with about equal work. Their runs are the same however many there are."""
    if count == 1:
        return [(0, len(wiring.rho))]
    work = (
        starts(wiring.factors.table_sizes)
        if wiring.factors.is_shared
        else wiring.factors.entry_start
    )
    cuts = work.searchsorted(work[-1] * np.arange(1, count) // count) // _WHOLE_RUNS * _WHOLE_RUNS
    return list(itertools.pairwise(sorted({0, *cuts.tolist(), len(wiring.rho)})))


@kernel
def sweep_run(
    wiring: Wiring,
    messages: Floats,
    totals: Floats,
    damping: float,
    turns: Turns,
    first: int,
    last: int,
) -> None:
    """Update the factors from `first` up to `last`, whatever their shapes."""
    at = np.uint64
    size = wiring.scratch_size
    turn = turns.direction
    seen = turns.seen
    edge_start = wiring.factors.edge_start
    entry_start = wiring.factors.entry_start
    slot_start = wiring.slot_start
    states = wiring.slot_state
    weights = wiring.weights
    scaled = wiring.scaled
    is_shared = len(wiring.cap) > 0
    filled = -1
    if is_shared:
        weights = np.empty(size)
        scaled = np.empty(size)
    cavity = np.empty(size)
    weight = np.empty(size)
    outgoing = np.empty(size)
    scratch = np.empty(size)
    for index in range(first, last):
        factor = first + last - 1 - index if turn < 0 else index
        edges = edge_start[factor], edge_start[factor + 1]
        base = slot_start[edges[0]]
        rho = wiring.rho[factor]
        num_slots = slot_start[edges[1]] - base

        if turns.slack > 0:
            moved = 0.0
            for local in range(num_slots):
                slot = at(base + local)
                moved = max(moved, abs(totals[states[slot]] - seen[slot]))
            if moved < turns.slack:
                continue
            for local in range(num_slots):
                slot = at(base + local)
                seen[slot] = totals[states[slot]]

        entry = 0 if is_shared else entry_start[factor]
        if is_shared and (filled < 0 or not have_one_table(wiring, factor, filled)):
            fill_table(wiring, factor, scaled, weights)
            filled = factor

        if num_slots == 4 and not wiring.maximise:
            old_a = messages[at(base + 1)] - messages[at(base)]
            old_b = messages[at(base + 3)] - messages[at(base + 2)]
            a = totals[states[at(base + 1)]] - totals[states[at(base)]] - old_a
            b = totals[states[at(base + 3)]] - totals[states[at(base + 2)]] - old_b
            off_a, on_a = binary_sums(weights, entry, 2, 1, b, np.exp(-abs(b)))
            off_b, on_b = binary_sums(weights, entry, 1, 2, a, np.exp(-abs(a)))
            if min(off_a, on_a, off_b, on_b) >= UNDERFLOW:
                a = damping * old_a + (1 - damping) * np.log(on_a / off_a)
                b = damping * old_b + (1 - damping) * np.log(on_b / off_b)
                for local, odds in enumerate((-a, a, -b, b)):
                    slot = at(base + local)
                    message = min(odds, 0.0)
                    if turn:
                        totals[states[slot]] += rho * (message - messages[slot])
                    messages[slot] = message
                continue

        for local in range(num_slots):
            slot = at(base + local)
            cavity[local] = totals[states[slot]] - messages[slot]
        _peak_at_zero(cavity, slot_start, edges)

        if wiring.maximise:
            contract(MAX_SUM, scaled, entry, slot_start, edges, cavity, outgoing, scratch)
        else:
            for local in range(num_slots):
                weight[local] = exp_of_negative(cavity[local])
            contract(SUM_PRODUCT, weights, entry, slot_start, edges, weight, outgoing, scratch)
            underflows = False
            for local in range(num_slots):
                underflows |= outgoing[local] < UNDERFLOW
                outgoing[local] = log_of_positive(outgoing[local])
            if underflows:
                contract(LOG_SUM, scaled, entry, slot_start, edges, cavity, outgoing, scratch)

        for local in range(num_slots):
            outgoing[local] = damping * messages[at(base + local)] + (1 - damping) * outgoing[local]
        _peak_at_zero(outgoing, slot_start, edges)
        for local in range(num_slots):
            slot = at(base + local)
            message = max(outgoing[local], MESSAGE_FLOOR)
            if turn:
                totals[states[slot]] += rho * (message - messages[slot])
            messages[slot] = message


@inlined
def _peak_at_zero(values: Floats, slot_start: Ints, edges: tuple[int, int]) -> None:
    base = slot_start[edges[0]]
    for edge in range(edges[0], edges[1]):
        own = range(np.uint64(slot_start[edge] - base), np.uint64(slot_start[edge + 1] - base))
        peak = -np.inf
        for local in own:
            peak = max(peak, values[local])
        for local in own:
            values[local] -= peak
