"""The sampler's step: draw a sweep's blocks, score the chains, and offer swaps."""

import numpy as np

from pgmgnn.model.arrays import Floats
from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.simd import LANES, lane_array
from pgmgnn.sampling.chains import Chains, Tally
from pgmgnn.sampling.gibbs import Workspace, count_marginals, draw, eliminate
from pgmgnn.sampling.layout import Blocks
from pgmgnn.sampling.swaps import close_sweep
from pgmgnn.sampling.target import Singles, Target


def workspace_for(target: Target, blocks: Blocks | None) -> Workspace:
    places = 0
    cells = np.diff(target.state_start)
    if blocks is not None:
        buckets = blocks.buckets
        places = int(buckets.end.max())
        cells = buckets.first_cell + buckets.rows * cells[buckets.variable]
    ints = lane_array(2, np.int32)
    ints[1] = np.arange(LANES)
    return Workspace(lane_array(places), lane_array(cells.max()), lane_array(1), ints)


@kernel
def run_sweeps(
    target: Target,
    blocks: Blocks,
    chains: Chains,
    workspace: Workspace,
    done: int,
    temperatures: Singles,
    tally: Tally,
    offers: Floats,
) -> Floats:
    """One sweep at each of `temperatures`, after `done` earlier ones. Returns their scores."""
    buckets = blocks.buckets
    slices = blocks.slices
    scores = np.zeros((len(temperatures), 2, LANES))
    for step in range(len(temperatures)):
        sweep = (done + step) % (len(blocks.sweep_start) - 1)
        temperature = temperatures[step]
        for at in range(blocks.sweep_start[sweep], blocks.sweep_start[sweep + 1]):
            block = blocks.block_start[at], blocks.block_start[at + 1]
            eliminate(target, buckets, slices, block, chains, temperature, workspace)
            if len(tally.states):
                count_marginals(target, buckets, slices, block, chains, workspace, tally)
            draw(target, buckets, block, chains, workspace)
        close_sweep(target, chains, workspace.floats, done, step, temperatures, scores, offers)
    return scores
