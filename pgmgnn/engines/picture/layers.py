"""Placing a Bayesian network in layers, by Sugiyama's method, with every arrow pointing down.

An arrow that spans several layers gets a thin *lane* in each one between, which takes its place in
the layer as a box does. Arrows move sideways only between layers, so none passes through a box.
"""

import itertools
from collections import Counter

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression, linprog

from pgmgnn.engines.picture.layout import GAP, Layout
from pgmgnn.model.arrays import Floats

_MOST_IN_A_LAYER = 9
_BOX_MARGIN = 7.0  # points, at each side
_LANE_WIDTH = 8.0
_PORT_SPACING = 12.0  # between the ends of arrows on one side of a box
_STARTS = 12
_SWEEPS = 8
_MOST_LINKS_FOR_RESTARTS = 400
_CURVE = np.linspace(0, 1, 14)


def in_layers(graph: nx.DiGraph, sizes: Floats) -> Layout:
    """Lay out a directed acyclic graph whose nodes 0, 1, ... are boxes of these sizes."""
    depth = _depths(graph)
    paths = []
    for parent, child in graph.edges:
        lanes = range(len(depth), len(depth) + depth[child] - depth[parent] - 1)
        depth += range(depth[parent] + 1, depth[child])
        paths.append([parent, *lanes, child])
    links = nx.empty_graph(len(depth), nx.DiGraph)
    links.add_edges_from(link for path in paths for link in itertools.pairwise(path))

    layers = _ordered(links, depth)
    widths = np.full(len(depth), _LANE_WIDTH)
    widths[: len(sizes)] = sizes[:, 0] + 2 * _BOX_MARGIN
    x = _across(links, layers, widths)

    heights = np.zeros(len(layers))
    np.maximum.at(heights, depth[: len(sizes)], sizes[:, 1])
    # A gap that long arrows cross is made taller, so that they can be told apart.
    reach = np.zeros(len(layers))
    for upper, lower in links.edges:
        reach[depth[upper]] = max(reach[depth[upper]], abs(x[upper] - x[lower]))
    gaps = GAP + np.minimum(reach / 12, 2 * GAP)
    tops = np.cumsum(heights + gaps) - heights - gaps
    y = (tops + heights / 2)[depth]

    def port(box: int, towards: int, neighbours: list[int]) -> float:
        """Where an arrow meets a box. Arrows stand side by side, in the order of their far ends."""
        rank = sorted(neighbours, key=x.__getitem__).index(towards)
        spacing = min(_PORT_SPACING, sizes[box, 0] / (len(neighbours) + 1))
        return x[box] + spacing * (rank - (len(neighbours) - 1) / 2)

    routes = []
    for path in paths:
        parent = path[0]
        child = path[-1]
        stops = x[path]
        stops[0] = port(parent, path[1], list(links.successors(parent)))
        stops[-1] = port(child, path[-2], list(links.predecessors(child)))
        pieces = [np.array([[stops[0], y[parent] + sizes[parent, 1] / 2]])]
        for layer, (left, reached) in enumerate(itertools.pairwise(stops), depth[parent]):
            pieces.append(_bend(left, tops[layer] + heights[layer], reached, tops[layer + 1] - 7))
        pieces.append(np.array([[stops[-1], y[child] - sizes[child, 1] / 2]]))
        routes.append(np.vstack(pieces))
    return Layout(np.stack([x, y], axis=1)[: len(sizes)], routes)


def _depths(graph: nx.DiGraph) -> list[int]:
    """Give each node the layer that makes the arrows shortest. A full layer spills downwards."""
    wanted = np.zeros(len(graph), int)
    if graph.edges:
        # A row gives an arrow's length. Such a linear program has a solution in whole numbers.
        lengths = nx.incidence_matrix(graph, oriented=True).T
        costs = lengths.sum(axis=0) + 1e-3
        wanted = linprog(costs, -lengths, -np.ones(len(graph.edges))).x.round().astype(int)
    depth = [0] * len(graph)
    filled: Counter[int] = Counter()
    for node in np.argsort(wanted, kind="stable").tolist():
        layer = max([int(wanted[node]), *(depth[parent] + 1 for parent in graph.pred[node])])
        while filled[layer] == _MOST_IN_A_LAYER:
            layer += 1
        filled[layer] += 1
        depth[node] = layer
    return depth


def _ordered(links: nx.DiGraph, depth: list[int]) -> list[list[int]]:
    """Order each layer so that few arrows cross, by sorting on the neighbours' mean place."""
    layers: list[list[int]] = [[] for _ in range(max(depth) + 1)]
    for node, layer in enumerate(depth):
        layers[layer].append(node)
    best = [list(layer) for layer in layers]
    fewest = _crossings(links, best)
    random = np.random.default_rng(0)
    for _ in range(_STARTS if len(links.edges) < _MOST_LINKS_FOR_RESTARTS else 1):
        for sweep in range(_SWEEPS):
            is_downward = sweep % 2 == 0
            neighbours = links.pred if is_downward else links.succ
            for fixed, moved in itertools.pairwise(layers if is_downward else layers[::-1]):
                place = {node: at for at, node in enumerate(fixed)}
                slots = [at for at, node in enumerate(moved) if neighbours[node]]
                means = {
                    node: sum(map(place.__getitem__, neighbours[node])) / len(neighbours[node])
                    for node in (moved[at] for at in slots)
                }
                for at, node in zip(slots, sorted(means, key=means.__getitem__), strict=True):
                    moved[at] = node
            if (crossings := _crossings(links, layers)) < fewest:
                best = [list(layer) for layer in layers]
                fewest = crossings
        for nodes in layers:
            random.shuffle(nodes)
    return best


def _crossings(links: nx.DiGraph, layers: list[list[int]]) -> int:
    place = {node: at for layer in layers for at, node in enumerate(layer)}
    total = 0
    for layer in layers:
        ends = np.array([(place[a], place[b]) for a in layer for b in links.succ[a]]).reshape(-1, 2)
        total += ((ends[:, None, 0] < ends[:, 0]) & (ends[:, None, 1] > ends[:, 1])).sum()
    return int(total)


def _across(links: nx.DiGraph, layers: list[list[int]], widths: Floats) -> Floats:
    """Move each node towards its neighbours, as far as the order and the widths allow."""
    packed = np.zeros(len(widths))
    for layer in layers:
        packed[layer] = np.cumsum(widths[layer]) - (widths[layer] + widths[layer].sum()) / 2
    adjacency = nx.to_scipy_sparse_array(links, range(len(widths)))
    # A weak pull towards the packed place keeps the picture narrow.
    pull = 0.1
    adjacency = adjacency + adjacency.T
    weights = adjacency.sum(axis=1) + pull
    x = packed.copy()
    for layer in [*layers, *layers[::-1]] * _SWEEPS:
        wanted = (adjacency @ x + pull * packed)[layer] / weights[layer]
        # No two nodes overlap exactly if their shifts from the packed places never decrease.
        shifts = isotonic_regression(wanted - packed[layer], weights=weights[layer]).x
        x[layer] = packed[layer] + shifts
    return x


def _bend(from_x: float, from_y: float, to_x: float, to_y: float) -> Floats:
    """Points on a cubic Bezier curve that leaves and arrives heading down."""
    t = _CURVE
    sideways = 3 * t**2 - 2 * t**3
    down = 1.2 * t - 0.6 * t**2 + 0.4 * t**3
    return np.stack([from_x + (to_x - from_x) * sideways, from_y + (to_y - from_y) * down], axis=1)
