"""From positions in a model's flat arrays to the values of its variables."""

import numpy as np

from pgmgnn.model.arrays import Flags, Floats, Ints, owners, ranges
from pgmgnn.model.factors import Factors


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
    return first_states(factors, factors.unary == unary_peaks(factors)[owners(factors.state_start)])


def unary_peaks(factors: Factors) -> Floats:
    return np.maximum.reduceat(factors.unary, factors.state_start[:-1])
