"""The sampler's state: one Markov chain in each lane of a vector."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmgnn.model.arrays import Floats
from pgmgnn.runtime.compiled import inlined
from pgmgnn.runtime.simd import LANES, Lanes, lane_array, load, where
from pgmgnn.runtime.streams import Streams, new_streams, random_bits
from pgmgnn.sampling.target import Singles, Target


class Chains(NamedTuple):
    """A lane at inverse temperature beta has, up to a constant, the log density

    beta * (the sum of the finite log values at x) - penalty * (the number of zeros at x)
        + (1 - beta) * (the sum of its `reference` at x)
    """

    values: NDArray[np.int32]  # (variables, LANES)
    random: Streams  # (1,)
    # (factors + variables, LANES) each factor's log value, and then each variable's unary
    held: Singles
    # (states, LANES) the log density at beta = 0. Lanes can swap only while it is all zeros.
    reference: Singles


class Tally(NamedTuple):
    """Sums of each block's conditional marginals, which vary far less than its draws.

    Every lane's states are counted. The entries of the first few lanes are counted together.
    """

    states: Singles  # (states, LANES), or empty to count nothing
    entries: Floats  # (entries,), or empty likewise
    lane_weight: Floats  # (counted lanes,)


def start_chains(target: Target, random: np.random.Generator) -> Chains:
    size = len(target.log_states)
    return Chains(
        lane_array(size, np.int32),
        new_streams(random, 1),
        lane_array(len(target.first_entry) + size),
        lane_array(len(target.unary)),
    )


def no_tally() -> Tally:
    return Tally(lane_array(0), np.zeros(0), np.zeros(0))


@inlined
def tempered(log_values: Lanes, beta: Lanes, penalty: Lanes) -> Lanes:
    return where(-np.inf < log_values, beta * log_values, 0.0 - penalty)


@inlined
def uniforms(streams: Streams, scratch: Singles) -> Lanes:
    """A random number between 0 and 1 in each lane. This overwrites the first row of `scratch`."""
    for pair in range(LANES // 2):
        bits = random_bits(streams, 0)
        scratch[0, 2 * pair] = np.int32(bits >> np.uint64(40))
        scratch[0, 2 * pair + 1] = np.int32(bits & np.uint64(2**24 - 1))
    return (load(scratch, 0) + 0.5) * 2.0**-24
