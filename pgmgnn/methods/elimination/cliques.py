"""Walking over a bucket's clique. It is never stored, but scored in blocks that stay in cache.

A block has one row of cells for each state of the bucket's variable. Zeros often rule out a whole
row, and no work is then spent on it. The other rows are *live*.
"""

from typing import NamedTuple

import numpy as np

from pgmgnn.methods.elimination.buckets import NO_VARIABLE, Buckets, place_of
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.compiled import borrowing, inlined, kernel
from pgmgnn.runtime.elementary import exp_of_negative
from pgmgnn.runtime.maximum import larger

_BLOCK = 512
# How an input's entries lie over a block. The first two need no look-up, and vectorise.
CONSTANT, CONSECUTIVE, SCATTERED = range(3)
_LOWEST = float(np.finfo(float).min)  # stands in for a peak of -inf, which would give NaN


class Walk(NamedTuple):
    """Finds each input's entry for each cell of a clique: base + state * step + within.

    A whole walk ends where it began, and can be taken again.
    """

    output: int  # where the bucket's output starts
    first_state: int  # of the bucket's variable, or -1
    input_starts: Ints
    input_sizes: Ints  # 0 for one whose marginals are not wanted
    scales: Floats  # (inputs,)
    unary: Floats  # (states,) of the bucket's variable
    step: Ints  # (inputs,)
    within: Ints  # (inputs, block)
    layout: Ints  # (inputs,) of `within`
    base: Ints  # (inputs,) moves on from block to block
    sizes: Ints  # (outer axes,)
    strides: Ints  # (inputs, axes)
    counters: Ints  # (outer axes,)


@inlined
def inputs_of(buckets: Buckets, bucket: int) -> Ints:
    return buckets.inputs[buckets.input_start[bucket] : buckets.input_start[bucket + 1]]


@kernel
def start_walk(factors: Factors, buckets: Buckets, bucket: int, with_factors: bool) -> Walk:
    """`with_factors` says whether the way down is to give the marginals of the model's tables."""
    output = len(factors.edge_start) - 1 + bucket
    axes = buckets.scopes[buckets.scope_start[output] : buckets.scope_start[output + 1]]
    state_start = factors.state_start
    variable = buckets.variable[bucket]
    inputs = inputs_of(buckets, bucket)
    # In a small bucket, allocating takes longer than the arithmetic.
    by_input = np.zeros((3, len(inputs)), np.int64)
    input_starts = by_input[0]
    input_sizes = by_input[1]
    step = by_input[2]
    strides = np.zeros((len(inputs), len(axes)), np.int64)
    scales = np.empty(len(inputs))
    for index, table in enumerate(inputs):
        input_starts[index], scales[index] = place_of(factors, buckets, table)
        if with_factors or input_starts[index] >= len(factors.log_table):
            input_sizes[index] = buckets.entry_start[table + 1] - buckets.entry_start[table]
        for edge in range(buckets.scope_start[table], buckets.scope_start[table + 1]):
            if buckets.scopes[edge] == variable:
                step[index] = buckets.strides[edge]
            for axis in range(len(axes)):
                if axes[axis] == buckets.scopes[edge]:
                    strides[index, axis] = buckets.strides[edge]

    sizes = np.empty(len(axes), np.int64)
    for axis, member in enumerate(axes):
        sizes[axis] = state_start[member + 1] - state_start[member]
    if variable == NO_VARIABLE:
        first_state = -1
        unary = np.zeros(1)
    else:
        first_state = state_start[variable]
        unary = factors.unary[first_state : state_start[variable + 1]]
    start = place_of(factors, buckets, output)[0]
    return new_walk(
        start, first_state, input_starts, input_sizes, scales, unary, step, sizes, strides
    )


