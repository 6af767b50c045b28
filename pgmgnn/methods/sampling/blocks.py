"""A cycle of blocks that covers the model, and how large those blocks should be.

A block is a set of variables that can be eliminated in small tables once the rest are pinned.
The variable with the smallest clique goes next. While that clique is too large, one of its members
is pinned: a busy one, that earlier blocks have often freed.
"""

import heapq
from typing import NamedTuple

import numpy as np

from pgmgnn.methods.sampling.chains import Target
from pgmgnn.methods.sampling.layout import Blocks, lay_out
from pgmgnn.model.arrays import Flags, Floats, Ints, owners, starts
from pgmgnn.runtime.compiled import kernel

CLIQUE_LIMITS = (16, 64, 256, 1024, 4096)
# A sweep's worth grows as a power of the share that a block frees, and falls as one of the share
# that it pins. Both are fitted to generated models.
_FREED_POWER = 1.5
_PINNED_POWER = 2.4
# Larger blocks are no gain if they leave fewer sweeps than this.
_ENOUGH_SWEEPS = 200
# Past this degree a block frees few variables, and looking at all for each would be quadratic.
_DENSE = 30
_SMOOTHING_STEPS = 4

_ROUNDING = 1e-6
_TIE_BREAK = 1e-3
# A hub's clique is not counted again at each change, which would take quadratic time.
_HUB = 30.0


class Cycle(NamedTuple):
    blocks: Blocks | None  # None if each variable is redrawn alone
    max_clique: int
    seconds: float  # of a sweep

    @property
    def sweeps(self) -> int:
        return 1 if self.blocks is None else len(self.blocks.sweep_start) - 1


def sweep_seconds(target: Target, freed: float, cells: float) -> float:
    """On one core, roughly. It reads no clock, so that it can also measure out fixed work."""
    sizes = len(target.log_states), len(target.unary), len(target.edge_variable)
    return seconds_to_free(freed, cells, *sizes)


def seconds_to_free(freed: float, cells: float, size: int, states: int, edges: int) -> float:
    per_edge = 10 + 12 * states / size  # to read a slice of its factor
    return 1e-9 * (500 + 19 * cells + freed * (60 + per_edge * edges / size) + 50 * edges)


def planning_seconds(target: Target) -> float:
    """For each sweep of a cycle of small blocks, roughly."""
    return seconds_to_plan(len(target.log_states), len(target.edge_variable))


def seconds_to_plan(size: int, edges: int) -> float:
    return 1e-6 * (100 + 1.5 * size + 0.4 * edges)


def choose_limit(target: Target, seconds: float, random: np.random.Generator) -> tuple[int, bool]:
    """The best limit for a run of this length, and whether one such block holds every variable."""
    size = len(target.log_states)
    best = CLIQUE_LIMITS[0]
    best_worth = 0.0
    if seconds < 10 * planning_seconds(target):
        return best, False
    noise = _noise(target, random)
    candidates = np.argsort(noise)[: _most_candidates(target)]
    for limit in CLIQUE_LIMITS:
        order, cells = choose_block(target, candidates, noise, float(limit))
        if len(order) == size:
            return limit, True
        blocks = max(1.0, size / 2 / len(order))
        cost = sweep_seconds(target, blocks * len(order), blocks * cells)
        if best_worth and cost * _ENOUGH_SWEEPS > seconds:
            break
        freed = len(order) / size
        worth = blocks * freed**_FREED_POWER / (1 - freed) ** _PINNED_POWER / cost
        if worth > 1.02 * best_worth:
            best = limit
            best_worth = worth
    return best, False


def cover(target: Target, max_clique: int, sweeps: int, random: np.random.Generator) -> Cycle:
    """At least this many sweeps, and enough that every variable is freed in some block."""
    size = len(target.log_states)
    wanted = _most_candidates(target)
    orders = []
    sweep_start = [0]
    times_freed = np.zeros(size)
    in_sweep = 0
    cells = 0.0
    while len(sweep_start) <= sweeps or not times_freed.all():
        is_extra = len(sweep_start) > sweeps
        pin_first = _noise(target, random) + 0.4 * times_freed - 100 * is_extra * (times_freed == 0)
        candidates = np.argsort(pin_first)[:wanted] if wanted < size else np.arange(size)
        order, own_cells = choose_block(target, candidates, pin_first, float(max_clique))
        orders.append(order)
        times_freed[order] += 1
        in_sweep += len(order)
        cells += own_cells
        wanted = 4 * len(order)
        if in_sweep >= size / 2 or (is_extra and times_freed.all()):
            sweep_start.append(len(orders))
            in_sweep = 0
    block_start = starts([len(order) for order in orders])
    count = len(sweep_start) - 1
    layout = lay_out(target, block_start, np.concatenate(orders))
    seconds = sweep_seconds(target, block_start[-1] / count, cells / count)
    return Cycle(Blocks(np.array(sweep_start), block_start, *layout), max_clique, seconds)


def _most_candidates(target: Target) -> int:
    size = len(target.log_states)
    return min(size, _DENSE * size * size // len(target.neighbours))


def _noise(target: Target, random: np.random.Generator) -> Floats:
    """Neighbours get like values, which gathers the pins and leaves whole regions free to flip."""
    size = len(target.log_states)
    start = target.neighbour_start
    smooth = random.normal(size=size)
    if len(target.neighbours) > min(_DENSE, size / 2) * size:
        return smooth / 3
    for _ in range(_SMOOTHING_STEPS):
        smooth = np.bincount(owners(start), smooth[target.neighbours], size) / np.diff(start).clip(
            min=1
        )
    return smooth / (2 * smooth.std() + 1e-9) + 0.3 * random.random(size)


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
