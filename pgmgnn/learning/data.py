"""What data says of a model's tables: its log score, and each entry's expected count.

The data is a sum of *terms*, each of which counts some of the rows or some of the factors in the
cheapest way that it can. `learning.rows` and `learning.runs` make them.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from pgmgnn.errors import TooLargeError
from pgmgnn.model.arrays import Flags, Floats, Ints
from pgmgnn.planning.strategy import Strategy
from pgmgnn.runtime.budget import Budget, now

# A chunk of rows grows until it takes this share of the time that is left.
_CHUNK_SHARE = 0.02
_CHUNK_GROWTH = 4

_MOST_STEPS = 10  # times the usual number, however long the time limit
_ENOUGH_STEPS = 0.2  # of the usual number; with fewer, the time is said to have run out
_FEWEST_ROWS = 16  # in a batch, without a time limit
_PASSES = 4  # over the rows, at least, without a time limit


class Counts(NamedTuple):
    log_score: float  # the sum of the rows' log Z
    entries: Floats  # laid out like the model's tables

    def plus(self, other: "Counts", weight: float = 1.0) -> "Counts":
        return Counts(
            self.log_score + weight * other.log_score, self.entries + weight * other.entries
        )


Counter = Callable[[Ints, Budget], Counts]  # It counts the chosen rows of one term.


class Term(Protocol):
    @property
    def size(self) -> int:
        """The number of its rows. A term that is always cheap as a whole has 1."""

    def counter(self, log_table: Floats, strategy: Strategy) -> Counter:
        """Make ready for these tables. A row that they rule out raises ImpossibleEvidenceError."""


@dataclass(eq=False)
class Data:
    terms: list[Term]
    size: float  # its rows, or the steps of its runs
    is_seen: Flags  # (entries,) whether some row observes all the variables of one
    is_complete: bool  # whether the counts are the same for any tables
    strategy: Strategy
    _chunks: dict[int, int] = field(default_factory=dict)  # for each term, the rows of a chunk

    def exact_counts(self, log_table: Floats, budget: Budget) -> Counts:
        """It raises `TimeoutError` once the deadline is near, and `TooLargeError` to decline."""
        exact = Strategy("exact", (self.strategy.shortcut,), self.strategy.shortcut)
        total = Counts(0.0, np.zeros(len(log_table)))
        for index, term in enumerate(self.terms):
            count = term.counter(log_table, exact)
            done = 0
            seconds = 0.0
            while done < term.size:
                if budget.remaining() <= seconds:
                    raise TimeoutError
                size = self._chunks.get(index, 1) if budget.is_timed else term.size
                began = now()
                total = total.plus(count(np.arange(done, min(done + size, term.size)), budget))
                seconds = now() - began
                done += size
                if seconds < _CHUNK_SHARE * budget.remaining() and done < term.size:
                    self._chunks[index] = _CHUNK_GROWTH * size
        return total

    def is_exact_within(self, log_table: Floats, budget: Budget) -> bool:
        """Whether elimination gets through all the rows in time."""
        try:
            self.exact_counts(log_table, budget)
        except (TimeoutError, TooLargeError):
            return False
        return True

    def sampled_counts(self, log_table: Floats, batch: int, budget: Budget) -> Counts:
        """An estimate of the counts, from at most `batch` rows of each term, by any method."""
        random = np.random.default_rng(budget.seed)
        strategy = self.strategy.exact_first()
        total = Counts(0.0, np.zeros(len(log_table)))
        for index, term in enumerate(self.terms):
            chosen = random.choice(term.size, min(batch, term.size), replace=False)
            share = budget.share(1 / (len(self.terms) - index))
            counts = term.counter(log_table, strategy)(chosen, share)
            total = total.plus(counts, term.size / len(chosen))
        return total

    @property
    def most_rows(self) -> int:
        return max(term.size for term in self.terms)


class Step(NamedTuple):
    number: int
    done: float  # the share of the steps or of the time that has gone
    batch: int  # rows
    budget: Budget


class Schedule:
    """Without a time limit there are `usual` steps. With one, each gets that share of the time."""

    def __init__(self, usual: int, num_rows: int, budget: Budget, least_batch: int = 0) -> None:
        self._usual = usual
        self._num_rows = num_rows
        self._budget = budget
        self._batch = max(least_batch, _FEWEST_ROWS, math.ceil(_PASSES * num_rows / usual))
        self._taken = 0

    @property
    def is_finished(self) -> bool:
        return self._taken >= _ENOUGH_STEPS * self._usual

    def __iter__(self) -> Iterator[Step]:
        return self._timed_steps() if self._budget.is_timed else self._fixed_steps()

    def _fixed_steps(self) -> Iterator[Step]:
        for number in range(self._usual):
            yield Step(number, number / self._usual, self._batch, Budget(seed=number))
            self._taken += 1

    def _timed_steps(self) -> Iterator[Step]:
        """The batch grows for as long as a step keeps to its time."""
        budget = self._budget
        total = budget.remaining()
        allowed = total / self._usual
        most = _MOST_STEPS * self._usual
        batch = 1.0
        seconds = allowed
        for number in range(most):
            if (left := budget.remaining()) <= seconds:
                return
            began = now()
            own = replace(budget.share(min(allowed / left, 1.0)), seed=number)
            yield Step(number, max(number / most, 1 - left / total), round(batch), own)
            self._taken += 1
            seconds = now() - began
            batch = min(1.5 * batch, self._num_rows) if seconds < 1.5 * allowed else batch / 1.2
            batch = max(batch, 1.0)
