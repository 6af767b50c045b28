"""Placing the boxes of an undirected or a dynamic model, and leading its links round them.

Lengths are in points, and y grows downwards.
"""

from collections.abc import Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from pgmgnn.model.arrays import Floats

GAP = 30.0  # between neighbouring boxes
_CLEARANCE = 5.0  # between a link and a box that it passes
_PUSHES = 200
_LONGEST_ROW = 7  # boxes
_MOST_BLOCKED = 0.25  # the share of links that may have a box in their straight way
_CURVE_POINTS = 60
# How far a link's control point may stand off the straight line, the least first.
_BENDS = [0.0, *(side * bend for bend in range(30, 330, 30) for side in (1, -1))]


class Layout(NamedTuple):
    centres: Floats  # (nodes, 2)
    routes: list[Floats]  # For each of the graph's edges in turn, points from one box to the other.


def by_distance(graph: nx.Graph, sizes: Floats) -> Layout:
    """Stand the boxes as far apart as their nodes are in the graph, as Kamada and Kawai do.

    A dense graph or a star would then hide many of its links behind boxes, so it becomes a ring.
    """
    cell = np.median(sizes[sizes[:, 0] > GAP], axis=0) + GAP
    points = _folded(_upright(_embedded(graph), graph))
    centres = _apart(points * cell, sizes)
    if _blocked(graph, centres, sizes) > _MOST_BLOCKED * len(graph.edges):
        hub = max(graph, key=graph.degree)
        rings = [_apart(_ring(points, middle) * cell, sizes) for middle in ([], [hub])]
        centres = min([centres, *rings], key=lambda one: _blocked(graph, one, sizes))
    return _routed(graph, centres, sizes)


def by_time(graph: nx.DiGraph, sizes: Floats, names: Sequence[tuple[object, int]]) -> Layout:
    """Give each step a column and each name a row, with causes above their effects in a step."""
    within_steps = nx.DiGraph()
    within_steps.add_nodes_from(name for name, _ in names)
    within_steps.add_edges_from(
        (names[a][0], names[b][0]) for a, b in graph.edges if names[a][1] == names[b][1]
    )
    # The first step may have other arrows than the rest, so together they may hold a cycle.
    is_acyclic = nx.is_directed_acyclic_graph(within_steps)
    rows = list(nx.topological_sort(within_steps) if is_acyclic else within_steps)
    steps = sorted({step for _, step in names})
    cells = np.array([(steps.index(step), rows.index(name)) for name, step in names])
    return _routed(graph, cells * (sizes.max(axis=0) + 1.3 * GAP), sizes)


def _embedded(graph: nx.Graph) -> Floats:
    """Find points at which a typical link has the length 1."""
    count = len(graph)
    if count < 3:
        return np.eye(2)[:count] * [1, 0]
    hops = nx.floyd_warshall_numpy(graph, range(count))
    is_joined = np.isfinite(hops)
    hops[~is_joined] = hops[is_joined].max() / 2 + 1
    # Classical scaling gives a start that is not twisted. The noise parts equal nodes.
    centring = np.eye(count) - 1 / count
    values, vectors = np.linalg.eigh(-centring @ hops**2 @ centring / 2)
    start = vectors[:, -2:] * np.sqrt(values[-2:].clip(0))
    start += np.random.default_rng(0).normal(0, 0.05, start.shape)
    distances = {node: dict(enumerate(row)) for node, row in enumerate(hops)}
    found = nx.kamada_kawai_layout(graph, distances, dict(enumerate(start)))
    points = np.array([found[node] for node in range(count)])
    ends = np.array(graph.edges) if graph.edges else np.array([[0, 1]])
    return points / np.median(np.linalg.norm(points[ends[:, 0]] - points[ends[:, 1]], axis=1))


def _upright(points: Floats, graph: nx.Graph) -> Floats:
    """Turn the points so that links run along the axes, and the first node is at the top left."""
    plane = (points - points.mean(axis=0)) @ [1, 1j]
    # The fourth power makes the four directions of the axes one.
    turn = np.angle(sum((plane[a] - plane[b]) ** 4 for a, b in graph.edges)) / 4
    plane = plane * np.exp(-1j * turn)
    points = np.stack([plane.real, plane.imag], axis=1)
    points *= np.where(points[0] > 0, -1, 1)
    width, height = np.ptp(points, axis=0)
    if np.isclose(width, height, rtol=0.05) and len(points) > 1:
        across, down = np.abs(points[1] - points[0])
        return points[:, ::-1] if down > across else points
    return points[:, ::-1] if height > width else points


