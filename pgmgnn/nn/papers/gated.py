"""The gated networks of Granade et al., "Inference in Probabilistic Graphical Models by Graph
Neural Networks - Reproduction and Extension". Equation numbers are that paper's.
"""

import torch
from torch import Tensor, nn

from pgmgnn.convert.ising_graphs import VariableGraph, reverse
from pgmgnn.nn.base import AGGREGATIONS, UPDATES, Sum, SumPassing, choose
from pgmgnn.nn.papers.ising import IsingNetwork, mlp
from pgmgnn.runtime.tensors import segment_sum

_MAX_INPUT = 5.0  # a stronger coupling or bias acts on a neighbour much as this one does
_BIAS_GAIN = 4.0  # the paper's biases are this many times weaker than its couplings


class VariableMapping(SumPassing):
    """A hidden state for each variable.

    The first and last layers of the MLP M are linear, so they run once per variable, not per edge.
    """

    def __init__(self, state_size: int, hidden_size: int, aggregation: type[Sum]) -> None:
        super().__init__()
        self.sender = nn.Linear(state_size, hidden_size, bias=False)
        self.receiver = nn.Linear(state_size, hidden_size, bias=False)
        self.hidden = nn.Linear(hidden_size, hidden_size)
        self.output = nn.Linear(hidden_size, state_size, bias=False)
        self.pool = aggregation(hidden_size)

    def num_states(self, graph: VariableGraph) -> int:
        return graph.num_nodes

    def forward(self, state: Tensor, graph: VariableGraph, edge_input: Tensor) -> Tensor:
        """Equation 12: m_i is the sum over neighbours j of m_ji."""
        ends = self.sender(state), self.receiver(state)
        sums = self.propagate(graph.edge_index, end=ends, edge_input=edge_input)
        return self.output(self.pool.finish(sums))

    def message(self, end_j: Tensor, end_i: Tensor, edge_input: Tensor) -> Tensor:
        """Equation 11: m_ji = M(h_j, h_i, e_ji)."""
        return self.pool.terms(self.hidden(end_j.add_(end_i).add_(edge_input).relu_()).relu_())

    def per_variable(self, state: Tensor, graph: VariableGraph) -> Tensor:
        """Equation 14 reads h_i."""
        return state


class MessageMapping(SumPassing):
    """A hidden state for each directed edge.

    This passes messages along the edges of `MessageGraph` without listing them, since their number
    is quadratic in the degrees.
    """

    def __init__(self, state_size: int, hidden_size: int, aggregation: type[Sum]) -> None:
        super().__init__()
        self.sender = nn.Linear(state_size, hidden_size, bias=False)
        self.hidden = nn.Linear(hidden_size, hidden_size)
        self.output = nn.Linear(hidden_size, state_size, bias=False)
        self.pool = aggregation(state_size)

    def num_states(self, graph: VariableGraph) -> int:
        return graph.num_edges

    def forward(self, state: Tensor, graph: VariableGraph, edge_input: Tensor) -> Tensor:
        """Equation 8: m_ij = M(sum of h_ki over the neighbours k of i other than j, e_ij)."""
        terms = self.pool.terms(state)
        sums = self.propagate(graph.edge_index, terms=terms, size=graph.size())
        others = self.pool.finish(sums.index_select(0, graph.edge_index[0]).sub_(reverse(terms)))
        return self.output(self.hidden(self.sender(others).add_(edge_input).relu_()).relu_())

    def message(self, terms: Tensor) -> Tensor:
        return terms

    def per_variable(self, state: Tensor, graph: VariableGraph) -> Tensor:
        """Equation 10 reads the sum over neighbours j of h_ji."""
        return segment_sum(state, graph.edge_index[1], graph.num_nodes)


_MAPPINGS = {"variable": VariableMapping, "message": MessageMapping}


class GatedNetwork(IsingNetwork):
    """All five variants. Trained on MAP labels, the default one is the Node-GNN of Yoon et al."""

    coupling_limit = 5.0

    def __init__(
        self,
        mapping: str = "variable",
        update: str = "gru",
        aggregation: str = "sum",
        state_size: int = 32,
        hidden_size: int = 64,
        steps: int = 10,
    ) -> None:
        super().__init__(
            mapping=mapping,
            update=update,
            aggregation=aggregation,
            state_size=state_size,
            hidden_size=hidden_size,
            steps=steps,
        )
        self.steps = steps
        self.edge_input = nn.Linear(3, hidden_size)  # the part of M's first layer that reads e_ij
        pool = choose("aggregation", aggregation, AGGREGATIONS)
        self.mapping = choose("mapping", mapping, _MAPPINGS)(state_size, hidden_size, pool)
        self.cell = choose("update", update, UPDATES)(state_size, state_size)
        self.readout = mlp(state_size, hidden_size, hidden_size, 1)

    def forward(self, graph: VariableGraph) -> Tensor:
        """The log odds of x_i = +1, as (variables,)."""
        sign, edge_attr = fix_gauge(graph)
        gain = edge_attr.new_tensor([1.0, _BIAS_GAIN, _BIAS_GAIN])
        edge_input = self.edge_input(edge_attr.clamp(-_MAX_INPUT, _MAX_INPUT) * gain)
        state = memory = edge_input.new_zeros(self.mapping.num_states(graph), self.cell.hidden_size)
        for _ in range(self.steps):
            state, memory = self.update(self.mapping(state, graph, edge_input), state, memory)
        from_neighbours = self.readout(self.mapping.per_variable(state, graph))[:, 0]
        # Biases enter only along edges, so R gives what the neighbours add to a variable's own.
        return 2 * graph.x[:, 0] + sign * from_neighbours * (graph.degrees > 0)

    def update(self, message: Tensor, state: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Equations 9 and 13: h = U(h, m). Only an LSTM uses the memory."""
        if isinstance(self.cell, nn.LSTMCell):
            return self.cell(message, (state, memory))
        return self.cell(message, state), memory


def fix_gauge(graph: VariableGraph) -> tuple[Tensor, Tensor]:
    """The sign that makes each bias positive, and `edge_attr` once the spins are so flipped.

    Flipping a spin only renames its states, so the network need not learn that symmetry.
    """
    # The margin keeps rounding errors from deciding the sign of a bias that is meant to be zero.
    sign = torch.where(graph.x[:, 0] < -1e-6, -1.0, 1.0)
    source, target = sign[graph.edge_index]
    return sign, graph.edge_attr * torch.stack([source * target, source, target], dim=1)
