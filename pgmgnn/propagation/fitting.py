"""Iterative proportional fitting: the nearest beliefs of factors that have given marginals."""

import numpy as np

from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.entries import entries_of, slab_of, slab_sum
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.threads import slices

# Zeros can leave no such beliefs, and then the rounds end near them.
_MAX_ROUNDS = 200
_TOLERANCE = 1e-8
_FLOOR = 1e-9  # so that an entry which no chain has visited can still take weight


def fitted(factors: Factors, beliefs: Beliefs) -> Floats:
    """`beliefs.entries`, fitted to `beliefs.states`. Sums over a shared table stay as they are."""
    if factors.is_shared:
        return beliefs.entries
    entries = beliefs.entries + _FLOOR * np.isfinite(factors.log_table)
    strides = factors.edge_strides()
    for first, last in slices(factors.num_factors, _MAX_ROUNDS * len(entries)):
        _fit(factors, strides, beliefs.states, entries, first, last)
    return entries


@kernel
def _fit(
    factors: Factors, strides: Ints, states: Floats, entries: Floats, first: int, last: int
) -> None:
    for factor in range(first, last):
        for _ in range(_MAX_ROUNDS):
            mismatch = 0.0
            for edge in range(factors.edge_start[factor], factors.edge_start[factor + 1]):
                variable = factors.edge_variable[edge]
                wanted = states[factors.state_start[variable] : factors.state_start[variable + 1]]
                for value, target in enumerate(wanted):
                    slab = slab_of(entries_of(factors, factor), strides[edge], len(wanted), value)
                    mass = slab_sum(entries, slab, 0.0)
                    mismatch = max(mismatch, abs(mass - target))
                    ratio = target / max(mass, 1e-300)
                    for start in range(slab[0], slab[1], slab[2]):
                        for entry in range(start, start + slab[3]):
                            entries[entry] *= ratio
            if mismatch < _TOLERANCE:
                break
