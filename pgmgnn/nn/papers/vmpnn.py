"""The network and the free energy of Cui et al., for Ising models.

(MAP) Inference".

A log function of a spin is `even + odd * x`. The paper's h_i is then `field * x - ln 2cosh(field)`.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from pgmgnn.convert.ising_graphs import VariableGraph, reverse
from pgmgnn.nn.papers.ising import IsingNetwork, mlp
from pgmgnn.runtime.tensors import segment_sum

_MAX_PARAMETER = 1e4  # keeps float32 sums finite
_FIELD_GAIN = 10.0  # the first fields are the paper's biases, which are under 0.05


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


class Messages(NamedTuple):
    """The log message along each directed edge, as a function of the receiver's spin."""

    even: Tensor
    odd: Tensor

    @staticmethod
    def uniform(graph: VariableGraph) -> "Messages":
        return Messages(*graph.edge_attr.new_zeros(2, graph.num_edges))

    def damped(self, proposal: "Messages") -> "Messages":
        return Messages((self.even + proposal.even) / 2, (self.odd + proposal.odd) / 2)


class VMPNN(IsingNetwork):
    """`message_mlp` holds the paper's Psi, and `entropy` its Phi, which only training uses."""

    coupling_limit = 2.0

    def __init__(self, width: int = 32, steps: int = 15) -> None:
        super().__init__(width=width, steps=steps)
        self.steps = steps
        self.message_mlp = mlp(9, width, width, width, width, 3)
        self.entropy = LearnedEntropy()

    def forward(self, graph: VariableGraph) -> Tensor:
        """The log odds of x_i = +1, as (variables,)."""
        return 2 * fields(graph, self.pass_messages(graph)[-1])

    def pass_messages(self, graph: VariableGraph) -> list[Messages]:
        """The messages after each step."""
        path = [Messages.uniform(graph)]
        for step in range(self.steps):
            path.append(path[-1].damped(self.message(graph, path[-1], step)))
        return path[1:]

    def message(self, graph: VariableGraph, messages: Messages, step: int) -> Messages:
        """m_ji = M(h_j, m_ij, theta_ij, ln z_j). M also sees the step and the two degrees.

        The MLP reads only what a flip of either spin leaves alone. It gives the even part, and the
        weights of two terms that flip as the odd part must: max-product's message, and the echo of
        the reverse message.
        """
        coupling = couplings(graph)
        strength = coupling.abs()
        cavity = coupling.sign() * cavity_fields(graph, messages)
        echo = coupling.sign() * reverse(messages.odd)
        seen_cavity = torch.asinh(_FIELD_GAIN * cavity)
        seen_echo = torch.asinh(_FIELD_GAIN * echo)
        invariants = [
            seen_cavity.abs(),
            seen_echo.abs(),
            torch.asinh(seen_cavity * seen_echo),
            2 * strength,
            reverse(messages.even).tanh(),
            torch.asinh(log_normalisers(graph, messages))[graph.edge_index[0]],
            torch.full_like(strength, 2 * step / self.steps),
            *graph.degrees[graph.edge_index].log(),
        ]
        even, direct, echoed = self.message_mlp(torch.stack(invariants, dim=1)).unbind(1)
        max_product = cavity.clamp(-strength, strength)
        odd = 2 * direct.sigmoid() * max_product + echoed.tanh() * strength.clamp(max=1) * echo
        return Messages(even, odd)


def couplings(graph: VariableGraph) -> Tensor:
    return graph.edge_attr[:, 0].clamp(-_MAX_PARAMETER, _MAX_PARAMETER)


def fields(graph: VariableGraph, messages: Messages) -> Tensor:
    """The odd part of h_i = theta_i + sum over neighbours j of m_ji - ln z_i."""
    bias = graph.x[:, 0].clamp(-_MAX_PARAMETER, _MAX_PARAMETER)
    return bias + segment_sum(messages.odd, graph.edge_index[1], graph.num_nodes)


def log_normalisers(graph: VariableGraph, messages: Messages) -> Tensor:
    """ln z_i."""
    even = segment_sum(messages.even, graph.edge_index[1], graph.num_nodes)
    return even + _log_2cosh(fields(graph, messages))


def cavity_fields(graph: VariableGraph, messages: Messages) -> Tensor:
    """For each edge j -> i, the odd part of h_j - m_ij."""
    return fields(graph, messages)[graph.edge_index[0]] - reverse(messages.odd)


def node_beliefs(graph: VariableGraph, messages: Messages) -> Tensor:
    """ln q_i, as (variables, 2): this is h_i."""
    return _times_spins(fields(graph, messages)).log_softmax(dim=1)


def pair_beliefs(graph: VariableGraph, messages: Messages) -> Tensor:
    """ln q_ij, as (pairs, 2, 2), from theta_ij + h_i + h_j - m_ij - m_ji as in BP."""
    first, second = _times_spins(cavity_fields(graph, messages)).view(-1, 2, 2).unbind(1)
    table = _times_spins(_times_spins(couplings(graph)[::2]))
    scores = table + first[:, :, None] + second[:, None, :]
    return scores - scores.logsumexp(dim=(1, 2), keepdim=True)


def sum_product(graph: VariableGraph, messages: Messages) -> Messages:
    """BP's update, which `VMPNN.message` learns to imitate first."""
    cavity = cavity_fields(graph, messages)
    coupling = couplings(graph)
    up = _log_2cosh(cavity + coupling)
    down = _log_2cosh(cavity - coupling)
    return Messages((up + down) / 2 - _log_2cosh(cavity), (up - down) / 2)


def _log_2cosh(values: Tensor) -> Tensor:
    return torch.logaddexp(values, -values)


def _times_spins(values: Tensor) -> Tensor:
    return torch.stack([-values, values], dim=-1)
