"""Interventions on a Bayesian network: Pearl's do-operator."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from pgmgnn.model.arrays import Floats
from pgmgnn.model.building import Table, build
from pgmgnn.model.named import Model


def intervened(model: Model, values: Mapping[int, int]) -> Model:
    """The network in which each of these variables has no parents, and is set to its value."""
    if model.child is None:
        raise ValueError(
            "do needs a Bayesian network, since only arrows say what causes what; "
            "to condition this model on those states, give them as evidence"
        )
    factors = model.factors
    child = model.child[: model.num_factors]
    table_of = factors.per_factor(np.arange(len(factors.entry_start) - 1)).tolist()

    @cache
    def stored(table: int) -> Floats:
        """One object for each table, so that the factors which shared it still do."""
        return factors.log_table[factors.entry_start[table] : factors.entry_start[table + 1]]

    scopes = [factors.scope(factor).tolist() for factor in range(len(child))]
    tables: list[Table] = [stored(table) for table in table_of[: len(child)]]
    for position, scope, fold in model.wide:
        scopes[position] = scope
        tables[position] = fold
    cpd_of = child.argsort()
    for variable, value in values.items():
        is_set = np.arange(model.domain.cardinalities[variable]) == value
        scopes[cpd_of[variable]] = [variable]
        tables[cpd_of[variable]] = np.where(is_set, 0.0, -np.inf)
    return build(model.domain, scopes, tables, child)
