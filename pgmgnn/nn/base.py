"""What the networks share: the way from a graph to a pruned model, and Granade et al.'s choices."""

from collections.abc import Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from pgmgnn.convert.state_graph import StateGraph
from pgmgnn.model.arrays import Ints
from pgmgnn.model.domain import suggest
from pgmgnn.model.factors import Factors
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.tensors import segment_sum

# Its exp is 0 even in float64. Unlike -inf, it leaves a cross-entropy free of NaN.
IMPOSSIBLE_LOGIT = -1e4

Choice = TypeVar("Choice")

_MAX_SCORE = 3.0


class FactorNetwork(nn.Module):
    """A network that passes messages on a model's own tables, and so ignores `x` and `edge_attr`.

    A subclass implements `logits`.
    """

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, graph: StateGraph) -> Tensor:
        """Give one logit for each state of a graph, or of a batch of graphs.

        Args:
            graph: What `to_pyg(model, "state")` or a `DataLoader` of such graphs gives.

        Returns:
            The logits. A state that the evidence and the zeros plainly rule out gets -10,000.

        Raises:
            TypeError: if the graph is not of the "state" mapping.
            ImpossibleEvidenceError: if they rule out every state of some variable.
        """
        if not isinstance(graph, StateGraph):
            raise TypeError(
                f'{type(self).__name__} reads the graphs of to_pyg(model, "state"), '
                f"not a {type(graph).__name__}"
            )
        pruning = prune(graph.to_factors())
        return with_settled_states(self.logits(pruning.factors), pruning.state_target)

    def logits(self, factors: Factors) -> Tensor:
        """Give one logit for each state of a pruned model, which may have no variables."""
        raise NotImplementedError


def with_settled_states(logits: Tensor, state_target: Ints) -> Tensor:
    """From a pruned model's logits, give those of the model that it was pruned from."""
    settled = logits.new_tensor([IMPOSSIBLE_LOGIT, 0.0])
    return torch.cat([logits, settled])[torch.as_tensor(state_target, device=logits.device)]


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
