"""Choosing the sampler's moves for a model: blocks, or outer variables with their trees summed."""

from typing import NamedTuple

import numpy as np

from pgmgnn.methods.sampling.blocks import (
    Cycle,
    choose_block,
    cover,
    planning_seconds,
    sweep_seconds,
)
from pgmgnn.methods.sampling.chains import Target, start_chains
from pgmgnn.methods.sampling.collapsed import new_messages, run_collapsed
from pgmgnn.methods.sampling.layout import Blocks, lay_out
from pgmgnn.methods.sampling.sites import site_seconds
from pgmgnn.methods.sampling.trees import Trees, as_wide_factors, find_trees
from pgmgnn.model.arrays import lengths, starts
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.simd import LANES, lane_array

# The collapsed sampler counts the marginals of inner variables once in this many sweeps.
SWEEPS_PER_COUNT = 4

_FEWEST_BLOCK_SWEEPS = 100
_MOST_SWEEPS_PER_CYCLE = 12
_PLANNING_SHARE = 1 / 15  # of one run's time
# Hard constraints stay broken, or let few variables move. Blocks handle those better.
_TRIAL_SWEEPS = 3
_MOST_BROKEN_TREES = 0.03
_LEAST_MOVED = 0.3  # of the outer variables, where a free binary one moves half of the time
_SECONDS_PER_CELL = 1.8e-8


class Plan(NamedTuple):
    """What all runs on one model share."""

    target: Target
    cycle: Cycle  # With trees, its blocks only draw and count the inner variables.
    trees: Trees | None = None
    with_factors: bool = True  # whether to count the factors' marginals too


def site_plan(target: Target, seconds: float) -> Plan | None:
    """Single sites, if runs of this length are too short for blocks, and no zero blocks a move."""
    size = len(target.log_states)
    smallest_blocks = sweep_seconds(target, size, 4 * len(target.unary))
    if smallest_blocks * _FEWEST_BLOCK_SWEEPS < seconds or np.isinf(target.log_table).any():
        return None
    return Plan(target, Cycle(None, 0, site_seconds(target)))


def block_plan(
    target: Target, max_clique: int, seconds: float, random: np.random.Generator
) -> Plan:
    """A cycle of blocks that is worth planning for runs of this many seconds."""
    affordable = _PLANNING_SHARE * seconds / planning_seconds(target)
    sweeps = int(np.clip(affordable, 2, _MOST_SWEEPS_PER_CYCLE))
    return Plan(target, cover(target, max_clique, sweeps, random))


def collapsed_plan(core: Factors, target: Target, random: np.random.Generator) -> Plan | None:
    """A plan that sums out the model's trees, or None if the model does not suit one."""
    trees = find_trees(core, target)
    if trees is None:
        return None
    # A few sweeps that heed only the zeros show whether those block the moves, and what one costs.
    model = target, as_wide_factors(trees, target), trees
    chains = start_chains(target, random)
    messages = new_messages(target)
    only_zeros = np.outer([0, target.hard_penalty], np.ones(LANES)).astype(np.float32)[None]
    for _ in range(_TRIAL_SWEEPS):
        before = chains.values[trees.outer]
        offers = np.zeros((2, LANES - 1))
        scores = run_collapsed(*model, chains, messages, 0, only_zeros, lane_array(0), offers)
    broken = scores[0, 1].mean() / (trees.tree_of.max() + 1)
    if broken > _MOST_BROKEN_TREES or np.mean(before != chains.values[trees.outer]) < _LEAST_MOVED:
        return None
    cells_per_factor = len(trees.cell_entry) / core.num_factors
    reads = 2 * lengths(target.incident_start)[trees.outer] @ core.cardinalities[trees.outer]
    seconds = (
        _SECONDS_PER_CELL * (1 + cells_per_factor) * float(messages.sent[0] / _TRIAL_SWEEPS + reads)
    )

    blocks, counting = _counting_blocks(core, target, trees)
    return Plan(target, Cycle(blocks, 0, seconds + counting / SWEEPS_PER_COUNT), trees)


def _counting_blocks(core: Factors, target: Target, trees: Trees) -> tuple[Blocks, float]:
    """One sweep that reaches every factor, with all inner variables in its first block.

    Also returns its seconds.
    """
    inner, cells = choose_block(target, trees.inner, np.zeros(core.num_variables), np.inf)
    is_alone = np.bincount(trees.tree_of)[trees.tree_of] == 1
    others = np.unique(core.edge_variable[core.edge_start[:-1][is_alone]])
    order = np.concatenate([inner, others])
    block_start = starts([len(inner), *[1] * len(others)])
    sweep_start = np.array([0, len(block_start) - 1])
    blocks = Blocks(sweep_start, block_start, *lay_out(target, block_start, order))
    return blocks, sweep_seconds(target, len(order), cells)
