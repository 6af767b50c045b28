"""The dual bound, and the states that it rules out.

MPLP's messages rewrite a model so that every table and unary peaks at 0. Its constant then bounds
the best score, and a state falls short of that by the sum of its entries' *slacks*. So an entry
whose slack exceeds the gap to a known state is in no better one.

MPLP is max-product linear programming (Globerson and Jaakkola), here for any arity.
Each factor lends part of its table to its variables. Whatever is lent, the sum of the maxima of
all tables and unaries bounds the best score. One update is the best loan for one factor, so the
bound never rises: with c the cavities, and n the factor's arity,

    message_fv(x_v) = max over the others of (table_f + sum_u c_fu) / n - c_fv(x_v)
"""

from dataclasses import replace

import numpy as np

from pgmgnn.methods.propagation.contraction import MAX_SUM, contract
from pgmgnn.methods.propagation.decoding import decode
from pgmgnn.methods.propagation.wiring import Wiring, factor_logits, total_messages, wire
from pgmgnn.methods.search.bounds import peaks, rounding_error
from pgmgnn.model.arrays import Floats, Ints, owners
from pgmgnn.model.cells import best_unaries, unary_peaks
from pgmgnn.model.factors import Factors
from pgmgnn.model.simplify.submodel import Submodel
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.threads import slices

_WORK_PER_EDGE = 12  # in entries
_FEWEST_SWEEPS = 8
_MOST_SWEEPS = 400
# For each second that is left. Decoding so many edges takes about a fifth of it.
_DECODED_EDGES_PER_SECOND = 2e5


class Dual:
    """A model, rewritten by MPLP to lower its bound.

    Attributes:
        model: It holds every state that is as good as the floor last given to `strike`.
        rounding: How far the rewriting may have moved the score of a good state.
    """

    def __init__(self, factors: Factors) -> None:
        self.model = Submodel.of(factors)
        self.rounding = 0.0
        self._has_zero = factors.has_zero().any()
        self._rewrite(factors)

    @property
    def bound(self) -> float:
        return self.model.factors.constant + self.rounding

    def descend(self, effort: float, budget: Budget) -> None:
        """Run MPLP for about `effort` entries."""
        factors = self.model.factors
        if not factors.num_factors or not budget.has_time():
            return
        wiring = wire(factors, maximise=True)
        messages = np.zeros(wiring.slot_start[-1])
        work = factors.footprint(1, _WORK_PER_EDGE)
        sweeps = int(np.clip(effort / work, _FEWEST_SWEEPS, _MOST_SWEEPS))
        for first, last in slices(sweeps, sweeps * work):
            descend(wiring, messages, last - first)
            if not budget.has_time():
                break
        self.rounding += rounding_error(largest_messages(wiring, messages))
        self._rewrite(reparametrised(wiring, messages, total_messages(wiring, messages)))

    def decoded(self, budget: Budget) -> Ints:
        """Return a state of the whole model that has little slack."""
        factors = self.model.factors
        is_slow = len(factors.edge_variable) > _DECODED_EDGES_PER_SECOND * budget.remaining()
        if not factors.num_factors or (is_slow and not self._has_zero):
            return self.model.expand_values(best_unaries(factors))
        # Zeros that only `strike` put there are not worth a search.
        plain = factors if self._has_zero else factors.softened(0.0)
        return self.model.expand_values(decode(plain, factors.unary, self._logits(), budget))

    def strike(self, floor: float) -> None:
        """Rule out each entry that cannot score `floor`, which some state must exceed."""
        factors = self.model.factors
        if not factors.num_factors:
            return
        logits = self._logits()
        is_out = (logits < floor - self.bound) & (logits > -np.inf)
        if is_out.any():
            struck = factors._replace(log_table=np.where(is_out, -np.inf, factors.log_table))
            self.model = replace(self.model, factors=struck).pruned()
            self._rewrite(self.model.factors)

    def _logits(self) -> Floats:
        """Return each entry plus the unaries of its states."""
        factors = self.model.factors
        wiring = wire(factors, maximise=True)
        return factor_logits(wiring, np.zeros(wiring.slot_start[-1]), factors.unary)

    def _rewrite(self, factors: Factors) -> None:
        self.rounding += rounding_error(peaks(factors))
        self.model = replace(self.model, factors=peaking_at_zero(factors))


def peaking_at_zero(factors: Factors) -> Factors:
    """Return the same model, with the peak of each unary and table moved into the constant."""
    of_unaries = unary_peaks(factors)
    of_tables = factors.table_maxima()
    return factors._replace(
        unary=factors.unary - of_unaries[owners(factors.state_start)],
        log_table=factors.log_table - of_tables[factors.entry_factors()],
        constant=float(factors.constant + of_unaries.sum() + of_tables.sum()),
    )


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
