"""The recipe of the `general` checkpoint. Families that it never trains on choose its weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from tqdm import tqdm

from pgmgnn.networks.architectures import to_checkpoint, with_gated
from pgmgnn.networks.checkpoint import Checkpoint
from pgmgnn.networks.general.network import GeneralNetwork
from pgmgnn.runtime.jobs import job_map
from pgmgnn.training.batches import BATCH_SIZE
from pgmgnn.training.examples import TEST, TRAINING, VALIDATION
from pgmgnn.training.general_tuning import general_objective
from pgmgnn.training.generators.draft import log_uniform
from pgmgnn.training.generators.families import FAMILIES, LARGE, LEFT_OUT
from pgmgnn.training.loop import train
from pgmgnn.training.muon import Muon
from pgmgnn.training.objective import Schedule
from pgmgnn.training.recipes.general_gated import train_general_gated
from pgmgnn.training.recipes.run import Run
from pgmgnn.training.sampled import Sampled, generated
from pgmgnn.training.seeding import seeded
from pgmgnn.training.shards import load_shard, save_shard

STEPS = 5000
LEARNING_RATE = 4e-3
# Some hard families stand more than once.
_MIX = [*FAMILIES, "glass", "glass", "linkage", "diagnosis"]


def _mostly_brief(random: np.random.Generator) -> list[float]:
    scales = [log_uniform(random, 0.004, 0.05), log_uniform(random, 0.02, 0.2)]
    scales += [0.0] * (random.random() < 0.3)
    return scales + [log_uniform(random, 0.2, 3)] * (random.random() < 0.15)


def _usual(random: np.random.Generator) -> list[float]:
    return [log_uniform(random, 0.15, 1.5)]


@dataclass(frozen=True)
class Source:
    """Shards of examples, each with one model of each family."""

    stream: int  # of random numbers
    families: list[str]
    shards: int
    scales: Callable[[np.random.Generator], list[float]]  # of the effort, for one model


TRAINING_SOURCES = [
    Source(TRAINING, _MIX, 100, _mostly_brief),
    *[Source(TEST + 1, _MIX, 44, _usual)] * 2,  # costly to make, so each is shown twice as often
    Source(TEST + 2, list(LARGE) * 4, 10, _mostly_brief),
]
VALIDATION_SOURCES = [
    Source(VALIDATION, list(LEFT_OUT), 16, _mostly_brief),
    Source(TEST + 3, list(LEFT_OUT), 16, _usual),
]


def train_general(run: Run) -> Checkpoint:
    training, validation = (
        [example for source in sources for example in generate(run, source)]
        for sources in (TRAINING_SOURCES, VALIDATION_SOURCES)
    )
    with seeded(run.seed):
        network = GeneralNetwork().to(run.device)
    schedule = Schedule(run.scaled(STEPS), LEARNING_RATE, validations=4, optimizer=Muon)
    objective = general_objective(network, training, validation, run.seed)
    loss = train(network, objective, schedule, run.file("state.ckpt"), run.show_progress)
    recipe = {
        "name": run.recipe,
        "families": [*FAMILIES, *LARGE],
        "chosen_on": list(LEFT_OUT),
        "examples": len(training),
        "steps": schedule.steps,
        "batch_size": BATCH_SIZE,
        "learning_rate": LEARNING_RATE,
        "validation_loss": loss,
    }
    return with_gated(to_checkpoint(network, recipe, run.seed), train_general_gated(run))


def generate(run: Run, source: Source) -> list[Sampled]:
    """Shards are labelled through joblib and saved here, so workers need no shared disk."""
    shards = range(run.scaled(source.shards))
    paths = [run.file(f"models-{source.stream}-{shard}.pt") for shard in shards]
    missing = [shard for shard in shards if not paths[shard].exists()]
    # A very short run makes even its one shard smaller.
    families = source.families[: run.scaled(len(source.families) * source.shards)]
    label = partial(_label, replace(source, families=families))
    made = job_map(label, [[run.seed, source.stream, shard] for shard in missing])
    waiting = tqdm(missing, "labelling", disable=not (run.show_progress and missing))
    for shard, examples in zip(waiting, made, strict=True):
        save_shard(paths[shard], examples)
    return [example for path in paths for example in load_shard(path, Sampled)]


def _label(source: Source, seed: list[int]) -> list[Sampled]:
    random = np.random.default_rng(seed)
    return [
        example
        for family in source.families
        for example in generated(family, random, source.scales(random))
    ]
