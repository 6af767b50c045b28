"""The sampler's step: draw a sweep's blocks, score the chains, and offer swaps."""

import numpy as np

from pgmgnn.model.arrays import Floats
from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.simd import LANES, lane_array
from pgmgnn.sampling.chains import Chains, Tally
from pgmgnn.sampling.gibbs import Workspace, count_marginals, draw, eliminate
from pgmgnn.sampling.layout import Blocks
from pgmgnn.sampling.swaps import score, swap
from pgmgnn.sampling.target import Singles, Target


def workspace_for(target: Target, blocks: Blocks) -> Workspace:
    buckets = blocks.buckets
    cells = buckets.first_cell + buckets.rows * np.diff(target.state_start)[buckets.variable]
    ints = lane_array(2, np.int32)
    ints[1] = np.arange(LANES)
    return Workspace(
        lane_array(int(buckets.end.max())), lane_array(cells.max()), lane_array(1), ints
    )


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
    """One sweep at each of `temperatures`, after `done` earlier ones. Returns `score` after each.

    Even and odd pairs of lanes swap in turn, so that a state tends to keep its direction along the
    ladder (Syed et al., "Non-Reversible Parallel Tempering").
    """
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
        score(target, chains, workspace.floats, scores[step])
        if temperature[0, 0] != temperature[0, -1]:
            swap(target, chains, temperature, (done + step) % 2, offers)
    return scores
