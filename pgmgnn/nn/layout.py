"""The index tensors that messages travel along.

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

_BYTES_PER_TERM = 150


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
