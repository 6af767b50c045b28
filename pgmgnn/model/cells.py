"""Reading a model's flat tables, in NumPy and in compiled code.

A *slab* is the part of a table in which one variable has one value.
"""

import numpy as np

from pgmgnn.model.arrays import Flags, Floats, Ints, ranges
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.compiled import inlined, kernel

Slab = tuple[int, int, int, int]  # a range's start, stop and step, and the run from each of those


def cells_of(factors: Factors, entries: Ints) -> tuple[Ints, Ints, Ints]:
    """Each entry's arity; and then, for each *cell* or (entry, edge) pair, its edge and value."""
    owner = factors.entry_factors()[entries]
    arities = factors.arities[owner]
    edges = ranges(factors.edge_start[owner], arities)
    return arities, edges, factors.values_at(entries.repeat(arities), edges)


def first_states(factors: Factors, flags: Flags) -> Ints:
    """Each variable's first value whose state is flagged. Each must have one."""
    states = np.flatnonzero(flags)
    first = factors.state_start[:-1]
    return states[np.searchsorted(states, first)] - first


def best_unaries(factors: Factors) -> Ints:
    """Each variable's first state of highest unary."""
    return _first_peaks(factors.unary, factors.state_start)


def unary_peaks(factors: Factors) -> Floats:
    return factors.unary[factors.state_start[:-1] + best_unaries(factors)]


@kernel
def _first_peaks(values: Floats, start: Ints) -> Ints:
    places = np.zeros(len(start) - 1, np.int64)
    for run in range(len(places)):
        peak = -np.inf
        for place, value in enumerate(values[start[run] : start[run + 1]]):
            places[run] = place if value > peak else places[run]
            peak = max(peak, value)
    return places


@inlined
def scope_of(factors: Factors, factor: int) -> Ints:
    return factors.edge_variable[factors.edge_start[factor] : factors.edge_start[factor + 1]]


@inlined
def entries_of(factors: Factors, factor: int) -> range:
    table = factors.table_of[factor] if len(factors.table_of) else np.int64(factor)
    return range(factors.entry_start[table], factors.entry_start[table + 1])


@inlined
def scale_of(factors: Factors, factor: int) -> float:
    """What the entries of a factor's table are multiplied by."""
    return factors.scale[factor] if len(factors.scale) else 1.0


@kernel
def advance(states: Ints, scope: Ints, state_start: Ints) -> None:
    """Step `states`, one per variable of `scope`, on to the next entry of their table."""
    for axis in range(len(scope) - 1, -1, -1):
        states[axis] += 1
        if states[axis] < state_start[scope[axis] + 1]:
            return
        states[axis] = state_start[scope[axis]]


@inlined
def slab_of(entries: range, stride: int, cardinality: int, value: int) -> Slab:
    """`stride` is the variable's, from `Factors.edge_strides`."""
    return entries.start + value * stride, entries.stop, stride * cardinality, stride


@inlined
def slab_add(values: Floats, slab: Slab, amount: float) -> None:
    for first in range(slab[0], slab[1], slab[2]):
        for entry in range(first, first + slab[3]):
            values[entry] += amount


@inlined
def slab_sum(values: Floats, slab: Slab, total: float) -> float:
    for first in range(slab[0], slab[1], slab[2]):
        for entry in range(first, first + slab[3]):
            total += values[entry]
    return total
