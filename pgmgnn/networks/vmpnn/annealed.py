"""The architecture `annealed-map`: a recurrent graph network that steers max-product to a state.

It steers sixteen runs at once (see `pgmgnn.networks.vmpnn.runs`), each with slightly different
weights. That makes their states differ, so that merging them gains, and it is also how the network
learns: it moves towards the weights of the runs that end with the least free energy.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from pgmgnn.networks.network import Network
from pgmgnn.networks.vmpnn.inputs import STATIC_FEATURES, AnnealingInput
from pgmgnn.networks.vmpnn.runs import CONTROLS, FEATURES, Runs
from pgmgnn.runtime.segments import segment_mean
from pgmgnn.runtime.simd import LANES

Jitter = Mapping[nn.Parameter, Tensor]  # what each run adds to a weight: (LANES, *its shape)

_JITTER = 0.1
_SEEN = FEATURES + STATIC_FEATURES + 2  # with the progress, and a constant 1
_SHARED_WIDTH = 4


class Exchange(nn.Module):
    """h_v <- tanh(W [h_v, x_v, mean over v's factors of the mean over their variables of U h_u]).

    Tensors are (LANES, variables, channels).
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.share = _weights(width, _SHARED_WIDTH)
        self.read = _weights(width + _SEEN + _SHARED_WIDTH, width)

    def forward(
        self, hidden: Tensor, seen: Tensor, graph: AnnealingInput, jitter: Jitter
    ) -> Tensor:
        shared = (hidden @ (self.share + jitter[self.share])).transpose(0, 1).flatten(1)
        from_variables = shared.index_select(0, graph.edge_variable)
        of_factors = segment_mean(from_variables, graph.edge_factor, len(graph.arity))
        from_factors = of_factors.index_select(0, graph.edge_factor)
        around = segment_mean(from_factors, graph.edge_variable, len(shared))
        inputs = [hidden, seen, around.view(len(shared), LANES, -1).transpose(0, 1)]
        return (torch.cat(inputs, dim=2) @ (self.read + jitter[self.read])).tanh()


class AnnealedMaxProduct(Network):
    """`entropy_weight` holds the paper's Phi, which only training uses."""

    def __init__(self, width: int = 12, rounds: int = 12, sweeps: int = 4) -> None:
        super().__init__(width=width, rounds=rounds, sweeps=sweeps)
        self.width = width
        self.rounds = rounds
        self.sweeps = sweeps
        self.exchange = Exchange(width)
        self.control = nn.Parameter(torch.zeros(width + _SEEN, CONTROLS))
        self.entropy_weight = nn.Parameter(torch.zeros(STATIC_FEATURES))

    def jitter(self, random: np.random.Generator) -> Jitter:
        """Neighbouring runs get opposite changes."""

        def draw(weight: Tensor) -> Tensor:
            half = torch.from_numpy(random.normal(0, _JITTER, (LANES // 2, *weight.shape))).to(
                weight
            )
            return torch.stack([half, -half], dim=1).flatten(0, 1)

        return {weight: draw(weight) for weight in (*self.exchange.parameters(), self.control)}

    @torch.no_grad()
    def forward(self, graph: AnnealingInput, jitter: Jitter, random: np.random.Generator) -> Runs:
        """The runs at their end."""
        runs = Runs(graph, random)
        hidden = graph.features.new_zeros(LANES, len(graph.features), self.width)
        seen = hidden.new_ones(*hidden.shape[:2], _SEEN)
        seen[..., FEATURES:-2] = graph.features
        for progress in np.linspace(0, 1, self.rounds).tolist():
            seen[..., :FEATURES] = torch.from_numpy(runs.features).permute(2, 1, 0)
            seen[..., -2] = 2 * progress - 1
            hidden = self.exchange(hidden, seen, graph, jitter)
            outputs = torch.cat([hidden, seen], dim=2) @ (self.control + jitter[self.control])
            outputs = (outputs / 2).tanh().permute(2, 1, 0).contiguous()
            runs.advance(outputs.cpu().numpy(), progress, self.sweeps)
        return runs


def _weights(inputs: int, outputs: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(inputs, outputs) / inputs**0.5)
