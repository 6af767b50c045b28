"""Generalised arc consistency (AC-3): strike out each state that a table's zeros leave no support.

Struck states go on a trail, so that a search can take them back.
"""

from typing import NamedTuple

import numpy as np

from pgmgnn.model.arrays import Flags, Ints, grouped, owners
from pgmgnn.model.cells import advance, entries_of, scope_of
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.compiled import inlined, kernel
from pgmgnn.runtime.threads import SLICE_WORK, stop_if_cancelled

# Places in `Domains.counts`: factors taken from the queue and put on it, states on the trail, and
# entries visited.
_TAKEN, _PUT, STRUCK, WORK = range(4)
_WORTH_A_LOOK = 256  # entries


class Domains(NamedTuple):
    """The states that are still allowed, and the constraints that wait to be revised."""

    factors: Factors
    watcher_start: Ints  # (variables + 1,)
    watchers: Ints  # each variable's constraints
    allowed: Flags  # (states,)
    supported: Flags  # (states,) scratch
    trail: Ints  # the states that were struck out, in order
    queue: Ints  # (factors,) a ring
    waiting: Flags  # (factors,)
    counts: Ints


def start_domains(factors: Factors, constraints: Flags, waiting: Flags | None = None) -> Domains:
    """Only the `constraints` rule anything out. Those `waiting`, by default all, are queued."""
    waiting = constraints if waiting is None else waiting
    edge_factor = owners(factors.edge_start)
    allowed = np.isfinite(factors.unary)
    edges = constraints[edge_factor].nonzero()[0]
    start, members = grouped(factors.edge_variable[edges], factors.num_variables)
    return Domains(
        factors,
        start,
        edge_factor[edges[members]],
        allowed,
        supported=np.zeros(len(allowed), bool),
        trail=np.empty(len(allowed), np.int64),
        queue=(~waiting).argsort(kind="stable"),
        waiting=waiting.copy(),
        counts=np.array([0, waiting.sum(), 0, 0]),
    )


def supported_states(factors: Factors) -> Flags:
    """The largest arc-consistent set of states. It is empty if some constraint cannot be met."""
    if not (has_zero := factors.has_zero()).any():
        return np.isfinite(factors.unary)
    waiting = has_zero & ~_surely_consistent(factors) if factors.is_shared else has_zero
    domains = start_domains(factors, has_zero, waiting)
    while domains.waiting.any():
        stop_if_cancelled()
        if not propagate(domains, domains.counts[WORK] + SLICE_WORK):
            domains.allowed[:] = False
    return domains.allowed


def _surely_consistent(factors: Factors) -> Flags:
    """Factors whose shared table supports every state, and whose variables have lost none."""
    tables = factors.one_per_table()[0]
    supports_all = np.zeros(tables.num_factors, bool)
    for table in np.flatnonzero(tables.has_zero() & (tables.table_sizes > _WORTH_A_LOOK)).tolist():
        listed = np.isfinite(tables.table(table))
        others = (tuple(np.delete(range(listed.ndim), axis)) for axis in range(listed.ndim))
        supports_all[table] = all(listed.any(axis=axes).all() for axes in others)
    has_lost = np.logical_or.reduceat(factors.unary == -np.inf, factors.state_start[:-1])
    losses = np.bincount(
        owners(factors.edge_start), has_lost[factors.edge_variable], factors.num_factors
    )
    return supports_all[factors.table_of] & (losses == 0)


@inlined
def is_consistent(domains: Domains) -> bool:
    return domains.counts[_TAKEN] == domains.counts[_PUT]


@inlined
def all_allowed(allowed: Flags, states: Ints) -> bool:
    result = True
    for state in states:
        result &= allowed[state]
    return result


@kernel
def strike(domains: Domains, variable: int, state: int) -> None:
    counts = domains.counts
    domains.allowed[state] = False
    domains.trail[counts[STRUCK]] = state
    counts[STRUCK] += 1
    for index in range(domains.watcher_start[variable], domains.watcher_start[variable + 1]):
        factor = domains.watchers[index]
        if not domains.waiting[factor]:
            domains.waiting[factor] = True
            domains.queue[counts[_PUT] % len(domains.queue)] = factor
            counts[_PUT] += 1


@inlined
def restore(domains: Domains, length: int) -> None:
    """Allow again all but the first `length` states of the trail."""
    for state in domains.trail[length : domains.counts[STRUCK]]:
        domains.allowed[state] = True
    domains.counts[STRUCK] = length


@kernel
def propagate(domains: Domains, work_limit: int) -> bool:
    """Revise constraints until none waits or the work passes its limit.

    At a dead end this empties the queue, and returns False.
    """
    factors = domains.factors
    counts = domains.counts
    state_start = domains.factors.state_start
    alive = True
    while not is_consistent(domains) and (counts[WORK] < work_limit or not alive):
        factor = domains.queue[counts[_TAKEN] % len(domains.queue)]
        counts[_TAKEN] += 1
        if alive:
            scope = scope_of(factors, factor)
            alive = False
            states = state_start[scope]
            for entry in entries_of(factors, factor):
                if factors.log_table[entry] > -np.inf and all_allowed(domains.allowed, states):
                    alive = True
                    for state in states:
                        domains.supported[state] = True
                advance(states, scope, state_start)
            counts[WORK] += len(entries_of(factors, factor))
            for variable in scope:
                for state in range(state_start[variable], state_start[variable + 1]):
                    if alive and domains.allowed[state] and not domains.supported[state]:
                        strike(domains, variable, state)
                    domains.supported[state] = False
        domains.waiting[factor] = False
    return alive
