"""`pgmgnn.methods.propagation.contraction` for `LANES` runs at once, in single precision.

Arrays are (rows, LANES). The tables are that too if each lane has its own, and otherwise flat.
"""

import numpy as np
from numpy.typing import NDArray

from pgmgnn.model.arrays import Ints
from pgmgnn.runtime.compiled import borrowing, inlined
from pgmgnn.runtime.simd import Lanes, filled, load, maximum, store

LaneRows = NDArray[np.float32]


@inlined
def _add(maximise: bool, a: Lanes, b: Lanes) -> Lanes:
    return maximum(a, b) if maximise else a + b


@inlined
def _multiply(maximise: bool, a: Lanes, b: Lanes) -> Lanes:
    return a + b if maximise else a * b


@borrowing
def _entry(tables: NDArray[np.floating], entry: int) -> Lanes:
    if tables.ndim == 2:
        return load(tables, entry)
    return filled(tables[np.uint64(entry)])


@borrowing
def contract_lanes(
    maximise: bool,
    tables: NDArray[np.floating],
    first_entry: int,
    slot_start: Ints,
    edges: tuple[int, int],
    incoming: LaneRows,
    outgoing: LaneRows,
    folds: LaneRows,
    first_fold: int,
) -> None:
    """Write one factor's sums of products, or maxima of sums, over all but one of its variables.

    From `first_fold` on, `folds` is left with the table folded down to no axes, to its first axis,
    to its first two, and so on. Those take fewer rows than the table does.
    """
    zero = filled(-np.inf if maximise else 0.0)
    last_edge = edges[1] - 1
    level = first_fold
    rows = 1
    store(folds, level, 0.0 if maximise else 1.0)
    for edge in range(edges[0], last_edge):
        first = slot_start[edge]
        size = slot_start[edge + 1] - first
        for row in range(rows):
            leading = load(folds, level + row)
            for state in range(size):
                product = _multiply(maximise, leading, load(incoming, first + state))
                store(folds, level + rows + row * size + state, product)
        level += rows
        rows *= size

    for edge in range(last_edge, edges[0] - 1, -1):
        first = slot_start[edge]
        size = slot_start[edge + 1] - first
        for slot in range(first, first + size):
            store(outgoing, slot, zero)
        for row in range(rows):
            leading = load(folds, level + row)
            folded = zero
            for state in range(size):
                if edge == last_edge:
                    value = _entry(tables, first_entry + row * size + state)
                else:
                    value = load(folds, level + rows + row * size + state)
                slot = first + state
                onward = _multiply(maximise, leading, value)
                store(outgoing, slot, _add(maximise, load(outgoing, slot), onward))
                folded = _add(maximise, folded, _multiply(maximise, value, load(incoming, slot)))
            store(folds, level + row, folded)
        if edge > edges[0]:
            rows //= first - slot_start[edge - 1]
            level -= rows
