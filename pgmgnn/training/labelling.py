"""Labelled examples from a user's models: by elimination where that is quick, or else sampled.

Where the models are few, *variations* of them make more examples.
A variation gets labels of its own, so it is a true example even where it strays from the family.
The networks do not depend on the order of variables or states, so reordering would teach nothing.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import joblib
import numpy as np
from scipy.sparse.csgraph import breadth_first_order
from tqdm import tqdm

from pgmgnn.costs import COSTS
from pgmgnn.errors import ImpossibleEvidenceError, TooLargeError
from pgmgnn.methods.elimination.method import ExactSolver
from pgmgnn.methods.propagation.two_modes import two_modes
from pgmgnn.methods.sampling.method import GeneralSolver
from pgmgnn.methods.sampling.run import Effort
from pgmgnn.model.arrays import Flags, Floats, Ints, lengths, owners, ranges, ranks
from pgmgnn.model.factors import Factors
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.threads import SLICE_WORK, job_map, thread_count
from pgmgnn.training.dataset import Task, sure_labels
from pgmgnn.training.job import Job
from pgmgnn.training.labels import Labelled, load_labelled, save_labelled

_HELD_BACK = 6  # One model in this many is held back.
_MOST_HELD_BACK = 120
_TRAINING_PER_HELD_BACK = 7  # examples, in the order of labelling
_ENOUGH_HELD_BACK = 40  # Variations of them make up a smaller number.
# Of a time limit, labelling gets at most this share, in which it should make this many examples.
_SHARE_OF_TIME, _FEWEST_EXAMPLES = 0.4, 400
_EXAMPLES_PER_SECOND = 8  # of the time limit. More would not be seen often enough to help.
_MOST_EXAMPLES = 4000
_UNTIMED_EXAMPLES = 1000
_LEAST_SECONDS = 0.25  # for a label. A shorter run of the sampler is often worse than BP.
_HELD_BACK_EFFORT = 3  # Their labels judge the bars, so they are sampled this many times longer.
_EXACT_PATIENCE = 3  # An exact label is worth this many times a sampled one's time.
_LABEL_MEMORY = 2**29
# These keep the memory for one example's steps, and that for all the examples, near a gigabyte.
_MOST_SLOTS, _TOTAL_SLOTS = 20_000, 4_000_000
_FILES = "held-back.pt", "training.pt"

# These bound the share of the variables that a variation observes.
_LEAST_OBSERVED, _MOST_OBSERVED = 0.01, 0.3


class Examples(NamedTuple):
    training: list[Labelled]
    held_back: list[Labelled]


class _Order(NamedTuple):
    """One example to make."""

    model: Factors
    vary: Callable[[Factors, np.random.Generator], Factors] | None
    is_held_back: bool


def labelled_examples(job: Job) -> Examples:
    """Label the job's models and variations of them, or read those that an earlier call left.

    Raises:
        ValueError: If too few of the models could be labelled.
    """
    paths = [job.folder / name for name in _FILES] if job.folder else []
    if paths and paths[-1].exists():
        held_back, training = map(load_labelled, paths)
        return Examples(training, held_back)
    examples = _label_all(job)
    if not examples.training or not examples.held_back:
        raise ValueError(
            "too few of the models could be labelled: they are impossible, or too wide for the "
            "exact labels that MAP needs"
        )
    for path, some in zip(paths, (examples.held_back, examples.training), strict=False):
        save_labelled(path, some)
    return examples


def _label_all(job: Job) -> Examples:
    # Unless the caller has set joblib up, threads share the work. The kernels release the GIL.
    has_workers = joblib.effective_n_jobs(None) > 1
    workers = joblib.effective_n_jobs(None) if has_workers else thread_count(SLICE_WORK)
    backend = nullcontext() if has_workers else joblib.parallel_config("threading", n_jobs=workers)
    count = min(24 + 2 * job.steps, _MOST_EXAMPLES if job.budget.is_timed else _UNTIMED_EXAMPLES)
    seconds = _LEAST_SECONDS
    if job.budget.is_timed:
        count = min(count, 24 + int(_EXAMPLES_PER_SECOND * job.time_limit))
        seconds = max(_SHARE_OF_TIME * job.time_limit * workers / _FEWEST_EXAMPLES, seconds)
    deadline = job.budget.share(_SHARE_OF_TIME)

    def jobs() -> Iterator[tuple[_Order, Budget]]:
        slots = 0
        for index, order in enumerate(itertools.islice(_orders(job), count)):
            slots += min(order.model.num_slots, _MOST_SLOTS)
            if index > 2 and (slots > _TOTAL_SLOTS or not deadline.has_time()):
                return
            yield order, Budget(seed=job.budget.seed * _MOST_EXAMPLES + index)

    examples = Examples([], [])
    label = partial(_label, job.task, seconds, job.budget.is_timed)
    with backend:
        made = job_map(label, jobs())
        for is_held_back, example in tqdm(made, "labelling", count, disable=not job.show_progress):
            if example is not None:
                (examples.held_back if is_held_back else examples.training).append(example)
    return examples


def _orders(job: Job) -> Iterator[_Order]:
    """List the examples so that both sets are of use wherever the time ends."""
    shuffled = np.random.default_rng(job.budget.seed).permutation(len(job.models))
    models = [job.models[index] for index in shuffled]
    count = min(len(models) // _HELD_BACK, _MOST_HELD_BACK)
    training = _stream(models[count:], is_held_back=False)
    # With too few models to spare one, only variations are held back.
    held_back = _stream(models[:count] or models, is_held_back=True, has_originals=count > 0)
    for order in itertools.islice(held_back, max(count, _ENOUGH_HELD_BACK)):
        yield order
        yield from itertools.islice(training, _TRAINING_PER_HELD_BACK)
    yield from training


def _stream(
    models: Sequence[Factors], is_held_back: bool, has_originals: bool = True
) -> Iterator[_Order]:
    """Give the models, and then variations without end. Some have findings, as queries will."""
    originals = iter(models if has_originals else [])
    # A lone model is most likely to be asked about with many different findings.
    period = 2 if len(models) < _HELD_BACK else 6
    for index, model in enumerate(itertools.cycle(models), 1):
        has_findings = index % period == 0 and not (is_held_back and index <= len(models))
        if has_findings:
            yield _Order(model, with_findings, is_held_back)
        elif (original := next(originals, None)) is not None:
            yield _Order(original, None, is_held_back)
        else:
            yield _Order(model, resampled, is_held_back)


def _label(
    task: Task, seconds: float, is_timed: bool, job: tuple[_Order, Budget]
) -> tuple[bool, Labelled | None]:
    order, budget = job
    random = np.random.default_rng(budget.seed)
    factors = within(order.model, _MOST_SLOTS, random)
    work = COSTS.work_per_second * _EXACT_PATIENCE * seconds
    try:
        if order.vary is not None:
            factors = order.vary(factors, random)
        try:
            labels = sure_labels(factors, task, ExactSolver(_LABEL_MEMORY, work))
            return order.is_held_back, Labelled(factors, labels)
        except TooLargeError:
            if task == "map":
                return order.is_held_back, None
        seconds *= _HELD_BACK_EFFORT if order.is_held_back else 1
        budget = Budget.starting_now(seconds if is_timed else None, budget.seed)
        return order.is_held_back, sampled_labels(factors, Effort(seconds), budget)
    except ImpossibleEvidenceError:
        return order.is_held_back, None


def sampled_labels(factors: Factors, effort: Effort, budget: Budget) -> Labelled:
    pruning = prune(factors)
    (estimate,) = GeneralSolver(effort).marginals([pruning.factors], budget)
    if estimate is None:
        raise ImpossibleEvidenceError
    # A bar is about twice the typical miss.
    noise = 0.0 if estimate.error is None else float(estimate.error.mean()) / 2
    return Labelled(factors, pruning.expand_states(estimate.probabilities), noise)


def resampled(factors: Factors, random: np.random.Generator) -> Factors:
    """Draw each unary table anew from the model's own, and half of the time the others too.

    A table is replaced by one of its shape. Tables with zeros stay, so the model stays possible.
    """
    is_drawn = ~factors.has_zero() & ((factors.arities == 1) | (random.random() < 0.5))
    is_positive = np.minimum.reduceat(factors.unary, factors.state_start[:-1]) > -np.inf
    return factors._replace(
        unary=_redrawn(
            factors.unary, factors.state_start, factors.cardinalities, is_positive, random
        ),
        log_table=_redrawn(
            factors.log_table, factors.entry_start, _shapes(factors), is_drawn, random
        ),
    )


def _shapes(factors: Factors) -> Ints:
    """Number the factors so that those with one shape have one number."""
    keys = factors.arities
    for axis in range(factors.arities.max(initial=0)):
        has_axis = factors.arities > axis
        sizes = np.zeros_like(keys)
        edges = factors.edge_start[:-1][has_axis] + axis
        sizes[has_axis] = factors.cardinalities[factors.edge_variable[edges]]
        keys = ranks(keys, sizes)
    return keys


def _redrawn(
    values: Floats, start: Ints, kinds: Ints, is_drawn: Flags, random: np.random.Generator
) -> Floats:
    source = np.arange(len(kinds))
    for kind in np.unique(kinds[is_drawn]):
        alike = np.flatnonzero(is_drawn & (kinds == kind))
        source[alike] = random.choice(alike, len(alike))
    return values[ranges(start[source], lengths(start))]


def with_findings(factors: Factors, random: np.random.Generator) -> Factors:
    """Observe a few variables, each in a state that is drawn from BP's belief."""
    pruning = prune(factors)
    beliefs = pruning.expand_states(two_modes(pruning.factors).mixed)
    share = np.exp(random.uniform(np.log(_LEAST_OBSERVED), np.log(_MOST_OBSERVED)))
    count = max(1, round(share * factors.num_variables))
    variables = random.choice(factors.num_variables, count, replace=False)
    chances = [beliefs[slice(*factors.state_start[[at, at + 1]])] for at in variables]
    values = [random.choice(len(own), p=own / own.sum()) for own in chances]
    # The states were drawn apart, so together they may break a constraint. Fewer may not.
    while count:
        observed = factors.observing(variables[:count], values[:count])
        try:
            prune(observed)
        except ImpossibleEvidenceError:
            count //= 2
        else:
            return observed
    return factors


def within(factors: Factors, most_slots: int, random: np.random.Generator) -> Factors:
    """Give the model itself, or if it is too large to learn from, a connected piece of it."""
    if factors.num_slots <= most_slots:
        return factors.unshared()
    centre = random.choice(factors.edge_variable)
    nearest = breadth_first_order(factors.neighbours(), centre, return_predecessors=False)
    slots = np.bincount(factors.edge_variable)[nearest] * factors.cardinalities[nearest]
    is_kept = np.zeros(factors.num_variables, bool)
    is_kept[nearest[slots.cumsum() <= most_slots]] = True
    is_inside = np.ones(factors.num_factors, bool)
    is_inside[owners(factors.edge_start)[~is_kept[factors.edge_variable]]] = False
    return factors.subset(np.flatnonzero(is_kept), np.flatnonzero(is_inside))[0].unshared()
