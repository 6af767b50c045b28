"""Making pgmpy objects."""

import copy
import itertools
from collections.abc import Iterable
from typing import Any

import networkx as nx
import numpy as np
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork, FactorGraph

from pgmgnn.errors import InvalidModelError
from pgmgnn.model.arrays import Floats
from pgmgnn.model.building import tabulated
from pgmgnn.model.domain import Domain
from pgmgnn.model.named import Model
from pgmgnn.runtime.memory import require_memory

_BYTES_PER_ENTRY = 24
_MAX_EXPONENT = 700.0  # exp of this, and of minus this, still fits in float64


def to_pgmpy(
    model: Model, *, directed: bool = False
) -> DiscreteMarkovNetwork | DiscreteBayesianNetwork:
    model = tabulated(model)
    require_memory(_BYTES_PER_ENTRY * model.factors.num_entries, "giving pgmpy the full tables")
    return _bayesian_network(model) if directed else _markov_network(model)


def with_tables(original: Any, model: Model) -> Any:
    """A copy of a pgmpy model, with the tables of `model`, which was converted from it."""
    is_directed = isinstance(original, DiscreteBayesianNetwork)
    if is_directed:
        tables = _bayesian_network(model).cpds
    else:
        tables = [
            to_factor(model.domain, scope, _exp(table, index))
            for index, (scope, table) in enumerate(model.factors.tables())
        ]
    if any(isinstance(node, DiscreteFactor) for node in original):  # which hash by their values
        result = FactorGraph()
        result.add_nodes_from(model.variables)
        result.add_edges_from((variable, one) for one in tables for variable in one.variables)
    else:
        result = copy.deepcopy(original)
    setattr(result, "cpds" if is_directed else "factors", tables)
    return result


def _bayesian_network(model: Model) -> DiscreteBayesianNetwork:
    if model.child is None:
        raise ValueError(
            "directed=True needs a Bayesian network, and this model's factors are not the CPDs "
            "of one; leave it out to get a Markov network"
        )
    domain, network = model.domain, DiscreteBayesianNetwork()
    network.add_nodes_from(domain.variables)
    for (scope, log_table), child in zip(model.factors.tables(), model.child, strict=True):
        family = [child, *scope[scope != child]]
        states = {domain.variables[at]: list(domain.states(at)) for at in family}
        name, *parents = states
        table = np.exp(np.moveaxis(log_table, int((scope == child).argmax()), 0))
        width, *sizes = table.shape
        # pgmpy's own methods take quadratic time, to check what is known already.
        nx.DiGraph.add_edges_from(network, [(parent, name) for parent in parents])
        network.cpds.append(
            TabularCPD(name, width, table.reshape(width, -1), parents, sizes, state_names=states)
        )
    return network


def _markov_network(model: Model) -> DiscreteMarkovNetwork:
    """Z is kept too, unless a table is so large or small that it has to be rescaled to fit."""
    domain = model.domain
    tables = [
        # pgmpy has no use for a factor on no variable, so a constant goes onto the first.
        (scope, table) if len(scope) else ([0], np.full(domain.cardinalities[0], table))
        for scope, table in model.factors.tables()
    ]
    in_no_factor = np.setdiff1d(np.arange(len(domain)), model.factors.edge_variable)
    tables += [([variable], np.zeros(domain.cardinalities[variable])) for variable in in_no_factor]
    factors = [
        to_factor(domain, scope, _exp(table, index)) for index, (scope, table) in enumerate(tables)
    ]
    network = DiscreteMarkovNetwork()
    network.add_nodes_from(domain.variables)
    for factor in factors:
        network.add_edges_from(itertools.combinations(factor.variables, 2))
    network.factors.extend(factors)  # `add_factors` takes quadratic time
    return network


def to_factor(domain: Domain, positions: Iterable[int], values: Floats) -> DiscreteFactor:
    states = {domain.variables[position]: list(domain.states(position)) for position in positions}
    shape = [len(names) for names in states.values()]
    return DiscreteFactor(list(states), shape, values, state_names=states)


def _exp(log_table: Floats, factor: int) -> Floats:
    finite = log_table[np.isfinite(log_table)]
    low, high = finite.min(), finite.max()
    if high - low > 2 * _MAX_EXPONENT:
        raise InvalidModelError(
            f"the log values of factor {factor} span {high - low:g}, which pgmpy cannot hold; "
            "write -inf for a zero"
        )
    return np.exp(log_table - np.clip(0.0, high - _MAX_EXPONENT, low + _MAX_EXPONENT))
