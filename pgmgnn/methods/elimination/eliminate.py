"""Summing or maximising variables out of a model, and recovering them afterwards."""

import heapq
import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from pgmgnn.errors import ImpossibleEvidenceError, TooLargeError
from pgmgnn.methods.elimination.buckets import NO_VARIABLE, Buckets, bucket_work, num_values
from pgmgnn.methods.elimination.cliques import Walk, start_walk
from pgmgnn.methods.elimination.drawing import backtrack, draw
from pgmgnn.methods.elimination.passes import (
    deliver,
    fill_output,
    gather,
    pass_down,
    pass_up,
    weigh,
)
from pgmgnn.methods.elimination.sparse import SparseBucket, sparse_buckets
from pgmgnn.model.arrays import Flags, Floats, Ints, owners, starts
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.runtime.streams import new_streams
from pgmgnn.runtime.threads import (
    SLICE_WORK,
    ThreadMap,
    even_shares,
    stop_if_cancelled,
    thread_count,
    thread_map,
)

# A bucket with less work is done before another thread would wake.
_LARGE_WORK = 2**19
_PIECES_PER_SLICE = 8  # on the way down, each piece of a clique is held in full


@dataclass(frozen=True)
class Elimination:
    """`factors` is what is left of `original`: it has the same Z, or the same highest score."""

    original: Factors
    factors: Factors
    buckets: Buckets
    values: Floats
    kept: Flags  # (variables,)
    work: Floats  # (buckets,)
    sparse: dict[int, SparseBucket]

    def expand(
        self, beliefs: Beliefs, with_factors: bool = True, in_place: bool = False
    ) -> Beliefs:
        """Marginals of the original, from those of what is left.

        `in_place` saves a copy of the tables, and leaves this elimination of no further use.
        """
        states = np.zeros(len(self.original.unary))
        states[self.kept.repeat(self.original.cardinalities)] = beliefs.states
        values = self.values if in_place else self.values.copy()
        values[len(values) - len(beliefs.entries) :] = beliefs.entries
        found = Beliefs(states, np.zeros(len(self.original.log_table) if with_factors else 0))
        count = thread_count(self.work[self.work >= _LARGE_WORK].sum())
        zeros = np.zeros(0)  # kept from bucket to bucket, since new pages are slow
        with thread_map(count) as each:
            for first, last, slices in reversed(list(_runs(self.work, self.sparse))):
                stop_if_cancelled()
                if first in self.sparse:
                    self.sparse[first].turn_inputs(values, found)
                elif slices:
                    new_walk = partial(start_walk, self.original, self.buckets, first, with_factors)
                    if len(zeros) < (needed := new_walk().input_sizes.sum()):
                        del zeros
                        zeros = np.zeros(needed)
                    _gather_in_threads(new_walk, values, states, zeros, each, count)
                    deliver(new_walk(), zeros, values, found.entries)
                else:
                    pass_down(self.original, self.buckets, values, found, first, last)
        return found

    def expand_values(self, values: Ints) -> Ints:
        chosen = np.zeros(self.original.num_variables, np.int64)
        chosen[self.kept] = values
        count = len(self.buckets.variable)
        backtrack(self.original, self.buckets, self.values, chosen, count, np.zeros(0))
        return chosen

    def expand_draws(self, values: Ints, random: np.random.Generator) -> Ints:
        """(draws, variables), from draws of what is left after summing."""
        chosen = np.zeros((self.original.num_variables, len(values)), np.int64)
        chosen[self.kept] = values.T
        draw(self.original, self.buckets, self.values, chosen, new_streams(random, len(chosen)))
        return chosen.T

    def restrict_values(self, values: Ints) -> Ints:
        return values[self.kept]


def eliminate(
    factors: Factors, buckets: Buckets, maximise: bool, budget: Budget = FIXED_WORK
) -> Elimination:
    """Gives up with `TooLargeError` if the budget's deadline passes."""
    values = np.empty(num_values(factors, buckets))
    work = bucket_work(factors, buckets)
    values[: len(factors.log_table)] = factors.log_table
    sparse = sparse_buckets(factors, buckets)
    work[list(sparse)] = 0
    for _ in _pass_up_in_slices(factors, buckets, maximise, values, work, sparse):
        if not budget.has_time():
            raise TooLargeError("exact inference did not end within the time limit")

    order = buckets.variable[buckets.variable != NO_VARIABLE]
    kept = np.ones(factors.num_variables, bool)
    kept[order] = False
    first_left = factors.num_factors + len(order)
    edge_start = buckets.scope_start[first_left:]
    entry_start = buckets.entry_start[first_left:]
    left = Factors(
        starts(factors.cardinalities[kept]),
        factors.unary[kept.repeat(factors.cardinalities)],
        edge_start - edge_start[0],
        (kept.cumsum() - 1)[buckets.scopes[edge_start[0] :]],
        entry_start - entry_start[0],
        values[len(values) - (entry_start[-1] - entry_start[0]) :].copy(),
        factors.constant,
    )
    if np.isneginf(left.table_maxima()).any():
        raise ImpossibleEvidenceError
    return Elimination(factors, left, buckets, values, kept, work, sparse)


