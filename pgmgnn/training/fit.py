"""Tuning a general checkpoint to a user's own models."""

import itertools
import math
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import joblib
import numpy as np
import torch
from torch_geometric.data import Data
from tqdm import tqdm

from pgmgnn.methods.method import each_possible
from pgmgnn.model.factors import Factors
from pgmgnn.networks.architectures import runnable, to_checkpoint, to_network
from pgmgnn.networks.checkpoint import Checkpoint, as_checkpoint
from pgmgnn.runtime.devices import training_device
from pgmgnn.runtime.files import PathLike
from pgmgnn.runtime.jobs import job_map
from pgmgnn.runtime.precision import single_precision
from pgmgnn.training import annealed_tuning, general_tuning
from pgmgnn.training.batches import in_batches
from pgmgnn.training.loop import require_lightning, train
from pgmgnn.training.objective import Schedule
from pgmgnn.training.pieces import loopy_cores, pieces_in_turn
from pgmgnn.training.run_folders import run_cache
from pgmgnn.training.shards import load_shard, save_shard
from pgmgnn.training.tuning import Tuning

_DEFAULT_STEPS, _DEFAULT_EXAMPLES = 800, 400
# With a time limit, these are only ceilings.
_MOST_STEPS, _MOST_EXAMPLES = 100_000, 4000
_GROUP = 24  # pieces labelled between looks at the clock
_SHARDS = "held-back.pt", "training.pt"
_TUNINGS = {
    "general-sampling": general_tuning.TUNING,
    "annealed-map": annealed_tuning.TUNING,
}
_SHIPPED = {"marginals": "general", "map": "general-map"}


@single_precision()
def fit(
    models: Iterable[Any],
    task: Literal["marginals", "map"] = "marginals",
    init: Checkpoint | PathLike = "general",
    time_limit: float | None = None,
    seed: int = 0,
    *,
    device: str = "cpu",
    steps: int | None = None,
    run_folder: PathLike | None = None,
    show_progress: bool = True,
) -> Checkpoint:
    """Tune a checkpoint to models like these. They need no labels.

    Marginals are learned from exact answers, on a whole model where it is small and on pieces of it
    where it is not. MAP is learned from the free energy. Some data is held back; its error before
    and after is printed, and if that did not fall, the starting checkpoint is returned.

    Args:
        init: where to start. For `task="map"`, "general" stands for "general-map".
        time_limit: seconds to spend. Without it, the run is repeatable.
        steps: how many training steps; by default 800, or all that fit in `time_limit`.
        run_folder: where to keep progress, so that the same call resumes an interrupted run.
    """
    began = time.monotonic()
    require_lightning()
    if task not in _SHIPPED:
        raise ValueError(f"task must be 'marginals' or 'map', not {task!r}")
    for name, value in (("time_limit", time_limit), ("steps", steps)):
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"{name} must be a positive number, not {value!r}")
    device = training_device(device)
    start = runnable(as_checkpoint(_SHIPPED[task] if init == "general" else init))
    job = _TUNINGS.get(start.architecture)
    if job is None or job.task != task:
        raise ValueError(
            f"task {task!r} needs a {_SHIPPED[task]!r} init, not a {start.architecture!r} one"
        )
    cores = loopy_cores(models, task == "map")
    steps = int(steps or (_DEFAULT_STEPS if time_limit is None else _MOST_STEPS))
    count = min(_DEFAULT_EXAMPLES, 24 + steps) if time_limit is None else _MOST_EXAMPLES
    limit = math.inf if time_limit is None else time_limit

    folder = None
    if run_folder is not None:
        # Named for the whole job, so that a changed job does not resume another's run.
        job_hash = joblib.hash([list(map(tuple, cores)), start.weights, limit, steps, seed])
        folder = run_cache(Path(run_folder), "fit", job_hash)
    if folder and (folder / "training.pt").exists():
        held_back, training = (load_shard(folder / name, job.kind) for name in _SHARDS)
    else:
        training, held_back = _examples(
            cores, job, seed, count, began + job.labelling_share * limit, show_progress
        )
        if folder:
            for name, examples in zip(_SHARDS, (held_back, training), strict=True):
                save_shard(folder / name, examples)
    if not training or not held_back:
        raise ValueError("the models give too few loopy pieces that are small enough to train on")

    network = to_network(start, device)
    before, of_bp = _mean_errors(network, job, held_back)
    remaining = None if time_limit is None else max(0.97 * limit - (time.monotonic() - began), 0.1)
    schedule = Schedule(steps, job.learning_rate, 6, remaining, job.optimizer)
    objective = job.objective(network, training, held_back, seed)
    train(network, objective, schedule, folder and folder / "state.ckpt", show_progress)
    after, _ = _mean_errors(network, job, held_back)

    verdict = "" if after < before else "; no better, so the starting weights are returned"
    print(
        f"{job.measure} on {len(held_back)} held-back examples: "
        f"BP {of_bp:.4g}, before {before:.4g}, after {after:.4g}{verdict}"
    )
    if not after < before:
        return start
    errors = {"bp": of_bp, "before": before, "after": after}
    recipe = {"name": "fit", "task": task, "examples": len(training), "held_back": errors}
    return to_checkpoint(network, recipe | {"init": dict(start.recipe)}, seed)


def _examples(
    cores: list[Factors], job: Tuning, seed: int, count: int, deadline: float, show_progress: bool
) -> tuple[list[Data], list[Data]]:
    pieces = itertools.islice(
        pieces_in_turn(cores, job.task == "map", np.random.default_rng(seed)), count
    )
    training: list[Data] = []
    held_back: list[Data] = []
    with tqdm(desc="labelling", unit=" pieces", disable=not show_progress) as bar:
        while group := list(itertools.islice(pieces, _GROUP)):
            made = job_map(partial(each_possible, job.example), [[piece] for piece in group])
            for piece, (example,) in zip(group, made, strict=True):
                if example is not None:
                    (held_back if piece.held_back else training).append(example)
            bar.update(len(group))
            if time.monotonic() > deadline:
                break
    return training, held_back


@torch.no_grad()
def _mean_errors(network: Any, job: Tuning, examples: list[Data]) -> tuple[float, float]:
    own, of_bp = np.sum(
        [job.errors(network, batch) for batch in in_batches(examples, network.device)], axis=0
    )
    return float(own / len(examples)), float(of_bp / len(examples))
