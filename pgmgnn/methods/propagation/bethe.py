"""Beliefs from messages, and the Bethe estimate of log Z."""

from functools import partial
from typing import NamedTuple

import numpy as np

from pgmgnn.methods.propagation.contraction import LOG_SUM, SUM_PRODUCT, UNDERFLOW, contract
from pgmgnn.methods.propagation.wiring import (
    Wiring,
    factor_logits,
    fill_table,
    have_one_table,
    softmax,
    total_messages,
)
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.cells import entries_of, slab_add, slab_of, slab_sum
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.elementary import exp_of_negative, log_of_positive
from pgmgnn.runtime.threads import slices

# Zeros can leave no such beliefs, and then the rounds end near them.
_MAX_ROUNDS = 200
_TOLERANCE = 1e-8
_FLOOR = 1e-9  # so that an entry which no chain has visited can still take weight


class Readout(NamedTuple):
    """Where one run of message passing ended."""

    messages: Floats
    beliefs: Beliefs
    log_z: Floats  # (variables,) each one's part of log Z, less the model's constant


def read_out(
    wiring: Wiring,
    messages: Floats,
    corrected: bool = True,
    with_factors: bool = True,
) -> Readout:
    """The beliefs, and these terms, each given to its variable or shared within its factor.

        sum_f (E[table_f] + rho_f H_f) + sum_v (E[unary_v] + (1 - sum_f rho_f) H_v)
            + sum_fv rho_f (belief_f(x_v) - belief_v(x_v)) . cavity_fv

    The last sum, added if `corrected`, is zero at a fixed point. Near one, it cancels the error of
    the first order, which would otherwise let a run that has not settled outbid those that have.
    Far from one, it has no bound.
    """
    factors = wiring.factors
    totals = total_messages(wiring, messages)
    states = softmax(factors.state_start, totals)
    first = factors.state_start[:-1]
    entropy = -np.add.reduceat(states * np.log(np.maximum(states, np.finfo(float).tiny)), first)
    log_z = entropy + np.add.reduceat(states * factors.unary, first)
    terms = partial(_add_factor_terms, wiring, messages, totals, states, entropy, log_z)
    entries = np.zeros(len(factors.log_table) if with_factors and factors.is_shared else 0)
    for own in slices(factors.num_factors, factors.num_entries):
        terms(corrected, *own)
        if len(entries):
            _add_shared_beliefs(wiring, messages, totals, entries, *own)
    if with_factors and not factors.is_shared:
        entries = softmax(factors.entry_start, factor_logits(wiring, messages, totals))
    return Readout(messages, Beliefs(states, entries), log_z)


@kernel
def _add_factor_terms(
    wiring: Wiring,
    messages: Floats,
    totals: Floats,
    beliefs: Floats,
    entropy: Floats,
    log_z: Floats,
    corrected: bool,
    first: int,
    last: int,
) -> None:
    """E[table] + rho H is the peak, plus rho times the factor's own log Z less E[cavities]."""
    factors = wiring.factors
    slot_start = wiring.slot_start
    size = wiring.scratch_size
    weights = wiring.weights
    scaled = wiring.scaled
    is_shared = len(wiring.cap) > 0
    if is_shared:
        weights = np.empty(size)
        scaled = np.empty(size)
    cavity = np.empty(size)
    weight = np.empty(size)
    outgoing = np.empty(size)
    scratch = np.empty(size)
    for factor in range(first, last):
        if is_shared and (factor == first or not have_one_table(wiring, factor, factor - 1)):
            fill_table(wiring, factor, scaled, weights)
        edges = factors.edge_start[factor], factors.edge_start[factor + 1]
        base = slot_start[edges[0]]
        entry = 0 if is_shared else factors.entry_start[factor]
        num_slots = slot_start[edges[1]] - base
        rho = wiring.rho[factor]
        states = wiring.slot_state[base : base + num_slots]
        for edge in range(edges[0], edges[1]):
            own = range(slot_start[edge] - base, slot_start[edge + 1] - base)
            peak = -np.inf
            for local in own:
                cavity[local] = totals[states[local]] - messages[base + local]
                peak = max(peak, cavity[local])
            for local in own:
                cavity[local] -= peak
        for local in range(num_slots):
            weight[local] = exp_of_negative(cavity[local])
        contract(SUM_PRODUCT, weights, entry, slot_start, edges, weight, outgoing, scratch)

        # `weight` becomes the factor's belief in each state.
        leading = range(slot_start[edges[0] + 1] - base)
        own_z = 0.0
        for local in leading:
            own_z += weight[local] * outgoing[local]
        if own_z > UNDERFLOW:
            own_log_z = log_of_positive(own_z)
            for local in range(num_slots):
                weight[local] *= outgoing[local] / own_z
        else:
            contract(LOG_SUM, scaled, entry, slot_start, edges, cavity, outgoing, scratch)
            own_log_z = -np.inf
            for local in leading:
                own_log_z = np.logaddexp(own_log_z, cavity[local] + outgoing[local])
            for local in range(num_slots):
                weight[local] = exp_of_negative(
                    min(cavity[local] + outgoing[local] - own_log_z, 0.0)
                )

        for local in range(num_slots):
            own_log_z -= weight[local] * cavity[local]
        share = (wiring.peaks[factor] + rho * own_log_z) / (edges[1] - edges[0])
        for edge in range(edges[0], edges[1]):
            variable = factors.edge_variable[edge]
            term = share - rho * entropy[variable]
            for local in range(slot_start[edge] - base, slot_start[edge + 1] - base):
                gap = weight[local] - beliefs[states[local]]
                term += corrected * rho * gap * cavity[local]
            log_z[variable] += term


@kernel
def _add_shared_beliefs(
    wiring: Wiring, messages: Floats, totals: Floats, beliefs: Floats, first: int, last: int
) -> None:
    factors = wiring.factors
    logits = np.empty(wiring.scratch_size)
    scratch = np.empty(wiring.scratch_size)
    for factor in range(first, last):
        fill_table(wiring, factor, logits, scratch)
        entries = entries_of(factors, factor)
        for edge in range(factors.edge_start[factor], factors.edge_start[factor + 1]):
            slot = wiring.slot_start[edge]
            size = wiring.slot_start[edge + 1] - wiring.slot_start[edge]
            for value in range(size):
                cavity = totals[wiring.slot_state[slot + value]] - messages[slot + value]
                slab_add(
                    logits,
                    slab_of(range(len(entries)), wiring.edge_stride[edge], size, value),
                    cavity,
                )
        own = softmax(np.array([0, len(entries)]), logits[: len(entries)])
        for entry in range(len(own)):
            beliefs[entries.start + entry] += own[entry]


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
