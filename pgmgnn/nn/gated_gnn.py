"""The gated graph neural network of Granade et al., for any discrete model.

Equation numbers are those of their paper, "Inference in Probabilistic Graphical Models by Graph
Neural Networks - Reproduction and Extension".
"""

from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import relu6, softsign

from pgmgnn.model.factors import Factors
from pgmgnn.nn.base import AGGREGATIONS, UPDATES, FactorNetwork, Sum, SumPassing, choose
from pgmgnn.nn.compiled import records as gating
from pgmgnn.nn.layout import Layout, carry, cell_values, factor_messages, lay_out, pair_conditionals
from pgmgnn.nn.loops import Loops, find_loops, loop_corrections
from pgmgnn.runtime.tensors import segment_log_softmax, segment_sum

_LARGEST_SIZE = 1000
_LEAST_UNARY = -1e6  # so that it stays finite in float32


class Problem(NamedTuple):
    """A pruned model, as the tensors that every step reads."""

    layout: Layout
    loops: Loops
    values: Tensor  # (cells,) log tables
    unary: Tensor  # (states,) normalised
    log_size: Tensor  # (states,) the log of the variable's number of states
    strength: Tensor  # (slots,) from 0 for a constant table, to 1 for a steep one

    @staticmethod
    def of(factors: Factors, like: Tensor) -> "Problem":
        """Lay a model out, with the type and the device of `like`."""
        factors = factors.unshared()
        layout = lay_out(factors, like.device)
        variable = layout.state_variable
        peaks = np.maximum.reduceat(factors.unary, factors.state_start[:-1])
        unary = factors.unary - peaks.repeat(factors.cardinalities)
        unary = unary.clip(min=_LEAST_UNARY)
        lowest = np.minimum.reduceat(factors.log_table, factors.entry_start[:-1])
        return Problem(
            layout,
            find_loops(factors, like.device),
            cell_values(factors, layout, like),
            segment_log_softmax(like.new_tensor(unary), variable, factors.num_variables),
            like.new_tensor(np.log(factors.cardinalities))[variable],
            like.new_tensor(np.tanh(factors.table_maxima() - lowest))[layout.slot_factor],
        )


class Memory(NamedTuple):
    """What one step hands to the next."""

    messages: Tensor  # (slots,) log messages from factors to variables
    cavities: Tensor  # (slots,) log messages from variables to factors
    log_beliefs: Tensor  # (states,)
    received: Tensor  # (slots, message_size) the paper's m_ji
    hidden: Tensor  # (states, state_size) the paper's h_i
    cell: Tensor  # (states, state_size) used by an LSTM alone


