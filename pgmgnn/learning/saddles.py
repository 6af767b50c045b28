"""Leaving the saddles of a likelihood with hidden variables.

EM and gradients keep every symmetry of their start, so they never tell apart two hidden states, or
two hidden variables, that begin alike. Such a start shows itself in the entries that no row
observes: some are equal, or two states of a variable act alike in a table.

The ways down from a saddle lead to different optima: a weight of 0 may become attractive or
repulsive. So the start is shaken in pairs of opposite directions, until the best optimum has been
reached twice.

An optimiser can also stall just beside a saddle, where neither sign is clear. So with a variable
that no row observes, the end of any other start is shaken once.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

from pgmgnn.learning.data import Data
from pgmgnn.learning.unknowns import Fit, Unknowns
from pgmgnn.model.arrays import Flags, Floats

# These are the spreads of the noise in turn. A flat saddle, such as parity's, takes a hard shake.
_SHAKES = 0.5, 1.0, 2.0, 2.0
_LEAST_COUNT = 1e-3  # An entry that the data expects less often has no say.
_LEAST_GAIN = 0.01  # nats, in all
_SAME_OPTIMUM = 1.0  # nats, in all; no test could tell such fits apart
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
    first = best = optimise(start)
    if data.is_complete or not first.is_finished or first.counts is None:
        return first
    is_blind = ~data.is_seen & (first.counts > _LEAST_COUNT)
    is_symmetric = partial(_is_symmetric, unknowns=unknowns, data=data, is_blind=is_blind)
    if not (is_symmetric(start, start) or is_symmetric(start, first.vector)):
        if not (has_hidden and is_blind.any()):
            return first
        return _better(first, optimise(next(_shaken(first.vector, unknowns, data))[0]))

    objectives = []
    for pair in _shaken(start, unknowns, data):
        for shaken in pair:
            fit = optimise(shaken)
            best = _better(best, fit)
            if not fit.is_finished:
                return best._replace(is_finished=False) if best is first else best
            objectives.append(fit.objective)
        times_reached = np.sum(np.array(objectives) > best.objective - _SAME_OPTIMUM)
        if times_reached > 1 and not is_symmetric(shaken, best.vector):
            break
    return best


def sides_of(start: Floats, unknowns: Unknowns, data: Data) -> tuple[Floats, ...]:
    """Starts for a stochastic optimiser: this one, or one on each side if it is a saddle."""
    if data.is_complete or not _is_symmetric(start, start, unknowns, data, ~data.is_seen):
        return (start,)
    return next(_shaken(start, unknowns, data))


def _better(old: Fit, new: Fit) -> Fit:
    return new if new.objective > old.objective + _LEAST_GAIN else old


def _shaken(vector: Floats, unknowns: Unknowns, data: Data) -> Iterator[tuple[Floats, Floats]]:
    random = np.random.default_rng(0)
    is_shaken = unknowns.touching(unknowns.to_solve(vector), ~data.is_seen)
    for spread in _SHAKES:
        noise = is_shaken * random.normal(0, spread, len(vector))
        yield vector + noise, vector - noise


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
