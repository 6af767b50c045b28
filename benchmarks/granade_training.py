"""The in-sample and combined experiments of Granade et al.: their data, training and score."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from pgmgnn.model.arrays import Floats
from pgmgnn.model.ising import Ising
from pgmgnn.nn.papers.gated import GatedNetwork
from pgmgnn.training.generators.draft import STRUCTURES
from pgmgnn.training.generators.ising import GRANADE, IsingSet, Split, generator
from pgmgnn.training.loop import Schedule, seeded, train
from pgmgnn.training.recipes.gated import VARIANTS, Labelled, kl_divergence, supervised

Case = tuple[str, int]  # a structure and a size
Score = dict[str, float]

BATCH_SIZE = 50
LEARNING_RATE = 5e-3


@dataclass(frozen=True)
class Plan:
    structures: tuple[str, ...] = ("star", "path", "cycle", "grid", "wheel", "complete")
    sizes: tuple[int, ...] = (9, 16)
    in_sample_models: int = 5000
    combined_models: int = 100  # of each of the 13 structures, shared evenly among the sizes
    validation_models: int = 50
    test_models: int = 1000
    timed_models: int = 20
    steps: int = 500
    seeds: int = 3

    @property
    def cases(self) -> list[Case]:
        return [(structure, n) for n in self.sizes for structure in self.structures]


QUICK = Plan(("path", "wheel"), (5,), 8, 1, 2, 4, timed_models=1, steps=2, seeds=2)


def label(case: Case) -> str:
    return "{}-{}".format(*case)


@cache
def models_of(case: Case, split: Split, count: int) -> tuple[IsingSet, Floats]:
    structure, n = case
    random = generator(0, split, list(STRUCTURES).index(structure), n)
    models = IsingSet.draw([structure] * count, n, GRANADE, random)
    return models, models.marginals()


def score(
    log_odds: Callable[[Ising], Floats], case: Case, count: int, split: Split = Split.TEST
) -> Score:
    """Equation 15 as it is printed, and as the text beside it describes it."""
    models, exact = models_of(case, split, count)
    answers = [log_odds(models[cut].joined()) for cut in _cuts(count)]
    kl = kl_divergence(exact.ravel(), np.concatenate(answers))
    return {"mean_of_log": -np.log10(kl).mean(), "log_of_mean": -np.log10(kl.mean())}


def in_sample(plan: Plan, variant: str, case: Case) -> Score:
    training = _batches(*models_of(case, Split.TRAINING, plan.in_sample_models))
    validation = _batches(*models_of(case, Split.VALIDATION, plan.validation_models))
    network = _fit(plan, variant, training, validation, seed=0)
    return score(network.log_odds, case, plan.test_models)


def combined(plan: Plan, variant: str, seed: int) -> dict[str, Score]:
    training = _mixed(plan, Split.TRAINING, plan.combined_models // len(plan.sizes), seed)
    validation = _mixed(plan, Split.VALIDATION, max(1, plan.validation_models // 10), seed)
    network = _fit(plan, variant, training, validation, seed)
    return {label(case): score(network.log_odds, case, plan.test_models) for case in plan.cases}


@lru_cache(maxsize=2)
def _mixed(plan: Plan, split: Split, each: int, seed: int) -> list[Labelled]:
    batches = []
    for n in plan.sizes:
        random = generator(seed, split, len(STRUCTURES), n)
        models = IsingSet.draw(list(STRUCTURES) * each, n, GRANADE, random)
        batches += _batches(models, models.marginals())
    return batches


def _cuts(count: int) -> list[slice]:
    return [slice(start, start + BATCH_SIZE) for start in range(0, count, BATCH_SIZE)]


def _batches(models: IsingSet, exact: Floats) -> list[Labelled]:
    return [Labelled.of(models[cut], exact[cut]) for cut in _cuts(len(models))]


def _fit(
    plan: Plan, variant: str, training: list[Labelled], validation: list[Labelled], seed: int
) -> GatedNetwork:
    def batch(step: int) -> Labelled:
        epoch, position = divmod(step, len(training))
        return training[np.random.default_rng([seed, epoch]).permutation(len(training))[position]]

    with seeded(seed):
        network = GatedNetwork(**VARIANTS[variant])
    schedule = Schedule(plan.steps, LEARNING_RATE, validations=5)
    train(network, supervised(network, batch, validation), schedule, show_progress=False)
    return network
