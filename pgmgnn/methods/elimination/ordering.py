"""Choosing which variables to eliminate, and in what order, on the graph of their neighbours."""

import heapq
from typing import NamedTuple

import numpy as np

from pgmgnn.model.arrays import Flags, Floats, Ints
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.compiled import kernel

# Two neighbours of many states each make a table that costs more than passing messages would.
_MAX_SERIES_WORK = 2**22
# No table over this many variables fits in any memory.
_MAX_DEGREE = 48


class Graph(NamedTuple):
    """Neighbours as linked lists. Eliminated variables drop out lazily, so that hubs stay cheap."""

    degree: Ints  # -1 once eliminated
    head: Ints
    next_link: list[int]
    link_target: list[int]
    pairs: dict[int, bool]  # a set, which numba cannot keep in a tuple


@kernel
def pair_key(graph: Graph, a: int, b: int) -> int:
    return min(a, b) * len(graph.degree) + max(a, b)


@kernel
def join(graph: Graph, a: int, b: int) -> bool:
    """Make a and b neighbours, and say whether that is new."""
    if pair_key(graph, a, b) in graph.pairs:
        return False
    graph.pairs[pair_key(graph, a, b)] = True
    for source, target in ((a, b), (b, a)):
        graph.next_link.append(graph.head[source])
        graph.link_target.append(target)
        graph.head[source] = len(graph.link_target) - 1
        graph.degree[source] += 1
    return True


@kernel
def build_graph(factors: Factors) -> Graph:
    size = len(factors.state_start) - 1
    # Link 0 ends every list.
    graph = Graph(np.zeros(size, np.int64), np.zeros(size, np.int64), [0], [0], {-1: True})
    for factor in range(len(factors.edge_start) - 1):
        for a in range(factors.edge_start[factor], factors.edge_start[factor + 1]):
            for b in range(factors.edge_start[factor], a):
                join(graph, factors.edge_variable[a], factors.edge_variable[b])
    return graph


@kernel
def neighbours_of(graph: Graph, variable: int) -> Ints:
    found = np.empty(graph.degree[variable], np.int64)
    link = graph.head[variable]
    previous = 0
    for index in range(len(found)):
        while graph.degree[graph.link_target[link]] < 0:
            link = graph.next_link[link]
        if previous:
            graph.next_link[previous] = link
        else:
            graph.head[variable] = link
        found[index] = graph.link_target[link]
        link, previous = graph.next_link[link], link
    return found


@kernel
def detach(graph: Graph, variable: int, neighbours: Ints) -> None:
    graph.degree[variable] = -1
    for neighbour in neighbours:
        graph.degree[neighbour] -= 1


@kernel
def _table_size(cardinalities: Ints, variables: Ints) -> float:
    size = 1.0
    for variable in variables:
        size *= cardinalities[variable]
    return size


@kernel
def fringe_order(factors: Factors, factor_start: Ints, variable_factors: Ints) -> Ints:
    """Leaves, and variables with two neighbours, for as long as there are any.

    A leaf is a variable whose neighbours all lie in one of its factors, so a tree of factors of
    any arity goes entirely.
    """
    graph = build_graph(factors)
    cardinalities = factors.state_start[1:] - factors.state_start[:-1]
    live_arity = factors.edge_start[1:] - factors.edge_start[:-1]
    max_arity = live_arity.max() if len(live_arity) else 0
    order = [0][:0]
    # Leaves go first: they add no table, and a tree then needs nothing else.
    leaves = list(range(len(cardinalities)))
    others = [0][:0]
    while leaves or others:
        as_leaf = len(leaves) > 0
        variable = leaves.pop() if as_leaf else others.pop()
        degree = graph.degree[variable]
        if degree < 0 or degree > max(2, max_arity - 1):
            continue
        own = variable_factors[factor_start[variable] : factor_start[variable + 1]]
        neighbours = neighbours_of(graph, variable)
        is_leaf = degree < 2
        for factor in own:
            is_leaf |= live_arity[factor] == degree + 1
        if not is_leaf:
            work = cardinalities[variable] * _table_size(cardinalities, neighbours)
            if degree > 2 or work > _MAX_SERIES_WORK:
                continue
            if as_leaf:
                others.append(variable)
                continue
            join(graph, neighbours[0], neighbours[1])
        order.append(variable)
        detach(graph, variable, neighbours)
        for factor in own:
            live_arity[factor] -= 1
        for neighbour in neighbours:
            leaves.append(neighbour)
    return np.array(order, np.int64)


@kernel
def _fill(graph: Graph, variable: int, weights: Floats) -> float:
    """The weight of the links that eliminating this variable would add."""
    if graph.degree[variable] > _MAX_DEGREE:
        return np.inf
    neighbours = neighbours_of(graph, variable)
    total = 0.0
    for index, a in enumerate(neighbours):
        for b in neighbours[:index]:
            if pair_key(graph, a, b) not in graph.pairs:
                total += weights[a] * weights[b]
    return total