@kernel
def new_walk(
    output: int,
    first_state: int,
    input_starts: Ints,
    input_sizes: Ints,
    scales: Floats,
    unary: Floats,
    step: Ints,
    sizes: Ints,
    strides: Ints,
) -> Walk:
    """A walk at its start. `sizes` has all of the output's axes, and the last make up a block."""
    count = len(input_starts)
    outer = len(sizes)
    block = 1
    while outer and (block == 1 or block * sizes[outer - 1] <= _BLOCK):
        outer -= 1
        block *= sizes[outer]
    integers = np.zeros(2 * count + outer, np.int64)
    layout = integers[:count]
    base = integers[count : 2 * count]
    counters = integers[2 * count :]
    within = np.empty((count, block), np.int64)
    for index in range(count):
        within[index, 0] = 0
        filled = 1
        for axis in range(len(sizes) - 1, outer - 1, -1):
            stride = strides[index, axis]
            if filled == 1:
                for value in range(sizes[axis]):
                    within[index, value] = value * stride
            else:
                for value in range(1, sizes[axis]):
                    for cell in range(filled):
                        entry = within[index, cell] + value * stride
                        within[index, np.uint64(value * filled + cell)] = entry
            filled *= sizes[axis]
        layout[index] = _layout(within[index])
        base[index] = input_starts[index]
    return Walk(
        output,
        first_state,
        input_starts,
        input_sizes,
        scales,
        unary,
        step,
        within,
        layout,
        base,
        sizes[:outer],
        strides,
        counters,
    )


@borrowing
def _layout(within: Ints) -> int:
    if within[-1] == 0:
        return CONSTANT
    for cell, entry in enumerate(within):
        if entry != cell:
            return SCATTERED
    return CONSECUTIVE


@borrowing
def seek_share(walk: Walk, shares: int, share: int) -> tuple[int, int]:
    """Move to the first block of one of several equal runs. Returns its range of output entries."""
    blocks = 1
    for size in walk.sizes:
        blocks *= size
    first = blocks * share // shares
    last = blocks * (share + 1) // shares
    seek(walk, first)
    return first * walk.within.shape[1], last * walk.within.shape[1]


@borrowing
def seek(walk: Walk, block: int) -> None:
    """From the start of a walk."""
    rest = block
    for axis in range(len(walk.sizes) - 1, -1, -1):
        rest, walk.counters[axis] = divmod(rest, walk.sizes[axis])
        for index in range(len(walk.base)):
            walk.base[index] += walk.counters[axis] * walk.strides[index, axis]


@borrowing
def next_block(walk: Walk) -> None:
    for axis in range(len(walk.sizes) - 1, -1, -1):
        move = 1 if walk.counters[axis] + 1 < walk.sizes[axis] else 1 - walk.sizes[axis]
        walk.counters[axis] += move
        for index in range(len(walk.base)):
            walk.base[index] += move * walk.strides[index, axis]
        if move == 1:
            return


@borrowing
def score_block(
    walk: Walk, values: Floats, scores: Floats, live: Ints, peaks: Floats, partial: Floats
) -> int:
    """Write the log values of the live rows, their states, and each cell's maximum over them.

    It returns the number of live rows. A caller that needs only the maxima may pass `scores` with
    one row. `partial` is a row to work in, which must hold zeros when the walk begins.
    """
    cells = range(len(peaks))
    for cell in cells:
        peaks[cell] = -np.inf
    last = -1  # This input is added in the same loop that finds the maxima.
    varying = 0
    for index in range(len(walk.layout)):
        last = index if walk.layout[index] == CONSECUTIVE else last
        varying += walk.layout[index] != CONSTANT
    count = 0
    for state in range(len(walk.unary)):
        shared = _shared_score(walk, values, state)
        if shared == -np.inf:
            continue
        row = np.uint64(min(count, len(scores) - 1))
        live[count] = state
        count += 1
        if varying > (last >= 0):
            _add_inputs(walk, values, state, last, partial)
        if last < 0:
            for cell in cells:
                score = partial[cell] + shared
                scores[row, cell] = score
                peaks[cell] = larger(peaks[cell], score)
        else:
            first = _first_entry(walk, last, state)
            scale = walk.scales[last]
            for cell in cells:
                score = partial[cell] + scale * values[first + np.uint64(cell)] + shared
                scores[row, cell] = score
                peaks[cell] = larger(peaks[cell], score)
    return count


@borrowing
def lone_matrix(walk: Walk) -> int:
    """The only input that varies along a row, if there is just one and it is consecutive; or -1."""
    lone = -1
    for index in range(len(walk.layout)):
        if walk.layout[index] == CONSECUTIVE and lone < 0:
            lone = index
        elif walk.layout[index] != CONSTANT:
            return -1
    return lone


