"""The factor update, compiled for the CPU. `pgmgnn.passing.update` is the same in torch.

With a weight rho for each factor (1 for belief propagation), and all in logs:

    total(x_v)      = unary(x_v) + sum over f of rho_f * message_fv(x_v)
    cavity_fv(x_v)  = total(x_v) - reverse * message_fv(x_v)
    message_fv(x_v) = logsumexp or max, over the others, of table_f / rho_f + their cavities

A *slot* is an (edge, state) pair. Messages lie in one flat vector of slots, each with maximum 0.
"""

from typing import NamedTuple

import numpy as np

from pgmgnn.compiled import kernel
from pgmgnn.factors import Factors, Floats, Ints, owners, starts

# Around a loop of hard constraints a log message can double each sweep; this keeps it finite.
MESSAGE_FLOOR = -1e6
# Below this, a sum of probabilities may have lost terms, and is done again in logs.
_UNDERFLOW = 1e-280
_SUM_PRODUCT, _LOG_SUM, _MAX_SUM = 0, 1, 2


class Wiring(NamedTuple):
    """What sweeps need besides the messages, built once for a model."""

    factors: Factors
    maximise: bool
    rho: Floats  # (factors,)
    slot_start: Ints  # (edges + 1,)
    scaled: Floats  # (entries,) table / rho, less each factor's maximum
    weights: Floats  # (entries,) the exp of that
    scratch_size: int


def wire(factors: Factors, maximise: bool = False, rho: Floats | None = None) -> Wiring:
    rho = np.ones(factors.num_factors) if rho is None else rho
    entry_factor = owners(factors.entry_start)
    peaks = np.maximum.reduceat(factors.log_table, factors.entry_start[:-1])
    scaled = (factors.log_table - peaks[entry_factor]) / rho[entry_factor]
    slot_start = starts(factors.cardinalities[factors.edge_variable])
    largest = int(np.diff(factors.entry_start).max(initial=0))
    return Wiring(factors, maximise, rho, slot_start, scaled, np.exp(scaled), largest)


@kernel
def total_messages(wiring: Wiring, messages: Floats) -> Floats:
    """Each state's unnormalised log belief."""
    factors = wiring.factors
    totals = factors.unary.copy()
    for factor in range(len(wiring.rho)):
        for edge in range(factors.edge_start[factor], factors.edge_start[factor + 1]):
            shift = factors.state_start[factors.edge_variable[edge]] - wiring.slot_start[edge]
            for slot in range(wiring.slot_start[edge], wiring.slot_start[edge + 1]):
                totals[slot + shift] += wiring.rho[factor] * messages[slot]
    return totals


@kernel
def _add(semiring: int, a: float, b: float) -> float:
    if semiring == _SUM_PRODUCT:
        return a + b
    return max(a, b) if semiring == _MAX_SUM else np.logaddexp(a, b)


@kernel
def _multiply(semiring: int, a: float, b: float) -> float:
    return a * b if semiring == _SUM_PRODUCT else a + b


@kernel
def _contract(
    semiring: int, table: Floats, slots: Ints, cavity: Floats, outgoing: Floats, scratch: Floats
) -> None:
    """All of one factor's messages, in time proportional to its table whatever its arity.

    First the outer products of the leading cavities are built up. Then the table is folded, last
    axis first; each fold meets the product of the axes before it, and gives that axis's message.
    """
    zero, one = (0.0, 1.0) if semiring == _SUM_PRODUCT else (-np.inf, 0.0)
    arity = len(slots) - 1
    scratch[0], level, rows = one, 0, 1
    for axis in range(arity - 1):
        first, size = slots[axis] - slots[0], slots[axis + 1] - slots[axis]
        for row in range(rows):
            for state in range(size):
                product = _multiply(semiring, scratch[level + row], cavity[first + state])
                scratch[level + rows + row * size + state] = product
        level, rows = level + rows, rows * size

    for axis in range(arity - 1, -1, -1):
        first, size = slots[axis] - slots[0], slots[axis + 1] - slots[axis]
        for state in range(size):
            outgoing[first + state] = zero
        for row in range(rows):
            before, folded = scratch[level + row], zero
            for state in range(size):
                cell, slot = np.uint64(row * size + state), np.uint64(first + state)
                value = (
                    table[cell] if axis == arity - 1 else scratch[np.uint64(level + rows) + cell]
                )
                outgoing[slot] = _add(semiring, outgoing[slot], _multiply(semiring, before, value))
                folded = _add(semiring, folded, _multiply(semiring, value, cavity[slot]))
            scratch[level + row] = folded
        if axis:
            rows //= slots[axis] - slots[axis - 1]
            level -= rows


@kernel
def max_marginalise(
    wiring: Wiring, factor: int, cavity: Floats, outgoing: Floats, scratch: Floats
) -> None:
    """One factor's max-product messages. `cavity` and `outgoing` start at its first slot."""
    edge_start, first_entry = wiring.factors.edge_start, wiring.factors.entry_start[factor]
    slots = wiring.slot_start[edge_start[factor] : edge_start[factor + 1] + 1]
    _contract(_MAX_SUM, wiring.scaled[first_entry:], slots, cavity, outgoing, scratch)


@kernel
def _binary_log_odds(weights: Floats, first: int, keep: int, drop: int, cavity: float) -> float:
    """The message of a 2 x 2 table with strides `keep` and `drop`; NaN on underflow."""
    odds = np.exp(-abs(cavity))
    low, high = (odds, 1.0) if cavity > 0 else (1.0, odds)
    off = weights[first] * low + weights[first + drop] * high
    on = weights[first + keep] * low + weights[first + keep + drop] * high
    return np.log(on / off) if min(on, off) > _UNDERFLOW else np.nan


