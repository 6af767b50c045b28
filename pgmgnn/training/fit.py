"""Tuning a network to a user's own models."""

import copy
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeGuard, TypeVar, overload

import joblib
from threadpoolctl import threadpool_limits
from torch.nn import Module

from pgmgnn.convert.factor_model import FactorModel
from pgmgnn.convert.to_pyg import MappingName
from pgmgnn.engines.arguments import real_number, whole_number
from pgmgnn.engines.learned import refuse_unused
from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.methods.elimination.reduction import reduce
from pgmgnn.methods.learned.module import ModuleMode, evaluating
from pgmgnn.model.ising import check_ising
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.nn.annealed import AnnealedMaxProduct
from pgmgnn.nn.architectures import to_checkpoint, to_network
from pgmgnn.nn.base import FactorNetwork
from pgmgnn.nn.checkpoint import FREE_ENERGY, SAMPLING, Checkpoint, as_checkpoint, runnable
from pgmgnn.nn.gated_gnn import GatedGNN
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
from pgmgnn.training.recipes.general import untrained_network
from pgmgnn.training.supervised_lesson import supervised_lesson

OwnModule = TypeVar("OwnModule", bound=Module)

_SHIPPED = {"marginals": "general", "map": "general-map"}
_ARCHITECTURES = {
    "marginals": (SAMPLING, "gated"),
    "map": ("annealed-map", FREE_ENERGY, "gated", "vmpnn"),
}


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
    mapping: MappingName = ...,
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
    mapping: MappingName = "state",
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
            torch module that reads `to_pyg`'s graphs. For MAP, "general" stands for
            "general-map".
        time_limit: The seconds to spend. Without it, a seed gives the same result each time.
        seed: It picks the held-back models, the examples and the batches.
        device: Where to train, such as "cuda".
        steps: How many training steps to take. The default is 800, or all that fit in the time.
        run_folder: Where to keep progress, so that the same call resumes an interrupted run.
        show_progress: Whether to show progress bars.
        mapping: Which of `to_pyg`'s graphs a module of your own reads.

    Returns:
        A `Checkpoint` for an engine's `checkpoint` argument. If `init` is a module, that module
        itself comes back trained, for an engine's `network` argument. A `GatedGNN` has then
        learned its error bars too, and can serve as a `checkpoint`.

    Raises:
        ValueError: If an argument is not valid, or the models leave nothing to learn.
        ImpossibleEvidenceError: If a model plainly has no state of positive probability.
        ModuleNotFoundError: If the `train` extra is not installed.

    Examples:
        >>> from pgmgnn import GNNInference, ising_model
        >>> models = [ising_model("grid", 16, seed=seed) for seed in range(12)]
        >>> tuned = fit(models, steps=5, show_progress=False)  # doctest: +ELLIPSIS
        Hellinger error on ...
        >>> GNNInference(models[0], checkpoint=tuned, refine=False).marginals().method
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
    job = Job(factors, task, budget, limit, steps, device, None, show_progress, mapping)
    if run_folder is not None:
        job = replace(job, folder=run_cache(Path(run_folder), "fit", _fingerprint(job, start)))

    if isinstance(start, Module):
        for model in listed:
            ModuleMode(start, mapping).check(model)
        _check_possible(listed)
        _train_in_place(job, start)
        return start
    refuse_unused("without a module as init", mapping=mapping != "state")
    start = start or _untrained(task, seed)
    network = to_network(start, device)
    if isinstance(network, IsingNetwork):
        for model in listed:
            check_ising(model)
    else:
        _check_possible(listed)
        if not _has_loops(job):
            raise ValueError(
                "summing out leaves and chains solves these models, so there is nothing to learn"
            )
    if isinstance(network, FactorNetwork):
        network.mark_trained(start.recipe, start.seed)
    recipe = _train(job, network, start.recipe, may_deepen=True)
    return start if recipe is None else to_checkpoint(network, recipe, seed)


def _train(
    job: Job, network: Module, first_recipe: Mapping[str, object], may_deepen: bool = False
) -> dict[str, object] | None:
    """Train, print the errors on held-back models, and give the recipe unless they did not fall."""
    with seeded(job.budget.seed, job.device):  # for lazy layers and dropout
        lesson = _lesson(job, network, may_deepen)
        with threadpool_limits(lesson.threads):
            train(network, lesson.objective, lesson.schedule, job.state_file, job.show_progress)
            after = lesson.finish()
    errors = report(lesson, after)
    if not errors["after"] < errors["before"]:
        return None
    return {"name": "fit", "task": job.task, "held_back": errors, "init": dict(first_recipe)}


def _lesson(job: Job, network: Module, may_deepen: bool) -> Lesson:
    if _trains_head(network, job):
        return estimator_lesson(job, network, may_deepen)
    if isinstance(network, AnnealedMaxProduct):
        return annealed_lesson(job, network)
    if job.task == "map" and isinstance(network, VMPNN | IsingVMPNN):
        return free_energy_lesson(job, network)
    return supervised_lesson(job, network)


def _trains_head(network: Module, job: Job) -> TypeGuard[GatedGNN]:
    is_usual = job.task == "marginals" and job.mapping == "state"
    return type(network) is GatedGNN and is_usual and _has_loops(job)


def _has_loops(job: Job) -> bool:
    return any(reduce(prune(one).factors).core.num_variables for one in job.models)


def _train_in_place(job: Job, module: Module) -> None:
    """The module ends on the device and in the mode that it came in."""
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    if not weights:
        raise ValueError("the module has no weights to train")
    home = weights[0].device
    try:
        with evaluating(module):
            module.to(job.device)
            if not _trains_head(module, job):
                _train(job, module, {})
                return
            before = copy.deepcopy(module.state_dict())
            if (recipe := _train(job, module, module.checkpoint().recipe)) is None:
                module.load_state_dict(before)
            else:
                module.mark_trained(recipe, job.budget.seed)
    finally:
        module.to(home)


def _untrained(task: Task, seed: int) -> Checkpoint:
    with seeded(seed):
        network = AnnealedMaxProduct() if task == "map" else untrained_network()
    return to_checkpoint(network, {"name": "untrained"}, seed)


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
    settings = job.task, job.time_limit, job.given_steps, job.budget.seed, job.mapping
    return joblib.hash([list(map(tuple, job.models)), network, *settings])
