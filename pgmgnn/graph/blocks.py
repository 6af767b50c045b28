"""Cutting a large factor graph into runs of factors, so that work on each stays in cache."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor

from pgmgnn.graph.factor_graph import FactorData

_BLOCK_EDGES = 8192


class Block(NamedTuple):
    """Some factors, with all the variables and states."""

    whole: FactorData
    factors: slice
    edges: slice
    slots: slice
    entries: slice
    cells: slice

    def graph(self) -> FactorData:
        """Made anew for each use: to keep them all would double the memory."""
        whole, factors, edges, slots, entries, cells = self
        if factors == slice(None):
            return whole
        return FactorData(
            cardinality=whole.cardinality,
            arity=whole.arity[factors],
            edge_factor=whole.edge_factor[edges] - factors.start,
            edge_variable=whole.edge_variable[edges],
            slot_edge=whole.slot_edge[slots] - edges.start,
            slot_state=whole.slot_state[slots],
            log_table=whole.log_table[entries],
            entry_factor=whole.entry_factor[entries] - factors.start,
            cell_entry=whole.cell_entry[cells] - entries.start,
            cell_slot=whole.cell_slot[cells] - slots.start,
        )


def split(graph: FactorData) -> list[Block]:
    """A GPU wants the whole graph at once, and training keeps every block's tensors anyway."""
    if len(graph.edge_factor) <= _BLOCK_EDGES or not graph.unary.is_cpu or torch.is_grad_enabled():
        return [Block(graph, *[slice(None)] * 5)]
    factors = torch.cat([graph.edge_factor[::_BLOCK_EDGES], torch.tensor([len(graph.arity)])])
    edges = torch.searchsorted(graph.edge_factor, factors)
    slots = torch.searchsorted(graph.slot_edge, edges)
    entries = torch.searchsorted(graph.entry_factor, factors)
    cells = torch.searchsorted(graph.cell_entry, entries)
    runs = zip(*map(_slices, (factors, edges, slots, entries, cells)), strict=True)
    return [Block(graph, *slices) for slices in runs]


def _slices(bounds: Tensor) -> list[slice]:
    return [slice(*pair) for pair in itertools.pairwise(bounds.tolist())]
