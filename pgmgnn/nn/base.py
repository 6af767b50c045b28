"""What the two networks share: the way from a graph to a pruned model, and back."""

import torch
from torch import Tensor, nn

from pgmgnn.io.pyg.state_graph import StateGraph
from pgmgnn.model.arrays import Ints
from pgmgnn.model.factors import Factors
from pgmgnn.simplify.pruning import prune

# Its exp is 0 even in float64. Unlike -inf, it leaves a cross-entropy free of NaN.
IMPOSSIBLE_LOGIT = -1e4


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
