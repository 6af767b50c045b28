"""Between a checkpoint and a live network."""

import pkgutil
import warnings
from collections.abc import Mapping
from typing import Any

import torch

from pgmgnn.networks.checkpoint import Checkpoint
from pgmgnn.networks.network import Network

# Stored checkpoints refer to these names, so a name never changes its meaning.
ARCHITECTURES = {
    "general-sampling": "pgmgnn.networks.general.network:GeneralNetwork",
    "annealed-map": "pgmgnn.networks.vmpnn.annealed:AnnealedMaxProduct",
    "gated": "pgmgnn.networks.gated.network:GatedNetwork",
    "vmpnn": "pgmgnn.networks.vmpnn.ising:VMPNN",
}
# The networks of these architectures are gone. Each maps to the shipped checkpoint that stands in.
RETIRED = {"general": "general", "general-map": "general-map"}


def runnable(checkpoint: Checkpoint) -> Checkpoint:
    """Return the checkpoint, or with a warning the shipped one that replaces its architecture."""
    if checkpoint.architecture not in RETIRED:
        return checkpoint
    replacement = RETIRED[checkpoint.architecture]
    warnings.warn(
        f"the checkpoint's architecture {checkpoint.architecture!r} is retired, so the shipped "
        f"checkpoint {replacement!r} is used in its place; run fit again to tune that one",
        stacklevel=2,
    )
    return Checkpoint.load(replacement)


def to_checkpoint(network: Network, recipe: Mapping[str, Any], seed: int) -> Checkpoint:
    names = {location: name for name, location in ARCHITECTURES.items()}
    architecture = names[f"{type(network).__module__}:{type(network).__name__}"]
    weights = {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}
    return Checkpoint(architecture, dict(network.settings), dict(recipe), seed, weights)


def to_network(checkpoint: Checkpoint, device: str | torch.device = "cpu") -> Network:
    """Build the checkpoint's network on `device`, ready to predict.

    Raises:
        ValueError: The architecture is unknown, or the settings or weights do not fit it.
    """
    checkpoint = runnable(checkpoint)
    if checkpoint.architecture not in ARCHITECTURES:
        raise ValueError(
            f"the checkpoint has the unknown architecture {checkpoint.architecture!r}; "
            "a later release of pgmgnn may read it"
        )
    build = pkgutil.resolve_name(ARCHITECTURES[checkpoint.architecture])
    weights = {name: torch.tensor(array).float() for name, array in checkpoint.weights.items()}
    try:
        # The meta device allocates nothing, and leaves the user's random numbers alone.
        with torch.device("meta"):
            network = build(**checkpoint.settings)
        network.load_state_dict(weights, assign=True)
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ValueError(
            f"the checkpoint does not fit its architecture {checkpoint.architecture!r}: {cause}"
        ) from None
    return network.to(device).eval()
