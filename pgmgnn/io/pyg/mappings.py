"""The public way from a model to a PyG graph."""

from collections.abc import Callable, Hashable, Mapping
from typing import Literal

import torch
from torch_geometric.data import Data

from pgmgnn.io.factor_model import as_factor_model
from pgmgnn.io.pyg.factor_graph import FactorData, factor_graph
from pgmgnn.io.pyg.ising import message_graph, variable_graph
from pgmgnn.io.pyg.state_graph import state_graph
from pgmgnn.model.building import tabulated
from pgmgnn.model.factors import Factors
from pgmgnn.model.ising import check_ising
from pgmgnn.model.named import Model

MappingName = Literal["state", "factor", "variable", "message"]
Evidence = Mapping[Hashable, Hashable]


def to_pyg(
    model: object, mapping: MappingName = "factor", *, evidence: Evidence | None = None
) -> Data:
    """Turn a model into a `Data` that batches in PyG's `DataLoader`.

    Args:
        model: a `FactorModel`, or a pgmpy Markov network, factor graph or Bayesian network.
        mapping: which graph to build. "state" takes any model, and has a node for each state of
            each variable, with features that stock PyG layers can read. "factor" takes any model,
            and its nodes are the variables and then the factors. "variable" and "message" take
            positive binary pairwise models, and have a node per variable or per message.
        evidence: the observed state of some variables, by name. They keep their nodes.

    Raises:
        ValueError: if the mapping is unknown or cannot hold the model, or if the evidence names
            an unknown variable or state.
        TooLargeError: if the graph would not fit in memory.

    Example:
        >>> from pgmgnn import ising_model
        >>> graph = to_pyg(ising_model("cycle", 3, seed=0), "state", evidence={0: 1})
        >>> graph.state_variable.tolist()
        [0, 0, 1, 1, 2, 2]
    """
    build = graph_builder(mapping)
    return build(with_evidence(mappable(as_factor_model(model), mapping), evidence))


def graph_builder(mapping: str) -> Callable[[Factors], Data]:
    """Look up the function that builds a mapping's graph."""
    if mapping not in _BUILDERS:
        raise ValueError(
            f"mapping must be 'state', 'factor', 'variable' or 'message', not {mapping!r}"
        )
    return _BUILDERS[mapping]


def mappable(model: Model, mapping: str) -> Model:
    """Give the model in the form that a mapping reads, or raise if the mapping cannot hold it."""
    if mapping == "factor":
        return tabulated(model)
    if mapping in ("variable", "message"):
        check_ising(model)
    return model


def with_evidence(model: Model, evidence: Evidence | None) -> Factors:
    """Give the model's numbers, with -inf at each state that the evidence rules out."""
    if evidence is None:
        return model.factors
    if not hasattr(evidence, "items"):
        raise TypeError(f"evidence must be a dict of variables to states, not {evidence!r}")
    states = {model.domain.position(variable): state for variable, state in evidence.items()}
    values = [model.domain.value(position, state) for position, state in states.items()]
    return model.factors.observing(list(states), values)


def _factor_graph_with_nodes(factors: Factors) -> FactorData:
    """Add what PyG's layers read: `edge_index`, and `x` as (cardinality, 0) or (0, arity)."""
    graph = factor_graph(factors)
    links = torch.stack([graph.edge_variable, len(graph.cardinality) + graph.edge_factor])
    graph.edge_index = torch.cat([links, links.flip(0)], dim=1)
    graph.x = torch.block_diag(graph.cardinality[:, None], graph.arity[:, None]).float()
    return graph


_BUILDERS: dict[str, Callable[[Factors], Data]] = {
    "state": state_graph,
    "factor": _factor_graph_with_nodes,
    "variable": variable_graph,
    "message": message_graph,
}