class GatedGNN(FactorNetwork):
    """A gated graph neural network that gives the marginals of any discrete model.

    The paper keeps a hidden vector for each variable, which fixes the number of states. This
    network keeps one for each state, and one for each state on each edge, so that its weights
    serve any number of states in any order. The vectors travel beside the messages of belief
    propagation, and steer them. Untrained, the network is BP with damping 0.5.

    Args:
        update: the recurrent cell, "gru" or "lstm".
        aggregation: how a state pools what its factors send, "sum" or "attention".
        state_size: the length of each state's hidden vector.
        message_size: the length of the vectors on the edges.
        steps: the rounds of message passing. News travels one factor in each.

    Raises:
        ValueError: if a choice is unknown, or a size is not a positive integer.

    Examples:
        >>> from pgmgnn import ising_model, to_pyg
        >>> GatedGNN()(to_pyg(ising_model("grid", 9, seed=0), "state")).shape
        torch.Size([18])
    """

    def __init__(
        self,
        update: Literal["gru", "lstm"] = "gru",
        aggregation: Literal["sum", "attention"] = "sum",
        state_size: int = 16,
        message_size: int = 16,
        steps: int = 16,
    ) -> None:
        super().__init__()
        sizes = {"state_size": state_size, "message_size": message_size, "steps": steps}
        for name, size in sizes.items():
            if not isinstance(size, int | np.integer) or not 1 <= size <= _LARGEST_SIZE:
                raise ValueError(
                    f"{name} must be an integer from 1 to {_LARGEST_SIZE}, not {size!r}"
                )
        self.steps = steps
        pool = choose("aggregation", aggregation, AGGREGATIONS)(message_size)
        self.exchange = Exchange(state_size, message_size, pool)
        self.control = nn.Linear(message_size, gating.CONTROLS, bias=False)
        cell = choose("update", update, UPDATES)
        self.cell = cell(2 * message_size + gating.STATE_FEATURES, state_size)
        self.readout = nn.Sequential(nn.Linear(state_size, 32), nn.SiLU(), nn.Linear(32, 2))
        for weight in (self.control.weight, *self.readout[-1].parameters()):
            nn.init.zeros_(weight)

    def logits(self, factors: Factors) -> Tensor:
        problem = Problem.of(factors, self.control.weight)
        return self.read(*self.unroll(problem))

    def unroll(self, problem: Problem) -> tuple[Tensor, Tensor]:
        """Take every step, and give the last log beliefs and hidden vectors."""
        layout = problem.layout
        num_slots = len(layout.slot_state)
        hidden = problem.unary.new_zeros(len(problem.unary), self.cell.hidden_size)
        memory = Memory(
            messages=hidden.new_zeros(num_slots),
            cavities=(problem.unary + problem.log_size)[layout.slot_state],
            log_beliefs=problem.unary,
            received=hidden.new_zeros(num_slots, self.control.in_features),
            hidden=hidden,
            cell=hidden,
        )
        for step in range(self.steps):
            if torch.is_grad_enabled():
                memory = Memory._make(map(_with_less_gradient, memory))
            memory = self._step(problem, memory, step)
        return memory.log_beliefs, memory.hidden

    def read(self, log_beliefs: Tensor, hidden: Tensor) -> Tensor:
        """Equation 14: p_i = softmax(R(h_i)). Here R sharpens and shifts the last belief."""
        sharpness, shift = self.readout(hidden).unbind(dim=1)
        return log_beliefs * (1 + softsign(sharpness)) + shift

    def _step(self, problem: Problem, old: Memory, step: int) -> Memory:
        layout = problem.layout
        plain, conditionals, loops, features = _propagate(problem, old)
        received, pooled = self.exchange(problem, old, conditionals, features)

        # The vector on each edge says how far to follow BP's message, and how to correct it.
        controls = softsign(self.control(received)).T
        loops_in, loops_out = controls[gating.LOOPS_IN :].split(gating.LOOP_KINDS)
        proposed = (1 + controls[gating.SCALE]) * plain + (loops_in * loops).sum(dim=0)
        proposed = proposed + gating.LARGEST_SHIFT * controls[gating.SHIFT]
        messages = torch.lerp(old.messages, proposed, (1 + controls[gating.GATE]) / 2)

        totals = problem.unary + segment_sum(messages, layout.slot_state, len(problem.unary))
        log_beliefs = segment_log_softmax(totals, layout.state_variable, layout.num_variables)
        cavities = (log_beliefs + problem.log_size).index_select(0, layout.slot_state)
        cavities = cavities - (1 + controls[gating.REVERSE]) * messages
        cavities = cavities + (loops_out * loops).sum(dim=0)
        cavities = cavities + gating.LARGEST_SHIFT * controls[gating.CAVITY_SHIFT]

        hidden, cell = self._update(problem, old, pooled, log_beliefs, step)
        return Memory(messages, cavities, log_beliefs, received, hidden, cell)

    def _update(
        self, problem: Problem, old: Memory, pooled: Tensor, log_beliefs: Tensor, step: int
    ) -> tuple[Tensor, Tensor]:
        """Equation 13: h_i = U(h_i, m_i). A state also reads its variable's expected m_i."""
        variable = problem.layout.state_variable
        beliefs = log_beliefs.exp()
        expected = segment_sum(beliefs[:, None] * pooled, variable, problem.layout.num_variables)
        features = _squash(
            log_beliefs + problem.log_size,
            2 * beliefs,
            2 * (problem.unary + problem.log_size),
            problem.log_size,
            torch.full_like(beliefs, step / self.steps),
            torch.full_like(beliefs, 1 / (1 + step)),
        )
        inputs = torch.cat([pooled, expected.index_select(0, variable), features], dim=1)
        if isinstance(self.cell, nn.LSTMCell):
            return self.cell(inputs, (old.hidden, old.cell))
        return self.cell(inputs, old.hidden), old.cell


