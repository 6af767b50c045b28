"""The neural-augmented free energy of Cui et al., for Ising models."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from pgmgnn.io.pyg.ising import VariableGraph
from pgmgnn.networks.ising import mlp


class LogBeliefs(NamedTuple):
    nodes: Tensor  # (variables, 2)
    pairs: Tensor  # (pairs, 2, 2)

    @staticmethod
    def independent(graph: VariableGraph, nodes: Tensor) -> "LogBeliefs":
        """q_ij = q_i q_j."""
        first, second = nodes[graph.edge_index[:, ::2]]
        return LogBeliefs(nodes, first[:, :, None] + second[:, None, :])

    def entropies(self) -> tuple[Tensor, Tensor]:
        """H(q_i) and H(q_ij)."""
        nodes, pairs = (-(logs.exp() * logs).flatten(1).sum(dim=1) for logs in self)
        return nodes, pairs

    def disagreement(self, graph: VariableGraph) -> Tensor:
        """For each edge i -> j, how far q_ij summed over x_j lies from q_i, between 0 and 1."""
        pairs = self.pairs.exp()
        from_pairs = torch.stack([pairs[:, 1, :].sum(1), pairs[:, :, 1].sum(1)], dim=1)
        return (from_pairs.ravel() - self.nodes[graph.edge_index[0], 1].exp()).abs()


def average_energy(graph: VariableGraph, beliefs: LogBeliefs) -> Tensor:
    """U = - sum_i E[b_i x_i] - sum_ij E[J_ij x_i x_j]."""
    spins = beliefs.nodes.new_tensor([-1.0, 1.0])
    mean = beliefs.nodes.exp() @ spins
    correlation = beliefs.pairs.exp() @ spins @ spins
    return -(graph.x[:, 0] * mean).sum() - (graph.edge_attr[::2, 0] * correlation).sum()


def bethe_entropy(graph: VariableGraph, beliefs: LogBeliefs) -> Tensor:
    """The fixed entropy that BP uses: sum_ij H(q_ij) - sum_i (degree_i - 1) H(q_i)."""
    nodes, pairs = beliefs.entropies()
    return pairs.sum() + nodes.sum() - nodes[graph.edge_index[0]].sum()


class LearnedEntropy(nn.Module):
    """H = sum_i a_i H(q_i) + sum_ij exp(e_ij) H(q_ij) + sum_i sum_j relu(d_ij) (H(q_ij) - H(q_i)).

    Each term is an entropy or a conditional entropy, with a weight that is not negative, so H is
    concave on consistent beliefs. The paper leaves a_i free; here it is a softplus. Small networks
    give the weights, so that one H serves every graph.
    """

    def __init__(self) -> None:
        super().__init__()
        self.node_mlp = mlp(2, 16, 1)
        self.edge_mlp = mlp(3, 16, 2)

    def forward(self, graph: VariableGraph, beliefs: LogBeliefs) -> Tensor:
        a, e, d = self.coefficients(graph)
        nodes, pairs = beliefs.entropies()
        conditional = pairs.repeat_interleave(2) - nodes[graph.edge_index[0]]
        return (a * nodes).sum() + (e.exp() * pairs).sum() + (d.relu() * conditional).sum()

    def coefficients(self, graph: VariableGraph) -> tuple[Tensor, Tensor, Tensor]:
        """a for each variable, e for each pair and d for each directed edge."""
        degree = graph.degrees.log1p()
        a = softplus(self.node_mlp(torch.stack([degree, graph.x[:, 0].abs()], dim=1))[:, 0])
        edge_features = torch.stack([*degree[graph.edge_index], graph.edge_attr[:, 0].abs()], dim=1)
        e, d = self.edge_mlp(edge_features).unbind(1)
        return a, e.view(-1, 2).mean(dim=1), d
