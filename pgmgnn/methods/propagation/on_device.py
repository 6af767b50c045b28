"""The factor update in torch: batched, differentiable, and on any device.

`pgmgnn.methods.propagation.sweeps` has the equations, and the same update compiled for the CPU.
"""

import torch
from torch import Tensor

from pgmgnn.convert.factor_graph import FactorData, factor_graph
from pgmgnn.methods.propagation.contraction import MESSAGE_FLOOR
from pgmgnn.methods.propagation.wiring import Convergence, Schedule, Wiring, converge
from pgmgnn.model.arrays import Floats
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.runtime.tensors import (
    add_at,
    segment_log_softmax,
    segment_logsumexp,
    segment_max,
)


def total_messages(graph: FactorData, messages: Tensor) -> Tensor:
    return add_at(graph.unary.clone(), graph.slot_state, messages)


def factor_logits(graph: FactorData, cavities: Tensor, rho: Tensor | None = None) -> Tensor:
    table = graph.log_table if rho is None else graph.log_table / rho[graph.entry_factor]
    return add_at(table.clone(), graph.cell_entry, cavities.index_select(0, graph.cell_slot))


def factor_update(
    graph: FactorData, cavities: Tensor, maximise: bool = False, rho: Tensor | None = None
) -> Tensor:
    """Every factor's messages, unnormalised. The model is pruned, so the cavities are finite."""
    logits = factor_logits(graph, cavities, rho).index_select(0, graph.cell_entry)
    reduce = segment_max if maximise else segment_logsumexp
    return reduce(logits, graph.cell_slot, len(cavities)) - cavities


def normalise(graph: FactorData, slots: Tensor) -> Tensor:
    """Give each edge's log vector the maximum 0."""
    peaks = segment_max(slots, graph.slot_edge, len(graph.edge_variable))
    return (slots - peaks.index_select(0, graph.slot_edge)).clamp(min=MESSAGE_FLOOR)


def state_log_beliefs(graph: FactorData, logits: Tensor) -> Tensor:
    return segment_log_softmax(logits, graph.state_variable, len(graph.cardinality))


def iterate_on(
    device: str, wiring: Wiring, messages: Floats, schedule: Schedule, budget: Budget = FIXED_WORK
) -> Convergence:
    """What `iteration.iterate` does on the CPU, with all factors at once."""
    graph = factor_graph(wiring.factors).to(device)
    rho = torch.tensor(wiring.rho, device=device)
    current = torch.tensor(messages, device=device)
    damping = schedule.damping
    slot_rho = rho[graph.edge_factor][graph.slot_edge]

    def advance(first: int, last: int, measured: bool) -> float:
        nonlocal current
        for _ in range(first, last):
            before = current
            totals = total_messages(graph, slot_rho * current)
            cavities = totals[graph.slot_state] - before
            update = factor_update(graph, cavities, wiring.maximise, rho)
            current = normalise(graph, damping * before + (1 - damping) * update)
        if not measured:
            return torch.inf
        change = current - before
        beliefs = state_log_beliefs(graph, totals).exp()
        return torch.maximum(change, -change * beliefs[graph.slot_state]).max().item()

    convergence = converge(advance, schedule, budget, wiring.factors.num_entries)
    messages[:] = current.cpu().numpy()
    return convergence
