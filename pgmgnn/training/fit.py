"""Tuning a network to a user's own models."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, overload

import joblib
from torch.nn import Module

from pgmgnn.elimination.reduction import reduce
from pgmgnn.engines.arguments import real_number, whole_number
from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.io.factor_model import FactorModel
from pgmgnn.model.ising import check_ising
from pgmgnn.networks.architectures import to_checkpoint, to_network
from pgmgnn.networks.checkpoint import SAMPLING, Checkpoint, as_checkpoint, runnable
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.devices import training_device
from pgmgnn.runtime.files import PathLike
from pgmgnn.runtime.precision import single_precision
from pgmgnn.simplify.pruning import prune
from pgmgnn.training.dataset import Task, check_task, listed_models
from pgmgnn.training.fitting.annealed import tune_annealed
from pgmgnn.training.fitting.gated import tune_gated
from pgmgnn.training.fitting.job import Job
from pgmgnn.training.fitting.modules import train_module
from pgmgnn.training.loop import require_lightning
from pgmgnn.training.run_folders import run_cache

OwnModule = TypeVar("OwnModule", bound=Module)

_SHIPPED = {"marginals": "general", "map": "general-map"}
_ARCHITECTURES = {"marginals": (SAMPLING, "gated"), "map": ("annealed-map", "gated", "vmpnn")}


@overload
def fit(
    models: Iterable[object],
    task: Task = ...,
    init: Checkpoint | PathLike | None = ...,
    time_limit: float | None = ...,
    seed: int = ...,
    *,
    device: str = ...,
    steps: int | None = ...,
    run_folder: PathLike | None = ...,
    show_progress: bool = ...,
) -> Checkpoint: ...


@overload
def fit(
    models: Iterable[object],
    task: Task = ...,
    init: OwnModule = ...,
    time_limit: float | None = ...,
    seed: int = ...,
    *,
    device: str = ...,
    steps: int | None = ...,
    run_folder: PathLike | None = ...,
    show_progress: bool = ...,
) -> OwnModule: ...


@single_precision()
def fit(
    models: Iterable[object],
    task: Task = "marginals",
    init: Checkpoint | PathLike | Module | None = "general",
    time_limit: float | None = None,
    seed: int = 0,
    *,
    device: str = "cpu",
    steps: int | None = None,
    run_folder: PathLike | None = None,
    show_progress: bool = True,
) -> Checkpoint | Module:
    """Tune a network to models like these, at their own size. They need no labels from you.

    Marginals are learned from elimination where that is quick, and otherwise from the sampler. MAP
    is learned from the free energy. Some models are held back. They choose the weights and
    calibrate the error bars, and their error before and after is printed. If it did not fall, the
    starting weights come back.

    Args:
        models: Any models that an engine takes, or a single one. Hundreds are better than a few.
        task: "marginals" or "map".
        init: Where to start: a checkpoint, its name or its path; None, for untrained weights; or a
            torch module that reads `to_pyg`'s "state" graphs. For MAP, "general" stands for
            "general-map".
        time_limit: The seconds to spend. Without it, a seed gives the same result each time.
        seed: It picks the held-back models, the examples and the batches.
        device: Where to train, such as "cuda".
        steps: How many training steps to take. The default is 800, or all that fit in the time.
        run_folder: Where to keep progress, so that the same call resumes an interrupted run.
        show_progress: Whether to show progress bars.

    Returns:
        A `Checkpoint` for an engine's `checkpoint` argument. If `init` is a module, that module
        itself comes back trained, for an engine's `network` argument.

    Raises:
        ValueError: If an argument is not valid, or the models leave nothing to learn.
        ImpossibleEvidenceError: If a model plainly has no state of positive probability.
        ModuleNotFoundError: If the `train` extra is not installed.

    Examples:
        >>> from pgmgnn import GNNInference, ising_model
        >>> models = [ising_model("grid", 16, seed=seed) for seed in range(12)]
        >>> tuned = fit(models, steps=5, show_progress=False)  # doctest: +ELLIPSIS
        Hellinger error on ...
        >>> GNNInference(models[0], checkpoint=tuned, replicas=0).marginals().method
        'gated'
    """
    limit = math.inf if time_limit is None else real_number(time_limit, "time_limit", "(0, inf)")
    budget = Budget.starting_now(time_limit, seed)
    require_lightning()
    check_task(task)
    if steps is not None:
        steps = whole_number(steps, "steps", 1)
    device = training_device(device)
    start = init if init is None or isinstance(init, Module) else _checkpoint(init, task)
    listed = listed_models(models)
    factors = [model.factors for model in listed]
    job = Job(factors, task, budget, limit, steps, device, None, show_progress)
    if run_folder is not None:
        job = replace(job, folder=run_cache(Path(run_folder), "fit", _fingerprint(job, start)))

    if isinstance(start, Module):
        _check_possible(listed)
        train_module(job, start)
        return start
    if start is not None and start.architecture in ("gated", "vmpnn"):
        return _tune_ising(job, listed, start)
    _check_possible(listed)
    if not any(reduce(prune(one).factors).core.num_variables for one in factors):
        raise ValueError("reduction solves these models exactly, so there is nothing to learn")
    return (tune_annealed if task == "map" else tune_gated)(job, start)


def _checkpoint(init: Checkpoint | PathLike, task: Task) -> Checkpoint:
    start = runnable(as_checkpoint(_SHIPPED[task] if init == "general" else init))
    if start.architecture not in _ARCHITECTURES[task]:
        raise ValueError(
            f"task {task!r} needs a {_SHIPPED[task]!r} init or one of the papers' networks for "
            f"that task, not a {start.architecture!r} one"
        )
    return start


def _tune_ising(job: Job, models: list[FactorModel], start: Checkpoint) -> Checkpoint:
    for model in models:
        check_ising(model)
    network = to_network(start, job.device)
    errors = train_module(job, network)
    if not errors["after"] < errors["before"]:
        return start
    return to_checkpoint(network, job.recipe(start, errors), job.budget.seed)


def _check_possible(models: list[FactorModel]) -> None:
    for index, model in enumerate(models):
        try:
            prune(model.factors)
        except ImpossibleEvidenceError:
            message = f"model {index} has no state of positive probability"
            raise ImpossibleEvidenceError(message) from None


def _fingerprint(job: Job, start: Checkpoint | Module | None) -> str:
    """Name the whole job, so that a changed one does not resume another's run.

    A module's weights are left out. They are drawn anew in each process, and a run restores them.
    """
    network = repr(start) if isinstance(start, Module) else start and start.weights
    settings = job.task, job.time_limit, job.given_steps, job.budget.seed
    return joblib.hash([list(map(tuple, job.models)), network, *settings])
