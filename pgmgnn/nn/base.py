"""What the two networks share: the way from a graph to a pruned model, and back."""

import torch
from torch import Tensor, nn

from pgmgnn.io.pyg.state_graph import StateGraph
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

        A state that the evidence and the zeros plainly rule out gets a logit of -10,000.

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
        logits = self.logits(pruning.factors)
        settled = logits.new_tensor([IMPOSSIBLE_LOGIT, 0.0])
        target = torch.as_tensor(pruning.state_target, device=logits.device)
        return torch.cat([logits, settled])[target]

    def logits(self, factors: Factors) -> Tensor:
        """Give one logit for each state of a pruned model, which may have no variables."""
        raise NotImplementedError