class Exchange(SumPassing):
    """Passes the hidden vectors through the factors, from the states of one variable to another's.

    PyG's edges here are the slots: each leads from a factor to one state of one of its variables.
    """

    def __init__(self, state_size: int, message_size: int, pool: Sum) -> None:
        super().__init__()
        self.project = nn.Linear(state_size, 2 * message_size)
        self.mix = nn.Linear(message_size + gating.SLOT_FEATURES, message_size)
        self.pool = pool

    def forward(
        self, problem: Problem, old: Memory, conditionals: Tensor, features: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Give m_ji for each slot, and m_i for each state."""
        layout = problem.layout
        own, outgoing = self.project(old.hidden).index_select(0, layout.slot_state).chunk(2, dim=1)
        # Equation 8 leaves out what the sender heard from the receiver. Which state sends is not
        # known, so the receiver gets an expectation under P(sender's state | receiver's state).
        incoming = carry(layout, conditionals, outgoing - old.received)
        # Equation 11: m_ji = M(h_j, h_i, e_ji). A factor that says nothing sends nothing.
        received = relu6(own + self.mix(torch.cat([incoming, features], dim=1)))
        received = received * problem.strength[:, None]
        # Equation 12: m_i is the sum over neighbours j of m_ji.
        edge_index = torch.stack([layout.slot_factor, layout.slot_state])
        sums = self.propagate(edge_index, received=received, size=(None, len(old.hidden)))
        return received, self.pool.finish(sums) / 2

    def message(self, received: Tensor) -> Tensor:
        return self.pool.terms(received)


def _propagate(problem: Problem, old: Memory) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Take one step of plain BP.

    Returns:
        Its messages, P(x_j | x_i) for each pair, the loop terms, and the features e_ji.
    """
    layout = problem.layout
    plain, of_cells = factor_messages(layout, problem.values, old.cavities)
    log_size = problem.log_size.index_select(0, layout.slot_state)
    plain = segment_log_softmax(plain, layout.slot_edge, layout.num_edges) + log_size
    plain = plain.clamp(min=gating.LEAST_MESSAGE)
    # Gradients through these would slow each step by a fifth, and train no better.
    with torch.no_grad():
        conditionals = pair_conditionals(layout, of_cells.detach())
        energy = segment_sum(of_cells * problem.values, layout.cell_slot, len(plain))
        beliefs = segment_log_softmax(plain + old.cavities, layout.slot_edge, layout.num_edges)
        loops = 2 * loop_corrections(layout, problem.loops, conditionals, beliefs.exp())
    features = _squash(
        plain,
        plain - old.messages,
        old.cavities,
        old.log_beliefs.index_select(0, layout.slot_state) + log_size,
        energy,
        problem.strength,
        *loops,
    )
    return plain, conditionals, loops, features


def _with_less_gradient(values: Tensor) -> Tensor:
    return torch.lerp(values.detach(), values, gating.GRADIENT_DECAY)


def _squash(*features: Tensor) -> Tensor:
    return gating.FEATURE_LIMIT * softsign(torch.stack(features) / gating.FEATURE_LIMIT).T
