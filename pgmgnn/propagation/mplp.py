"""Max-product linear programming (Globerson and Jaakkola), for any arity.

Each factor lends part of its table to its variables. Whatever is lent, the sum of the maxima of
all tables and unaries bounds the best score. One update is the best loan for one factor, so the
bound never rises: with c the cavities, and n the factor's arity,

    message_fv(x_v) = max over the others of (table_f + sum_u c_fu) / n - c_fv(x_v)
"""

import numpy as np

from pgmgnn.model.arrays import Floats
from pgmgnn.model.factors import Factors
from pgmgnn.propagation.contraction import MAX_SUM, contract
from pgmgnn.propagation.wiring import Wiring, factor_logits, total_messages
from pgmgnn.runtime.compiled import kernel


def reparametrised(wiring: Wiring, messages: Floats, totals: Floats) -> Factors:
    """The model after the loans, which gives every state the same score."""
    factors = wiring.factors
    # With totals of zero, the cavities are minus the messages: what each table has left.
    left = factor_logits(wiring._replace(scaled=factors.log_table), messages, np.zeros_like(totals))
    return factors._replace(unary=totals, log_table=left)


def largest_messages(wiring: Wiring, messages: Floats) -> Floats:
    """Return the size of each edge's largest loan, which sets how much the loans were rounded."""
    return np.maximum.reduceat(np.abs(messages), wiring.slot_start[:-1])


@kernel
def descend(wiring: Wiring, messages: Floats, sweeps: int) -> Floats:
    """Update `messages` in place, and return their totals."""
    factors = wiring.factors
    slot_start = wiring.slot_start
    states = wiring.slot_state
    totals = total_messages(wiring, messages)
    cavity = np.empty(wiring.scratch_size)
    outgoing = np.empty(wiring.scratch_size)
    scratch = np.empty(wiring.scratch_size)
    for _ in range(sweeps):
        for factor in range(len(factors.edge_start) - 1):
            edges = factors.edge_start[factor], factors.edge_start[factor + 1]
            base = slot_start[edges[0]]
            entry = factors.entry_start[factor]
            for slot in range(base, slot_start[edges[1]]):
                cavity[slot - base] = totals[states[slot]] - messages[slot]
            contract(MAX_SUM, wiring.scaled, entry, slot_start, edges, cavity, outgoing, scratch)
            for slot in range(base, slot_start[edges[1]]):
                share = (outgoing[slot - base] + cavity[slot - base]) / (edges[1] - edges[0])
                totals[states[slot]] = share
                messages[slot] = share - cavity[slot - base]
    return totals
