"""Running BP on a loopy core: from flat messages, and from messages that point at one state."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgmgnn.model.arrays import Floats
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.propagation.bethe import read_out
from pgmgnn.propagation.iteration import iterate_in_threads
from pgmgnn.propagation.schedule import Schedule
from pgmgnn.propagation.wiring import Wiring, softmax, total_messages, wire
from pgmgnn.runtime.budget import Budget
from pgmgnn.sampling.run import mean

# Past this many slots, updating all factors at once is several times faster than taking turns.
LARGE_SLOTS = 200_000

_SCHEDULE = Schedule(max_sweeps=200, damping=0.3, tolerance=1e-4, in_turn=True)
_GENTLE_SCHEDULE = Schedule(max_sweeps=400, damping=0.5, tolerance=1e-4)
_MOST_WORK = 3_000_000  # entries visited, without a deadline
_FEWEST_SWEEPS = 32
_SETTLED = 100 * _SCHEDULE.tolerance
# Where BP does not settle, its mean over a few more moments is a better answer than its last state.
_SNAPSHOTS = 4
_SWEEPS_BETWEEN = 3

# From another start, BP runs in rounds, and stops when no belief moves by more than a little.
_ROUNDS = 8
_SWEEPS_PER_ROUND = 6
_AT_REST = 2e-3
_NEARLY_AT_REST = 0.01  # for the mean move, after the last round


class Propagation(NamedTuple):
    """Where BP ended, from flat messages."""

    wiring: Wiring
    messages: Floats
    beliefs: Beliefs
    log_z: float
    residual: float
    sweeps: int

    @property
    def is_settled(self) -> bool:
        return self.residual < _SETTLED


def propagate(
    core: Factors, budget: Budget, with_factors: bool = True, tries_again: bool = False
) -> Propagation:
    """Run BP. With `tries_again`, a second schedule follows one that does not settle."""
    wiring = wire(core)
    schedule = _schedule(wiring)
    if schedule.in_turn and not budget.is_timed:
        sweeps = np.clip(_MOST_WORK / core.num_entries, _FEWEST_SWEEPS, schedule.max_sweeps)
        schedule = schedule._replace(max_sweeps=int(sweeps))
    if not (tries_again and schedule.in_turn):
        return _from_flat(wiring, schedule, budget, with_factors)
    first = _from_flat(wiring, schedule, budget.share(0.5), with_factors)
    if first.is_settled or not budget.remaining():
        return first
    second = _from_flat(wiring, _GENTLE_SCHEDULE, budget, with_factors)
    if second.is_settled:
        return second
    return second._replace(beliefs=mean([first.beliefs, second.beliefs]))


def settle(
    wiring: Wiring, messages: Floats, is_known: Callable[[Floats], bool], budget: Budget
) -> tuple[Floats | None, int]:
    """Update the messages in place, until the beliefs rest or come to some that are known.

    Returns the beliefs, or None if they kept moving; and the number of sweeps.
    """
    schedule = _schedule(wiring)._replace(max_sweeps=_SWEEPS_PER_ROUND, tolerance=0.0)
    beliefs = _beliefs(wiring, messages)
    for rounds in range(1, _ROUNDS + 1):
        iterate_in_threads(wiring, messages, schedule, budget)
        before = beliefs
        beliefs = _beliefs(wiring, messages)
        moved = np.abs(beliefs - before)
        # The first round may leave the beliefs as sharp as they began, but not the messages.
        if (rounds > 1 and moved.max() < _AT_REST) or is_known(beliefs):
            return beliefs, rounds * _SWEEPS_PER_ROUND
        if not budget.remaining():
            return None, rounds * _SWEEPS_PER_ROUND
    return beliefs if moved.mean() < _NEARLY_AT_REST else None, _ROUNDS * _SWEEPS_PER_ROUND


def sweep_seconds(wiring: Wiring) -> float:
    """On one core, roughly. It reads no clock, so that it can measure out fixed work."""
    per_slot = 18e-9 if _schedule(wiring).in_turn else 7e-9
    return 15e-6 + per_slot * len(wiring.slot_state) + 1.5e-9 * len(wiring.weights)


def _from_flat(
    wiring: Wiring, schedule: Schedule, budget: Budget, with_factors: bool
) -> Propagation:
    messages = np.zeros(wiring.slot_start[-1])
    residual, done = iterate_in_threads(wiring, messages, schedule, budget)
    is_settled = residual < _SETTLED
    snapshots = [read_out(wiring, messages, corrected=is_settled, with_factors=with_factors)]
    while not is_settled and len(snapshots) < _SNAPSHOTS and budget.remaining():
        between = schedule._replace(max_sweeps=_SWEEPS_BETWEEN, tolerance=0.0)
        iterate_in_threads(wiring, messages, between, budget)
        snapshots.append(read_out(wiring, messages, corrected=False, with_factors=with_factors))
    log_z = wiring.factors.constant + float(np.mean([one.log_z.sum() for one in snapshots]))
    beliefs = mean([snapshot.beliefs for snapshot in snapshots])
    return Propagation(wiring, messages, beliefs, log_z, residual, done)


def _schedule(wiring: Wiring) -> Schedule:
    return _SCHEDULE._replace(in_turn=len(wiring.slot_state) <= LARGE_SLOTS)


def _beliefs(wiring: Wiring, messages: Floats) -> Floats:
    return softmax(wiring.factors.state_start, total_messages(wiring, messages))
