"""Sweeping many connected parts at once. Each ends where it would have ended alone."""

from collections.abc import Callable

import numpy as np

from pgmgnn.model.arrays import Floats, owners
from pgmgnn.propagation.iteration import changes
from pgmgnn.propagation.schedule import Convergence, Schedule, converge
from pgmgnn.propagation.wiring import Wiring, total_messages
from pgmgnn.runtime.budget import FIXED_WORK, Budget

Iterate = Callable[[Wiring, Floats, Schedule, Budget], Convergence]


def iterate_parts(
    iterate: Iterate, wiring: Wiring, messages: Floats, schedule: Schedule, budget: Budget
) -> Floats:
    """Update `messages` in place, and give each variable the residual of its part."""
    factors = wiring.factors
    part = wiring.factors.parts()
    if not part.any():
        return np.full(len(part), iterate(wiring, messages, schedule, budget).residual)
    slot_part = part[owners(factors.state_start)][wiring.slot_state]
    current = messages.copy()
    residuals = np.full(part.max() + 1, np.inf)

    def advance(first: int, last: int, measured: bool) -> float:
        if unmeasured := last - first - measured:
            iterate(wiring, current, Schedule(unmeasured, schedule.damping), FIXED_WORK)
        if not measured:
            return np.inf
        before = current.copy()
        totals = total_messages(wiring, current)
        iterate(wiring, current, Schedule(1, schedule.damping), FIXED_WORK)
        latest = np.zeros(len(residuals))
        is_moving = residuals >= schedule.tolerance
        np.maximum.at(latest, slot_part, changes(wiring, before, current, totals))
        np.copyto(messages, current, where=is_moving[slot_part])
        np.copyto(residuals, latest, where=is_moving)
        return residuals.max()

    converge(advance, schedule, budget, factors.num_entries)
    return residuals[part]