@kernel
def sweep(
    wiring: Wiring, messages: Floats, totals: Floats, damping: float, reverse: float, turn: int
) -> None:
    """Update every message in place. `totals` must be those of the messages as they come in.

    With `turn` 0, all factors update at once. With 1 or -1 they take turns, forwards or backwards,
    and each adds its change to `totals` for the next to see.
    """
    factors, slot_start = wiring.factors, wiring.slot_start
    state_start, edge_variable = factors.state_start, factors.edge_variable
    size = wiring.scratch_size
    cavity, weight, outgoing, scratch = (
        np.empty(size),
        np.empty(size),
        np.empty(size),
        np.empty(size),
    )
    for index in range(len(wiring.rho)):
        factor = len(wiring.rho) - 1 - index if turn < 0 else index
        first_edge, last_edge = factors.edge_start[factor], factors.edge_start[factor + 1]
        first_entry, last_entry = factors.entry_start[factor], factors.entry_start[factor + 1]
        base, rho = slot_start[first_edge], wiring.rho[factor]

        if last_entry - first_entry == 4 and not wiring.maximise:
            a, b = (
                state_start[edge_variable[first_edge]],
                state_start[edge_variable[first_edge + 1]],
            )
            old_a, old_b = (
                messages[base + 1] - messages[base],
                messages[base + 3] - messages[base + 2],
            )
            cavity_a = totals[a + 1] - totals[a] - reverse * old_a
            cavity_b = totals[b + 1] - totals[b] - reverse * old_b
            new_a = _binary_log_odds(wiring.weights, first_entry, 2, 1, cavity_b)
            new_b = _binary_log_odds(wiring.weights, first_entry, 1, 2, cavity_a)
            if not np.isnan(new_a + new_b):
                for slot, state, old, new in ((base, a, old_a, new_a), (base + 2, b, old_b, new_b)):
                    odds = damping * old + (1 - damping) * new
                    off, on = min(-odds, 0.0), min(odds, 0.0)
                    if turn:
                        totals[state] += rho * (off - messages[slot])
                        totals[state + 1] += rho * (on - messages[slot + 1])
                    messages[slot], messages[slot + 1] = off, on
                continue

        for edge in range(first_edge, last_edge):
            shift, peak = state_start[edge_variable[edge]] - slot_start[edge], -np.inf
            for slot in range(slot_start[edge], slot_start[edge + 1]):
                cavity[slot - base] = totals[slot + shift] - reverse * messages[slot]
                peak = max(peak, cavity[slot - base])
            for local in range(slot_start[edge] - base, slot_start[edge + 1] - base):
                cavity[local] -= peak

        slots, num_slots = slot_start[first_edge : last_edge + 1], slot_start[last_edge] - base
        in_logs = wiring.maximise
        if not in_logs:
            for local in range(num_slots):
                weight[local] = np.exp(cavity[local]) if cavity[local] else 1.0
            _contract(_SUM_PRODUCT, wiring.weights[first_entry:], slots, weight, outgoing, scratch)
            for local in range(num_slots):
                in_logs |= outgoing[local] < _UNDERFLOW
                outgoing[local] = np.log(outgoing[local])
        if wiring.maximise:
            max_marginalise(wiring, factor, cavity, outgoing, scratch)
        elif in_logs:
            _contract(_LOG_SUM, wiring.scaled[first_entry:], slots, cavity, outgoing, scratch)

        for edge in range(first_edge, last_edge):
            shift, peak = state_start[edge_variable[edge]] - slot_start[edge], -np.inf
            for slot in range(slot_start[edge], slot_start[edge + 1]):
                damped = damping * messages[slot] + (1 - damping) * outgoing[slot - base]
                outgoing[slot - base], peak = damped, max(peak, damped)
            for slot in range(slot_start[edge], slot_start[edge + 1]):
                message = max(outgoing[slot - base] - peak, MESSAGE_FLOOR)
                if turn:
                    totals[slot + shift] += rho * (message - messages[slot])
                messages[slot] = message


@kernel
def softmax(start: Ints, logits: Floats) -> Floats:
    """Normalise each run of a flat vector."""
    probabilities = np.empty_like(logits)
    for run in range(len(start) - 1):
        peak, total = -np.inf, 0.0
        for index in range(start[run], start[run + 1]):
            peak = max(peak, logits[index])
        for index in range(start[run], start[run + 1]):
            probabilities[index] = np.exp(logits[index] - peak) if logits[index] < peak else 1.0
            total += probabilities[index]
        for index in range(start[run], start[run + 1]):
            probabilities[index] /= total
    return probabilities


@kernel
def factor_logits(wiring: Wiring, messages: Floats, totals: Floats) -> Floats:
    """Each entry's unnormalised log belief: its table, plus the cavities of its states."""
    factors = wiring.factors
    logits = wiring.scaled.copy()
    for factor in range(len(wiring.rho)):
        first, last = factors.entry_start[factor], factors.entry_start[factor + 1]
        stride = last - first
        for edge in range(factors.edge_start[factor], factors.edge_start[factor + 1]):
            slot, state = wiring.slot_start[edge], factors.state_start[factors.edge_variable[edge]]
            size = wiring.slot_start[edge + 1] - slot
            stride //= size
            for block in range(first, last, stride * size):
                for value in range(size):
                    cavity = totals[state + value] - messages[slot + value]
                    for entry in range(block + value * stride, block + (value + 1) * stride):
                        logits[entry] += cavity
    return logits
