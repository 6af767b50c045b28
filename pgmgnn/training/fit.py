"""Tuning a network to a user's own models."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, overload

import joblib
from threadpoolctl import threadpool_limits
from torch.nn import Module

from pgmgnn.convert.factor_model import FactorModel
from pgmgnn.engines.arguments import real_number, whole_number
from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.methods.elimination.reduction import reduce
from pgmgnn.methods.learned.choice import gated_method
from pgmgnn.methods.learned.module import evaluating
from pgmgnn.model.ising import check_ising
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.nn.annealed import AnnealedMaxProduct
from pgmgnn.nn.architectures import gated_part, to_checkpoint, to_network, with_gated
from pgmgnn.nn.checkpoint import SAMPLING, Checkpoint, as_checkpoint, runnable
from pgmgnn.nn.estimator import Estimator
from pgmgnn.nn.papers.ising import IsingNetwork
from pgmgnn.nn.papers.vmpnn import VMPNN as IsingVMPNN
from pgmgnn.nn.vmpnn import VMPNN
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.devices import training_device
from pgmgnn.runtime.files import PathLike, run_cache
from pgmgnn.runtime.tensors import single_precision
from pgmgnn.training.dataset import Task, check_task, listed_models
from pgmgnn.training.estimator_lesson import estimator_lesson
from pgmgnn.training.free_energy_lesson import annealed_lesson, free_energy_lesson
from pgmgnn.training.job import Job, Lesson, report
from pgmgnn.training.loop import require_lightning, seeded, train
from pgmgnn.training.supervised_lesson import supervised_lesson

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
        _train_in_place(job, start)
        return start
    start = start or _untrained(task, seed)
    network = to_network(gated_part(start) if start.architecture == SAMPLING else start, device)
    if isinstance(network, IsingNetwork):
        for model in listed:
            check_ising(model)
    else:
        _check_possible(listed)
        if not any(reduce(prune(one).factors).core.num_variables for one in factors):
            raise ValueError("reduction solves these models exactly, so there is nothing to learn")
    errors = _train(job, network, start)
    if not errors["after"] < errors["before"]:
        return start
    recipe = {"name": "fit", "task": task, "held_back": errors, "init": dict(start.recipe)}
    if start.architecture != SAMPLING:
        return to_checkpoint(network, recipe, seed)
    whole = replace(start, recipe=recipe, seed=seed)
    return with_gated(whole, to_checkpoint(network, {"name": "fit"}, seed))


def _train(job: Job, network: Module, start: Checkpoint | None = None) -> dict[str, float]:
    """Leave the network with the weights that do best on held-back models, and print its errors."""
    with seeded(job.budget.seed):  # for lazy layers and dropout
        lesson = _lesson(job, network, start)
        with threadpool_limits(lesson.threads):
            train(network, lesson.objective, lesson.schedule, job.state_file, job.show_progress)
            after = lesson.finish()
    return report(lesson, after)


def _lesson(job: Job, network: Module, start: Checkpoint | None) -> Lesson:
    if isinstance(network, Estimator) and start is not None:
        return estimator_lesson(job, network, gated_method(start, job.device))
    if isinstance(network, AnnealedMaxProduct):
        return annealed_lesson(job, network)
    if job.task == "map" and isinstance(network, VMPNN | IsingVMPNN):
        return free_energy_lesson(job, network)
    return supervised_lesson(job, network)


def _train_in_place(job: Job, module: Module) -> None:
    """The module ends on the device and in the mode that it came in."""
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    if not weights:
        raise ValueError("the module has no weights to train")
    home = weights[0].device
    try:
        with evaluating(module):
            _train(job, module.to(job.device))
    finally:
        module.to(home)


def _untrained(task: Task, seed: int) -> Checkpoint:
    with seeded(seed):
        network = AnnealedMaxProduct() if task == "map" else Estimator(is_canonical=True)
    untrained = to_checkpoint(network, {"name": "untrained"}, seed)
    return untrained if task == "map" else with_gated(Checkpoint.load("general"), untrained)


def _checkpoint(init: Checkpoint | PathLike, task: Task) -> Checkpoint:
    start = runnable(as_checkpoint(_SHIPPED[task] if init == "general" else init))
    if start.architecture not in _ARCHITECTURES[task]:
        raise ValueError(
            f"task {task!r} needs a {_SHIPPED[task]!r} init or one of the papers' networks for "
            f"that task, not a {start.architecture!r} one"
        )
    return start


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
