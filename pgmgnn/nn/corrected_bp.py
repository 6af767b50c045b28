"""Belief propagation whose every step is adjusted by a gated graph network.

The factor update stays exact. A GRU state on each edge, fed by the pooled states of its variable
and its factor, sets four things: the damping, a gain on the message, the weight of the reverse
message, and the cavity's temperature. With its last layer at zero, this is BP with damping 0.5.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pgmgnn.graph.factor_graph import FactorData
from pgmgnn.logspace import segment_sum
from pgmgnn.nn.invariants import MESSAGE_FEATURES, degrees, message_features
from pgmgnn.passing.update import factor_logits, factor_update, normalise, total_messages

_REACH = 8.0


class Propagation(NamedTuple):
    state_logits: Tensor  # (states,)
    entry_logits: Tensor  # (entries,)
    hidden: Tensor  # (variables, width)


def zeroed(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def bounded(log_values: Tensor) -> Tensor:
    """Corrections scale only this part, so they cannot overturn very strong evidence."""
    return _REACH * torch.tanh(log_values / _REACH)


class CorrectedBP(nn.Module):
    def __init__(self, context: int, width: int, steps: int, maximise: bool) -> None:
        super().__init__()
        if steps not in range(1, 1001):
            raise ValueError(f"steps must be an integer from 1 to 1000, not {steps!r}")
        self.steps, self.maximise = steps, maximise
        self.embed = nn.Sequential(
            nn.Linear(context, 2 * width), nn.SiLU(), nn.Linear(2 * width, 2 * width)
        )
        self.from_messages = nn.Linear(MESSAGE_FEATURES, width, bias=False)
        self.from_variable = nn.Linear(2 * width, width, bias=False)
        self.from_factor = nn.Linear(width, width, bias=False)
        self.cell = nn.GRUCell(width, width)
        self.controls = zeroed(nn.Linear(width, 4))

    def forward(self, graph: FactorData, context: Tensor, messages: Tensor) -> Propagation:
        """`context` is (edges, context), and `messages` is where to start from."""
        hidden, standing = self.embed(context).chunk(2, dim=1)
        hidden = hidden.tanh()
        degree, arity = degrees(graph).float().clamp(min=1)[:, None], graph.arity[:, None]

        def pool_variables(hidden: Tensor) -> Tensor:
            total = segment_sum(hidden, graph.edge_variable, len(degree))
            # The mean, and something like the sum that stays bounded at a hub.
            return torch.cat([total / degree, total / (4 + degree / 4)], dim=1)

        messages = normalise(graph, messages)
        totals = total_messages(graph, messages)
        cavities = normalise(graph, totals.index_select(0, graph.slot_state) - messages)
        last_change = torch.zeros_like(messages)
        for _ in range(self.steps):
            update = normalise(graph, factor_update(graph, cavities, self.maximise))
            with torch.no_grad():
                change = update - messages
                features = message_features(graph, totals, cavities, update, change, last_change)
                last_change = change

            at_factors = segment_sum(hidden, graph.edge_factor, len(arity)) / arity
            signal = (
                standing
                + self.from_messages(features)
                + self.from_variable(pool_variables(hidden)).index_select(0, graph.edge_variable)
                + self.from_factor(at_factors).index_select(0, graph.edge_factor)
            )
            hidden = self.cell(signal.relu(), hidden)
            controls = self.controls(hidden).tanh().T.double()
            damping, gain, reverse, sharpness = (
                row.index_select(0, graph.slot_edge) for row in controls
            )

            messages = normalise(graph, torch.lerp(update, messages, (1 + damping) / 2))
            adjustable = bounded(messages)
            heard = messages + gain * adjustable
            totals = total_messages(graph, heard)
            cavities = totals.index_select(0, graph.slot_state) - heard - reverse * adjustable
            cavities = normalise(graph, cavities)
            cavities = cavities + sharpness * bounded(cavities)
        return Propagation(totals, factor_logits(graph, cavities), pool_variables(hidden))
