"""Finding the wide factors that were lowered to trees of small tables, to sum them up again.

A noisy-OR finding reaches the sampler as a chain of hidden variables. While those keep their
states, no cause of the finding can change. So the *collapsed* sampler sums them out at each move.

An *inner* variable lies in exactly two factors, and links them. A *tree* is a set of factors that
inner variables link, and it holds each *outer* variable at most once. A factor with no inner
variable is a tree of its own. A *cell* is one joint state of a factor's inner variables.
"""

from typing import NamedTuple

import numpy as np

from pgmgnn.methods.sampling.chains import Indices, Singles, Target
from pgmgnn.model.arrays import Flags, Ints, grouped, lengths, owners, starts
from pgmgnn.model.cells import best_unaries, cells_of
from pgmgnn.model.factors import Factors

NO_EDGE = -1
# Summing out pays where this share of the variables is inner, and some tree is this wide.
_LEAST_INNER_SHARE = 0.5
_LEAST_WIDTH = 8
# Nats. Trees multiply plain float32 numbers, in which a steeper table would turn into zeros.
_STEEPEST = 40.0


class Trees(NamedTuple):
    """A model's trees, laid out for the kernels."""

    outer: Ints  # variables, in rising order
    inner: Ints  # variables
    usual: Ints  # (variables,) the value with the highest unary
    incident_edges: Ints  # (edges,) laid out like `Target.incident`
    edge_factor: Ints  # (edges,)
    opposite: Ints  # (edges,) an inner variable's other edge
    tree_of: Ints  # (factors,)
    leaves_first: Ints  # (factors,) each one before the one that it links to
    up: Ints  # (factors,) the edge that leads towards the root, or NO_EDGE at the root
    cell_start: Indices  # (factors + 1,)
    cell_entry: Ints  # (cells,) with every outer variable at value 0
    row_start: Indices  # (cells + 1,)
    rows: Indices  # for each cell, the states of its inner variables
    entry_weight: Singles  # (entries,) not in logs
    state_weight: Singles  # (states,) not in logs


def find_trees(factors: Factors, target: Target) -> Trees | None:
    """The trees of a pruned model, or None if too little of it lies in wide ones."""
    degrees = lengths(target.incident_start)
    if factors.is_shared or np.mean(degrees == 2) < _LEAST_INNER_SHARE:
        return None
    spreads = factors.spreads()
    is_steep = spreads[factors.num_factors :] > _STEEPEST
    if spreads[: factors.num_factors].max() > _STEEPEST:
        return None
    is_inner, widest = _link(factors, target, (degrees == 2) & ~is_steep)
    if is_inner.mean() < _LEAST_INNER_SHARE or widest < _LEAST_WIDTH:
        return None

    incident_edges = grouped(factors.edge_variable, factors.num_variables)[1]
    first = incident_edges[target.incident_start[:-1][is_inner]]
    second = incident_edges[target.incident_start[:-1][is_inner] + 1]
    opposite = np.full(len(incident_edges), NO_EDGE)
    opposite[first] = second
    opposite[second] = first
    tree_of, leaves_first, up = _rooted(factors, opposite)
    return Trees(
        np.flatnonzero(~is_inner),
        np.flatnonzero(is_inner),
        best_unaries(factors),
        incident_edges,
        owners(factors.edge_start),
        opposite,
        tree_of,
        leaves_first,
        up,
        *_cells(factors, is_inner),
        np.exp(target.log_table),
        np.exp(target.unary),
    )


def as_wide_factors(trees: Trees, target: Target) -> Target:
    """The target with one factor for each tree. Only its scopes mean anything."""
    edges = np.flatnonzero(trees.opposite == NO_EDGE)
    count = trees.tree_of.max() + 1
    edge_start, order = grouped(trees.tree_of[trees.edge_factor[edges]], count)
    return target._replace(
        edge_start=edge_start.astype(np.uint32),
        edge_variable=target.edge_variable[edges[order]],
        first_entry=np.zeros(count, np.int64),
    )


def _link(factors: Factors, target: Target, candidates: Flags) -> tuple[Flags, int]:
    """Join trees through each candidate that is all they share.

    Returns the inner variables, and the most outer variables that a tree has.
    """
    bounds = factors.edge_start.tolist()
    members = factors.edge_variable.tolist()
    scopes = [set(members[bounds[at] : bounds[at + 1]]) for at in range(factors.num_factors)]
    merged_into = list(range(factors.num_factors))

    def tree_of(factor: int) -> int:
        while merged_into[factor] != factor:
            factor = merged_into[factor]
        return factor

    is_inner = np.zeros(factors.num_variables, bool)
    first_incident = target.incident_start.tolist()
    incident = target.incident.tolist()
    # Hidden variables come last in a model. They go first here, ahead of any that users named.
    for variable in np.flatnonzero(candidates)[::-1].tolist():
        ends = incident[first_incident[variable] : first_incident[variable] + 2]
        small, large = sorted(map(tree_of, ends), key=lambda tree: len(scopes[tree]))
        if small != large and len(scopes[small] & scopes[large]) == 1:
            scopes[large] ^= scopes[small]
            merged_into[small] = large
            is_inner[variable] = True
    return is_inner, max(map(len, scopes))


def _rooted(factors: Factors, opposite: Ints) -> tuple[Ints, Ints, Ints]:
    """`tree_of`, `leaves_first` and `up`. Each root is the factor that a sweep visits first."""
    bounds = factors.edge_start.tolist()
    edge_factor = owners(factors.edge_start).tolist()
    other_edge = opposite.tolist()
    tree_of = [-1] * factors.num_factors
    up = [NO_EDGE] * factors.num_factors
    order: list[int] = []
    count = 0
    lowest = np.minimum.reduceat(factors.edge_variable, factors.edge_start[:-1])
    for root in lowest.argsort(kind="stable").tolist():
        if tree_of[root] >= 0:
            continue
        waiting = [root]
        while waiting:
            factor = waiting.pop()
            tree_of[factor] = count
            order.append(factor)
            for edge in range(bounds[factor], bounds[factor + 1]):
                if other_edge[edge] != NO_EDGE and edge != up[factor]:
                    child = edge_factor[other_edge[edge]]
                    up[child] = other_edge[edge]
                    waiting.append(child)
        count += 1
    return np.array(tree_of), np.array(order[::-1]), np.array(up)


def _cells(factors: Factors, is_inner: Flags) -> tuple[Indices, Ints, Indices, Indices]:
    """`cell_start`, `cell_entry`, `row_start` and `rows`."""
    arities, edges, values = cells_of(factors, np.arange(len(factors.log_table)))
    first = starts(arities)[:-1]
    variables = factors.edge_variable[edges]
    shifts = np.add.reduceat(values * factors.edge_strides()[edges] * ~is_inner[variables], first)
    # A cell that is zero whatever the outer variables are is left out.
    is_cell = np.zeros(len(shifts), bool)
    is_cell[(np.arange(len(shifts)) - shifts)[np.isfinite(factors.log_table)]] = True
    is_row = is_inner[variables] & is_cell.repeat(arities)
    return (
        starts(np.add.reduceat(is_cell, factors.entry_start[:-1])).astype(np.uint32),
        np.flatnonzero(is_cell),
        starts(np.add.reduceat(is_row, first)[is_cell]).astype(np.uint32),
        (factors.state_start[variables] + values)[is_row].astype(np.uint32),
    )
