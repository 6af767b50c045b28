"""Independent jobs, which `joblib.parallel_config` can send to processes or a cluster."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

_JOBS_PER_WORKER = 16


def job_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on joblib's current back end. Only a few items and results are held at a time."""
    items = iter(items)
    first = list(itertools.islice(items, 2))
    if len(first) < 2:
        return map(function, first)
    import joblib  # A single job does without it.

    items = itertools.chain(first, items)
    if joblib.parallel.get_active_backend()[0].supports_return_generator:
        return joblib.Parallel(return_as="generator")(map(joblib.delayed(function), items))
    return _in_groups(function, iter(items))


def _in_groups(function: Callable[[Item], Result], items: Iterator[Item]) -> Iterator[Result]:
    from joblib import Parallel, delayed, effective_n_jobs

    with Parallel() as parallel:
        while group := list(itertools.islice(items, _JOBS_PER_WORKER * effective_n_jobs(None))):
            yield from parallel(delayed(_on_one_thread)(function, item) for item in group)


def _on_one_thread(function: Callable[[Item], Result], item: Item) -> Result:
    """The "multiprocessing" back end forks, and OpenMP then waits for threads that are gone."""
    with threadpool_limits(1):
        return function(item)
