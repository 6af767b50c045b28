"""Threads for the compiled kernels, and jobs that `joblib.parallel_config` can send elsewhere.

Python hears Ctrl-C only between kernels, and only in its main thread. So long work goes to a kernel
in `slices`, between which a worker thread also learns that its caller has given up.
"""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController, threadpool_limits

# A task must visit about this many table entries to be worth handing to another thread.
_LEAST_WORK = 20_000
# One call of a kernel should visit about this many at most, which takes some tens of milliseconds.
SLICE_WORK = 4_000_000

ThreadMap = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]

# One for each `thread_map` that this thread works for.
_cancellations: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancellations", default=())

Item = TypeVar("Item")
Result = TypeVar("Result")

_JOBS_PER_WORKER = 16


def thread_count(work: float) -> int:
    """NUMBA_NUM_THREADS sets the most, as users of numba expect and as joblib's workers do."""
    if work < 2 * _LEAST_WORK:
        return 1
    import numba  # which a tiny job does without

    return int(max(1, min(numba.config.NUMBA_NUM_THREADS, work // _LEAST_WORK)))


def stop_if_cancelled() -> None:
    """For loops that may run in a worker thread, to call between kernels."""
    for cancellation in _cancellations.get():
        if cancellation.is_set():
            raise CancelledError


def slices(count: int, work: float) -> Iterator[tuple[int, int]]:
    """Cut `count` like items, which visit `work` entries in all, into (first, last + 1) pairs."""
    size = max(1, int(count * SLICE_WORK / max(work, 1)))
    for first in range(0, count, size):
        stop_if_cancelled()
        yield first, min(first + size, count)


def even_shares(items: int, count: int) -> list[tuple[int, int]]:
    """Up to `count` (first, last + 1) pairs, none empty."""
    return list(itertools.pairwise(sorted({items * at // count for at in range(count + 1)})))


@contextmanager
def thread_map(count: int) -> Iterator[ThreadMap]:
    """A `map` over `count` threads. They end with the block, so forking stays safe."""
    if count == 1:
        yield lambda function, items: [function(item) for item in items]
        return
    cancellation = threading.Event()
    inherited = (*_cancellations.get(), cancellation)
    pool = ThreadPoolExecutor(count - 1, initializer=_cancellations.set, initargs=(inherited,))

    def run(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        # The caller works too, rather than sleep and wait to be woken.
        others = pool.map(function, items[1:])
        return [*map(function, items[:1]), *others]

    try:
        yield run
    finally:
        cancellation.set()
        pool.shutdown(cancel_futures=True)


class _SerialBlas:
    """While any thread is inside it, BLAS starts no threads, which would only compete with ours."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._libraries.limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


SERIAL_BLAS = _SerialBlas()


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