def _pass_up_in_slices(
    factors: Factors,
    buckets: Buckets,
    maximise: bool,
    values: Floats,
    work: Floats,
    sparse: dict[int, SparseBucket],
) -> Iterator[None]:
    """Yields between slices. Threads share each large bucket."""

    def fill(bucket: int, shares: int, share: int) -> None:
        fill_output(start_walk(factors, buckets, bucket, False), maximise, values, shares, share)

    count = thread_count(work[work >= _LARGE_WORK].sum())
    with thread_map(count) as each:
        for first, last, slices in _runs(work, sparse):
            for index in range(max(slices, 1)):
                if first or index:
                    yield
                if first in sparse:
                    sparse[first].fill_output(values, maximise)
                elif slices:
                    shares = range(index * count, (index + 1) * count)
                    each(partial(fill, first, slices * count), shares)
                else:
                    pass_up(factors, buckets, maximise, values, first, last)


def _gather_in_threads(
    new_walk: Callable[[], Walk],
    values: Floats,
    marginals: Floats,
    gathered: Floats,
    each: ThreadMap,
    count: int,
) -> None:
    """Threads share out a piece's blocks to weigh them, and then its states to add them up.

    So every sum is taken in one order, however many threads there are.
    """
    walk = new_walk()
    num_blocks = walk.sizes.prod()
    num_states = len(walk.unary)
    block = walk.within.shape[1]
    size = min(num_blocks, 1 + SLICE_WORK // _PIECES_PER_SLICE // (num_states * block))
    piece = np.empty((size, num_states, block))
    live = np.empty((size, num_states + 1), np.int64)

    def weigh_share(first: int, masses: Floats, share: tuple[int, int]) -> None:
        weigh(new_walk(), values, first + share[0], masses[slice(*share)], live[slice(*share)])

    def gather_share(first: int, masses: Floats, share: tuple[int, int]) -> None:
        gather(new_walk(), first, masses, live, share, marginals, gathered)

    for first in range(0, num_blocks, size):
        stop_if_cancelled()
        masses = piece[: num_blocks - first]
        each(partial(weigh_share, first, masses), even_shares(len(masses), count))
        each(partial(gather_share, first, masses), even_shares(num_states, count))


def _runs(work: Floats, alone: Collection[int]) -> Iterator[tuple[int, int, int]]:
    """(first, last + 1, slices): small buckets in runs, with 0; each large one alone, in slices."""
    if work.sum() < _LARGE_WORK and not alone:
        yield 0, len(work), 0
        return
    large = np.array([*np.flatnonzero(work >= _LARGE_WORK), *alone], np.int64)
    full = np.flatnonzero(np.diff(work.cumsum() // SLICE_WORK)) + 1
    cuts = np.unique(np.concatenate([[0, len(work)], large, large + 1, full]))
    for first, last in itertools.pairwise(cuts.tolist()):
        yield first, last, int(1 + work[first] // SLICE_WORK) if work[first] >= _LARGE_WORK else 0


def best_states(elimination: Elimination, count: int) -> list[Ints]:
    """Up to `count` possible states, best first. Every variable must have been maximised out.

    This is Lawler's partition, as in Nilsson 1998. Each state found leaves, for each bucket that it
    was free to choose in, the states that agree with it up to there and differ there. The buckets'
    tables give the best of each such set at once.
    """
    factors = elimination.original
    buckets = elimination.buckets
    variable_of = owners(factors.state_start)
    bucket_of = np.argsort(buckets.variable[: factors.num_variables])
    found: list[Ints] = []
    departures: list[tuple[Ints, Floats]] = []  # from each state found: to where, and at what loss
    waiting: list[tuple[float, int, int]] = []

    def complete(values: Ints, last: int, loss: float) -> None:
        losses = np.full(len(factors.unary), np.inf)
        backtrack(factors, buckets, elimination.values, values, last, losses)
        found.append(values)
        states = np.flatnonzero(losses < np.inf)
        states = states[np.argsort(losses[states], kind="stable")[: count - len(found)]]
        departures.append((states, loss + losses[states]))
        offer(len(found) - 1, 0)

    def offer(origin: int, rank: int) -> None:
        losses = departures[origin][1]
        if rank < len(losses):
            heapq.heappush(waiting, (losses[rank], origin, rank))

    complete(np.zeros(factors.num_variables, np.int64), len(buckets.variable), 0.0)
    while waiting and len(found) < count:
        loss, origin, rank = heapq.heappop(waiting)
        offer(origin, rank + 1)
        state = departures[origin][0][rank]
        variable = variable_of[state]
        values = found[origin].copy()
        values[variable] = state - factors.state_start[variable]
        complete(values, bucket_of[variable], loss)
    return found
