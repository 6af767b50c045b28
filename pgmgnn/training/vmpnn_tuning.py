"""Tuning the second paper's networks to a user's models, on the free energy and with no labels."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.io.pyg.ising import VariableGraph
from pgmgnn.methods.anytime import MAX_PRODUCT
from pgmgnn.model.arrays import Ints
from pgmgnn.model.cells import best_unaries
from pgmgnn.model.factors import Factors, repeated, side_by_side
from pgmgnn.model.ising import to_ising
from pgmgnn.networks.vmpnn.ising import VMPNN as IsingVMPNN
from pgmgnn.nn.free_energy import Problem, in_own_units
from pgmgnn.nn.vmpnn import VMPNN, Weights
from pgmgnn.runtime.budget import FIXED_WORK
from pgmgnn.simplify.pruning import prune
from pgmgnn.training.loop import train
from pgmgnn.training.muon import Muon
from pgmgnn.training.objective import Objective, Schedule
from pgmgnn.training.pieces import Cutter
from pgmgnn.training.recipes.vmpnn import Loss

_HELD_BACK = 6  # One example in this many is held back, up to `_MOST_HELD_BACK`.
_MOST_HELD_BACK = 48
_FEWEST_EXAMPLES = 24
# A larger model would slow each step for little gain, so the network learns from pieces of it.
_MOST_ENTRIES = 20_000
_VALIDATIONS = 5

# Each step of `VMPNN` runs this many copies of one model, with noise of these sizes in the weights.
_COPIES = 16
_INNER_NOISE = 0.1
_OUTER_NOISE = 0.05
_LEAST_SPREAD = 0.002  # of the copies' free energies, for each variable
_LEARNING_RATE = 7e-3
# A way to anneal that is learned over this many rounds only gains from being drawn out.
_MOST_ROUNDS = 24

_ISING_BATCH = 12
_ISING_LEARNING_RATE = 3e-3


class Energies(NamedTuple):
    """On the held-back examples: the mean energy of the state found, for each variable."""

    bp: float
    before: float
    after: float


def tune_on_free_energy(
    network: VMPNN | IsingVMPNN,
    models: Sequence[Factors],
    steps: int,
    time_limit: float | None = None,
    seed: int = 0,
    state_file: Path | None = None,
    show_progress: bool = True,
) -> Energies:
    """Train the network in place. It keeps its weights unless others do better on held-back models.

    Args:
        network: A `pgmgnn.nn.VMPNN`, or the network of `ising-vmpnn`, on the device to train on.
        models: They have their evidence in their unaries, and need not be pruned.
        steps: The most training steps.
        time_limit: The most seconds of training.
        seed: It picks the held-back models and the batches.
        state_file: Where to keep progress, so that the same call resumes.
        show_progress: Whether to show a progress bar.

    Raises:
        ImpossibleEvidenceError: A model has no possible state.
        ValueError: The models leave nothing to learn.
    """
    examples = _examples(models, np.random.default_rng(seed))
    count = min(max(len(examples) // _HELD_BACK, 1), _MOST_HELD_BACK)
    training = examples[count:]
    if not training:
        raise ValueError("the models are too few or too simple for the network to learn from")
    held_back = side_by_side(examples[:count])

    schedule = partial(Schedule, steps, validations=_VALIDATIONS, time_limit=time_limit)
    if isinstance(network, VMPNN):
        validate = partial(_mean_energy, partial(_state, network), held_back)
        objective = _evolution(network, training, validate, seed)
        pace = schedule(_LEARNING_RATE)
    else:
        validate = partial(_mean_energy, partial(_spins, network), held_back)
        objective = _gradient_descent(network, training, validate, seed)
        pace = schedule(_ISING_LEARNING_RATE, optimizer=Muon)
    of_bp = _mean_energy(lambda one: MAX_PRODUCT.mode(one, FIXED_WORK).values, held_back)
    before = validate()
    after = train(network, objective, pace, state_file, show_progress)
    return Energies(of_bp, before, after)


def _evolution(
    network: VMPNN, training: list[Factors], validate: Callable[[], float], seed: int
) -> Objective:
    """Minimise the free energy G over Psi, and maximise it over Phi.

    G's own gradient sees only as far as the nearest local minimum. On a glass it teaches the
    network to freeze early, which is worse than no training. So Psi follows an evolution strategy
    (Salimans et al.), which compares copies whose weights were changed in opposite ways.
    """

    def loss(index: int, step: int) -> Tensor:
        random = np.random.default_rng([seed, index])
        inner, outer = network.weights
        problem = Problem.of(repeated(training[random.integers(len(training))], _COPIES), inner)
        inner_change = _opposite_pairs(inner, random)
        outer_change = _opposite_pairs(outer, random)
        with torch.no_grad():
            changed = inner + _INNER_NOISE * inner_change, outer + _OUTER_NOISE * outer_change
            hidden = network.unroll(problem, Weights(*changed), min(network.steps, _MOST_ROUNDS))
        energies = network.free_energy(problem, hidden).view(_COPIES, -1).mean(dim=1)
        # Each model counts alike, unless its copies all end as good as each other.
        costs = energies.detach() - energies.detach().mean()
        costs = costs / (costs.std() + _LEAST_SPREAD)
        along = (inner_change * inner).sum(dim=(1, 2)) + (outer_change * outer).sum(dim=(1, 2))
        # The first term's gradient is the strategy's estimate. The second's reaches only Phi.
        return (costs * along).mean() - energies.mean()

    return Objective(batch=lambda index: index, loss=loss, validation_error=validate)


def _opposite_pairs(weight: Tensor, random: np.random.Generator) -> Tensor:
    half = weight.new_tensor(random.standard_normal((_COPIES // 2, *weight.shape)))
    return torch.cat([half, -half])


def _gradient_descent(
    network: IsingVMPNN, training: list[Factors], validate: Callable[[], float], seed: int
) -> Objective:
    """Go on as the recipe of `ising-vmpnn` does, on these models."""

    def batch(index: int) -> VariableGraph:
        chosen = np.random.default_rng([seed, index]).integers(len(training), size=_ISING_BATCH)
        models = [training[one] for one in chosen]
        graph = VariableGraph.of(to_ising(side_by_side(models)))
        sizes = torch.tensor([model.num_variables for model in models])
        graph.batch = torch.repeat_interleave(sizes)
        return graph.to(network.device)

    # The recipe's mirror term buys the paper's accuracy at a cost in score, so it is left out.
    return Objective(batch, partial(Loss(mirror_weight=0).alternating, network), validate)


def _examples(models: Sequence[Factors], random: np.random.Generator) -> list[Factors]:
    """Return the pruned models in a random order, with pieces where they are too large or few."""
    pruned = []
    for index, model in enumerate(models):
        try:
            pruned.append(prune(model).factors.unshared())
        except ImpossibleEvidenceError:
            message = f"model {index} has no state of positive probability"
            raise ImpossibleEvidenceError(message) from None
    pruned = [model for model in pruned if model.num_factors]
    examples = []
    for index in random.permutation(len(pruned)):
        model = pruned[index]
        own = [model] if model.num_entries <= _MOST_ENTRIES else []
        missing = -(-_FEWEST_EXAMPLES // len(pruned)) - len(own)
        if missing:
            own += itertools.islice(Cutter(model, maximise=True).pieces(random), missing)
        examples += own
    return examples


def _mean_energy(solve: Callable[[Factors], Ints], factors: Factors) -> float:
    """Score a state in the network's units, in which every model and every zero counts."""
    return -in_own_units(factors).log_score(solve(factors)) / factors.num_variables


@torch.no_grad()
def _state(network: VMPNN, factors: Factors) -> Ints:
    return best_unaries(factors._replace(unary=network.logits(factors).double().cpu().numpy()))


def _spins(network: IsingVMPNN, factors: Factors) -> Ints:
    return (network.log_odds(to_ising(factors)) > 0).astype(np.int64)
