"""Making pgmpy objects."""

import copy
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, cast

import networkx as nx
import numpy as np
from pgmpy.base import DAG
from pgmpy.factors.discrete import DiscreteFactor, NoisyORCPD, TabularCPD
from pgmpy.models import (
    ClusterGraph,
    DiscreteBayesianNetwork,
    DiscreteMarkovNetwork,
    DynamicBayesianNetwork,
    FactorGraph,
)

from pgmgnn.convert.from_pgmpy import state_names
from pgmgnn.errors import InvalidModelError
from pgmgnn.model.arrays import Floats
from pgmgnn.model.building import tabulated
from pgmgnn.model.domain import Domain
from pgmgnn.model.dynamic import Template
from pgmgnn.model.named import Model
from pgmgnn.model.structured.noisy import NoisyMax
from pgmgnn.runtime.memory import require_memory

if TYPE_CHECKING:
    from pgmgnn.convert.factor_model import PgmpyModel

_BYTES_PER_ENTRY = 24
_MOST_CLIQUE_ENTRIES = 256
_MAX_EXPONENT = 700.0  # exp of this, and of minus this, still fits in float64


def to_pgmpy(
    model: Model, *, directed: bool = False
) -> DiscreteMarkovNetwork | DiscreteBayesianNetwork:
    model = tabulated(model)
    require_memory(_BYTES_PER_ENTRY * model.factors.num_entries, "giving pgmpy the full tables")
    return _bayesian_network(model) if directed else _markov_network(model)


def with_tables(original: "PgmpyModel", model: Model) -> "PgmpyModel":
    """A copy of a pgmpy model, with the tables of `model`, which was converted from it."""
    if isinstance(original, DiscreteBayesianNetwork):
        cpds = _bayesian_network(tabulated(model)).cpds
        for one in model.parameters:
            if isinstance(one.fold, NoisyMax):
                (position,) = one.factors
                child, *parents = original.cpds[position].variables
                strengths = [float(draw[0, 1]) for draw in one.fold.draws]
                cpds[position] = NoisyORCPD(child, strengths, parents)
        return _copied(original, "cpds", cpds)

    factors = [
        to_factor(model.domain, scope, _exp(table, index))
        for index, (scope, table) in enumerate(model.factors.tables())
    ]
    if not any(isinstance(node, DiscreteFactor) for node in original):
        return _copied(original, "factors", factors)
    # The factors are nodes, and they hash by their values.
    graph = FactorGraph()
    graph.add_nodes_from(model.variables)
    graph.add_edges_from((variable, one) for one in factors for variable in one.variables)
    graph.factors = factors
    return graph


def is_dynamic(model: object) -> bool:
    return isinstance(model, DynamicBayesianNetwork)


def with_template(original: DynamicBayesianNetwork, template: Template) -> DynamicBayesianNetwork:
    """A copy of a dynamic network with the same CPDs, which have the template's tables."""
    two_slices = template.two_slices
    cpds = []
    for cpd in original.cpds:
        states = {one: list(two_slices.states(tuple(one))) for one in cpd.variables}
        log_table = two_slices.factors.table(two_slices.domain.position(tuple(cpd.variable)))
        cpds.append(_cpd(states, np.exp(log_table)))
    return _copied(original, "cpds", cpds)


def with_blank_tables(
    model: "PgmpyModel | DAG", states_of: Callable[[Hashable], list[Hashable]]
) -> "PgmpyModel":
    """The model, or a copy with a uniform table for each that it lacks.

    `states_of` gives the states of a variable, by its plain name, if no table of the model does.
    """
    states_of = cache(states_of)
    if isinstance(model, DiscreteMarkovNetwork | ClusterGraph | FactorGraph):
        return _with_blank_factors(model, states_of)
    if type(model) is DAG:
        network = DiscreteBayesianNetwork(model.edges, latents=set(model.latents))
        network.add_nodes_from(model.nodes)
        model = network
    if not isinstance(model, DiscreteBayesianNetwork | DynamicBayesianNetwork):
        return model
    if not all(isinstance(cpd, TabularCPD) for cpd in model.cpds):
        return model  # The engine will say what is wrong with it.

    def name_of(node: Hashable) -> Hashable:
        return cast(Sequence[Hashable], node)[0] if is_dynamic(model) else node

    known = {name_of(one): cpd.state_names[one] for cpd in model.cpds for one in cpd.variables}
    cpds = []
    for family in _dynamic_families(model) if is_dynamic(model) else _families(model):
        states = {one: known.get(name_of(one)) or states_of(name_of(one)) for one in family}
        table = _ones(states)
        cpds.append(_cpd(states, table / len(table)))
    return _copied(model, "cpds", [*model.cpds, *cpds]) if cpds else model


def _families(network: DiscreteBayesianNetwork) -> Iterator[Sequence[Hashable]]:
    """Each node that has no CPD, followed by its parents."""
    given = {cpd.variable for cpd in network.cpds}
    return ([node, *network.pred[node]] for node in network if node not in given)


