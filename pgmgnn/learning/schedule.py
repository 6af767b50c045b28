"""The steps of a stochastic optimiser: their number, and each one's time and batch of rows."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from pgmgnn.runtime.budget import Budget, now

_MOST_STEPS = 10  # times the usual number, however long the time limit
_ENOUGH_STEPS = 0.2  # of the usual number; with fewer, the time is said to have run out
_FEWEST_ROWS = 16  # in a batch, without a time limit
_PASSES = 4  # over the rows, at least, without a time limit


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
