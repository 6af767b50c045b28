"""Belief propagation whose every step is adjusted by a gated graph network.

The factor update stays exact. A GRU state on each edge, fed by the pooled states of its variable
and its factor, sets four things: the damping, a gain on the message, the weight of the reverse
message, and the cavity's temperature. With its last layer at zero, this is BP with damping 0.5.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pgmgnn.graph.blocks import Block, split
from pgmgnn.graph.factor_graph import FactorData
from pgmgnn.logspace import segment_sum
from pgmgnn.nn.invariants import MESSAGE_FEATURES, degrees, message_features
from pgmgnn.passing.update import (
    factor_logits,
    factor_update,
    normalise,
    state_log_beliefs,
    sum_states,
)

_REACH = 8.0


class Propagation(NamedTuple):
    state_logits: Tensor  # (states,)
    entry_logits: Tensor  # (entries,)
    hidden: Tensor  # (variables, 2 * width)


class _Edges(NamedTuple):
    hidden: Tensor  # (edges, width)
    standing: Tensor  # (edges, width) the part of the GRU's input that never changes
    messages: Tensor  # (slots,), as are the rest
    heard: Tensor  # what the variable takes in: the message with its gain
    withheld: Tensor  # what the cavity leaves out again
    sharpness: Tensor  # of the cavity
    change: Tensor  # that the last update asked for


class _Variables(NamedTuple):
    totals: Tensor  # (states,)
    beliefs: Tensor  # (states,)
    certainty: Tensor  # (variables,)
    signal: Tensor  # (variables, width)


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

    def forward(self, graph: FactorData, description: Tensor | None = None) -> Propagation:
        """From the graph's `messages` and `edge_features`, and a `description` of each variable."""
        blocks = split(graph)
        states = [self._start(block, description) for block in blocks]
        degree = degrees(graph).float().clamp(min=1)[:, None]
        totals, pooled = _gather(graph, blocks, states, degree)
        for _ in range(self.steps):
            with torch.no_grad():
                beliefs = state_log_beliefs(graph, totals).exp()
                certainty = sum_states(graph, beliefs * beliefs)
            variables = _Variables(totals, beliefs, certainty, self.from_variable(pooled))
            for index, block in enumerate(blocks):
                states[index] = self._step(block.graph(), states[index], variables)
            totals, pooled = _gather(graph, blocks, states, degree)

        parts = zip(map(Block.graph, blocks), states, strict=True)
        logits = [factor_logits(part, _cavities(part, state, totals)) for part, state in parts]
        return Propagation(totals, torch.cat(logits), pooled)

    def _start(self, block: Block, description: Tensor | None) -> _Edges:
        graph, context = block.graph(), block.whole.edge_features[block.edges]
        if description is not None:
            context = torch.cat([context, description[graph.edge_variable]], dim=1)
        hidden, standing = self.embed(context).chunk(2, dim=1)
        messages = normalise(graph, block.whole.messages[block.slots])
        zeros = torch.zeros_like(messages)
        return _Edges(
            hidden.tanh(), standing.contiguous(), messages, messages, messages, zeros, zeros
        )

    def _step(self, graph: FactorData, state: _Edges, variables: _Variables) -> _Edges:
        cavities = _cavities(graph, state, variables.totals)
        update = normalise(graph, factor_update(graph, cavities, self.maximise))
        with torch.no_grad():
            change = update - state.messages
            features = message_features(
                graph,
                variables.beliefs,
                variables.certainty,
                cavities,
                update,
                change,
                state.change,
            )
        at_factors = segment_sum(state.hidden, graph.edge_factor, len(graph.arity))
        at_factors = self.from_factor(at_factors / graph.arity[:, None])
        signal = (
            state.standing
            + self.from_messages(features)
            + variables.signal.index_select(0, graph.edge_variable)
            + at_factors.index_select(0, graph.edge_factor)
        )
        hidden = self.cell(signal.relu(), state.hidden)
        controls = self.controls(hidden).tanh().T.double()
        damping, gain, reverse, sharpness = (
            row.index_select(0, graph.slot_edge) for row in controls
        )

        messages = normalise(graph, torch.lerp(update, state.messages, (1 + damping) / 2))
        adjustable = bounded(messages)
        heard = messages + gain * adjustable
        withheld = heard + reverse * adjustable
        return _Edges(hidden, state.standing, messages, heard, withheld, sharpness, change)


def _cavities(graph: FactorData, state: _Edges, totals: Tensor) -> Tensor:
    cavities = normalise(graph, totals.index_select(0, graph.slot_state) - state.withheld)
    return cavities + state.sharpness * bounded(cavities)


def _gather(
    graph: FactorData, blocks: list[Block], states: list[_Edges], degree: Tensor
) -> tuple[Tensor, Tensor]:
    """Each state's log belief, and the pooled GRU states of each variable's edges."""
    totals = graph.unary.clone()
    hidden = degree.new_zeros(len(degree), states[0].hidden.shape[1])
    for block, state in zip(blocks, states, strict=True):
        totals.index_add_(0, graph.slot_state[block.slots], state.heard)
        hidden.index_add_(0, graph.edge_variable[block.edges], state.hidden)
    # The mean, and something like the sum that stays bounded at a hub.
    return totals, torch.cat([hidden / degree, hidden / (4 + degree / 4)], dim=1)
