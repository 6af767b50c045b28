"""The part of each table that could as well stand in a unary.

Moving a vector from a unary into a table changes no probability. It does change what flat messages
mean, and so which fixed point BP reaches from them. Messages that equal the tables' *main effects*
mean the same however the model is written.
"""

import numpy as np

from pgmgnn.model.arrays import Floats, Ints, ranges, starts
from pgmgnn.model.cells import cells_of, entries_of, slab_add, slab_of, slab_sum
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.compiled import kernel

_PENALTY = 1e3  # nats below its table's peak, from which an entry stands for a zero
_PASSES = 8  # of backfitting, for a table with zeros; a full one needs only the first


def main_effects(factors: Factors) -> Floats:
    """For each slot, its state's least-squares effect on the table, where that is not zero."""
    tables = factors.one_per_table()[0]
    is_counted = tables.log_table > tables.table_maxima().repeat(tables.table_sizes) - _PENALTY
    slot_start = starts(tables.cardinalities[tables.edge_variable])
    effects = np.zeros(slot_start[-1])
    residuals = np.where(is_counted, tables.log_table, 0.0)
    _backfit(
        tables, tables.edge_strides(), slot_start, is_counted.astype(float), residuals, effects
    )
    if not factors.is_shared:
        return effects
    of_tables = slot_start[tables.edge_start]
    sizes = np.diff(of_tables)[factors.table_of]
    return effects[ranges(of_tables[factors.table_of], sizes)] * factors.scale.repeat(sizes)


@kernel
def _backfit(
    tables: Factors,
    strides: Ints,
    slot_start: Ints,
    weights: Floats,
    residuals: Floats,
    effects: Floats,
) -> None:
    """Move each slab's mean from `residuals` to `effects`, for each variable in turn."""
    for table in range(len(tables.edge_start) - 1):
        entries = entries_of(tables, table)
        for _ in range(1 if weights[entries.start : entries.stop].all() else _PASSES):
            for edge in range(tables.edge_start[table], tables.edge_start[table + 1]):
                size = slot_start[edge + 1] - slot_start[edge]
                for value in range(size):
                    slab = slab_of(entries, strides[edge], size, value)
                    mean = slab_sum(residuals, slab, 0.0) / max(slab_sum(weights, slab, 0.0), 1.0)
                    effects[slot_start[edge] + value] += mean
                    slab_add(residuals, slab, -mean)
                for entry in entries:
                    residuals[entry] *= weights[entry]


def canonical(factors: Factors) -> Factors:
    """The same model, with each table's main effects moved into the unaries. It shares no table."""
    effects = main_effects(factors)
    arities, edges, values = cells_of(factors, np.arange(len(factors.log_table)))
    slots = starts(factors.cardinalities[factors.edge_variable])[edges] + values
    return factors._replace(
        unary=factors.unary + np.bincount(factors.slot_states(), effects, len(factors.unary)),
        log_table=factors.log_table - np.add.reduceat(effects[slots], starts(arities)[:-1]),
    )


def peaked(slot_start: Ints, messages: Floats) -> Floats:
    """The same log messages, each with its highest value at 0."""
    return messages - np.maximum.reduceat(messages, slot_start[:-1]).repeat(np.diff(slot_start))


def opposite(slot_start: Ints, messages: Floats, effects: Floats, strongest: float) -> Floats:
    """Messages that favour each state as much as these disfavour it, up to `strongest` nats."""
    against = -peaked(slot_start, messages - effects)
    return peaked(slot_start, effects + np.minimum(against, strongest))
