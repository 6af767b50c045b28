"""The factor update for a run of pairwise factors of one shape, in loops that vectorise.

Each message has a column: first those to the factors' first variables, and then to their second.
A truncated distance takes time linear in the states (Felzenszwalb and Huttenlocher).
"""

import numpy as np

from pgmgnn.methods.propagation.contraction import MESSAGE_FLOOR, UNDERFLOW
from pgmgnn.methods.propagation.wiring import Wiring, fill_table, have_one_table
from pgmgnn.model.arrays import Floats
from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.elementary import exp_of_negative, log_of_positive
from pgmgnn.runtime.maximum import larger

_MOST_STATES = 16  # past this, a run's own tables do not stay in cache


@kernel
def sweep_pairs(
    wiring: Wiring,
    messages: Floats,
    totals: Floats,
    damping: float,
    first: int,
    last: int,
) -> bool:
    """It does nothing, and returns False, on underflow or if the factors are not alike."""
    size = _common_size(wiring, first, last)
    count = last - first
    if not size:
        return False
    base = wiring.slot_start[wiring.factors.edge_start[first]]
    own = messages[base : base + 2 * size * count]
    states = wiring.slot_state[base : base + 2 * size * count]
    work = np.empty((4, size, 2 * count))
    old = work[0]
    cavity = work[1]
    new = work[2]
    spare = work[3]
    for edge in range(2 * count):
        column = edge // 2 + edge % 2 * count
        opposite = edge // 2 + (1 - edge % 2) * count
        slot = np.uint64(edge * size)
        state = np.uint64(states[edge * size])
        for value in range(np.uint64(size)):
            old[value, np.uint64(column)] = own[slot + value]
            cavity[value, np.uint64(opposite)] = totals[state + value] - own[slot + value]
    _peak_at_zero(cavity)
    flat_cavity = cavity.ravel()
    flat_new = new.ravel()
    flat_old = old.ravel()
    if not wiring.maximise:
        for at in range(len(flat_cavity)):
            flat_cavity[at] = exp_of_negative(flat_cavity[at])

    if _is_distance(wiring, first, last):
        table = wiring.factors.table_of[first]
        costs = np.empty(2 * count)
        for factor in range(first, last):
            cost = wiring.slope[table] * wiring.factors.scale[factor] / wiring.rho[factor]
            costs[factor - first] = costs[factor - first + count] = cost
        if wiring.maximise:
            _maximise_over_distance(cavity, costs, wiring.cap[table], new)
        else:
            _sum_over_distance(cavity, costs, wiring.cap[table], new, spare)
    elif not _apply_tables(wiring, first, cavity, new):
        return False

    if not wiring.maximise:
        underflows = False
        for at in range(len(flat_new)):
            underflows |= flat_new[at] < UNDERFLOW
            flat_new[at] = log_of_positive(flat_new[at])
        if underflows:
            return False
    for at in range(len(flat_new)):
        flat_new[at] = damping * flat_old[at] + (1 - damping) * flat_new[at]
    _peak_at_zero(new)
    for edge in range(2 * count):
        own_column = np.uint64(edge // 2 + edge % 2 * count)
        slot = np.uint64(edge * size)
        for value in range(np.uint64(size)):
            own[slot + value] = max(new[value, own_column], MESSAGE_FLOOR)
    return True


@kernel
def _common_size(wiring: Wiring, first: int, last: int) -> int:
    """The states of each variable of these factors; 0 if they differ, or one is not pairwise."""
    edge_start = wiring.factors.edge_start
    slot_start = wiring.slot_start
    if edge_start[last] - edge_start[first] != 2 * (last - first):
        return 0
    size = slot_start[edge_start[first] + 1] - slot_start[edge_start[first]]
    for edge in range(edge_start[first], edge_start[last]):
        if slot_start[edge + 1] - slot_start[edge] != size:
            return 0
    return size if size <= _MOST_STATES or len(wiring.cap) else 0


@kernel
def _is_distance(wiring: Wiring, first: int, last: int) -> bool:
    if not len(wiring.cap):
        return False
    table = wiring.factors.table_of[first]
    for factor in range(first, last):
        repels = wiring.slope[table] * wiring.factors.scale[factor] < 0
        if repels or wiring.factors.table_of[factor] != table:
            return False
    return wiring.cap[table] > 0


@kernel
def _peak_at_zero(values: Floats) -> None:
    peaks = values[0].copy()
    for row in range(1, len(values)):
        for column in range(len(peaks)):
            peaks[column] = larger(peaks[column], values[row, column])
    for row in range(len(values)):
        for column in range(len(peaks)):
            values[row, column] -= peaks[column]


@kernel
def _apply_tables(wiring: Wiring, first: int, cavity: Floats, new: Floats) -> bool:
    """Says whether it could: shared tables must all be one."""
    size = cavity.shape[0]
    count = cavity.shape[1] // 2
    if len(wiring.cap):
        for factor in range(first, first + count):
            if not have_one_table(wiring, first, factor):
                return False
        scaled = np.empty(size * size)
        weights = np.empty(size * size)
        start = 0
        stride = 0
        fill_table(wiring, first, scaled, weights)
    else:
        scaled = wiring.scaled
        weights = wiring.weights
        start = wiring.factors.entry_start[first]
        stride = size * size
    tables = scaled if wiring.maximise else weights
    cell = np.empty(count)
    new.ravel()[:] = -np.inf if wiring.maximise else 0.0
    second = np.uint64(count)
    for a in range(size):
        for b in range(size):
            for at in range(count):
                cell[at] = tables[np.uint64(start + a * size + b + at * stride)]
            if wiring.maximise:
                for one in range(second):
                    new[a, one] = larger(new[a, one], cell[one] + cavity[b, one])
                for one in range(second):
                    other = cell[one] + cavity[a, second + one]
                    new[b, second + one] = larger(new[b, second + one], other)
            else:
                for one in range(second):
                    new[a, one] += cell[one] * cavity[b, one]
                for one in range(second):
                    new[b, second + one] += cell[one] * cavity[a, second + one]
    return True


@kernel
def _maximise_over_distance(cavity: Floats, costs: Floats, cap: float, new: Floats) -> None:
    """The cavities peak at 0."""
    size, columns = cavity.shape
    for value in range(size):
        for column in range(columns):
            new[value, column] = max(cavity[value, column], -costs[column] * cap)
    for step in range(2 * size - 2):  # up the values, and down again
        source = step if step < size - 1 else 2 * size - 2 - step
        here = new[source + (1 if step < size - 1 else -1)]
        there = new[source]
        for column in range(columns):
            here[column] = larger(here[column], there[column] - costs[column])


@kernel
def _sum_over_distance(
    weights: Floats, costs: Floats, cap: float, new: Floats, beyond: Floats
) -> None:
    """From each side in turn: a decaying sum of all weights, mended for those past the cap.

    The mending only raises a weight's share, so nothing cancels.
    """
    (size, columns) = weights.shape
    reach = int(np.ceil(cap))
    decay = np.empty(columns)
    floor = np.empty(columns)
    at_reach = np.empty(columns)
    for column in range(columns):
        decay[column] = exp_of_negative(-costs[column])
        floor[column] = exp_of_negative(-costs[column] * cap)
        at_reach[column] = exp_of_negative(-costs[column] * reach)
    decayed = np.empty(columns)
    plain = np.empty(columns)
    for is_up in (True, False):
        decayed[:] = 0.0
        plain[:] = 0.0
        for step in range(size):
            value = step if is_up else size - 1 - step
            row = weights[value]
            out = new[value]
            mend = beyond[step]
            for column in range(columns):
                passed = decayed[column] * decay[column]
                out[column] = passed + (row[column] if is_up else out[column])
                decayed[column] = passed + row[column]
            for column in range(columns):
                plain[column] += row[column]
                mend[column] = floor[column] * plain[column] - at_reach[column] * decayed[column]
            if step >= reach:
                far = beyond[step - reach]
                for column in range(columns):
                    out[column] += far[column]
