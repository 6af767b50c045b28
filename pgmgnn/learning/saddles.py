"""Leaving the saddles of a likelihood with hidden variables.

EM and gradients keep every symmetry of their start, so they never tell apart two hidden states, or
two hidden variables, that begin alike. Such an end shows itself in the entries that no row
observes: some that began equal are still equal, or two states of a variable act alike in a table.
The optimiser then starts again from a shaken copy, and the better end is kept.

It can also stall just beside a saddle, where neither sign is clear. So with a variable that no row
observes, the first end is always shaken once.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import pdist

from pgmgnn.learning.data import Data
from pgmgnn.learning.unknowns import Fit, Unknowns
from pgmgnn.model.arrays import Flags, Floats

# These are the spreads of the noise in turn. A flat saddle, such as parity's, takes a hard shake.
_SHAKES = 0.5, 1.0, 2.0, 2.0
_LEAST_COUNT = 1e-3  # An entry that the data expects less often has no say.
_LEAST_GAIN = 0.01  # nats, in all
_ALIKE = 0.05  # in log values
_NEARLY_CERTAIN = 1e-4  # in a log probability
_DIGITS = 7
_LOWEST = -50.0  # It stands for log 0 when states are compared.


def past_saddles(
    optimise: Callable[[Floats], Fit],
    start: Floats,
    unknowns: Unknowns,
    data: Data,
    has_hidden: bool,
) -> Fit:
    """The best end of an exact optimiser, from this start and from shaken ones."""
    random = np.random.default_rng(0)
    best = optimise(start)
    for attempt, spread in enumerate(_SHAKES):
        if data.is_complete or not best.is_finished or best.counts is None:
            break
        is_blind = ~data.is_seen & (best.counts > _LEAST_COUNT)
        is_due = attempt == 0 and has_hidden and is_blind.any()
        if not (is_due or _is_symmetric(start, best.vector, unknowns, data, is_blind)):
            break
        shaken = _shaken(best.vector, unknowns, data, spread, random)
        fit = optimise(shaken)
        if fit.objective > best.objective + _LEAST_GAIN:
            start = shaken
            best = fit
        elif not fit.is_finished:
            best = best._replace(is_finished=False)
    return best


def off_any_saddle(start: Floats, unknowns: Unknowns, data: Data) -> Floats:
    """A start for a stochastic optimiser, which cannot compare ends, and so is shaken first."""
    if data.is_complete or not _is_symmetric(start, start, unknowns, data, ~data.is_seen):
        return start
    return _shaken(start, unknowns, data, _SHAKES[0], np.random.default_rng(0))


def _shaken(
    vector: Floats, unknowns: Unknowns, data: Data, spread: float, random: np.random.Generator
) -> Floats:
    is_shaken = unknowns.touching(unknowns.to_solve(vector), ~data.is_seen)
    return vector + is_shaken * random.normal(0, spread, len(vector))


def _is_symmetric(
    start: Floats, end: Floats, unknowns: Unknowns, data: Data, is_blind: Flags
) -> bool:
    factors = unknowns.to_solve(end)
    may_tie = unknowns.touching(factors, is_blind)
    # The states that are certain in their distributions are all equal, and that is no symmetry.
    may_tie[unknowns.logits] &= np.abs(end[unknowns.logits]) > _NEARLY_CERTAIN
    # Adding 0.0 turns -0.0 into 0.0.
    pairs = np.c_[start, end][may_tie].round(_DIGITS) + 0.0
    if len(np.unique(pairs, axis=0)) < len(pairs):
        return True

    tables, first = factors.one_per_table()
    is_hidden = np.logical_or.reduceat(is_blind, tables.entry_start[:-1])
    is_hidden &= ~np.logical_or.reduceat(data.is_seen, tables.entry_start[:-1])
    for index in np.flatnonzero(
        is_hidden & unknowns.may_change[first] & (tables.arities > 1)
    ).tolist():
        table = np.maximum(tables.table(index), _LOWEST)
        for axis, size in enumerate(table.shape):
            slices = np.moveaxis(table, axis, 0).reshape(size, -1)
            slices = slices - slices.mean(axis=1, keepdims=True)
            if slices.shape[1] > 1 and pdist(slices, "chebyshev").min(initial=np.inf) < _ALIKE:
                return True
    return False
