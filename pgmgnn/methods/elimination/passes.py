"""The numbers of an elimination: a pass up the buckets in log space, and marginals on the way down.

`values` holds every table of a `Buckets` end to end.
"""

import numpy as np

from pgmgnn.methods.elimination.buckets import Buckets
from pgmgnn.methods.elimination.cliques import (
    CONSECUTIVE,
    CONSTANT,
    Walk,
    exponentiate,
    lone_matrix,
    maximise_block,
    next_block,
    score_block,
    seek,
    seek_share,
    start_walk,
)
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.runtime.compiled import borrowing, kernel
from pgmgnn.runtime.elementary import log_of_positive

# For a literal argument, numba would compile a kernel a second time.
ZERO = np.int64(0)
ONE = np.int64(1)
_END = -1  # It follows the states of a block's live rows.


@kernel
def pass_up(
    factors: Factors, buckets: Buckets, maximise: bool, values: Floats, first: int, last: int
) -> None:
    """Fill in the outputs of these buckets. `values` starts with the model's own tables."""
    for bucket in range(first, last):
        walk = start_walk(factors, buckets, bucket, bool(ZERO))
        fill_output(walk, maximise, values, int(ONE), int(ZERO))


@kernel
def fill_output(walk: Walk, maximise: bool, values: Floats, shares: int, share: int) -> None:
    """One of `shares` runs of a bucket's output. Threads can take one each."""
    start = walk.output
    block = walk.within.shape[1]
    begin, end = seek_share(walk, shares, share)
    matrix = lone_matrix(walk)
    if maximise and matrix >= 0:
        shared = np.empty(len(walk.unary))
        for first in range(start + begin, start + end, block):
            maximise_block(walk, values, matrix, shared, values[first : first + block])
            next_block(walk)
        return
    num_rows = 1 if maximise else len(walk.unary)
    work = np.empty((num_rows + 2, block))
    scores = work[:num_rows]
    totals = work[-2]
    partial = work[-1]
    partial[:] = 0.0
    live = np.empty(len(walk.unary), np.int64)
    for first in range(start + begin, start + end, block):
        peaks = values[first : first + block]
        count = score_block(walk, values, scores, live, peaks, partial)
        if not maximise and count > 1:
            exponentiate(scores[:count], peaks, totals)
            for cell in range(block):
                peaks[cell] += log_of_positive(totals[cell])
        next_block(walk)


@kernel
def pass_down(
    factors: Factors, buckets: Buckets, values: Floats, beliefs: Beliefs, first: int, last: int
) -> None:
    """Turn the outputs that these buckets take in into marginals, and add to `beliefs`.

    On entry the outputs that later buckets took in hold marginals.
    """
    for bucket in range(last - 1, first - 1, -1):
        turn_inputs(start_walk(factors, buckets, bucket, len(beliefs.entries) > 0), values, beliefs)


@kernel
def turn_inputs(walk: Walk, values: Floats, beliefs: Beliefs) -> None:
    # The inputs are read until the bucket ends, so their marginals gather elsewhere.
    gathered = np.zeros(walk.input_sizes.sum())
    block = walk.within.shape[1]
    masses = np.empty((len(walk.unary), block))
    live = np.empty(len(masses) + 1, np.int64)
    scratch = np.zeros((3, block))
    begin, end = seek_share(walk, int(ONE), int(ZERO))
    for first in range(begin, end, block):
        _weigh_block(walk, values, first, masses, live, scratch)
        _gather_block(walk, masses, live, int(ZERO), len(masses), beliefs.states, gathered)
        next_block(walk)
    deliver(walk, gathered, values, beliefs.entries)


@kernel
def weigh(walk: Walk, values: Floats, first_block: int, masses: Floats, live: Ints) -> None:
    """Fill in the clique's marginal (blocks, states, block), for a run of its blocks.

    Only the live rows are written. `live`, which is (blocks, states + 1), gets their states.
    """
    block = walk.within.shape[1]
    scratch = np.zeros((3, block))
    seek(walk, first_block)
    for index in range(len(masses)):
        _weigh_block(
            walk, values, (first_block + index) * block, masses[index], live[index], scratch
        )
        next_block(walk)


@kernel
def gather(
    walk: Walk,
    first_block: int,
    masses: Floats,
    live: Ints,
    states: tuple[int, int],
    marginals: Floats,
    gathered: Floats,
) -> None:
    """Add up what `weigh` gave. Each input holds the bucket's variable, so threads can share out
    its states and never write to one place."""
    seek(walk, first_block)
    for index in range(len(masses)):
        _gather_block(walk, masses[index], live[index], states[0], states[1], marginals, gathered)
        next_block(walk)


@kernel
def deliver(walk: Walk, gathered: Floats, values: Floats, entries: Floats) -> None:
    """Move the inputs' marginals to their places, and leave zeros behind."""
    placed = 0
    for index, first in enumerate(walk.input_starts):
        size = walk.input_sizes[index]
        source = gathered[placed : placed + size]
        placed += size
        if first < len(entries):
            for entry in range(size):
                entries[np.uint64(first + entry)] += source[entry]
        else:
            for entry in range(size):
                values[np.uint64(first + entry)] = source[entry]
        source[:] = 0.0


@kernel
def _weigh_block(
    walk: Walk, values: Floats, first: int, masses: Floats, live: Ints, scratch: Floats
) -> None:
    peaks = scratch[0]
    totals = scratch[1]
    partial = scratch[2]
    marginal = values[walk.output + first : walk.output + first + len(peaks)]
    count = score_block(walk, values, masses, live, peaks, partial) if _has_mass(marginal) else 0
    live[count] = _END
    if not count:
        return
    exponentiate(masses[:count], peaks, totals)
    for cell in range(len(totals)):
        totals[cell] = marginal[cell] / max(totals[cell], 1.0)
    for row in range(count):
        for cell in range(len(totals)):
            masses[row, cell] *= totals[cell]


@borrowing
def _has_mass(marginal: Floats) -> bool:
    cell = 0
    while cell < len(marginal) and marginal[cell] == 0:
        cell += 1
    return cell < len(marginal)


@borrowing
def _gather_block(
    walk: Walk,
    masses: Floats,
    live: Ints,
    first: int,
    last: int,
    marginals: Floats,
    gathered: Floats,
) -> None:
    """Add up the live rows whose states lie from `first` up to `last`."""
    for place, state in enumerate(live):
        if state == _END or state >= last:
            break
        if state < first:
            continue
        row = masses[place]
        mass = _sum(row)
        if walk.first_state >= 0:
            marginals[walk.first_state + state] += mass
        placed = 0
        for index, size in enumerate(walk.input_sizes):
            start = placed - walk.input_starts[index] + walk.base[index] + state * walk.step[index]
            placed += size
            if not size:
                continue
            if walk.layout[index] == CONSTANT:
                gathered[start] += mass
            elif walk.layout[index] == CONSECUTIVE:
                for cell in range(len(row)):
                    gathered[np.uint64(start + cell)] += row[cell]
            else:
                for cell in range(len(row)):
                    gathered[np.uint64(start + walk.within[index, cell])] += row[cell]


@borrowing
def _sum(row: Floats) -> float:
    """In four chains, so that each addition need not wait for the last."""
    a = b = c = d = 0.0
    for quad in range(len(row) // 4):
        a = a + row[4 * quad]
        b = b + row[4 * quad + 1]
        c = c + row[4 * quad + 2]
        d = d + row[4 * quad + 3]
    for cell in range(len(row) // 4 * 4, len(row)):
        a += row[cell]
    return (a + b) + (c + d)