class Preference(NamedTuple):
    """The variable with the least `fill * fill_scale + rank` goes next."""

    rank: Floats
    fill_scale: Floats  # ones for min-fill, and zeros to follow the ranks


class Cost(NamedTuple):
    cliques: float  # entries worked through
    stored: float  # entries of the tables that are made


@kernel
def greedy_order(
    factors: Factors, kept: Flags, preference: Preference, most: Cost, stop: Flags
) -> tuple[Ints, Cost]:
    """An order for all but the `kept` variables, and its cost.

    It stops short once the cost passes `most`, or another thread sets `stop[0]`. The cost is then
    a lower bound.
    """
    graph = build_graph(factors)
    cardinalities = factors.state_start[1:] - factors.state_start[:-1]
    weights = cardinalities.astype(np.float64)
    rank, fill_scale = preference
    uses_fill = fill_scale.any()
    fill = np.zeros(len(kept))
    for v in range(len(kept)):
        if uses_fill and not stop[0]:
            fill[v] = _fill(graph, v, weights)
    heap = [(fill[v] * fill_scale[v] + rank[v], v) for v in range(len(kept))]
    heapq.heapify(heap)
    order = [0][:0]
    cliques = 0.0
    stored = 0.0
    while heap and not stop[0]:
        priority, variable = heapq.heappop(heap)
        stale = priority != fill[variable] * fill_scale[variable] + rank[variable]
        if stale or graph.degree[variable] < 0 or kept[variable]:
            continue
        neighbours = neighbours_of(graph, variable)
        table = _table_size(cardinalities, neighbours)
        cliques = cliques + cardinalities[variable] * table
        stored = stored + table
        if cliques > most.cliques or stored > most.stored:
            break
        order.append(variable)
        detach(graph, variable, neighbours)
        touched = set(neighbours)
        for index, a in enumerate(neighbours):
            for b in neighbours[:index]:
                if join(graph, a, b) and uses_fill:
                    few, many = (a, b) if graph.degree[a] < graph.degree[b] else (b, a)
                    for common in neighbours_of(graph, few):
                        if pair_key(graph, common, many) in graph.pairs:
                            fill[common] -= weights[a] * weights[b]
                            touched.add(common)
        if uses_fill:
            for neighbour in neighbours:
                fill[neighbour] = _fill(graph, neighbour, weights)
            for other in touched:
                heapq.heappush(heap, (fill[other] * fill_scale[other] + rank[other], other))
    return np.array(order, np.int64), Cost(cliques, stored)


@kernel
def has_dense_minor(factors: Factors, width: int, stop: Flags) -> bool:
    """Whether merging neighbours can leave every variable with `width` of them.

    If so, every order makes a table over that many variables. The variable with the fewest merges
    into the neighbour with the fewest (the minor-min-width bound of Gogate and Dechter).
    """
    graph = build_graph(factors)
    heap = [(float(graph.degree[v]), v) for v in range(len(graph.degree))]
    heapq.heapify(heap)
    while heap and not stop[0]:
        degree, variable = heapq.heappop(heap)
        if degree != graph.degree[variable]:
            continue
        if degree >= width:
            return True
        neighbours = neighbours_of(graph, variable)
        detach(graph, variable, neighbours)
        host = -1
        for neighbour in neighbours:
            if host < 0 or graph.degree[neighbour] < graph.degree[host]:
                host = neighbour
        for neighbour in neighbours:
            if neighbour != host:
                join(graph, host, neighbour)
        for neighbour in neighbours:
            heapq.heappush(heap, (float(graph.degree[neighbour]), neighbour))
    return False


@kernel
def narrow_order(factors: Factors, noise: Floats, max_clique: float) -> Ints:
    """An order for most of the variables with no clique over `max_clique`, once the rest are fixed.

    The variable with the fewest neighbours goes next. While its clique is too large, the neighbour
    with the most `noise` is fixed, so that other noise gives another block.
    """
    graph = build_graph(factors)
    cardinalities = factors.state_start[1:] - factors.state_start[:-1]
    heap = [(graph.degree[v] + noise[v], v) for v in range(len(noise))]
    heapq.heapify(heap)
    order = [0][:0]
    while heap:
        priority, variable = heapq.heappop(heap)
        if priority != graph.degree[variable] + noise[variable]:
            continue
        neighbours = neighbours_of(graph, variable)
        clique = cardinalities[variable] * _table_size(cardinalities, neighbours)
        if clique > max_clique and len(neighbours):
            heapq.heappush(heap, (priority, variable))
            variable = neighbours[np.argmax(noise[neighbours])]
            neighbours = neighbours_of(graph, variable)
        else:
            order.append(variable)
            for index, a in enumerate(neighbours):
                for b in neighbours[:index]:
                    join(graph, a, b)
        detach(graph, variable, neighbours)
        for neighbour in neighbours:
            heapq.heappush(heap, (graph.degree[neighbour] + noise[neighbour], neighbour))
    return np.array(order, np.int64)
