"""The choices of Granade et al., which all gated networks share: how to pool, and how to update."""

from collections.abc import Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from pgmgnn.model.domain import suggest
from pgmgnn.runtime.segments import segment_sum

Choice = TypeVar("Choice")

_MAX_SCORE = 3.0


class Sum(nn.Module):
    """An aggregation is `finish(sum of terms(v))`. So one that leaves out a single value, as
    equation 8 does for each neighbour in turn, costs only a subtraction.
    """

    def __init__(self, size: int) -> None:
        super().__init__()

    def terms(self, values: Tensor) -> Tensor:
        return values

    def finish(self, sums: Tensor) -> Tensor:
        return sums


class Attention(Sum):
    """Weights from a softmax over what one receiver gets, times the count of what it gets.

    Even weights thus give the plain sum; a weighted mean could not tell ten like neighbours from
    one. Scores are bounded, so that no term swamps the rest of a float32 sum.
    """

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.score = nn.Sequential(nn.Linear(size, 16), nn.LeakyReLU(), nn.Linear(16, 1), nn.Tanh())

    def terms(self, values: Tensor) -> Tensor:
        weight = (_MAX_SCORE * self.score(values)).exp()
        return torch.cat([weight * values, weight, torch.ones_like(weight)], dim=1)

    def finish(self, sums: Tensor) -> Tensor:
        weighted, weight, count = sums.split([sums.shape[1] - 2, 1, 1], dim=1)
        return weighted * (count / weight.clamp(min=1e-6))


class SumPassing(MessagePassing):
    """A layer that sums its messages. PyG's own sum does not repeat its order on a GPU."""

    def __init__(self) -> None:
        super().__init__(aggr="sum")

    def aggregate(self, inputs: Tensor, index: Tensor, dim_size: int) -> Tensor:
        return segment_sum(inputs, index, dim_size)


AGGREGATIONS = {"sum": Sum, "attention": Attention}
UPDATES: dict[str, type[nn.GRUCell | nn.LSTMCell]] = {"gru": nn.GRUCell, "lstm": nn.LSTMCell}


def choose(setting: str, value: str, choices: Mapping[str, Choice]) -> Choice:
    if value not in choices:
        raise ValueError(f"unknown {setting} {value!r}; {suggest(value, list(choices))}")
    return choices[value]
