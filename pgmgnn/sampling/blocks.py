"""A cycle of blocks that covers the model, and how large those blocks should be."""

from typing import NamedTuple

import numpy as np

from pgmgnn.model.arrays import Floats, starts
from pgmgnn.sampling.layout import Blocks, lay_out
from pgmgnn.sampling.selection import choose_block
from pgmgnn.sampling.target import Target

CLIQUE_LIMITS = (16, 64, 256, 1024, 4096)
# A sweep's worth grows as a power of the share that a block frees, and falls as one of the share
# that it pins. Both are fitted to generated models.
_FREED_POWER = 1.5
_PINNED_POWER = 2.4
# Larger blocks are no gain if they leave fewer sweeps than this.
_ENOUGH_SWEEPS = 200
# Past this degree a block frees few variables, and looking at all for each would be quadratic.
_DENSE = 30
_SMOOTHING_STEPS = 4


class Cycle(NamedTuple):
    blocks: Blocks | None  # None if each variable is redrawn alone
    max_clique: int
    seconds: float  # of a sweep

    @property
    def sweeps(self) -> int:
        return 1 if self.blocks is None else len(self.blocks.sweep_start) - 1


def sweep_seconds(target: Target, freed: float, cells: float) -> float:
    """On one core, roughly. It reads no clock, so that it can also measure out fixed work."""
    sizes = len(target.log_states), len(target.unary), len(target.edge_variable)
    return seconds_to_free(freed, cells, *sizes)


def seconds_to_free(freed: float, cells: float, size: int, states: int, edges: int) -> float:
    per_edge = 10 + 12 * states / size  # to read a slice of its factor
    return 1e-9 * (500 + 19 * cells + freed * (60 + per_edge * edges / size) + 50 * edges)


def planning_seconds(target: Target) -> float:
    """For each sweep of a cycle of small blocks, roughly."""
    return seconds_to_plan(len(target.log_states), len(target.edge_variable))


def seconds_to_plan(size: int, edges: int) -> float:
    return 1e-6 * (100 + 1.5 * size + 0.4 * edges)


def choose_limit(target: Target, seconds: float, random: np.random.Generator) -> tuple[int, bool]:
    """The best limit for a run of this length, and whether one such block holds every variable."""
    size = len(target.log_states)
    best = CLIQUE_LIMITS[0]
    best_worth = 0.0
    if seconds < 10 * planning_seconds(target):
        return best, False
    noise = _noise(target, random)
    candidates = np.argsort(noise)[: _most_candidates(target)]
    for limit in CLIQUE_LIMITS:
        order, cells = choose_block(target, candidates, noise, float(limit))
        if len(order) == size:
            return limit, True
        blocks = max(1.0, size / 2 / len(order))
        cost = sweep_seconds(target, blocks * len(order), blocks * cells)
        if best_worth and cost * _ENOUGH_SWEEPS > seconds:
            break
        freed = len(order) / size
        worth = blocks * freed**_FREED_POWER / (1 - freed) ** _PINNED_POWER / cost
        if worth > 1.02 * best_worth:
            best = limit
            best_worth = worth
    return best, False


def cover(target: Target, max_clique: int, sweeps: int, random: np.random.Generator) -> Cycle:
    """At least this many sweeps, and enough that every variable is freed in some block."""
    size = len(target.log_states)
    wanted = _most_candidates(target)
    orders = []
    sweep_start = [0]
    times_freed = np.zeros(size)
    in_sweep = 0
    cells = 0.0
    while len(sweep_start) <= sweeps or not times_freed.all():
        is_extra = len(sweep_start) > sweeps
        pin_first = _noise(target, random) + 0.4 * times_freed - 100 * is_extra * (times_freed == 0)
        candidates = np.argsort(pin_first)[:wanted] if wanted < size else np.arange(size)
        order, own_cells = choose_block(target, candidates, pin_first, float(max_clique))
        orders.append(order)
        times_freed[order] += 1
        in_sweep += len(order)
        cells += own_cells
        wanted = 4 * len(order)
        if in_sweep >= size / 2 or (is_extra and times_freed.all()):
            sweep_start.append(len(orders))
            in_sweep = 0
    block_start = starts([len(order) for order in orders])
    count = len(sweep_start) - 1
    layout = lay_out(target, block_start, np.concatenate(orders))
    seconds = sweep_seconds(target, block_start[-1] / count, cells / count)
    return Cycle(Blocks(np.array(sweep_start), block_start, *layout), max_clique, seconds)


def _most_candidates(target: Target) -> int:
    size = len(target.log_states)
    return min(size, _DENSE * size * size // len(target.neighbours))


def _noise(target: Target, random: np.random.Generator) -> Floats:
    """Neighbours get like values, which gathers the pins and leaves whole regions free to flip."""
    size = len(target.log_states)
    start = target.neighbour_start
    smooth = random.normal(size=size)
    if len(target.neighbours) > min(_DENSE, size / 2) * size:
        return smooth / 3
    for _ in range(_SMOOTHING_STEPS):
        smooth = np.add.reduceat(smooth[target.neighbours], start[:-1]) / np.diff(start)
    return smooth / (2 * smooth.std() + 1e-9) + 0.3 * random.random(size)
