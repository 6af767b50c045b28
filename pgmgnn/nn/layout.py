"""The index tensors that messages travel along, and one step of belief propagation on them.

An *edge* joins a factor to one of its variables, and a *slot* is an (edge, state) pair: it holds
one number of a message. A *cell* is an (entry, slot) pair, where the entry of the factor's table
agrees with the slot's state. A *pair* is a receiving slot with a sending slot of another edge of
the same factor. A name such as `cell_slot` reads "for each cell, its slot".
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pgmgnn.model.arrays import Ints, lengths, owners, ranges, starts
from pgmgnn.model.cells import cells_of
from pgmgnn.model.factors import Factors
from pgmgnn.model.structure import per_structure
from pgmgnn.runtime.memory import require_memory
from pgmgnn.runtime.tensors import segment_max, segment_sum

_BYTES_PER_TERM = 150

# A zero's log value. It is finite so that it can be multiplied by its probability.
_LOG_ZERO = -1e20


class Layout(NamedTuple):
    """Cells and pairs are sorted by their receiving slot."""

    num_variables: int
    num_edges: int
    state_variable: Tensor
    slot_state: Tensor
    slot_edge: Tensor
    slot_factor: Tensor
    cell_slot: Tensor
    cell_entry: Tensor
    pair_start: Tensor  # (slots + 1,)
    pair_receiver: Tensor
    pair_sender: Tensor
    pair_reverse: Tensor
    # A *term* is a cell with the slot that another edge has at the same entry. Where all factors
    # are pairwise, cells, pairs and terms are one and the same.
    term_cell: Tensor
    term_pair: Tensor

    @property
    def is_pairwise(self) -> bool:
        return len(self.term_cell) == len(self.cell_slot)


class Pairs:
    """Where each pair of slots stands in a model's list of pairs."""

    def __init__(self, factors: Factors) -> None:
        self.edge_size = factors.cardinalities[factors.edge_variable]
        self.slot_start = starts(self.edge_size)
        self.slot_edge = owners(self.slot_start)
        self.slot_factor = owners(factors.edge_start)[self.slot_edge]
        factor_slot_start = self.slot_start[factors.edge_start]
        self._first_sender = factor_slot_start[self.slot_factor]
        self._own_size = self.edge_size[self.slot_edge]
        self.start = starts(lengths(factor_slot_start)[self.slot_factor] - self._own_size)

    def position(self, receiver: Ints, sender: Ints) -> Ints:
        skipped = np.where(sender > receiver, self._own_size[receiver], 0)
        return self.start[receiver] + sender - self._first_sender[receiver] - skipped

    def ends(self) -> tuple[Ints, Ints]:
        """List each pair's receiver and sender."""
        receiver = owners(self.start)
        sender = ranges(self._first_sender, lengths(self.start))
        is_past_own = sender >= self.slot_start[self.slot_edge[receiver]]
        return receiver, sender + is_past_own * self._own_size[receiver]


@per_structure
@torch.inference_mode(False)  # training may find it in the cache
def lay_out(factors: Factors, device: torch.device) -> Layout:
    """Build the layout of a pruned model that has a table for each factor."""
    arities = factors.arities
    num_terms = int(factors.table_sizes @ (arities * (arities - 1)))
    require_memory(_BYTES_PER_TERM * num_terms, "the network")
    pairs = Pairs(factors)
    receiver, sender = pairs.ends()

    entry_arity, edges, values = cells_of(factors, np.arange(len(factors.log_table)))
    first_cell = starts(entry_arity)
    slots = pairs.slot_start[edges] + values
    order = slots.argsort(kind="stable")
    cell_slot = slots[order]
    cell_entry = owners(first_cell)[order]

    num_others = entry_arity[cell_entry] - 1
    term_cell = owners(starts(num_others))
    others = ranges(first_cell[cell_entry], num_others)
    others += others >= order[term_cell]

    arrays = {
        "state_variable": owners(factors.state_start),
        "slot_state": factors.slot_states(),
        "slot_edge": pairs.slot_edge,
        "slot_factor": pairs.slot_factor,
        "cell_slot": cell_slot,
        "cell_entry": cell_entry,
        "pair_start": pairs.start,
        "pair_receiver": receiver,
        "pair_sender": sender,
        "pair_reverse": pairs.position(sender, receiver),
        "term_cell": term_cell,
        "term_pair": pairs.position(cell_slot[term_cell], slots[others]),
    }
    tensors = {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}
    return Layout(factors.num_variables, len(factors.edge_variable), **tensors)


