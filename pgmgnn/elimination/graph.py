"""The graph of neighbours, as it changes while variables are eliminated."""

from typing import NamedTuple

import numpy as np

from pgmgnn.model.arrays import Ints
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.compiled import kernel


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
