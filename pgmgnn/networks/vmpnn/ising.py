"""The network of Cui et al., "Variational Message Passing Neural Network for Maximum-A-Posteriori
(MAP) Inference".

A log function of a spin is `even + odd * x`. The paper's h_i is then `field * x - ln 2cosh(field)`.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pgmgnn.io.pyg.ising import VariableGraph, reverse
from pgmgnn.networks.ising import IsingNetwork, mlp
from pgmgnn.networks.vmpnn.entropy import LearnedEntropy
from pgmgnn.runtime.segments import segment_sum

_MAX_PARAMETER = 1e4  # keeps float32 sums finite
_FIELD_GAIN = 10.0  # the first fields are the paper's biases, which are under 0.05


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