def _dynamic_families(network: DynamicBayesianNetwork) -> Iterator[Sequence[Hashable]]:
    """Likewise. A variable with no parent in the slice before needs only one CPD."""
    given = {tuple(cpd.variable) for cpd in network.cpds}
    parents = {tuple(node): list(map(tuple, network.pred[node])) for node in network}
    for name in dict.fromkeys(name for name, _ in parents):
        nodes = [(name, 0), (name, 1)]
        if all(step == 1 for _, step in parents.get((name, 1), [])):
            nodes = [] if given.intersection(nodes) else nodes[:1]
        yield from ([node, *parents.get(node, [])] for node in nodes if node not in given)


def _with_blank_factors(
    graph: DiscreteMarkovNetwork | ClusterGraph | FactorGraph,
    states_of: Callable[[Hashable], list[Hashable]],
) -> "PgmpyModel":
    """Give a factor to each edge, cluster or variable that none of the graph's own covers."""
    if not all(isinstance(factor, DiscreteFactor) for factor in graph.factors):
        return graph  # The engine will say what is wrong with it.
    factors = list(graph.factors)
    if isinstance(graph, FactorGraph):
        listed = set(factors)
        factors += [one for one in graph if isinstance(one, DiscreteFactor) and one not in listed]
    known = state_names(factors)

    def states(variable: Hashable) -> list[Hashable]:
        return list(known[variable]) if variable in known else states_of(variable)

    scopes: Iterable[Sequence[Hashable]] = []
    if isinstance(graph, ClusterGraph):
        covered = {frozenset(factor.variables) for factor in factors}
        scopes = [cluster for cluster in graph if frozenset(cluster) not in covered]
    elif isinstance(graph, DiscreteMarkovNetwork):
        bare = nx.Graph(graph)
        for factor in factors:
            bare.remove_edges_from(itertools.combinations(factor.variables, 2))
        bare.remove_nodes_from([node for node in nx.isolates(bare) if node in known])
        scopes = _cliques_or_edges(bare, states)
    for scope in scopes:
        own = {variable: states(variable) for variable in scope}
        table = _ones(own)
        factors.append(DiscreteFactor(list(own), table.shape, table, state_names=own))
    return _copied(graph, "factors", factors) if len(factors) > len(graph.factors) else graph


def _cliques_or_edges(
    graph: nx.Graph, states_of: Callable[[Hashable], list[Hashable]]
) -> list[Sequence[Hashable]]:
    """The maximal cliques, or the edges if the cliques are many or large."""
    edges = [*graph.edges, *([node] for node in nx.isolates(graph))]
    cliques = list(itertools.islice(nx.find_cliques(graph), len(edges) + 1))
    sizes = [math.prod(len(states_of(node)) for node in one) for one in cliques if len(one) > 2]
    if len(cliques) > len(edges) or max(sizes, default=0) > _MOST_CLIQUE_ENTRIES:
        return edges
    # networkx lists them in the order of their hashes, which changes from run to run.
    nodes = list(graph)
    place = {node: index for index, node in enumerate(nodes)}
    in_order = sorted(sorted(place[node] for node in clique) for clique in cliques)
    return [[nodes[index] for index in clique] for clique in in_order]


def _ones(states: dict[Hashable, list[Hashable]]) -> Floats:
    shape = [len(own) for own in states.values()]
    require_memory(_BYTES_PER_ENTRY * math.prod(shape), f"the table of {next(iter(states))!r}")
    return np.ones(shape)


def _cpd(states: dict[Hashable, list[Hashable]], table: Floats) -> TabularCPD:
    """The child comes first, in `states` and in the table."""
    child, *parents = states
    size, *sizes = table.shape
    return TabularCPD(child, size, table.reshape(size, -1), parents, sizes, state_names=states)


def _copied(original: "PgmpyModel", attribute: str, tables: list[DiscreteFactor]) -> "PgmpyModel":
    """A deep copy, with these tables in place of its list of CPDs or factors."""
    return copy.deepcopy(original, {id(getattr(original, attribute)): tables})


def _bayesian_network(model: Model) -> DiscreteBayesianNetwork:
    if model.child is None:
        raise ValueError(
            "directed=True needs a Bayesian network, and this model's factors are not the CPDs "
            "of one; leave it out to get a Markov network"
        )
    domain = model.domain
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(domain.variables)
    for (scope, log_table), child in zip(model.factors.tables(), model.child, strict=True):
        family = [child, *scope[scope != child]]
        states = {domain.variables[at]: list(domain.states(at)) for at in family}
        name, *parents = states
        table = np.exp(np.moveaxis(log_table, int((scope == child).argmax()), 0))
        # pgmpy's own methods take quadratic time, to check what is known already.
        nx.DiGraph.add_edges_from(network, [(parent, name) for parent in parents])
        network.cpds.append(_cpd(states, table))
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
    low = finite.min()
    high = finite.max()
    if high - low > 2 * _MAX_EXPONENT:
        raise InvalidModelError(
            f"the log values of factor {factor} span {high - low:g}, which pgmpy cannot hold; "
            "write -inf for a zero"
        )
    return np.exp(log_table - np.clip(0.0, high - _MAX_EXPONENT, low + _MAX_EXPONENT))
