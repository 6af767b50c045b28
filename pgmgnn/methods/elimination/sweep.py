"""Sweeps across a lattice or a mesh, found from its graph alone.

The slowest modes of the graph's Laplacian are smooth, so two of them make a map of a flat model.
A sweep goes along one direction of that map, and sorts each layer by the other.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import dijkstra, laplacian
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.memory import require_memory

# The modes of a large volume would take long to find. Doubling a ball's radius multiplies its
# variables by 5 or more there, and by about 4 on a flat model.
_FEW_VARIABLES, _RADIUS, _MOST_GROWTH, _BALLS = 3000, 3, 4.7, 9
_WIDEST_LAYER = 40  # squared, for each variable; a square grid has 1, and a large mesh 25
_MOST_MODES = 64
_BYTES_PER_VARIABLE = 2000  # in the factors of the Laplacian
_FEWEST_VARIABLES = 3  # for two modes beside the constant one


class Sweep(NamedTuple):
    layer: Ints  # (variables,) from 0
    across: Floats  # (variables,) where each lies within its layer

    @property
    def order(self) -> Ints:
        return np.lexsort((self.across, self.layer))


def sweeps(factors: Factors) -> Iterator[Sweep]:
    """By distance from one end, which suits lattices, and then along the slowest mode.

    A model that is not connected, or is plainly not flat, has none.
    """
    size = factors.num_variables
    if size < _FEWEST_VARIABLES or factors.parts().any():
        return
    graph = factors.neighbours().astype(float)
    distance = _from_an_end(graph)
    widest = np.bincount(distance).max()
    # Along a strip, a mode for each of its widths is slower than the first mode across it.
    count = distance.max() // widest + 3
    if count > _MOST_MODES or widest**2 > _WIDEST_LAYER * size:
        return
    if size > _FEW_VARIABLES and _growth(graph) > _MOST_GROWTH:
        return
    require_memory(size * (_BYTES_PER_VARIABLE + 8 * 4 * count), "finding a sweep")
    modes = _slowest_modes(graph, count)
    yield Sweep(distance, _across(modes, distance))

    place = modes[:, 0].argsort().argsort()
    last_neighbour = np.maximum.reduceat(place[graph.indices], graph.indptr[:-1])
    frontier = max((last_neighbour - place).mean(), 1.0)
    # A thinner layer has fewer factors that overlap, but more variables wait for their turn.
    for thickness in 1 / 2, 1 / 4, 1 / 8:
        layer = place // round(thickness * frontier + 0.5)
        yield Sweep(layer, _across(modes, layer))


def _from_an_end(graph: csr_array) -> Ints:
    """Each variable's distance from a corner or a side, whichever lies furthest from the rest."""
    distances = partial(dijkstra, graph, unweighted=True, min_only=True)
    degrees = np.diff(graph.indptr)
    corner = np.lexsort((degrees, -distances(indices=degrees.argmin())))[0]
    # Two sides can be equally far from a corner, but not from the variable beside it.
    distance = distances(indices=corner)
    distance = distances(indices=np.lexsort((degrees, distance != 1))[0])
    return distances(indices=np.flatnonzero(distance == distance.max())).astype(np.int64)


def _growth(graph: csr_array) -> float:
    centres = np.random.default_rng(0).integers(graph.shape[0], size=_BALLS)
    distance = dijkstra(graph, indices=centres, unweighted=True, limit=2 * _RADIUS)
    return float(np.median(np.isfinite(distance).sum(axis=1) / (distance <= _RADIUS).sum(axis=1)))


def _slowest_modes(graph: csr_array, count: int) -> Floats:
    """(variables, modes) in order, without the constant one. The slower have the larger norms."""
    size = graph.shape[0]
    shifted = laplacian(graph) + eye_array(size) / size**2
    solve = splu(shifted.tocsc(), "MMD_AT_PLUS_A", options={"SymmetricMode": True}).solve
    start = np.random.default_rng(0).normal(size=size)
    inverse = LinearOperator((size, size), lambda x: solve(x - x.mean()), dtype=float)
    slowness, modes = eigsh(inverse, min(count, size - 1), v0=start, tol=1e-4)
    return (modes * np.sqrt(slowness.clip(min=0)))[:, ::-1]


def _across(modes: Floats, layer: Ints) -> Floats:
    """The mixture of the modes that varies most within the layers."""
    means = np.stack([np.bincount(layer, mode) for mode in modes.T], axis=1)
    within = modes - (means / np.bincount(layer)[:, None])[layer]
    return modes @ np.linalg.eigh(within.T @ within)[1][:, -1]
