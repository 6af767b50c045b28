"""The two papers' networks for any discrete model, as torch modules.

Each takes a batch of the graphs that `to_pyg(model, "state")` makes, and gives one logit for each
state. An engine runs one through its `network` argument, as it does a module of your own.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pgmgnn.nn.gated_gnn import GatedGNN
    from pgmgnn.nn.vmpnn import VMPNN

__all__ = ["VMPNN", "GatedGNN"]

# Reading a checkpoint must not load torch, so a network's module is loaded on first use.
_HOMES = {"GatedGNN": "gated_gnn", "VMPNN": "vmpnn"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
