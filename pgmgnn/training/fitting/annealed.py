"""Tuning a `general-map` checkpoint on its free energy, with no labels."""

import itertools
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch_geometric.data import Data
from tqdm import tqdm

from pgmgnn.elimination.reduction import reduce
from pgmgnn.networks.architectures import to_checkpoint, to_network
from pgmgnn.networks.checkpoint import Checkpoint
from pgmgnn.networks.vmpnn.annealed import AnnealedMaxProduct
from pgmgnn.simplify.pruning import prune
from pgmgnn.training.annealed_tuning import (
    LEARNING_RATE,
    AnnealingGraph,
    annealed_objective,
    annealing_graph,
    summed_energies,
)
from pgmgnn.training.batches import in_batches
from pgmgnn.training.fitting.job import Job, print_errors
from pgmgnn.training.loop import train
from pgmgnn.training.objective import adam
from pgmgnn.training.pieces import pieces_in_turn
from pgmgnn.training.seeding import seeded
from pgmgnn.training.shards import load_shard, save_shard

_UNTIMED_EXAMPLES, _MOST_EXAMPLES = 400, 4000
_FEWEST_EXAMPLES = 24
_EXAMPLES_SHARE = 0.05  # of a time limit
_FILES = "held-back.pt", "training.pt"


def tune_annealed(job: Job, start: Checkpoint | None) -> Checkpoint:
    """Tune `start`, or with None a new network, and give the better checkpoint."""
    seed = job.budget.seed
    if start is None:
        with seeded(seed):
            start = to_checkpoint(AnnealedMaxProduct(), {"name": "untrained"}, seed)
    held_back, training = _examples(job)
    network = cast(AnnealedMaxProduct, to_network(start, job.device))
    before, of_bp = _mean_errors(network, held_back)
    schedule = replace(job.schedule(LEARNING_RATE), optimizer=adam)
    objective = annealed_objective(network, training, held_back, seed)
    train(network, objective, schedule, job.state_file, job.show_progress)
    after, _ = _mean_errors(network, held_back)

    title = f"energy on {len(held_back)} held-back examples"
    print_errors(title, {"BP": of_bp, "before": before, "after": after})
    if not after < before:
        return start
    errors = {"bp": of_bp, "before": before, "after": after}
    return to_checkpoint(network, job.recipe(start, errors), seed)


def _examples(job: Job) -> tuple[list[Data], list[Data]]:
    """Give the held-back examples and those to train on, from an earlier call if there was one."""
    paths = [job.folder / name for name in _FILES] if job.folder else []
    if paths and paths[-1].exists():
        return load_shard(paths[0], AnnealingGraph), load_shard(paths[1], AnnealingGraph)
    cores = [reduce(prune(model).factors, maximise=True).core for model in job.models]
    cores = [core for core in cores if core.num_variables]
    pieces = pieces_in_turn(cores, True, np.random.default_rng(job.budget.seed))
    count = _MOST_EXAMPLES
    if not job.budget.is_timed:
        count = min(_UNTIMED_EXAMPLES, _FEWEST_EXAMPLES + job.steps)
    deadline = job.budget.share(_EXAMPLES_SHARE)

    held_back: list[Data] = []
    training: list[Data] = []
    for piece in tqdm(itertools.islice(pieces, count), "examples", disable=not job.show_progress):
        (held_back if piece.held_back else training).append(annealing_graph(piece.factors))
        if len(held_back) + len(training) >= _FEWEST_EXAMPLES and not deadline.remaining():
            break
    if not training or not held_back:
        raise ValueError("the models give too few loopy pieces that are small enough to train on")
    for path, examples in zip(paths, (held_back, training), strict=False):
        save_shard(path, examples)
    return held_back, training


@torch.no_grad()
def _mean_errors(network: AnnealedMaxProduct, examples: list[Data]) -> tuple[float, float]:
    sums = [summed_energies(network, batch) for batch in in_batches(examples, network.device)]
    own, of_bp = np.sum(sums, axis=0) / len(examples)
    return float(own), float(of_bp)
