"""The three costly parts of a network's step, in torch and compiled for the CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgmgnn.compiled import inlined, kernel
from pgmgnn.factors import Floats, Ints
from pgmgnn.graph.factor_graph import FactorData, to_factors
from pgmgnn.logspace import segment_log_softmax, segment_sum
from pgmgnn.passing.sweeps import MESSAGE_FLOOR, sweep
from pgmgnn.passing.update import factor_update, normalise, state_log_beliefs
from pgmgnn.passing.wiring import Wiring, softmax, wire

_MAX_CHANGE = 8.0
_STATISTICS = 10


class Slots:
    """Works on vectors with one value per slot. It is differentiable, and runs on any device."""

    def __init__(self, graph: FactorData, maximise: bool) -> None:
        self.graph, self.maximise = graph, maximise

    def normalise(self, values: Tensor) -> Tensor:
        return normalise(self.graph, values)

    def update(self, cavities: Tensor) -> Tensor:
        return self.normalise(factor_update(self.graph, cavities, self.maximise))

    @torch.no_grad()
    def statistics(
        self, totals: Tensor, cavities: Tensor, update: Tensor, change: Tensor, last: Tensor
    ) -> Tensor:
        """(statistics, edges): sums over each edge's slots, which `message_features` reads."""
        graph, num_edges = self.graph, len(self.graph.edge_variable)
        belief = state_log_beliefs(graph, totals).exp()[graph.slot_state]
        message = segment_log_softmax(update, graph.slot_edge, num_edges).exp()
        cavity = segment_log_softmax(cavities, graph.slot_edge, num_edges).exp()
        change, last = (values.clamp(-_MAX_CHANGE, _MAX_CHANGE) for values in (change, last))
        terms = _terms(belief, message, cavity, update, change, last)
        return torch.stack([segment_sum(term, graph.slot_edge, num_edges) for term in terms])


class CompiledSlots(Slots):
    def __init__(self, graph: FactorData, maximise: bool) -> None:
        self.wiring = wire(to_factors(graph), maximise)
        # With a state of its own for each slot, a sweep takes its totals for the cavities.
        own_states = np.arange(len(graph.slot_state), dtype=np.uint32)
        self.unshared = self.wiring._replace(slot_state=own_states)

    def normalise(self, values: Tensor) -> Tensor:
        return torch.from_numpy(_normalise(self.wiring.slot_start, values.numpy()))

    def update(self, cavities: Tensor) -> Tensor:
        messages = np.zeros(len(cavities))
        sweep(self.unshared, messages, cavities.numpy(), 0.0, 0.0)
        return torch.from_numpy(messages)

    def statistics(self, *vectors: Tensor) -> Tensor:
        return torch.from_numpy(_statistics(self.wiring, *(own.numpy() for own in vectors)))


def fastest_slots(graph: FactorData, maximise: bool) -> Slots:
    compiled = graph.unary.is_cpu and not torch.is_grad_enabled()
    return (CompiledSlots if compiled else Slots)(graph, maximise)


def _terms(belief: Any, message: Any, cavity: Any, update: Any, change: Any, last: Any) -> Any:
    """For tensors, or once compiled, for the numbers of one slot."""
    return (
        belief * belief,
        message * message,
        cavity * cavity,
        message * cavity,
        (belief * cavity) ** 0.5,
        belief * update,
        belief * change,
        belief * last,
        belief * change * change,
        belief * change * last,
    )


_slot_terms = inlined(_terms)


@kernel
def _statistics(
    wiring: Wiring, totals: Floats, cavities: Floats, update: Floats, change: Floats, last: Floats
) -> Floats:
    start, states = wiring.slot_start, wiring.slot_state
    belief = softmax(wiring.factors.state_start, totals)
    message, cavity = softmax(start, update), softmax(start, cavities)
    sums = np.zeros((_STATISTICS, len(start) - 1))
    for edge in range(len(start) - 1):
        for slot in range(np.uint64(start[edge]), np.uint64(start[edge + 1])):
            new = min(max(change[slot], -_MAX_CHANGE), _MAX_CHANGE)
            old = min(max(last[slot], -_MAX_CHANGE), _MAX_CHANGE)
            terms = _slot_terms(
                belief[states[slot]], message[slot], cavity[slot], update[slot], new, old
            )
            for row in range(_STATISTICS):
                sums[row, edge] += terms[row]
    return sums


@kernel
def _normalise(start: Ints, values: Floats) -> Floats:
    normalised = np.empty_like(values)
    for edge in range(len(start) - 1):
        own, peak = range(np.uint64(start[edge]), np.uint64(start[edge + 1])), -np.inf
        for slot in own:
            peak = max(peak, values[slot])
        for slot in own:
            normalised[slot] = max(values[slot] - peak, MESSAGE_FLOOR)
    return normalised
