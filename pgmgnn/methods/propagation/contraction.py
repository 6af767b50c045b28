"""All of one factor's messages, in time proportional to its table whatever its arity.

First the outer products of the leading cavities are built up. Then the table is folded, last axis
first; each fold meets the product of the axes before it, and gives that axis's message.
"""

import numpy as np

from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.runtime.compiled import inlined

SUM_PRODUCT, LOG_SUM, MAX_SUM = range(3)
# Around a loop of hard constraints a log message can double each sweep; this keeps it finite.
MESSAGE_FLOOR = -1e6
# Below this, a sum of probabilities may have lost terms, and is done again in logs.
UNDERFLOW = 1e-280


@inlined
def _add(semiring: int, a: float, b: float) -> float:
    if semiring == SUM_PRODUCT:
        return a + b
    return max(a, b) if semiring == MAX_SUM else np.logaddexp(a, b)


@inlined
def _multiply(semiring: int, a: float, b: float) -> float:
    return a * b if semiring == SUM_PRODUCT else a + b


@inlined
def contract(
    semiring: int,
    table: Floats,
    first_entry: int,
    slot_start: Ints,
    edges: tuple[int, int],
    cavity: Floats,
    outgoing: Floats,
    scratch: Floats,
) -> None:
    """`edges` bounds the factor's edges. `cavity` and `outgoing` start at its first slot."""
    zero, one = (0.0, 1.0) if semiring == SUM_PRODUCT else (-np.inf, 0.0)
    at = np.uint64  # an unsigned index spares numba its test for a negative one
    first_edge = edges[0]
    last_edge = edges[1] - 1
    scratch[0] = one
    level = 0
    rows = 1
    for edge in range(first_edge, last_edge):
        first = slot_start[edge] - slot_start[first_edge]
        size = slot_start[edge + 1] - slot_start[edge]
        for row in range(rows):
            for state in range(size):
                product = _multiply(semiring, scratch[at(level + row)], cavity[at(first + state)])
                scratch[at(level + rows + row * size + state)] = product
        level = level + rows
        rows = rows * size

    for edge in range(last_edge, first_edge - 1, -1):
        first = slot_start[edge] - slot_start[first_edge]
        size = slot_start[edge + 1] - slot_start[edge]
        for state in range(size):
            outgoing[at(first + state)] = zero
        for row in range(rows):
            before = scratch[at(level + row)]
            folded = zero
            for state in range(size):
                cell = row * size + state
                slot = at(first + state)
                value = (
                    table[at(first_entry + cell)]
                    if edge == last_edge
                    else scratch[at(level + rows + cell)]
                )
                outgoing[slot] = _add(semiring, outgoing[slot], _multiply(semiring, before, value))
                folded = _add(semiring, folded, _multiply(semiring, value, cavity[slot]))
            scratch[at(level + row)] = folded
        if edge > first_edge:
            rows //= slot_start[edge] - slot_start[edge - 1]
            level -= rows
