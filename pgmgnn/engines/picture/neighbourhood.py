"""Choosing the variables that a picture shows, and finding the links among them."""

import itertools
from dataclasses import dataclass

import networkx as nx
import numpy as np

from pgmgnn.errors import TooLargeError
from pgmgnn.model.arrays import Flags, Ints, owners
from pgmgnn.model.domain import Domain
from pgmgnn.model.named import Model

MOST_VARIABLES = 60  # More boxes than this cannot be read on one page.
_MOST_SQUARES = 80
# A neighbourhood grows by whole rings, for as long as it stays this small.
_MOST_RINGS = 3
_EASY_VARIABLES = 25


@dataclass(frozen=True)
class Neighbourhood:
    """The part of a model that is drawn.

    The graph's first nodes are the variables, numbered as in `domain`. Any further node is a factor
    on more than two variables. The graph of a Bayesian network is directed.
    """

    positions: Ints  # of the variables in the whole model
    domain: Domain
    graph: nx.Graph
    is_named: Flags
    is_observed: Flags
    is_set: Flags  # by an intervention
    is_cut: Flags  # It has a neighbour that is not drawn.
    model_size: int


def neighbourhood(
    model: Model, named: list[int], fixed: list[int], done: list[int]
) -> Neighbourhood:
    """Take the named variables with their neighbours, or without any, all of a small model.

    The `fixed` variables are those of the evidence, and those that an intervention has `done`.
    """
    if len(named) > MOST_VARIABLES:
        raise TooLargeError(
            f"a picture holds at most {MOST_VARIABLES} variables, not {len(named):,}; "
            "name fewer, or use marginals().to_frame()"
        )
    scopes = _Scopes(model)
    size = len(model.domain)
    if not named and size <= MOST_VARIABLES:
        is_shown = np.ones(size, bool)
    else:
        is_shown = _grown(scopes, named or fixed[-1:] or [0], size)
    positions = np.flatnonzero(is_shown)
    if model.child is None:
        graph = _undirected(scopes, is_shown)
        is_cut = scopes.near(~is_shown)
    else:
        graph, is_cut = _directed(scopes, model.child, is_shown)
    return Neighbourhood(
        positions,
        model.domain.subset(positions.tolist()),
        graph,
        np.isin(positions, named),
        np.isin(positions, np.setdiff1d(fixed, done)),
        np.isin(positions, done),
        is_cut[positions],
        size,
    )


class _Scopes:
    """Each (factor, variable) pair of the model as it was given, without hidden variables."""

    def __init__(self, model: Model) -> None:
        factors = owners(model.factors.edge_start[: model.num_factors + 1])
        variables = model.factors.edge_variable[: len(factors)]
        is_plain = ~np.isin(factors, [wide.position for wide in model.wide])
        of_wide = [np.full(len(wide.scope), wide.position) for wide in model.wide]
        self.factor = np.concatenate([factors[is_plain], *of_wide])
        self.variable = np.concatenate([variables[is_plain], *(wide.scope for wide in model.wide)])
        self.arity = np.bincount(self.factor)

    def near(self, variables: Flags) -> Flags:
        """Mark these variables, and those that share a factor with one of them."""
        is_touched = np.zeros(len(self.arity), bool)
        is_touched[self.factor[variables[self.variable]]] = True
        is_near = variables.copy()
        is_near[self.variable[is_touched[self.factor]]] = True
        return is_near


def _grown(scopes: _Scopes, centres: list[int], size: int) -> Flags:
    is_shown = np.zeros(size, bool)
    is_shown[centres] = True
    # The first ring is the Markov blanket, of which as much is shown as fits.
    blanket = np.flatnonzero(scopes.near(is_shown) & ~is_shown)
    is_shown[blanket[: MOST_VARIABLES - len(centres)]] = True
    for _ in range(_MOST_RINGS - 1):
        wider = scopes.near(is_shown)
        if wider.sum() > _EASY_VARIABLES:
            break
        is_shown = wider
    return is_shown


def _directed(scopes: _Scopes, child_of: Ints, is_shown: Flags) -> tuple[nx.DiGraph, Flags]:
    """Return the arrows among the shown variables, and who has an arrow to or from another."""
    node = is_shown.cumsum() - 1
    arrows = np.stack([scopes.variable, child_of[scopes.factor]], axis=1)
    arrows = arrows[arrows[:, 0] != arrows[:, 1]]
    is_inside = is_shown[arrows].all(axis=1)
    graph = nx.empty_graph(int(is_shown.sum()), nx.DiGraph)
    graph.add_edges_from(node[arrows[is_inside]].tolist())
    is_cut = np.zeros_like(is_shown)
    is_cut[arrows[~is_inside]] = True
    return graph, is_cut


def _undirected(scopes: _Scopes, is_shown: Flags) -> nx.Graph:
    node = is_shown.cumsum() - 1
    is_inside = is_shown[scopes.variable]
    members: dict[int, list[int]] = {}
    for factor, variable in zip(scopes.factor[is_inside], scopes.variable[is_inside], strict=True):
        members.setdefault(factor, []).append(int(node[variable]))

    graph = nx.empty_graph(int(is_shown.sum()))
    wide = set()
    for factor, scope in members.items():
        if scopes.arity[factor] == len(scope) == 2:
            graph.add_edge(*scope)
        elif len(scope) > 1:
            wide.add(tuple(sorted(scope)))
    for own in sorted(wide):
        if len(wide) > _MOST_SQUARES:
            # The squares would bury the variables, so each factor's variables are joined directly.
            graph.add_edges_from(itertools.combinations(own, 2))
        else:
            square = len(graph)
            graph.add_edges_from((square, variable) for variable in own)
    return graph
