"""What data says of a model's tables: its log score, and each entry's expected count.

The data is a sum of *terms*, each of which counts some of the rows or some of the factors in the
cheapest way that it can. `learning.rows` and `learning.runs` make them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from pgmgnn.errors import TooLargeError
from pgmgnn.execution.strategy import Strategy
from pgmgnn.model.arrays import Flags, Floats, Ints
from pgmgnn.runtime.budget import Budget, now

# A chunk of rows grows until it takes this share of the time that is left.
_CHUNK_SHARE = 0.02
_CHUNK_GROWTH = 4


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
