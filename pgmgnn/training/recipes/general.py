"""The recipe of the `general` checkpoint, which is a gated network.

New models of the training families choose its weights and calibrate its bars. The left-out families
have no part in it, so that they can test it.
"""

from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from pgmgnn.errors import ImpossibleEvidenceError, TooLargeError
from pgmgnn.methods.elimination.method import ExactSolver
from pgmgnn.methods.elimination.reduction import reduce
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.nn.architectures import to_checkpoint, with_gated
from pgmgnn.nn.checkpoint import SAMPLING, Checkpoint
from pgmgnn.nn.estimator import Estimator
from pgmgnn.runtime.budget import FIXED_WORK
from pgmgnn.runtime.threads import job_map
from pgmgnn.training.estimator_objective import (
    Example,
    calibrate,
    estimator_objective,
    with_opinions,
)
from pgmgnn.training.generators.families import FAMILIES, LARGE, TRAINING, VALIDATION
from pgmgnn.training.labels import Labelled, load_labelled, save_labelled
from pgmgnn.training.loop import Schedule, seeded, train
from pgmgnn.training.muon import Muon
from pgmgnn.training.recipes.run import Run


class Stage(NamedTuple):
    name: str
    steps: int
    batch_size: int


# The judge learns slowly beside a network that keeps changing, so it gets a stage of its own.
STAGES = [Stage("gated", 6000, 6), Stage("judge", 2500, 24)]
LEARNING_RATE = 5e-3
# This is more than the nine in ten that is promised, since new families are covered less well.
COVERAGE = 0.95
_SHARDS = {TRAINING: 160, VALIDATION: 16}  # each has one model of each family
_FAMILIES = FAMILIES | LARGE
_LABELLER = ExactSolver(64 * 2**20, work_limit=1e7)
_MOST_SLOTS, _MOST_ENTRIES = 8000, 30_000  # A larger core would take the time of many.


def train_general(run: Run) -> Checkpoint:
    with seeded(run.seed):
        network = Estimator(is_canonical=True).to(run.device)
    held_back = generate(run, VALIDATION)
    training, validation = (
        [example for one in labelled if (example := Example.of(one, network))]
        for labelled in (generate(run, TRAINING), held_back)
    )
    for stage in STAGES:
        if stage.name == "judge":
            training = with_opinions(network, training)
            validation = with_opinions(network, validation)
        objective = estimator_objective(
            network, training, validation, stage.batch_size, run.seed, is_one_family=False
        )
        schedule = Schedule(run.scaled(stage.steps), LEARNING_RATE, validations=8, optimizer=Muon)
        state_file = run.file(f"{stage.name}-state.ckpt")
        error = train(network, objective, schedule, state_file, run.show_progress)
    calibrate(network, training, held_back, COVERAGE)
    recipe = {
        "name": run.recipe,
        "families": list(_FAMILIES),
        "examples": len(training),
        "stages": [stage._asdict() for stage in STAGES],
        "learning_rate": LEARNING_RATE,
        "validation_error": error,
    }
    empty = Checkpoint(SAMPLING, {}, {"name": run.recipe}, run.seed, {})
    return with_gated(empty, to_checkpoint(network, recipe, run.seed))


def generate(run: Run, stream: int) -> list[Labelled]:
    """Shards are labelled through joblib and saved here, so workers need no shared disk."""
    shards = range(run.scaled(_SHARDS[stream]))
    paths = [run.file(f"gated-{stream}-{shard}.pt") for shard in shards]
    missing = [shard for shard in shards if not paths[shard].exists()]
    # A very short run makes even its one shard smaller.
    families = list(_FAMILIES)[: run.scaled(len(_FAMILIES) * _SHARDS[stream])]
    made = job_map(_shard, [(families, [run.seed, stream, shard]) for shard in missing])
    waiting = tqdm(missing, "labelling", disable=not (run.show_progress and missing))
    for shard, examples in zip(waiting, made, strict=True):
        save_labelled(paths[shard], examples)
    return [example for path in paths for example in load_labelled(path)]


def _shard(job: tuple[list[str], list[int]]) -> list[Labelled]:
    families, seed = job
    random = np.random.default_rng(seed)
    return [_labelled(family, random) for family in families]


def _labelled(family: str, random: np.random.Generator) -> Labelled:
    """Draw models until one has a loopy core, and is cheap both to solve and to learn from."""
    while True:
        try:
            factors = prune(_FAMILIES[family](random).factors).factors.unshared()
            core = reduce(factors).core
            if 0 < core.num_slots <= _MOST_SLOTS and core.num_entries <= _MOST_ENTRIES:
                return Labelled(factors, _LABELLER.estimate(factors, FIXED_WORK).probabilities)
        except (ImpossibleEvidenceError, TooLargeError):
            continue
