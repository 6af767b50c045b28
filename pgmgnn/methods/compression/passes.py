"""A pass from each end of the sweep, and what they say where they meet."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from pgmgnn.methods.compression.strips import Strips, strip_scores
from pgmgnn.methods.compression.trains import EMPTY, Train, advance, log_values, meet, overlap
from pgmgnn.model.arrays import Flags, Floats, Ints
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.threads import SERIAL_BLAS, thread_count, thread_map

FORWARD, BACKWARD = SIDES = 0, 1  # A pass enters each strip from this side.

_WORK_PER_SITE = 1000  # table entries, in the same time


class Meeting(NamedTuple):
    cells: Floats  # each one's probability, which may be a little below 0
    log_z: float
    drift: float  # the range of log Z over the cuts and strips; infinite if one's Z is not positive
    halves: list[list[Train]]  # for each side, its trains up to the middle cut


def trains(strips: Strips, side: int, rank: int, budget: Budget) -> Iterator[Train]:
    """The train on each cut in turn, from one end. It raises `TimeoutError` at the deadline."""
    # Each pass has random numbers of its own, so that the two cannot err alike.
    random = np.random.default_rng([budget.seed, side, rank])
    largest_core = rank * strips.size.max() * rank
    noise = random.normal(size=4 * largest_core)
    train = EMPTY
    for strip in in_turn(strips, side):
        yield train
        if not budget.has_time():
            raise TimeoutError
        sizes = strips.size[strips.cut_sites(strip, 1 - side)]
        # No bond needs more than the joint states to its right.
        bits = np.cumsum(np.log2(sizes[:0:-1]))[::-1]
        bond = np.r_[1, np.exp2(bits.clip(max=np.log2(rank))).round(), 1].astype(np.int64)
        sketch = Train(noise, random.integers(3 * largest_core, size=len(sizes)), bond, 0.0)
        train = advance(strips, strip, side, train, sketch)
    yield train


def in_turn(strips: Strips, side: int) -> range:
    every = range(len(strips.site_start) - 1)
    return every if side == FORWARD else every[::-1]


def both_passes(strips: Strips, rank: int, budget: Budget) -> Meeting:
    """Each pass keeps its trains up to the middle, and from there meets those of the other."""
    count = len(strips.site_start) - 1
    lengths = count // 2, count - count // 2
    passes = [trains(strips, side, rank, budget) for side in SIDES]
    cells = np.zeros(len(strips.weight))

    def first_half(side: int) -> list[Train]:
        return [next(passes[side]) for _ in range(lengths[side] + 1)]

    def second_half(halves: list[list[Train]], side: int) -> list[float]:
        """log Z at a cut, at the strip after it, at the next cut, and so on."""
        log_zs = []
        others = halves[1 - side][::-1]
        for done, strip in enumerate(in_turn(strips, side)[lengths[side] :]):
            own = next(passes[side]) if done else halves[side][-1]
            log_zs.append(overlap(strips.size[strips.cut_sites(strip, side)], own, others[done]))
            pair = (own, others[done + 1]) if side == FORWARD else (others[done + 1], own)
            log_zs.append(meet(strips, strip, *pair, cells))
        return log_zs

    threads = min(2, thread_count(_WORK_PER_SITE * len(strips.variable)))
    with SERIAL_BLAS, thread_map(threads) as each:
        halves = each(first_half, SIDES)
        forward, backward = each(partial(second_half, halves), SIDES)
    log_zs = np.array(forward + backward)
    if not np.isfinite(log_zs).all() or not np.isfinite(cells).all():
        return Meeting(cells, np.nan, np.inf, halves)
    # A strip's log Z lacks one rounding that the cut before it has, so their gap undoes that.
    log_z = log_zs[0] + (log_zs[1::2] - log_zs[::2]).sum()
    return Meeting(cells, strips.log_scale + float(log_z), float(np.ptp(log_zs)), halves)


def are_lost(strips: Strips, halves: list[list[Train]], states: Ints) -> Flags:
    """Which of these possible states (count, variables) a pass has rounded away by the middle.

    A train's value at a state is a sum over the ways to reach it. So from cut to cut it must grow
    by at least that state's own score in the strip, and it is lost if it falls a nat short.
    """
    scores = strip_scores(strips, states)
    is_lost = np.zeros(len(states), bool)
    for side in SIDES:
        before = np.zeros(len(states))
        for strip, train in zip(in_turn(strips, side), halves[side][1:], strict=False):
            sites = strips.cut_sites(strip, 1 - side)
            after = log_values(strips.size[sites], train, states.take(strips.variable[sites], 1))
            is_lost |= ~(after > before + scores[:, strip] - 1)
            before = after
    return is_lost
