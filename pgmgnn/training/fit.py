"""Tuning a general checkpoint to a user's own models."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import joblib
import networkx as nx
import numpy as np
import torch
from tqdm import tqdm

from pgmgnn.atomic import PathLike
from pgmgnn.checkpoints.checkpoint import Checkpoint, as_checkpoint
from pgmgnn.checkpoints.networks import to_checkpoint, to_network
from pgmgnn.datasets.examples import labelled
from pgmgnn.datasets.pieces import Cutter
from pgmgnn.datasets.shards import cached_shard
from pgmgnn.elimination.pruning import prune
from pgmgnn.elimination.reduction import reduce
from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.factors import Factors
from pgmgnn.graph.factor_graph import FactorData
from pgmgnn.model import FactorModel, as_factor_model
from pgmgnn.nn.general_map import average_energy, general_map_input, rescaled
from pgmgnn.passing.replicas import default_replicas
from pgmgnn.passing.update import state_log_beliefs, total_messages
from pgmgnn.training.batches import in_batches
from pgmgnn.training.general import marginal_objective
from pgmgnn.training.general_map import free_energy_objective
from pgmgnn.training.loop import Objective, Schedule, train
from pgmgnn.training.marginal_loss import bp_errors, marginal_errors
from pgmgnn.training.muon import Muon

_LEARNING_RATE = 1.5e-3
_DEFAULT_STEPS, _DEFAULT_EXAMPLES = 800, 400
# With a time limit, these are only ceilings.
_MOST_STEPS, _MOST_EXAMPLES = 100_000, 4000
_HELD_BACK = 6  # one in this many
_LABELLING_SHARE = 0.35


@dataclass(frozen=True)
class _Task:
    architecture: str
    maximise: bool
    measure: str
    example: Callable[
        [Factors, int], FactorData
    ]  # of a piece, and the replicas that its model gets
    objective: Callable[..., Objective]
    errors: Callable[[Any, FactorData], tuple[float, float]]  # summed: the network's, and BP's


def _marginal_errors(network: Any, batch: FactorData) -> tuple[float, float]:
    own = marginal_errors(batch, network(batch).state_log_beliefs)
    return own.sum().item(), bp_errors(batch).sum().item()


def _energies(network: Any, batch: FactorData) -> tuple[float, float]:
    """Of each variable's likeliest state, which is what a very cold belief comes to."""
    own, plain = (
        average_energy(batch, state_log_beliefs(batch, 1e6 * logits)).item()
        for logits in (network(batch)[0], total_messages(batch, batch.messages))
    )
    return own, plain


_TASKS = {
    "marginals": _Task(
        "general", False, "Hellinger error", labelled, marginal_objective, _marginal_errors
    ),
    "map": _Task(
        "general-map",
        True,
        "energy",
        lambda piece, _: general_map_input(rescaled(piece)),
        free_energy_objective,
        _energies,
    ),
}


def fit(
    models: Iterable[Any],
    task: Literal["marginals", "map"] = "marginals",
    init: Checkpoint | PathLike = "general",
    time_limit: float | None = None,
    seed: int = 0,
    *,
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
    if task not in _TASKS:
        raise ValueError(f"task must be 'marginals' or 'map', not {task!r}")
    for name, value in (("time_limit", time_limit), ("steps", steps)):
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"{name} must be a positive number, not {value!r}")
    job = _TASKS[task]
    start = as_checkpoint(job.architecture if init == "general" else init)
    if start.architecture != job.architecture:
        raise ValueError(
            f"task {task!r} needs a {job.architecture!r} init, not a {start.architecture!r} one"
        )
    cores = _loopy_cores(models, job.maximise)
    steps = int(steps or (_DEFAULT_STEPS if time_limit is None else _MOST_STEPS))
    count = min(_DEFAULT_EXAMPLES, 24 + steps) if time_limit is None else _MOST_EXAMPLES
    limit = math.inf if time_limit is None else time_limit

    def make_examples() -> list[FactorData]:
        stream = _examples(cores, job, np.random.default_rng(seed))
        examples: list[FactorData] = []
        for example in tqdm(
            itertools.islice(stream, count), "labelling", disable=not show_progress
        ):
            examples.append(example)
            if (
                len(examples) >= 2 * _HELD_BACK
                and time.monotonic() - began > _LABELLING_SHARE * limit
            ):
                break
        return examples

    state_file = None
    if run_folder is None:
        examples = make_examples()
    else:
        # A folder named for the whole job, so that a changed job does not resume another's run.
        folder = Path(
            run_folder, f"fit-{joblib.hash([cores, start.weights, time_limit, steps, seed])}"
        )
        folder.mkdir(parents=True, exist_ok=True)
        examples, state_file = (
            cached_shard(folder / "examples.pt", make_examples),
            folder / "state.ckpt",
        )
    training = [example for example in examples if not example.held_back]
    held_back = [example for example in examples if example.held_back]
    if not training or not held_back:
        raise ValueError("the models give too few loopy pieces that are small enough to train on")

    network = to_network(start)
    before, of_bp = _mean_errors(network, job, held_back)
    remaining = None if time_limit is None else max(0.97 * limit - (time.monotonic() - began), 0.1)
    schedule = Schedule(steps, _LEARNING_RATE, 6, remaining, Muon)
    train(
        network,
        job.objective(network, training, held_back, seed),
        schedule,
        state_file,
        show_progress,
    )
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


def _loopy_cores(models: Iterable[Any], maximise: bool) -> list[Factors]:
    if isinstance(models, FactorModel | nx.Graph):
        models = [models]
    if isinstance(models, str | Mapping):
        raise TypeError(f"models must be a list of models, not a {type(models).__name__}")
    cores = []
    for index, model in enumerate(models):
        try:
            cores.append(reduce(prune(as_factor_model(model).factors).factors, maximise).core)
        except ImpossibleEvidenceError:
            raise ImpossibleEvidenceError(
                f"model {index} has no state of positive probability"
            ) from None
    if not cores:
        raise ValueError("fit needs at least one model")
    if not any(core.num_variables for core in cores):
        raise ValueError("reduction solves these models exactly, so there is nothing to learn")
    return [core for core in cores if core.num_variables]


def _examples(
    cores: list[Factors], job: _Task, random: np.random.Generator
) -> Iterator[FactorData]:
    """One example from each model in turn. Whole models are held back if there are enough."""

    def pieces(core: Factors) -> Iterator[Factors]:
        yield from Cutter(core, job.maximise).pieces(random)

    sources = {int(index): pieces(cores[index]) for index in random.permutation(len(cores))}
    held_models = set(list(sources)[_HELD_BACK - 1 :: _HELD_BACK])
    made = 0
    while sources:
        for index, source in list(sources.items()):
            try:
                example = job.example(next(source), default_replicas(cores[index]))
            except (StopIteration, ImpossibleEvidenceError):
                del sources[index]
                continue
            made += 1
            held = index in held_models if held_models else made % _HELD_BACK == 0
            example.held_back = torch.tensor([held])
            yield example


@torch.no_grad()
def _mean_errors(network: Any, job: _Task, examples: list[FactorData]) -> tuple[float, float]:
    own, of_bp = np.sum([job.errors(network, batch) for batch in in_batches(examples)], axis=0)
    return float(own / len(examples)), float(of_bp / len(examples))
