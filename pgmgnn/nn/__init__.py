"""The two papers' networks for any discrete model, as torch modules.

Each takes a batch of the graphs that `to_pyg(model, "state")` makes, and gives one logit for each
state. An engine runs one through its `network` argument, as it does a module of your own.
"""

from pgmgnn.nn.gated_gnn import GatedGNN
from pgmgnn.nn.vmpnn import VMPNN

__all__ = ["VMPNN", "GatedGNN"]
