"""Working through a batch in chunks, which `joblib.parallel_config` can send to a cluster."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from pgmgnn.execution import progress
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.jobs import job_map

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")


def map_chunks(
    solve: Callable[..., Result],
    chunks: Iterable[tuple[Chunk, int]],
    total: int,
    budget: Budget,
    least_seconds: float = 0.0,
) -> Iterator[Result]:
    """Call `solve(chunk, budget=...)` on each chunk, which comes with its share of `total` items.

    A chunk gets its items' share of the time that is left when it is sent off, or
    `least_seconds` if that is more.
    """

    def jobs() -> Iterator[tuple[Chunk, float | None]]:
        left = total
        for chunk, size in chunks:
            seconds = max(budget.remaining() * size / left, least_seconds)
            yield chunk, seconds if budget.is_timed else None
            left -= size

    progress.expect_a_wait()
    return job_map(partial(_solve_chunk, solve, budget.seed), jobs())


def _solve_chunk(
    solve: Callable[..., Result], seed: int, job: tuple[object, float | None]
) -> Result:
    """A chunk carries its seconds and not a deadline, since a worker has a clock of its own."""
    chunk, seconds = job
    return solve(chunk, budget=Budget.starting_now(seconds, seed))