def _folded(points: Floats) -> Floats:
    """Wind points that lie on one line into rows, as a snake. Any others stay where they are."""
    width, height = np.ptp(points, axis=0)
    if width < _LONGEST_ROW or height > width / 50:
        return points
    rows, columns = np.divmod(points[:, 0].argsort().argsort(), _LONGEST_ROW)
    return np.stack([np.where(rows % 2, _LONGEST_ROW - 1 - columns, columns), rows], axis=1) * 1.0


def _ring(points: Floats, middle: list[int]) -> Floats:
    """Stand the points on a circle, in the order of their angles, but for the one in the middle."""
    order = np.argsort(np.arctan2(points[:, 1], points[:, 0]))
    order = order[~np.isin(order, middle)]
    angles = np.linspace(0, 2 * np.pi, len(order), endpoint=False)
    ring = np.zeros_like(points)
    ring[order] = np.stack([np.cos(angles), np.sin(angles)], axis=1) * (0.5 + len(order) / 6)
    return ring


def _apart(centres: Floats, sizes: Floats) -> Floats:
    """Push crowded boxes apart, and then widen the whole until no two of them touch."""
    needed = (sizes[:, None] + sizes) / 2 + 0.7 * GAP

    def room(offsets: Floats) -> Floats:
        """For each pair, their distance as a share of what they need."""
        shares = (np.abs(offsets) / needed).max(axis=2)
        np.fill_diagonal(shares, 1)
        return shares.clip(1e-9, 1)

    for _ in range(_PUSHES):
        offsets = centres[:, None] - centres
        shares = room(offsets)
        if shares.min() > 0.99:
            break
        centres = centres + 0.3 * (offsets * (1 / shares - 1)[..., None]).sum(axis=1)
    return centres / room(centres[:, None] - centres).min()


def _routed(graph: nx.Graph, centres: Floats, sizes: Floats) -> Layout:
    return Layout(centres, [_route(a, b, centres, sizes) for a, b in graph.edges])


def _blocked(graph: nx.Graph, centres: Floats, sizes: Floats) -> int:
    """Count the links whose straight line passes another box."""
    return sum(
        _hidden(_curve(centres[a], centres[b], 0), a, b, centres, sizes) > 0 for a, b in graph.edges
    )


def _curve(start: Floats, end: Floats, bend: float) -> Floats:
    """Points on a quadratic Bezier curve, whose control point is `bend` off the straight line."""
    along = np.linspace(0, 1, _CURVE_POINTS)[:, None]
    step = end - start
    normal = np.array([-step[1], step[0]]) / np.linalg.norm(step)
    return start + along * step + 2 * along * (1 - along) * bend * normal


def _hidden(curve: Floats, a: int, b: int, centres: Floats, sizes: Floats) -> int:
    """Count the curve's points that lie on or near a box other than a and b."""
    is_within = np.abs(curve[:, None] - centres) < sizes / 2 + _CLEARANCE
    is_within[:, [a, b]] = False
    return int(is_within.all(axis=2).sum())


def _route(a: int, b: int, centres: Floats, sizes: Floats) -> Floats:
    """Find the straightest curve from a to b that passes no other box, or else hides the least."""
    tried = []
    for bend in _BENDS:
        curve = _curve(centres[a], centres[b], bend)
        hidden = _hidden(curve, a, b, centres, sizes)
        tried.append((hidden, curve))
        if not hidden:
            break
    _, best = min(tried, key=lambda pair: pair[0])
    from_a = _from_border(best, centres[a], sizes[a])
    return _from_border(from_a[::-1], centres[b], sizes[b])[::-1]


def _from_border(curve: Floats, centre: Floats, size: Floats) -> Floats:
    """Cut off the start of a curve, which lies in this box."""
    depth = (np.abs(curve - centre) / (size / 2)).max(axis=1)
    outside = int((depth > 1).argmax())
    share = (1 - depth[outside - 1]) / (depth[outside] - depth[outside - 1])
    border = curve[outside - 1] + share * (curve[outside] - curve[outside - 1])
    return np.vstack([border, curve[outside:]])
