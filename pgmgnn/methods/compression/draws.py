"""Draws, a strip at a time. The backward pass stands for all the strips that are still to come."""

import numpy as np

from pgmgnn.methods.compression.passes import BACKWARD, trains
from pgmgnn.methods.compression.strips import Strips
from pgmgnn.methods.compression.trains import (
    Train,
    core_at,
    mirrored,
    normalise,
    past_site,
    times_core,
)
from pgmgnn.model.arrays import Flags, Ints
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.threads import SERIAL_BLAS, thread_count, thread_map

_TOGETHER = 128  # draws, which share each product of matrices


def draw(strips: Strips, rank: int, count: int, budget: Budget) -> Ints:
    """(draws, variables), less any that rounding has led into a dead end.

    The deadline may leave fewer too. It raises `TimeoutError` if it comes before the first.
    """
    with SERIAL_BLAS:
        afters = list(trains(strips, BACKWARD, rank, budget))[-2::-1]

    def some(first: int) -> Ints:
        size = min(_TOGETHER, count - first) if budget.has_time() or not first else 0
        values = np.zeros((size, strips.variable.max() + 1), np.int64)
        is_possible = np.ones(size, bool)
        random = np.random.default_rng([budget.seed, first])
        for strip, after in enumerate(afters if size else []):
            _draw_strip(strips, strip, after, random, values, is_possible)
        return values[is_possible]

    with SERIAL_BLAS, thread_map(thread_count(count * len(strips.weight))) as each:
        return np.concatenate(each(some, range(0, count, _TOGETHER)))


@kernel
def _draw_strip(
    strips: Strips,
    strip: int,
    after: Train,
    random: np.random.Generator,
    values: Ints,
    is_possible: Flags,
) -> None:
    """Draw the variables that enter here. A block's first axis runs over the draws."""
    count = len(values)
    sites = range(strips.site_start[strip], strips.site_start[strip + 1])
    block = np.ones((count, 1, 1))
    rights = []
    cores = len(after.first)
    for site in range(sites.stop - 1, sites.start - 1, -1):
        rights.append(block)
        cores -= strips.in_cut[1, site]
        moved = times_core(block, mirrored(core_at(strips, site, 1, after, cores)))
        wide = past_site(strips, site, 1, moved, True)
        block = np.empty((count, wide.shape[2], wide.shape[3]))
        for row in range(count):
            # A variable that has yet to be drawn has the value 0, and is summed out of `wide`.
            block[row] = wide[row, values[row, strips.variable[site]]]
            normalise(block[row])

    block = np.ones((count, 1, 1))
    open_state = np.zeros(count, np.int64)
    for site in sites:
        moved = times_core(block, core_at(strips, site, 1, after, cores))[:, 0]
        cores += strips.in_cut[1, site]
        right = rights.pop()
        variable = strips.variable[site]
        chances = np.empty(strips.size[site])
        block = np.empty((count, 1, moved.shape[2]))
        for row in range(count):
            first = strips.cell_start[site] + open_state[row] * len(chances)
            if not strips.in_cut[0, site]:
                total = 0.0
                for value in range(len(chances)):
                    left = moved[row, min(value, moved.shape[1] - 1)]
                    rest = _dot(left, right[row, strips.target[first + value]])
                    total += max(strips.weight[first + value] * rest, 0.0)
                    chances[value] = total
                is_possible[row] &= total > 0
                reach = random.random() * total
                values[row, variable] = np.searchsorted(chances[:-1], reach, side="right")
            value = values[row, variable]
            is_possible[row] &= strips.weight[first + value] > 0
            open_state[row] = strips.target[first + value]
            block[row, 0] = moved[row, min(value, moved.shape[1] - 1)]
            normalise(block[row])


@kernel
def _dot(one: np.ndarray, other: np.ndarray) -> float:
    total = 0.0
    for at in range(len(one)):
        total += one[at] * other[at]
    return total
