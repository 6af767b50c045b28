"""Training V-MPNN: first to imitate BP, then on the free energy. Neither sees a MAP label."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import scatter

from pgmgnn.convert.ising_graphs import VariableGraph
from pgmgnn.nn.architectures import to_checkpoint
from pgmgnn.nn.checkpoint import Checkpoint
from pgmgnn.nn.papers.vmpnn import (
    VMPNN,
    LogBeliefs,
    Messages,
    average_energy,
    bethe_entropy,
    fields,
    node_beliefs,
    pair_beliefs,
    sum_product,
)
from pgmgnn.training.generators.draft import STRUCTURES
from pgmgnn.training.generators.ising import CUI, IsingSet, Split, generator
from pgmgnn.training.loop import Objective, Schedule, seeded, train
from pgmgnn.training.muon import Muon
from pgmgnn.training.recipes.run import Run

EPSILON = 1e-4
PRETRAINING_STEPS = 400
STEPS = 1500
LEARNING_RATE = 5e-3
_SIZES = (9, 15)
_BATCH = [*STRUCTURES] * 2
_STEPS_PER_ROUND = 10  # the last of each round updates Phi, and the others Psi


@dataclass(frozen=True)
class Loss:
    """The free energy G = U - epsilon H, plus `mirror_loss`. The defaults train `ising-vmpnn`.

    The paper takes pair beliefs from the messages. Nothing ties those to the node beliefs, so a
    network can lower U by pleasing each edge apart. Independent pairs always agree with the nodes.
    """

    entropy: Literal["learned", "bethe"] = "learned"
    pairs: Literal["independent", "messages"] = "independent"
    mirror_weight: float = 3.0

    def beliefs(self, graph: VariableGraph, messages: Messages) -> LogBeliefs:
        nodes = node_beliefs(graph, messages)
        if self.pairs == "independent":
            return LogBeliefs.independent(graph, nodes)
        return LogBeliefs(nodes, pair_beliefs(graph, messages))

    def __call__(self, network: VMPNN, graph: VariableGraph) -> Tensor:
        path = network.pass_messages(graph)
        beliefs = self.beliefs(graph, path[-1])
        entropy = network.entropy if self.entropy == "learned" else bethe_entropy
        free_energy = average_energy(graph, beliefs) - EPSILON * entropy(graph, beliefs)
        return free_energy / graph.num_nodes + self.mirror_weight * mirror_loss(graph, path)

    def alternating(self, network: VMPNN, graph: VariableGraph, step: int) -> Tensor:
        """min over Psi, in turn with max over Phi of G, which is min over Phi of H."""
        phi_turn = self.entropy == "learned" and (step + 1) % _STEPS_PER_ROUND == 0
        with _frozen(network.message_mlp if phi_turn else network.entropy):
            if phi_turn:
                beliefs = self.beliefs(graph, network.pass_messages(graph)[-1])
                return network.entropy(graph, beliefs) / graph.num_nodes
            return self(network, graph)


@contextmanager
def _frozen(module: torch.nn.Module) -> Iterator[None]:
    """What is computed in here passes no gradient to the module."""
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    module.requires_grad_(False)
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad_(True)


def mirror_loss(graph: VariableGraph, path: list[Messages]) -> Tensor:
    """Pull the fields at each step towards the decoded state or its mirror, whichever scores more.

    The two differ only in the biases' energy. G is flat around each, so its gradient cannot choose
    between them. The choice falls early, while the fields are tiny: hence their scale is removed.
    """

    def model_mean(values: Tensor) -> Tensor:
        return scatter(values, graph.batch, dim=-1, reduce="mean")[..., graph.batch]

    history = torch.stack([fields(graph, messages) for messages in path])
    decoded = history[-1].detach().sign()
    better = decoded * model_mean(decoded * graph.x[:, 0]).sign()
    return 1 - (better * (history / (model_mean(history.abs()) + 1e-6)).tanh()).mean()


def imitation_loss(network: VMPNN, graph: VariableGraph, index: int) -> Tensor:
    """The squared error of one update, at a point along damped BP's own path."""
    messages, step = Messages.uniform(graph), index % network.steps
    for _ in range(step):
        messages = messages.damped(sum_product(graph, messages))
    learned, target = network.message(graph, messages, step), sum_product(graph, messages)
    return (torch.stack(learned) - torch.stack(target)).square().mean()


def draw(seed: int, split: Split, index: int) -> IsingSet:
    random = generator(seed, split, index)
    return IsingSet.draw(_BATCH, int(random.choice(_SIZES)), CUI, random)


def pretrain(run: Run) -> VMPNN:
    with seeded(run.seed):
        network = VMPNN().to(run.device)
    validation = _validation(run)
    objective = Objective(
        batch=lambda step: _graph(run, Split.TRAINING, step),
        loss=lambda graph, step: imitation_loss(network, graph, step),
        validation_error=lambda: _mean(
            [imitation_loss(network, graph, index) for index, graph in enumerate(validation)]
        ),
    )
    schedule = Schedule(run.scaled(PRETRAINING_STEPS), 5e-3, validations=2, optimizer=Muon)
    train(network, objective, schedule, run.file("imitation.ckpt"), run.show_progress)
    return network


def minimise(loss: Loss, network: VMPNN, run: Run) -> None:
    validation = _validation(run)
    objective = Objective(
        batch=lambda step: _graph(run, Split.TRAINING, PRETRAINING_STEPS + step),
        loss=lambda graph, step: loss.alternating(network, graph, step),
        validation_error=lambda: _mean([loss(network, graph) for graph in validation]),
    )
    schedule = Schedule(run.scaled(STEPS), LEARNING_RATE, validations=5, optimizer=Muon)
    state_file = run.file(f"{loss.entropy}-{loss.pairs}-{loss.mirror_weight:g}.ckpt")
    train(network, objective, schedule, state_file, run.show_progress)


def train_vmpnn(run: Run) -> Checkpoint:
    """The recipe of `ising-vmpnn`. Every step sees fresh models."""
    network = pretrain(run)
    minimise(Loss(), network, run)
    recipe = {
        "name": run.recipe,
        "pretraining_steps": run.scaled(PRETRAINING_STEPS),
        "steps": run.scaled(STEPS),
        "batch_size": len(_BATCH),
    }
    return to_checkpoint(network, recipe, run.seed)


def _graph(run: Run, split: Split, index: int) -> VariableGraph:
    models = draw(run.seed, split, index)
    graph = VariableGraph.of(models.joined())
    graph.batch = torch.arange(graph.num_nodes) // models.n
    return graph.to(run.device)


def _validation(run: Run) -> list[VariableGraph]:
    return [_graph(run, Split.VALIDATION, index) for index in range(run.scaled(30))]


def _mean(values: list[Tensor]) -> float:
    return float(np.mean([value.item() for value in values]))
