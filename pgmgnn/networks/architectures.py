"""Between a checkpoint and a live network."""

import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import torch

from pgmgnn.networks.checkpoint import GATED, Checkpoint, runnable
from pgmgnn.networks.network import Network
from pgmgnn.runtime.precision import single_precision

Value = TypeVar("Value")

# Stored checkpoints refer to these names, so a name never changes its meaning.
ARCHITECTURES = {
    "general-gated": "pgmgnn.networks.estimator.network:Estimator",
    "annealed-map": "pgmgnn.networks.vmpnn.annealed:AnnealedMaxProduct",
    "gated": "pgmgnn.networks.gated.network:GatedNetwork",
    "vmpnn": "pgmgnn.networks.vmpnn.ising:VMPNN",
}


def with_gated(checkpoint: Checkpoint, gated: Checkpoint) -> Checkpoint:
    """Put a gated network into a checkpoint for marginals, in place of any that it has."""
    rest = _without_gated(checkpoint)
    weights = {f"{GATED}.{name}": weight for name, weight in gated.weights.items()}
    return replace(
        rest,
        settings={**rest.settings, GATED: dict(gated.settings)},
        recipe={**rest.recipe, GATED: dict(gated.recipe)},
        weights={**rest.weights, **weights},
    )


def gated_part(checkpoint: Checkpoint) -> Checkpoint:
    """Take out a checkpoint's gated network. One of format 1 has none, and gets the shipped one."""
    if GATED not in checkpoint.settings:
        checkpoint = Checkpoint.load("general")
    weights = {
        name.removeprefix(f"{GATED}."): weight
        for name, weight in checkpoint.weights.items()
        if name.startswith(f"{GATED}.")
    }
    recipe = checkpoint.recipe.get(GATED, {})
    return Checkpoint("general-gated", checkpoint.settings[GATED], recipe, checkpoint.seed, weights)


def _without_gated(checkpoint: Checkpoint) -> Checkpoint:
    def others(fields: Mapping[str, Value]) -> dict[str, Value]:
        return {name: value for name, value in fields.items() if name.split(".")[0] != GATED}

    return replace(
        checkpoint, settings=others(checkpoint.settings), weights=others(checkpoint.weights)
    )


def to_checkpoint(network: Network, recipe: Mapping[str, object], seed: int) -> Checkpoint:
    names = {location: name for name, location in ARCHITECTURES.items()}
    architecture = names[f"{type(network).__module__}:{type(network).__name__}"]
    weights = {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}
    return Checkpoint(architecture, dict(network.settings), dict(recipe), seed, weights)


@single_precision()
def to_network(checkpoint: Checkpoint, device: str | torch.device = "cpu") -> Network:
    """Build the checkpoint's network on `device`, ready to predict.

    Raises:
        ValueError: The architecture is unknown, or the settings or weights do not fit it.
    """
    checkpoint = _without_gated(runnable(checkpoint))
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
