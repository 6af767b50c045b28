"""How the architecture `annealed-map` learns, in its recipe and in `fit`."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from pgmgnn.convert.factor_graph import FactorData
from pgmgnn.model.factors import Factors
from pgmgnn.nn.annealed import AnnealedMaxProduct, Runs, annealing_input
from pgmgnn.runtime.simd import LANES
from pgmgnn.runtime.tensors import segment_mean
from pgmgnn.training.loop import Objective
from pgmgnn.training.recipes.vmpnn import EPSILON

BATCH_SIZE = 2
LEARNING_RATE = 3e-3
_SCORED_AT_ONCE = 12
_LEAST_SPREAD = 0.02
_LEAST_ENERGY = 0.02  # for each variable; added, so that a model with none to lose stays tame


class AnnealingGraph(FactorData):
    """An `AnnealingInput` as a graph that PyG can batch."""

    features: Tensor


def annealing_graph(factors: Factors) -> AnnealingGraph:
    return AnnealingGraph(num_nodes=factors.num_variables, **annealing_input(factors)._asdict())


def annealed_objective(
    network: AnnealedMaxProduct,
    training: Sequence[FactorData],
    validation: Sequence[FactorData],
    seed: int,
) -> Objective:
    """min over Psi and max over Phi of the free energy G = U - epsilon H.

    G's own gradient sees only as far as the nearest local minimum, and teaches the network to
    freeze at once. So Psi follows an evolution strategy's estimate (Salimans et al.), which
    compares runs whose weights were changed in opposite ways.
    """
    held_back = in_batches(validation, network.device)

    def drawn_batch(step: int) -> FactorData:
        chosen = np.random.default_rng([seed, step]).integers(len(training), size=BATCH_SIZE)
        return Batch.from_data_list([training[index] for index in chosen])

    def loss(batch: AnnealingGraph, step: int) -> Tensor:
        # Under torchrun the processes share a step, but not a batch.
        random = np.random.default_rng([seed, step, len(batch.log_table)])
        jitter = network.jitter(random)
        runs = network(batch, jitter, random)
        entropy = _entropy(batch, runs, batch.features @ network.entropy_weight)
        costs = _log(_per_model(batch, runs.energies()) - EPSILON * entropy.detach())
        costs = costs - costs.mean(dim=1, keepdim=True)
        # Each model counts alike, unless its runs all end as good as each other.
        costs = costs / (costs.std(dim=1, keepdim=True) + _LEAST_SPREAD)
        # The runs will be merged, so the best of them matter more than the worst.
        losses = 1 - LANES * (-costs).softmax(dim=1).mean(dim=0)
        along = sum((change * weight).flatten(1).sum(dim=1) for weight, change in jitter.items())
        return (losses * along).mean() + entropy.mean()

    def log_energy() -> float:
        return float(_log(torch.cat([_energies(network, batch) for batch in held_back])).mean())

    return Objective(drawn_batch, loss, log_energy)


def network_energy(network: AnnealedMaxProduct, batch: AnnealingGraph) -> float:
    """U of the network's beliefs, summed over the models."""
    return float(_energies(network, batch).mean(dim=1).sum())


def max_product_energy(network: AnnealedMaxProduct, batch: AnnealingGraph) -> float:
    """The same for as many plain sweeps."""
    plain = Runs(batch, np.random.default_rng(0))
    plain.max_product(network.rounds * network.sweeps)
    return float(_per_model(batch, plain.energies()).mean(dim=1).sum())


def in_batches(examples: Sequence[FactorData], device: torch.device) -> list[AnnealingGraph]:
    firsts = range(0, len(examples), _SCORED_AT_ONCE)
    batches = (list(examples[first : first + _SCORED_AT_ONCE]) for first in firsts)
    return [Batch.from_data_list(batch).to(device) for batch in batches]


def _energies(network: AnnealedMaxProduct, batch: AnnealingGraph) -> Tensor:
    """Of the best quarter of each model's runs."""
    random = np.random.default_rng(0)
    energies = _per_model(batch, network(batch, network.jitter(random), random).energies())
    return energies.sort(dim=1).values[:, : LANES // 4]


def _entropy(batch: AnnealingGraph, runs: Runs, phi: Tensor) -> Tensor:
    """The beliefs are a product, so the paper's H is a weighted sum of the variables' entropies.

    The weights are positive, so H is concave. They average 1, or Phi would shrink them to nothing.
    """
    weights = 1 + phi.tanh()[:, None] / 2
    entropies = torch.as_tensor(runs.entropies(), device=phi.device)
    return _per_model(batch, weights * entropies) / _per_model(batch, weights)


def _per_model(batch: AnnealingGraph, of_variables: Tensor | np.ndarray) -> Tensor:
    values = torch.as_tensor(of_variables, device=batch.batch.device)
    return segment_mean(values, batch.batch, batch.num_graphs)


def _log(energies: Tensor) -> Tensor:
    return (energies + _LEAST_ENERGY).log()
