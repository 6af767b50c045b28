"""What every network has in common, and the way between a checkpoint and a live network."""

import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

from pgmgnn.convert.factor_model import FactorModel
from pgmgnn.model.factors import Factors
from pgmgnn.nn.checkpoint import GATED, Checkpoint, runnable
from pgmgnn.runtime.tensors import single_precision

Setting = int | float | str

# A network works on this many rows at a time, so that its temporaries stay in cache.
BLOCK_SIZE = 4096

Value = TypeVar("Value")

# Stored checkpoints refer to these names, so a name never changes its meaning.
ARCHITECTURES = {
    "general-gated": "pgmgnn.nn.estimator:Estimator",
    "annealed-map": "pgmgnn.nn.annealed:AnnealedMaxProduct",
    "gated": "pgmgnn.nn.papers.gated:GatedNetwork",
    "vmpnn": "pgmgnn.nn.papers.vmpnn:VMPNN",
}


class Network(torch.nn.Module):
    """A module that a checkpoint can rebuild, as `type(network)(**network.settings)`."""

    def __init__(self, **settings: Setting) -> None:
        super().__init__()
        self.settings = settings

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def check(self, model: FactorModel) -> None:
        """Raise if the network cannot read this model; warn if it is far from its training."""


@contextmanager
def predicting(edges: int) -> Iterator[None]:
    """Where a network's input is built and its answer computed, for a graph of this many edges.

    A graph of one block keeps to one thread. Sharing so little work is slower, and by a factor of
    ten or more when the cores are busy. OpenMP's limit, unlike `torch.set_num_threads`, holds for
    the calling thread alone.
    """
    limited = edges <= BLOCK_SIZE and torch.get_num_threads() > 1
    threads = _openmp().limit(limits=1) if limited else nullcontext()
    with threads, single_precision(), torch.inference_mode():
        yield


def passes(batch: Sequence[Factors], slots_per_pass: int) -> Iterator[Sequence[Factors]]:
    """Cut a batch into runs of models, so that a network holds only a few of them at a time."""
    first = 0
    slots = 0
    for last, factors in enumerate(batch, 1):
        slots += factors.num_slots
        if slots >= slots_per_pass or last == len(batch):
            yield batch[first:last]
            first = last
            slots = 0


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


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
