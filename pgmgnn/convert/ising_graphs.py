"""The papers' two graphs of an Ising model."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pgmgnn.model.arrays import grouped, ranges
from pgmgnn.model.factors import Factors
from pgmgnn.model.ising import SPINS, Ising, to_ising

# A bias must be finite. This one leaves the other state a probability of 2e-9.
_OBSERVED_BIAS = 10.0


class VariableGraph(Data):
    """The variable mapping: a node for each variable, and an edge each way for each coupling.

    x           (variables, 1)  b_i
    edge_index  (2, edges)      i -> j; edges 2k and 2k + 1 are each other's reverse
    edge_attr   (edges, 3)      J_ij, b_i, b_j
    """

    @staticmethod
    def of(ising: Ising) -> "VariableGraph":
        source = ising.pairs.ravel()
        target = ising.pairs[:, ::-1].ravel()
        edge_attr = np.stack([ising.coupling.repeat(2), ising.bias[source], ising.bias[target]], 1)
        return VariableGraph(
            x=torch.tensor(ising.bias[:, None], dtype=torch.float32),
            edge_index=torch.from_numpy(np.stack([source, target])),
            edge_attr=torch.tensor(edge_attr, dtype=torch.float32),
            num_nodes=len(ising.bias),
        )

    @property
    def degrees(self) -> Tensor:
        return self.edge_index[0].bincount(minlength=self.num_nodes)


class MessageGraph(Data):
    """The message mapping: a node for each message i -> j, fed by each k -> i but j -> i.

    x               (messages, 3)   J_ij, b_i, b_j
    edge_index      (2, edges)      (k -> i) -> (i -> j)
    variable_index  (2, messages)   i and j
    bias            (variables,)    b_i
    """

    def __inc__(self, key: str, value: Tensor, *args: object, **kwargs: object) -> int:
        if key == "variable_index":
            return len(self.bias)
        return super().__inc__(key, value, *args, **kwargs)


def reverse(per_edge: Tensor) -> Tensor:
    """For each edge i -> j of a `VariableGraph`, the value of j -> i."""
    return per_edge.unflatten(0, (-1, 2)).flip(1).flatten(0, 1)


def variable_graph(factors: Factors) -> VariableGraph:
    """Build the graph of a model whose evidence is in its unaries.

    An observed spin loses its couplings, which become biases of its neighbours.
    """
    is_ruled_out = np.isneginf(factors.unary)
    ising = to_ising(factors._replace(unary=np.where(is_ruled_out, 0.0, factors.unary)))
    spin = -(is_ruled_out.reshape(-1, 2) @ SPINS)  # 0 for a spin that is not observed
    bias = ising.bias.copy()
    np.add.at(bias, ising.pairs, ising.coupling[:, None] * spin[ising.pairs[:, ::-1]])
    bias = np.where(spin == 0, bias, _OBSERVED_BIAS * spin)
    is_free = (spin[ising.pairs] == 0).all(axis=1)
    return VariableGraph.of(Ising(bias, ising.pairs[is_free], ising.coupling[is_free]))


def message_graph(factors: Factors) -> MessageGraph:
    graph = variable_graph(factors)
    source, target = graph.edge_index.numpy()
    start, incoming = grouped(target, graph.num_nodes)
    degree = np.diff(start)[source]
    feeds = incoming[ranges(start[source], degree)]
    fed = np.repeat(np.arange(len(source)), degree)
    return MessageGraph(
        x=graph.edge_attr,
        edge_index=torch.from_numpy(np.stack([feeds, fed])[:, feeds != fed ^ 1]),
        variable_index=graph.edge_index,
        bias=graph.x[:, 0],
        num_nodes=len(source),
    )
