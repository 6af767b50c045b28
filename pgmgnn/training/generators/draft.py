"""What the generators share: a model under construction, and the graph structures of Yoon et al."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral

import networkx as nx
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from pgmgnn.convert.factor_model import FactorModel
from pgmgnn.errors import TooLargeError
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.domain import suggest

MIN_SIZE = 4
MAX_PAIRS = 2_000_000
_DENSE = {"barbell", "lollipop", "bipartite", "tripartite", "complete"}


class Draft:
    """Variables and factors so far. A variable added with a CPD is sampled too, to be observed."""

    def __init__(self, random: Generator, cardinalities: Sequence[int] | Ints = ()) -> None:
        self.random = random
        self.cardinalities = [int(size) for size in cardinalities]
        self.sample: dict[int, int] = {}
        self.scopes: list[list[int]] = []
        self.log_tables: list[ArrayLike] = []

    def shape(self, scope: Sequence[int] | Ints) -> tuple[int, ...]:
        return tuple(self.cardinalities[variable] for variable in scope)

    def add(self, scope: Sequence[int] | Ints, log_table: ArrayLike) -> None:
        self.scopes.append(list(scope))
        self.log_tables.append(log_table)

    def add_weights(self, scope: Sequence[int] | Ints, weights: ArrayLike) -> None:
        with np.errstate(divide="ignore"):
            self.add(scope, np.log(np.asarray(weights, float)))

    def add_fields(self, scale: float) -> None:
        for variable, size in enumerate(self.cardinalities):
            self.add([variable], self.random.normal(0, scale, size))

    def add_child(self, parents: Sequence[int], cpd: Floats) -> int:
        """A new variable, on the last axis of `cpd`."""
        child = len(self.cardinalities)
        self.cardinalities.append(cpd.shape[-1])
        self.add_weights([*parents, child], cpd)
        cumulative = cpd[tuple(self.sample[parent] for parent in parents)].cumsum()
        self.sample[child] = int((cumulative > self.random.random() * cumulative[-1]).argmax())
        return child

    def observe(self, variable: int, state: int | None = None) -> None:
        state = self.sample[variable] if state is None else state
        self.add_weights([variable], np.arange(self.cardinalities[variable]) == state)

    def model(self) -> FactorModel:
        return FactorModel.from_factors(self.cardinalities, self.scopes, self.log_tables)


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def between(random: Generator, low: int, high: int) -> int:
    return int(random.integers(low, high + 1))


def edges_of(graph: nx.Graph) -> Ints:
    return np.array(nx.convert_node_labels_to_integers(graph).edges)


def local_scope(random: Generator, size: int, arity: int, reach: int) -> Ints:
    """Variables at most `reach` apart. A short reach keeps a large model exactly solvable."""
    reach = min(max(reach, arity), size)
    return random.integers(size - reach + 1) + random.choice(reach, arity, replace=False)


def _lattice(n: int, columns: int) -> nx.Graph:
    """Filled row by row, so the last row may be short."""
    graph = nx.Graph((i, i + columns) for i in range(n - columns))
    graph.add_edges_from((i - 1, i) for i in range(n) if i % columns)
    return graph


def _grid(n: int) -> nx.Graph:
    return _lattice(n, columns=math.ceil(n / math.isqrt(n)))


def _circular_ladder(n: int) -> nx.Graph:
    graph = _lattice(n, columns=2)
    graph.add_edges_from((last % 2, last) for last in (n - 2, n - 1))
    return graph


def _barbell(n: int) -> nx.Graph:
    clique = {15: 6}.get(n, max(2, (n - 1) // 2))
    return nx.barbell_graph(clique, n - 2 * clique)


def _lollipop(n: int) -> nx.Graph:
    clique = {9: 3, 15: 10}.get(n, max(3, n // 2))
    return nx.lollipop_graph(clique, n - clique)


def _multipartite(n: int, parts: int) -> nx.Graph:
    return nx.complete_multipartite_graph(*((n + part) // parts for part in range(parts)))


STRUCTURES: dict[str, Callable[[int], nx.Graph]] = {
    "star": lambda n: nx.star_graph(n - 1),
    "binary_tree": lambda n: nx.full_rary_tree(2, n),
    "path": nx.path_graph,
    "cycle": nx.cycle_graph,
    "ladder": lambda n: _lattice(n, columns=2),
    "grid": _grid,
    "circular_ladder": _circular_ladder,
    "barbell": _barbell,
    "lollipop": _lollipop,
    "wheel": nx.wheel_graph,
    "bipartite": lambda n: _multipartite(n, 2),
    "tripartite": lambda n: _multipartite(n, 3),
    "complete": nx.complete_graph,
}


def structure_pairs(structure: str, n: int) -> Ints:
    """The edges (i, j) with i < j, in order. A space or a hyphen may stand for an underscore."""
    name = str(structure).replace(" ", "_").replace("-", "_")
    if name not in STRUCTURES:
        raise ValueError(f"unknown structure {structure!r}; {suggest(name, list(STRUCTURES))}")
    if not isinstance(n, Integral) or n < MIN_SIZE:
        raise ValueError(f"n must be a whole number, at least {MIN_SIZE}, not {n!r}")
    largest = math.isqrt(2 * MAX_PAIRS) if name in _DENSE else MAX_PAIRS // 2
    if n > largest:
        raise TooLargeError(f"n is {n:,}, and the limit for {structure!r} is {largest:,}")
    return np.unique(np.sort(list(STRUCTURES[name](int(n)).edges), axis=1), axis=0)
