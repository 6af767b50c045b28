"""Disjoint sets of variables. Each set is a tree of `parent` links, rooted at its lowest member."""

import numpy as np

from pgmgnn.model.arrays import Ints
from pgmgnn.runtime.compiled import inlined, kernel


@inlined
def find(parent: Ints, variable: int) -> int:
    while parent[variable] != variable:
        parent[variable] = parent[parent[variable]]
        variable = parent[variable]
    return variable


@inlined
def unite(parent: Ints, scope: Ints) -> None:
    for variable in scope[1:]:
        one = find(parent, variable)
        other = find(parent, scope[0])
        parent[max(one, other)] = min(one, other)


@kernel
def components(num_variables: int, edge_start: Ints, edge_variable: Ints) -> Ints:
    """Each variable's connected component, numbered in the order of their first variables."""
    parent = np.arange(num_variables)
    labels = np.empty(num_variables, np.int64)
    count = 0
    for factor in range(len(edge_start) - 1):
        unite(parent, edge_variable[edge_start[factor] : edge_start[factor + 1]])
    for variable in range(num_variables):
        is_root = parent[variable] == variable
        labels[variable] = count if is_root else labels[parent[variable]]
        count += is_root
    return labels
