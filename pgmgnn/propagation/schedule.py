"""How messages are passed, and for how long."""

from collections.abc import Callable
from typing import NamedTuple

from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.threads import SLICE_WORK, stop_if_cancelled


class Schedule(NamedTuple):
    """A named tuple, so that kernels can read it."""

    max_sweeps: int
    damping: float = 0.5  # the share of its old value that a log message keeps
    tolerance: float = 0.0  # stop once no log message changes by this much
    check_every: int = 8  # measuring that change costs as much as a sweep
    # Factors take turns, back and forth, which crosses a long chain faster than all at once.
    in_turn: bool = False


class Convergence(NamedTuple):
    residual: float
    sweeps: int


# Runs the sweeps after the first number and up to the second. It returns the residual of the last
# one, which it need not measure unless the flag is set: infinity will do.
Advance = Callable[[int, int, bool], float]


def converge(advance: Advance, schedule: Schedule, budget: Budget, entries: int) -> Convergence:
    """Sweep a model of this many entries until it settles, or the sweeps or the time run out."""
    done = 0
    period = schedule.check_every
    most = max(1, SLICE_WORK // max(entries, 1))
    while True:
        stop_if_cancelled()
        first = done
        done = min(done + most, done + period - done % period, schedule.max_sweeps)
        is_last = done == schedule.max_sweeps or not budget.remaining()
        residual = advance(first, done, is_last or (schedule.tolerance > 0 and done % period == 0))
        if is_last or residual < schedule.tolerance:
            return Convergence(residual, done)
