"""Choosing blocks: variables that can be eliminated in small tables once the rest are pinned.

The variable with the smallest clique goes next. While that clique is too large, one of its members
is pinned: a busy one, that earlier blocks have often freed.
"""

import heapq
from typing import NamedTuple

import numpy as np

from pgmgnn.model.arrays import Flags, Floats, Ints
from pgmgnn.runtime.compiled import kernel
from pgmgnn.sampling.target import Target

_ROUNDING = 1e-6
_TIE_BREAK = 1e-3
# A hub's clique is not counted again at each change, which would take quadratic time.
_HUB = 30.0


class _Graph(NamedTuple):
    """Neighbours are those that share a factor, or the table that an elimination left behind."""

    undecided: Flags  # (variables,)
    newest_link: Ints  # (variables,) of a linked list of the tables that hold it; 0 ends it
    links: list[tuple[int, int]]  # a table, and the link before
    table_start: list[int]
    members: list[int]
    is_absorbed: list[bool]  # (tables,)
    in_clique: Flags  # (variables,) scratch
    clique: Ints  # (variables,) scratch


@kernel
def choose_block(
    target: Target, candidates: Ints, pin_first: Floats, max_clique: float
) -> tuple[Ints, float]:
    """Some of the candidates, in an order of elimination with no clique over `max_clique` entries.

    Also returns the entries of all their cliques. `pin_first` ranks the variables to pin.
    """
    size = len(target.log_states)
    log_states = target.log_states
    graph = _Graph(
        np.zeros(size, np.bool_),
        np.zeros(size, np.int64),
        [(0, 0)],
        [0],
        [0][:0],
        [False][:0],
        np.zeros(size, np.bool_),
        np.empty(size, np.int64),
    )
    log_clique = np.empty(size)
    limit = np.log(max_clique) + _ROUNDING
    for variable in candidates:
        graph.undecided[variable] = True
    heap = [(0.0, 0)][:0]
    for variable in candidates:
        log_clique[variable] = _find_clique(target, graph, variable)[1]
        heapq.heappush(heap, (log_clique[variable] - _TIE_BREAK * pin_first[variable], variable))

    order = [0][:0]
    neighbours = np.empty(size, np.int64)
    cells = 0.0
    while heap:
        priority, variable = heapq.heappop(heap)
        if not graph.undecided[variable]:
            continue
        if priority != log_clique[variable] - _TIE_BREAK * pin_first[variable]:
            continue
        count, log_size = _find_clique(target, graph, variable)
        if log_size > log_clique[variable] + _ROUNDING:
            log_clique[variable] = log_size
            heapq.heappush(heap, (log_size - _TIE_BREAK * pin_first[variable], variable))
            continue

        fits = log_size <= limit or count == 1
        leaving = variable
        if fits:
            order.append(variable)
            cells += np.exp(log_size)
            _eliminate(graph, count)
        else:
            leaving = _to_pin(graph.clique[:count], pin_first, log_clique)
            count = _find_clique(target, graph, leaving)[0]
        graph.undecided[leaving] = False
        for at in range(1, count):
            neighbours[at] = graph.clique[at]
        for other in neighbours[1:count]:
            log_clique[other] -= log_states[leaving]
            if fits and log_clique[other] < _HUB:
                log_clique[other] = _find_clique(target, graph, other)[1]
            heapq.heappush(heap, (log_clique[other] - _TIE_BREAK * pin_first[other], other))
    return np.array(order), cells


@kernel
def _to_pin(clique: Ints, pin_first: Floats, log_clique: Floats) -> int:
    chosen = clique[0]
    highest = -np.inf
    for member in clique:
        rank = pin_first[member] + min(log_clique[member], _HUB)
        if rank > highest:
            chosen = member
            highest = rank
    return chosen


@kernel
def _find_clique(target: Target, graph: _Graph, variable: int) -> tuple[int, float]:
    """List the variable and then its neighbours in `graph.clique`; give the count and log size."""
    clique = graph.clique
    in_clique = graph.in_clique
    undecided = graph.undecided
    clique[0] = variable
    in_clique[variable] = True
    count = 1
    for at in range(target.neighbour_start[variable], target.neighbour_start[variable + 1]):
        other = target.neighbours[at]
        if undecided[other] and not in_clique[other]:
            clique[count] = other
            in_clique[other] = True
            count = count + 1
    link = graph.newest_link[variable]
    while link:
        table, link = graph.links[link]
        if not graph.is_absorbed[table]:
            for at in range(graph.table_start[table], graph.table_start[table + 1]):
                other = graph.members[at]
                if undecided[other] and not in_clique[other]:
                    clique[count] = other
                    in_clique[other] = True
                    count = count + 1
    log_size = 0.0
    for at in range(count):
        in_clique[clique[at]] = False
        log_size += target.log_states[clique[at]]
    return count, log_size


@kernel
def _eliminate(graph: _Graph, count: int) -> None:
    """Replace the tables of the clique's first variable by one over the others."""
    link = graph.newest_link[graph.clique[0]]
    while link:
        table, link = graph.links[link]
        graph.is_absorbed[table] = True
    if count > 2:
        for member in graph.clique[1:count]:
            graph.links.append((len(graph.is_absorbed), graph.newest_link[member]))
            graph.newest_link[member] = len(graph.links) - 1
            graph.members.append(member)
        graph.table_start.append(len(graph.members))
        graph.is_absorbed.append(False)