def cell_values(factors: Factors, layout: Layout, like: Tensor) -> Tensor:
    """Give each cell its entry's log value less the table's highest, in the type of `like`."""
    below_peak = factors.log_table - factors.table_maxima()[factors.entry_factors()]
    return like.new_tensor(np.maximum(below_peak, _LOG_ZERO)).index_select(0, layout.cell_entry)


def factor_messages(
    layout: Layout, values: Tensor, cavities: Tensor, maximise: bool = False
) -> tuple[Tensor, Tensor]:
    """Compute m_fi(x_i) = log sum over x_f of exp(theta_f(x_f) + sum over j != i of c_jf(x_j)).

    Args:
        values: (cells,) theta_f, from `cell_values`.
        cavities: (slots,) c_jf, the finite log message from each variable to each factor.
        maximise: whether to take the maximum in place of the sum.

    Returns:
        The messages (slots,), which are not normalised, and P(x_f | x_i) for each cell.
    """
    num_slots = len(cavities)
    incoming = cavities.index_select(0, layout.pair_sender)
    if not layout.is_pairwise:
        terms = incoming.index_select(0, layout.term_pair)
        incoming = segment_sum(terms, layout.term_cell, len(values))
    logits = values + incoming
    peak = segment_max(logits if maximise else logits.detach(), layout.cell_slot, num_slots)
    weights = (logits - peak.index_select(0, layout.cell_slot)).exp()
    total = segment_sum(weights, layout.cell_slot, num_slots)
    conditionals = weights / total.index_select(0, layout.cell_slot)
    return (peak if maximise else peak + total.log()), conditionals


def pair_conditionals(layout: Layout, conditionals: Tensor) -> Tensor:
    """Sum P(x_f | x_i) of each cell to P(x_j | x_i) of each pair."""
    if layout.is_pairwise:
        return conditionals
    terms = conditionals.index_select(0, layout.term_cell)
    return segment_sum(terms, layout.term_pair, len(layout.pair_sender))


def carry(layout: Layout, weights: Tensor, sent: Tensor) -> Tensor:
    """Give each slot the weighted sum of its senders' vectors.

    Args:
        weights: (pairs,). With P(x_j | x_i), the result is an expectation given x_i.
        sent: (slots, size).
    """
    return _Carry.apply(layout, weights, sent)


class _Carry(torch.autograd.Function):
    """A sparse matrix product. Each pair has a reverse, so the transpose needs no sorting."""

    @staticmethod
    def forward(context, layout: Layout, weights: Tensor, sent: Tensor) -> Tensor:  # type: ignore[no-untyped-def]
        context.layout = layout
        context.save_for_backward(weights, sent)
        return _weighted_sums(layout, weights, sent)

    @staticmethod
    def backward(context, gradient: Tensor) -> tuple[None, Tensor | None, Tensor]:  # type: ignore[no-untyped-def]
        layout = context.layout
        weights, sent = context.saved_tensors
        of_weights = None
        if context.needs_input_grad[1]:
            of_weights = torch.linalg.vecdot(
                gradient.index_select(0, layout.pair_receiver),
                sent.index_select(0, layout.pair_sender),
            )
        transposed = weights.index_select(0, layout.pair_reverse)
        return None, of_weights, _weighted_sums(layout, transposed, gradient)


def _weighted_sums(layout: Layout, weights: Tensor, rows: Tensor) -> Tensor:
    """`embedding_bag` gathers, weighs and sums in one pass, five times faster than three calls."""
    return torch.nn.functional.embedding_bag(
        layout.pair_sender,
        rows.detach().contiguous(),
        layout.pair_start,
        mode="sum",
        per_sample_weights=weights.detach(),
        include_last_offset=True,
    )
