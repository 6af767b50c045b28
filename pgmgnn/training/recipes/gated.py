"""Training the gated networks by cross-entropy against exact labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import log_expit, xlogy
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from pgmgnn.convert.ising_graphs import VariableGraph
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.nn.architectures import to_checkpoint
from pgmgnn.nn.checkpoint import Checkpoint
from pgmgnn.nn.papers.gated import GatedNetwork
from pgmgnn.training.generators.draft import STRUCTURES
from pgmgnn.training.generators.ising import GRANADE, IsingSet, Split, generator
from pgmgnn.training.loop import Objective, Schedule, seeded, train
from pgmgnn.training.muon import Muon
from pgmgnn.training.recipes.run import Run

VARIANTS: dict[str, dict[str, Any]] = {
    "variable-gru": {"mapping": "variable", "update": "gru"},
    "variable-lstm": {"mapping": "variable", "update": "lstm"},
    "message-gru": {"mapping": "message", "update": "gru"},
    "message-lstm": {"mapping": "message", "update": "lstm"},
    "message-attention": {"mapping": "message", "update": "gru", "aggregation": "attention"},
}


@dataclass(frozen=True)
class _Effort:
    state_size: int
    steps: int
    extra_complete: int = 0  # models added to each batch of 9 spins


# A state per variable costs far less than one per edge, so it can be wider and train for longer.
_EFFORTS = dict.fromkeys(VARIANTS, _Effort(32, 9000)) | {
    "variable-gru": _Effort(64, 11_000),
    "variable-lstm": _Effort(64, 20_000, extra_complete=32),
}
_LEARNING_RATE = 4e-3
_BATCH_SIZE = 24
# Small models teach the most for their cost, and these three structures are the hardest.
_SIZES = [9, 9, 9, 9, *range(9, 17), 16]
_STRUCTURES = [*STRUCTURES, "grid", "wheel", "complete", "complete"]
_EXTRA_GRIDS = 24  # in each batch of 16 spins, the only ones with a 4x4 grid
_SHARE_WITH_EVIDENCE = 0.1


class Labelled(NamedTuple):
    graph: VariableGraph
    target: Tensor  # p(x_i = +1), or the MAP state

    @staticmethod
    def of(models: IsingSet, target: Floats | Ints) -> "Labelled":
        return Labelled(VariableGraph.of(models.joined()), torch.tensor(target).float().ravel())


def supervised(
    network: GatedNetwork, batch: Callable[[int], Labelled], validation: list[Labelled]
) -> Objective:
    def cross_entropy(labelled: Labelled, step: int = 0) -> Tensor:
        graph, target = (part.to(network.device) for part in labelled)
        return binary_cross_entropy_with_logits(network(graph), target)

    def validation_error() -> float:
        return float(np.mean([cross_entropy(labelled).item() for labelled in validation]))

    return Objective(batch, cross_entropy, validation_error)


def kl_divergence(exact: Floats, log_odds: Floats) -> Floats:
    """KL(p || q) of each variable in nats, floored at 1e-16, given p(+1) and q's log odds."""
    negative_entropy = xlogy(exact, exact) + xlogy(1 - exact, 1 - exact)
    cross_entropy = -exact * log_expit(log_odds) - (1 - exact) * log_expit(-log_odds)
    return np.maximum(negative_entropy + cross_entropy, 1e-16)


def train_gated(run: Run) -> Checkpoint:
    """The recipe of the five `ising-<variant>` checkpoints. Every step sees fresh models."""
    variant = run.recipe.removeprefix("ising-")
    effort = _EFFORTS[variant]
    with seeded(run.seed):
        network = GatedNetwork(**VARIANTS[variant], state_size=effort.state_size).to(run.device)

    def batch(step: int) -> Labelled:
        return _draw(effort, generator(run.seed, Split.TRAINING, step))

    validation = [
        _draw(effort, generator(run.seed, Split.VALIDATION, i)) for i in range(run.scaled(40))
    ]
    schedule = Schedule(run.scaled(effort.steps), _LEARNING_RATE, optimizer=Muon)
    objective = supervised(network, batch, validation)
    train(network, objective, schedule, run.file("state.ckpt"), run.show_progress)
    recipe = {"name": run.recipe, "steps": schedule.steps, "batch_size": _BATCH_SIZE}
    return to_checkpoint(network, recipe, run.seed)


def _draw(effort: _Effort, random: np.random.Generator) -> Labelled:
    structures = random.choice(_STRUCTURES, _BATCH_SIZE).tolist()
    n = int(random.choice(_SIZES))
    structures += {9: ["complete"] * effort.extra_complete, 16: ["grid"] * _EXTRA_GRIDS}.get(n, [])
    models = IsingSet.draw(structures, n, GRANADE, random)
    # An observed variable adds its coupling to each neighbour's bias.
    observed = (random.random((len(models), 1)) < _SHARE_WITH_EVIDENCE) * random.random()
    neighbours_observed = random.poisson(2 * observed, models.bias.shape)
    models = replace(models, bias=random.normal(models.bias, np.sqrt(neighbours_observed)))
    return Labelled.of(models, models.marginals())
