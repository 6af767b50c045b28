"""The factors' weights in tree-reweighted BP (Wainwright, Jaakkola and Willsky), for any arity."""

import numpy as np

from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.entries import scope_of
from pgmgnn.model.factors import Factors
from pgmgnn.model.union_find import find, unite
from pgmgnn.runtime.compiled import kernel

_MIN_FORESTS = 16


def appearance_probabilities(factors: Factors) -> Floats:
    """Each factor's share of a set of spanning forests that covers its connected part."""
    part = factors.parts()[factors.edge_variable[factors.edge_start[:-1]]]
    uses = np.zeros(len(part), np.int64)
    shares = np.zeros(len(part))
    forests = 0
    while not shares.all():
        _add_forest(factors, np.argsort(uses, kind="stable"), uses)
        if (forests := forests + 1) >= _MIN_FORESTS:
            is_covered = (np.bincount(part, uses == 0) == 0)[part]
            np.copyto(shares, uses / forests, where=is_covered & (shares == 0))
    return shares


@kernel
def _add_forest(factors: Factors, order: Ints, uses: Ints) -> None:
    """Kruskal's algorithm: take each factor whose variables all lie in different trees."""
    parent = np.arange(len(factors.state_start) - 1)
    met_by = np.full(len(parent), -1)
    for factor in order:
        scope = scope_of(factors, factor)
        closes_loop = False
        for variable in scope:
            root = find(parent, variable)
            closes_loop |= met_by[root] == factor
            met_by[root] = factor
        if not closes_loop:
            uses[factor] += 1
            unite(parent, scope)
