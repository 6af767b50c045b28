"""Cutting a large factor graph into runs of factors, so that work on each stays in cache."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor

from pgmgnn.graph.factor_graph import FactorData

_BLOCK_EDGES = 4096


class Block(NamedTuple):
    """Some factors and their edges. Factors count from the block's first, and variables do not."""

    edges: slice
    arity: Tensor
    edge_factor: Tensor
    edge_variable: Tensor
    edge_cardinality: Tensor


def split(graph: FactorData) -> list[Block]:
    """A GPU wants the whole graph at once, and training keeps every block's tensors anyway."""
    factor_cuts, edge_cuts = [0, len(graph.arity)], [0, len(graph.edge_factor)]
    if graph.unary.is_cpu and not torch.is_grad_enabled():
        factor_cuts[:1] = graph.edge_factor[::_BLOCK_EDGES].unique().tolist()
        edge_cuts = torch.searchsorted(graph.edge_factor, torch.tensor(factor_cuts)).tolist()

    def block(factors: slice, edges: slice) -> Block:
        own, variables = graph.edge_factor[edges] - factors.start, graph.edge_variable[edges]
        return Block(edges, graph.arity[factors], own, variables, graph.cardinality[variables])

    return list(map(block, _slices(factor_cuts), _slices(edge_cuts)))


def _slices(cuts: list[int]) -> list[slice]:
    return [slice(*pair) for pair in itertools.pairwise(cuts)]