@borrowing
def maximise_block(walk: Walk, values: Floats, matrix: int, shared: Floats, peaks: Floats) -> None:
    """The maxima of `score_block`, where they are a matrix times a vector in max-plus algebra.

    It takes four rows at a time, since the stores would otherwise take longer than the arithmetic.
    `shared` is room for the vector.
    """
    for state in range(len(shared)):
        shared[state] = walk.unary[state]
    for index in range(len(walk.layout)):
        if index != matrix:
            for state in range(len(shared)):
                shared[state] += walk.scales[index] * values[_first_entry(walk, index, state)]
    for cell in range(len(peaks)):
        peaks[cell] = -np.inf
    scale = walk.scales[matrix]
    last = len(shared) - 1
    for a in range(0, len(shared), 4):
        b = min(a + 1, last)
        c = min(a + 2, last)
        d = min(a + 3, last)
        terms = shared[a], shared[b], shared[c], shared[d]
        rows = (
            _first_entry(walk, matrix, a),
            _first_entry(walk, matrix, b),
            _first_entry(walk, matrix, c),
            _first_entry(walk, matrix, d),
        )
        for cell in range(np.uint64(len(peaks))):
            upper = max(
                scale * values[rows[0] + cell] + terms[0], scale * values[rows[1] + cell] + terms[1]
            )
            lower = max(
                scale * values[rows[2] + cell] + terms[2], scale * values[rows[3] + cell] + terms[3]
            )
            peaks[cell] = larger(peaks[cell], max(upper, lower))


@borrowing
def _first_entry(walk: Walk, index: int, state: int) -> np.uint64:
    """Where an input's entries for a row start. An unsigned index spares numba a test."""
    return np.uint64(walk.base[index] + state * walk.step[index])


@borrowing
def _add_inputs(walk: Walk, values: Floats, state: int, left_out: int, row: Floats) -> None:
    """Write the sum of the inputs that vary along a row, but for one."""
    for cell in range(len(row)):
        row[cell] = 0.0
    for index in range(len(walk.layout)):
        first = _first_entry(walk, index, state)
        scale = walk.scales[index]
        if walk.layout[index] == SCATTERED:
            for cell in range(len(row)):
                row[cell] += scale * values[first + np.uint64(walk.within[index, cell])]
        elif walk.layout[index] == CONSECUTIVE and index != left_out:
            for cell in range(len(row)):
                row[cell] += scale * values[first + np.uint64(cell)]


@borrowing
def _shared_score(walk: Walk, values: Floats, state: int) -> float:
    """The terms that all cells of a row have, or -inf if one input rules the whole row out."""
    shared = walk.unary[state]
    for index in range(len(walk.layout)):
        first = _first_entry(walk, index, state)
        if walk.layout[index] == CONSTANT:
            shared += walk.scales[index] * values[first]
    for index in range(len(walk.layout)):
        first = _first_entry(walk, index, state)
        if shared == -np.inf or values[first] > -np.inf:
            continue
        is_live = False
        for cell in range(walk.within.shape[1]):
            is_live = values[first + np.uint64(walk.within[index, cell])] > -np.inf
            if is_live:
                break
        shared = shared if is_live else -np.inf
    return shared


@kernel
def exponentiate(scores: Floats, peaks: Floats, totals: Floats) -> None:
    """Replace scores by exp(score - peak), and sum those over the states."""
    if len(scores) == 1:
        for cell in range(len(peaks)):
            scores[0, cell] = totals[cell] = 1.0 if peaks[cell] > -np.inf else 0.0
        return
    if len(scores) == 2:  # one of the two is 1
        for cell in range(len(peaks)):
            off = scores[0, cell]
            on = scores[1, cell]
            lower = exp_of_negative(min(off, on) - max(peaks[cell], _LOWEST))
            higher = 1.0 if peaks[cell] > -np.inf else 0.0
            scores[0, cell], scores[1, cell] = (lower, higher) if off < on else (higher, lower)
            totals[cell] = lower + higher
        return
    totals[:] = 0.0
    for state in range(len(scores)):
        for cell in range(len(peaks)):
            weight = exp_of_negative(scores[state, cell] - max(peaks[cell], _LOWEST))
            scores[state, cell] = weight
            totals[cell] += weight
